"""What has happened at one point apart from its times, and how it used its device.

Efficiency is the share of wall time in which the device that does the work is busy.
"""

import math
import statistics
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from typing import Literal

from ..declare.axes import typical
from ..session.activity import DeviceActivity, OperatorTotal
from ..session.events import (
    Agreed,
    AtPoint,
    Failed,
    Mark,
    Prepared,
    Samples,
    Streamed,
    Traced,
    Weighed,
    Window,
)
from ..session.spec import Agreement, Params
from .memory import measured_peak

Method = Literal["kernel-trace", "nvml", "cpu-time"]
Rating = Literal["low", "mixed", "good"]

LOW_EFFICIENCY = 0.5  # the device waits for longer than it works
GOOD_EFFICIENCY = 0.8  # removing all the waiting would gain at most a fifth

RECENT_VISITS = 64  # enough for a steady median, and keeps the cost of a long run flat

# Tracing lengthens kernels a little, so a saturated GPU can read just over its untraced wall time.
# Far over, the traced calls did other work than the timed ones.
MAX_TRACED_EXCESS = 1.25


def rate(efficiency: float) -> Rating:
    if efficiency < LOW_EFFICIENCY:
        return "low"
    return "mixed" if efficiency < GOOD_EFFICIENCY else "good"


@dataclass(frozen=True)
class Usage:
    """Times and counts are per call."""

    device: str | None = None
    efficiency: float | None = None
    method: Method | None = None
    rating: Rating | None = None
    caveat: str | None = None  # why the efficiency is unknown or coarse
    first_call: float | None = None
    dispatch: float | None = None
    empty_wait: float | None = None
    stepped: bool = False  # an untimed step runs between the calls, so they cannot queue
    busy: float | None = None
    kernel_busy: float | None = None
    launches: float | None = None
    copies: float | None = None
    host_syncs: float | None = None
    peak_memory: int | None = None
    joules_per_work: float | None = None
    activity: DeviceActivity | None = None  # totals over `traced_calls` calls
    operators: tuple[OperatorTotal, ...] = ()  # of the kernel trace
    traced_calls: int | None = None


def _recent() -> deque[float]:
    return deque(maxlen=RECENT_VISITS)


@dataclass
class PointFacts:
    work: float | None
    first: Prepared | None = None  # only the first process pays for a cold compilation
    latest: Prepared | None = None
    failed: Failed | None = None
    traced: Traced | None = None
    window: Window | None = None
    weighed: Weighed | None = None
    streamed: Streamed | None = None
    agreement: Agreement | None = None
    visits: int = 0
    # Of recent visits: the CPU time, and the wall time that was ours.
    cpu: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=RECENT_VISITS))
    dispatch: deque[float] = field(default_factory=_recent)
    compiled: int = 0  # calls left out of the samples
    compiled_seconds: float = 0.0
    compiling_visits: int = 0
    marks: Counter[Mark] = field(default_factory=Counter)  # of visits
    figures: dict[str, deque[str | float]] = field(default_factory=dict)

    def add(self, event: AtPoint | Traced) -> None:
        if isinstance(event, Samples):
            self._add_visit(event)
        elif isinstance(event, Prepared):
            self.first, self.latest = self.first or event, event
            self._add_figures(event.figures)
        elif isinstance(event, Failed):
            self.failed = event
        elif isinstance(event, Traced):
            self.traced = event
        elif isinstance(event, Window):
            self.window = event
        elif isinstance(event, Weighed):
            self.weighed = event
        elif isinstance(event, Streamed):
            self.streamed = event
        elif isinstance(event, Agreed):
            self.agreement = event.agreement

    def _add_visit(self, visit: Samples) -> None:
        self.visits += 1
        if visit.compiled:
            self.compiled += len(visit.compiled)
            self.compiled_seconds += sum(visit.compiled) * visit.batch
            self.compiling_visits += 1
        else:
            wall = (
                sum(visit.seconds) - sum(t for at, t in visit.lost.items() if at >= 0)
            ) * visit.batch
            if visit.cpu is not None and wall > 0:
                # A wait that could not be taken out is no idling of the code's either.
                waited = min(visit.waited, wall) if visit.crowded else 0.0
                self.cpu.append((visit.cpu * wall + waited, wall))
            if visit.dispatch is not None:
                own = (
                    wall / visit.batch / len(visit.seconds) if visit.lost and wall > 0 else math.inf
                )
                self.dispatch.append(min(visit.dispatch, own))  # it may hold a wait for a core
        if visit.marks:
            self.marks.update(visit.marks)
        self._add_figures(visit.figures)

    def _add_figures(self, figures: Params) -> None:
        for name, value in figures.items():
            self.figures.setdefault(name, deque(maxlen=RECENT_VISITS)).append(value)

    @property
    def threads(self) -> int | None:
        return self.latest.threads if self.latest else None

    def typical_figures(self) -> Params:
        return {name: typical(list(values)) for name, values in self.figures.items()}


