"""Passes a signal on to a job, unless the job has had it already.

Ctrl+C and `timeout` signal a whole process group, and Slurm may signal every process, or only the
one that it started. costtui cannot tell these apart by itself. So it keeps two bystanders, one in
its own group and one outside it, and asks what they have heard.
"""

import contextlib
import os
import queue
import select
import signal
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from ..helpers import PYTHON

# These cannot be caught, or the kernel sends them for something that costtui itself has done.
_OUR_OWN = "KILL STOP CHLD SEGV BUS FPE ILL TRAP SYS PIPE XFSZ TTIN TTOU"
PASSED_ON = frozenset(signal.valid_signals()) - {
    signal.Signals[f"SIG{n}"] for n in _OUR_OWN.split()
}
# By default these do not end a process.
HARMLESS = frozenset({signal.SIGCONT, signal.SIGTSTP, signal.SIGURG, signal.SIGWINCH})
# As `nohup` and a shell's `&` leave some. A job inherits that, also once we have our own handlers.
IGNORED = frozenset(each for each in PASSED_ON if signal.getsignal(each) == signal.SIG_IGN)

SENDING = 0.1  # seconds that a sender gets to work through its list of processes
MEMORY = 2.0  # seconds after which what a bystander heard was not the signal that we have
_BYSTANDER = f"""\
import os, signal, time
heard = {{}}
for number in {sorted(map(int, PASSED_ON))}:
    signal.signal(number, lambda number, frame: heard.update({{number: time.monotonic()}}))
signal.pthread_sigmask(signal.SIG_SETMASK, ())
while os.read(0, 1):
    os.write(1, bytes([0, *(n for n in [*heard] if time.monotonic() - heard.pop(n) < {MEMORY})]))
"""


@contextlib.contextmanager
def handling(numbers: frozenset[int], handler: Callable[[int], object]) -> Iterator[None]:
    before = {each: signal.signal(each, lambda number, _: handler(number)) for each in numbers}
    try:
        yield
    finally:
        for number, usual in before.items():
            signal.signal(number, usual)


class Relay:
    def __init__(self) -> None:
        self._received: queue.SimpleQueue[int] = queue.SimpleQueue()
        self.seen: set[int] = set()

    def pass_on(self, number: int) -> None:
        """Safe in a signal handler. One that comes before the job has started waits for it."""
        self.seen.add(number)
        self._received.put(number)

    def start(self, pid: int, argv: Sequence[str], running: Callable[[], bool]) -> None:
        inside, outside = _Bystander(argv, apart=False), _Bystander(argv, apart=True)
        threading.Thread(
            target=self._serve, args=(pid, inside, outside, running), name="signals", daemon=True
        ).start()

    def _serve(
        self, pid: int, inside: "_Bystander", outside: "_Bystander", running: Callable[[], bool]
    ) -> None:
        with contextlib.closing(inside), contextlib.closing(outside):
            while running():
                try:
                    received = Counter([self._received.get(timeout=0.25)])
                except queue.Empty:
                    continue
                time.sleep(SENDING)
                while not self._received.empty():
                    received[self._received.get()] += 1
                to_group, to_all = inside.heard(received), outside.heard(received)
                for number, times in received.items():
                    with contextlib.suppress(OSError):
                        if not running() or number in to_all:
                            continue
                        if number not in to_group:
                            for _ in range(times):
                                os.kill(pid, number)
                        elif (group := os.getpgid(pid)) != os.getpgrp():
                            os.killpg(group, number)


class _Bystander:
    def __init__(self, argv: Sequence[str], apart: bool) -> None:
        """Its command line ends like the job's, so that `pkill -f` finds both or neither."""
        self._heard: dict[int, float] = {}
        before = signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON)  # until it has its handlers
        try:
            self._process = subprocess.Popen(
                [*PYTHON, _BYSTANDER, *argv],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                cwd="/",
                start_new_session=apart,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def heard(self, numbers: Counter[int]) -> set[int]:
        """Those of them that it has had too. It may have had others a moment before we do."""
        asking, answering = self._process.stdin, self._process.stdout
        assert asking and answering
        with contextlib.suppress(OSError):  # it has been killed
            asking.write(b"?")
            if select.select([answering], [], [], MEMORY)[0]:
                self._heard |= dict.fromkeys(answering.read(4096), time.monotonic())
        since = time.monotonic() - MEMORY
        return {number for number in numbers if self._heard.pop(number, since) > since}

    def close(self) -> None:
        with self._process:
            self._process.kill()
