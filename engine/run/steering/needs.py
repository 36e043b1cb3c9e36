"""How far a series is from the precision asked for, and which points would close the gap."""

import math
from dataclasses import dataclass, field

from ...analysis.scaling.model import MINOR_SHARE, gather, solve
from ...analysis.series import Fit, Point, slowing
from ...session.spec import Number
from ...stats.estimate import half_width
from .series_state import SeriesState

NEGLIGIBLE = 0.1  # of a call, where the term counts most: if surely below this, it may be anything
POINT_SLACK = 2.0  # where there are terms, single points need only show the shape


@dataclass(frozen=True)
class Needs:
    fit: Fit | None = None
    shortfall: float = 0.0  # the widest interval from noise, over what was asked; 1 or less is done
    shown: float = 0.0  # the same with scatter about the line, which no further round narrows
    minor: bool = False  # a term met only the laxer test for small terms
    wander: float = 0.0  # by how much a rerun may find the machine slower
    unfit: bool = False  # its calls slow one another or leave work undone, so precision is no use
    # Each point's part in the variance that is still too large.
    blame: dict[Number | None, float] = field(default_factory=dict)


def assess(series: SeriesState, precision: float, laxer: float, for_a_rerun: bool) -> Needs:
    """`laxer` multiplies the precision, for a series that is a small part of something else.
    `for_a_rerun` asks that the allowance for the machine's drift be within it too."""
    found, precision = series.tally.estimated(), precision * laxer
    if found is None:
        return Needs()
    points = [
        Point(size, point.work, cost=found.costs[found.places[size]])
        for size, point in series.live().items()
        if size in found.places and not series.holds_out(size)
    ]
    data = gather(points, series.tally)
    solution = data and solve(data)
    blame = dict.fromkeys((point.size for point in points), 0.0)
    shortfall = shown = 0.0
    minor = laxer > 1
    if data and solution:
        wholes = data.costs[0], data.costs[-1] / data.work[-1]
        for term, whole in zip((solution.fixed, solution.marginal), wholes, strict=True):
            if term is None:
                continue
            value, width = term.estimate.value, float(data.widths(term.gradient[:, None])[0])
            minor = minor or (value < MINOR_SHARE * whole and width > precision * value)
            if value + width < NEGLIGIBLE * whole:
                continue
            allowed = precision * max(value, MINOR_SHARE * float(whole))
            shortfall = max(shortfall, width / allowed)
            if value >= MINOR_SHARE * whole:
                shown = max(shown, (half_width(term.estimate) or 0.0) / allowed)
            parts = (term.gradient * data.error) ** 2
            if width > allowed and parts.sum() > 0:
                for size, part in zip(data.sizes, (parts / parts.sum()).tolist(), strict=True):
                    blame[size] += part * (width / allowed) ** 2
    slack = POINT_SLACK if solution and solution.marginal else 1.0
    for point in points:
        if point.cost and point.cost.value and (width := half_width(point.cost) or 0.0):
            gap = width / point.cost.value / (precision * slack)
            shortfall = max(shortfall, gap)
            blame[point.size] += gap**2 if gap > 1 else 0.0
    fit = solution.fit if solution else None
    unfinished = any(each.leaves_work for each in series.points.values())
    if unfinished or slowing([series.tally.point(each.size, each.work) for each in points]):
        return Needs(unfit=True)
    wander = math.expm1(found.times.wander) * (laxer == 1)
    shortfall = max(shortfall, for_a_rerun * wander / precision)
    return Needs(fit, shortfall, max(shown, shortfall), minor, wander, blame=blame)
