"""A trace in neutral form. Every profiler's file becomes one, and all analysis is on this."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Kind = Literal["kernel", "copy", "memset"]
CallKind = Literal["launch", "wait", "wait-for-all", "begin-capture", "end-capture", "other"]

MAX_BYTES = 1 << 30  # a trace is held in memory, at about three times its size
LATEST = 1 << 63  # nanoseconds; profilers' clocks are 64-bit, so a larger time is damage


class Interval(NamedTuple):
    """One operation on a device, in nanoseconds."""

    start: int
    end: int
    device: int
    kind: Kind
    name: str = ""
    correlation: Hashable = None  # shared with the host call that issued it
    grid: tuple[int, ...] | None = None
    block: tuple[int, ...] | None = None
    direction: str = "other"  # as in CopyTotal
    bytes: int | None = None
    pageable: bool | None = None


class HostCall(NamedTuple):
    """One call into the GPU runtime, in nanoseconds on the same clock."""

    start: int
    end: int
    kind: CallKind
    thread: Hashable
    correlation: Hashable = None


class Operator(NamedTuple):
    """One call of a framework's operator, on the same clock."""

    start: int
    end: int
    thread: Hashable
    name: str
    shapes: tuple[tuple[int, ...], ...] = ()


@dataclass
class Trace:
    format: str
    intervals: list[Interval] = field(default_factory=list)
    host_calls: list[HostCall] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)
    steps: int = 0  # as many as the profiler marked
    pauses: list[int] = field(default_factory=list)  # midpoints of the pauses around a run's calls
    line_marks: list[tuple[int, int]] = field(default_factory=list)  # (time, line's index)
    calls_end: int | None = None  # in a run's trace: the waits after this are costtui's own
    facts: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    why_empty: str = "the profiler traced the CPU only, or nothing ran on a GPU"


# CUDA's runtime and driver and HIP name their calls alike. nsys appends a version ("_v7000").
_CALLS: tuple[tuple[CallKind, str], ...] = (
    ("launch", r"\w*(Launch\w*Kernel|GraphLaunch)"),
    ("wait", r"(Stream|Event)Synchronize|Memcpy(DtoH|WithStream)?(_|$)"),
    ("wait-for-all", r"(Device|Ctx|Thread)Synchronize"),
    ("begin-capture", r"StreamBeginCapture"),
    ("end-capture", r"StreamEndCapture"),
)
_CALL_PATTERNS = [(kind, re.compile(f"(cuda|cu|hip)({name})")) for kind, name in _CALLS]

_PLACE = r"(H|Host|D|Device|A|Array|P|Peer)"
_DIRECTION = re.compile(_PLACE + r"(?:to|To|2)" + _PLACE)


def call_kind(name: str) -> CallKind:
    return next((kind for kind, pattern in _CALL_PATTERNS if pattern.match(name)), "other")


def copy_direction(name: str) -> str:
    """From a name such as "Memcpy HtoD", "MemcpyD2H" or "CopyDeviceToDevice"."""
    match = _DIRECTION.search(name)
    if not match:
        return "other"
    source, target = match[1][0], match[2][0]
    if source == "H":
        return "other" if target == "H" else "to device"
    if target == "H":
        return "to host"
    return "peer" if source == "P" else "on device"
