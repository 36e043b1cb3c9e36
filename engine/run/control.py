"""Pausing and stopping a run from other threads."""

import threading
from collections.abc import Callable
from typing import Protocol

from ..session.events import Status

TIME_LIMIT = "reached the time limit"
HUNG, HUNG_SECONDS = 20, 1.0  # times as long as a turn should take, and at least this long


class Halted(Exception):
    """Unwinds the engine thread to the end of the run."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status, self.reason = status, reason


class GoOn(Protocol):
    def __call__(self, doing: str | None = None, done: float = 0.0) -> bool:
        """Records progress, and says whether there is time left. It waits during a pause, and
        raises Halted after a stop. `doing` replaces the round's own words, and `done` is how much
        of the round has been carried out."""


class Control:
    def __init__(self) -> None:
        self._halt: Halted | None = None
        self._going = threading.Event()
        self._going.set()
        self.inspect = threading.Event()  # a user has asked a job for that
        # Whether a call that is still in flight must be cut off. The scheduler sets this.
        self.overdue: Callable[[], bool] = lambda: False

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
        if self.overdue():
            raise Halted("complete", TIME_LIMIT)

    def wait_while_paused(self) -> None:
        while not self._going.wait(0.05):
            self.check()
