"""By how much one version of a script is faster than another that it took turns with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...session.spec import PointSpec, SeriesSpec
from ...stats.estimate import Estimate, ratio, weighted_sum
from ...stats.jackknife import mean_of
from ..steps.points import ONCE, turns_of, watched_series
from ..steps.tally import ProcessTally, RunTally
from .lines import NOTHING
from .paired import paired_changes

MATTERS = 0.03  # a smaller gain is not worth a change to the script
MATERIAL = 0.1  # of a step, from which what comes between steps is measured with care
_STEP = SeriesSpec(case="step", points=(PointSpec(size=None, work=None),))


@dataclass(frozen=True)
class Gain:
    factor: Estimate  # with both bounds
    before: float  # seconds for each step
    after: float

    @property
    def is_faster(self) -> bool:
        return self.factor.value > 1 + MATTERS and (self.factor.low or 0) > 1

    @property
    def is_slower(self) -> bool:
        return self.factor.value < 1 - MATTERS and (self.factor.high or 1) < 1

    @property
    def is_none(self) -> bool:
        """Whether it is surely no more than twice what matters."""
        return self.factor.value <= 1 + MATTERS and (self.factor.high or 2) <= 1 + 2 * MATTERS


def gain_of(a: Sequence[RunTally], b: Sequence[RunTally], between: bool) -> Gain | None:
    """`between` adds what comes between the steps, such as evaluations and the starts of epochs."""
    first, second = (
        replace(series, points=(replace(series.points[0], occasional=None),))
        for runs in (a, b)
        for series in watched_series(_STEP, runs, {}, False, True)[:1]
    )
    found = paired_changes(first, second, (turns_of(a), turns_of(b)), MATTERS).times.get(None)
    if not (found and found.a and found.b and found.ratio and found.a.value and found.b.value):
        return None
    step, share = found.a.value, found.ratio
    low = max(share.low or 0.0, share.value / 2)
    before, after = _between_steps(a, b, step) if between else (NOTHING, NOTHING)
    before = weighted_sum([(1, Estimate(step, step, step)), (1, before)])
    after = weighted_sum([(step, replace(share, low=low)), (1, after)])
    factor = ratio(before, after)
    return Gain(factor, before.value, after.value) if factor and factor.high else None


def _between_steps(
    a: Sequence[RunTally], b: Sequence[RunTally], step: float
) -> tuple[Estimate, Estimate]:
    """For each step. No remedy changes how often a thing comes, so the longer trial shows that.
    A small cost that is alike in both gets no interval, since that would hide small gains.
    One that only one side has met counts alike in both."""
    sums: tuple[list[tuple[float, Estimate]], ...] = [], []
    leaders = [[run.leader for run in runs if run.leader] for runs in (a, b)]
    longest = max((*leaders[0], *leaders[1]), key=lambda each: each.steps)
    for kind in {*longest.occasional, "restart"}:
        often = longest.times[kind] / longest.steps
        costs = [_each_time(own, kind) for own in leaders]
        if not (seen := [each for each in costs if each]):
            continue
        change = weighted_sum([(1, seen[0]), (-1, seen[-1])])
        small = often * seen[0].value < MATERIAL * step
        if len(seen) == 1 or (small and (change.low or 0.0) <= 0 <= (change.high or 0.0)):
            mean = (seen[0].value + seen[-1].value) / 2
            seen = [Estimate(mean, mean, mean)] * 2
        for own, cost in zip(sums, seen, strict=True):
            own.append((often, cost))
    return weighted_sum(sums[0]), weighted_sum(sums[1])


def _each_time(processes: Sequence[ProcessTally], kind: Any) -> Estimate | None:
    """Without the first third in each process, in which caches and heaps still fill."""
    costs, means = list[float](), list[float]()
    for one in processes:
        turns = (each for each in one.turns if each.times.get(kind))
        own = [
            (each.between.get(kind, 0.0) + each.within.get("restart", 0.0) * (kind == "restart"))
            / each.times[kind]
            for each in turns
        ]
        costs += (own := own[(len(own) + 1) // 3 :])
        means += [sum(own) / len(own)] if own else []
    if len(costs) > 2:
        apart = max(means) - min(means)  # one process may differ from the next for all its life
        return weighted_sum([(1, mean_of(costs)), (apart / len(means), Estimate(0, -1, 1))])
    mean = sum(costs) / (len(costs) or 1)
    return Estimate(mean, mean * (1 - ONCE), mean * (1 + ONCE)) if costs else None
