"""What recurring costs add to a call, at a point that may not have shown them."""

from ...stats.estimate import Estimate, half_width, weighted_sum
from ..scaling.recurrence import FEW
from ..series import Point, Recurring, Series

# Stalls at odd moments and of no known cause may be the machine's, and every point of both sides is
# a chance for a few to fall together. So their intervals are made this many times as wide.
DOUBT = 1.5
NONE = Estimate(0.0, 0.0, 0.0)


def recurring_part(
    series: Series, point: Point, other: Point, calls: int | None = None
) -> Estimate:
    """A point may have had just too few stalls for them to be recognised. Where they are known from
    the other side or from another size, it is credited with whatever slow calls it did have.

    `calls` is the most that one process made, as each process starts the cycle anew.
    """
    if point.recurring:
        return weighted_sum((1.0, _doubted(each)) for each in point.recurring)
    known = other.recurring[0] if other.recurring else regular_cost(series)
    if known is None or point.spread is None:
        return NONE
    most = max(known.per_call.value, sum(each.per_call.value for each in other.recurring))
    seen = min(max(0.0, point.spread.mean - point.spread.median), most)
    if (calls or max(point.calls, point.samples)) >= FEW * known.every:
        return Estimate(seen, 0.0, min(2 * seen, most))
    return Estimate(most if regular_cost(series) else seen, 0.0, DOUBT * most)  # too few to tell


def _doubted(cost: Recurring) -> Estimate:
    value, width = cost.per_call.value, half_width(cost.per_call)
    if cost.in_step or cost.cause or width is None:
        return cost.per_call
    return Estimate(value, max(0.0, value - DOUBT * width), value + DOUBT * width)


def regular_cost(series: Series) -> Recurring | None:
    """The one seen most often, of those that no hiccups of the machine could have made."""
    costs = (each for point in series.points for each in point.recurring)
    sure = (each for each in costs if each.in_step or each.cause)
    return max(sure, key=lambda each: each.count, default=None)
