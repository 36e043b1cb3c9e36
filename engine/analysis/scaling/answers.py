"""Questions that a fitted series can answer."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...session.spec import Number
from ...stats.arrays import Floats
from ...stats.estimate import Estimate, ratio
from ..roofline import Bound
from ..series import Fit, Series, point_that_matters
from .predict import as_estimate, predict, size_at, times_at, work_at

DOMINANT_SHARE = 0.25  # of a call's time, above which fixed cost dominates
REACH = 1e6  # how far beyond the measured work an answer is sought
CROSSOVER_REACH = 100.0  # two extrapolations are compared, so much less
STEPS = 600  # of a search; the crossing is then interpolated
LEAST_LEAD = 0.03  # a smaller lead is within the scatter of any line, and is no win

LATENCY_BOUND = 0.6  # growth in time ÷ growth in work, below which more work is nearly free
GROWTH_SPAN, LEAST_GROWTH_SPAN = 4.0, 2.0  # of work; under 1.7× even a constant time passes

Verdict = Literal["latency-bound", "throughput-bound"]


@dataclass(frozen=True)
class Crossover:
    """A size at which two series change places."""

    size: Estimate
    first_wins_above: bool  # the first series is the faster one just above this size
    extrapolated: bool


@dataclass(frozen=True)
class Scaling:
    """How time grew over the last stretch of work up to some size."""

    start: float  # a size
    work: float  # the factor by which work grew
    time: Estimate  # the factor by which time grew


def useful_size(series: Series, share: float = 0.9) -> Estimate | None:
    """The size from which that share of a call is work and not fixed cost."""
    fit = (series.at_one_speed or series).fit
    if fit is None or not fit.knots or fit.fixed is None or not 0 < share < 1:
        return None
    if len(fit.regimes) == 1:
        found = fit.break_even
        if found is None:
            return None
        work = np.array([found.value, found.low, found.high], dtype=float) * share / (1 - share)
    else:
        work = _work_reaching(fit, fit.fixed, 1 / (1 - share))
    sizes = size_at(fit.knots, work)
    return None if sizes is None else _estimate(*np.where(work == 0, 0.0, sizes).tolist())


def dominated_until(series: Series) -> Estimate | None:
    """The size up to which fixed cost is over a quarter of a call."""
    return useful_size(series, 1 - DOMINANT_SHARE)


def _work_reaching(fit: Fit, fixed: Estimate, multiple: float) -> Floats:
    """Value, low and high of the work at which a call takes that multiple of the fixed cost."""
    first, last = fit.knots[0].work, fit.knots[-1].work
    unknown_slope = fit.marginal is not None and fit.marginal.low == 0
    grid = np.geomspace(first / REACH, last if unknown_slope else last * REACH, STEPS)
    grid = np.union1d(grid, [knot.work for knot in fit.knots[:STEPS]])
    value, low, high = times_at(fit, grid)
    work = np.full(3, np.nan)
    sides = ((value, fixed.value), (high, fixed.low), (low, fixed.high))
    for index, (times, cost) in enumerate(sides):
        if cost is not None and (reached := (times >= multiple * cost).nonzero()[0]).size:
            at = reached[0]
            near = slice(max(0, at - 1), at + 1)
            work[index] = np.interp(multiple * cost, times[near], grid[near]) if at else 0.0
    return work


def _estimate(value: float, low: float, high: float) -> Estimate | None:
    return as_estimate(value, low, high) if math.isfinite(value) else None


def crossovers(a: Series, b: Series) -> list[Crossover]:
    """Where a sure lead passes from one series to the other, by ascending size."""
    if not (a.fit and b.fit and a.fit.knots and b.fit.knots):
        return []
    sizes = [[float(knot.size) for knot in fit.knots] for fit in (a.fit, b.fit)]
    smallest, largest = max(map(min, sizes)), min(map(max, sizes))
    start = min(map(min, sizes)) / CROSSOVER_REACH
    if all(size.is_integer() for size in sizes[0]):
        start = max(start, 1.0)
    grid = np.geomspace(start, max(map(max, sizes)) * CROSSOVER_REACH, STEPS)
    with np.errstate(all="ignore"):
        mine, theirs = (np.log(times_at(f, work_at(f.knots, grid))) for f in (a.fit, b.fit))
        lead = theirs[0] - mine[0]
        doubt = np.where(
            lead > 0,
            np.hypot(mine[2] - mine[0], theirs[0] - theirs[1]),
            np.hypot(mine[0] - mine[1], theirs[2] - theirs[0]),
        )
    clear = np.abs(lead) > doubt  # without an interval, no lead is
    sure = (clear & (np.abs(lead) > LEAST_LEAD)).nonzero()[0]
    found = []
    for flip in np.diff(lead[sure] > 0).nonzero()[0]:
        before, after = sure[flip], sure[flip + 1]
        changes = before + np.diff(lead[before : after + 1] > 0).nonzero()[0]
        at = changes[len(changes) // 2]
        size = float(grid[at] * (grid[at + 1] / grid[at]) ** (lead[at] / (lead[at] - lead[at + 1])))
        low = grid[before + clear[before : changes[0] + 1].nonzero()[0][-1]]
        high = grid[changes[-1] + 1 + clear[changes[-1] + 1 :].argmax()]
        estimate = _estimate(size, float(low), float(high))
        if estimate:
            found.append(
                Crossover(estimate, bool(lead[after] > 0), not smallest <= size <= largest)
            )
    return found


def final_scaling(
    series: Series, at: Number | None = None, span: float = GROWTH_SPAN
) -> Scaling | None:
    """Over the measured sizes, up to `at` if that is among them."""
    series = series.at_one_speed or series
    fit = series.fit
    if fit is None or not fit.knots:
        return None
    end = predict(series, min(at or math.inf, fit.knots[-1].size))
    if end is None:
        return None
    work = np.array([max(fit.knots[0].work, end.work / span)])
    sizes = size_at(fit.knots, work)
    start = _estimate(*times_at(fit, work)[:, 0].tolist())
    grew = ratio(end.cost, start) if start else None
    if sizes is None or grew is None or end.work / work[0] < LEAST_GROWTH_SPAN * (1 - 1e-6):
        return None
    return Scaling(float(sizes[0]), float(end.work / work[0]), grew)


def growth_verdict(series: Series, at: Number | None = None) -> Verdict | None:
    """Whether the device has room for more work at the size that matters, or is full."""
    scaling = final_scaling(series, at)
    if scaling is None or not (series.fit and series.fit.fixed and series.fit.sure):
        return None
    if scaling.time.value < LATENCY_BOUND * scaling.work:
        return "latency-bound"
    # Time also follows the work where each unit brings its own launch or wait, on an idle device.
    point = point_that_matters(series, at)
    idle = point and (point.usage.rating == "low" or bound_at(series, at) == "overhead")
    return None if idle else "throughput-bound"


def bound_at(series: Series, at: Number | None) -> Bound | None:
    point = point_that_matters(series, at)
    return point.rates.bound if point and point.rates else None
