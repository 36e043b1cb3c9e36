"""Finds when the items of a call that yields come, once the timing is over."""

import itertools
import statistics
import time

import numpy as np

from ...probe.worker.protocol import Failure, ItemTimes, TimeItems
from ...session.events import Streamed
from ..rows import Key
from .base import PassTools, Turn

SHARE_OF_RUN, LEAST_SECONDS = 0.2, 1.5
RESERVED = 0.1  # of --max-time, which the timing would otherwise use up
ROUNDS = 5
LONGEST_LOOK = 0.1


class Streams:
    def __init__(self, tools: PassTools) -> None:
        self._tools = tools
        self._to_reserve = RESERVED * (tools.recorder.session.spec.options.max_time or 0.0)

    def run(self, turn: Turn) -> None:
        runner = self._tools.runner
        keys = [
            key
            for key, prepared in runner.prepared.items()
            if prepared.yields and runner.study.series[key[0]].env == runner.env
        ]
        if keys and not turn.last:
            turn.reserve(self._to_reserve)
            self._to_reserve = 0.0
        elif keys:
            looks: dict[Key, list[ItemTimes]] = {}
            try:
                self._look(keys, looks, turn)
            finally:  # what has been seen is kept, also if the run is stopped
                for key, found in looks.items():
                    self._tools.recorder.record(_event(key, found))

    def _look(self, keys: list[Key], looks: dict[Key, list[ItemTimes]], turn: Turn) -> None:
        """Unless the user has set a time limit, every point gets its first look."""
        calls, tools = self._tools.call_times(), self._tools
        budget = max(LEAST_SECONDS, SHARE_OF_RUN * turn.elapsed)
        seconds, start = min(LONGEST_LOOK, budget / ROUNDS / len(keys)), time.monotonic()
        timed = sorted((key for key in keys if key in calls), key=calls.__getitem__)
        for round_, key in itertools.product(range(ROUNDS), timed):
            limit = min(budget, turn.left) if round_ else turn.left
            if time.monotonic() - start + calls[key] > limit:
                continue
            if not turn.go_on("timing each item", False):
                return
            reply = tools.pool.ask(
                TimeItems(*key, seconds), ItemTimes, turn.process, tools.runner.env
            )
            if isinstance(reply, Failure):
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
