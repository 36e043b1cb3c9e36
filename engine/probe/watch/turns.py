"""Has a trial rest between its turns, so that another can have the machine.

It rests between two steps, with its device idle. It then rings costtui, which stops all of the
trial's processes, and waits to be granted more steps.
"""

import gc
import json
import os
import sys
import threading
from pathlib import Path
from time import monotonic_ns
from typing import TYPE_CHECKING

from ..inspectors import devices
from . import marks

if TYPE_CHECKING:
    from .log import MarkLog

# Nanoseconds after which it rests at any span, since the one that it has to count may not come.
CHECK_IN = 5 * 10**9


class Turnstile:
    def __init__(self, log: "MarkLog", stem: Path) -> None:
        self.rested = 0  # nanoseconds
        self._log, self._pipe = log, stem.with_suffix(marks.GRANT_SUFFIX)
        self._grant, self._left = marks.Grant(marks.OTHER, None, 1), 1
        self._counts, self._check_in = False, 0

    def facts(self) -> dict[str, int]:
        children = getattr(sys.modules.get("multiprocessing.process"), "_children", ())
        return {"producers": threading.active_count() - 1 + len(children)}

    def entered(self, kind: int, key: object) -> None:
        """A span of work."""
        if kind == self._grant.kind:
            self._counts = self._grant.key in (None, key)
            self._left -= self._counts and kind == marks.JITTED

    def before_call(self, key: int) -> None:
        """A step of jitted calls lasts until the next one starts."""
        if self._grant.kind == marks.JITTED and self._grant.key == key and self._left <= 0:
            self._rest(between_steps=True)

    def left(self, kind: int, outermost: bool, now: int) -> None:
        """A span of work."""
        if self._grant.kind == marks.OTHER:
            self._left -= outermost
            if outermost and self._left <= 0:
                self._rest(between_steps=False)
        elif kind == self._grant.kind != marks.JITTED and self._counts:
            self._left -= 1
            if self._left <= 0:
                self._rest(between_steps=True)
        if outermost and 0 < self._check_in < now:
            self._rest(between_steps=False)

    def _rest(self, between_steps: bool) -> None:
        """A window is never interrupted, so a turn lasts until it has closed."""
        log, look = self._log, self._log.inspection
        busy = look.window or (between_steps and look.anchor is not None)
        if busy or (log.device and log.device.capturing()):
            return
        was_running = log.is_running()
        log.wait_for_queue()
        began = log.mark(marks.RESTING, was_running, between_steps, max(0, self._left))
        if log.device:
            devices.drain()
        if not self._pipe.exists():
            os.mkfifo(self._pipe)
            # Collect what the hurried imports left behind now, rather than in a timed turn.
            if gc.isenabled():
                gc.collect()
        with open(self._pipe, "r+b", buffering=0) as pipe:  # so that neither end waits to open it
            log.flush()
            if log.inside == marks.OFF:
                return
            bell = os.open(self._pipe.with_name(marks.BELL), os.O_WRONLY | os.O_NONBLOCK)
            os.write(bell, b"!")
            os.close(bell)
            self._grant = marks.Grant(*json.loads(pipe.read(1024)))
        log.hear()
        log.results = log.results if self._grant.round is None else None
        exec(self._grant.first, {})
        now = log.mark(marks.RESUMED, *self._grant[3:6])
        self._left, self._counts, self._check_in = self._grant.passes, False, now + CHECK_IN
        self.rested += monotonic_ns() - began
