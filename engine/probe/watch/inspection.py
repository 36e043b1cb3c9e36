"""Opens the inspectors around a few of a script's steps, when costtui asks for it.

Only costtui knows what a step is. So it names a span that starts once in each step, and a window
lasts from one start of that span to a later one.
"""

import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from time import monotonic_ns
from types import CodeType
from typing import TYPE_CHECKING, Protocol

from ..handlers import despite, raise_if_theirs
from ..inspectors.causes import CompileReasons
from ..inspectors.dissector import failure_of
from ..inspectors.sampler import StackSampler
from ..inspectors.user_code import PRESETS, Line, UserCode, frames_of, lines_of, package_paths
from . import holders, marks, weighing, windows

if TYPE_CHECKING:
    from .log import MarkLog

SAMPLES, LONGEST_SAMPLING = 2000, 5 * 10**9  # sampling ends at either; ns
MOST_ORIGINS = 256
# Only code that trains uses one of these attributes or functions.
_TRAINING = frozenset({"backward", "optim", "grad", "value_and_grad", "filter_value_and_grad"})


@dataclass(frozen=True)
class Opening:
    """What a window is given."""

    log: "MarkLog"
    ask: marks.Ask
    user_code: UserCode
    file: Path  # for its result
    # The window calls this once, when it has closed, with the reason if it left no result.
    closed: Callable[[str | None], None]

    def finish(self, write: Callable[[Path], object]) -> None:
        """Leaves the result in its file, and says that the window has closed."""
        try:
            write(self.file)
        except OSError as error:
            raise_if_theirs(error)
            self.closed(f"what it found could not be written: {error}")
        else:
            self.closed(None)

    def answer(self, result: object) -> None:
        self.finish(lambda file: file.write_text(json.dumps(result, default=vars)))


class Window(Protocol):
    """Making one opens it, at the start of a step."""

    def turn(self) -> None:
        """The next step starts. It closes itself when it has seen enough."""

    def close(self, why: str) -> None:
        """Early, and perhaps from another thread."""


WINDOWS: dict[str, Callable[[Opening], Window]] = {
    marks.DISSECT: windows.Dissection,
    marks.KERNELS: windows.KernelTrace,
    marks.COUNT: windows.WaitCount,
    marks.HOLDERS: holders.Holders,
    marks.RESIDENT: weighing.ResidentMemory,
    marks.WEIGH: weighing.StepLedger,
    marks.CEILINGS: weighing.DeviceCeilings,
}


class Inspection:
    def __init__(self, log: "MarkLog") -> None:
        self.compiles = False  # torch.compile is in use, and must not meet a profile function
        self.anchor: int | None = None  # the kind of span at which a window opens or turns
        self.window: Window | None = None
        self.on_span: Callable[[int], None] | None = None  # a window may ask for each change
        self._log, self._user_code = log, UserCode()
        self._asked: tuple[marks.Ask, Path] | None = None
        self._sampler = StackSampler(self._on_sample)
        self._origins: set[tuple[object, ...]] = set()
        self._reasons = CompileReasons()

    def hear(self, ask: marks.Ask, file: Path) -> None:
        if missing := [name for name in ask.include if not package_paths(name, loaded=True)]:
            said = f"--include {missing[0]}: the script has imported no such package."
            self._log.note(marks.REMARK, said)
        paths = (path for name in ask.include for path in package_paths(name, loaded=True))
        self._user_code = UserCode([PRESETS, *paths])
        if ask.what == marks.SAMPLE:
            end = monotonic_ns() + LONGEST_SAMPLING
            self._sampler.start_thread(end, SAMPLES, self._in_rest_since, self._on_failure)
            self._log.note(marks.INSPECTED, ask.number, None)
        else:
            self._asked, self.anchor = (ask, file), ask.kind

    def at_span(self, kind: int, key: object) -> None:
        """A span starts while a window is open, or wanted."""
        assert self._asked
        if kind == self.anchor and key == self._asked[0].key:
            self._at_anchor(*self._asked)
        if self.window and self._asked[0].what == marks.DISSECT:
            self.note_origin(kind)

    def _at_anchor(self, ask: marks.Ask, file: Path) -> None:
        if not self.window and self._log.wait_for_queue():
            self._log.mark(marks.DRAINED)
        self._log.note(marks.INSPECTING, ask.number)
        if self.window:
            self.window.turn()
            if not self.window and ask.what == marks.DISSECT:
                self._log.after_window()
            return

        def closed(problem: str | None) -> None:
            self._log.note(marks.INSPECTED, ask.number, problem)
            self.anchor = self.window = self.on_span = None
            self._log.hurry()

        try:
            window = WINDOWS[ask.what](Opening(self._log, ask, self._user_code, file, closed))
            self.window = window if self.anchor is not None else None
        except Exception as error:  # such as a framework whose internals have moved
            raise_if_theirs(error)
            closed(failure_of(error))

    def note_origin(self, kind: int) -> None:
        """costtui tells by these which of the lines of a dissection lie outside every span."""
        lines = tuple(line[:2] for line in self._user_code.stack(lines_of(sys._getframe())))
        if (kind, lines) not in self._origins and len(self._origins) < MOST_ORIGINS:
            self._origins.add((kind, lines))
            self._log.note(marks.ORIGIN, kind, lines)

    def line(self) -> tuple[str, int]:
        """The user's, that has led here."""
        return (self._user_code.innermost(lines_of(sys._getframe())) or ("", 0))[:2]

    def note_intent(self) -> None:
        """Tells whether the user's code that has led here is able to train."""
        codes = [f.f_code for f in frames_of(sys._getframe())]
        codes = [code for code in codes if code.co_filename in self._user_code]
        for code in codes:
            if not _TRAINING.isdisjoint(code.co_names):
                self._log.note(marks.FACTS, {"may_train": True})
                return
            codes += [each for each in code.co_consts if isinstance(each, CodeType)]

    def note_compilation(self) -> None:
        try:
            stack, name, why, library = self._reasons.explain(sys._getframe(), self._user_code)
        except Exception as error:  # it looks into arguments of any kind
            raise_if_theirs(error)
            return
        if stack and why:
            self._log.note(marks.RECOMPILED, *stack[-1][:2], name, why, library)

    def tidy(self) -> None:
        if not self._sampler.running:
            self._sampler.stop()

    def _in_rest_since(self) -> int | None:
        return self._log.marked_at if self._log.inside in marks.TOP else None

    def _on_sample(self, lines: Iterable[Line], nanoseconds: int) -> None:
        if line := self._user_code.innermost(lines):
            self._log.note(marks.LINE, *line, nanoseconds)

    def _on_failure(self) -> None:
        self._log.note(marks.REMARK, "Lines could not be sampled.")

    def close(self, why: str = "the script ended") -> None:
        """Also before a fork, so that the child inherits nothing of an inspection."""
        self._sampler.stop(wait=True)
        if self.window:
            with despite(Exception):
                self.window.close(why)
