"""`recurring-cost`: how much, how often and why."""

from ...stats.stalls import Recurring
from ...units import format_seconds
from ..finding import Said
from ..series import Point, Series
from .wording import at_size

_CAUSES = {
    "gc": (
        "Garbage collection",
        "Make fewer reference cycles, or call gc.freeze() after the set-up so that collections "
        "skip what lives for good.",
    ),
    "io": ("Reading or writing", "Log or save less often, or do it on another thread."),
    "sleep": ("A sleep or a wait", "Find what is waited for, and overlap it with the work."),
    "compile": ("Compilation", "Keep shapes and static arguments fixed, or pad to a few shapes."),
}
_UNKNOWN = (
    "A stall",
    "Look for logging, a checkpoint, a cache refill or large new buffers, and do that less often.",
)


def recurring_cost(series: Series) -> Said | None:
    """At the size where it is the largest part of a call, of those that show it by themselves."""
    shares = [
        (
            not point.recurring[0].borrowed,
            sum(each.per_call.value for each in point.recurring) / point.cost.value,
            at,
        )
        for at, point in enumerate(series.points)
        if point.cost and any(each.count for each in point.recurring)
    ]
    if not shares:
        return None
    _, share, at = max(shares)
    point = series.points[at]
    assert point.cost and point.spread
    (first, *others), noun = point.recurring, series.noun
    message = _sentence(first, point, noun) + "".join(
        f" {_sentence(each, point, noun)}" for each in others[:1]
    )
    message += (
        f" That is {share:.0%} of the {format_seconds(point.cost.value)} that a long loop pays for "
        f"each {noun}{at_size(series, point)}"
    )
    typical = f", where a typical {noun} takes {format_seconds(point.spread.median)}"
    message += f"{typical}." if point.spread.median < point.cost.value else "."
    return message, _CAUSES.get(first.cause or "", _UNKNOWN)[1], point.size


def _sentence(cost: Recurring, point: Point, noun: str) -> str:
    every = f"{cost.every:,.0f}" if cost.every >= 10 else f"{cost.every:.2g}"
    often = f"every {every} {noun}s" if cost.in_step else f"once in about {every} {noun}s"
    times = "once" if cost.count == 1 else f"{cost.count} times"
    return (
        f"{_CAUSES.get(cost.cause or '', _UNKNOWN)[0]} adds {format_seconds(cost.seconds.value)} "
        f"{often} (seen {times} in {point.calls:,} {noun}s)."
    )
