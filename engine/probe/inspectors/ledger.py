"""The accounts of one call: which buffers are alive, read and written, whatever the framework."""

import dis
import functools
import gc
import linecache
import sys
import threading
import time
import types
import weakref
import zlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from . import host
from .records import Footprint, Holder, LiveBytes, Work
from .user_code import COSTTUI, Line, UserCode, lines_of

LONGEST_SOURCE = 200
LEAST_OPERANDS = 128 << 10  # bytes; on less, a kernel's scratch space is a few pages
MOST_BLOCKS = 24  # sizes of buffer that are kept
OF_RANKS = "it is not followed on several ranks"
TOO_MANY = "the call has too many operations to follow in the time that there was"

_SHARED = (dict, type(functools.cache(int)))

Lines = tuple[Line, ...]  # a library's too, innermost first


@dataclass
class _Buffer:
    bytes: int
    old: bool  # it was not made by one of the call's operations
    watch: weakref.ref[Any]
    unseen_for: int | None = None  # moments that had passed when the call first used an old one
    read: dict[Hashable, int] = field(default_factory=dict)  # bytes, by view
    written: dict[Hashable, int] = field(default_factory=dict)


@dataclass
class _Moment:
    station: tuple[Lines, str, str | None]  # with the operation and the program
    live: int
    scratch: int
    inner: int
    kernel: int = 0


class Ledger:
    """A framework's `counting` fills it in. A buffer is an object that lives as its memory does.

    After `seconds` it gives up, and lets the rest of the call run unwatched. `on_cpu` has it
    look at the process's own memory too.
    """

    def __init__(self, user_code: UserCode, seconds: float, on_cpu: bool = False) -> None:
        self._user_code, self._seconds, self._on_cpu = user_code, seconds, on_cpu
        self._buffers: dict[int, _Buffer] = {}
        self._growths: dict[Hashable, int] = {}  # of the process, by kernel
        self._live, self._begun = 0, False
        self.start_over()

    def begin(self, nothing_seen: str) -> None:
        """Once the data that is already alive is noted. `nothing_seen` explains an empty ledger."""
        self._nothing_seen, self._thread = nothing_seen, threading.get_ident()
        self._end, self._begun, self.given_up = time.monotonic() + self._seconds, True, False
        self.start_over()

    def start_over(self) -> None:
        """A new call starts, to which all that is alive is old."""
        for each in list(self._buffers.values()):
            each.old, each.unseen_for, each.read, each.written = True, None, {}, {}
        self._moments: list[_Moment] = []
        self._blocks: Counter[int] = Counter()
        self._held, self._read_and_freed = self._live, 0
        self._freed = True  # since the last moment
        self.flops: Counter[str] = Counter()
        self.uncounted: Counter[str] = Counter()
        self.masked = self.traffic = self.operations = self.constants = 0

    def in_time(self) -> bool:
        self.given_up = self.given_up or time.monotonic() > self._end
        return not self.given_up

    def note(self, buffer: Any, size: int, old: bool = True) -> None:
        """One that is known already may have been resized."""
        key = id(buffer)
        if (known := self._buffers.get(key)) is None:
            watch = weakref.ref(buffer, lambda _: self.free(key))
            unseen_for = len(self._moments) if old and self._begun else None
            known = self._buffers[key] = _Buffer(0, old, watch, unseen_for)
            self._blocks[size] += 0 if old else size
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

    def run(self, name: str, operands: list[int], kernel: Callable[[], Any]) -> tuple[Any, int]:
        """Its result, and by how much the process grew meanwhile. On the CPU, only that shows the
        scratch space inside a kernel. It is measured once for each name and sizes of operands."""
        key = (name, *operands)
        if not self._on_cpu or key in self._growths or sum(operands) < LEAST_OPERANDS:
            return kernel(), self._growths.get(key, 0)
        before = host.settle()
        result = kernel()
        self._growths[key] = host.peak() - before if before else 0
        return result, self._growths[key]

    def in_kernel(self, size: int) -> None:
        """The latest moment's operation took this much for itself."""
        if size >= LEAST_OPERANDS:
            self._moments[-1].kernel = max(self._moments[-1].kernel, size)

    def moment(
        self,
        operation: str,
        program: str | None = None,
        more: int = 0,
        scratch: int = 0,
        inner: int = 0,
    ) -> None:
        """`more` bytes, and the scratch space, are in use beside the buffers. `inner` is the
        bytes of all the values that a program computes.

        An operation that is named as `mm in AddmmBackward` is shown by the second name.
        """
        station = (self._stack(), operation, program)
        moment = _Moment(station, self._live + more + scratch, scratch, inner)
        self._blocks[scratch] += scratch
        if not self._freed and not self._moments[-1].station[2]:
            # All that was alive then still is, so it holds no size's peak but for its kernel.
            gone = self._moments.pop()
            moment.kernel = max(0, gone.live + gone.kernel - moment.live)
        self._moments.append(moment)
        self._freed = False

    def footprint(self) -> Footprint:
        """Ask while the call's result is alive."""
        if self.given_up:
            return Footprint(TOO_MANY)
        if not self.operations:
            return Footprint(self._nothing_seen)
        alive = list(self._buffers.values())
        # A buffer that was first seen in the middle, and is still there, was there all along.
        late = Counter[int]()
        for each in alive:
            if each.unseen_for is not None:
                late[min(each.unseen_for, len(self._moments))] += each.bytes
        held, stations = self._held + late.total(), dict[Any, LiveBytes]()
        unseen = late.total()
        for index, moment in enumerate(self._moments):
            unseen -= late[index]
            if moment.station not in stations:
                stations[moment.station] = self._station(*moment.station, moment.inner)
            stations[moment.station].live.append(moment.live + unseen)
            stations[moment.station].scratch.append(moment.scratch)
            stations[moment.station].kernel.append(moment.kernel)
        least = self._read_and_freed + self.constants
        least += sum(each.old * _touched(each, each.read) for each in alive)
        least += sum(_touched(each, each.written) for each in alive)
        flops = {kind: float(count) for kind, count in self.flops.items() if count}
        work = Work(flops, self.masked, least, self.traffic, self.operations, dict(self.uncounted))
        blocks = [[*each] for each in (+self._blocks).most_common(MOST_BLOCKS * self._on_cpu)]
        return Footprint(None, held, list(stations.values()), work, blocks=blocks)

    def _stack(self) -> Lines:
        """torch runs a GPU's backward pass on another thread, while the caller's waits."""
        here = threading.get_ident() == self._thread
        lines = list(lines_of(sys._getframe() if here else sys._current_frames()[self._thread]))
        # How costtui came to make the call may differ from one size to the next.
        while lines and lines[-1][0].startswith(COSTTUI) and lines[-1][0] not in self._user_code:
            lines.pop()
        return tuple(lines)

    def _station(self, stack: Lines, operation: str, program: str | None, inner: int) -> LiveBytes:
        key = f"{zlib.crc32(repr((stack, operation, program)).encode(errors='replace')):08x}"
        file, line, _ = self._user_code.innermost(stack) or (None, None, None)
        source = linecache.getline(file, line).strip()[:LONGEST_SOURCE] if file and line else ""
        name = operation.rpartition(" in ")[2]
        return LiveBytes(key, Holder(name, file, line, source, program), [], [], inner, [])


