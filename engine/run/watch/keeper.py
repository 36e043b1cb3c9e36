"""A helper process that starts a script on a terminal of its own, and holds that terminal open.

It reads the output whether or not costtui does, so the script goes on if costtui stalls or is
killed. It leads the terminal's session, as a shell would, so a script's background jobs outlive it.
"""

import contextlib
import fcntl
import os
import select
import shutil
import signal
import subprocess
import termios

from ...secrets import Secrets
from ..helpers import callers_environment

MOST_UNSENT = 1 << 20  # bytes that wait for costtui; older ones are dropped
LONGEST_LINE = 1 << 16
LEAST_ROOM = 256 << 20  # bytes that the log leaves free, since the script may need that disk


def main(
    argv: list[str],
    terminal: tuple[int, int],
    output: int,
    descriptors: list[int],
    ignored: list[int],
    log: str,
    secrets: list[str],
) -> None:
    """Prints the script's process id, and later its status. The script's output goes to `output`,
    and without its secrets to the file `log`."""
    near, far = terminal
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    fcntl.ioctl(far, termios.TIOCSCTTY, 0)

    def take_terminal() -> None:
        os.setpgid(0, 0)
        os.tcsetpgrp(0, os.getpid())
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    try:
        script = subprocess.Popen(
            argv,
            env=callers_environment(__name__),
            stdin=far,
            stdout=far,
            stderr=far,
            pass_fds=descriptors,
            preexec_fn=take_terminal,
        )
    except OSError as error:
        _tell(error.strerror)
        return
    for descriptor in (far, *descriptors):
        os.close(descriptor)
    _tell(script.pid)
    os.chdir("/")
    os.set_blocking(output, False)
    _relay(script, near, output, _Log(log, Secrets(secrets)))


def _relay(script: subprocess.Popen[bytes], terminal: int, output: int, log: "_Log") -> None:
    unsent, is_open, status, told = b"", True, None, False
    while is_open or not told:
        ended, status = status is not None, script.poll()
        readable, writable, _ = select.select(
            [terminal] * is_open, [output] * bool(unsent), [], 0.05
        )
        if writable:
            try:
                unsent = unsent[os.write(output, unsent) :]
            except OSError:  # costtui is gone
                unsent = b""
        if readable:
            data = b""
            with contextlib.suppress(OSError):  # no process has the terminal open any more
                data = os.read(terminal, 1 << 16)
            unsent, is_open = (unsent + data)[-MOST_UNSENT:], bool(data)
            log.add(data)
        # A round after the end, its last output has been read. Background jobs may go on writing.
        if ended and not told and not (writable and unsent):
            log.add(b"")
            _tell(status)
            told = True


def _tell(what: object) -> None:
    with contextlib.suppress(OSError):
        os.write(1, f"{what}\n".encode())


class _Log:
    def __init__(self, path: str, secrets: Secrets) -> None:
        self._path, self._secrets, self._partial = path, secrets, b""
        self._file = -1
        with contextlib.suppress(OSError):
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
            self._file = os.open(path, flags, 0o600)

    def add(self, data: bytes) -> None:
        """Whole lines, so that no secret is cut in two. With no data, all that is left."""
        held = self._partial + data
        end = max(held.rfind(b"\n"), held.rfind(b"\r")) + 1
        end = end if data and len(held) < LONGEST_LINE else len(held)
        lines, self._partial = held[:end], held[end:]
        with contextlib.suppress(OSError):
            if lines and shutil.disk_usage(self._path).free > LEAST_ROOM:
                os.write(self._file, os.fsencode(self._secrets.mask(os.fsdecode(lines))))
