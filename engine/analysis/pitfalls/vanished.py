"""`vanished-work`: only the first call does the work, or the compiler has removed it."""

import math

from ...probe.worker.protocol import FirstCall
from ...units import format_number, format_seconds
from ..device.findings import Histories
from ..finding import Said
from ..series import Point, Series
from .wording import at_size

LEAST_FIRST = 1e-4  # seconds; cold code alone can make a first call this long
UNEXPLAINED_FIRST = 1e-3  # the same where nothing but the times suggests a cache
MUCH_LONGER, LONGER = (
    20.0,
    3.0,
)  # the first call over the others; the second if it changed its input
TRIVIAL = 5e-6  # seconds: a look-up, with no time for real work
FIRST_TOUCH = 1e-8  # seconds for each byte of new memory; a virtual machine has taken a third of it
WIDE = 4.0  # a span of sizes over which growth can be told from none
DEAD_SHARE = 0.9  # of the operations; real programs also drop a few
LEAST_OPERATIONS = 1e6
# Operations a second beyond a core with matrix units, and beyond a GPU in its smallest type.
CORE_PEAK, DEVICE_PEAK = 4e12, 4e16
VECTOR_PEAK, FLAT_OVER = 3e11, 50  # the second is a ratio of operations

_FRESH_INPUT = "Give each call a fresh input, untimed: ct.Timed(call, before=make_input)."
_FIRST_ONLY = {
    "exhausted": ("It used up an iterator, which later calls find empty.", _FRESH_INPUT),
    "changed": ("It changed its input in place, so later calls find the work done.", _FRESH_INPUT),
    "cached": (
        "Later calls take the result from a cache.",
        "Time the function under the cache (its __wrapped__), or clear the cache, untimed: "
        "ct.Timed(call, before=function.cache_clear).",
    ),
    None: (
        "Later calls seem to reuse its result.",
        "Clear what it keeps before each call, untimed: ct.Timed(call, before=reset).",
    ),
}

Seen = tuple[Point, float, FirstCall]  # with the time of a later call


def vanished_work(series: Series, histories: Histories) -> Said | None:
    seen = [
        (point, point.cost.value, prepared.first)
        for point in series.points
        if (prepared := histories[point.size].first) and prepared.first and point.cost
        if point.cost.value > 0
    ]
    if not seen:
        return None
    threads = histories[seen[-1][0].size].threads
    return _first_only(series, seen) or _compiled_away(series, seen, threads)


def _first_only(series: Series, seen: list[Seen]) -> Said | None:
    # A first call that was all put down to waiting for a core says nothing either way.
    seen = [(point, later, first) for point, later, first in seen if first.own > 0]
    if not seen:
        return None
    point, later, first = seen[-1]
    if first.compiled or first.own < LEAST_FIRST or not _did_more(seen[-1]):
        return None
    span = _span(seen)
    if span >= WIDE:
        # A lazy start costs the same at any size. Work grows with the size.
        excess = [each.own - time for _, time, each in seen]
        grows = excess[-1] >= math.sqrt(span) * min(excess[:-1]) and _did_more(seen[-2], least=0.0)
        flat = later < span**0.25 * seen[0][1]
        if not grows or not (flat or first.effect in ("changed", "exhausted") or first.same_result):
            return None
    elif (
        first.effect is None
        or (first.effect == "cached" and later > TRIVIAL)
        or not all(map(_did_more, seen))
    ):
        return None
    why, step = _FIRST_ONLY[first.effect]
    message = (
        f"Only the first call does the work: it took {format_seconds(first.own)}"
        f"{at_size(series, point)}, and later ones take {format_seconds(later)}. {why}"
    )
    return message, step, point.size


def _did_more(seen: Seen, least: float = UNEXPLAINED_FIRST) -> bool:
    point, later, first = seen
    if first.effect in ("changed", "exhausted"):
        return first.own - FIRST_TOUCH * first.kept > LONGER * later
    on_cpu = point.usage.device == "cpu"
    trivial = later < TRIVIAL and on_cpu and first.own > least
    idle = first.effect or first.same_result or trivial
    return bool(idle) and first.own > MUCH_LONGER * later


def _span(seen: list[Seen]) -> float:
    amounts = [point.work for point, _, _ in seen if point.work]
    return max(amounts) / min(amounts) if amounts else 1.0


def _compiled_away(series: Series, seen: list[Seen], threads: int | None) -> Said | None:
    counted = [(point, time, each.operations) for point, time, each in seen if each.operations]
    if not counted or counted[-1][2].written < LEAST_OPERATIONS:
        return None
    point, time, operations = counted[-1]
    peak = CORE_PEAK * (threads or 1) if point.usage.device == "cpu" else DEVICE_PEAK
    # Ordinary vector units are the limit where the time has not followed the operations at all.
    _, first_time, first = counted[0]
    if (
        point.usage.device == "cpu"
        and time < 2 * first_time
        and operations.written > FLAT_OVER * first.written
    ):
        peak = VECTOR_PEAK * (threads or 1)
    if operations.used is not None and operations.used < (1 - DEAD_SHARE) * operations.written:
        why = "its result does not depend on them"
        step = "Return the values that you mean to time from the compiled function."
    elif operations.written > peak * time:
        why = f"no device could do them in the {format_seconds(time)} that it takes"
        step = (
            "Return the whole result from the compiled function, and pass its inputs as arguments: "
            "captured constants are worked out at compile time."
        )
    else:
        return None
    message = (
        f"The compiler has removed the work. As written, a call{at_size(series, point)} has "
        f"{format_number(operations.written, 2)} operations, and {why}."
    )
    return message, step, point.size
