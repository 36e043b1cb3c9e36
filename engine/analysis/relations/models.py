"""Sums that a study derives: on one axis point by point, and on several as a composed model."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...session.spec import DerivedSpec, Number
from ...stats.estimate import Estimate, ratio, weighted_sum
from ...units import format_seconds, format_size
from ..scaling.model import fit_points
from ..scaling.predict import predict
from ..series import Fit, Point, Series
from .results import Model, ModelCheck
from .sums import (
    Counted,
    add,
    counted,
    fit_sum,
    leading,
    merge,
    read,
    read_point,
    signed_sum,
    times,
)

NOT_POSITIVE = "The difference is not positive at every size, so its terms are signed."

Config = dict[str, Number]
EXACTLY_ONE = Estimate(1.0, 1.0, 1.0)


def derive(spec: DerivedSpec, series: Sequence[Series]) -> Series:
    terms = counted(spec.terms, series)
    lead = leading(terms)
    if lead is None:
        return Series(
            spec.name, spec.params, None, None, (_point(terms, None, None, None),), derived=True
        )
    points = tuple(_point(terms, lead.axis, point.size, point.work) for point in lead.points)
    fit = _fit(terms, lead, points)
    return Series(spec.name, spec.params, lead.axis, lead.unit, points, fit, derived=True)


def _point(
    terms: Sequence[Counted], axis: str | None, size: Number | None, work: float | None
) -> Point:
    readings = [read(one, axis, size) for one, _ in terms]
    total = add(terms, readings)
    if total.seconds is not None:
        measured = [reading.point for reading in readings if reading.point is not None]
        samples = min((point.samples for point in measured), default=0)
        rounds = min((point.rounds for point in measured), default=0)
        return Point(size, work, samples, rounds, total.seconds)
    missing = total.point
    if missing is None or missing.skipped is not None:
        return Point(size, work, skipped=total.note)
    return Point(size, work, error=total.note if missing.error or missing.wrong else None)


def _fit(terms: Sequence[Counted], lead: Series, points: Sequence[Point]) -> Fit | None:
    if all(point.cost is None or point.cost.value > 0 for point in points):
        return fit_points(points)
    # A fit of costs admits no negative time, and dropping such points would bias it upwards.
    fit = fit_sum(terms, lead)
    return None if fit is None else replace(fit, caveat=NOT_POSITIVE)


def formula(name: str, terms: Sequence[Counted]) -> str | None:
    """`block = 2 ms + 30 µs × grad + 5 µs × proposals, with grad = 32 × steps`.

    A term with regimes gives the line of its last one. A term that is no line stays a function of
    its axis. None until every term has been measured.
    """
    fixed = 0.0
    slopes: dict[str, float] = {}
    curves: list[tuple[bool, str]] = []
    provisos: list[str] = []
    for one, count in terms:
        if one.axis is None:
            seconds = read_point(one.points[0]).seconds if one.points else None
            if seconds is None:
                return None
            fixed += count * seconds.value
        elif one.fit is None and any(point.cost is None for point in one.points):
            return None
        elif (line := _line(one)) is None:
            curves.append((count < 0, times(abs(count), f"{one.case}({one.axis})")))
        else:
            variable, definition = _variable(one, terms)
            fixed += count * line[0]
            slopes[variable] = slopes.get(variable, 0.0) + count * line[1]
            provisos += [*definition, *_validity(one)]
    parts = [(fixed < 0, format_seconds(abs(fixed)))] if fixed or not curves else []
    parts += [(slope < 0, f"{format_seconds(abs(slope))} × {per}") for per, slope in slopes.items()]
    text = f"{name} = {signed_sum([*parts, *curves])}"
    return f"{text}, with {', '.join(dict.fromkeys(provisos))}" if provisos else text


def _line(one: Series) -> tuple[float, float] | None:
    fit = one.fit
    if fit is not None and fit.shape == "piecewise" and fit.regimes:
        return fit.regimes[-1].intercept, fit.regimes[-1].slope
    if fit is None or fit.shape == "nonlinear" or fit.fixed is None or fit.marginal is None:
        return None
    return fit.fixed.value, fit.marginal.value


def _validity(one: Series) -> list[str]:
    if one.fit is None or len(one.fit.regimes) < 2:
        return []
    return [f"{one.axis} ≥ {format_size(one.fit.regimes[-1].first)}"]


def _variable(one: Series, terms: Sequence[Counted]) -> tuple[str, list[str]]:
    """What the slope multiplies, and how that follows from the axis where it is not the axis."""
    factor = _work_per_size(one)
    if factor == 1:
        return str(one.axis), []
    ambiguous = any(
        other.axis == one.unit
        or (other.unit == one.unit and (other.axis, _work_per_size(other)) != (one.axis, factor))
        for other, _ in terms
    )
    variable = f"work({one.case})" if one.unit is None or ambiguous else one.unit
    return variable, [] if factor is None else [f"{variable} = {factor:g} × {one.axis}"]


def _work_per_size(one: Series) -> float | None:
    """None unless work is in proportion to size."""
    factors = [point.work / point.size for point in one.points if point.size and point.work]
    proportional = factors and all(math.isclose(factor, factors[0]) for factor in factors)
    return factors[0] if proportional else None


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
