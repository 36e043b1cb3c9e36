"""Times the items of a call that yields."""

import random
import time
from typing import Any

from .prepare import Ready
from .protocol import ItemTimes, TimeItems

MOST_CALLS = 200
MOST_GAPS = 2000  # that are sent, chosen by chance


def time_items(ready: Ready, request: TimeItems) -> ItemTimes:
    """An item has come when its device has finished it. What we do in between is not counted."""
    timer, wait, clock = ready.timer, ready.placement.wait, time.perf_counter_ns
    times: list[int] = []
    firsts, gaps, since = list[int](), list[int](), 0

    def arrived(item: Any) -> None:
        nonlocal since
        if wait:
            wait(item)
        now = clock()
        times.append(now - since - timer.observer.lap(since, now))
        since = clock()

    calls = max(1, min(MOST_CALLS, int(request.seconds * 1e9 / max(1.0, timer.per_call))))
    end = clock() + request.seconds * 1e9
    ready.finisher.on_item = arrived
    try:
        for _ in range(timer.team.slowest([calls])[0]):
            times, arguments = [], timer.before() if timer.before else ()
            timer.observer.begin()
            since = clock()
            timer.call(*arguments)
            firsts += times[:1]
            gaps += times[1:]
            if clock() > end and timer.team.size == 1:
                break
    finally:
        ready.finisher.on_item = None
    kept = random.Random(0).sample(gaps, MOST_GAPS) if len(gaps) > MOST_GAPS else gaps
    return ItemTimes(len(times), [each / 1e9 for each in firsts], [each / 1e9 for each in kept])
