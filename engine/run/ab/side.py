"""The runners of an A/B run: two workers that take turns on one core, and share the memory."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ...probe.worker.protocol import Failure
from ...session.events import (
    Failed,
    OfA,
    Printed,
    Remark,
    Samples,
    Session,
    Started,
    Unrecognised,
)
from ..control import HUNG, HUNG_SECONDS, GoOn, Halted
from ..node.sampler import Sampler
from ..passes import PASSES, PassTools, Turn
from ..passes.base import InspectionPass
from ..passes.kernels import why_no_second_worker
from ..passes.lines import SHARE_OF_RUN, Lines
from ..passes.processes import ProcessMemory
from ..recorder import EventT, Recorder
from ..steering.plan import Key, Round, Visit
from ..workers.runner import failed

# Process CPU time ÷ wall time of a call that one thread does alone. Others are not held to a core,
# since threads and processes that they start would be held to it too.
ONE_THREAD = (0.9, 1.08)
FOR_LINES = 1.0  # seconds on each side, at the least
_GPU_TAKEN = "busy or unavailable"  # what CUDA says of a GPU that allows one process


class NoRoom(Exception):
    """A point failed in a way that the other side's worker may have caused."""


class SideRecorder(Recorder):
    """Its session is one side's alone, which is what the policies and the passes expect to read."""

    def __init__(self, whole: Recorder, session: Session, is_a: bool) -> None:
        super().__init__(session, whole.secrets)
        self._whole, self._is_a = whole, is_a
        self.both_run = False  # the other side is at work too, so samples are dropped
        self.beside_other = False  # a failure for want of memory then raises NoRoom
        # A's checkout will be gone, so its files are saved under the names that this gives them.
        self.in_tree: Callable[[str], str] | None = None

    def now(self) -> float:
        return self._whole.now()

    def record(self, event: EventT) -> EventT:
        lacks_room = isinstance(event, Failed) and (
            event.kind == "memory" or _GPU_TAKEN in event.message
        )
        if lacks_room and self.beside_other:
            raise NoRoom
        if self.both_run and isinstance(event, Samples):
            return event
        event = super().record(event)
        if not self._is_a:
            self._whole.record(event)
        elif isinstance(event, Printed):  # there is one log
            self._whole.record(Printed(text=f"A: {event.text}"))
        elif not isinstance(event, Unrecognised):
            inner: Any = _renamed(event, self.in_tree) if self.in_tree else event
            self._whole.record(OfA(inner=inner))
        return event


def side_recorder(whole: Recorder, side: str, commit: str | None) -> SideRecorder:
    """`commit` is A's, with --rev."""
    spec, is_a = whole.session.spec, side == "A"
    assert spec.ab
    recorder = SideRecorder(whole, Session(spec.of_a() if is_a else spec), is_a)
    started = next(each for each in whole.session.events if isinstance(each, Started))
    if is_a:
        started = replace(started, git_commit=commit, git_dirty=False) if commit else started
        recorder.record(replace(started, env=started.env | spec.ab.env))
    else:
        recorder.session.events.append(started)
    return recorder


def _renamed(value: Any, name: Callable[[str], str]) -> Any:
    """With `name` applied to every text in it, however deep, that is an absolute path."""
    if isinstance(value, str):
        return name(value) if value.startswith("/") else value
    if isinstance(value, Struct):
        fields = value.__struct_fields__
        return replace(value, **{each: _renamed(getattr(value, each), name) for each in fields})
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.replace(value, **_renamed(vars(value), name))
    if isinstance(value, dict):
        return {_renamed(key, name): _renamed(each, name) for key, each in value.items()}
    return tuple(_renamed(each, name) for each in value) if type(value) is tuple else value


class WorkerPair:
    """Keeps both sides' workers alive together, or one at a time where two do not fit."""

    def __init__(self, recorder: Recorder, sampler: Sampler) -> None:
        self._recorder, self._sampler = recorder, sampler
        sampler.workers = 2
        self.sides: dict[str, SideRunner] = {}
        self.together = True
        self._group: tuple[int, int] | None = None  # the last to ask for a core, with its round
        self._core: int | None = None

    def make_room_beside(self, side: "SideRunner") -> None:
        """Before another worker takes as much memory as this one has."""
        if self.together and (why := why_no_second_worker(side.tools, side.tools.gpu_points())):
            self.separate(why)
        if not self.together:
            side.close()

    def has_room_beside(self, side: "SideRunner") -> bool:
        return self.together and not why_no_second_worker(side.tools, side.tools.gpu_points())

    def separate(self, why: str) -> None:
        self.together, self._sampler.workers = False, 1
        text = (
            f"The sides take longer turns, one alive at a time, since {why}. Changes in the "
            "machine's speed cancel less well, so intervals are wider."
        )
        self._recorder.record(Remark(text=text))

    def core_for(self, visit: Visit, round_: Round) -> int | None:
        """Cores differ in speed, so turns that are compared share one, if one is all they use."""
        if self._group != (round_.index, visit.group):
            turns = [each for each in round_.visits if each.group == visit.group]
            single = all(self.sides[each.side].is_single_threaded(each.key) for each in turns)
            self._group = round_.index, visit.group
            self._core = _present_core() if single and not visit.alone else None
        return self._core


