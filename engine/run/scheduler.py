"""The one loop of a run: it asks a policy for rounds, and has each side's runner carry them out.

It owns the clock and the time limit, pausing, progress, the order of a round's visits, and the
turns of the inspection passes.
"""

import contextlib
import itertools
import math
import random
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Protocol

from ..session.events import Progress, Remark
from .control import TIME_LIMIT, Control, GoOn
from .recorder import Recorder
from .steering.plan import ONLY_SIDE, Policy, Round, Stop, Visit, to_and_fro

if TYPE_CHECKING:
    from .passes.base import InspectionPass

PROGRESS_EVERY = 0.5  # seconds
# After this many seconds, what a run records regularly thins out in proportion to its age.
YOUNG, THINNEST = 300.0, 120
# A policy aims to end on time. This much later, a call still in flight is cut off.
OVERRUN, OVERRUN_SECONDS = 1.1, 1.0
# Shares of --max-time.
MOST_RESERVED = 0.4  # for passes that can only look once the timing is over
RESERVED_FOR_SIDES = 0.2  # the passes of several sides get no early turn in which to ask
EARLY_LOOKS_UNTIL = 0.4  # the rest is for timing, and lesser sizes go untraced


class Runner(Protocol):
    """Makes the visits of one side, and records what they show."""

    def carry_out(self, visits: Sequence[Visit], round_: Round, go_on: GoOn) -> None:
        """In this order. It asks `go_on` first, and then several times a second."""

    def start(self, visit: Visit, process: int) -> None:
        """Get that visit's process going. Other sides do the same meanwhile, on other threads."""

    def close(self) -> None:
        """End its processes, to leave their memory to another side."""


def in_order(round_: Round, shuffler: random.Random) -> list[Visit]:
    """A group's visits stay together, so that they meet the machine in the same state."""
    if not round_.shuffled:
        return list(to_and_fro(round_.visits, round_.process))
    groups: dict[int, list[Visit]] = {}
    for visit in shuffler.sample(round_.visits, len(round_.visits)):
        groups.setdefault(visit.group, []).append(visit)
    return [visit for group in shuffler.sample([*groups.values()], len(groups)) for visit in group]


def thinning(age: float) -> float:
    """How many times rarer progress, telemetry and the log are after that many seconds."""
    return min(max(1.0, age / YOUNG), THINNEST)


