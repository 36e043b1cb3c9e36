"""NCCL's kernels, from the SQLite files that `nsys profile` exports."""

import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import costtui as ct

_QUERY = """
    SELECT deviceId, value, "end" - start, gridX, gridY, gridZ, blockX, blockY, blockZ
    FROM CUPTI_ACTIVITY_KIND_KERNEL JOIN StringIds ON id = shortName
    WHERE value LIKE 'nccl%' ORDER BY start
"""


class Kernel(NamedTuple):
    name: str
    seconds: float
    grid: tuple[int, ...]
    block: tuple[int, ...]


def take_kernels(stem: Path, count: int) -> list[Kernel]:
    """Each GPU's last `count` kernels, which leaves out the warm-up. Deletes the files."""
    files = sorted(stem.parent.glob(f"{stem.name}*"))
    by_gpu: dict[tuple[Path, int], list[Kernel]] = defaultdict(list)
    try:
        for path in (path for path in files if path.suffix == ".sqlite"):
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
                for device, name, nanoseconds, *shape in database.execute(_QUERY):
                    kernel = Kernel(name, nanoseconds * 1e-9, tuple(shape[:3]), tuple(shape[3:]))
                    by_gpu[path, device].append(kernel)
    except sqlite3.Error as error:
        raise ct.InputError(f"nsys recorded no kernels ({error})") from None
    finally:
        for path in files:
            path.unlink(missing_ok=True)
    if not by_gpu:
        raise ct.InputError(
            f"nsys left no NCCL kernels in {stem.parent}; "
            "if the ranks run on other nodes, set TMPDIR to a shared folder"
        )
    return [kernel for kernels in by_gpu.values() for kernel in kernels[-count:]]
