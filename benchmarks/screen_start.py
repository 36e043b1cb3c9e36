"""Time to the picker's first frame, against an empty Textual app. Target: at most 1.5×."""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from _common import TOY, sized

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.screen.terminals import Pty

RUNS = sized(12, toy=1)
TARGET = 1.5
EMPTY_APP = "from textual.app import App; App().run()"
# What ends each one's first frame: the picker's last line, or the last of 24 blank rows.
APPS = {
    "costtui": (("-m", "costtui"), b" quit"),
    "empty Textual app": (("-c", EMPTY_APP), None),
}


def first_frame(program, sign):
    start = time.perf_counter()
    with Pty(program=program) as terminal:
        while not (sign in terminal.output if sign else terminal.output.count(b"\n") >= 23):
            assert terminal.process.poll() is None, terminal.text
            terminal.read(0.002)
        return time.perf_counter() - start


def main():
    # Interleaved, so that both see the same machine. The first round fills the caches.
    rounds = [[first_frame(*app) for app in APPS.values()] for _ in range(RUNS + 1)][1:]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, median in zip(APPS, medians, strict=True):
        print(f"{name:<20}{median * 1e3:6.0f} ms")
    print(f"ratio of medians over {RUNS} runs: {medians[0] / medians[1]:.2f} (target {TARGET:g})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_DATA_HOME"] = folder
        # Both get compiled bytecode, as installed packages have and a checkout may not.
        if not TOY:
            os.environ["PYTHONPYCACHEPREFIX"] = str(Path(folder, "bytecode"))
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.chdir(folder)
        main()
