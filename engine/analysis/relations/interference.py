"""Whether a busy machine, not the code, makes a total slower than its parts.

A point's time is a median. Most calls of a short part escape a neighbour's time slices, while
every call of a long total meets them, so on a shared core a budget that closes shows a remainder.
"""

from collections.abc import Callable, Sequence

from ..series import Point, Spread

SURVIVING_SHARE = 0.5  # a real remainder keeps more than this much of its size by any statistic
WHOLE_CORE = 0.92  # CPU time ÷ wall time, under which a case has waited for its core


def is_interference(total: Point, parts: Sequence[tuple[float, Point | None]], gap: float) -> bool:
    """`gap` is the remainder's share of the total."""
    measured = [(count, part.spread) for count, part in parts if part and part.spread]
    if gap <= 0 or total.spread is None or len(measured) < len(parts):
        return False
    whole = total.spread

    def closes_by(statistic: Callable[[Spread], float]) -> bool:
        summed = sum(count * statistic(spread) for count, spread in measured)
        return statistic(whole) - summed < SURVIVING_SHARE * gap * statistic(whole)

    # Means add up however the time is sliced, but one stall can move them, so they need a witness.
    waited = total.usage.method == "cpu-time" and (total.efficiency or 0) < WHOLE_CORE
    return closes_by(lambda spread: spread.min) or (
        waited and closes_by(lambda spread: spread.mean)
    )
