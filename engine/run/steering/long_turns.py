"""Plans the long turns that show costs which most calls do not pay."""

import math

from ...analysis.compare import Pair
from ...analysis.series import Series
from ...session.spec import Number
from ...stats.stalls import Recurring
from .long_runs import ENOUGH_CALLS

CYCLES = 4.5  # three stalls in step are recognised, and the first may fall in the warm-up
FEW_CALLS = 10 * CYCLES  # show a cost of every tenth call
# Seconds. A first look gets the former, or up to the latter for those few calls.
AT_CHEAPEST, AT_DEAREST = (0.35, 1.5), (0.0, 0.3)
FOLLOWING_UP = 4.0  # seconds for a series, on both sides together


def first_look(call: float, allowed: tuple[float, float]) -> float:
    """Seconds at one point, or 0 if its calls are too slow."""
    seconds = min(ENOUGH_CALLS * call, max(allowed[0], FEW_CALLS * call))
    return seconds if seconds <= allowed[1] else 0.0


def following_up(pair: Pair, most: float) -> dict[Number | None, tuple[float, float]]:
    """Where either side has shown a recurring cost: seconds for A and B at each size, the ends
    first. The calls of one process must hold several cycles, as each process starts them anew."""
    costs = [_regular_cost(series) for series in (pair.a, pair.b)]
    calls = CYCLES * max((cost.every for cost in costs if cost), default=0.0)
    wanted, left = {}, min(most, FOLLOWING_UP)
    sizes = list(pair.times) if calls else []
    for size in dict.fromkeys([*sizes[:1], *sizes[-1:], *sizes]):
        a, b = (
            calls * (_usual(series, size) + (cost.per_call.value if cost else 0.0))
            for series, cost in zip((pair.a, pair.b), costs, strict=True)
        )
        if a + b <= left:
            wanted[size], left = (a, b), left - a - b
    return wanted


def _regular_cost(series: Series) -> Recurring | None:
    """The one seen most often, of those that no hiccups of the machine could have made."""
    costs = (each for point in series.points for each in point.recurring)
    sure = (each for each in costs if each.in_step or each.cause)
    return max(sure, key=lambda each: each.count, default=None)


def _usual(series: Series, size: Number | None) -> float:
    return next((p.spread.median for p in series.points if p.size == size and p.spread), math.inf)
