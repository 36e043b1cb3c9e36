"""How much host memory this process holds, and how much more it may take. Linux only."""

import contextlib
import re
import resource
from collections.abc import Iterator
from pathlib import Path

from .interference import read_small


def _kilobytes(file: str, name: str) -> int | None:
    with contextlib.suppress(OSError):
        if match := re.search(rf"^{name}:\s+(\d+)", Path(file).read_text(), re.MULTILINE):
            return int(match[1]) * 1024
    return None


def held() -> int:
    with contextlib.suppress(OSError, ValueError, IndexError):
        return int(read_small("/proc/self/statm").split()[1]) * resource.getpagesize()
    return 0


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
            with contextlib.suppress(OSError, ValueError):
                # Less what we hold, not the cgroup's usage, which counts reclaimable page cache.
                limits.append(int((folder / name).read_text()) - held())
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        limits.append(address_space - (_kilobytes("/proc/self/status", "VmSize") or 0))
    return min((limit for limit in limits if limit is not None), default=None)


def cgroup_folders(controller: str, root: Path = Path("/")) -> Iterator[Path]:
    """This process's cgroup and those above it, in either version: a limit on any applies."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            for folder in (own, *own.parents):
                yield root / "sys/fs/cgroup" / controllers / folder
