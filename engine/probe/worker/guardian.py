"""Ends a worker or a trial, and all that it started, when costtui is gone, even after SIGKILL.

A thread could not do it: the user's code may hang while it holds the GIL. So each worker forks a
small process first, which waits on a connection that closes when costtui exits.
"""

import contextlib
import os
import resource
import shutil
import signal
import socket
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from ..trial import FAMILY_LIMIT

# Seconds between SIGTERM and SIGKILL. A launcher's tasks are not its children: srun cancels them on
# SIGTERM, and leaves them running if it is killed together with the helper that it forks.
GRACE = 3.0
# These have a daemon or another node start the command, and only they can end it.
REMOTE_LAUNCHERS = ("srun", "sbatch", "ssh", "docker", "podman", "kubectl")

_GUARDIAN = "costtui-guard"


class _Process(NamedTuple):
    parent: int
    group: int
    session: int


def mark_family() -> None:
    with contextlib.suppress(OSError, ValueError):
        mark = _mark(os.getsid(0))
        resource.setrlimit(FAMILY_LIMIT, (mark, resource.getrlimit(FAMILY_LIMIT)[1]))


def guard(lifeline: socket.socket, scratch: Path) -> None:
    def end() -> None:
        end_family(os.getsid(0))
        shutil.rmtree(scratch, ignore_errors=True)

    mark_family()
    _when_closed(lifeline, end)


def guard_trial(lifeline: socket.socket) -> None:
    _when_closed(lifeline, lambda: end_trial(os.getsid(0)))


def _when_closed(lifeline: socket.socket, end: Callable[[], object]) -> None:
    if child := os.fork():
        lifeline.close()
        os.waitpid(child, 0)
        return
    try:
        if not os.fork():  # twice, so that the user's os.wait() never meets it
            os.closerange(0, 3)
            # A trial is stopped between its turns, by its groups. This process must stay awake.
            group = os.getpgid(0)
            with contextlib.suppress(OSError):
                Path("/proc/self/comm").write_text(_GUARDIAN)
                os.setpgid(0, 0)
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            with contextlib.suppress(OSError):
                lifeline.recv(1)
            end()
            os.killpg(group, signal.SIGKILL)  # all that a system without /proc allows
    finally:
        os._exit(0)


def groups_to_rest(leader: int, script: int) -> set[int]:
    """A trial's process groups, but for those of its guardian and of its terminal's keeper."""
    listed = _processes()
    awake = {leader} - {script}
    own = (pid for pid in _family(leader) & listed.keys() - awake if _name(pid) != _GUARDIAN)
    return {listed[pid].group for pid in own} - awake


def end_trial(leader: int) -> set[int]:
    """A script's handler for SIGTERM might save a checkpoint, and a launcher that outlived a rank
    would print a traceback or start it again. So they are all stopped first, and then killed."""
    ended: set[int] = set()
    while found := _family(leader) - {os.getpid()} - ended:
        _signal({pid for pid in found if not _is_remote_launcher(pid)}, signal.SIGSTOP)
        ended |= found
    return end_family(leader, at_once={pid for pid in ended if not _is_remote_launcher(pid)})


def end_family(leader: int, at_once: Collection[int] = ()) -> set[int]:
    """End a session and its descendants, and give their ids. Workers have nothing to clean up, and
    the user's handler for SIGTERM might save a checkpoint, so they are killed at once."""
    found = _family(leader) - {os.getpid()}
    killed = {pid for pid in found if pid in at_once or _is_worker(pid)}
    _signal(found - killed, signal.SIGTERM)
    _signal(killed, signal.SIGKILL)
    if asked := found - killed:
        _allow_grace(lambda: bool(asked & _processes().keys()))
    left = (asked & _processes().keys() | _family(leader)) - {os.getpid()}
    _signal(left, signal.SIGKILL)
    return found | left


def await_end(pids: set[int]) -> None:
    """Until then they hold their memory on the GPU."""
    deadline = time.monotonic() + 5
    while pids & _processes().keys() and time.monotonic() < deadline:
        time.sleep(0.005)


def end_group(group: int) -> None:
    """End a program and what it has started."""

    def alive() -> bool:
        os.killpg(group, 0)  # raises once it is empty, but counts zombies that nobody reaps
        listed = _processes()
        return not listed or any(each.group == group for each in listed.values())

    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGTERM)
        _allow_grace(alive)
        os.killpg(group, signal.SIGKILL)


def _allow_grace(alive: Callable[[], bool]) -> None:
    deadline = time.monotonic() + GRACE
    while alive() and time.monotonic() < deadline:
        time.sleep(0.01)


def _processes() -> dict[int, _Process]:
    """The live ones. It is empty on a system without /proc."""
    found = {}
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, ValueError):
            state, *ids = (path / "stat").read_bytes().rpartition(b")")[2].split()[:4]
            if state != b"Z":
                found[int(path.name)] = _Process(*map(int, ids))
    return found


def _family(leader: int) -> set[int]:
    """The processes of a session, with descendants that have started their own."""
    listed = _processes()
    found = {pid for pid, each in listed.items() if each.session == leader}
    found |= _marked(listed, leader)
    while children := {pid for pid, each in listed.items() if each.parent in found} - found:
        found |= children
    return found


def _mark(leader: int) -> int:
    """Process ids take 22 bits, and repeat between containers. Raises OSError without /proc."""
    return Path("/proc/self/ns/pid").stat().st_ino << 22 | leader


def _marked(pids: Iterable[int], leader: int) -> set[int]:
    found = set()
    for pid in pids:
        with contextlib.suppress(OSError):  # it has ended, or is another user's
            if resource.prlimit(pid, FAMILY_LIMIT)[0] == _mark(leader):
                found.add(pid)
    return found


def _is_worker(pid: int) -> bool:
    """A worker, a rank or a fork of one runs `python -u boot.py`, also under torchrun."""
    with contextlib.suppress(OSError, ValueError):
        _, option, script = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[:3]
        return option == b"-u" and script.endswith(b"/engine/probe/worker/boot.py")
    return False


def _name(pid: int) -> str:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text(errors="replace").strip()
    return ""


def _is_remote_launcher(pid: int) -> bool:
    return _name(pid) in REMOTE_LAUNCHERS


def _signal(pids: set[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, number)