def usage_of(history: PointFacts, wall: float | None) -> Usage:
    """`wall` is the point's time per call back to back, from before any tracing."""
    prepared, window = history.latest, history.window
    if prepared is None or history.first is None:
        return Usage()
    joules = window.joules_per_call if window else None
    usage = Usage(
        device=None if prepared.framework == "command" and not history.cpu else prepared.device,
        first_call=history.first.first_call,
        dispatch=statistics.median(history.dispatch) if history.dispatch else None,
        empty_wait=prepared.empty_wait,
        stepped=prepared.stepped,
        peak_memory=measured_peak(history.weighed),
        joules_per_work=joules / history.work if joules and history.work else None,
    )
    if prepared.device == "cpu":
        if history.cpu:
            cpu, elapsed = map(sum, zip(*history.cpu, strict=True))
            return with_efficiency(usage, min(1.0, cpu / elapsed), "cpu-time")
        external = prepared.framework == "command"
        return replace(usage, caveat="an external program is not traced" if external else None)
    if history.traced is None:
        traceable = prepared.device.startswith("cuda")
        usage = replace(usage, caveat="not traced" if traceable else "only GPUs are traced")
    else:
        usage = from_trace(usage, history.traced, wall)
    # 0% beside an empty trace means that the call never touched the GPU, not that it waits on it.
    if usage.efficiency is None and window and window.utilisation:
        caveat = f"coarse: NVML counts any running kernel as a busy GPU ({usage.caveat})"
        return replace(with_efficiency(usage, window.utilisation, "nvml"), caveat=caveat)
    return usage


def with_efficiency(usage: Usage, efficiency: float, method: Method) -> Usage:
    return replace(usage, efficiency=efficiency, method=method, rating=rate(efficiency))


def from_trace(usage: Usage, traced: Traced, wall: float | None) -> Usage:
    usage = replace(usage, peak_memory=traced.peak_memory or usage.peak_memory)
    if traced.problem or not traced.devices or traced.calls < 1:
        return replace(usage, caveat=traced.problem or "the trace is empty")
    activity, calls = max(traced.devices, key=lambda device: device.busy), traced.calls
    usage = replace(
        usage,
        busy=activity.busy / calls,
        kernel_busy=activity.kernel_busy / calls,
        launches=activity.kernels / calls,
        copies=activity.copies / calls,
        host_syncs=None if activity.host_syncs is None else activity.host_syncs / calls,
        activity=activity,
        operators=traced.operators,
        traced_calls=calls,
    )
    if not wall:
        return usage
    share = activity.busy / calls / wall
    if share <= 1:
        return with_efficiency(usage, share, "kernel-trace")
    caveat = f"under the profiler the GPU was busy for {share:.0%} of the untraced wall time"
    if share > MAX_TRACED_EXCESS:
        return replace(usage, caveat=caveat)
    return replace(with_efficiency(usage, 1.0, "kernel-trace"), caveat=caveat)
