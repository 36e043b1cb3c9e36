"""JAX's .xplane.pb files, read without JAX or a schema compiler.

Field numbers are those of tsl/profiler/protobuf/xplane.proto.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..errors import InputError
from ..probe.inspectors.profilers import PAUSE_MARK
from .trace import HostCall, Interval, Trace, call_kind, copy_direction

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5

_SPACE_PLANES, _SPACE_ERRORS = 1, 2
_PLANE_NAME, _PLANE_LINES, _PLANE_EVENT_TYPES, _PLANE_STAT_TYPES = 2, 3, 4, 5
_LINE_NAME, _LINE_START_NS, _LINE_EVENTS = 2, 3, 4
_EVENT_TYPE, _EVENT_OFFSET_PS, _EVENT_DURATION_PS, _EVENT_STATS = 1, 2, 3, 4
_TYPE_NAME, _TYPE_STATS = 2, 5
_STAT_TYPE, _STAT_UNSIGNED, _STAT_SIGNED, _STAT_TEXT, _STAT_REFERENCE = 1, 3, 4, 5, 7

# A file starts with its first plane, and that with its id (left out when 0) and its name.
_START = re.compile(
    rb"\n[\x80-\xff]{0,5}[\0-\x7f](\x08[\x80-\xff]{0,9}[\0-\x7f])?\x12[\1-\x7f][/A-Z]"
)
_GPU = re.compile(r"/device:GPU:(\d{1,9})\b")


class _Message:
    """A protocol buffer's fields by number. Raises ValueError for bytes that are not one."""

    __slots__ = ("_numbers", "_parts")

    def __init__(self, data: memoryview) -> None:
        self._numbers: dict[int, int] = {}
        self._parts: dict[int, list[memoryview]] = {}
        at = 0
        while at < len(data):
            key, at = _varint(data, at)
            wire_type = key & 7
            if wire_type == _VARINT:
                self._numbers[key >> 3], at = _varint(data, at)
            elif wire_type == _BYTES:
                length, at = _varint(data, at)
                self._parts.setdefault(key >> 3, []).append(data[at : at + length])
                at += length
            elif wire_type in (_FIXED64, _FIXED32):
                at += 8 if wire_type == _FIXED64 else 4
            else:
                raise ValueError(f"wire type {wire_type}")
        if at > len(data):
            raise ValueError("a field runs past the end")

    def has(self, field: int) -> bool:
        return field in self._numbers or field in self._parts

    def number(self, field: int) -> int:
        """As a signed 64-bit integer."""
        value = self._numbers.get(field, 0)
        return value - (1 << 64) if value >> 63 else value

    def text(self, field: int) -> str:
        return str(self._parts[field][-1], "utf-8", "replace") if field in self._parts else ""

    def messages(self, field: int) -> Iterator["_Message"]:
        return map(_Message, self._parts.get(field, ()))

    def mapping(self, field: int) -> dict[int, "_Message"]:
        """A map from integers to messages."""
        entries = self.messages(field)
        return {entry.number(1): value for entry in entries for value in entry.messages(2)}


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value & (1 << 64) - 1, at + index + 1
    raise ValueError("a number does not end")


class _Event(NamedTuple):
    start: int
    end: int
    name: str
    line: str
    stats: dict[str, str]


def is_xplane(head: bytes) -> bool:
    return _START.match(head) is not None


