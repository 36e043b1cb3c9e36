"""Opens the inspectors around a few of a script's steps, and notes what they find.

They show which lines the rest of a step is, and where it waits for a GPU.
"""

import sys
from collections.abc import Iterable
from time import monotonic_ns
from types import FrameType
from typing import TYPE_CHECKING, Any

from ..inspectors.causes import waits_for_cuda
from ..inspectors.sampler import StackSampler
from ..inspectors.user_code import Line, UserCode, lines_of
from . import marks

if TYPE_CHECKING:
    from .log import MarkLog

FIRST_SPANS = 8  # before any inspection: imports and the first step are no part of a steady one
WINDOW_SPANS, WINDOW_SAMPLES = 400, 2000  # a window of sampling ends at either
LONGEST_WINDOW = 5 * 10**9  # ns
AGAIN_AFTER = 600 * 10**9  # ns
COUNTED_UPDATES, COUNTED_SPANS = 3, 48  # counting waits slows Python, so it ends at either
LONGEST_COUNTED_GAP = 10**9  # ns in which no span ends, after which it ends too
_REST = frozenset({marks.OTHER, marks.NAMED})


class Inspection:
    def __init__(self, log: "MarkLog") -> None:
        self.compiles = False  # torch.compile is in use, and must not meet a profile function
        self._log, self._user_code = log, UserCode()
        self._sampler = StackSampler(self._on_sample)
        self._spans = self._until = self._due = 0
        self._counting: list[int] | None = None  # the updates and spans that are left
        self._count_until = 0

    def advance(self, now: int, left: int, on_device: bool) -> None:
        """An outermost span of the kind `left` has ended."""
        self._spans += 1
        if self._spans >= self._until or not self._sampler.running:
            self._sampler.stop()
        if self._spans >= FIRST_SPANS and now >= self._due:
            self._due, self._until = now + AGAIN_AFTER, self._spans + WINDOW_SPANS
            end = now + LONGEST_WINDOW
            self._sampler.start_thread(end, WINDOW_SAMPLES, self._in_rest_since, self._on_failure)
        self._count_until = now + LONGEST_COUNTED_GAP
        if self._counting:
            self._counting[0] -= left == marks.OPTIMIZER
            self._counting[1] -= 1
            if min(self._counting) <= 0:
                self.stop_counting()
        elif self._spans == FIRST_SPANS and on_device and not (self.compiles or sys.getprofile()):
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

    def close(self) -> None:
        """Also before a fork, so that the child inherits nothing of an inspection."""
        self.stop_counting()
        self._sampler.stop(wait=True)
