"""`costtui --help` against importing the libraries that it is built on. Target: at most 2×."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from _common import sized

RUNS = sized(20, toy=1)
TARGET = 2.0
COMMANDS = {
    "costtui --help": [str(Path(sys.executable).with_name("costtui")), "--help"],
    "import typer, rich.console": [sys.executable, "-c", "import typer, rich.console"],
}


def seconds(argv):
    start = time.perf_counter()
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main():
    # Interleaved, so that both see the same machine. The first round fills the caches.
    rounds = [[seconds(argv) for argv in COMMANDS.values()] for _ in range(RUNS + 1)][1:]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, median in zip(COMMANDS, medians, strict=True):
        print(f"{name:<28}{median * 1e3:6.0f} ms")
    print(f"ratio of medians over {RUNS} runs: {medians[0] / medians[1]:.2f} (target {TARGET:g})")


if __name__ == "__main__":
    main()
