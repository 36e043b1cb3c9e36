"""Whether one quantity changed by more than a rerun would change it."""

import math
from dataclasses import dataclass, replace

from ...session.spec import Number
from ...stats.distribution import Spread
from ...stats.estimate import Estimate, ratio, weighted_sum
from ..scaling.model import fit_points
from ..series import Point, Series
from .results import Change, Verdict

# An interval from one process cannot see what lasts for that whole process: its memory layout,
# its clock speed, a neighbour. These are 95% half-widths for that.
RERUN_SHARE = 0.03  # of the quantity itself, however steady its samples were
RERUN_SPREADS = 1.25  # a rerun's median may fall to this run's fastest sample, or a little below
FASTEST_SPREADS = 2.0  # ÷ √samples: how far the fastest sample may be from the fastest possible
# An interval just excludes zero in one gate of forty with the same code, and each size is another
# chance. So a change counts only if its whole interval is beyond this share of the threshold.
SURE = 0.5
FASTEST_ROUNDS = 10  # with fewer, too likely that none of them was undisturbed


@dataclass(frozen=True)
class ComparedCost:
    """A term or a time in one report."""

    typical: Estimate | None
    fastest: Estimate | None
    point: Point | None  # the one that bears most on it
    processes: int
    work: float = 1.0  # how many times that point holds it

    @property
    def whole(self) -> float:
        """What it would be if it made up all of its point's time."""
        seconds = self.point.cost if self.point else None
        return abs(seconds.value) / self.work if seconds else 0.0

    def typical_on_rerun(self) -> Estimate | None:
        margin = RERUN_SPREADS * _spread(self.point) / self.work
        return on_rerun(self.typical, self.processes, margin)

    def fastest_on_rerun(self) -> Estimate | None:
        return on_rerun(self.fastest, self.processes)


def on_rerun(estimate: Estimate | None, processes: int = 1, margin: float = 0.0) -> Estimate | None:
    if estimate is None:
        return None
    margin = math.hypot(margin, RERUN_SHARE * estimate.value / math.sqrt(processes))
    return weighted_sum([(1, estimate), (1, Estimate(0.0, -margin, margin))])


@dataclass(frozen=True)
class Quantities:
    fixed: ComparedCost
    marginal: ComparedCost
    times: dict[Number | None, ComparedCost]


def quantities(series: Series, processes: int) -> Quantities:
    processes = max(processes, 1)
    points = [p for p in series.points if p.cost and not p.wrong and not p.error]
    fastest = [replace(point, cost=_fastest(point)) for point in points]
    fit, alone = series.fit, series.axis is None
    floor = fit_points(fastest) if fit and all(point.cost for point in fastest) else None
    if floor and floor.shape != "linear":  # some size never ran undisturbed, for all we know
        floor = None
    smallest, largest = (points[0], points[-1]) if points else (None, None)
    return Quantities(
        ComparedCost(
            fit.fixed if fit else None, floor.fixed if floor else None, smallest, processes
        ),
        ComparedCost(
            fit.marginal if fit else None,
            floor.marginal if floor else None,
            largest,
            processes,
            largest.work if largest and largest.work else 1.0,
        ),
        {
            point.size: ComparedCost(
                point.cost, best.cost if floor or alone else None, point, processes
            )
            for point, best in zip(points, fastest, strict=True)
        },
    )


def _spread(point: Point | None) -> float:
    return point.spread.median - point.spread.min if point and point.spread else 0.0


def _fastest(point: Point) -> Estimate | None:
    if point.spread is None or point.rounds < FASTEST_ROUNDS or point.spread.min <= 0:
        return None
    least, margin = point.spread.min, FASTEST_SPREADS * _spread(point) / math.sqrt(point.samples)
    return Estimate(least, least - margin, least + margin)


def judge(a: ComparedCost, b: ComparedCost, threshold: float) -> Change:
    negligible = threshold * min(a.whole, b.whole)
    typical = weigh(a.typical_on_rerun(), b.typical_on_rerun(), threshold, negligible)
    first, second = (one.point.spread if one.point else None for one in (a, b))
    recurring = any(one.point and one.point.recurring for one in (a, b))  # no fast sample has it
    if typical.verdict == "unclear" and typical.difference and first and second and not recurring:
        fastest = weigh(a.fastest_on_rerun(), b.fastest_on_rerun(), threshold, negligible)
        settled = fastest.verdict == "same" or _borne_out(fastest, first, second, threshold)
        if settled and _disturbed_alike(first, second, threshold):
            return replace(fastest, a=a.fastest, b=b.fastest, by_fastest=True)
    return replace(typical, a=a.typical, b=b.typical)


def weigh(a: Estimate | None, b: Estimate | None, threshold: float, negligible: float) -> Change:
    """The verdict follows the estimate, if its interval overshoots by at most one threshold.

    So "slower" rules out no change at all, and "same" rules out twice the threshold. A term that
    is surely under `negligible` in both is the same, whatever its ratio.
    """
    if a is None or b is None:
        return Change("unclear", a, b)
    difference = weighted_sum([(1, b), (-1, a)])
    verdict: Verdict = "unclear"
    if difference.low is not None and difference.high is not None:
        if max(reach(a), reach(b)) < negligible:
            verdict = "same"
        elif abs(difference.value) > threshold * min(abs(a.value), abs(b.value)):
            if (difference.low > 0 or difference.high < 0) and not _may_be_one(ratio(b, a)):
                verdict = "slower" if difference.value > 0 else "faster"
        elif reach(difference) <= 2 * threshold * abs(a.value):
            verdict = "same"
    return Change(verdict, a, b, ratio(b, a), difference)


def verdict_of(difference: Estimate, matters: float) -> Verdict:
    """Where the difference itself was measured, in turns. `matters` is the threshold."""
    if abs(difference.value) <= matters:
        return "same" if reach(difference) <= 2 * matters else "unclear"
    if (difference.low or 0.0) > SURE * matters:
        return "slower"
    return "faster" if (difference.high or 0.0) < -SURE * matters else "unclear"


def _may_be_one(quotient: Estimate | None) -> bool:
    if quotient is None or quotient.low is None or quotient.high is None:
        return False
    return quotient.low <= 1 <= quotient.high


def reach(estimate: Estimate) -> float:
    """How far from zero it may be."""
    if estimate.low is None or estimate.high is None:
        return math.inf
    return max(abs(estimate.low), abs(estimate.high))


def _borne_out(change: Change, a: Spread, b: Spread, threshold: float) -> bool:
    """One lucky sample must not make a verdict: the slow samples have to have moved as well."""
    quotient = change.ratio
    if change.verdict == "unclear" or not quotient or quotient.low is None or quotient.high is None:
        return False
    if change.verdict == "slower":
        return quotient.low > 1 + threshold and b.p95 - a.p95 > max(b.min - a.min, 0) / 2
    return quotient.high < 1 / (1 + threshold) and a.p95 - b.p95 > max(a.min - b.min, 0) / 2


def _disturbed_alike(a: Spread, b: Spread, threshold: float) -> bool:
    """Whether each was often as far above its fastest sample as the other typically is.

    If not, the code may have gained stalls, or one session may never have run undisturbed.
    """
    return all(
        one.median * other.min <= (1 + threshold) * other.p95 * one.min
        for one, other in ((a, b), (b, a))
    )
