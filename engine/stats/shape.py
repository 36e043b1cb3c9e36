"""The shape of a curve: its regimes, over each of which one line with no negative term holds, or
else the power, the exponential or the fall that describes it better."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .arrays import Floats, spread_over
from .estimate import Estimate
from .jackknife import t95
from .lines import FitInput, best_lines, moments

# What a further regime must save in chi-squared. Noise alone saves this in under 1% of sweeps.
PENALTY = 14.0
RIVALS = 2.0  # a rerun's noise can halve or double what a regime saves
LONE_DISCOUNT = 0.8  # a regime of one point has no slope of its own to pay for
PLAIN_SWEEP = 20  # sizes; a denser sweep sums the same small deviation more often, so it pays more
MOST_CUTS = 64  # candidate boundaries; the search is quadratic in them

EXPONENTS = np.concatenate([np.arange(0.1, 1.5, 0.02), np.arange(1.5, 5.01, 0.05)])
MOST_SEARCHED = 1000  # points on which every exponent is tried; the best is then judged on all
EXPONENT_PRICE = 0.6  # of a regime's penalty: one parameter, where a regime has up to three
GOOD_FIT = 3.0  # chi-squared per point, up to which a power law is believed
# Between these, an exponent is as likely to be caches or occupancy as the algorithm.
SURELY_CONCAVE, SURELY_CONVEX = 0.65, 1.3
LEAST_EXPONENT = 1.05  # n log n gives 1.07 around a million
LEAST_BEND = 1.5  # the change in cost per unit of work that makes a mild exponent worth naming
BEYOND_A_CLIFF = 2.5  # a rise in cost per unit of work that one step is enough to call growth
MAYBE_EXPONENTIAL = 3.2  # an exponent; lower ones are common in their own right
VISIBLE = 0.2  # the share of a time that must be work for its growth to be read
DOMINANT = 0.5  # the same where the floor is only roughly known
APART = 1.6  # in work, or its square in time; between closer sizes a slope is mostly noise
MOSTLY = 0.6  # of a sweep's span
TAIL = 4  # sizes at the least give the exponent
LEAST_DROP = 0.1  # real sweeps dip by a few percent, and nobody would pad a size to gain that
SURE = 4.0  # standard errors; a sweep has many pairs of sizes, and any one of them may dip


@dataclass(frozen=True)
class Split:
    spans: list[slice]
    score: float  # chi-squared plus penalties
    rivals: list[list[slice]]  # other splits that a rerun might choose


def penalty(count: int) -> float:
    return PENALTY * math.sqrt(max(1.0, count / PLAIN_SWEEP))


def split(x: Floats, y: Floats, sigma: Floats) -> Split:
    cuts = _candidates(x, y, sigma)
    blocks = np.add.reduceat(moments(x, y, sigma), cuts[:-1], axis=1)
    count, price = blocks.shape[1], penalty(len(x))
    # Summed afresh from each start: a difference of running sums would lose the small weights.
    sums = (blocks[:, None, :] * np.tri(count).T).cumsum(axis=2)
    costs = best_lines(sums)[2]
    lone = np.subtract.outer(cuts[1:], cuts[:-1]).T == 1

    def best_at(price: float) -> tuple[list[slice], float]:
        table = (costs + np.where(lone, LONE_DISCOUNT * price, price)).T.tolist()
        best: list[tuple[float, int]] = [(0.0, 0)]
        for last in range(count):
            best.append(min((best[at][0] + table[last][at], at) for at in range(last + 1)))
        edges = [count]
        while edges[-1]:
            edges.append(best[edges[-1]][1])
        spans = [slice(cuts[first], cuts[last]) for first, last in pairwise(reversed(edges))]
        return spans, best[-1][0] - price

    spans, score = best_at(price)
    rivals = (best_at(factor * price)[0] for factor in (1 / RIVALS, RIVALS))
    return Split(spans, score, [each for each in rivals if each != spans])


def _candidates(x: Floats, y: Floats, sigma: Floats) -> list[int]:
    """Where a regime may start: anywhere, or in a dense sweep at even steps and at the jumps."""
    if len(x) <= MOST_CUTS:
        return list(range(len(x) + 1))
    step = np.diff(y)
    unexplained = np.maximum(-step, step - y[:-1] * (x[1:] / x[:-1] - 1))
    jumps = np.argsort(-unexplained / sigma[1:], kind="stable")[: MOST_CUTS // 4] + 1
    even = np.linspace(0, len(x), MOST_CUTS // 2).round().astype(int)
    geometric = np.searchsorted(x, np.geomspace(x[0], x[-1], MOST_CUTS // 4))
    return sorted({*even.tolist(), *jumps.tolist(), *geometric.tolist()})


@dataclass(frozen=True)
class Growth:
    exponent: Estimate
    log_growth: float | None = None  # per unit of work, if that fits better than the exponent

    @property
    def mild(self) -> bool:
        """Whether a marginal cost still means something near the largest size."""
        return SURELY_CONCAVE < self.exponent.value < SURELY_CONVEX


def largest_drop(data: FitInput, least: float) -> tuple[int, int] | None:
    """The pair of points in which the larger is most surely and materially the faster."""
    y, margin = data.costs, SURE / math.sqrt(2) * data.error
    floor = np.maximum.accumulate(y - margin)
    drops = (floor[:-1] > (y + margin)[1:]) & (y[1:] > 0)
    peaks = np.maximum.accumulate(np.where(y - margin == floor, np.arange(len(y)), 0))[:-1]
    depth = np.where(drops, 1 - y[1:] / y[peaks], 0.0)
    faster = int(depth.argmax())
    return (int(peaks[faster]), faster + 1) if depth[faster] > least else None


def falls(data: FitInput) -> bool:
    """Whether the sweep ends faster than it began, and not through one slow first size."""
    y, error = data.costs, data.error
    early = 0 if len(y) < 4 else int(y[:2].argmin())
    gap = y[early] - y[-1]
    return bool(gap > max(LEAST_DROP * abs(y[early]), SURE * math.hypot(error[early], error[-1])))


def find_growth(data: FitInput, lines: Split) -> Growth | None:
    """The law of growth, where that describes the points better than `lines` do."""
    x, y = data.work / data.work[-1], data.costs
    if len(x) < 3 or y.min() <= 0:
        return None
    some = spread_over(x, MOST_SEARCHED)
    sums = moments(x[some] ** EXPONENTS[:, None], y[some], data.sigma[some]).sum(axis=2)
    exponent = float(EXPONENTS[np.nan_to_num(best_lines(sums)[2], nan=np.inf).argmin()])
    floor, _, misfit = map(float, best_lines(moments(x**exponent, y, data.sigma).sum(axis=1)))
    price = EXPONENT_PRICE * penalty(len(x))
    if misfit + price < lines.score and misfit < GOOD_FIT * len(x):
        tail = _tail(y, floor, VISIBLE)
        enough = len(x) - tail >= (2 if y[-1] / y[-2] > BEYOND_A_CLIFF / x[-2] else 3)
        if enough and _matters(exponent, 1 / x[tail]) and (found := _growth(data, floor, tail)):
            return found
    floor = min(floor, float(y.min()))
    tail = _tail(y, floor, DOMINANT)
    if len(lines.spans) > 1 and _steadily_steep(x[tail:], y[tail:] - floor):
        return _growth(data, floor, tail)
    return None


def _tail(y: Floats, floor: float, share: float) -> int:
    """The index from which at least that share of every time is above the floor."""
    buried = (y - floor <= share * y).nonzero()[0]
    return int(buried[-1]) + 1 if len(buried) else 0


def _matters(exponent: float, span: float) -> bool:
    if exponent <= SURELY_CONCAVE or exponent >= SURELY_CONVEX:
        return True
    return exponent >= LEAST_EXPONENT and span ** (exponent - 1) >= LEAST_BEND


def _steadily_steep(x: Floats, excess: Floats) -> bool:
    """Whether most of the way, and to the end, growth is steep. A cliff is steep only once."""
    some = spread_over(x, MOST_SEARCHED)
    x, excess, picked = x[some], excess[some], [len(some) - 1] if len(x) else []
    for at in reversed(range(len(x) - 1)):
        if x[at] * APART <= x[picked[-1]] or excess[at] * APART**2 <= excess[picked[-1]]:
            picked.append(at)
    x, excess = x[picked[::-1]], excess[picked[::-1]]
    if len(x) < 3:
        return False
    steps = np.diff(np.log(x))
    slopes = np.diff(np.log(excess)) / steps
    steep = slopes > SURELY_CONVEX
    mostly = steep.sum() >= 2 and steps[steep].sum() > MOSTLY * steps.sum()
    return bool(mostly and slopes[-1] > LEAST_EXPONENT)


def _growth(data: FitInput, floor: float, tail: int) -> Growth | None:
    """None if the exponent may be 1 after all, or so little below it that a cache explains it."""
    count = len(data.work)
    # The upper half, by count and by span: a range may end in several sizes close together.
    halfway = np.searchsorted(data.work, math.sqrt(data.work[tail] * data.work[-1]))
    start = max(tail, min(count - TAIL, (tail + count) // 2, int(halfway)))
    x, excess = data.work[start:], data.costs[start:] - floor
    errors = data.error[start:] / excess
    exponent, misfit = _slope(np.log(x), np.log(excess), errors)
    if (
        exponent.low is not None
        and exponent.high is not None
        and exponent.low <= 1
        and exponent.high >= SURELY_CONCAVE
    ):
        return None
    if len(x) > 2 and exponent.value > MAYBE_EXPONENTIAL:
        rate, other_misfit = _slope(x, np.log(excess), errors)
        # Over a short span the two laws look alike, but no real power is that high.
        if other_misfit < misfit / 4 or exponent.value > EXPONENTS[-1]:
            return Growth(exponent, rate.value)
    return Growth(exponent)


def _slope(x: Floats, y: Floats, errors: Floats) -> tuple[Estimate, float]:
    """The least-squares slope, and the sum of squared residuals."""
    x, y = x - x.mean(), y - y.mean()
    gradient = x / (x @ x)
    slope = float(gradient @ y)
    misfit = float(((y - slope * x) ** 2).sum())
    if len(x) < 3:
        return Estimate(slope), misfit
    scatter = t95(max(2, len(x) - 2)) * math.sqrt(misfit / (len(x) - 2) / (x @ x))
    half = max(float(scatter), float(t95(np.inf) * np.linalg.norm(gradient * errors)))
    return Estimate(slope, slope - half, slope + half), misfit
