"""The marks of one process: which span it is in, and getting them to the file.

No method lets an exception of ours out. The first one turns the hooks off, and is left for costtui
to show.
"""

import atexit
import fcntl
import json
import os
import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from threading import get_ident, main_thread
from time import monotonic_ns, process_time_ns, sleep, thread_time_ns
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from ..handlers import despite, raise_if_theirs
from ..inspectors import host
from ..inspectors.listeners import Collections, Compilations
from ..unseen import makes_wrappers, standing_for
from . import marks
from .inspection import Inspection
from .lookout import Lookout
from .marks import OFF
from .turns import Turnstile

if TYPE_CHECKING:
    from ..inspectors.devices import Memory
    from .device_clock import DeviceClock
    from .named import NamedStep
    from .results import Results
    from .survey import Survey

Describe = Callable[[tuple[Any, ...], dict[str, Any]], tuple[Any, ...]]

# Writes are a tenth of the time so far apart, within these ns. A process that is killed outright,
# or ends by `os._exit`, loses its marks since the last.
WRITE_EVERY = (20_000_000, 250_000_000)
READ_EVERY = 200_000_000  # ns between readings of the CPU time and the memory
FILE_BYTES = 32 << 10  # costtui deletes each file that it has read to the end
MOST_UNREAD = 2000  # files; a costtui that has stalled must not let them fill the disk
TRIAL_UNREAD = 4
MOST_NAMES = 256  # a loop may make a new module at every step
LONG_COLLECTION = 200_000  # ns
_WORK = (marks.FORWARD, marks.BACKWARD, marks.OPTIMIZER, marks.JITTED, marks.NAMED)


