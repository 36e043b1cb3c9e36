"""Times each of the user's lines with `sys.settrace`. Times are nanoseconds."""

import contextlib
import functools
import math
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, NamedTuple

from .host import timed, waits_for_a_core
from .user_code import Stack, UserCode, extended, hide_from_dynamo, is_compiler

USER, LIBRARY, COMPILER = range(3)
# The device is not waited for after a line this short that has often run without leaving work.
TOO_SHORT_TO_LAUNCH, OFTEN = 1500, 20
MAY_HAVE_WAITED = 200_000  # a shorter stretch is not worth the microseconds of asking the kernel
CLOSING_FRAMES = 2  # that leaving the `with` block enters, which is no part of what was traced


class LineCounts(NamedTuple):
    time: int
    device: int  # of the work that the line queued
    hidden: int  # the part of `time` in which the device would have had work queued
    hits: int
    events: int  # library functions entered

    @property
    def overhead(self) -> float:
        """The part of `time` that is the tracer's own."""
        line_cost, event_cost = _event_costs()
        return line_cost * self.hits + event_cost * self.events


@dataclass
class Trace:
    """It is filled in when the tracer is closed."""

    lines: dict[Stack, LineCounts] = field(default_factory=dict)
    entered: int = 0  # Python functions, the user's and others
    whole: bool = False  # false if time ran out, or the code put its own tracer in our place


class _Site:
    """The running counts of one stack. Finding a child is quicker than hashing a whole stack."""

    __slots__ = ("children", "device", "events", "hidden", "hits", "stack", "time")

    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self.children: dict[tuple[str, int], _Site] = {}
        self.time = self.device = self.hidden = self.hits = self.events = 0


class LineTracer:
    """It follows only the thread that opens it. Open the same one again, since its first sight of
    each line and function costs more."""

    def __init__(self, user_code: UserCode) -> None:
        self._user_code = user_code
        self._kinds: dict[CodeType, int] = {}
        self._sites: dict[Stack, _Site] = {(): _Site(())}

    @contextlib.contextmanager
    def tracing(
        self,
        limit: float = math.inf,
        wait: Callable[[], object] | None = None,
        before_line: Callable[[Stack], None] | None = None,
    ) -> Iterator[Trace]:
        """It stops after `limit` of CPU time. With `wait`, which waits for the device, queued work
        is billed to the line that queued it. No line is billed for `before_line`, or for a wait
        for a core."""
        clock, kinds, kind_of, child_of = time.perf_counter_ns, self._kinds, self._kind, self._child
        after_line = _waiting_with(wait) if wait else None
        site = caller = self._sites[()]
        callers: list[_Site] = []
        trace, compiling, since, deadline = Trace(), False, 0, 0.0

        def on_call(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal caller, compiling
            kind = kinds.get(frame.f_code)
            if kind is None:
                kind = kind_of(frame.f_code)
            if kind == LIBRARY or compiling:
                site.events += 1
                return None
            if kind == COMPILER:
                compiling, frame.f_trace_lines = True, False
                return in_compiler
            trace.entered += 1
            callers.append(caller)
            caller = site
            return in_user_code

        def in_compiler(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal compiling
            compiling = event != "return"
            return in_compiler

        def in_user_code(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal site, caller, since, deadline
            if event == "exception":
                return in_user_code
            now = clock()
            if (took := now - since) > MAY_HAVE_WAITED:
                took, now = took - lost(took), clock()
            site.time += took
            if after_line:
                after_line(site, took)
            if event == "line":
                place = frame.f_code.co_filename, frame.f_lineno
                site = caller.children.get(place) or child_of(caller, frame)
                site.hits += 1
            else:
                site, caller = caller, callers.pop() if callers else caller
            if before_line:
                before_line(site.stack)
            since = clock() if after_line or before_line else now
            if now > deadline:  # tracing costs only CPU time, and that clock is slow to read
                deadline = now + (left := limit - (time.thread_time_ns() - began))
                if left <= 0:
                    sys.settrace(None)
            return in_user_code

        hide_from_dynamo(on_call, in_compiler, in_user_code, with_callees=True)
        with waits_for_a_core() as lost:
            began, since = time.thread_time_ns(), clock()
            deadline = since + limit
            sys.settrace(on_call)
            try:
                yield trace
            finally:
                trace.whole = sys.gettrace() is on_call
                sys.settrace(None)
                took = clock() - since
                site.time += took - lost(took)
                trace.lines = self._take()
        trace.entered += sum(each.events for each in trace.lines.values())
        trace.entered -= CLOSING_FRAMES * trace.whole

    def _kind(self, code: CodeType) -> int:
        file = code.co_filename
        kind = USER if file in self._user_code else LIBRARY
        return self._kinds.setdefault(code, COMPILER if is_compiler(file, code.co_name) else kind)

    def _child(self, caller: _Site, frame: FrameType) -> _Site:
        code = frame.f_code
        line = code.co_filename, frame.f_lineno or code.co_firstlineno, code.co_name
        stack = extended(caller.stack, line)
        site = self._sites.setdefault(stack, _Site(stack))
        caller.children[code.co_filename, frame.f_lineno] = site
        return site

    def _take(self) -> dict[Stack, LineCounts]:
        lines = {}
        for stack, site in self._sites.items():
            if site.time or site.hits:
                counts = site.time, site.device, site.hidden, site.hits, site.events
                lines[stack] = LineCounts(*counts)
                site.time = site.device = site.hidden = site.hits = site.events = 0
        return lines


def _waiting_with(wait: Callable[[], object]) -> Callable[[_Site, int], None]:
    """Gives a function of the line that has just run, and of how long it took."""
    clock, times = time.perf_counter_ns, []
    for _ in range(15):
        start = clock()
        wait()
        times.append(clock() - start)
    empty, backlog = int(statistics.median(times)), 0

    def after_line(site: _Site, took: int) -> None:
        nonlocal backlog
        site.hidden += min(took, backlog)
        backlog = max(0, backlog - took)
        if took > TOO_SHORT_TO_LAUNCH or site.hits < OFTEN or site.device > empty * site.hits:
            start = clock()
            wait()
            queued = max(0, clock() - start - empty)
            site.device, backlog = site.device + queued, backlog + queued

    return after_line


@functools.cache
def _event_costs() -> tuple[float, float]:
    """What tracing adds to a line each time it runs, and for each library function entered."""
    space: dict[str, Any] = {}
    exec(compile("def inner(x): return x", "<library>", "exec"), space)
    loops = "def lines():\n for _ in range(200):\n  pass\n"
    loops += "def calls():\n for _ in range(200):\n  inner(_)\n"
    exec(compile(loops, "calibration", "exec"), space)
    tracer = LineTracer(UserCode())

    def traced(loop: Callable[[], object]) -> int:
        with tracer.tracing() as trace:
            loop()
        return sum(each.time for each in trace.lines.values())

    per_turn = [
        max(0, min(traced(loop) for _ in range(5)) - min(timed(loop) for _ in range(5))) / 200
        for loop in (space["lines"], space["calls"])
    ]
    return per_turn[0] / 2, max(per_turn[1] - per_turn[0], per_turn[0] / 8)
