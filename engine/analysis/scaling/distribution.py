"""The distribution of a point's samples, in space and time that do not grow with their number."""

import math
from dataclasses import dataclass

import numpy as np

from ..series import Spread
from .arrays import SHORTEST, Floats

EXACT_SAMPLES = 2048  # up to here quantiles are exact; sorting this many takes under 0.1 ms
BINS_PER_E = 1000  # beyond, they come from bins 0.1% wide, finer than any digit that is printed
QUANTILES = np.array([0.5, 0.95, 0.99])


@dataclass(frozen=True)
class _Summary:
    count: int
    mean: float
    squares: float  # sum of squared deviations from the mean
    low: float
    high: float
    bins: Floats  # occupied bins, in order
    counts: Floats


class Distribution:
    """Samples are folded in at fixed counts, so the result does not depend on when it is read."""

    def __init__(self) -> None:
        self.count = 0
        self._recent: list[float] = []
        self._folded: _Summary | None = None
        self._spread: tuple[int, Spread] | None = None

    def add(self, seconds: list[float]) -> None:
        self.count += len(seconds)
        self._recent += seconds
        if len(self._recent) > EXACT_SAMPLES:
            self._folded = _fold(self._folded, np.array(self._recent))
            self._recent = []

    def spread(self) -> Spread:
        if self._spread is None or self._spread[0] != self.count:
            self._spread = self.count, self._describe()
        return self._spread[1]

    def _describe(self) -> Spread:
        recent = np.array(self._recent)
        if self._folded is None:
            recent.sort()
            count, mean = len(recent), float(recent.mean())
            squares, low, high = float(((recent - mean) ** 2).sum()), recent[0], recent[-1]
            quantiles = np.interp(QUANTILES * (count - 1), np.arange(count), recent)
        else:
            whole = _fold(self._folded, recent) if len(recent) else self._folded
            count, mean, squares = whole.count, whole.mean, whole.squares
            low, high = whole.low, whole.high
            at = np.searchsorted(whole.counts.cumsum(), QUANTILES * count)
            quantiles = np.exp(whole.bins[at] / BINS_PER_E).clip(low, high)
        median, p95, p99 = quantiles.tolist()
        cv = math.sqrt(squares / (count - 1)) / mean if count > 1 and mean > 0 else None
        return Spread(median, mean, float(low), float(high), p95, p99, cv)


def _fold(old: _Summary | None, seconds: Floats) -> _Summary:
    count, mean = len(seconds), float(seconds.mean())
    squares = float(((seconds - mean) ** 2).sum())
    low, high = float(seconds.min()), float(seconds.max())
    bins = np.rint(np.log(np.maximum(seconds, SHORTEST)) * BINS_PER_E)
    counts = np.ones(count)
    if old is not None:
        shift, total = mean - old.mean, old.count + count
        squares += old.squares + shift * shift * old.count * count / total
        count, mean = total, old.mean + shift * count / total
        low, high = min(low, old.low), max(high, old.high)
        bins, counts = np.concatenate([old.bins, bins]), np.concatenate([old.counts, counts])
    first = bins.min()
    dense = np.bincount((bins - first).astype(np.intp), counts)
    occupied = dense.nonzero()[0]
    return _Summary(
        count, mean, squares, low, high, occupied + first, dense[occupied].astype(float)
    )
