"""Findings that a plain time would hide: the call does not do what its author means to time."""

import math
from collections.abc import Iterator, Sequence

from ..probe.inspectors.records import FirstCall
from ..stats.stalls import Recurring
from ..units import format_bytes, format_number, format_seconds, format_size
from .capacity import above_peak
from .device import Histories
from .finding import Finding, Said
from .series import Point, Series, slowing
from .tally import Tallies

LEAST_FIRST = 1e-4  # seconds; cold code alone can make a first call this long
UNEXPLAINED_FIRST = 1e-3  # the same where nothing but the times suggests a cache
MUCH_LONGER = 20.0  # the first call over the others
LONGER = 3.0  # the same if it changed its input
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

LOST_SHARE = 0.1  # of the time in calls
SPOILED_SHARE = 0.25  # of the visits
LEAST_SECONDS = 0.1  # of calls; in less, a single turn of another process is a large share


def pitfall_findings(index: int, series: Series, histories: Histories) -> Iterator[Finding]:
    said = {
        "unfinished-work": unfinished_work(series, histories),
        "vanished-work": vanished_work(series, histories) or _too_fast(series, histories),
        "growing-state": growing_state(series),
        "recurring-cost": recurring_cost(series),
    }
    for code, found in said.items():
        if found:
            yield Finding(code, series.case, found[0], found[1], index, found[2])


def at_size(series: Series, point: Point) -> str:
    return f" at {series.axis} = {format_size(point.size)}" if series.axis else ""


def unfinished_work(series: Series, histories: Histories) -> Said | None:
    for point in reversed(series.points):
        prepared = histories[point.size].first
        if prepared and prepared.left_over and point.cost:
            return (
                f"The call returns after {format_seconds(point.cost.value)}"
                f"{at_size(series, point)}, and about {format_seconds(prepared.left_over, 2)} of "
                "work goes on behind it. That work is not in these times.",
                "Return the future, handle, thread or process from the call, and costtui waits "
                "for it. Or wait inside the call.",
                point.size,
            )
    return None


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


def _too_fast(series: Series, histories: Histories) -> Said | None:
    """The operations of eager torch were counted as they ran, so none of them can have vanished. A
    call that beats the peak with those has only found a better kernel than the peak's."""
    latest = (histories[point.size].latest for point in series.points)
    compiled = any(point.weighed and point.weighed.eager for point in series.points)
    eager = not compiled and all(each.framework == "torch" for each in latest if each)
    return None if eager else above_peak(series)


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
    """By the fastest calls, since a busy machine can make a call look as if it had work to do."""
    counted = [
        (point, point.spread.min if point.spread else time, each.operations)
        for point, time, each in seen
        if each.operations
    ]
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


def growing_state(series: Series) -> Said | None:
    slower = slowing(series.points)
    leaking = [each for each in series.points if each.accumulation and each.accumulation.bytes]
    point = slower[0] if slower else leaking[-1] if leaking else None
    if point is None or (grown := point.accumulation) is None:
        return None
    sentences, noun = [], series.noun
    if slower and grown.seconds:
        sentences.append(
            f"Each {noun}{at_size(series, point)} takes {format_seconds(grown.seconds, 2)} more "
            f"than the one before: {grown.rise:.2g}× as long after {grown.calls:,} {noun}s. The "
            f"times depend on how many {noun}s were made, so they are not fitted."
        )
    if leaking and (leak := leaking[-1].accumulation) and leak.bytes:
        sentences.append(
            f"Each {noun}{at_size(series, leaking[-1])} keeps {format_bytes(leak.bytes)} more "
            f"memory, and still did after {leak.calls:,} {noun}s."
        )
    step = (
        "Find the cache, list or graph that builds up. If it is meant to, reset it before each "
        "call with ct.Timed(call, before=reset), and make its length the size."
    )
    return " ".join(sentences), step, point.size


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


def contention(tallies: Tallies, series: Sequence[Series]) -> Finding | None:
    points = [point for each in tallies.values() for point in each.points.values()]
    seconds, lost = sum(each.seconds for each in points), sum(each.lost for each in points)
    visits, held_up = sum(each.visits for each in points), sum(each.held_up for each in points)
    affected = list(
        dict.fromkeys(one.case for one in series if any(p.contended for p in one.points))
    )
    sentences = []
    if seconds > LEAST_SECONDS and lost > LOST_SHARE * seconds:
        sentences.append(
            f"Other processes had the core for {lost / seconds:.0%} of the time in calls. "
            "That wait was measured, and is taken out of the times."
        )
    if seconds > LEAST_SECONDS and (affected or held_up > SPOILED_SHARE * visits):
        sentences.append(
            f"Other processes held up {held_up / visits:.0%} of the visits while threads, ranks or "
            "a device worked side by side, where the wait cannot be taken out."
        )
        names = ", ".join(affected[:3]) + ", ..." * (len(affected) > 3)
        sentences.append(
            f"Times of {names} may be too long, and their intervals allow for that."
            if affected
            else "Those visits are left out."
        )
    step = "Use a quieter node, or cores of your own (taskset, or Slurm's --exclusive)."
    return Finding("contended", None, " ".join(sentences), step) if sentences else None
