"""A Textual driver for a terminal that may stall, hang up or send anything.

Textual's own driver blocks the event loop when nobody reads its output, spins when its input ends,
and crashes on one byte that is not UTF-8.
"""

import codecs
import contextlib
import os
import select
import termios
import threading
import time
from collections import deque
from typing import Any

from textual._xterm_parser import XTermParser
from textual.drivers.linux_driver import LinuxDriver

MOST_BUSY = 0.06  # of a core, for analysing and painting; the engine thread needs some too
LEAST_GAP = 0.35  # seconds: digits that change any faster cannot be read
BYTES_PER_SECOND = 11_000  # with the burst, under 15 kB/s over any 10 s
BURST = 30_000  # about one repaint of a large terminal; also the most that can be owed
CHUNK = 1024  # bytes for each write, so that a slow link is seen to make progress
DRAIN_SECONDS = 1.0  # without progress, before the rest of the output is given up at exit
# Cancels a half-sent escape sequence, then undoes every mode that the driver has set.
_RESTORE = (
    "\x18\x1b[0m\x1b[?1002l\x1b[?1000l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[?2048l"
    "\x1b[?7h\x1b[?1049l\x1b[?25h"
)


def _reopen(descriptor: int) -> int:
    """A non-blocking descriptor of our own: setting that on a copy would affect the shell too."""
    try:
        return os.open(os.ttyname(descriptor), os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
    except OSError:  # another user's terminal, as after su
        return os.dup(descriptor)


class OutputQueue:
    """Writes from a thread, so as never to block. `gone` is set when the other end has hung up."""

    def __init__(self, descriptor: int, encoding: str) -> None:
        self.gone = threading.Event()
        self._descriptor = _reopen(descriptor)
        self._encoding = encoding
        self._chunks: deque[bytes] = deque()
        self._wake = threading.Condition()
        self._waiting_since: float | None = None
        self.closed = False
        self.sent = 0  # bytes
        threading.Thread(target=self._send, name="terminal-output", daemon=True).start()

    @property
    def stalled_for(self) -> float:
        """Seconds for which the terminal has taken none of the output that waits for it."""
        since = self._waiting_since
        return 0.0 if since is None else time.monotonic() - since

    @property
    def behind(self) -> bool:
        return self._waiting_since is not None

    def write(self, text: str) -> None:
        data = text.encode(self._encoding, "replace")
        with self._wake:
            if data and not self.gone.is_set():
                self.sent += len(data)
                self._chunks.extend(data[at : at + CHUNK] for at in range(0, len(data), CHUNK))
                self._waiting_since = self._waiting_since or time.monotonic()
                self._wake.notify_all()

    def close(self) -> None:
        """Sends what is left. A stalled terminal gets only what restores it, and counts as gone."""
        if not self._drained():
            with self._wake:
                self._chunks.clear()
                self._waiting_since = None
            self.write(_RESTORE)
            with contextlib.suppress(termios.error):
                termios.tcflush(self._descriptor, termios.TCOFLUSH)
            self._drained()
            self.gone.set()
        with self._wake:
            self.closed = True
            self._wake.notify_all()

    def _drained(self) -> bool:
        with self._wake:
            while self.behind and self.stalled_for < DRAIN_SECONDS:
                self._wake.wait(0.05)
            return not self.behind

    def _send(self) -> None:
        while True:
            with self._wake:
                self._wake.wait_for(lambda: self._chunks or self.closed)
                if not self._chunks:
                    break
                chunk = self._chunks.popleft()
            try:
                while chunk:
                    # With a timeout, since select does not return when tcflush makes room.
                    select.select([], [self._descriptor], [], 0.2)
                    with contextlib.suppress(BlockingIOError):
                        chunk = chunk[os.write(self._descriptor, chunk) :]
            except OSError:
                self.gone.set()
            with self._wake:
                if self.gone.is_set():
                    self._chunks.clear()
                self._waiting_since = time.monotonic() if self._chunks else None
                self._wake.notify_all()
        os.close(self._descriptor)


class RemoteDriver(LinuxDriver):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.output = self._open()

    def _open(self) -> OutputQueue:
        assert self._file is not None
        return OutputQueue(self._file.fileno(), self._file.encoding)

    def start_application_mode(self) -> None:
        if self.output.closed:  # the process was suspended, and is now resumed
            self.output = self._open()
        super().start_application_mode()  # type: ignore[no-untyped-call]

    def write(self, data: str) -> None:
        self.output.write(data)

    def close(self) -> None:
        super().close()
        self.output.close()

    def _sigcont_application(self, *_: object) -> None:
        """A hang-up brings a SIGCONT too, which must not start a second input thread."""
        if self._must_signal_resume:
            super()._sigcont_application()

    def _enable_mouse_support(self) -> None:
        """Clicks, drags and the wheel only: a report of every movement would flood a slow link."""
        self.write("\x1b[?1000h\x1b[?1002h\x1b[?1006h")

    def _disable_mouse_support(self) -> None:
        self.write("\x1b[?1002l\x1b[?1000l\x1b[?1006l")

    def run_input_thread(self) -> None:
        parser = XTermParser()
        decode = codecs.getincrementaldecoder("utf-8")("ignore").decode
        last_input = 0.0
        while not self.exit_event.is_set():
            # The parser knows a lone Esc only by the pause after it, so look often after any input.
            text, wait = "", 0.01 if time.monotonic() - last_input < 0.2 else 0.1
            if select.select([self.fileno], [], [], wait)[0]:
                last_input = time.monotonic()
                try:
                    data = os.read(self.fileno, 4096)
                except BlockingIOError:
                    continue
                except OSError:
                    data = b""
                if not data:
                    self.output.gone.set()
                    return
                text = decode(data)
            try:
                messages = [*(parser.feed(text) if text else ()), *parser.tick()]
            except Exception:  # some malformed sequences raise, and leave the parser unusable
                parser, messages = XTermParser(), []
            for message in messages:
                self.process_message(message)


class Pace:
    """How often a live screen may refresh, within a share of a core and of a slow link."""

    def __init__(self, now: float, sent: int) -> None:
        self._checked, self._sent = now, sent
        self._allowance = float(BURST)
        self._not_before, self._last_cost = now, 0.0

    def allows(self, now: float, sent: int) -> bool:
        """`sent` counts all bytes written to the terminal so far."""
        earned = (now - self._checked) * BYTES_PER_SECOND
        self._allowance = max(-BURST, min(BURST, self._allowance + earned - (sent - self._sent)))
        self._checked, self._sent = now, sent
        return self._allowance >= 0 and now >= self._not_before

    def refreshed(self, now: float, cost: float) -> None:
        """`cost` is CPU seconds. It takes two slow refreshes to delay the next, since a single
        one may have been slowed by an import.
        """
        self._not_before = now + max(min(cost, self._last_cost) * (1 / MOST_BUSY - 1), LEAST_GAP)
        self._last_cost = cost
