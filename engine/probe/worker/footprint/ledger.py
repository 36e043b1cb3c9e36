"""The accounts of one call: which buffers are alive, read and written, whatever the framework."""

import linecache
import sys
import threading
import time
import weakref
import zlib
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from ..lines.ownership import Ownership
from ..protocol import Footprint, Holder, LiveBytes, Work

LONGEST_SOURCE = 200
TOO_MANY = "the call has too many operations to follow in the time that there was"

Stack = tuple[tuple[str, int], ...]  # innermost first


@dataclass
class _Buffer:
    bytes: int
    old: bool  # it was not made by one of the call's operations
    watch: weakref.ref[Any]
    unseen_for: int = 0  # moments that had passed before an old one was first used
    read: dict[Hashable, int] = field(default_factory=dict)  # bytes, by view
    written: dict[Hashable, int] = field(default_factory=dict)


@dataclass
class _Moment:
    station: tuple[Stack, str, str | None]  # with the operation and the program
    live: int
    scratch: int


class Ledger:
    """A buffer is any object whose life is that of its memory."""

    def __init__(self, ownership: Ownership, seconds: float) -> None:
        self._ownership, self._seconds = ownership, seconds
        self._buffers: dict[int, _Buffer] = {}
        self._moments: list[_Moment] = []
        self._live = self._held = self._read_and_freed = 0
        self._freed = True  # since the last moment
        self.flops: Counter[str] = Counter()
        self.uncounted: Counter[str] = Counter()
        self.masked = self.traffic = self.operations = self.constants = 0

    def begin(self) -> None:
        """Call this from the function that makes the call, once the point's data is noted."""
        self._top, self._thread = sys._getframe(1), threading.get_ident()
        self._held, self._end = self._live, time.monotonic() + self._seconds
        self.given_up = False

    def in_time(self) -> bool:
        self.given_up = self.given_up or time.monotonic() > self._end
        return not self.given_up

    def note(self, buffer: Any, size: int, old: bool = True) -> None:
        """One that is known already may have been resized."""
        key = id(buffer)
        if (known := self._buffers.get(key)) is None:
            watch = weakref.ref(buffer, lambda _: self.free(key))
            known = self._buffers[key] = _Buffer(0, old, watch, len(self._moments) * old)
        self._freed = self._freed or size < known.bytes
        self._live, known.bytes = self._live + size - known.bytes, size

    def free(self, key: int) -> None:
        if gone := self._buffers.pop(key, None):
            self._live, self._freed = self._live - gone.bytes, True
            self._read_and_freed += gone.old * _touched(gone, gone.read)

    def touch(self, buffer: Any, view: Hashable, size: int, writes: bool) -> None:
        known = self._buffers[id(buffer)]
        size = min(size, known.bytes)
        self.traffic += size
        if writes:
            known.written[view] = size
        elif view not in known.written:
            known.read[view] = size

    def moment(
        self, operation: str, program: str | None = None, more: int = 0, scratch: int = 0
    ) -> None:
        """`more` bytes, and the scratch space, are in use beside the buffers.

        An operation that is named as `mm in AddmmBackward` is shown by the second name.
        """
        moment = _Moment((self._stack(), operation, program), self._live + more + scratch, scratch)
        if not self._freed and not self._moments[-1].station[2]:
            self._moments.pop()  # all that was alive then still is, so it holds no size's peak
        self._moments.append(moment)
        self._freed = False

    def footprint(self) -> Footprint:
        """Ask while the call's result is alive."""
        del self._top
        if self.given_up:
            return Footprint(TOO_MANY)
        alive = list(self._buffers.values())
        # A buffer that was first seen in the middle, and is still there, was there all along.
        late = Counter[int]()
        for each in alive:
            late[min(each.unseen_for, len(self._moments))] += each.bytes * bool(each.unseen_for)
        held, stations = self._held + late.total(), dict[Any, LiveBytes]()
        unseen = late.total()
        for index, moment in enumerate(self._moments):
            unseen -= late[index]
            if moment.station not in stations:
                stations[moment.station] = self._station(*moment.station)
            stations[moment.station].live.append(moment.live + unseen)
            stations[moment.station].scratch.append(moment.scratch)
        least = self._read_and_freed + self.constants
        least += sum(each.old * _touched(each, each.read) for each in alive)
        least += sum(_touched(each, each.written) for each in alive)
        flops = {kind: float(count) for kind, count in self.flops.items() if count}
        work = Work(flops, self.masked, least, self.traffic, self.operations, dict(self.uncounted))
        return Footprint(None, held, list(stations.values()), work)

    def _stack(self) -> Stack:
        """torch runs a GPU's backward pass on another thread, while the caller's waits."""
        here = threading.get_ident() == self._thread
        frame: FrameType | None = sys._getframe() if here else sys._current_frames()[self._thread]
        frames = []
        while frame and frame is not self._top:
            frames.append((frame.f_code.co_filename, frame.f_lineno or 0))
            frame = frame.f_back
        return tuple(frames)

    def _station(self, stack: Stack, operation: str, program: str | None) -> LiveBytes:
        key = f"{zlib.crc32(repr((stack, operation, program)).encode(errors='replace')):08x}"
        own = next((place for place in stack if place[0] in self._ownership), None)
        source = linecache.getline(*own).strip()[:LONGEST_SOURCE] if own else ""
        file, line = own or (None, None)
        name = operation.rpartition(" in ")[2]
        return LiveBytes(key, Holder(name, file, line, source, program), [], [])


def _touched(buffer: _Buffer, views: dict[Hashable, int]) -> int:
    return min(buffer.bytes, sum(views.values()))
