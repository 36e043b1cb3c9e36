"""costtui on a real pty, with a terminal emulator at the other end."""

import contextlib
import fcntl
import os
import select
import struct
import subprocess
import sys
import termios
import time

import psutil
import pyte

# Makes the pty the controlling terminal, as sshd does, so that closing it sends SIGHUP.
_LOGIN = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
_NOT_INHERITED = ("COLUMNS", "LINES", "NO_COLOR", "COLORTERM", "LC_ALL", "COSTTUI_THEME")


class Pty:
    def __init__(self, *arguments, size=(80, 24), cwd=None, env=None, program=("-m", "costtui")):
        self.master, self.slave = os.openpty()
        self.screen = pyte.Screen(*size)
        self.output = bytearray()
        self._stream, self._fed = pyte.ByteStream(self.screen), 0
        self.resize(*size)
        self.modes_before = termios.tcgetattr(self.slave)
        inherited = {k: v for k, v in os.environ.items() if k not in _NOT_INHERITED}
        self.process = subprocess.Popen(
            [sys.executable, "-Sc", _LOGIN, sys.executable, *program, *map(str, arguments)],
            stdin=self.slave,
            cwd=cwd,
            env=inherited | {"TERM": "xterm-256color", "LANG": "C.UTF-8"} | (env or {}),
        )
        self.family = {psutil.Process(self.process.pid)}

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.note_family()
        for process in self.family:
            with contextlib.suppress(psutil.Error):
                process.kill()
        self.process.wait()
        self.hang_up()
        os.close(self.slave)

    def note_family(self):
        for process in list(self.family):
            with contextlib.suppress(psutil.Error):
                self.family.update(process.children(recursive=True))

    def survivors(self):
        def alive(process):
            try:
                return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return False

        deadline = time.monotonic() + 10
        while any(map(alive, self.family)) and time.monotonic() < deadline:
            time.sleep(0.05)
        return list(filter(alive, self.family))

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def send(self, keys):
        os.write(self.master, keys.encode() if isinstance(keys, str) else keys)

    def read(self, seconds):
        """Reads for that long, and returns the number of bytes."""
        before, deadline = len(self.output), time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if select.select([self.master], [], [], left)[0]:
                self.output += os.read(self.master, 1 << 16)
        return len(self.output) - before

    @property
    def text(self):
        self._stream.feed(bytes(self.output[self._fed :]))
        self._fed = len(self.output)
        return "\n".join(row.rstrip() for row in self.screen.display)

    def wait_for(self, text, seconds=60):
        deadline = time.monotonic() + seconds
        while text not in self.text:
            assert time.monotonic() < deadline, f"{text!r} never showed:\n{self.text}"
            assert self.read(0.05) or self.process.poll() is None, f"it exited:\n{self.text}"
        self.note_family()
        return self.text

    def stall(self):
        """Stops the terminal from taking output, as a full buffer on a dead link does."""
        termios.tcflow(self.slave, termios.TCOOFF)

    def recover(self):
        termios.tcflow(self.slave, termios.TCOON)

    def hang_up(self):
        if self.master is not None:
            os.close(self.master)
            self.master = None

    def exit_status(self, seconds=90):
        deadline = time.monotonic() + seconds
        while self.process.poll() is None:
            assert time.monotonic() < deadline, "it never exited"
            self.note_family()
            time.sleep(0.05) if self.master is None else self.read(0.05)
        if self.master is not None:
            self.read(0.05)
        return self.process.returncode

    @property
    def restored(self):
        """Echo and line editing are back, with the main screen, the cursor and no mouse."""
        undone = [(b"?1049h", b"?1049l"), (b"?25l", b"?25h"), (b"?1000h", b"?1000l")]
        return termios.tcgetattr(self.slave) == self.modes_before and all(
            self.output.rfind(off) > self.output.rfind(on) >= 0 for on, off in undone
        )
