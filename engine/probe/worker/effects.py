"""Finds what a call does besides returning: to its inputs, and in other threads or processes."""

import contextlib
import functools
import itertools
import operator
import os
import statistics
import sys
import threading
import time
import types
from collections import deque
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from ..inspectors.records import FirstCallEffect
from .interference import child_processes, own_threads, read_schedstat, read_small
from .team import Alone

MOST_OBJECTS, DEPTH = 300, 4
SAMPLED = 32  # items of a container that stand for its contents
LEAST_ITEMS = 100  # a smaller container is some object's bookkeeping, and not the call's input
_MEMOISED = type(functools.cache(int))
LOOK_EVERY = 0.0002  # seconds
PATIENCE = 3.0  # a thread that is still busy after this many seconds has a job of its own
BURSTS = (1, 4, 16, 64)  # calls in a row; a prefetching queue is full before the last
LONG_BURST = 0.002  # seconds of calls, beside which the time of one look no longer matters
FULL_QUEUE, LONG_CALLS = 16, 0.1  # calls, or else seconds of them, that empty a prefetching queue
LONG_BACKLOG = 0.5
RANK_PROBES = 5
_WAITING_FILES = ("queue.py", "selectors.py", "connection.py", "synchronize.py")
# Those of `threading`, and of pools that block on a queue written in C.
_WAITING_FUNCTIONS = ("wait", "join", "_wait_for_tstate_lock", "_worker", "worker", "_handle_tasks")

Place = tuple[object, int]


class Inputs:
    """The state of a callable's closure, globals and bound arguments at one moment.

    Reading it runs none of the user's code.
    """

    def __init__(self, call: Any) -> None:
        self.objects = _reachable(call)
        self._states = self._read()

    def effect(self) -> FirstCallEffect | None:
        """What has been done to them since the last look. Only those it was done to are kept."""
        pairs = zip(self.objects, self._states, self._read(), strict=True)
        effects = [(each, _effect(each, old, new)) for each, old, new in pairs if old != new]
        self.objects = [each for each, effect in effects if effect]
        self._states, found = self._read(), {effect for _, effect in effects}
        order: tuple[FirstCallEffect, ...] = ("exhausted", "cached", "changed")
        return next((effect for effect in order if effect in found), None)

    def _read(self) -> list[Any]:
        return [_state(each) for each in self.objects]


def _effect(value: Any, old: Any, new: Any) -> FirstCallEffect | None:
    if isinstance(value, _MEMOISED):
        return "cached"
    if isinstance(value, Iterator):
        return "exhausted" if new == 0 else None
    # A container that grew was being filled, as a lazy start does.
    return "changed" if old and new and new[0] <= old[0] and old[0] >= LEAST_ITEMS else None


