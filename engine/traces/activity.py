"""From a trace's intervals to each device's totals, and to the host's waits for it."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ..session.activity import CopyTotal, DeviceActivity, KernelTotal
from .trace import HostCall, Interval, Trace

TOP_KERNELS = 10
TIMELINE_SLICES = 120  # one for each column of a wide terminal
LONG_GAP = 1_000_000  # ns; issuing one operation takes 5 to 100 µs, even under the profiler
NAME_LENGTH = 200  # C++ template names run to thousands of characters
# Besides one at the end of each call or step, a device-wide wait usually opens a trace, and torch's
# profiler closes it with another.
WAITS_AROUND_A_TRACE = 2
_SECONDS = 1e-9

_Span = tuple[int, int]


@dataclass(frozen=True)
class _Waits:
    ends: dict[int, list[int]]  # for each device, when the host stopped waiting for it
    boundaries: list[int]  # when the waits began that only close a call or a step


def device_activity(trace: Trace, calls: int | None) -> tuple[DeviceActivity, ...]:
    by_device: dict[int, list[Interval]] = defaultdict(list)
    for op in trace.intervals:
        by_device[op.device].append(op)
    waits = _find_waits(trace, calls) if trace.host_calls else None
    return tuple(_activity(device, ops, waits) for device, ops in sorted(by_device.items()))


def _find_waits(trace: Trace, calls: int | None) -> _Waits:
    """Whoever times `calls` calls waits for the whole device after each, which is no fault.

    `.item()`, `.cpu()` and a blocking upload wait for one stream, so they always count. So does
    every wait among a run's calls, which costtui makes back to back.
    """
    device_of = {op.correlation: op.device for op in trace.intervals if op.correlation is not None}
    latest: dict[Hashable, int] = {}  # a wait does not name its device: take the thread's latest
    waits: list[tuple[int, HostCall]] = []
    drained: set[Hashable] = set()  # threads that have issued nothing since they last waited
    for call in sorted(trace.host_calls, key=lambda call: call.start):
        if call.correlation in device_of:
            latest[call.thread] = device_of[call.correlation]
            drained.discard(call.thread)
        if call.kind in ("wait", "wait-for-all") and call.thread in latest:
            if call.thread not in drained or call.kind == "wait-for-all":
                waits.append((latest[call.thread], call))
            drained.add(call.thread)

    ends: dict[int, list[int]] = defaultdict(list)
    boundaries = []
    for device in {device for device, _ in waits}:
        own = [call for waited_for, call in waits if waited_for == device]
        whole = [call for call in own if call.kind == "wait-for-all"]
        if trace.calls_end is not None:
            ours = {call for call in whole if call.start >= trace.calls_end}
            boundaries += [call.start for call in ours]
            own = [call for call in own if call not in ours]
        elif calls is None or len(whole) <= 2 * calls + WAITS_AROUND_A_TRACE:
            boundaries += [call.start for call in whole]
            own = [call for call in own if call.kind == "wait"]
        else:
            closing = set(whole[::-1][:: len(whole) // calls][:calls])
            own = [call for call in own if call not in closing]
        ends[device] = sorted(call.end for call in own)
    return _Waits(ends, sorted(boundaries))


def _activity(device: int, ops: list[Interval], waits: _Waits | None) -> DeviceActivity:
    kernels = [op for op in ops if op.kind == "kernel"]
    copies = [op for op in ops if op.kind == "copy"]
    busy, computing = _union(ops), _union(kernels)
    whole = (busy[0][0], busy[-1][1])
    gaps = [(before[1], after[0]) for before, after in pairwise(busy)]
    wait_ends = waits.ends.get(device, []) if waits else []
    return DeviceActivity(
        device=device,
        busy=_length(busy),
        kernel_busy=_length(computing),
        span=_length([whole]),
        kernels=len(kernels),
        copies=len(copies),
        memsets=len(ops) - len(kernels) - len(copies),
        host_syncs=len(wait_ends) if waits else None,
        idle_after_syncs=_length(_idle_after(wait_ends, gaps, waits.boundaries)) if waits else 0.0,
        idle_in_long_gaps=_length(gap for gap in gaps if gap[1] - gap[0] >= LONG_GAP),
        top_kernels=_top_kernels(kernels),
        copy_totals=_copy_totals(copies),
        timeline=_timeline(busy, whole),
        kernel_timeline=_timeline(computing, whole),
    )


def _union(ops: Iterable[Interval]) -> list[_Span]:
    """Streams overlap, so a sum of durations would count some time twice."""
    merged: list[_Span] = []
    for start, end in sorted(op[:2] for op in ops):
        if not merged or start > merged[-1][1]:
            merged.append((start, end))
        elif end > merged[-1][1]:
            merged[-1] = (merged[-1][0], end)
    return merged


def _length(spans: Iterable[_Span]) -> float:
    return sum(end - start for start, end in spans) * _SECONDS


def _idle_after(wait_ends: list[int], gaps: list[_Span], boundaries: list[int]) -> Iterable[_Span]:
    """The gaps that a wait caused. Each is cut at its call's end, since the rest is idle anyway."""
    for start, end in gaps:
        wait, boundary = bisect_left(wait_ends, start), bisect_left(boundaries, start)
        if wait < len(wait_ends) and wait_ends[wait] <= end:
            yield start, min([end, *boundaries[boundary : boundary + 1]])


def _timeline(spans: Sequence[_Span], whole: _Span) -> tuple[float, ...]:
    width = (whole[1] - whole[0]) / TIMELINE_SLICES
    if not width:
        return ()
    shares = [0.0] * TIMELINE_SLICES
    for start, end in spans:
        left, right = (start - whole[0]) / width, (end - whole[0]) / width
        for index in range(int(left), min(int(right) + 1, TIMELINE_SLICES)):
            shares[index] += min(right, index + 1) - max(left, index)
    return tuple(round(share, 3) for share in shares)


def _top_kernels(kernels: list[Interval]) -> tuple[KernelTotal, ...]:
    """By name, with the geometry in which the kernel spent the most time."""
    counts = Counter(op.name for op in kernels)
    times: dict[str, Counter[tuple[tuple[int, ...] | None, ...]]] = defaultdict(Counter)
    for op in kernels:
        times[op.name][op.grid, op.block] += op.end - op.start
    top = []
    for name in sorted(times, key=lambda name: -times[name].total())[:TOP_KERNELS]:
        (grid, block), _ = times[name].most_common(1)[0]
        seconds = times[name].total() * _SECONDS
        top.append(
            KernelTotal(
                name=name[:NAME_LENGTH], count=counts[name], seconds=seconds, grid=grid, block=block
            )
        )
    return tuple(top)


def _copy_totals(copies: list[Interval]) -> tuple[CopyTotal, ...]:
    groups: dict[tuple[str, bool | None], list[Interval]] = defaultdict(list)
    for op in copies:
        groups[op.direction, op.pageable].append(op)
    totals = []
    for (direction, pageable), ops in groups.items():
        sizes = [op.bytes for op in ops if op.bytes is not None]
        totals.append(
            CopyTotal(
                direction=direction,
                count=len(ops),
                seconds=_length(_union(ops)),
                bytes=sum(sizes) if len(sizes) == len(ops) else None,
                pageable=pageable,
            )
        )
    return tuple(sorted(totals, key=lambda total: -total.seconds))
