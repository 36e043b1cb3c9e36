"""Whether a busy machine, not the code, sets a total apart from its parts.

A point's time is a median. Most calls of a short part escape a neighbour's time slices, while
every call of a long total meets them, so on a shared core a budget that closes shows a remainder.
A part that computes on several threads can instead wait a whole time slice for one of them.
"""

from collections.abc import Callable, Sequence

from ..series import Point, Spread

# A real remainder keeps more than this much of itself by any statistic. A negative one keeps less,
# since the parts have more samples than the total, and so luckier fastest calls.
POSITIVE_SURVIVES, NEGATIVE_SURVIVES = 0.5, 0.1
WHOLE_CORE = 0.92  # CPU time ÷ wall time, under which a case has waited for its core


def is_interference(total: Point, parts: Sequence[tuple[float, Point | None]], gap: float) -> bool:
    """`gap` is the remainder's share of the total, and is not zero."""
    measured = [(count, part.spread) for count, part in parts if part and part.spread]
    if total.spread is None or len(measured) < len(parts):
        return False
    whole, survives = total.spread, POSITIVE_SURVIVES if gap > 0 else NEGATIVE_SURVIVES

    def closes_by(statistic: Callable[[Spread], float]) -> bool:
        summed = sum(count * statistic(spread) for count, spread in measured)
        return (statistic(whole) - summed) / gap < survives * statistic(whole)

    # Means add up however the time is sliced, but one stall can move them, so they need a witness.
    waited = gap > 0 and total.usage.method == "cpu-time" and (total.efficiency or 0) < WHOLE_CORE
    return closes_by(lambda spread: spread.min) or (
        waited and closes_by(lambda spread: spread.mean)
    )
