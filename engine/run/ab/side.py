"""One side of an A/B run: its worker, its events, and the core that its turns run on."""

import contextlib
import os
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from ...probe.worker.protocol import Failure
from ...session.events import (
    Event,
    Failed,
    Inspected,
    KnownEvent,
    OfA,
    Printed,
    Samples,
    SourceFile,
    Unrecognised,
)
from ...session.session import Session
from ..control import Halted
from ..passes import PassTools
from ..recorder import Recorder
from ..rows import Key, failed
from ..steering.planner import Round, Visit

EventT = TypeVar("EventT", bound=Event)

# Process CPU time ÷ wall time of a call that one thread does alone. Others are not held to a core,
# since threads and processes that they start would be held to it too.
ONE_THREAD = (0.9, 1.08)
HUNG, HUNG_SECONDS = 20, 1.0  # times as long as a turn should take, and at least this long
_TAKEN = "busy or unavailable"  # what CUDA says of a GPU that allows one process


class NoRoom(Exception):
    """A point failed in a way that the other side's worker may have caused."""


class SideRecorder(Recorder):
    """Its session is one side's alone, which is what the planner and the passes expect to read."""

    def __init__(self, whole: Recorder, session: Session, wrapped: bool) -> None:
        super().__init__(session, whole.secrets)
        self._whole, self._wrapped = whole, wrapped
        self.beside_other = False
        self.moved: tuple[Path, Path] | None = None  # A's checkout, and the working tree

    def now(self) -> float:
        return self._whole.now()

    def record(self, event: EventT) -> EventT:
        lacks_room = isinstance(event, Failed) and (
            event.kind == "memory" or _TAKEN in event.message
        )
        if lacks_room and self.beside_other:
            raise NoRoom
        event = super().record(event)
        if not self._wrapped:
            self._whole.record(event)
        elif isinstance(event, Printed):  # there is one log
            self._whole.record(Printed(text=f"A: {event.text}"))
        elif not isinstance(event, Unrecognised):
            self._whole.record(OfA(inner=self._as_in_tree(event)))
        return event

    def _as_in_tree(self, event: KnownEvent) -> KnownEvent:
        """The checkout will be gone, so A's files are saved under their usual names."""

        def name(file: str) -> str:
            if self.moved and Path(file).is_relative_to(self.moved[0]):
                return str(self.moved[1] / Path(file).relative_to(self.moved[0]))
            return file

        if isinstance(event, Inspected):
            return replace(event, sites=tuple(replace(e, file=name(e.file)) for e in event.sites))
        return replace(event, file=name(event.file)) if isinstance(event, SourceFile) else event


class Side:
    def __init__(self, name: str, tools: PassTools, recorder: SideRecorder) -> None:
        self.name, self.tools, self.recorder = name, tools, recorder
        self.pool, self.runner, self.study = tools.pool, tools.runner, tools.runner.study
        self.latest: dict[Key, Samples] = {}
        self._threaded: set[Key] = set()
        self._ready: dict[Key, int | None] = {}  # the worker that each point was last set up in
        self._cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None

    def is_set_up(self, key: Key) -> bool:
        return self.pool.pid is not None and self._ready.get(key) == self.pool.pid

    def single_threaded(self, key: Key) -> bool:
        """In this worker, so far. A worker that has yet to set the point up must not be pinned."""
        return self.is_set_up(key) and key not in self._threaded

    def call(self, key: Key) -> float:
        return min(self.latest[key].seconds, default=0.0) if key in self.latest else 0.0

    def visit(self, visit: Visit, round_: int, process: int, core: int | None = None) -> None:
        key, events = (visit.series, visit.size), self.recorder.session.events
        last, since = self.latest.get(key), len(events)
        if last and (last.process, last.round) == (process, round_):
            return  # one run of a program has served several points
        self.pin(core)
        started, ready = self.recorder.now(), self.is_set_up(key)
        try:
            self.runner.run(Round(round_, process, (visit,), None, None, ""), lambda visit: True)
        except Halted as halt:
            waited = self.recorder.now() - started
            hung = ready and waited > max(HUNG_SECONDS, HUNG * (visit.seconds + self.call(key)))
            if hung and halt.status == "complete":  # or its earlier turns would pass the gate
                message = f"a call had run for {waited:.0f} s when the time was up (--max-time)"
                self.recorder.record(failed(key, Failure("timeout", message)))
            raise
        self.pool.suspend()
        for event in events[since:]:
            if isinstance(event, Samples):
                at = (event.series, event.size)
                if self._ready.get(at, -1) != self.pool.pid:
                    alone = event.gauge and ONE_THREAD[0] < (event.cpu or 0) < ONE_THREAD[1]
                    (self._threaded.discard if alone else self._threaded.add)(at)
                self.latest[at], self._ready[at] = event, self.pool.pid

    def pin(self, core: int | None) -> None:
        """The main thread alone. None frees it."""
        if self._cores and (pid := self.pool.pid):
            with contextlib.suppress(OSError):
                os.sched_setaffinity(pid, self._cores if core is None else {core})


def present_core() -> int | None:
    """The scheduler has found this thread a free core, and it will be asleep during the turns."""
    with contextlib.suppress(OSError, ValueError, IndexError):
        return int(Path("/proc/thread-self/stat").read_text().rpartition(")")[2].split()[36])
    return None
