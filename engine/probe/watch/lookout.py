"""Tells costtui where a job is, also when the job itself can no longer tell.

A thread of ours looks for a request once a second. If native code holds the GIL, it cannot answer.
costtui then sends a signal to that thread alone, on which faulthandler writes the stacks from C.
No thread of the script's is interrupted either way.
"""

import _thread
import faulthandler
import fcntl
import json
import os
import resource
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ..handlers import despite, raise_if_theirs
from ..inspectors.sampler import start_quiet_thread
from ..inspectors.user_code import UserCode, lines_of
from . import marks

if TYPE_CHECKING:
    from .log import MarkLog

LOOK_EVERY = 1.0  # seconds
HIGH_DESCRIPTOR = 900  # the script's own files get the numbers that they would without us
SIGNAL = getattr(signal, "SIGRTMAX", 0) - 5  # Java and Valgrind take the highest ones


class Lookout:
    """NAME.lookout says how to reach it. It answers in NAME.stack, or else in NAME.dump."""

    def __init__(self, log: "MarkLog", stem: Path) -> None:
        self._log, self._stem, self._answered = log, stem, ""
        self._wanted, self._alive = _thread.allocate_lock(), _thread.allocate_lock()
        self._descriptor: int | None = None
        self.is_posted = self._is_registered = False

    def start(self) -> None:
        self.is_posted = True
        if self._alive.acquire(blocking=False):
            self._wanted.acquire(blocking=False)
            with despite(OSError, ValueError, RuntimeError):
                self._open_dump()
            try:
                start_quiet_thread(self._look)
            except RuntimeError as error:  # there may be no more threads
                raise_if_theirs(error)
                self._alive.release()

    def _open_dump(self) -> None:
        if self._descriptor is None and SIGNAL > 0 and signal.getsignal(SIGNAL) == signal.SIG_DFL:
            least = min(HIGH_DESCRIPTOR, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 1)
            with open(self._stem.with_suffix(marks.DUMP_SUFFIX), "ab") as file:
                self._descriptor = fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, least)

    def before_fork(self) -> None:
        """Python warns of a fork among threads, and ours must not be the reason."""
        if sys.version_info >= (3, 12) and len(sys._current_frames()) <= 2:
            self.stop()

    def stop(self) -> None:
        if self._wanted.locked() and self._alive.locked():
            self.is_posted = False
            self._wanted.release()
            if self._alive.acquire(timeout=LOOK_EVERY):
                self._alive.release()

    def _look(self) -> None:
        try:
            if self._descriptor is not None:
                self._register(self._descriptor)
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [SIGNAL])
            self._write(marks.LOOKOUT_SUFFIX, self._address())
            while not self._wanted.acquire(timeout=LOOK_EVERY) and self._log.inside != marks.OFF:
                self._answer()
            self._wanted.release()
        except Exception:  # the folder has gone
            pass
        finally:
            self._alive.release()

    def _register(self, descriptor: int) -> None:
        """faulthandler gives the calling thread a small stack for signals. On the main thread,
        Python's own handlers would use it too, and a burst of signals would overflow it."""
        if not self._is_registered:
            self._is_registered = True
            faulthandler.register(SIGNAL, descriptor, all_threads=True)

    def _address(self) -> marks.Address:
        rank, user = os.environ.get("RANK", ""), UserCode()
        known = int(rank) if rank.isdigit() else None
        own = os.getpid(), _thread.get_native_id(), self._log.thread
        return marks.Address(*own, self._descriptor, SIGNAL, known, user.others)

    def _answer(self) -> None:
        asked = self._stem.with_name(marks.STACKS_FILE)
        if os.access(asked, os.F_OK) and (request := asked.read_text()) != self._answered:
            self._answered = request
            lines = [*lines_of(sys._current_frames().get(self._log.thread))]
            self._write(marks.STACK_SUFFIX, [request, self._log.inside, lines])

    def _write(self, suffix: str, value: object) -> None:
        (draft := self._stem.with_suffix(".draft")).write_text(json.dumps(value))
        draft.replace(self._stem.with_suffix(suffix))
