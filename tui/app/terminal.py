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

CHUNK = 1024  # bytes for each write, so that a slow link is seen to make progress
DRAIN_SECONDS = 1.0  # without progress, before the rest of the output is given up at exit
_RESTORE = (
    "\x18\x1b[0m\x1b[?1000l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[?2048l\x1b[?7h\x1b[?1049l\x1b[?25h"
)


def _reopen(descriptor: int) -> int:
    """A non-blocking descriptor of our own: setting that on a copy would affect the shell too."""
    try:
        return os.open(os.ttyname(descriptor), os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
    except OSError:  # another user's terminal, as after su
        return os.dup(descriptor)


class Outlet:
    """Output that never blocks its caller. `gone` is set when the other end has hung up."""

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
                    select.select([], [self._descriptor], [], 0.2)  # a flush wakes nobody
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


class Terminal(LinuxDriver):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.outlet = self._open()

    def _open(self) -> Outlet:
        assert self._file is not None
        return Outlet(self._file.fileno(), self._file.encoding)

    def start_application_mode(self) -> None:
        if self.outlet.closed:  # by a suspension
            self.outlet = self._open()
        super().start_application_mode()  # type: ignore[no-untyped-call]

    def write(self, data: str) -> None:
        self.outlet.write(data)

    def close(self) -> None:
        super().close()
        self.outlet.close()

    def _sigcont_application(self, *_: object) -> None:
        """A hang-up brings a SIGCONT too, which must not start a second input thread."""
        if self._must_signal_resume:
            super()._sigcont_application()

    def _enable_mouse_support(self) -> None:
        """Clicks and the wheel only: a report of every movement would flood a slow link."""
        self.write("\x1b[?1000h\x1b[?1006h")

    def run_input_thread(self) -> None:
        parser = XTermParser()
        decode = codecs.getincrementaldecoder("utf-8")("ignore").decode
        while not self.exit_event.is_set():
            text = ""
            if select.select([self.fileno], [], [], 0.1)[0]:
                try:
                    data = os.read(self.fileno, 4096)
                except BlockingIOError:
                    continue
                except OSError:
                    data = b""
                if not data:
                    self.outlet.gone.set()
                    return
                text = decode(data)
            try:
                messages = [*(parser.feed(text) if text else ()), *parser.tick()]
            except Exception:  # the parser raises on some malformed sequences, and is then spent
                parser, messages = XTermParser(), []
            for message in messages:
                self.process_message(message)
