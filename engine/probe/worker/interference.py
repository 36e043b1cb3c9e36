"""What Linux's scheduler says about this process: how long it waited for a core, and for whom."""

import contextlib
import os
import resource
import time
from dataclasses import dataclass
from pathlib import Path

LOAD_WINDOW = 0.2  # seconds; /proc/stat counts in hundredths, so a shorter window is mostly error
FOREIGN_CORES = 0.3  # costtui's own process takes about half of this
SPARE_CORES = 0.5  # with this much idle, a thread that waits is not waiting for a stranger


@dataclass(frozen=True)
class Totals:
    """Sums over our threads and child processes. Times are nanoseconds."""

    waiting: int = 0  # ready to run, but without a core
    turns: int = 0  # times that one was given a core
    children_cpu: int = 0

    def __sub__(self, earlier: "Totals") -> "Totals":
        return Totals(
            max(0, self.waiting - earlier.waiting),
            self.turns - earlier.turns,
            max(0, self.children_cpu - earlier.children_cpu),
        )


def read_schedstat(path: str) -> tuple[int, int, int] | None:
    """Nanoseconds on a core, nanoseconds waiting for one, and the number of turns."""
    with contextlib.suppress(OSError, ValueError):
        running, waiting, turns = map(int, read_small(path).split())
        return running, waiting, turns
    return None


def read_small(path: str) -> bytes:
    """A file in /proc, in a quarter of the time that `open` takes."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 4096)
    finally:
        os.close(descriptor)


def child_processes(threads: list[str]) -> list[str]:
    found = []
    for thread in threads:
        with contextlib.suppress(OSError):
            found += read_small(f"/proc/self/task/{thread}/children").decode().split()
    return found


def own_threads() -> list[str]:
    try:
        return os.listdir("/proc/self/task")
    except OSError:
        return []


class Scheduler:
    """Some sandboxes have no schedstat files. `available` is then false."""

    def __init__(self) -> None:
        own = read_schedstat("/proc/thread-self/schedstat")
        self.available = own is not None and own[2] > 0
        self._threads: list[str] = []
        self._children: list[str] = []

    def find_tasks(self) -> None:
        if self.available:
            threads = own_threads()
            self._threads = [f"/proc/self/task/{each}/schedstat" for each in threads]
            children = child_processes([str(os.getpid())])
            self._children = [f"/proc/{each}/schedstat" for each in children]

    def totals(self) -> Totals:
        threads = [each for path in self._threads if (each := read_schedstat(path))]
        children = [each for path in self._children if (each := read_schedstat(path))]
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        return Totals(
            waiting=sum(each[1] for each in threads + children),
            turns=sum(each[2] for each in threads + children),
            children_cpu=sum(each[0] for each in children)
            + int((ended.ru_utime + ended.ru_stime) * 1e9),
        )


def usable_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


class NodeLoad:
    """Whether other processes fill the cores that we may use.

    Our own threads also wait for one another, so a wait alone does not show a neighbour.
    """

    def __init__(self, ranks: int = 1) -> None:
        self._ranks, self._crowded = ranks, False
        self._cores = usable_cores()  # as at first: `ab` moves the main thread between cores
        self._since = self._read()

    def crowded(self) -> bool:
        if self._since and time.monotonic() - self._since[0] >= LOAD_WINDOW:
            foreign, idle = self.cores()
            self._crowded = foreign > FOREIGN_CORES and idle < SPARE_CORES
        return self._crowded

    def cores(self) -> tuple[float, float]:
        """How many others have kept busy since the last look, and how many were idle. It waits
        until that is long enough ago."""
        if not (before := self._since):
            return 0.0, 0.0
        if (early := before[0] + LOAD_WINDOW - time.monotonic()) > 0:
            time.sleep(early)
        if not (now := self._read()):
            return 0.0, 0.0
        wall, busy, idle, own = (b - a for a, b in zip(before, now, strict=True))
        self._since = now
        return (busy - own * self._ranks) / wall, idle / wall

    def _read(self) -> tuple[float, float, float, float] | None:
        """Seconds on the clock, busy and idle on our cores, and used by us and our children."""
        names, busy, idle = {f"cpu{core}" for core in self._cores}, 0, 0
        try:
            for line in Path("/proc/stat").read_text().partition("\nintr")[0].splitlines():
                name, *ticks = line.split()
                if name in names:
                    resting = int(ticks[3]) + int(ticks[4])
                    busy, idle = busy + sum(map(int, ticks[:8])) - resting, idle + resting
        except (OSError, ValueError, IndexError):
            return None
        children = child_processes([str(os.getpid())])
        stats = [read_schedstat(f"/proc/{each}/schedstat") for each in children]
        own = sum(os.times()[:4]) + sum(each[0] for each in stats if each) / 1e9
        tick = os.sysconf("SC_CLK_TCK")
        return time.monotonic(), busy / tick, idle / tick, own
