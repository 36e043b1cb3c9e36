"""Installs the hooks that a process's settings ask for."""

import ast
import errno
import os
import sys
from typing import Any

from .inheritance import SETTINGS, hide_and_pass_on
from .unseen import calling


def install(before: set[str]) -> None:
    """`before` are the modules that Python itself had loaded. Each part is imported only if it is
    wanted, since this delays every Python that starts."""
    settings = ast.literal_eval(os.environ[SETTINGS])
    hide_and_pass_on(always="trial" in settings)
    if "hangup_log" in settings:
        for stream in (sys.stdout, sys.stderr):
            _outlive_terminal(stream, settings["hangup_log"])
    if "trial" in settings:
        from . import trial

        trial.install(**settings["trial"])
    if "side" in settings:
        from .trial.own_code import OwnCode

        OwnCode(**settings["side"]).install()
    if "watch" in settings:
        from . import watch

        watch.install(**settings["watch"])
    _forget_namesakes(set(sys.modules) - before)


def _outlive_terminal(stream: Any, log: str) -> None:
    """Once a terminal has hung up, writing to it fails. The output then goes on in `log`."""
    if not (stream and stream.isatty()):
        return
    file = getattr(stream.buffer, "raw", stream.buffer)
    write = file.write

    def write_somewhere(data: bytes) -> Any:
        try:
            return write(data)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
        try:
            descriptor = os.open(log, flags, 0o600)
            try:
                return os.write(descriptor, data)
            finally:
                os.close(descriptor)
        except OSError:  # a full disk loses the output, and not the job
            return len(data)

    file.write = calling(write, write_somewhere)


def _forget_namesakes(imported: set[str]) -> None:
    """A `random.py` beside the script must still be the one that the script imports."""
    script = sys.argv[0] if sys.argv else ""
    folder = "." if script.startswith("-") else os.path.dirname(os.path.realpath(script))
    for name in imported:
        if os.path.isfile(f"{folder}/{name}.py") or os.path.isfile(f"{folder}/{name}/__init__.py"):
            del sys.modules[name]
