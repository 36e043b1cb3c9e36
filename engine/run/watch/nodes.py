"""One session for a job on several nodes, through the file system that they share.

Each node's costtui watches its own ranks. The first to come keeps the session. Each of the others
writes one of its own beside it, which the first reads as it grows, and then removes.
"""

import contextlib
import os
import re
import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import psutil
from msgspec.structs import replace

from ...errors import InputError
from ...session import events as ev
from ...session import store
from ...session.course import PROCESSES
from ...session.files import check_writable
from ..recorder import Recorder

if TYPE_CHECKING:
    from ..follow import Follower

PRECEDENCE = 5.0  # seconds for which the other nodes leave the session to node 0
STALE = 120.0  # seconds after which a claim that no session has followed is void
LATE = 20.0  # seconds that the first waits for the others at the end
# The number of tasks, and this one's, under srun, Open MPI and other MPI launchers.
_TASKS = (
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("PET_NNODES", "PET_NODE_RANK"),
)
_NODES = re.compile(r"--(?:nnodes|num[-_]machines|num[-_]nodes)[= ](\S+)")
_NODE = re.compile(r"--(?:node|machine)[-_]rank[= ](\d+)")


@dataclass(frozen=True)
class Node:
    folder: Path  # of the other nodes' sessions
    part: Path | None  # this node's own there, unless it keeps the whole


def join_nodes(
    argv: Sequence[str], output: Path, overwrite: bool, env: Mapping[str, str] = os.environ
) -> Node | None:
    """None if the job has only one. All nodes refuse a session that the first would refuse, since
    they would otherwise wait for its ranks for ever."""
    command = " ".join(argv)
    flags = [found and found[1] for found in (_NODES.search(command), _NODE.search(command))]
    told = [*((env.get(count), env.get(own)) for count, own in _TASKS), flags]
    if not (several := [each for each in told if each[0] not in (None, "1", "1:1")]):
        return None
    output = output.expanduser().resolve()
    if not store.is_running(output):
        try:
            check_writable(output, overwrite)
        except InputError:
            if not store.is_running(output):
                raise
    step = (env.get(f"SLURM_{name}") for name in ("JOB_ID", "STEP_ID", "RESTART_COUNT"))
    folder = output.with_name("-".join(filter(None, [f"{output.name}.nodes", *step])))
    claim, own = folder / "first", f"{socket.gethostname()}-{os.getpid()}"
    deadline = time.monotonic() + PRECEDENCE * (several[0][1] not in (None, "0"))
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        if _is_void(claim, output):
            claim.unlink(missing_ok=True)
        while not claim.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        with claim.open("x") as file:
            file.write(own)
    except FileExistsError:
        return Node(folder, folder / f"{own}.json")
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}") from None
    return Node(folder, None)


def _is_void(claim: Path, output: Path) -> bool:
    with contextlib.suppress(OSError, ValueError):
        host, _, pid = claim.read_text().rpartition("-")
        if host == socket.gethostname():
            return not psutil.pid_exists(int(pid))
        return time.time() - claim.stat().st_mtime > STALE and not store.is_running(output)
    return False


class OtherNodes:
    def __init__(self, folder: Path, recorder: Recorder) -> None:
        self._folder, self._recorder = folder, recorder
        self._feeds: dict[Path, Follower] = {}
        self._read: dict[Path, int] = {}
        self._stale: set[Path] = set()

    def read(self) -> None:
        from ..follow import Follower  # a job on one node need not wait for the readers

        for path in sorted({*self._folder.glob("*.json")} - self._feeds.keys() - self._stale):
            with contextlib.suppress(InputError):
                session = store.read_session(path)
                earlier = (
                    session.spec.created < self._recorder.session.spec.created - 2 * PRECEDENCE
                )
                if earlier and not store.is_running(path):
                    self._stale.add(path)
                else:
                    self._feeds[path] = Follower(session, path)
        for number, (path, feed) in enumerate(self._feeds.items(), 1):
            events = feed.session.events[self._read.get(path, 0) :]
            self._read[path] = self._read.get(path, 0) + len(events)
            for event in events:
                self._add(event, number, path.stem.rpartition("-")[0])

    def _add(self, event: ev.Event, node: int, host: str) -> None:
        record = self._recorder.record
        if isinstance(event, ev.Stacks | ev.Resumed):
            record(replace(event, node=node))
        elif isinstance(event, ev.Exited) and event.failure:
            record(ev.Remark(text=f"On {host}, {event.failure[1]}."))
        elif isinstance(event, ev.ProcessSeen):
            record(replace(event, process=event.process + node * PROCESSES, host=host))
        elif isinstance(event, ev.OfRun) and hasattr(event, "process"):
            record(replace(event, process=event.process + node * PROCESSES))
        elif isinstance(event, ev.SourceFile | ev.Noticed):
            record(event)

    def inspect(self) -> None:
        for feed in self._feeds.values():
            with contextlib.suppress(InputError):
                feed.inspect()

    def finish(self, ended: bool) -> None:
        """Unless the job has `ended` here, the others are asked to stop watching too."""
        deadline = time.monotonic() + LATE
        self.read()
        for feed in self._feeds.values() if not ended else ():
            with contextlib.suppress(InputError):
                feed.stop()
        while any(map(store.is_running, self._feeds)) and time.monotonic() < deadline:
            time.sleep(0.1)
        while any(each.live for each in self._feeds.values()) and time.monotonic() < deadline:
            time.sleep(0.05)
        self.read()
        with contextlib.suppress(OSError):
            for path, feed in self._feeds.items():
                if not feed.live:
                    path.unlink()
            (self._folder / "first").unlink()
            self._folder.rmdir()
        if any(each.live for each in self._feeds.values()):
            text = f"Some nodes went on after this one. Their later steps are in {self._folder}."
            self._recorder.record(ev.Remark(text=text))