class SideRunner:
    """Its worker is suspended between visits, so that it takes nothing from the other side's."""

    def __init__(
        self, name: str, tools: PassTools, recorder: SideRecorder, pair: WorkerPair
    ) -> None:
        self.name, self.tools, self.recorder, self._pair = name, tools, recorder, pair
        self.pool, self._runner, self.study = tools.pool, tools.runner, tools.runner.study
        self._too_large: set[int] = set()  # series that ran out of memory even alone
        self._threaded: set[Key] = set()
        self._set_up_in: dict[Key, int | None] = {}  # the id of each point's last worker
        self._cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None

    def passes(self) -> list[InspectionPass]:
        # Only plans need the memory of the whole process.
        made = [make(self.tools) for make in PASSES if make is not ProcessMemory]
        return [_SharedBetweenSides(each) if isinstance(each, Lines) else each for each in made]

    def start(self, visit: Visit, process: int) -> None:
        if self._pair.together:
            self._runner.start(visit, process)

    def close(self) -> None:
        self.pool.close()

    def carry_out(self, visits: Sequence[Visit], round_: Round, go_on: GoOn) -> None:
        for visit in visits:
            if round_.sets_up and self._is_set_up(visit.key, round_.process):
                continue
            if not round_.at_once:
                self._visit_with_room(visit, round_, go_on)
            elif not self._visit_beside(visit, round_, go_on, None):
                return

    def is_single_threaded(self, key: Key) -> bool:
        """In this worker, so far. A worker that has yet to set the point up must not be pinned."""
        return self._is_in_worker(key) and key not in self._threaded

    def _is_in_worker(self, key: Key) -> bool:
        return self.pool.pid is not None and self._set_up_in.get(key) == self.pool.pid

    def _is_set_up(self, key: Key, process: int) -> bool:
        return self._is_in_worker(key) and self._runner.history.latest[key].process == process

    def _visit_with_room(self, visit: Visit, round_: Round, go_on: GoOn) -> None:
        """A point that runs out of memory beside the other worker is tried again without it."""
        pair = self._pair
        if pair.together and self._visit_beside(visit, round_, go_on, pair.core_for(visit, round_)):
            return
        other = next(side for side in pair.sides.values() if side is not self)
        other.close()
        self._visit(visit, round_, go_on, None)
        if visit.key in self._runner.failed:
            self._too_large.add(visit.series)
        elif pair.together:
            pair.separate(f"{self.name} had no room beside {other.name}")

    def _visit_beside(self, visit: Visit, round_: Round, go_on: GoOn, core: int | None) -> bool:
        """Says whether there was room."""
        self.recorder.beside_other = visit.series not in self._too_large
        self.recorder.both_run = round_.at_once
        try:
            self._visit(visit, round_, go_on, core)
        except NoRoom:
            self.close()
            return False
        finally:
            self.recorder.beside_other = self.recorder.both_run = False
        return True

    def _visit(self, visit: Visit, round_: Round, go_on: GoOn, core: int | None) -> None:
        events, was_set_up = self.recorder.session.events, self._is_in_worker(visit.key)
        since, started = len(events), self.recorder.now()
        self._pin(core)
        try:
            self._runner.carry_out([visit], round_, go_on)
        except Halted as halt:
            if was_set_up and halt.status == "complete":
                self._fail_if_hung(visit, self.recorder.now() - started)
            raise
        self.pool.suspend()
        self._pin(None)
        for event in events[since:]:
            if isinstance(event, Samples):
                key = event.series, event.size
                if self._set_up_in.get(key, -1) != self.pool.pid:
                    single = event.gauge and ONE_THREAD[0] < (event.cpu or 0) < ONE_THREAD[1]
                    (self._threaded.discard if single else self._threaded.add)(key)
                self._set_up_in[key] = self.pool.pid

    def _fail_if_hung(self, visit: Visit, waited: float) -> None:
        """Otherwise the turns that it made before it hung would pass the gate."""
        usual = visit.seconds + self._runner.history.call(visit.key)
        if waited > max(HUNG_SECONDS, HUNG * usual):
            message = f"a call had run for {waited:.0f} s when the time was up (--max-time)"
            self.recorder.record(failed(visit.key, Failure("timeout", message)))

    def _pin(self, core: int | None) -> None:
        """The main thread alone. None frees it."""
        if self._cores and (pid := self.pool.pid):
            with contextlib.suppress(OSError):
                os.sched_setaffinity(pid, self._cores if core is None else {core})


@dataclasses.dataclass(frozen=True)
class _SharedBetweenSides:
    """The two sides' lines together get about the time that those of one run would."""

    lines: Lines

    def run(self, turn: Turn) -> None:
        allowed = max(FOR_LINES, SHARE_OF_RUN / 2 * turn.elapsed)
        self.lines.run(dataclasses.replace(turn, left=min(turn.left, allowed)))


def _present_core() -> int | None:
    """The kernel has found this thread a free core, and it will be asleep during the turns."""
    with contextlib.suppress(OSError, ValueError, IndexError):
        return int(Path("/proc/thread-self/stat").read_text().rpartition(")")[2].split()[36])
    return None