def read_xplane(data: bytes) -> Trace:
    trace = Trace("JAX trace")
    try:
        space = _Message(memoryview(data))
        planes = [(plane.text(_PLANE_NAME), plane) for plane in space.messages(_SPACE_PLANES)]
        for name, plane in planes:
            if gpu := _GPU.match(name):
                # The other lines (XLA Ops, Steps...) are derived: they repeat work, or cover gaps.
                found = (_interval(event, int(gpu[1])) for event in _events(plane, "Stream #"))
                trace.intervals += filter(None, found)
        kernels = {op.name for op in trace.intervals if op.kind == "kernel"}
        for name, plane in planes:
            if name.startswith("/host:") and trace.intervals:
                events = list(_events(plane))
                trace.host_calls += _launches(events, kernels)
                trace.pauses += [(e.start + e.end) // 2 for e in events if e.name == PAUSE_MARK]
    except ValueError as error:
        raise InputError(f"the trace is cut short or damaged ({error}): export it again") from None
    # JAX waits on its own events, which the trace does not show. What it does show is each value
    # brought back to the host, and the host cannot use one without having waited for it.
    trace.host_calls += [
        HostCall(op.start, op.end, "wait", op.device, op.correlation)
        for op in trace.intervals
        if op.direction == "to host"
    ]
    if space.has(_SPACE_ERRORS):
        trace.why_empty = f"the profiler reported: {space.text(_SPACE_ERRORS)[:200]}"
    elif any(name.startswith("/device:TPU") for name, _ in planes):
        trace.why_empty = "it was taken on a TPU, which costtui does not read"
    return trace


def _events(plane: _Message, line_prefix: str = "") -> Iterator[_Event]:
    names = {key: kind.text(_TYPE_NAME) for key, kind in plane.mapping(_PLANE_STAT_TYPES).items()}
    types = {
        key: (kind.text(_TYPE_NAME), _stats(kind, _TYPE_STATS, names))
        for key, kind in plane.mapping(_PLANE_EVENT_TYPES).items()
    }
    for line in plane.messages(_PLANE_LINES):
        line_name = line.text(_LINE_NAME)
        if not line_name.startswith(line_prefix):
            continue
        for event in line.messages(_LINE_EVENTS):
            name, shared = types.get(event.number(_EVENT_TYPE), ("", {}))
            start = line.number(_LINE_START_NS) + event.number(_EVENT_OFFSET_PS) // 1000
            end = start + event.number(_EVENT_DURATION_PS) // 1000
            yield _Event(start, end, name, line_name, shared | _stats(event, _EVENT_STATS, names))


def _stats(owner: _Message, field: int, names: dict[int, str]) -> dict[str, str]:
    stats = {}
    for stat in owner.messages(field):
        if stat.has(_STAT_REFERENCE):
            value = names.get(stat.number(_STAT_REFERENCE), "")
        elif stat.has(_STAT_TEXT):
            value = stat.text(_STAT_TEXT)
        else:
            value = str(stat.number(_STAT_UNSIGNED) or stat.number(_STAT_SIGNED))
        stats[names.get(stat.number(_STAT_TYPE), "")] = value
    return stats


def _interval(event: _Event, device: int) -> Interval | None:
    correlation = event.stats.get("correlation_id")
    op = Interval(event.start, event.end, device, "kernel", event.name, correlation)
    if (details := event.stats.get("kernel_details")) is not None:
        return op._replace(grid=_numbers("grid", details), block=_numbers("block", details))
    if (details := event.stats.get("memcpy_details")) is not None:
        size = _numbers("size", details)
        return op._replace(
            kind="copy",
            direction=copy_direction(event.name),
            bytes=size[0] if size else None,
            pageable=True if ":pageable" in details else False if ":pinned" in details else None,
        )
    return op._replace(kind="memset") if "memset_details" in event.stats else None


def _numbers(key: str, details: str) -> tuple[int, ...] | None:
    """From text such as "regs:32 grid:1280,1,1 block:256,1,1"."""
    match = re.search(rf"\b{key}:(\d{{1,18}}(,\d{{1,18}})*)", details)
    return tuple(map(int, match[1].split(","))) if match else None


def _launches(events: list[_Event], kernels: set[str]) -> Iterator[HostCall]:
    for event in events:
        if "correlation_id" in event.stats:
            # A launch is named after the runtime's function or, more often, after its kernel.
            kind = "launch" if event.name in kernels else call_kind(event.name)
            if kind in ("launch", "begin-capture", "end-capture"):
                correlation = event.stats["correlation_id"]
                yield HostCall(event.start, event.end, kind, event.line, correlation)