class Scheduler:
    """Call `begin` once the sides have loaded, `follow` for each policy, and then `finish`."""

    def __init__(self, recorder: Recorder, control: Control, seed: int | None = None) -> None:
        self._recorder, self._control, self._shuffler = recorder, control, random.Random(seed)
        self._max_time = recorder.session.spec.options.max_time or math.inf
        self._runners: Mapping[str, Runner] = {}
        self._passes: Mapping[str, Sequence[InspectionPass]] = {}
        self._counted = recorder.session.elapsed  # a resumed run has used some of its time
        self._counting_since: float | None = None
        self._pausing = threading.Lock()  # visits at once must stop the clock one at a time
        self._round: Round | None = None
        self._side = ONLY_SIDE  # that made the last visit
        self._had_early_turn = False
        self._asked: dict[int, float] = {}  # seconds that passes have reserved, by their places
        self._part = 0.0, 0.0  # where the present policy's share of the progress bar starts, ends
        self._fraction: float | None = None
        self._reported = -math.inf

    def begin(
        self,
        runners: Mapping[str, Runner],
        passes: "Mapping[str, Sequence[InspectionPass]] | None" = None,
    ) -> None:
        """Starts the clock. Both mappings are by side."""
        self._runners = runners
        self._passes = {side: each for side, each in (passes or {}).items() if each}
        self._counting_since = self._recorder.now()
        self._control.overdue = lambda: self.elapsed > self._max_time * OVERRUN + OVERRUN_SECONDS

    def follow(self, policy: Policy, share: float = 1.0) -> str:
        """Returns why the policy stopped. `share` is its part of the progress bar. With none, its
        rounds give fractions of the whole run."""
        self._part = (self._part[1], self._part[1] + share) if share else (0.0, 1.0)
        while True:
            elapsed = self.elapsed
            with self._counting_at_most(0.0):
                step = policy.next_round(elapsed, self._reserved())
            if isinstance(step, Stop):
                return step.reason
            self._control.check()
            if self._round and elapsed >= self._max_time:
                return TIME_LIMIT
            if self._is_early_turn_due(step):
                self._had_early_turn = True
                self._inspect(self._side, self._max_time, last=False)
            self._carry_out(step)

    def finish(self) -> None:
        """Gives the passes their last turn. The sides share the time that is left. The one that
        made the last visit goes first, since the others' processes may have been ended."""
        sides = sorted(self._passes, key=lambda side: side != self._side)
        for place, side in enumerate(sides):
            share = (self._max_time - self.elapsed) / (len(sides) - place)
            self._inspect(side, self.elapsed + share, last=True)
            self._runners[side].close()

    # Rounds

    def _carry_out(self, round_: Round) -> None:
        self._round = round_
        for text in round_.remarks:
            self._recorder.record(Remark(text=text))
        if round_.sets_up:
            self._start_sides(round_)
        visits = in_order(round_, self._shuffler)
        with self._counting_at_most(round_.counted):
            if round_.at_once:
                self._at_once(round_, visits)
                round_ = replace(round_, at_once=False)
                visits = [each for each in visits if each.act != "start"]  # a trial starts once
            for side, own in itertools.groupby(visits, lambda visit: visit.side):
                self._side = side
                self._runners[side].carry_out([*own], round_, partial(self._go_on, round_, side))

    def _start_sides(self, round_: Round) -> None:
        """All at once, since most of a start is spent importing."""
        visits = {visit.side: visit for visit in round_.visits}
        with self._counting_at_most(0.0), ThreadPoolExecutor(len(self._runners)) as threads:
            self.report(round_.doing)
            starts = [
                threads.submit(self._runners[side].start, visit, round_.process)
                for side, visit in visits.items()
            ]
            for start in starts:
                start.result()

    def _at_once(self, round_: Round, visits: Sequence[Visit]) -> None:
        def carry_out(side: str) -> None:
            own = [visit for visit in visits if visit.side == side]
            self._runners[side].carry_out(own, round_, partial(self._go_on, round_, side))

        with ThreadPoolExecutor(len(self._runners)) as threads:
            [*threads.map(carry_out, self._runners)]

    def _go_on(self, round_: Round, side: str, doing: str | None = None, done: float = 0.0) -> bool:
        if round_.fraction is not None:
            start, end = self._part
            fraction = start + (end - start) * (round_.fraction + done * round_.weight)
            self._fraction = min(max(fraction, self._fraction or 0.0), 1.0)
        self.report(_in_side(doing, side) if doing else round_.doing, at_once=False)
        return self.elapsed < self._max_time

    # Inspection

    def _is_early_turn_due(self, next_: Round) -> bool:
        """Once the first visits are over, which have the index 0 unless the run was resumed. So
        efficiency shows early, and passes can reserve time. Beside several sides' processes there
        may be no room for the further worker that an early turn starts."""
        last = self._round
        if len(self._runners) > 1 or not self._passes or not last or last.index == next_.index:
            return False
        return last.index == 0 or not self._had_early_turn

    def _inspect(self, side: str, end: float, last: bool) -> None:
        from .passes import Turn  # brings in numpy, which a job need not wait for

        def go_on(doing: str, needed: bool) -> bool:
            if self.elapsed >= (end if needed or last else EARLY_LOOKS_UNTIL * end):
                return False
            self.report(_in_side(doing, side))
            return True

        process, began = self._round.process if self._round else 0, self._recorder.now()
        with self._counting_at_most(0.0):
            for place, each in enumerate(self._passes[side]):
                left = end - self.elapsed - self._reserved_from(place + 1)
                reserve, spent = partial(self._reserve, place), self._recorder.now() - began
                each.run(Turn(process, last, self.elapsed, left, go_on, reserve, spent))

    def _reserve(self, place: int, seconds: float) -> None:
        self._asked[place] = self._asked.get(place, 0.0) + seconds

    def _reserved(self) -> float:
        if len(self._passes) > 1 and self._max_time < math.inf:
            return RESERVED_FOR_SIDES * self._max_time
        return self._reserved_from(0)

    def _reserved_from(self, first: int) -> float:
        """For the passes from this place on. If they have asked for too much, all get less."""
        if self._max_time == math.inf:
            return 0.0
        most, asked = MOST_RESERVED * self._max_time, sum(self._asked.values())
        wanted = sum(seconds for place, seconds in self._asked.items() if place >= first)
        return wanted * most / max(asked, most)

    # The clock and progress

    @property
    def elapsed(self) -> float:
        """The seconds that count towards the time limit."""
        since = self._counting_since
        return self._counted + (0.0 if since is None else self._recorder.now() - since)

    def _counting_at_most(self, seconds: float) -> contextlib.AbstractContextManager[None]:
        """A limit that the user set covers everything but pauses. The default one is for timing."""
        if self._max_time < math.inf:
            return contextlib.nullcontext()
        return self._counting_no_more_than(seconds)

    @contextlib.contextmanager
    def _counting_no_more_than(self, seconds: float) -> Iterator[None]:
        before, counting = self.elapsed, self._counting_since is not None
        if not seconds:
            self._counted, self._counting_since = before, None
        try:
            yield
        finally:
            self._counted = min(self.elapsed, before + seconds)
            self._counting_since = self._recorder.now() if counting else None

    def report(self, doing: str, at_once: bool = True) -> None:
        """Records progress. This is also where a pause or a stop takes hold."""
        self._control.check()
        if self._control.paused:
            with self._pausing, self._counting_no_more_than(0.0):
                self._record_progress("paused", paused=True)
                self._control.wait_while_paused()
            at_once = True
        gap = PROGRESS_EVERY * thinning(self.elapsed)
        if at_once or self._recorder.now() - self._reported >= gap:
            self._record_progress(doing)

    def _record_progress(self, doing: str, paused: bool = False) -> None:
        progress = Progress(
            doing=doing,
            elapsed=round(self.elapsed, 3),
            fraction=self._fraction,
            remaining=self._round.remaining if self._round else None,
            paused=paused,
        )
        self._reported = self._recorder.record(progress).at


def _in_side(doing: str, side: str) -> str:
    return doing if side == ONLY_SIDE else f"{doing} in {side}"
