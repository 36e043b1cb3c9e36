"""Opens the inspectors around a few of a script's steps, when costtui asks for it.

Only costtui knows what a step is. So it names a span that starts once in each step, and a window
lasts from one start of that span to a later one.
"""

import contextlib
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from time import monotonic_ns
from types import FrameType
from typing import TYPE_CHECKING, Any, Protocol

from ..inspectors.causes import waits_for_cuda
from ..inspectors.dissector import failure_of
from ..inspectors.sampler import StackSampler
from ..inspectors.user_code import PRESETS, Line, UserCode, lines_of, package_paths
from . import marks, weighing, windows

if TYPE_CHECKING:
    from .log import MarkLog

FIRST_SPANS = 8  # before waits are counted: imports and the first step are no part of a steady one
SAMPLES, LONGEST_SAMPLING = 2000, 5 * 10**9  # sampling ends at either; ns
COUNTED_UPDATES, COUNTED_SPANS = 3, 48  # counting waits slows Python, so it ends at either
LONGEST_COUNTED_GAP = 10**9  # ns in which no span ends, after which it ends too
_REST = frozenset({marks.OTHER, marks.NAMED})


@dataclass(frozen=True)
class Opening:
    """What a window is given."""

    log: "MarkLog"
    ask: marks.Ask
    user_code: UserCode
    file: Path  # for its result
    # The window calls this once, when it has closed, with the reason if it left no result.
    closed: Callable[[str | None], None]


class Window(Protocol):
    """Making one opens it, at the start of a step."""

    def turn(self) -> None:
        """The next step starts. It closes itself when it has seen enough."""

    def close(self, why: str) -> None:
        """Early, and perhaps from another thread."""


WINDOWS: dict[str, Callable[[Opening], Window]] = {
    marks.DISSECT: windows.Dissection,
    marks.KERNELS: windows.KernelTrace,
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
        self._spans = 0
        self._counting: list[int] | None = None  # the updates and spans that are left
        self._count_until = 0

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

    def at_anchor(self, key: object) -> None:
        assert self._asked
        ask, file = self._asked
        if key != ask.key or self._counting:
            return
        self._log.note(marks.INSPECTING, ask.number)
        if self.window:
            self.window.turn()
            return

        def closed(problem: str | None) -> None:
            self._log.note(marks.INSPECTED, ask.number, problem)
            self.anchor = self.window = self.on_span = None

        try:
            window = WINDOWS[ask.what](Opening(self._log, ask, self._user_code, file, closed))
            self.window = window if self.anchor is not None else None
        except Exception as error:  # such as a framework whose internals have moved
            self._log.raise_if_theirs(error)
            closed(failure_of(error))

    def advance(self, now: int, left: int, on_device: bool) -> None:
        """An outermost span of the kind `left` has ended."""
        self._spans += 1
        if not self._sampler.running:
            self._sampler.stop()
        self._count_until = now + LONGEST_COUNTED_GAP
        if self._counting:
            self._counting[0] -= left == marks.OPTIMIZER
            self._counting[1] -= 1
            if min(self._counting) <= 0:
                self.stop_counting()
        elif self._spans == FIRST_SPANS and on_device and not (self.compiles or sys.getprofile()):
            if self.window:
                self._spans -= 1  # later, then
                return
            self._counting = [COUNTED_UPDATES, COUNTED_SPANS]
            self._log.note(marks.COUNTING, True)
            sys.setprofile(self._on_call)

    def _in_rest_since(self) -> int | None:
        return self._log.marked_at if self._log.inside in _REST else None

    def _on_sample(self, lines: Iterable[Line], nanoseconds: int) -> None:
        if line := self._user_code.innermost(lines):
            self._log.note(marks.LINE, *line, nanoseconds)

    def _on_failure(self) -> None:
        self._log.note(marks.REMARK, "Lines could not be sampled.")

    def _on_call(self, frame: FrameType, event: str, function: Any) -> None:
        if not self._counting or monotonic_ns() > self._count_until:
            self.stop_counting()
        elif event == "c_call" and waits_for_cuda(function):
            line = self._user_code.innermost(lines_of(frame)) or ("", 0)
            self._log.note(marks.SYNC, *line[:2])

    def stop_counting(self) -> None:
        if self._counting:
            self._counting = None
            self._log.note(marks.COUNTING, False)
        if sys.getprofile() == self._on_call:
            sys.setprofile(None)

    def close(self, why: str = "the script ended") -> None:
        """Also before a fork, so that the child inherits nothing of an inspection."""
        self.stop_counting()
        self._sampler.stop(wait=True)
        if self.window:
            with contextlib.suppress(Exception):
                self.window.close(why)
