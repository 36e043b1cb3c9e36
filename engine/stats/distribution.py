"""The distribution of a point's samples, in space and time that do not grow with their number."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .arrays import SHORTEST, Floats, Indices

EXACT_SAMPLES = 2048  # up to here quantiles are exact; sorting this many takes under 0.1 ms
BINS_PER_E = 1000  # beyond, they come from bins 0.1% wide, finer than any digit that is printed
QUANTILES = np.array([0.5, 0.95, 0.99])


@dataclass(slots=True)  # not frozen, like a point
class Spread:
    """The distribution of a point's samples."""

    median: float
    mean: float
    min: float
    max: float
    p95: float
    p99: float
    cv: float | None


def quantiles_of_groups(times: Floats, groups: Indices, shares: Sequence[float]) -> list[Floats]:
    """For each share, that quantile of each group. Groups count from 0, and none is empty."""
    ordered, counts = times[np.lexsort((times, groups))], np.bincount(groups)
    ranks = (counts.cumsum() - counts + share * (counts - 1) for share in shares)
    return [np.interp(each, np.arange(len(ordered)), ordered) for each in ranks]


def spreads_of_groups(times: Floats, groups: Indices) -> list[Spread]:
    counts = np.bincount(groups)
    means = np.bincount(groups, times) / counts
    squares = np.bincount(groups, (times - means[groups]) ** 2)
    cvs = np.sqrt(squares / np.maximum(counts - 1, 1)) / np.maximum(means, SHORTEST)
    spreads = [Spread(mean, mean, mean, mean, mean, mean, None) for mean in means.tolist()]
    if not (several := (counts > 1).nonzero()[0]).size:
        return spreads
    middle, *others = quantiles_of_groups(times, groups, [0.5, 0.0, 1.0, *QUANTILES[1:]])
    columns = (each[several].tolist() for each in (middle, means, *others, cvs))
    for at, *values in zip(several.tolist(), *columns, strict=True):
        spreads[at] = Spread(*values)
    return spreads


class Distribution:
    """Samples are put in bins at fixed counts, so the result does not depend on when it is read."""

    def __init__(self) -> None:
        self.count = 0
        self._least, self._most = math.inf, 0.0
        self._recent: list[float] = []
        self._weights: list[float] = []
        self._binned: tuple[Floats, Floats] = np.zeros(0), np.zeros(0)  # times and their weights
        self._spread: Spread | None = None

    def add(self, times: Sequence[float], count: int, extremes: Sequence[float] = ()) -> None:
        """`times` stand for `count` samples: all of them, or a random few beside the extremes."""
        self.count, self._spread = self.count + count, None
        if not times:
            return
        self._least = min(self._least, min(extremes or times))
        self._most = max(self._most, max(extremes or times))
        self._recent += times
        self._weights += [count / len(times)] * len(times)
        if len(self._recent) > EXACT_SAMPLES:
            values, weights = self._all()
            bins = np.rint(np.log(np.maximum(values, SHORTEST)) * BINS_PER_E).astype(np.intp)
            dense = np.bincount(bins - bins.min(), weights)
            occupied = dense.nonzero()[0]
            centres = np.exp((occupied + bins.min()) / BINS_PER_E)
            self._binned = centres, dense[occupied].astype(float)
            self._recent, self._weights = [], []

    def spread(self) -> Spread | None:
        if self._spread is None and self._least <= self._most:
            times, weights = self._all()
            order = times.argsort()
            times, weights = times[order].clip(self._least, self._most), weights[order]
            total, ends = weights.sum(), weights.cumsum()
            # Each time holds from the rank of its first sample to that of its last.
            ranks = np.column_stack([ends - weights, ends - 1]).ravel()
            middle, p95, p99 = np.interp(QUANTILES * (total - 1), ranks, times.repeat(2)).tolist()
            mean, cv = float(times @ weights / total), None
            if total > 1 and mean > 0:
                cv = math.sqrt((times - mean) ** 2 @ weights / (total - 1)) / mean
            self._spread = Spread(middle, mean, self._least, self._most, p95, p99, cv)
        return self._spread

    def _all(self) -> tuple[Floats, Floats]:
        times, weights = self._binned
        return np.concatenate([times, self._recent]), np.concatenate([weights, self._weights])
