"""JAX's .xplane.pb files, read without JAX or a schema compiler.

Field numbers are those of tsl/profiler/protobuf/xplane.proto.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..errors import InputError
from ..probe.inspectors.profilers import PAUSE_MARK
from .protobuf import Message, varints
from .trace import HostCall, Interval, Trace, call_kind, copy_direction

_SPACE_PLANES, _SPACE_ERRORS = 1, 2
_PLANE_NAME, _PLANE_LINES, _PLANE_EVENT_TYPES, _PLANE_STAT_TYPES = 2, 3, 4, 5
_LINE_NAME, _LINE_START_NS, _LINE_EVENTS = 2, 3, 4
_EVENT_STATS = 4
_TYPE_NAME, _TYPE_STATS = 2, 5
_STAT_TYPE, _STAT_UNSIGNED, _STAT_SIGNED = 1, 3, 4
_STAT_TEXT, _STAT_BYTES, _STAT_REFERENCE = 5, 6, 7

_VARINT = rb"[\x80-\xff]{0,9}[\0-\x7f]"
# A file starts with its first plane, and that with its id (left out when 0) and its name.
_START = re.compile(rb"\n[\x80-\xff]{0,5}[\0-\x7f](\x08%s)?\x12[\1-\x7f][/A-Z]" % _VARINT)
# An event's type, its offset and duration in picoseconds, and the fields after those. A compiled
# loop makes millions of events, and a pattern divides them without a `Message` for each.
_EVENT = re.compile(
    rb"(?:\x08(%s))?(?:\x10(%s))?(?:\x18(%s))?([\x20-\xff].*)?" % ((_VARINT,) * 3), re.DOTALL
)
_BATCH = 4096
STREAMS, _PROGRAMS = "Stream #", "/host:metadata"
GPU_PLANE = re.compile(r"/device:GPU:(\d{1,9})\b")


class Event(NamedTuple):
    start: int
    end: int
    name: str
    line: str
    kind: int
    details: bytes
    plane: "_Names"

    def stat(self, name: str) -> str:
        """Empty if it has none. Stats are read only when asked for, since most are of no use."""
        return self.plane.stats(self.kind, self.details).get(name, "")

    def has(self, name: str) -> bool:
        return name in self.plane.stats(self.kind, self.details)


class _Names:
    """What a plane's events refer to by number."""

    def __init__(self, plane: Message) -> None:
        kinds = plane.mapping(_PLANE_STAT_TYPES)
        self._stats = {key: kind.text(_TYPE_NAME) for key, kind in kinds.items()}
        self._stat = functools.lru_cache(4096)(self._decode)  # most recur in many events
        self.stats = functools.lru_cache(4096)(self._stats_of)  # an event is asked several times
        types = plane.mapping(_PLANE_EVENT_TYPES)
        self.events = {key: kind.text(_TYPE_NAME) for key, kind in types.items()}
        self._shared = {key: self._read(kind, _TYPE_STATS) for key, kind in types.items()}

    def _stats_of(self, kind: int, details: bytes) -> dict[str, str]:
        return self._shared.get(kind, {}) | self._read(Message(memoryview(details)), _EVENT_STATS)

    def _read(self, owner: Message, field: int) -> dict[str, str]:
        return dict(map(self._stat, owner.parts(field)))

    def _decode(self, data: memoryview) -> tuple[str, str]:
        stat = Message(data)
        if stat.has(_STAT_REFERENCE):
            value = self._stats.get(stat.number(_STAT_REFERENCE), "")
        elif stat.has(_STAT_TEXT):
            value = stat.text(_STAT_TEXT)
        else:
            value = str(stat.number(_STAT_UNSIGNED) or stat.number(_STAT_SIGNED))
        return self._stats.get(stat.number(_STAT_TYPE), ""), value


def planes_of(space: Message) -> list[tuple[str, Message]]:
    return [(plane.text(_PLANE_NAME), plane) for plane in space.messages(_SPACE_PLANES)]