def _touched(buffer: _Buffer, views: dict[Hashable, int]) -> int:
    return min(buffer.bytes, sum(views.values()))


def reachable(roots: Iterable[Any]) -> dict[int, Any]:
    """What they refer to at any depth, by id. Modules and classes lead to everything, so they
    are not entered, and a function leads only to the globals that it names.

    A global cache or dict is not entered either, since it often holds every variant's model.
    """
    waiting = list(roots)
    found = {id(each): each for each in waiting}
    while waiting:
        for each in _referents(waiting.pop()):
            if id(each) not in found:
                found[id(each)] = each
                waiting.append(each)
    return found


def _referents(value: Any) -> Iterator[Any]:
    if type(value) is types.FunctionType:
        yield from (value.__closure__, value.__defaults__, value.__kwdefaults__, value.__dict__)
        named = map(value.__globals__.get, _names(value.__code__))
        yield from (each for each in named if type(each) not in _SHARED)
    elif not issubclass(type(value), type | types.ModuleType | types.FrameType):
        plain = (int, float, str, bytes)
        yield from (each for each in gc.get_referents(value) if type(each) not in plain)


@functools.cache
def _names(code: types.CodeType) -> set[str]:
    """The globals that it reads. `co_names` has attributes too, such as `mean` in `x.mean()`."""
    reads = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    return reads.union(*(_names(one) for one in code.co_consts if isinstance(one, types.CodeType)))
