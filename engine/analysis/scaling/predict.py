"""The cost at any size: between the fit's knots, or beyond them by its terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...session.spec import Number
from ...stats.estimate import Estimate
from ..series import Fit, Series
from .arrays import Floats
from .fit_input import TOLERANCE
from .work import work_at

LARGEST = 1e30  # an extrapolation beyond this is no answer
ROUNDING = 1e-7  # relative; work is converted from sizes, so a knot may be missed by this much


@dataclass(frozen=True)
class Prediction:
    size: Number
    work: float
    cost: Estimate
    extrapolated: bool


def predict(series: Series, size: Number) -> Prediction | None:
    """None where there is no fit, or nothing to extrapolate by."""
    if series.fit is None:
        point = next((p for p in series.points if p.size == size and not p.error), None)
        if point and point.cost and point.work is not None:
            return Prediction(size, point.work, point.cost, False)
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
    sizes = [size for size in sizes if 0 <= size < LARGEST]
    work = work_at(fit.knots, np.array(sizes, dtype=float))
    return [
        Prediction(size, amount, as_estimate(value, low, high), not smallest <= size <= largest)
        for size, amount, (value, low, high) in zip(
            sizes, work.tolist(), times_at(fit, work).T.tolist(), strict=True
        )
        if value < LARGEST
    ]


def times_at(fit: Fit, work: Floats) -> Floats:
    """Rows of value, low and high at each amount of work. NaN stands for unknown."""
    x = np.array([knot.work for knot in fit.knots])
    y = np.array([_triple(knot.cost) for knot in fit.knots]).T
    fixed = _triple(fit.fixed)
    with np.errstate(all="ignore"):
        times = _between(fit, x, y, work.clip(x[0], x[-1]))
        below, beyond = work < x[0] * (1 - ROUNDING), work > x[-1] * (1 + ROUNDING)
        if below.any():
            power = fit.exponent.value if fit.exponent else 1.0
            share = (work[below] / x[0]) ** power
            times[:, below] = fixed[:, None] * (1 - share) + y[:, :1] * share
        if beyond.any():
            times[:, beyond] = _beyond(fit, x[-1], y[:, -1:], work[beyond])
    return times


def as_estimate(value: float, low: float, high: float) -> Estimate:
    """From a column of `times_at`."""
    if not math.isfinite(low + high):
        return Estimate(value)
    return Estimate(value, min(low, value), max(high, value))


def _triple(estimate: Estimate | None) -> Floats:
    if estimate is None:
        return np.full(3, np.nan)
    return np.array([estimate.value, estimate.low, estimate.high], dtype=float)


def _between(fit: Fit, x: Floats, y: Floats, work: Floats) -> Floats:
    """Along the chord between two knots, which bends as the fit's law does."""
    left = (np.searchsorted(x, work) - 1).clip(0, len(x) - 2)
    x0, x1 = x[left], x[left + 1]
    along = np.log(work / x0) / np.log(x1 / x0)
    share = (work - x0) / (x1 - x0)
    if fit.exponent is not None:
        rate = fit.log_growth
        folds = fit.exponent.value * np.log(x1 / x0) if rate is None else rate * (x1 - x0)
        bent = np.expm1(folds * (along if rate is None else share)) / np.expm1(folds)
        share = np.where(np.isfinite(bent), bent, share)
    times: Floats = y[:, left] * (1 - share) + y[:, left + 1] * share
    if len(fit.regimes) == 1:
        return times
    bends = np.array([knot.roughness for knot in fit.knots])
    rough = np.maximum(bends[left], bends[left + 1]) * np.sqrt(4 * along * (1 - along))
    spread = np.hypot(np.log(times[1:] / times[0]), rough) * np.array([[-1], [1]])
    times[1:] = np.where(times[0] > 0, times[0] * np.exp(spread), times[1:])
    # Between two regimes either may hold, right up to the other's nearest size.
    position = {knot.size: at for at, knot in enumerate(fit.knots)}
    for below, above in pairwise(fit.regimes):
        inside = (left == position[below.last]) & (along > ROUNDING) & (along < 1 - ROUNDING)
        for regime, at in ((below, position[below.last]), (above, position[above.first])):
            if inside.any() and fit.knots[at].fitted > 0:
                line = regime.intercept + regime.slope * work[inside]
                low, high = y[1:, at : at + 1] * line / fit.knots[at].fitted
                times[1, inside] = np.minimum(times[1, inside], low * (1 - TOLERANCE))
                times[2, inside] = np.maximum(times[2, inside], high * (1 + TOLERANCE))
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
    grown: Floats = floor + np.maximum(last - floor, 0) * np.exp(exponents * folds)
    return grown