class MarkLog:
    def __init__(
        self, folder: str, in_turns: bool = False, looks: str | None = None, trial: bool = False
    ) -> None:
        self._trial = trial
        self._folder, self._in_turns, self._looks = Path(folder), in_turns, looks
        self.step: NamedStep | None = None
        self.torch_calls: Any = None
        self.facts: list[Callable[[], dict[str, Any]]] = []  # asked at each reading
        self.is_helper: Callable[[], bool] = lambda: False  # as a DataLoader's worker is
        self.unfinished: Callable[[], int] = int  # jitted calls
        self.is_running: Callable[[], bool] = bool  # the last of them
        self.after_window: Callable[[], object] = int  # once one has seen all its steps
        self.wait_for_queue: Callable[[], object] = int  # until there are none; true if any
        self.compilations, self._collections = Compilations(), Collections()
        self._start()
        os.register_at_fork(before=self._before_fork, after_in_child=self._after_fork)
        atexit.register(self.close)
        self._collections.open()
        self._post_lookout()

    def __reduce__(self) -> tuple[Any, ...]:
        """cloudpickle saves a wrapper with all that it refers to. In the copy, it is off."""
        return SimpleNamespace, (), {"inside": OFF}

    def _start(self) -> None:
        self.inside = marks.OTHER
        self.device: DeviceClock | None = None
        self.memory: Callable[[], Memory] | None = None  # of a device
        self.inspection = Inspection(self)
        self.marked_at = 0
        self.named: set[int] = set()  # the keys whose names have been noted
        self._outer: list[int] = []
        self._marks: list[Sequence[Any]] = []
        self.thread, self._worked = get_ident(), False
        self._name = f"{os.getpid()}-{monotonic_ns()}"
        self.turns = Turnstile(self, self._folder / self._name) if self._in_turns else None
        self._lookout = Lookout(self, self._folder / self._name)
        self.results: Results | None = None
        if self._looks:
            from . import results  # a job need not load it

            self.results = results.Results(self, self._folder / f"{self._name}{marks.LOOKS_SUFFIX}")
        self.survey: Survey | None = None
        if self._looks == "survey":
            from . import survey

            self.survey = survey.Survey(self._folder / f"{self._name}{marks.SURVEY_SUFFIX}")
        self._pid, self._used = os.getpid(), False
        self._files = self._bytes = self._write_at = self._read_at = self._began = 0
        self._halt_after, self._may_halt = OFF, False  # a kind of span, and whether one has ended
        self._told: dict[str, Any] = {}

    def _before_fork(self) -> None:
        self.inspection.close("the script forked")
        self._lookout.before_fork()

    def _post_lookout(self) -> None:
        if not self._trial and self.inside != OFF:
            self._lookout.start()

    def _after_fork(self) -> None:
        off, before = self.inside == OFF, self.inspection
        if self.device:
            self.device.abandon()
        self._start()
        self.inside, self.inspection.compiles = OFF if off else marks.OTHER, before.compiles

    @makes_wrappers
    def spanning(
        self,
        original: Callable[..., Any],
        kind: int,
        within: Collection[int],
        describe: Describe | None = None,
        aside: Callable[[], bool] = bool,
    ) -> Any:
        """`original`, with each call as a span if it starts in one of the spans `within`.

        `aside` comes first, so that a compiler that traces through this sees nothing else of ours.
        """
        log, span = self, _Span(kind, describe)

        def watched(*args: Any, **kwargs: Any) -> Any:
            if aside():
                return original(*args, **kwargs)
            entered = log.inside in within and log.enter(span.kind, span.describe, args, kwargs)
            try:
                result = original(*args, **kwargs)
            except BaseException as error:
                if entered:
                    log.leave(whole=False)
                error.__traceback__ = error.__traceback__.tb_next  # type: ignore[union-attr]
                raise
            if entered:
                log.leave(True, result)
            return result

        return standing_for(original, watched)

    def enter(
        self, kind: int, describe: Describe | None = None, args: Any = (), kwargs: Any = None
    ) -> bool:
        try:
            if self.inside == OFF or (get_ident() != self.thread and not self._adopt(kind)):
                return False
            if not self._used and not self._begin():
                return False
            if kind in _WORK and not self._outer:
                if self._may_halt:
                    self._halt()
                self._worked = True
            if kind == marks.DATA and not self._lookout.is_posted:
                self._post_lookout()
            details = describe(args, kwargs) if describe else ()
            if self.inspection.anchor is not None:
                self.inspection.at_span(kind, details[0] if details else None)
            if self.results and kind in _WORK:
                self.results.entered(kind, args, kwargs)
            if self.survey and (kind in _WORK or kind == marks.DATA):
                self.survey.entered(kind, args, kwargs or {})
            if self.turns and kind in _WORK:
                self.turns.entered(kind, details[0] if details else None)
            self.mark(kind, *details)
            self._outer.append(self.inside)
            self.inside = kind
            if self.inspection.on_span:
                self.inspection.on_span(kind)
        except Exception as error:
            self.fail(error)
            return False
        return True

    def _begin(self) -> bool:
        if self.is_helper():
            self.inside = OFF
            return False
        self._used = True
        self._post_lookout()
        if cleanup := sys.modules.get("multiprocessing.util"):  # its children skip `atexit`
            cleanup.Finalize(None, self.close, exitpriority=0)
        return True

    def leave(self, whole: bool = True, result: Any = None) -> None:
        if self.inside == OFF or not self._outer:  # or it was entered before a fork
            return
        try:
            now = self.mark(marks.LEAVE if whole else marks.ABANDON)
            left, self.inside = self.inside, self._outer.pop()
            if self.inspection.on_span:
                self.inspection.on_span(self.inside)
            if left == marks.RESULT:  # the script may drop the result, which then cannot be asked
                self.unfinished()
            self._may_halt |= left == self._halt_after
            if self.results and left in _WORK and whole:
                self.results.left(left, result)
            if self.turns and left in _WORK and whole:
                self.turns.left(left, not self._outer, now)
            if now >= self._write_at and self.inside != OFF:
                self._write(now)
        except Exception as error:
            self.fail(error)

    def mark(self, kind: int, *details: Any) -> int:
        now = self.marked_at = monotonic_ns()
        for took in self._collections.take() if self._collections.untaken else ():
            if took > LONG_COLLECTION and self._worked:
                self.note(marks.COLLECTED, took)
        mark = [kind, now, *details]
        if self.device:
            self.device.record(mark, len(self._marks))
        self._marks.append(mark)
        return now

    def wait_for_peers(self) -> None:
        """The rest of this backward pass is a wait. Autograd's own thread may call this."""
        try:
            if self.inside == marks.BACKWARD:
                self.mark(marks.THEN_PEERS)
        except Exception as error:
            self.fail(error)

    def note(self, *mark: Any) -> None:
        if self.inside != OFF:
            self._marks.append(mark)

    def note_name(self, key: int, name: str) -> None:
        if key not in self.named and len(self.named) < MOST_NAMES:
            self.named.add(key)
            self.note(marks.NAME, key, name)

    def _adopt(self, kind: int) -> bool:
        """One thread is watched: the main one, unless only another does the work."""
        free = kind in _WORK and not self._outer
        if free and (not self._worked or get_ident() == main_thread().ident):
            self.thread = get_ident()
        return self.thread == get_ident()

    def _halt(self) -> None:
        """A trial has made its last step. It runs no `finally` and no exit handler, which might
        save what it has trained, and waits for costtui to end all its processes at once."""
        self.note(marks.HALTED)
        for stream in (sys.stdout, sys.stderr):
            with despite(Exception):
                stream.flush()
        self.close()
        while True:
            sleep(60)

    def hurry(self) -> None:
        """Writes are as close together as at first, since costtui's next question is near."""
        self._write_at = self._began = 0

    def flush(self) -> None:
        self._write(monotonic_ns())

    def hear(self) -> None:
        """Takes up what costtui has asked for."""
        now = monotonic_ns()
        self._write_at = now + min(max((now - self._began) // 10, WRITE_EVERY[0]), WRITE_EVERY[1])
        if os.access(end := self._folder / marks.END_FILE, os.F_OK):
            self._halt_after = int(end.read_text())
        asked = self._folder / f"{self._name}{marks.ASK_SUFFIX}"
        if not self.inspection.window and os.access(asked, os.F_OK):
            ask = marks.Ask(*json.loads(asked.read_bytes()))
            asked.unlink()
            self.inspection.hear(ask, asked.with_suffix(f".{ask.number}{marks.FOUND_SUFFIX}"))

    def _write(self, now: int, last: bool = False) -> None:
        if self.device and self.device.capturing():
            return
        self._began = self._began or now
        if not self._is_watched():
            self._turn_off()
            return
        self.inspection.tidy()
        if not last:
            self.hear()
            self._post_lookout()  # again, after a fork
        if now >= self._read_at or last:
            self._read_at = now + READ_EVERY
            self._read(now)
        done = self.device.settle(len(self._marks), last) if self.device else len(self._marks)
        data = (json.dumps(self._marks[:done], separators=(",", ":"), default=str) + "\n").encode()
        del self._marks[:done]
        # No descriptor is kept, since the script may close or reuse any of them.
        with self._file(self._files).open("ab") as file:
            file.write(data)
        self._bytes += len(data)
        if self._bytes > FILE_BYTES:
            self._files, self._bytes = self._files + 1, 0
            if self._file(self._files - MOST_UNREAD).exists():
                raise TimeoutError("costtui has stopped reading the steps")
            if self._trial and not (last or self.inspection.window):
                self._let_costtui_catch_up()

    def _let_costtui_catch_up(self) -> None:
        """Steps of microseconds are made faster than they are read, and a trial's questions and
        its end would come ever later. The wait is no part of a step."""
        if (unread := self._file(self._files - TRIAL_UNREAD)).exists():
            while unread.exists() and self._is_watched():
                sleep(0.005)
            self.mark(marks.RESUMED)

    def _file(self, number: int) -> Path:
        return self._folder / f"{self._name}.{number}{marks.SUFFIX}"

    def _is_watched(self) -> bool:
        try:
            with (self._folder / marks.LOCK_FILE).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except OSError as error:  # it is locked, or this file system has no locks
            raise_if_theirs(error)
            return True
        return False

    def _read(self, now: int) -> None:
        facts: dict[str, Any] = {"python": sys.version.split()[0]}
        if os.environ.get("RANK", "").isdigit():
            facts["rank"] = int(os.environ["RANK"])
        for ask in (*self.facts, self.turns.facts if self.turns else dict):
            facts.update(ask())
        if facts != self._told:
            self._told = facts
            self._marks.append((marks.FACTS, facts))
        memory = self.memory() if self.memory else None
        used, peak = (memory.in_use, memory.peak) if memory else (None, None)
        if used is None:
            used = host.held() or None
        clocks = (
            now - (self.turns.rested if self.turns else 0),
            process_time_ns(),
            host.core_wait(),
            host.gauge(),
        )
        self.note(marks.READING, *clocks, used, peak, thread_time_ns())

    def close(self) -> None:
        try:
            raised = getattr(sys, "last_value", None)
            if self.inside != OFF and (self._used or raised) and self._pid == os.getpid():
                self.inspection.close()
                if raised:
                    self.note(marks.RAISED, f"{type(raised).__name__}: {raised}"[:2000])
                self._write(self.mark(marks.EXIT, self.unfinished()), last=True)
                self._turn_off()
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        raise_if_theirs(error)
        if self.inside != OFF:
            with despite(Exception):
                said = f"{type(error).__name__}: {error}"
                (self._folder / marks.FAULT_FILE).write_text(said, errors="replace")
        self._turn_off()

    def _turn_off(self) -> None:
        self.inside, self._marks = OFF, []
        with despite(Exception):
            self.inspection.close()


class _Span:
    def __init__(self, kind: int, describe: Describe | None) -> None:
        self.kind, self.describe = kind, describe

    def __reduce__(self) -> tuple[Any, ...]:
        return SimpleNamespace, ()
