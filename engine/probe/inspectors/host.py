"""What Linux says of this process: its memory, its room for more, and its waits for a core."""

import contextlib
import ctypes
import functools
import mmap
import os
import re
import resource
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from ..handlers import despite, raise_if_theirs
from .records import Resident
from .user_code import hide_from_dynamo

_SCHEDSTAT = "/proc/thread-self/schedstat"


def _kilobytes(file: str, name: str) -> int | None:
    with despite(OSError):
        if match := re.search(rf"^{name}:\s+(\d+)", Path(file).read_text(), re.MULTILINE):
            return int(match[1]) * 1024
    return None


def _second_number(file: str) -> int | None:
    with despite(OSError, ValueError, IndexError):
        return int(Path(file).read_bytes().split()[1])
    return None


def held() -> int:
    """Resident bytes. 0 without /proc."""
    return (_second_number("/proc/self/statm") or 0) * resource.getpagesize()


def peak(pid: int | str = "self") -> int:
    """The most resident bytes since the start, or since `settle`."""
    return _kilobytes(f"/proc/{pid}/status", "VmHWM") or 0


def settle() -> int | None:
    """Returns freed memory to the system, starts `peak` anew, and gives it. None where it cannot.

    Later allocations are slower for a while, so this is not for a job.
    """
    with despite(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)
    with despite(OSError):
        Path("/proc/self/clear_refs").write_text("5")
        return peak() or None
    return None


def measuring_resident() -> Callable[[], Resident | None]:
    """Make some calls, and then call the function that this gives."""
    earlier, settled, free = peak(), settle(), room()
    return lambda: Resident(settled, peak(), earlier, free) if settled else None


class HighWater:
    """Growth past the earlier peak, so that memory which comes and goes is not counted twice."""

    def __init__(self) -> None:
        self._peak = 0

    def growth(self, before: int, after: int) -> int:
        peak, self._peak = max(self._peak, before), max(self._peak, before, after)
        return self._peak - peak


def room() -> int | None:
    """The tightest of the machine's free memory, the cgroup's limit (Slurm) and `ulimit -v`."""
    limits = [_kilobytes("/proc/meminfo", "MemAvailable")]
    for folder in cgroup_folders("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with despite(OSError, ValueError):
                # Less what we hold, not the cgroup's usage, which counts reclaimable page cache.
                limits.append(int((folder / name).read_text()) - held())
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        limits.append(address_space - (_kilobytes("/proc/self/status", "VmSize") or 0))
    return min((limit for limit in limits if limit is not None), default=None)


def cgroup_folders(controller: str, root: Path = Path("/")) -> Iterator[Path]:
    """This process's cgroup and those above it, in either version: a limit on any applies."""
    lines = []
    with despite(OSError):
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            for folder in (own, *own.parents):
                yield root / "sys/fs/cgroup" / controllers / folder


def core_wait() -> int | None:
    """The nanoseconds for which this thread has been ready to run, but without a core."""
    return _second_number(_SCHEDSTAT)


@contextlib.contextmanager
def waits_for_a_core() -> Iterator[Callable[[int], int]]:
    """Gives a function of a stretch that has just ended: the part that went to other processes."""
    try:
        file = os.open(_SCHEDSTAT, os.O_RDONLY)
    except OSError as error:
        raise_if_theirs(error)
        yield lambda took: 0
        return
    seen = 0

    def lost(took: int) -> int:
        nonlocal seen
        before, seen = seen, int(os.pread(file, 128, 0).split()[1])
        return min(took, seen - before)

    try:
        hide_from_dynamo(lost)
        lost(0)
        yield lost
    finally:
        os.close(file)


def timed(call: Callable[[], object]) -> int:
    """The nanoseconds of one call, without its wait for a core."""
    with waits_for_a_core() as lost:
        start = time.perf_counter_ns()
        call()
        took = time.perf_counter_ns() - start
        return took - lost(took)


def page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


@functools.cache
def page_fault_time() -> float:
    """The nanoseconds that it takes to get a fresh page, and to give it back."""
    times, size = [], resource.getpagesize()
    for _ in range(3):
        start = time.perf_counter_ns()
        with mmap.mmap(-1, 64 * size, mmap.MAP_PRIVATE) as pages:
            pages[::size] = bytes(64)
        times.append(time.perf_counter_ns() - start)
    return min(times) / 64


def gauge() -> int:
    """The time of a fixed loop, which shows how fast the core is running just now.

    A busy sibling hyperthread or a lower clock slows our code without taking any time from it.
    """
    times = []
    for _ in range(3):
        start, total = time.perf_counter_ns(), 0
        for number in range(300):
            total += number * number
        times.append(time.perf_counter_ns() - start)
    return min(times)
