"""`costtui report` on tables of 200,000 rows, and on files that are past the limits.

Each time is the fastest of a few runs of the whole command, and memory is its peak resident size.
The times in the tables are synthetic: 1 ms + 1 µs × size, ±2%.
"""

import gzip
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from _common import sized

ROWS, REPEATS = sized(200_000, toy=80), sized(2, toy=1)
# For each table: its series, and the sizes of each.
TABLES = sized(((4, 10), (4, ROWS // 4), (1, ROWS)), toy=((4, ROWS // 4),))


def table(series, sizes):
    chance, lines = random.Random(0), ["impl,size,run,time_ms"]
    for row in range(ROWS):
        run, size = divmod(row // series, sizes)
        size = (size + 1) * max(1, 1000 // sizes)
        seconds = (1 + size * 1e-3) * chance.uniform(0.98, 1.02)
        lines.append(f"k{row % series},{size},{run},{seconds:.4f}")
    return "\n".join(lines).encode()


def past_limits():
    yield "one line of 57 MiB", b"1," * sized(30_000_000, toy=200_000)
    for packed in sized([gzip.compress(b"1024,1.5\n" * ((1 << 24) // 9), 1)], toy=[]):
        yield "28,000,000 lines, gzipped", gzip.compress(b"size,time_ms\n") + packed * 15


def report(path, status):
    """Seconds and megabytes."""
    start, command = time.perf_counter(), [sys.executable, "-m", "costtui", "report", path]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, ended, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(ended)
    assert child.returncode == status
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for series, sizes in TABLES:
            path.write_bytes(table(series, sizes))
            seconds, memory = min(report(path, 0) for _ in range(REPEATS))
            print(
                f"{ROWS:,} rows, {series} × {sizes:,} sizes: {seconds:.1f} s and {memory:.0f} MB "
                "(target ≤ 5 s and 500 MB)"
            )
        for name, data in past_limits():
            path.write_bytes(data)
            seconds, _ = min(report(path, 2) for _ in range(REPEATS))
            print(f"Refusing {name}: {seconds:.1f} s (target ≤ 2 s)")


if __name__ == "__main__":
    main()
