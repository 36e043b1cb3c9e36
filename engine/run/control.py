"""Pausing and stopping a run from other threads, and the clock that its time limit runs on."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from ..session.events import Status


class Halted(Exception):
    """Unwinds the engine thread to the end of the run."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status, self.reason = status, reason


class Control:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._halt: Halted | None = None
        self._going = threading.Event()
        self._going.set()
        self._origin = clock()
        self._frozen: float | None = None
        self.limit: float | None = None  # of `elapsed`; a call still in flight then is cut off

    @property
    def paused(self) -> bool:
        return not self._going.is_set()

    def pause(self, paused: bool) -> None:
        if paused and self._halt is None:
            self._going.clear()
        else:
            self._going.set()

    def halt(self, status: Status, reason: str) -> None:
        """Safe in a signal handler: it takes no lock. The first reason stands."""
        self._halt = self._halt or Halted(status, reason)

    def check(self) -> None:
        if self._halt:
            raise self._halt
        if self.limit is not None and self.elapsed > self.limit:
            raise Halted("complete", "reached the time limit")

    def wait_while_paused(self) -> None:
        with self.off_the_clock():
            while not self._going.wait(0.05):
                self.check()

    @property
    def elapsed(self) -> float:
        return self._clock() - self._origin if self._frozen is None else self._frozen

    def start_clock(self, elapsed: float = 0.0) -> None:
        self._origin = self._clock() - elapsed

    @contextlib.contextmanager
    def off_the_clock(self) -> Iterator[None]:
        outer, self._frozen = self._frozen, self.elapsed
        try:
            yield
        finally:
            self.start_clock(self._frozen)
            self._frozen = outer
