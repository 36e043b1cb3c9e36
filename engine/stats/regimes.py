"""Splits a curve into spans over each of which one line, with no negative term, holds."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .arrays import Floats

# What a further regime must save in chi-squared. Noise alone saves this in under 1% of sweeps.
PENALTY = 14.0
RIVALS = 2.0  # a rerun's noise can halve or double what a regime saves
LONE_DISCOUNT = 0.8  # a regime of one point has no slope of its own to pay for
PLAIN_SWEEP = 20  # sizes; a denser sweep sums the same small deviation more often, so it pays more
MOST_CUTS = 64  # candidate boundaries; the search is quadratic in them


@dataclass(frozen=True)
class Split:
    spans: list[slice]
    score: float  # chi-squared plus penalties
    rivals: list[list[slice]]  # other splits that a rerun might choose


def penalty(count: int) -> float:
    return PENALTY * math.sqrt(max(1.0, count / PLAIN_SWEEP))


def moments(x: Floats, y: Floats, sigma: Floats) -> Floats:
    """The terms whose sums over a span decide its line. `x` may have leading dimensions."""
    one, x, y = 1 / sigma, x / sigma, y / sigma
    return np.stack(np.broadcast_arrays(one * one, one * x, x * x, one * y, x * y, y * y))


def best_lines(sums: Floats) -> tuple[Floats, Floats, Floats]:
    """Intercepts, slopes and chi-squareds of the best non-negative lines, from summed moments."""
    s, sx, sxx, sy, sxy, syy = sums
    with np.errstate(all="ignore"):
        level, through_zero = np.maximum(sy / s, 0), np.maximum(sxy / sxx, 0)
        variance = sxx - sx * (sx / s)
        slope = (sxy - sx * (sy / s)) / variance
        intercept = (sy - slope * sx) / s
        free = (variance > 1e-12 * sxx) & (slope >= 0) & (intercept >= 0)
        flat = level * sy >= through_zero * sxy
        intercept = np.where(free, intercept, np.where(flat, level, 0.0))
        slope = np.where(free, slope, np.where(flat, 0.0, through_zero))
        return intercept, slope, np.maximum(syy - intercept * sy - slope * sxy, 0)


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
