"""Short, rare closer looks: which lines the rest of a step is, and where it waits for a GPU."""

import _thread
import gc
import random
import signal
import sys
from time import monotonic_ns, sleep
from types import FrameType
from typing import TYPE_CHECKING, Any

from ..worker.lines.ownership import Ownership
from . import marks

if TYPE_CHECKING:
    from .log import MarkLog

FIRST_SPANS = 8  # before any window: imports and the first step are no part of a steady one
WINDOW_SPANS, WINDOW_SAMPLES = 400, 2000  # a window of sampling ends at either
LONGEST_WINDOW = 5 * 10**9  # ns
AGAIN_AFTER = 600 * 10**9  # ns
MEAN_INTERVAL = 1_000_000  # ns; intervals are random, so that no loop is in step with them
LONGEST_INTERVAL = 10 * MEAN_INTERVAL
# Seconds that the sampling thread waits before it asks for the GIL. With Python's 5 ms, it would
# mostly get it from a line that lets it go, and that line would be billed for those before it.
SWITCH_INTERVAL = 2**-14
OBJECTS_IN_A_SAMPLE = 60
COUNTED_UPDATES, COUNTED_SPANS = 3, 48  # counting waits slows Python, so it ends at either
LONGEST_COUNTED_GAP = 10**9  # ns in which no span ends, after which it ends too
_WAITS = frozenset({"item", "cpu", "tolist", "nonzero", "_cuda_synchronize"})
_REST = frozenset({marks.OTHER, marks.NAMED})


class Windows:
    """A thread takes the samples. A timer's signal would cut the script's system calls short."""

    def __init__(self, log: "MarkLog") -> None:
        self.compiles = False  # torch.compile is in use, and must not meet a profile function
        self._log, self._ownership = log, Ownership()
        self._random = random.Random(0)  # the script's own generator must not move
        self._spans = self._until = self._due = 0
        self._open = False
        self._switch = (0.0, 0.0)  # the usual interval, and ours as Python has rounded it
        self._thread_alive = _thread.allocate_lock()
        self._counting: list[int] | None = None  # the updates and spans that are left
        self._count_until = 0

    def advance(self, now: int, left: int, on_device: bool) -> None:
        """An outermost span of the kind `left` has ended."""
        self._spans += 1
        if self._open and (self._spans >= self._until or not self._thread_alive.locked()):
            self._open = False
        elif not self._open and self._spans >= FIRST_SPANS and now >= self._due:
            self._due = now + AGAIN_AFTER
            self._start_sampling(now)
        elif not self._open:
            self._restore_switch()  # the script may have saved ours, and put it back since
        self._count_until = now + LONGEST_COUNTED_GAP
        if self._counting:
            self._counting[0] -= left == marks.OPTIMIZER
            self._counting[1] -= 1
            if min(self._counting) <= 0:
                self.stop_counting()
        elif self._spans == FIRST_SPANS and on_device and not (self.compiles or sys.getprofile()):
            self._counting = [COUNTED_UPDATES, COUNTED_SPANS]
            self._log.note(marks.COUNTING, True)
            sys.setprofile(self._on_call)

    def _start_sampling(self, now: int) -> None:
        if not self._thread_alive.acquire(blocking=False):
            return
        self._open, self._until = True, self._spans + WINDOW_SPANS
        # The thread inherits this mask, so that it takes none of the script's signals.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            _thread.start_new_thread(self._sample, (_thread.get_ident(), now + LONGEST_WINDOW))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def _sample(self, thread: int, end: int) -> None:
        """A native call that holds the GIL delays a sample, which then stands for the delay too."""
        log, usual, samples = self._log, sys.getswitchinterval(), 0
        sys.setswitchinterval(SWITCH_INTERVAL)
        self._switch = usual, sys.getswitchinterval()
        try:
            while self._open and samples < WINDOW_SAMPLES and monotonic_ns() < end:
                interval = min(self._random.expovariate(1 / MEAN_INTERVAL), LONGEST_INTERVAL)
                due = monotonic_ns() + int(interval)
                sleep(interval / 1e9)
                if log.inside in _REST and not _collection_is_near():
                    late, samples = monotonic_ns() - max(due, log.marked_at), samples + 1
                    if place := self._own(sys._current_frames().get(thread)):
                        log.note(marks.LINE, *place, MEAN_INTERVAL + max(0, late))
        except Exception:  # the script has replaced something that this uses
            log.note(marks.REMARK, "Lines could not be sampled.")
        finally:
            self._restore_switch()
            self._thread_alive.release()

    def _restore_switch(self) -> None:
        usual, ours = self._switch
        if sys.getswitchinterval() == ours:
            sys.setswitchinterval(usual)

    def _on_call(self, frame: FrameType, event: str, function: Any) -> None:
        if not self._counting or monotonic_ns() > self._count_until:
            self.stop_counting()
        elif event == "c_call" and getattr(function, "__name__", None) in _WAITS:
            synchronises = function.__name__ == "_cuda_synchronize"
            if getattr(getattr(function, "__self__", None), "is_cuda", synchronises):
                self._log.note(marks.SYNC, *(self._own(frame) or ("", 0))[:2])

    def _own(self, frame: FrameType | None) -> tuple[str, int, str] | None:
        while frame:
            code = frame.f_code
            if code.co_filename in self._ownership:
                return code.co_filename, frame.f_lineno or code.co_firstlineno, code.co_name
            frame = frame.f_back
        return None

    def stop_counting(self) -> None:
        if self._counting:
            self._counting = None
            self._log.note(marks.COUNTING, False)
        if sys.getprofile() == self._on_call:
            sys.setprofile(None)

    def close(self) -> None:
        """Also before a fork, so that the child inherits nothing of a window."""
        self.stop_counting()
        self._open = False
        if self._thread_alive.locked() and self._thread_alive.acquire(timeout=0.2):
            self._thread_alive.release()
            sleep(0.001)  # Python 3.12 warns of a fork while the thread is on its way out


def _collection_is_near() -> bool:
    """A sample makes a few objects. If they set off a collection, the script's finalisers would run
    on our thread, and Python 3.11 could deadlock in `_current_frames`."""
    return gc.isenabled() and 0 < gc.get_threshold()[0] < gc.get_count()[0] + OBJECTS_IN_A_SAMPLE
