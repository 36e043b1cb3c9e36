"""Joins a trace's device operations to the lines that issued them.

The worker leaves a mark in the trace whenever another line starts. A host call belongs to the last
mark before it, on whichever thread it is made: autograd launches from a thread of its own.
"""

import bisect
from collections import defaultdict
from dataclasses import dataclass

from .trace import Trace


@dataclass
class DeviceWork:
    """Times are seconds."""

    busy: float = 0.0
    copying: float = 0.0  # the part of `busy` spent on copies between host and device
    launches: int = 0
    waiting: float = 0.0  # the host's waits for the device


def work_by_mark(trace: Trace) -> dict[int, DeviceWork]:
    marks = sorted(trace.line_marks)
    starts = [start for start, _ in marks]
    found: dict[int, DeviceWork] = defaultdict(DeviceWork)
    issuers = {}
    for call in trace.host_calls:
        inside = trace.calls_end is None or call.start < trace.calls_end
        if inside and (at := bisect.bisect(starts, call.start)):
            work = issuers[call.correlation] = found[marks[at - 1][1]]
            if call.kind in ("wait", "wait-for-all"):
                work.waiting += (call.end - call.start) / 1e9
    for operation in trace.intervals:
        if operation.correlation is not None and operation.correlation in issuers:
            work, seconds = issuers[operation.correlation], (operation.end - operation.start) / 1e9
            work.busy += seconds
            work.launches += operation.kind == "kernel"
            work.copying += seconds * (operation.direction in ("to device", "to host"))
    return dict(found)
