"""A trace file's figures, and whether they can be trusted."""

import re
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import InputError
from ..session.activity import DeviceActivity, OperatorTotal
from ..unpack import content, head
from .activity import device_activity
from .chrome import read_chrome
from .jax_spans import operators_on_cpu
from .nsys import MAGIC, read_nsys
from .operators import operator_totals
from .trace import MAX_BYTES, HostCall, Interval, Trace
from .xplane import is_xplane, read_xplane

# A recording that has lost this share of its kernels still reads the same to the nearest percent.
TOLERABLE_LOSS = 0.01
NOTHING_RAN = "the call ran nothing on the GPU"

_CHROME = re.compile(rb'"(traceEvents|deviceProperties)"\s*:|\[\s*\{[^\]]{0,2000}"ph"\s*:')


@dataclass(frozen=True)
class Summary:
    devices: tuple[DeviceActivity, ...]
    problem: str | None  # why the trace cannot give an efficiency
    caveat: str | None = None  # a flaw that leaves the figures standing
    idle: bool = False  # the profiler worked, and the calls gave the GPU nothing to do
    trace: Trace | None = field(default=None, repr=False)  # a run's, cut down to its calls
    operators: tuple[OperatorTotal, ...] = ()


@dataclass(frozen=True)
class _Loss:
    """Launches for which the trace holds no operation on a device."""

    launches: int
    lost: int
    inside: int  # lost between launches that were kept; the rest fell off the trace's ends


def is_trace(start: bytes) -> bool:
    return start.startswith(MAGIC) or is_xplane(start) or _CHROME.search(start) is not None


def read_trace(path: Path) -> Trace:
    start = head(path)
    if start.startswith(MAGIC):
        trace = read_nsys(path)
    else:
        data = content(path, MAX_BYTES)
        trace = read_xplane(data) if is_xplane(start) else read_chrome(data)
        if is_xplane(start) and not trace.intervals:
            trace.operators = operators_on_cpu(data)
    # CUPTI gives an operation no end if tracing stopped first. It then counts as lost.
    trace.intervals = [op for op in trace.intervals if op.end >= op.start]
    return trace


def summarise_file(path: Path | str, calls: int | None = None) -> Summary:
    """A trace that a run took of `calls` calls.

    Its busy time will be set against the wall time of whole calls, so no kernel may be missing.
    """
    try:
        trace = read_trace(Path(path))
    except InputError as error:
        return Summary((), f"the trace could not be read: {error}")
    leading = None
    if trace.pauses:
        trace, leading = _cut_to_calls(trace)
    loss = _find_loss(trace)
    if leading and not trace.intervals and not loss.launches:
        return Summary((), NOTHING_RAN, idle=True)
    problem = _empty(trace, loss.launches)
    if not problem and loss.lost:
        problem = _lost(loss.lost, loss.launches)
    elif not problem and leading == 0:
        # A lost copy has no launch to show that it is missing. Lost warm-up kernels are the sign.
        problem = "the trace has lost its leading kernels, and perhaps the call's first operations"
    operators = () if problem else operator_totals(trace, calls or 1)
    return Summary(device_activity(trace, calls), problem, trace=trace, operators=operators)


def summarise_recording(trace: Trace) -> Summary:
    """Someone's own recording. It is judged over its own span, so its ends may be cut anywhere."""
    loss, operators = _find_loss(trace), operator_totals(trace)
    devices = device_activity(trace, max(trace.steps, 1))
    if operators and not (trace.intervals or loss.launches):  # it ran on a CPU
        return Summary(devices, None, operators=operators)
    if empty := _empty(trace, loss.launches):
        return Summary(devices, empty)
    if not loss.lost:
        return Summary(devices, None, operators=operators)
    if loss.inside > TOLERABLE_LOSS * (loss.launches - loss.lost):
        return Summary(devices, _lost(loss.lost, loss.launches))
    effect = (
        f"{loss.inside:,} of them within its span, so the busy time is slightly too low"
        if loss.inside
        else "all at its start or end, so the figures hold for the span that it covers"
    )
    caveat = (
        f"The trace has no kernel for {loss.lost:,} of its {loss.launches:,} launches: {effect}."
    )
    return Summary(devices, None, caveat, operators=operators)


def _empty(trace: Trace, launches: int) -> str | None:
    if any(op.end > op.start for op in trace.intervals):
        return None
    if launches and not trace.intervals:
        return _lost(launches, launches)
    return f"the trace holds no GPU activity: {trace.why_empty}"


def _lost(lost: int, launches: int) -> str:
    return (
        f"the trace has lost the kernels of {lost:,} of its {launches:,} launches "
        "(CUPTI does this in CUDA 12.6 to 13.0; 13.1 has the fix)"
    )


def _cut_to_calls(trace: Trace) -> tuple[Trace, int]:
    """The trace from the first pause on, and how many device operations came before that.

    A run's trace holds some warm-up kernels, a pause, the calls, and another pause.
    An operation goes with the host call that issued it, since the device's clock can be off by
    more than the pause lasts.
    """
    begin, end = min(trace.pauses), max(trace.pauses)
    early = {
        call.correlation: call.start < begin
        for call in trace.host_calls
        if call.correlation is not None and call.kind != "wait"
    }

    def counts(op: Interval) -> bool:
        return not early.get(op.correlation, op.start < begin)

    intervals = list(filter(counts, trace.intervals))
    calls = [call for call in trace.host_calls if call.start >= begin]
    operators = [each for each in trace.operators if begin <= each.start < end]
    cut = replace(trace, intervals=intervals, host_calls=calls, operators=operators, calls_end=end)
    return cut, len(trace.intervals) - len(intervals)


def _find_loss(trace: Trace) -> _Loss:
    ran = {op.correlation for op in trace.intervals}
    launches: dict[Hashable, HostCall] = {}  # the runtime and the driver may both record one
    capturing = 0  # while a CUDA graph is captured, launches are recorded and not run
    for call in sorted(trace.host_calls, key=lambda call: call.start):
        if call.kind in ("begin-capture", "end-capture"):
            capturing = max(0, capturing + (1 if call.kind == "begin-capture" else -1))
        elif call.kind == "launch" and (call.correlation in ran or not capturing):
            launches[call.correlation] = call
    launches.pop(None, None)
    # By thread, since each may be a different distance ahead of its device when the trace ends.
    kept: dict[Hashable, list[int]] = defaultdict(list)
    for call in launches.values():
        if call.correlation in ran:
            kept[call.thread].append(call.start)
    every = sorted(start for starts in kept.values() for start in starts)
    lost = [call for call in launches.values() if call.correlation not in ran]
    windows = (kept.get(call.thread, every) for call in lost)
    inside = (not kept or w[0] < call.start < w[-1] for call, w in zip(lost, windows, strict=True))
    return _Loss(len(launches), len(lost), sum(inside))
