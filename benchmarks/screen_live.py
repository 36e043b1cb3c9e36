"""What the dashboard costs at 160×40: terminal output, live and idle, and the process's CPU.

Targets: at most 15 kB/s and 15% of one core while live, and no output on a saved session.
Usage: python benchmarks/screen_live.py [TARGET [OPTION...]]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import psutil
from _common import sized

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.screen.terminals import Pty

SIZE = (160, 40)
SECONDS = sized(15, toy=0.2)
IDLE_SECONDS = sized(5, toy=0.2)


def watch(terminal, seconds):
    """Bytes a second, and the share of a core that costtui used without its worker."""
    process = psutil.Process(terminal.process.pid)
    start, before = time.perf_counter(), sum(process.cpu_times()[:2])
    written = terminal.read(seconds)
    elapsed = time.perf_counter() - start
    return written / elapsed, (sum(process.cpu_times()[:2]) - before) / elapsed


def main(arguments):
    # A precision that is never reached keeps the run going for the whole window.
    limits = ("--precision", "0.01", "--max-time", 600, "-o", "run.json")
    with Pty("run", *arguments, *limits, size=SIZE) as terminal:
        terminal.wait_for("●")
        rate, cpu = watch(terminal, SECONDS)
        terminal.wait_for("x stop", 10)  # or the run has ended too soon
        terminal.send("q")
        terminal.exit_status()
    print(
        f"live, over {SECONDS} s:  {rate / 1e3:5.1f} kB/s (target 15)  {cpu:.1%} CPU (target 15%)"
    )
    with Pty("open", "run.json", size=SIZE) as terminal:
        terminal.wait_for("q quit")
        terminal.read(sized(1, toy=0))
        rate, cpu = watch(terminal, IDLE_SECONDS)
    print(f"saved, over {IDLE_SECONDS} s:  {rate:5.0f} B/s (target 0)    {cpu:.1%} CPU")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_DATA_HOME"] = folder
        os.chdir(folder)
        main(sys.argv[1:] or ["numpy-basics"])
