"""Temporary folders that are removed even if costtui is killed."""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ..errors import InputError
from .helpers import helper

MAX_SOCKET_FOLDER = 40  # a socket's whole path may have about 100 bytes
RETRIES = (0, 0.2, 1, 4)  # seconds; processes that are being ended may still write


class Janitor:
    """A process of its own waits until nothing holds `in_use` open, and then tidies up."""

    def __init__(self) -> None:
        self._chores: dict[str, str] = {}
        self._held: list[int] = []
        reading, self.in_use = os.pipe()  # a child that writes in a folder inherits `in_use`
        argv, variable = helper(__name__)
        self._process = subprocess.Popen(
            argv,
            env=os.environ | variable,
            stdin=reading,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
        os.close(reading)
        self._process.wait()

    def folder(self, prefix: str, for_sockets: bool = False) -> Path:
        try:
            long = for_sockets and len(tempfile.gettempdir()) > MAX_SOCKET_FOLDER
            path = Path(tempfile.mkdtemp(prefix=prefix, dir="/tmp" if long else None)).resolve()
        except OSError as error:
            raise InputError(f"cannot make a temporary folder: {error.strerror}") from None
        self._note(path, "remove")
        return path

    def ensure(self, path: Path) -> None:
        """Has that folder exist until the end. What this makes goes again if it stays empty, and no
        other costtui needs it: each holds a shared lock on it."""
        for folder in (*reversed(path.parents), path):
            if not folder.exists():
                folder.mkdir(exist_ok=True)
                self._note(folder, "remove if empty")
        self._held.append(os.open(path, os.O_RDONLY | os.O_DIRECTORY))
        with contextlib.suppress(OSError):  # a file system without locks
            fcntl.flock(self._held[-1], fcntl.LOCK_SH)

    def keep(self, path: Path) -> None:
        self._note(path, "keep")

    def _note(self, path: Path, chore: str) -> None:
        self._chores[str(path)] = chore
        with contextlib.suppress(BrokenPipeError):  # it has been killed, so only `close` is left
            os.write(self.in_use, json.dumps([str(path), chore]).encode() + b"\n")

    def close(self) -> None:
        while self._held:
            os.close(self._held.pop())
        _tidy(self._chores)
        os.close(self.in_use)


def main() -> None:
    """It forks, so that it is no child of costtui's, and outlasts a signal to every process."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    if os.fork():
        return
    chores = dict(map(json.loads, sys.stdin))
    for pause in RETRIES:
        time.sleep(pause)
        if _tidy(chores):
            return


def _tidy(chores: dict[str, str]) -> bool:
    """Says whether it is done."""
    for path, chore in reversed(chores.items()):
        if chore == "remove":
            remove_tree(path)
        elif chore == "remove if empty":
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                stack.callback(os.close, folder := os.open(path, os.O_RDONLY))
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                Path(path).rmdir()
    return not any(os.path.lexists(path) for path, chore in chores.items() if chore == "remove")


def remove_tree(path: str | Path) -> None:
    """Also the folders that nobody may enter, of which an overlay leaves one."""
    shutil.rmtree(path, ignore_errors=True)
    for parent, folders, _ in os.walk(path):
        for folder in (Path(parent, name) for name in folders):
            with contextlib.suppress(OSError):
                if not folder.is_symlink():
                    folder.chmod(0o700)
    shutil.rmtree(path, ignore_errors=True)
