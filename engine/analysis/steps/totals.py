"""Exact totals of steady steps, and their mean with an interval."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ...session.steps import StepGroup
from ...stats.estimate import Estimate
from ..scaling.replicates import t95
from ..series import Spread
from .results import StepSlice

BATCHES = 8  # neighbouring steps are alike, so the replicates are this many stretches of the run
BINS_PER_E = 200


class Slices:
    """At most `most` slices of about equal numbers of steps."""

    def __init__(self, most: int) -> None:
        self.all: list[StepSlice] = []
        self._most, self._stride = most, 1

    def add(self, new: StepSlice) -> None:
        self._append(new)
        while len(self.all) > self._most:
            earlier, self.all, self._stride = self.all, [], 2 * self._stride
            for each in earlier:
                self._append(each)

    def _append(self, new: StepSlice) -> None:
        if self.all and (self.all[-1].count < self._stride or not new.count):
            self.all[-1] = merged((self.all[-1], new))
        else:
            self.all.append(new)


def merged(slices: Sequence[StepSlice]) -> StepSlice:
    return StepSlice(
        slices[0].first,
        sum(each.count for each in slices),
        sum(each.steady for each in slices),
        tuple(map(sum, zip(*(each.seconds for each in slices), strict=True))),
        frozenset().union(*(each.apart for each in slices)),
    )


class StepTotals:
    def __init__(self) -> None:
        self.count = self.rows = self.elements = 0
        self.peers = [0.0] * 5
        self._slices = Slices(8 * BATCHES)
        self._bins: dict[int, float] = defaultdict(float)
        self._least, self._most = math.inf, 0.0

    def add(self, first: int, group: StepGroup) -> None:
        """`first` counts the steady steps before the group's event."""
        self.count += group.count
        self.rows += group.rows
        self.elements += group.elements
        self.peers = [a + b for a, b in zip(self.peers, group.peers, strict=True)]
        self._slices.add(StepSlice(first, group.count, group.count, group.seconds))
        for time in group.some:
            at = round(BINS_PER_E * math.log(max(time, 1e-9)))
            self._bins[at] += group.count / len(group.some)
        times = (*group.some, *(group.extremes or ()))
        self._least, self._most = min((self._least, *times)), max((self._most, *times))

    def means(self, less: Iterable[tuple[int, Sequence[float]]] = ()) -> list[Estimate]:
        """Of each phase, and last of the step. `less` has time to leave out, and where it fell."""
        slices = list(self._slices.all)
        for first, seconds in less:
            at = max((at for at, each in enumerate(slices) if each.first <= first), default=0)
            left = (max(0.0, a - b) for a, b in zip(slices[at].seconds, seconds, strict=True))
            slices[at] = replace(slices[at], seconds=tuple(left))
        counts = np.array([each.count for each in slices], dtype=float)
        totals = np.array([(*each.seconds, sum(each.seconds)) for each in slices])
        means = totals.sum(axis=0) / self.count
        batch = (BATCHES * (counts.cumsum() - counts / 2) / self.count).astype(int)
        errors = (np.unique(batch)[:, None] == batch) @ (totals - counts[:, None] * means)
        freedom = len(errors) - 1
        # Queued steps that were awaited together share one time, which shows no scatter.
        if freedom < 1 or self._most - self._least < 2e-9:
            return [Estimate(float(mean)) for mean in means]
        halves = t95(freedom) * np.sqrt((errors**2).sum(axis=0) * (1 + 1 / freedom)) / self.count
        pairs = zip(means.tolist(), halves.tolist(), strict=True)
        return [Estimate(mean, max(0.0, mean - half), mean + half) for mean, half in pairs]

    def spread(self, mean: float) -> Spread | None:
        if not self._bins:
            return None
        bins, weights = np.array(sorted(self._bins.items())).T
        times = np.exp(bins / BINS_PER_E).clip(self._least, self._most)
        at = np.searchsorted(weights.cumsum(), np.array([0.5, 0.95, 0.99]) * weights.sum())
        median, p95, p99 = times[at.clip(0, len(times) - 1)].tolist()
        centre = np.average(times, weights=weights)
        cv = float(np.sqrt(np.average((times - centre) ** 2, weights=weights)) / (centre or 1))
        return Spread(
            median, mean, self._least, self._most, p95, p99, cv if self.count > 1 else None
        )
