"""One look at the lines of a point: chooses an inspector, and takes its cost out of the times.

Every count of calls follows from numbers that the ranks agree on, so they all make the same calls.
"""

import contextlib
import math
import statistics
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any, TypeVar

from ...errors import InputError
from ..inspectors import devices, host
from ..inspectors.causes import CauseFinder
from ..inspectors.dissector import Dissector, recorder_for
from ..inspectors.profilers import TorchProfiler, tracing_kernels
from ..inspectors.recording import Recorder
from ..inspectors.records import LineMethod
from ..inspectors.sampler import MOST_DUMPED, StackSampler, free_timer
from ..inspectors.tracer import LineCounts, LineTracer
from ..inspectors.user_code import Line, Stack, UserCode
from .prepare import Ready
from .protocol import (
    LINE_MARK,
    DissectPoint,
    InspectLines,
    LineTimes,
    SiteTime,
    SlowLine,
    TraceFile,
    TraceLines,
)

MOST_TRACED = 40  # calls; their mean is steady long before this
# Times the bare call. Past TRACER_LIMIT the cost of tracing is too large to take out, so the
# sampler is used. That cannot follow work queued on a device, and is less exact in code that calls
# functions, so there the tracer is kept up to QUEUED_LIMIT.
TRACER_LIMIT, QUEUED_LIMIT = 1.6, 4.0
RARE_CALLS = 2_000_000  # ns between functions; faulthandler then crashes once in a million samples
OWN_FRAMES = 3  # that any call enters: the user's function, and ours around it
LEAST_LIMIT = 20_000_000  # nanoseconds that any traced call may take
MOST_CORRECTION = 3.0  # times the calibrated cost: library code also runs slower under a tracer
SLIGHT = 0.15  # of a slow call: up to here the calibrated cost will do, with no bare call to check
DISTURBED = 1.25  # times the median call, beyond which a traced one is left out
MOST_SLOWED, LEAST_DISSECTING = 8, 1.0  # times its calls, and seconds, that a dissection may take
LEAST_SHARE, MOST_SITES = 5e-5, 3000

Record = TypeVar("Record")
Row = dict[Stack, LineCounts]  # of one call


@dataclass
class _Seen:
    """Nanoseconds per call."""

    method: LineMethod
    host: dict[Stack, float] = field(default_factory=dict)
    device: dict[Stack, float] = field(default_factory=dict)
    hidden: dict[Stack, float] = field(default_factory=dict)
    caveat: str | None = None


