"""Composed models: sums of fits over different axes, their predictions and their checks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...session.spec import DerivedSpec, Number
from ...stats.estimate import Estimate, ratio, weighted_sum
from ..scaling.predict import predict
from ..series import Series
from .formula import formula
from .results import Model, ModelCheck
from .sums import counted, merge, read_point

Config = dict[str, Number]

EXACTLY_ONE = Estimate(1.0, 1.0, 1.0)


def model_axes(spec: DerivedSpec, series: Sequence[Series]) -> tuple[str, ...]:
    axes = (one.axis for one, _ in counted(spec.terms, series) if one.axis is not None)
    return tuple(dict.fromkeys(axes))


def compose(spec: DerivedSpec, series: Sequence[Series]) -> Model:
    """The model, checked at its named configurations and wherever its total was measured."""
    axes = model_axes(spec, series)
    text = formula(spec.name, counted(spec.terms, series))
    model = Model(spec.name, spec.params, axes, merge(spec.terms), text)
    measured = list(_measured_totals(spec, series, axes))
    configs = [dict(config) for config in spec.at]
    configs += [config for config, _ in measured if config not in configs]
    checks = []
    for config in configs:
        total = next((seconds for where, seconds in measured if where == config), None)
        checks.append(_against(predict_model(model, series, config), total))
    return replace(model, checks=tuple(checks))


def predict_model(
    model: Model, series: Sequence[Series], config: Mapping[str, Number]
) -> ModelCheck:
    """The time at one size for each axis. It is unknown if an axis or a term's fit is missing."""
    known, extrapolated = [], False
    for index, count in model.terms:
        seconds, outside = _term_at(series[index], config)
        if seconds is None:
            return ModelCheck(dict(config), None)
        known.append((count, seconds))
        extrapolated |= outside
    return ModelCheck(dict(config), weighted_sum(known), extrapolated)


def _term_at(one: Series, config: Mapping[str, Number]) -> tuple[Estimate | None, bool]:
    """The term's time, and whether it is extrapolated."""
    if one.axis is not None and one.axis not in config:
        return None, False
    size = None if one.axis is None else config[one.axis]
    prediction = None if size is None else predict(one, size)
    if prediction is not None:
        return prediction.cost, prediction.extrapolated
    point = next((point for point in one.points if point.size == size), None)
    return None if point is None else read_point(point).seconds, False


def _measured_totals(
    spec: DerivedSpec, series: Sequence[Series], axes: Sequence[str]
) -> Iterator[tuple[Config, Estimate | None]]:
    """Each point of the totals whose configuration is known.

    A total sweeps one axis at most. Its knobs can give the others; failing that, it stands for
    the one named configuration that agrees with it.
    """
    for total in (series[index] for index in spec.totals):
        for point in total.points:
            given = total.params | ({total.axis: point.size} if total.axis else {})
            config = {
                axis: size for axis in axes if isinstance(size := given.get(axis), int | float)
            }
            if len(config) < len(axes):
                agreeing = [named for named in spec.at if config.items() <= named.items()]
                if len(agreeing) != 1:
                    continue
                config = dict(agreeing[0])
            yield config, read_point(point).seconds


def _against(check: ModelCheck, measured: Estimate | None) -> ModelCheck:
    if measured is None or check.predicted is None:
        return replace(check, measured=measured)
    quotient = ratio(check.predicted, measured)
    error = None if quotient is None else weighted_sum([(1.0, quotient), (-1.0, EXACTLY_ONE)])
    return replace(check, measured=measured, error=error)