def _state(value: Any) -> Any:
    """For an iterator, what is left of it. For a container, its length and a sample."""
    if isinstance(value, _MEMOISED):
        return value.cache_info().misses
    if isinstance(value, types.GeneratorType):
        return int(value.gi_frame is not None)
    if isinstance(value, Iterator):
        return operator.length_hint(value, -1) if type(value).__module__ == "builtins" else None
    if type(value) is list:
        return len(value), [id(item) for item in value[:: len(value) // SAMPLED + 1]]
    if type(value) in (dict, set, deque):
        return len(value), None
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    with contextlib.suppress(Exception):  # an unusual layout or type
        if torch and type(value) is torch.Tensor and value.device.type == "cpu":
            flat = value.detach().view(-1)
            return len(flat), repr(flat[:: len(flat) // SAMPLED + 1].tolist())
        if numpy and type(value) is numpy.ndarray:
            return value.size, value.flat[:: value.size // SAMPLED + 1].tobytes()
    return None


def _reachable(call: Any) -> list[Any]:
    found, level = {id(call): call}, [call]
    for _ in range(DEPTH):
        nearest = (each for value in level for each in _references(value) if id(each) not in found)
        level = list({id(each): each for each in itertools.islice(nearest, MOST_OBJECTS)}.values())
        found |= {id(each): each for each in level}
    return [each for each in found.values() if not isinstance(each, int | float | str | bytes)]


def _references(value: Any) -> Iterator[Any]:
    if isinstance(value, types.FunctionType):
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # not assigned yet
                yield cell.cell_contents
        yield from value.__defaults__ or ()
        names = value.__code__.co_names
        yield from (value.__globals__[name] for name in names if name in value.__globals__)
    elif isinstance(value, functools.partial):
        yield from (value.func, *value.args, *value.keywords.values())
    elif isinstance(value, types.MethodType):
        yield from (value.__self__, value.__func__)
    elif isinstance(value, types.BuiltinMethodType):
        yield value.__self__
    elif type(value) in (list, tuple, dict):
        yield from itertools.islice(value.values() if type(value) is dict else value, SAMPLED)
    elif not isinstance(value, type | types.ModuleType):
        with contextlib.suppress(AttributeError, TypeError):
            yield from itertools.islice(
                object.__getattribute__(value, "__dict__").values(), SAMPLED
            )


class Background:
    """Work that goes on after a call has returned, in Python threads or child processes.

    Make it before a point's first call, when whatever is running is not that point's work. Native
    threads are not looked at: an OpenMP or BLAS pool spins after its work is done.
    """

    def __init__(self) -> None:
        self._resting = {ident: _place(frame) for ident, frame in _other_frames().items()}
        self._children = set(child_processes(own_threads()))
        self._ignored: set[int] = set()
        # Seconds per call in a loop, where a producer works ahead of the calls and holds them back.
        self.pace = 0.0

    def left_over(self, call: Callable[[], object]) -> float | None:
        """Seconds of work that each call leaves behind, if a long loop would not wait for it."""
        if not _other_frames() and not child_processes(own_threads()):
            return None
        if self.settle() >= PATIENCE:
            self._ignored = set(_other_frames())
        self._children |= set(child_processes(own_threads()))  # a pool that the first call started
        single = None
        for count in BURSTS:
            threads, cpu, start = threading.active_count(), time.thread_time(), time.perf_counter()
            for _ in range(count):
                call()
            looped, cpu = time.perf_counter() - start, time.thread_time() - cpu
            started_one = threading.active_count() > threads or bool(self._new_children())
            backlog = self.settle()
            single = single or backlog / count
            # A thread or process for each call has no queue that could hold the loop back.
            if started_one and threading.active_count() <= threads and backlog > looped / count:
                return backlog
            if backlog < looped and looped > (LONG_BURST if count >= FULL_QUEUE else LONG_CALLS):
                self.pace = looped / count * (cpu < looped / 2 or backlog > LONG_BURST / 4)
                return None
            if backlog > LONG_BACKLOG and count > 1:
                break
        return single if looped < backlog < PATIENCE * count else None

    def settle(self) -> float:
        """Wait for the background to rest. Gives the time for which it was seen to work."""
        start = last_busy = time.perf_counter()
        cpu, quiet = self._cpu(), 0
        while quiet < 2 and last_busy - start < PATIENCE:
            time.sleep(LOOK_EVERY)
            # A thread that computes keeps the GIL, so it may be done before we get to look.
            before, cpu = cpu, self._cpu()
            quiet += 1
            if cpu - before > LOOK_EVERY / 2 or self._busy():
                last_busy, quiet = time.perf_counter(), 0
        return last_busy - start

    def _threads(self) -> list[threading.Thread]:
        left_out = {threading.get_ident(), *self._ignored}
        return [each for each in threading.enumerate() if each.ident not in left_out]

    def _cpu(self) -> float:
        paths = (f"/proc/self/task/{each.native_id}/schedstat" for each in self._threads())
        return sum(stat[0] for path in paths if (stat := read_schedstat(path))) / 1e9

    def _busy(self) -> bool:
        frames = _other_frames()
        for thread in self._threads():
            frame = frames.get(thread.ident or 0)
            if (
                frame
                and not _waits(frame)
                and _place(frame) != self._resting.get(thread.ident or 0)
            ):
                return True
            if _run_state(f"self/task/{thread.native_id}") == b"R":
                return True
        return bool(self._new_children()) or any(_run_state(pid) == b"R" for pid in self._children)

    def _new_children(self) -> list[str]:
        new = set(child_processes(own_threads())) - self._children
        return [pid for pid in new if _run_state(pid) not in (b"Z", None)]


def left_on_ranks(call: Callable[[], object], team: Alone) -> float | None:
    """The same for a collective whose handle was dropped, which a barrier has to wait for."""
    assert team.barrier

    def timed(step: Callable[[], object]) -> int:
        start = time.perf_counter_ns()
        step()
        return time.perf_counter_ns() - start

    rows: list[tuple[float, float, float]] = []
    for _ in range(RANK_PROBES):
        team.barrier()
        empty, own, after = timed(team.barrier), timed(call), timed(team.barrier)
        # The last rank to arrive waits for no other, so the shortest barrier shows the work left.
        empty, own, negated = team.slowest([empty, own, -after])
        rows.append((empty, own, -negated))
    barrier, call_time = (statistics.median(row[at] for row in rows) for at in (0, 1))
    left = min(row[2] for row in rows) - barrier
    return left / 1e9 if left > max(call_time, barrier) else None


def _other_frames() -> dict[int, FrameType]:
    frames = sys._current_frames()
    others = (each.ident for each in threading.enumerate() if each.ident != threading.get_ident())
    return {ident: frames[ident] for ident in others if ident in frames}


def _place(frame: FrameType) -> Place:
    return frame.f_code, frame.f_lineno


def _waits(frame: FrameType) -> bool:
    code = frame.f_code
    standard = code.co_filename.startswith(os.path.dirname(threading.__file__))
    return standard and (
        code.co_filename.endswith(_WAITING_FILES) or code.co_name in _WAITING_FUNCTIONS
    )


def _run_state(task: str) -> bytes | None:
    try:
        return read_small(f"/proc/{task}/stat").rpartition(b")")[2].split()[0]
    except (OSError, IndexError):
        return None
