"""Finds when the items of a call that yields come, once the timing is over."""

import itertools
import statistics

import numpy as np

from ...probe.worker.protocol import Failure, ItemTimes, TimeItems
from ...session.events import Streamed
from ..steering.plan import Key
from .base import WorkerPass, ends_first

SHARE_OF_RUN, LEAST_SECONDS = 0.2, 1.5
ROUNDS = 5
LONGEST_LOOK = 0.1


class Streams(WorkerPass):
    RESERVED = 0.1

    def points(self) -> list[Key]:
        return [k for k, one in self.prepared.items() if one.yields and self.in_timing_worker(k)]

    def look(self, points: list[Key]) -> None:
        looks: dict[Key, list[ItemTimes]] = {}
        try:
            self._look_in_rounds(points, looks)
        finally:  # what has been seen is kept, also if the run is stopped
            for key, found in looks.items():
                self.record(_event(key, found))

    def _look_in_rounds(self, points: list[Key], looks: dict[Key, list[ItemTimes]]) -> None:
        budget = max(LEAST_SECONDS, SHARE_OF_RUN * self.turn.elapsed)
        calls = self.tools.call_times()
        seconds = min(LONGEST_LOOK, budget / ROUNDS / len(points))
        self.allow(budget)
        for round_, key in itertools.product(range(ROUNDS), ends_first(points, calls)):
            # Unless the user has set a time limit, every point gets its first look.
            if calls[key] > self.left + (0 if round_ else max(0, self.turn.left - budget)):
                continue
            if not self.go_on("timing each item"):
                return
            if isinstance(reply := self.ask(TimeItems(*key, seconds), ItemTimes), Failure):
                return
            looks.setdefault(key, []).append(reply)


def _event(key: Key, looks: list[ItemTimes]) -> Streamed:
    gaps = [gap for look in looks for gap in look.gaps]
    return Streamed(
        series=key[0],
        size=key[1],
        items=statistics.median_low(look.items for look in looks),
        firsts=tuple(statistics.median(look.firsts) for look in looks if look.firsts),
        gaps=tuple(statistics.fmean(look.gaps) for look in looks if look.gaps),
        gap_p99=float(np.quantile(gaps, 0.99, method="higher")) if gaps else None,
        gaps_seen=len(gaps),
    )
