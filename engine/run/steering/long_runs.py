"""Plans the long visits that show a cost which most calls do not pay, for sizes and for pairs.

A first look makes enough calls to meet such a cost. One that is found is then timed over several of
its cycles, with no other set-up alive.
"""

import math

from ...analysis.compare import Pair
from ...analysis.series import Series
from ...analysis.tally import MATERIAL
from ...session.spec import Number
from ...stats.stalls import LONG, MANY, Recurring
from .plan import Key
from .run_state import RunState
from .series_state import SeriesState

ENOUGH_CALLS = 300  # what recurs within 100 calls is then seen three times
AFFORDABLE = 0.85  # of the time that is left
CYCLES_ALONE = 6  # of a recurring cost, in a run of calls with no other set-up alive
SHORTEST_ALONE = 0.3  # seconds
UNKNOWN_CYCLE = 0.1  # seconds: about a round, since such a cost is due at most visits


# In `ab`, where each pair of processes starts a cost's cycle anew.
CYCLES = 4.5  # three stalls in step are recognised, and the first may fall in the warm-up
FEW_CALLS = 10 * CYCLES  # show a cost of every tenth call
# Seconds. A first look gets the former, or up to the latter for those few calls.
AT_CHEAPEST, AT_DEAREST = (0.35, 1.5), (0.0, 0.3)
FOLLOWING_UP = 4.0  # seconds for a series, on both sides together


def seconds_of_calls_wanted(run: RunState) -> dict[Key, float]:
    """For as many points as the time limit allows, the cheapest first."""
    wanted = sorted(
        (seconds, series.index, size or 0, size)
        for series in run.series_states
        if not series.accumulates()
        for size in series.live()
        if not series.holds_out(size) and (seconds := _seconds_wanted(series, size)) > 0
    )
    chosen, left = {}, AFFORDABLE * run.left
    for seconds, index, _, size in wanted:
        if (left := left - seconds) >= 0:
            chosen[index, size] = seconds
    return chosen


def _seconds_wanted(series: SeriesState, size: Number | None) -> float:
    point, state = series.tally.points[size], series.points[size]
    if not point.stalls.calls or state.leaves_work:  # a program, or not measured yet
        return 0.0
    calls = ENOUGH_CALLS
    long = sum(each.excess for each in point.stalls.one_offs() if each.excess >= LONG)
    if point.stalls.calls >= calls and long > MATERIAL * point.seconds:
        calls *= MANY  # a long stall or two: more calls will tell whether they recur
    return (calls - point.stalls.calls) * state.spent / point.stalls.calls


def runs_alone(run: RunState) -> dict[Key, float]:
    """A collector works on every set-up's objects, and a timer also runs while other points do.
    So a series with a cost that does not simply count calls is run once more, size by size."""
    wanted: dict[Key, float] = {}
    for series in run.series_states:
        cycles = [
            cost.every * (series.tally.points[size].level + cost.per_call.value)
            for size in series.live()
            for cost in series.tally.recurring(size)
            if cost.per_call.value > 2 * MATERIAL * series.tally.points[size].level
            if cost.cause == "gc" or not (cost.in_step and cost.every.is_integer())
        ]
        if any(point.stalls.stalls_after_rests() for point in series.tally.points.values()):
            cycles.append(UNKNOWN_CYCLE)
        sizes = [size for size in series.live() if not series.tally.points[size].stalls_alone.calls]
        if cycles and sizes and len(sizes) == len(series.live()) and not series.accumulates():
            seconds = max(SHORTEST_ALONE, CYCLES_ALONE * max(cycles))
            setting_up = sum(series.points[size].preparation for size in sizes)
            left = AFFORDABLE * run.left - sum(wanted.values()) - setting_up
            if left >= seconds * len(sizes) / 2:
                wanted |= {(series.index, size): min(seconds, left / len(sizes)) for size in sizes}
    return wanted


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
