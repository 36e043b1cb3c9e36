"""Samples the running line on a timer, for code that a tracer would slow too much.

A Python signal handler runs only at the interpreter's next check point, which in a tight loop is
always the same line. `faulthandler` writes the stack from the C handler, at the very instruction.
But it crashes Python 3.11 if the signal comes just as C code enters a Python function. So it serves
only code that calls none, and code that does has check points enough for a Python handler.
"""

import codecs
import contextlib
import faulthandler
import functools
import re
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType, MethodType
from typing import Any

from .ownership import Ownership
from .sites import Site
from .tracer import hide_from_dynamo, waits_for_a_core

SHORTEST_INTERVAL = 137e-6  # seconds; an odd length, so that no loop is in step with it
INTERVAL_PER_DUMP = 8  # writing a deep stack takes a while, and must not crowd out the call
HANDLER_INTERVAL = 313e-6
PROLOGUE = 8  # bytes of a function's code
_FRAME = re.compile(r'^  File "(.*)", line (\d+|\?+) in (.*)$', re.MULTILINE)
# Wall time is what a call costs. The second counts CPU time alone, at the kernel's tick.
_TIMERS = ((signal.SIGALRM, signal.ITIMER_REAL), (signal.SIGPROF, signal.ITIMER_PROF))


def free_timer() -> tuple[int, int] | None:
    """A signal and its timer that the user's code does not use."""
    for number, timer in _TIMERS:
        if signal.getsignal(number) == signal.SIG_DFL and not signal.getitimer(timer)[0]:
            return number, timer
    return None


def sampled_call(call: Callable[[], object], count: int) -> None:
    """Only a stack that passes through here is a sample of the call."""
    for _ in range(count):
        call()


def without_c(call: Callable[..., Any]) -> Callable[[], object] | None:
    """The same call, as one that Python makes without passing through C. None if there is none."""
    function, named = call, {}
    if isinstance(call, functools.partial) and not call.args:
        function, named = call.func, call.keywords
    if not isinstance(function, FunctionType | MethodType):
        return None
    arguments = ", ".join(f"{name}=given[{name!r}]" for name in named)
    with contextlib.suppress(SyntaxError):  # a name that only ** can pass
        direct: Callable[[], object] = eval(
            f"lambda: f({arguments})", {"f": function, "given": named}
        )
        return direct
    return None


@contextlib.contextmanager
def at_check_points(root: Site, ownership: Ownership, timer: tuple[int, int]) -> Iterator[None]:
    """Adds to the `time` of a site that since the last sample, as native code delays a handler."""
    stacks, clock, top = Counter[Any](), time.perf_counter_ns, sampled_call.__code__
    since, running = 0, True

    def sample(number: int, frame: FrameType | None) -> None:
        nonlocal since
        took, frames = clock() - since, []
        if frame and frame.f_lineno == frame.f_code.co_firstlineno and frame.f_lasti < PROLOGUE:
            frame = frame.f_back  # it has only just been entered, so the time was its caller's
        while frame and frame.f_code is not top:
            frames.append((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
            frame = frame.f_back
        if frame:
            key = tuple(frames)
            stacks[key] = stacks.get(key, 0) + took - lost(took)
        since = clock()
        signal.setitimer(timer[1], HANDLER_INTERVAL * running)

    hide_from_dynamo(sample)
    with waits_for_a_core() as lost:
        signal.signal(timer[0], sample)
        since = clock()
        signal.setitimer(timer[1], HANDLER_INTERVAL)
        try:
            yield
        finally:
            running = False
            signal.setitimer(timer[1], 0)
            signal.signal(timer[0], signal.SIG_DFL)
    for frames, took in stacks.items():
        root.find(list(reversed(frames)), ownership).time += took


@contextlib.contextmanager
def at_instructions(root: Site, ownership: Ownership, timer: tuple[int, int]) -> Iterator[None]:
    """Adds one to the `time` of a site for each sample that finds it running."""
    with tempfile.TemporaryFile() as file:
        start = time.perf_counter()
        faulthandler.dump_traceback(file, all_threads=False)
        own_frames = max(1, file.seek(0, 1) // 80)
        per_frame = (time.perf_counter() - start) / own_frames
        # The user's frames are known from the tracer, and a library adds a few to each.
        depth = own_frames + 4 * max(site.depth for site in root.walk())
        interval = max(SHORTEST_INTERVAL, min(INTERVAL_PER_DUMP * per_frame * depth, 2e-3))
        faulthandler.register(timer[0], file, all_threads=False)
        signal.setitimer(timer[1], interval, interval)
        try:
            yield
        finally:
            signal.setitimer(timer[1], 0)
            faulthandler.unregister(timer[0])
        file.seek(0)
        stacks = Counter(file.read().decode("ascii", "replace").split("Stack (")[1:])
    for stack, count in stacks.items():
        frames = [
            (_unescaped(file), int(line) if line.isdigit() else 0, _unescaped(function))
            for file, line, function in reversed(_FRAME.findall(stack))
        ]
        names = [function for _, _, function in frames]
        if sampled_call.__name__ in names:
            root.find(frames[names.index(sampled_call.__name__) :], ownership).time += count
        elif stack.rstrip().endswith("..."):  # only the innermost hundred frames are written
            root.find(frames, ownership).time += count


def _unescaped(text: str) -> str:
    return codecs.decode(text, "unicode_escape") if "\\" in text else text
