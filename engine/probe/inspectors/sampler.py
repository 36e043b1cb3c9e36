"""Samples the stack of one thread at random moments, for code that a tracer would slow too much.

How a sample is set off depends on whose process it is:

- In a job, a thread does it, since a signal would cut the job's system calls short. It needs the
  GIL, and so favours lines that let go of it every few microseconds.
- In a process of our own, a timer's signal does it, which has no such bias.

Either is heard only at the interpreter's next check point, which in a loop that calls nothing is
always on the same line. There `faulthandler` can write the stack from the signal's C handler, at
the very instruction. It crashes Python 3.11 if the signal comes just as C code enters a Python
function, so it is no good for other code.
"""

import _thread
import codecs
import contextlib
import faulthandler
import gc
import math
import random
import re
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from time import monotonic_ns, sleep
from types import FrameType

from .host import waits_for_a_core
from .user_code import Line, hide_from_dynamo, lines_of

# Mean intervals, in nanoseconds. They are random, so that no loop is in step with them.
THREAD_INTERVAL, TIMER_INTERVAL = 1_000_000, 313_000
LONGEST_INTERVAL = 10  # times the mean
# faulthandler's timer cannot be set anew for each sample, so it has an odd period, between these.
DUMP_INTERVALS = (137_000, 2_003_000)
MOST_DUMPED = 100  # frames; faulthandler leaves out those further from the innermost
INTERVAL_PER_DUMP = 8  # writing a deep stack takes a while, and must not crowd out the call
# Seconds that the sampling thread waits before it asks for the GIL. With Python's 5 ms, it would
# mostly get it from a line that lets it go, and that line would be billed for those before it.
SWITCH_INTERVAL = 2**-14
OBJECTS_IN_A_SAMPLE = 60
PROLOGUE = 8  # bytes of a function's code
_DUMPED_LINE = re.compile(r'^  File "(.*)", line (\d+|\?+) in (.*)$', re.MULTILINE)
# Wall time is what a call costs. The second counts CPU time alone, at the kernel's tick.
_TIMERS = ((signal.SIGALRM, signal.ITIMER_REAL), (signal.SIGPROF, signal.ITIMER_PROF))

Timer = tuple[int, int]  # a signal, and the interval timer that sends it


def free_timer() -> Timer | None:
    """One that the user's code does not use."""
    for number, timer in _TIMERS:
        if signal.getsignal(number) == signal.SIG_DFL and not signal.getitimer(timer)[0]:
            return number, timer
    return None


