"""Observes, between samples, whose time a sample was and why a slow one was slow.

Nothing here runs inside a timed call but the collector's callback. Times are nanoseconds.
"""

import contextlib
import resource
import threading
import time

from ..inspectors.listeners import Collections
from ..inspectors.records import Cause
from .interference import Scheduler, read_small

# A sample that was off its core for less than this is not looked into. Another process takes a
# core for a millisecond or more, and asking the scheduler costs some microseconds a thread.
NOTABLE = 200_000
WAKE_UP = 100_000  # an idle core can take this long to start a thread, which is the code's own cost
EXPLAINS = 0.5  # of a slow sample's excess, that a cause must account for
LEAST_IO = 4096  # bytes read; our own looks at /proc come to less
FOLLOWED = 2  # samples after a slow one; if they all read or write too, that was not its cause


_collections = Collections()


class Blind:
    """Observes nothing, for a timer on a clock of its own."""

    serial = False

    def begin(self) -> None:
        """A visit starts."""

    def lap(self, start: int, end: int) -> int:
        """How much of the stretch that has just been timed went to other processes."""
        return 0

    def cause(self, excess: int) -> Cause | None:
        """Why that stretch took this much longer than usual."""
        return None

    def end(self) -> int:
        """A visit ends. Gives the wait for a core that `lap` could not take out."""
        return 0


class Observer(Blind):
    """`serial` says that all the work is this process's own, so that a wait for a core delays it.

    A GPU or another rank works on while we wait, so there a wait is reported and not taken out.
    """

    def __init__(self, scheduler: Scheduler, serial: bool, waits: bool = False) -> None:
        self._scheduler, self.serial, self._waits = scheduler, serial, waits
        self._usual_io = False  # whether samples read or write without being slow
        _collections.open()

    def begin(self) -> None:
        self._scheduler.find_tasks()
        self._first = self._totals = self._scheduler.totals()
        self._seen_waiting = self._first.waiting
        self._switches, self._io = _switches(), _io()
        self._followed, self._to_follow = self._io, 0
        self._lost = self._blocked = self._usually_blocked = self._collecting = 0
        self._asked_why, self._collected = False, _collections.total
        self._cpu, self._lapped = time.process_time_ns(), time.perf_counter_ns()

    def lap(self, start: int, end: int) -> int:
        cpu, collected, gap = time.process_time_ns(), _collections.total, start - self._lapped
        # Time in which none of our threads ran. It includes the gap since the last lap.
        off_core = end - self._lapped - (cpu - self._cpu)
        self._collecting, self._usually_blocked = collected - self._collected, self._blocked
        self._cpu, self._lapped, self._collected, self._blocked = cpu, end, collected, 0
        if self._to_follow:
            self._follow_io()
        if off_core < NOTABLE:
            return 0
        taken = self._taken_by_others(off_core)
        self._blocked = off_core - taken
        lost = max(0, taken - gap) if self.serial else 0
        self._lost += taken if self.serial else 0
        return min(lost, end - start)

    def _follow_io(self) -> None:
        before, self._followed = self._followed, _io()
        again = _did_io(before, self._followed)
        self._to_follow = self._to_follow - 1 if again else 0
        self._usual_io = again and not self._to_follow

    def _taken_by_others(self, off_core: int) -> int:
        if not self._scheduler.available:
            (yielded, preempted), self._switches = self._switches, _switches()
            return off_core * (yielded == self._switches[0] and preempted < self._switches[1])
        before, self._totals = self._totals, self._scheduler.totals()
        change = self._totals - before
        if change.turns == 0:  # the kernel never took the core away, so the hypervisor did
            return off_core
        if change.waiting < WAKE_UP * change.turns:
            return 0
        return max(0, min(change.waiting, off_core - change.children_cpu))

    def cause(self, excess: int) -> Cause | None:
        if self._collecting >= EXPLAINS * excess:
            return "gc"
        if excess < NOTABLE:
            return None
        before, self._io, self._asked_why = self._io, _io(), True
        if not self._usual_io and _did_io(before, self._io):
            self._followed, self._to_follow = self._io, self._to_follow or FOLLOWED
            return "io"
        # Threads that work side by side leave no idle time for `lap` to notice a wait by.
        waiting = self._scheduler.totals().waiting - self._lost
        waited, self._seen_waiting = waiting - self._seen_waiting, waiting
        if waited >= EXPLAINS * excess:
            return None
        alone = self.serial and not self._waits and threading.active_count() == 1
        if alone and self._blocked - self._usually_blocked >= EXPLAINS * excess:
            return "sleep"
        return "unknown" if self._scheduler.available else None

    def end(self) -> int:
        if not self._asked_why:
            self._usual_io = _did_io(self._io, _io())
        return max(0, (self._scheduler.totals() - self._first).waiting - self._lost)


def _switches() -> tuple[int, int]:
    """The times that this thread gave up its core, and that it was made to."""
    usage = resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF))
    return usage.ru_nvcsw, usage.ru_nivcsw


def _io() -> tuple[int, int]:
    """Bytes that this thread has written and read, on a socket too unless by `send` or `recv`."""
    with contextlib.suppress(OSError, ValueError, IndexError):
        words = read_small("/proc/thread-self/io").split()
        return int(words[3]), int(words[1])
    return 0, 0


def _did_io(before: tuple[int, int], after: tuple[int, int]) -> bool:
    return after[0] > before[0] or after[1] - before[1] > LEAST_IO
