"""The cost at any size: between the fit's knots, or beyond them by its terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...session.spec import Number
from ...stats.arrays import Floats
from ...stats.estimate import Estimate
from ...stats.lines import TOLERANCE
from ..series import Fit, Knot, Series

LARGEST = 1e30  # an extrapolation beyond this is no answer
ROUNDING = 1e-7  # relative; work is converted from sizes, so a knot may be missed by this much

# Work may be a power of the size, a line in it, or exponential in it: (size, work) as logarithms.
LAWS = ((True, True), (False, False), (False, True))
TINY = 1e-300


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


def work_at(knots: Sequence[Knot], sizes: Floats) -> Floats:
    known_sizes, known_work = _known(knots)
    if (known_sizes == known_work).all():
        return sizes
    log_size, log_work = _law(known_sizes, known_work)
    return _convert(known_sizes, known_work, sizes, log_size, log_work)


def size_at(knots: Sequence[Knot], work: Floats) -> Floats | None:
    """None unless work rises with size."""
    known_sizes, known_work = _known(knots)
    if (np.diff(known_work) <= 0).any():
        return None
    log_size, log_work = _law(known_sizes, known_work)
    return _convert(known_work, known_sizes, work, log_work, log_size)


def _known(knots: Sequence[Knot]) -> tuple[Floats, Floats]:
    sizes, work = np.array(sorted((knot.size, knot.work) for knot in knots), dtype=float).T
    return sizes, work


def _law(sizes: Floats, work: Floats) -> tuple[bool, bool]:
    """The law by which the ends best predict the middle."""
    ends, middle = [0, -1], len(sizes) // 2

    def miss(law: tuple[bool, bool]) -> float:
        guess = _convert(sizes[ends], work[ends], sizes[middle : middle + 1], *law)[0]
        return round(abs(float(guess / work[middle]) - 1), 6)

    return min(LAWS, key=miss)


def _convert(xs: Floats, ys: Floats, x: Floats, log_x: bool, log_y: bool) -> Floats:
    """Straight between the known pairs and on beyond their ends, on the chosen scales."""
    if log_x:
        xs, x = np.log(xs), np.log(np.maximum(x, TINY))
    if log_y:
        ys = np.log(ys)
    left = (np.searchsorted(xs, x) - 1).clip(0, len(xs) - 2)
    y: Floats = ys[left] + (ys[left + 1] - ys[left]) * (x - xs[left]) / (xs[left + 1] - xs[left])
    with np.errstate(over="ignore"):
        return np.exp(y) if log_y else np.maximum(y, 0)


@dataclass(frozen=True)
class CostSplit:
    """One call at one size, as the fit has it."""

    total: Estimate
    fixed: Estimate
    marginal: float  # all the rest of the total; negative where the total is below the fixed cost
    fixed_share: float  # over 1 in that case
    extrapolated: bool

    @property
    def marginal_share(self) -> float:
        return 1 - self.fixed_share


def split_at(series: Series, size: Number) -> CostSplit | None:
    """None unless the fit gives a fixed cost that is not negative, and a positive total."""
    fit = series.fit
    call = predict(series, size) if fit else None
    if not (fit and fit.fixed and call and call.cost.value > 0 and fit.fixed.value >= 0):
        return None
    total, fixed = call.cost.value, fit.fixed.value
    return CostSplit(call.cost, fit.fixed, total - fixed, fixed / total, call.extrapolated)


def break_even_size(series: Series) -> Estimate | None:
    """The fit's break-even, converted from units of work to a size on the series' axis."""
    fit = series.fit
    if fit is None or fit.break_even is None or len(fit.knots) < 2:
        return None
    found = fit.break_even
    work = np.array([found.value, found.low, found.high], dtype=float)
    with np.errstate(invalid="ignore"):
        sizes = size_at(fit.knots, work)
    if sizes is None or not math.isfinite(sizes[0]):
        return None
    return as_estimate(*np.where(work == 0, 0.0, sizes).tolist())