class LineInspector:
    """Keeps what it has learnt of one point from one look to the next."""

    def __init__(self, ready: Ready, user_code: UserCode) -> None:
        self._timer, self._user_code, placement = ready.timer, user_code, ready.placement
        self._placement, self._tracer = placement, LineTracer(user_code)
        self._causes = CauseFinder(user_code, placement.device != "cpu", ready.timer.compiles)
        self._sampler, self._samples = StackSampler(self._on_sample), Counter[Stack]()
        self._wait: Callable[[], object] | None = None  # for the device, between two lines
        if placement.wait:
            on_jax = placement.framework == "jax"
            self._wait = (
                devices.jax_wait_between_lines() if on_jax else partial(placement.wait, None)
            )
        self._hits: dict[Stack, float] = {}
        self._reported: dict[Stack, int] = {}  # places in the latest reply
        self._depth = 0  # of the deepest stack that has been traced
        self._caused = 0  # calls made to find causes
        self._sampled = False
        self._direct: Callable[[], object] | None = None  # the call, if it enters few functions

    def look(self, request: InspectLines) -> LineTimes:
        timer = self._timer
        self._limit = max(LEAST_LIMIT, 2 * QUEUED_LIMIT * timer.per_call)
        calls = request.seconds * 1e9 / max(timer.per_call, 1.0)
        if timer.per_call < 1e6:
            self._bare()  # other points have had the caches
        seen = None if self._sampled else self._by_tracing(calls)
        if seen is None and self._wait and not self._sampled:
            # The sampler cannot follow a queue, so one slow moment must not decide for it.
            seen = self._by_tracing(calls)
        if seen is None:
            self._sampled, seen = True, self._by_sampling(max(1, round(calls)))
        if request.causes:
            self._find_causes(2 if timer.recompiles and not self._caused else 1)
        slow = self._slowest_line(request.until_slow) if request.until_slow else None
        return self._reply(seen, slow)

    def trace(self, request: TraceLines) -> TraceFile:
        """One call under torch's profiler, with a mark wherever another line starts."""
        if not self._reported or sys.gettrace():
            raise InputError("the lines of this call could not be followed")
        profiler, file = TorchProfiler(on_gpu=True), Path(request.folder) / "trace"
        timer, marked = self._timer, None
        call = partial(timer.call, *timer.arguments())

        def mark(stack: Stack) -> None:
            nonlocal marked
            while stack and stack not in self._reported:
                stack = stack[:-1]
            if stack != marked:
                with profiler.mark(f"{LINE_MARK}{self._reported.get(marked := stack, -1)}"):
                    pass

        if timer.team.leads:
            wait = self._wait or (lambda: None)
            with tracing_kernels(profiler, file, wait), self._tracer.tracing(before_line=mark):
                call()
        else:
            call()
        devices.drain()
        return TraceFile(str(file), 1, None)

    def dissect(self, request: DissectPoint) -> TraceFile:
        """Every rank makes the calls, and the first alone is followed."""
        timer, file = self._timer, Path(request.folder) / "recording"
        found = recorder_for(self._placement.framework, self._placement.device)
        recorder = Recorder(found) if isinstance(found, str) else found
        limit = request.calls * (LEAST_LIMIT + MOST_SLOWED * timer.per_call) / 1e9
        dissector = Dissector(recorder, self._user_code, limit + LEAST_DISSECTING)
        if timer.team.leads and recorder is found:
            dissector.open()
        try:
            for _ in range(request.calls):
                call = self._next_call()
                dissector.begin()
                call()
                dissector.end()
                timer.beat()
                if not timer.team.share(dissector.has_room):
                    break
        finally:
            dissector.close()
        if timer.team.leads:
            recorder.write(file)
        return TraceFile(str(file), request.calls, None)

    def _next_call(self, direct: Callable[[], object] | None = None) -> Callable[[], None]:
        """Makes the untimed step, and gives a call that leaves the device idle."""
        timer = self._timer
        call = direct or partial(timer.call, *timer.arguments())
        if timer.team.barrier:
            timer.team.barrier()

        def finished_call() -> None:
            result = call()
            if timer.wait:
                timer.wait(result)

        return finished_call

    def _under(self, inspector: AbstractContextManager[Record]) -> Record:
        call = self._next_call()
        with inspector as record:
            call()
        self._timer.beat()
        return record

    def _bare(self) -> int:
        took = host.timed(self._next_call())
        self._timer.beat()
        return took

    def _traced(self, waiting: bool = False) -> Row | None:
        """None if the tracer did not see the whole call."""
        timer, limit = self._timer, self._limit * (1 + 4 * waiting)
        trace = self._under(self._tracer.tracing(limit, self._wait if waiting else None))
        self._depth = max([self._depth, *map(len, trace.lines)])
        rare = (trace.entered - OWN_FRAMES) * RARE_CALLS <= timer.per_call * trace.whole
        self._direct = (
            _without_c(timer.call) if timer.team.share(rare and not timer.before) else None
        )
        return None if timer.team.slowest([not trace.whole])[0] else trace.lines

    def _by_tracing(self, calls: float) -> _Seen | None:
        """None where the sampler has to do it."""
        count = min(MOST_TRACED, math.floor(calls / (4 if self._wait else 2.5)))
        if sys.gettrace() or (first := self._traced(waiting=not count)) is None:
            return None
        self._hits = {stack: each.hits for stack, each in first.items()}
        rows, scale = [first], 1.0
        if count or self._timer.team.share(_overhead(first) > SLIGHT * self._timer.per_call):
            bare, rows = [], []
            for _ in range(max(1, count)):
                bare.append(self._bare())
                rows += [row] if count > 1 and (row := self._traced()) else []
            rows = _undisturbed(rows or [first])
            usual, traced = statistics.median(bare), statistics.median(map(_total, rows))
            limit = QUEUED_LIMIT if self._wait or not self._direct else TRACER_LIMIT
            alone = len({stack[-1][:2] for stack in first if stack}) <= 1
            if self._timer.team.share(traced > limit * usual and not alone and bool(free_timer())):
                return None
            scale = min(max((traced - usual) / max(_overhead(rows[0]), 1.0), 0), MOST_CORRECTION)
        if self._wait and count:
            waited = [row for _ in range(count) if (row := self._traced(waiting=True))]
            rows = _undisturbed(waited) if waited else rows
        self._hits = _means(rows, lambda each: each.hits)
        return _Seen(
            "tracer",
            host=_means(rows, lambda each: each.time - scale * each.overhead),
            device=_means(rows, lambda each: each.device),
            hidden=_means(rows, lambda each: each.hidden),
        )

    def _on_sample(self, lines: Iterable[Line], nanoseconds: int) -> None:
        """Only a stack that passes through a call counts, and not one of the untimed step."""
        lines = list(lines)
        cut_off = self._direct and len(lines) >= MOST_DUMPED
        if cut_off or any(function == "finished_call" for _, _, function in lines):
            self._samples[self._user_code.stack(lines)] += nanoseconds

    def _by_sampling(self, calls: int) -> _Seen:
        timer, direct = free_timer(), self._direct
        if self._timer.team.slowest([timer is None])[0] or timer is None:
            why = "the code has its own tracer or is too quick for ours"
            return _Seen("sampler", caveat=f"{why}, and uses both timer signals")
        self._samples.clear()
        stepped = self._timer.before or self._timer.team.barrier
        sampler = self._sampler
        with sampler.at_instructions(timer, self._depth) if direct else sampler.on_timer(timer):
            for count in [1] * calls if stepped else [calls]:
                call = self._next_call(direct)
                for _ in range(count):
                    call()
                self._timer.beat()
        scale = self._timer.per_call / max(self._samples.total(), 1)
        seen = _Seen("sampler", {stack: scale * each for stack, each in self._samples.items()})
        if self._wait:
            seen.caveat = "queued work is billed to the line that waits for it"
        elif not direct:
            seen.caveat = "a line that calls nothing may be billed to the next"
        return seen

    def _find_causes(self, calls: int) -> None:
        """Two calls show what changes between compilations."""
        for _ in range(calls):
            self._under(self._causes.finding(self._limit))
            self._caused += 1
        devices.drain()

    def _slowest_line(self, calls: int) -> tuple[Stack, float] | None:
        """The line that makes the slowest of so many calls slow, and by how much."""
        if sys.gettrace():
            return None
        self._limit = math.inf
        rows = [self._traced() or {} for _ in range(calls)]
        usual, slowest = _means(_undisturbed(rows), lambda each: each.time), max(rows, key=_total)
        excess = {stack: each.time - usual.get(stack, 0.0) for stack, each in slowest.items()}
        stack = max(excess, key=excess.__getitem__, default=())
        return (stack, excess[stack]) if stack else None

    def _reply(self, seen: _Seen, slow: tuple[Stack, float] | None) -> LineTimes:
        causes = self._causes.found
        totals = {stack: time + seen.device.get(stack, 0.0) for stack, time in seen.host.items()}
        least = LEAST_SHARE * sum(totals.values())
        ranked = sorted((each for each in totals if totals[each] > least), key=totals.__getitem__)
        kept = {*ranked[-MOST_SITES:], *(slow[:1] if slow else ())}
        kept |= {stack for stack, spent in causes.nanoseconds.items() if "sync" in spent}
        with_callers = {stack[: depth + 1] for stack in kept for depth in range(len(stack))}
        index = self._reported = {stack: at for at, stack in enumerate(sorted(with_callers))}
        sites = [
            SiteTime(
                *stack[-1],
                caller=index.get(stack[:-1]),
                host=seen.host.get(stack, 0.0) / 1e9,
                device=seen.device.get(stack, 0.0) / 1e9,
                hidden=min(seen.hidden.get(stack, 0.0), seen.host.get(stack, 0.0)) / 1e9,
                hits=self._hits.get(stack),
                causes={
                    cause: spent / 1e9 / self._caused
                    for cause, spent in causes.nanoseconds.get(stack, {}).items()
                },
                detail=causes.compiled.get(stack),
                library=causes.libraries.get(stack),
            )
            for stack in index
        ]
        outside = sum(time for stack, time in totals.items() if stack not in index) / 1e9
        slowest = SlowLine(index[slow[0]], slow[1] / 1e9) if slow else None
        return LineTimes(seen.method, sites, outside, seen.caveat, slowest)


