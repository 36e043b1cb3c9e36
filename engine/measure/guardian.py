"""Ends a worker, and all that it started, when costtui is gone, even after SIGKILL.

A thread could not do it: the user's code may hang while it holds the GIL. So each worker forks a
small process first, which waits on a connection that closes when costtui exits.
"""

import contextlib
import os
import shutil
import signal
import socket
from pathlib import Path


def guard(lifeline: socket.socket, scratch: Path) -> None:
    if child := os.fork():
        lifeline.close()
        os.waitpid(child, 0)
        return
    try:
        if not os.fork():  # twice, so that the user's os.wait() never meets it
            os.closerange(0, 3)
            for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN)
            with contextlib.suppress(OSError):
                lifeline.recv(1)
            kill_all(family(os.getsid(0)) - {os.getpid()})
            shutil.rmtree(scratch, ignore_errors=True)
            os.killpg(0, signal.SIGKILL)  # all that a system without /proc allows
    finally:
        os._exit(0)


def family(leader: int) -> set[int]:
    """The live processes of a session, with descendants that have started their own."""
    parents, found = {}, set()
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, ValueError):
            state, parent, _, session = (path / "stat").read_bytes().rpartition(b")")[2].split()[:4]
            if state != b"Z":
                parents[int(path.name)] = int(parent)
                if int(session) == leader:
                    found.add(int(path.name))
    while children := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= children
    return found


def kill_all(pids: set[int]) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
