"""Interactions: corners whose time is not what their knobs, one at a time, predict."""

from collections.abc import Sequence
from dataclasses import replace

from ...stats.estimate import Estimate, product, ratio
from ...units import format_seconds, format_size
from ..finding import Finding
from ..series import Series
from .evidence import beyond_noise, time_change
from .results import Interaction, Trial, Tuning

# A smaller miss would seldom change which configuration anybody picks.
INTERACTION_MATTERS = 0.10


def interactions(tunings: Sequence[Tuning], series: Sequence[Series]) -> tuple[Interaction, ...]:
    """Every corner at every size, with those that are significant marked."""
    corners = [
        _corner(tuning, trial, series[trial.series])
        for tuning in tunings
        for trial in tuning.trials
        if len(trial.moved) > 1
    ]
    return tuple(
        replace(corner, significant=_significant(corner.residual, len(corners)))
        for corner in corners
    )


def interaction_findings(corners: Sequence[Interaction]) -> tuple[Finding, ...]:
    """One finding for each corner that is significant at any size, showing its worst size."""
    by_series: dict[int, list[Interaction]] = {}
    for corner in corners:
        if corner.significant:
            by_series.setdefault(corner.series, []).append(corner)
    return tuple(_finding(sizes) for sizes in by_series.values())


def _corner(tuning: Tuning, trial: Trial, series: Series) -> Interaction:
    predicted = _predict(tuning, trial)
    residual = time_change(trial.seconds, predicted)
    return Interaction(
        tuning.case,
        series.params,
        tuning.size,
        trial.seconds,
        predicted,
        residual,
        trial.series,
        trial.moved,
    )


def _predict(tuning: Tuning, corner: Trial) -> Estimate | None:
    def seconds_with(moved: object) -> Estimate | None:
        return next((trial.seconds for trial in tuning.trials if trial.moved == moved), None)

    reference = seconds_with({})
    singles = [seconds_with({name: value}) for name, value in corner.moved.items()]
    known = [single for single in singles if single is not None]
    if reference is None or len(known) < len(singles):
        return None
    # Every single-knob ratio divides by the same measurement of the reference. Its error therefore
    # grows with the power, and does not average out as that of independent factors would.
    return ratio(product(known), _power(reference, len(known) - 1))


def _power(base: Estimate, exponent: int) -> Estimate:
    if base.low is None or base.high is None:
        return Estimate(base.value**exponent)
    return Estimate(base.value**exponent, max(base.low, 0.0) ** exponent, base.high**exponent)


def _significant(residual: Estimate | None, among: int) -> bool:
    return (
        residual is not None
        and abs(residual.value) >= INTERACTION_MATTERS
        and beyond_noise(residual, among)
    )


def _finding(sizes: Sequence[Interaction]) -> Finding:
    worst = max(sizes, key=lambda corner: abs(corner.residual.value) if corner.residual else 0)
    assert worst.residual and worst.measured and worst.predicted
    *others, last = worst.moved
    names = f"{', '.join(others)} and {last}"
    where = "" if worst.size is None else f" at {format_size(worst.size)}"
    elsewhere = ", ".join(format_size(corner.size) for corner in sizes if corner is not worst)
    direction = "slower" if worst.residual.value > 0 else "faster"
    return Finding(
        "interaction",
        worst.case,
        f"{names} together are {abs(worst.residual.value):.0%} {direction} than their separate "
        f"effects predict{where}: {format_seconds(worst.measured.value)} against "
        f"{format_seconds(worst.predicted.value)}"
        + (f" (also off at {elsewhere})." if elsewhere else "."),
        f"Tune {names} together: add `cross` values to measure more of their combinations.",
        worst.series,
        worst.size,
    )