def programs_of(planes: list[tuple[str, Message]]) -> dict[str, Message]:
    """The compiled programs that a trace holds, by name."""
    listed = (plane.mapping(_PLANE_EVENT_TYPES) for name, plane in planes if name == _PROGRAMS)
    return {
        kind.text(_TYPE_NAME): stat.message(_STAT_BYTES)
        for kinds in listed
        for kind in kinds.values()
        for stat in kind.messages(_TYPE_STATS)
        if stat.has(_STAT_BYTES)
    }


def is_xplane(head: bytes) -> bool:
    return _START.match(head) is not None


def read_xplane(data: bytes) -> Trace:
    trace = Trace("JAX trace")
    try:
        space = Message(memoryview(data))
        planes = planes_of(space)
        for name, plane in planes:
            if gpu := GPU_PLANE.match(name):
                # The other lines (XLA Ops, Steps...) are derived: they repeat work, or cover gaps.
                found = (_interval(event, int(gpu[1])) for event in events_of(plane, STREAMS))
                trace.intervals += filter(None, found)
        kernels = {op.name for op in trace.intervals if op.kind == "kernel"}
        for name, plane in planes:
            if name.startswith("/host:") and trace.intervals:
                events = list(events_of(plane))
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


def events_of(plane: Message, line_prefix: str = "", but: str | None = None) -> Iterator[Event]:
    """`but` is the start of the names of events that are not wanted."""
    names = _Names(plane)
    for line in plane.messages(_PLANE_LINES):
        line_name, origin = line.text(_LINE_NAME), line.number(_LINE_START_NS)
        if not line_name.startswith(line_prefix):
            continue
        for kinds, offsets, durations, details in _batches(line.parts(_LINE_EVENTS)):
            starts = varints(offsets) // 1000
            ends = starts + varints(durations) // 1000
            for kind, start, end, rest in zip(
                varints(kinds).tolist(), starts.tolist(), ends.tolist(), details, strict=True
            ):
                name = names.events.get(kind, "")
                if not (but and name.startswith(but)):
                    yield Event(origin + start, origin + end, name, line_name, kind, rest, names)


def _batches(events: Sequence[memoryview]) -> Iterator[list[tuple[bytes, ...]]]:
    """The columns of `_EVENT`, for a bounded number of events at a time."""
    for at in range(0, len(events), _BATCH):
        matches = filter(None, map(_EVENT.fullmatch, own := events[at : at + _BATCH]))
        if len(rows := [match.groups(b"") for match in matches]) < len(own):
            raise ValueError("an event's fields are out of order")
        yield list(zip(*rows, strict=True))


def _interval(event: Event, device: int) -> Interval | None:
    correlation = event.stat("correlation_id") or None
    op = Interval(event.start, event.end, device, "kernel", event.name, correlation)
    if event.has("kernel_details"):
        details = event.stat("kernel_details")
        return op._replace(grid=_numbers("grid", details), block=_numbers("block", details))
    if event.has("memcpy_details"):
        details = event.stat("memcpy_details")
        size = _numbers("size", details)
        return op._replace(
            kind="copy",
            direction=copy_direction(event.name),
            bytes=size[0] if size else None,
            pageable=True if ":pageable" in details else False if ":pinned" in details else None,
        )
    return op._replace(kind="memset") if event.has("memset_details") else None


def _numbers(key: str, details: str) -> tuple[int, ...] | None:
    """From text such as "regs:32 grid:1280,1,1 block:256,1,1"."""
    match = re.search(rf"\b{key}:(\d{{1,18}}(,\d{{1,18}})*)", details)
    return tuple(map(int, match[1].split(","))) if match else None


def _launches(events: list[Event], kernels: set[str]) -> Iterator[HostCall]:
    for event in events:
        if event.has("correlation_id"):
            # A launch is named after the runtime's function or, more often, after its kernel.
            kind = "launch" if event.name in kernels else call_kind(event.name)
            if kind in ("launch", "begin-capture", "end-capture"):
                correlation = event.stat("correlation_id")
                yield HostCall(event.start, event.end, kind, event.line, correlation)
