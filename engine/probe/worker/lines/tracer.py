"""Times each of the user's lines with `sys.settrace`. Times are nanoseconds."""

import contextlib
import functools
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

from .ownership import Ownership, is_compiler
from .sites import Site

USER, LIBRARY, COMPILER = range(3)
TOO_SHORT_TO_LAUNCH = 1500  # a stretch of a line that has often run without leaving work
OFTEN = 20
MAY_HAVE_WAITED = 200_000  # a shorter stretch is not worth the microseconds of asking the kernel

AfterLine = Callable[[Site, int], None]  # given the line that has just run, and for how long


@contextlib.contextmanager
def waits_for_a_core() -> Iterator[Callable[[int], int]]:
    """Gives a function of a stretch that has just ended: the part that went to other processes."""
    try:
        file = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
    except OSError:
        yield lambda took: 0
        return
    seen = 0

    def lost(took: int) -> int:
        nonlocal seen
        before, seen = seen, int(os.pread(file, 128, 0).split()[1])
        return min(took, seen - before)

    try:
        hide_from_dynamo(lost)
        lost(0)
        yield lost
    finally:
        os.close(file)


class LineTracer:
    """Adds to each site's `time`, `hits` and `events`. Only the calling thread is traced."""

    def __init__(self, root: Site, ownership: Ownership) -> None:
        self._root, self._ownership = root, ownership
        self._kinds: dict[CodeType, int] = {}
        self.entered = 0  # the user's functions, in the latest call

    def _kind(self, code: CodeType) -> int:
        file = code.co_filename
        kind = USER if file in self._ownership else LIBRARY
        return self._kinds.setdefault(code, COMPILER if is_compiler(file, code.co_name) else kind)

    def run(
        self,
        call: Callable[[], object],
        limit: float,
        after_line: AfterLine | None = None,
        before_line: Callable[[Site], None] | None = None,
    ) -> bool:
        """False if the call took longer than `limit`, or put a tracer of its own in our place.
        The time that the two hooks take is billed to no line, nor is a wait for a core."""
        clock, kinds, kind_of = time.perf_counter_ns, self._kinds, self._kind
        site = caller = self._root
        callers: list[Site] = []
        compiling, since, deadline, self.entered = False, 0, 0.0, 0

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
            self.entered += 1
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
                waited = lost(took)
                took, deadline, now = took - waited, deadline + waited, clock()
            site.time += took
            if after_line:
                after_line(site, took)
            if event == "line":
                code = frame.f_code
                site = caller.children.get((code.co_filename, frame.f_lineno)) or caller.child(
                    code.co_filename, frame.f_lineno or code.co_firstlineno, code.co_name
                )
                site.hits += 1
            else:
                site, caller = caller, callers.pop() if callers else caller
            if before_line:
                before_line(site)
            since = clock() if after_line or before_line else now
            if now > deadline:
                sys.settrace(None)
            return in_user_code

        hide_from_dynamo(on_call, in_compiler, in_user_code)
        with waits_for_a_core() as lost:
            since = clock()
            deadline = since + limit
            sys.settrace(on_call)
            try:
                call()
            finally:
                whole = sys.gettrace() is on_call
                sys.settrace(None)
            took = clock() - since
            site.time += took - lost(took)
        return whole


def waiting_with(wait: Callable[[], object]) -> AfterLine:
    """Waits for the device after each line, so that work is billed to the line that queued it."""
    clock, times = time.perf_counter_ns, []
    for _ in range(15):
        start = clock()
        wait()
        times.append(clock() - start)
    empty, backlog = int(statistics.median(times)), 0

    def after_line(site: Site, took: int) -> None:
        nonlocal backlog
        site.hidden += min(took, backlog)
        backlog = max(0, backlog - took)
        if took > TOO_SHORT_TO_LAUNCH or site.hits < OFTEN or site.device > empty * site.hits:
            start = clock()
            wait()
            queued = max(0, clock() - start - empty)
            site.device, backlog = site.device + queued, backlog + queued

    return after_line


def hide_from_dynamo(*functions: Callable[..., Any]) -> None:
    """Inside a compiled function torch.compile is offered every new frame, ours included."""
    skip = getattr(sys.modules.get("torch._dynamo.eval_frame"), "skip_code", None)
    for function in functions if skip else ():
        skip(function.__code__)  # type: ignore[misc]


@functools.cache
def event_costs() -> tuple[float, float]:
    """What tracing adds to a line each time it runs, and for each library function entered."""
    space: dict[str, Any] = {}
    exec(compile("def inner(x): return x", "<library>", "exec"), space)
    loops = "def lines():\n for _ in range(200):\n  pass\n"
    loops += "def calls():\n for _ in range(200):\n  inner(_)\n"
    exec(compile(loops, "calibration", "exec"), space)
    tracer, added = LineTracer(Site(None, "", 0, ""), Ownership()), []
    for loop in (space["lines"], space["calls"]):
        bare, traced = (
            min(timed(each) for _ in range(5))
            for each in (loop, functools.partial(tracer.run, loop, float("inf")))
        )
        added.append(max(0, traced - bare) / 200)
    return added[0] / 2, max(added[1] - added[0], added[0] / 8)


def timed(call: Callable[[], object]) -> int:
    with waits_for_a_core() as lost:
        start = time.perf_counter_ns()
        call()
        took = time.perf_counter_ns() - start
        return took - lost(took)
