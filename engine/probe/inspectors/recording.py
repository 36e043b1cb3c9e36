"""What a dissection records, and the recorder for code that uses no framework.

The user's process does as little as it can: it writes its raw events to a file, and the costtui
process joins them (`traces/dissection.py`).
"""

import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

from .user_code import Stack

MARK = "costtui mark"  # a span in the profiler's own stream, inside which the time is ours
KERNEL = "costtui kernel "  # a span around a compiled kernel, before its place in `kernels`
XPLANE_SUFFIX = ".xplane"  # of the file beside a recording, with JAX's own trace
ROOM = 4  # times a file's size must be free, so that it never fills the job's disk
# Kinds of mark. A step or a call lies between a BEGIN and an END. At a SYNC the host is about to
# wait for its device.
MOVE, BEGIN, END, SYNC = range(4)

Modules = tuple[tuple[str, str], ...]  # names and classes, outermost first
Shapes = tuple[tuple[int, ...], ...]
Follower = Callable[[FrameType], Any]  # is given a new frame, and gives its trace function, if any


class Origin(NamedTuple):
    """Where some work comes from."""

    stack: Stack
    modules: Modules


class Mark(NamedTuple):
    origin: int  # of what follows, as a place in `origins`
    events: int  # that the tracer has handled since the last mark
    kind: int
    phase: int = 0


class Event(NamedTuple):
    """An operator's call, or a mark. Times are nanoseconds, on a GPU by the device's clock."""

    name: int  # a place in `names`
    thread: int
    start: int
    end: int
    sequence: int = -1  # autograd's number for the node that it makes, or that it is
    forward_thread: int = 0  # that made the node, if it is one
    flops: int = 0  # by torch's own count


@dataclass
class Recording:
    framework: str | None = None
    problem: str | None = None  # why it ended early, or has no operators
    caveat: str | None = None
    on_gpu: bool = False
    included: tuple[str, ...] = ()  # with `others`, says which files are the user's
    others: tuple[str, ...] = ()
    origins: list[Origin] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)  # one for each event that is named MARK
    names: list[tuple[str, Shapes]] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    # A compiled kernel's name, unless it is an operator's call, and the origins of each of the
    # operations that were fused in it. They are relative to the compiled function.
    kernels: list[tuple[str | None, list[list[Origin]]]] = field(default_factory=list)
    saved: list[dict[int, int]] = field(default_factory=list)  # for a backward pass, bytes by node
    # That a convolution's backward pass computes, by the shapes of its input and its weight.
    gradients: dict[str, int] = field(default_factory=dict)
    precision: str | None = None  # of the matrix products


class Recorder:
    """It keeps the marks' times itself. A framework's recorder gives them to its profiler."""

    framework: str | None = None

    def __init__(self, problem: str | None = None) -> None:
        self.recording = Recording(self.framework, problem)
        self.trace: bytes | None = None  # JAX's
        self.traced = 0  # events that tracers of its own have handled
        self._times: list[int] = []

    def start(self) -> None:
        pass

    def enter_mark(self) -> None:
        self._times.append(time.perf_counter_ns())

    def leave_mark(self) -> None:
        self._times.append(time.perf_counter_ns())

    def can_switch(self) -> bool:
        """Whether this is a safe moment to start or stop."""
        return True

    def needs_rest(self) -> bool:
        """Whether it has to `rest` between two steps."""
        return False

    def rest(self) -> None:
        pass

    def takes_too_much(self) -> bool:
        return False

    def stop(self) -> None:
        """Quickly. `collect` follows."""

    def collect(self) -> None:
        pairs = zip(self._times[::2], self._times[1::2], strict=False)
        self.recording.names = [(MARK, ())]
        self.recording.events = [Event(0, 0, start, end) for start, end in pairs]

    def follower(self, code: CodeType) -> Follower | None:
        """For the framework's own functions that it has to see."""
        return None

    def is_method(self, code: CodeType, of_user: bool) -> bool:
        """Whether a call of this code may be the entry to a module."""
        return False

    def module_of(self, frame: FrameType) -> object | None:
        return None

    def module_names(self, scopes: list[dict[str, Any]]) -> dict[int, tuple[str, str]]:
        """By the modules' ids. `scopes` are the globals of the user's files."""
        return {}

    def write(self, file: Path) -> None:
        text = json.dumps(vars(self.recording), separators=(",", ":")).encode()
        disk = os.statvfs(file.parent)
        if disk.f_bavail * disk.f_frsize < ROOM * (len(text) + len(self.trace or b"")):
            raise OSError(f"{file.parent} has too little room")
        if self.trace:
            file.with_suffix(XPLANE_SUFFIX).write_bytes(self.trace)
        file.write_bytes(text)
