"""The quantities that are compared, each as it typically is and as it is at its fastest.

A neighbour on the machine can double a median for a whole session, and hardly moves the fastest
of many samples. So the fastest samples can settle what the typical ones leave unclear.
"""

import math
from dataclasses import dataclass, replace

from ...session.spec import Number
from ...stats.estimate import Estimate, weighted_sum
from ..scaling.model import fit_points
from ..series import Point, Series

# An interval from one process cannot see what lasts for that whole process: its memory layout,
# its clock speed, a neighbour. These are 95% half-widths for that.
RERUN_SHARE = 0.03  # of the quantity itself, however steady its samples were
RERUN_SPREADS = 1.25  # a rerun's median may fall to this run's fastest sample, or a little below
FASTEST_SPREADS = 2.0  # ÷ √samples: how far the fastest sample may be from the fastest possible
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
        return self._on_rerun(self.typical, RERUN_SPREADS * _spread(self.point) / self.work)

    def fastest_on_rerun(self) -> Estimate | None:
        return self._on_rerun(self.fastest, 0.0)

    def _on_rerun(self, estimate: Estimate | None, margin: float) -> Estimate | None:
        if estimate is None:
            return None
        margin = math.hypot(margin, RERUN_SHARE * estimate.value / math.sqrt(self.processes))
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
