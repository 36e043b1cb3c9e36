"""Collects what the user's code prints, without letting a print in a loop flood the session."""

import os
import re
import select
import threading
import time
from collections.abc import Callable
from typing import IO

from ...session.events import Printed
from ..recorder import Recorder

BURST = 500  # lines kept at once
LINES_PER_SECOND = 5  # kept after that
MAX_LINE = 1000
TAIL = 8192  # bytes kept to explain a crash
CATCH_UP = 0.2  # seconds that the reader gets to empty the pipe
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")  # a colour could hide a secret's name


class Log:
    """One allowance for the whole run, since a restarted worker prints the same again."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self.secrets = recorder, recorder.secrets
        self.whole = True  # no line has been left out
        self.rate: float = LINES_PER_SECOND  # a run of days lowers it
        self._allowance, self._refilled, self._dropped = float(BURST), time.monotonic(), 0

    def add(self, block: bytes) -> None:
        """`block` holds whole lines, without the last newline."""
        now = time.monotonic()
        self._allowance = min(BURST, self._allowance + (now - self._refilled) * self.rate)
        self._refilled = now
        kept = block.split(b"\n", int(self._allowance))[: int(self._allowance)]
        if kept:
            self.settle()
        for line in kept:
            shown = line.rstrip(b"\r").rpartition(b"\r")[2]  # a progress bar's last state
            text = _ESCAPE.sub("", shown[:TAIL].decode(errors="replace"))
            # It is cut after the masking, which would not know half of a secret.
            self._recorder.record(Printed(text=self.secrets.mask(text)[:MAX_LINE]))
        self._allowance -= len(kept)
        self._dropped += block.count(b"\n") + 1 - len(kept)
        self.whole = self.whole and not self._dropped

    def settle(self) -> None:
        if self._dropped:
            self._recorder.record(Printed(text=f"({self._dropped:,} lines left out)"))
            self._dropped = 0


class Output:
    def __init__(self, pipe: IO[bytes], log: Log, echo: Callable[[bytes], object] = len) -> None:
        """`echo` is given all of it, as it comes."""
        self._tail, self._pipe, self._muted, self._echo = b"", pipe, False, echo
        self._reading = threading.Lock()
        self._thread = threading.Thread(target=self._read, args=(log,), daemon=True)
        self._thread.start()

    def _read(self, log: Log) -> None:
        partial = b""
        with self._pipe:
            while (data := self._next()) is not None:
                self._tail = (self._tail + data)[-TAIL:]
                self._echo(data)
                lines, newline, partial = (partial[-TAIL:] + data).rpartition(b"\n")
                if newline:
                    log.add(lines)
        if partial:
            log.add(partial)
        log.settle()

    def _next(self) -> bytes | None:
        """None at the end."""
        self._is_readable(None)
        with self._reading:
            data = os.read(self._pipe.fileno(), 1 << 16)
            return None if not data else b"" if self._muted else data

    def _is_readable(self, milliseconds: int | None) -> bool:
        poll = select.poll()
        poll.register(self._pipe, select.POLLIN)
        return bool(poll.poll(milliseconds))

    def mute(self) -> None:
        """Keep what has been printed so far, and nothing after it."""
        deadline = time.monotonic() + CATCH_UP
        while not self._muted:
            with self._reading:
                try:
                    self._muted = not self._is_readable(0) or time.monotonic() > deadline
                except ValueError:  # the pipe has ended
                    return
            time.sleep(0.001)

    def finish(self) -> str:
        """The end of the output, once the worker has ended."""
        self._thread.join(timeout=1)
        return self._tail.decode(errors="replace")