def start_quiet_thread(run: Callable[..., object], *arguments: object) -> None:
    """`threading` does not list it, and it inherits a mask, so that it takes no signal."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        _thread.start_new_thread(run, arguments)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class StackSampler:
    """`on_sample` is given a stack's lines, innermost first, and the nanoseconds it stands for."""

    def __init__(self, on_sample: Callable[[Iterable[Line], int], object]) -> None:
        self._on_sample = on_sample
        self._random = random.Random(0)  # the user's own generator must not move
        self._mean = self._due = 0
        self.running = False
        self._thread_alive = _thread.allocate_lock()
        self._switch = (0.0, 0.0)  # the usual interval, and ours as Python has rounded it

    def _plan_next(self, mean: int) -> float:
        """Gives the seconds until the next sample."""
        interval = math.ceil(mean * min(self._random.expovariate(1), LONGEST_INTERVAL)) + 1000
        self._mean, self._due = mean, monotonic_ns() + interval
        return interval / 1e9

    def _take(self, frame: FrameType | None, late: int) -> None:
        """Native code delays a sample, which then stands for the delay too."""
        self._on_sample(lines_of(frame), self._mean + max(0, late))

    def start_thread(
        self,
        end: int,
        most: int,
        wanted_since: Callable[[], int | None],
        failed: Callable[[], None],
    ) -> None:
        """Samples the calling thread until `stop`, `most` samples, or the monotonic time `end`.

        `wanted_since` gives None while no sample is wanted, and otherwise when that last changed.
        """
        if not self._thread_alive.acquire(blocking=False):
            return
        self.running = True
        start_quiet_thread(self._run_thread, _thread.get_ident(), end, most, wanted_since, failed)

    def _run_thread(
        self,
        thread: int,
        end: int,
        most: int,
        wanted_since: Callable[[], int | None],
        failed: Callable[[], None],
    ) -> None:
        usual = sys.getswitchinterval()
        sys.setswitchinterval(SWITCH_INTERVAL)
        self._switch = usual, sys.getswitchinterval()
        try:
            while self.running and most and monotonic_ns() < end:
                sleep(self._plan_next(THREAD_INTERVAL))
                if (since := wanted_since()) is not None and not _collection_is_near():
                    late, most = monotonic_ns() - max(self._due, since), most - 1
                    self._take(sys._current_frames().get(thread), late)
        except Exception:  # the user's code has replaced something that this uses
            failed()
        finally:
            self.stop()
            self._thread_alive.release()

    def stop(self, wait: bool = False) -> None:
        """Call it again later: the user's code may have saved our switch interval, to put back."""
        self.running = False
        if sys.getswitchinterval() == self._switch[1]:
            sys.setswitchinterval(self._switch[0])
        if wait and self._thread_alive.locked() and self._thread_alive.acquire(timeout=0.2):
            self._thread_alive.release()
            sleep(0.001)  # Python 3.12 warns of a fork while the thread is on its way out

    @contextlib.contextmanager
    def on_timer(self, timer: Timer) -> Iterator[None]:
        """Samples the main thread during the block, without its waits for a core."""

        def on_signal(number: int, frame: FrameType | None) -> None:
            late = monotonic_ns() - self._due
            if frame and frame.f_lineno == frame.f_code.co_firstlineno and frame.f_lasti < PROLOGUE:
                frame = frame.f_back  # it has only just been entered, so the time was its caller's
            self._take(frame, late - lost(late))
            signal.setitimer(timer[1], self._plan_next(TIMER_INTERVAL) * self.running)

        hide_from_dynamo(on_signal, with_callees=True)
        with waits_for_a_core() as lost:
            self.running = True
            signal.signal(timer[0], on_signal)
            signal.setitimer(timer[1], self._plan_next(TIMER_INTERVAL))
            try:
                yield
            finally:
                self.running = False
                signal.setitimer(timer[1], 0)
                signal.signal(timer[0], signal.SIG_DFL)

    @contextlib.contextmanager
    def at_instructions(self, timer: Timer, depth: int) -> Iterator[None]:
        """The same for code that enters no Python function. `depth` is that of the user's stack."""
        import tempfile  # slow to import, and a hooked process never comes here

        with tempfile.TemporaryFile() as file:
            start = monotonic_ns()
            faulthandler.dump_traceback(file, all_threads=False)
            took, own_depth = monotonic_ns() - start, len(list(lines_of(sys._getframe())))
            dump = took * (own_depth + 4 * depth) // own_depth  # libraries add a few to each frame
            interval = max(DUMP_INTERVALS[0], min(INTERVAL_PER_DUMP * dump, DUMP_INTERVALS[1]))
            dumps_start = file.seek(0, 1)
            faulthandler.register(timer[0], file, all_threads=False)
            signal.setitimer(timer[1], self._plan_next(interval // 2), interval / 1e9)
            try:
                yield
            finally:
                signal.setitimer(timer[1], 0)
                faulthandler.unregister(timer[0])
            file.seek(dumps_start)
            dumps = Counter(file.read().decode("ascii", "replace").split("Stack (")[1:])
        for text, count in dumps.items():
            lines = [
                (_unescaped(name), int(number) if number.isdigit() else 0, _unescaped(function))
                for name, number, function in _DUMPED_LINE.findall(text)
            ]
            self._on_sample(lines, count * interval)


def _collection_is_near() -> bool:
    """A sample makes a few objects. If they set off a collection, the user's finalisers would run
    on our thread, and Python 3.11 could deadlock in `_current_frames`."""
    return gc.isenabled() and 0 < gc.get_threshold()[0] < gc.get_count()[0] + OBJECTS_IN_A_SAMPLE


def _unescaped(text: str) -> str:
    return codecs.decode(text, "unicode_escape") if "\\" in text else text
