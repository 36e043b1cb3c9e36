"""The time at any size: between the fit's knots, or beyond them by its terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...session.spec import Number
from ..estimate import Estimate
from ..series import Fit, Series
from .arrays import Floats
from .work import work_at

LONGEST = 1e30  # seconds; an extrapolation beyond this is no answer


@dataclass(frozen=True)
class Prediction:
    size: Number
    work: float
    seconds: Estimate
    extrapolated: bool


def predict(series: Series, size: Number) -> Prediction | None:
    """None where there is no fit, or nothing to extrapolate by."""
    if series.fit is None:
        point = next((p for p in series.points if p.size == size and not p.error), None)
        if point and point.seconds and point.work is not None:
            return Prediction(size, point.work, point.seconds, False)
        return None
    return next(iter(predict_from(series.fit, [size])), None)


def curve(series: Series, count: int) -> list[Prediction]:
    """Predictions at `count` geometric steps across the fitted sizes."""
    if series.fit is None or not series.fit.knots:
        return []
    sizes = [float(knot.size) for knot in series.fit.knots]
    return predict_from(series.fit, np.geomspace(min(sizes), max(sizes), count).tolist())


def predict_from(fit: Fit, sizes: Sequence[Number]) -> list[Prediction]:
    """Predictions at those of the sizes that have one."""
    if not fit.knots:
        return []
    smallest, largest = min(k.size for k in fit.knots), max(k.size for k in fit.knots)
    sizes = [size for size in sizes if 0 <= size < LONGEST]
    work = work_at(fit.knots, np.array(sizes, dtype=float))
    return [
        Prediction(
            size,
            amount,
            Estimate(value, low, high) if math.isfinite(low + high) else Estimate(value),
            not smallest <= size <= largest,
        )
        for size, amount, (value, low, high) in zip(
            sizes, work.tolist(), times_at(fit, work).T.tolist(), strict=True
        )
        if value < LONGEST
    ]


def times_at(fit: Fit, work: Floats) -> Floats:
    """Rows of value, low and high at each amount of work. NaN stands for unknown."""
    x = np.array([knot.work for knot in fit.knots])
    y = np.array([_triple(knot.seconds) for knot in fit.knots]).T
    fixed = _triple(fit.fixed)
    with np.errstate(all="ignore"):
        times = _between(fit, x, y, work.clip(x[0], x[-1]))
        # Work is converted from sizes, so the end knots may be missed by a rounding error.
        below, beyond = work < x[0] * (1 - 1e-8), work > x[-1] * (1 + 1e-8)
        if below.any():
            power = fit.exponent.value if fit.exponent else 1.0
            share = (work[below] / x[0]) ** power
            times[:, below] = fixed[:, None] * (1 - share) + y[:, :1] * share
        if beyond.any():
            times[:, beyond] = _beyond(fit, x[-1], y[:, -1:], work[beyond])
    return times


def _triple(estimate: Estimate | None) -> Floats:
    if estimate is None:
        return np.full(3, np.nan)
    return np.array([estimate.value, estimate.low, estimate.high], dtype=float)


def _between(fit: Fit, x: Floats, y: Floats, work: Floats) -> Floats:
    left = (np.searchsorted(x, work) - 1).clip(0, len(x) - 2)
    x0, x1, y0, y1 = x[left], x[left + 1], y[:, left], y[:, left + 1]
    times: Floats = y0 + (y1 - y0) * (work - x0) / (x1 - x0)
    if len(fit.regimes) == 1:
        return times
    along = np.log(work / x0) / np.log(x1 / x0)
    if fit.exponent is not None:
        # The chord bends as the law does, so that it is exact for the law.
        if fit.log_growth is None:
            share = np.expm1(fit.exponent.value * np.log(work / x0))
            share /= np.expm1(fit.exponent.value * np.log(x1 / x0))
        else:
            share = np.expm1(fit.log_growth * (work - x0)) / np.expm1(fit.log_growth * (x1 - x0))
        times = y0 + (y1 - y0) * np.nan_to_num(share)
    value = times[0].copy()
    bends = np.array([knot.roughness for knot in fit.knots])
    rough = np.maximum(bends[left], bends[left + 1]) * np.sqrt(4 * along * (1 - along))
    for row, sign in ((1, -1), (2, 1)):
        spread = np.hypot(np.log(times[row] / value), rough)
        times[row] = np.where(value > 0, value * np.exp(sign * spread), times[row])
    # Between two regimes either may hold, right up to the other's first size.
    firsts = {regime.first: index for index, regime in enumerate(fit.regimes) if index}
    for at, knot in enumerate(fit.knots):
        inside = (left == at - 1) & (along > 1e-6) & (along < 1 - 1e-6)
        if knot.size in firsts and inside.any():
            after = firsts[knot.size]
            for regime, ends in (
                (fit.regimes[after - 1], (x0, y0)),
                (fit.regimes[after], (x1, y1)),
            ):
                line = regime.intercept + regime.slope * np.array([work, ends[0]])
                side = ends[1] * np.nan_to_num(line[0] / line[1], nan=1.0)
                times[1] = np.where(inside, np.minimum(times[1], side[1]), times[1])
                times[2] = np.where(inside, np.maximum(times[2], side[2]), times[2])
    return times


def _beyond(fit: Fit, last_work: float, last: Floats, work: Floats) -> Floats:
    """The last regime, or the law of growth, carried on."""
    if fit.exponent is None:
        times: Floats = last + _triple(fit.marginal)[:, None] * (work - last_work)
        return times
    floor = min(fit.fixed.value if fit.fixed else 0.0, float(last[0, 0]))
    folds = np.log(work / last_work)
    exponents = _triple(fit.exponent)[:, None]
    if fit.log_growth is not None:
        folds = fit.log_growth * (work - last_work) / fit.exponent.value
    return floor + np.maximum(last - floor, 0) * np.exp(exponents * folds)