def _without_c(call: Callable[..., Any]) -> Callable[[], object] | None:
    """The same call, as one that Python makes without passing through C. None if there is none."""
    function, named = call, {}
    if isinstance(call, partial) and not call.args:
        function, named = call.func, call.keywords
    if not isinstance(function, FunctionType | MethodType):
        return None
    arguments = ", ".join(f"{name}=given[{name!r}]" for name in named)
    with contextlib.suppress(SyntaxError):  # a name that only ** can pass
        direct: Callable[[], object] = eval(
            f"lambda: f({arguments})", {"f": function, "given": named}
        )
        return direct
    return None


def _total(row: Row) -> int:
    return sum(each.time + each.device for each in row.values())


def _overhead(row: Row) -> float:
    return sum(each.overhead for each in row.values())


def _undisturbed(rows: list[Row]) -> list[Row]:
    limit = DISTURBED * statistics.median_low(map(_total, rows))
    return [row for row in rows if _total(row) <= limit]


def _means(rows: list[Row], value: Callable[[LineCounts], float]) -> dict[Stack, float]:
    sums: dict[Stack, float] = {}
    for row in rows:
        for stack, each in row.items():
            sums[stack] = sums.get(stack, 0.0) + value(each)
    return {stack: max(0.0, total / len(rows)) for stack, total in sums.items()}
