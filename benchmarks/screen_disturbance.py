"""An eager torch loop under the live dashboard, against the same loop in a bare process.

Targets: at most 1.05× its mean time and 1.25× its p99. Both time every call on its own.
"""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from _common import sized

from costtui.engine.session.events import Samples
from costtui.engine.session.store import read_session

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.screen.terminals import Pty

PAIRS = sized(4, toy=1)  # of fresh processes
TURNS = sized(6, toy=1)
TURN = sized(1.0, toy=0.5)  # seconds
WORKLOAD = """
import torch

def eager(steps):
    torch.set_num_threads(1)
    x = torch.ones(256)

    def loop():
        y = x
        for _ in range(steps):
            y = torch.tanh(y) + x
        return y

    return loop
"""
TOY_WORKLOAD = "def eager(steps): return lambda: sum(range(500 * steps))"
STEPS = 100
BARE = f"""
import sys, time
from workload import eager

loop = eager({STEPS})
for _ in sys.stdin:
    for seconds in (0.05, {TURN / 2}):  # the first pass warms up
        times, end = [], time.perf_counter() + seconds
        while (start := time.perf_counter()) < end:
            loop()
            times.append(time.perf_counter() - start)
    print(*times, flush=True)
"""


def one_pair():
    """The two take short turns, since a shared machine changes speed from second to second."""
    path, alone = Path("run.json"), []
    path.unlink(missing_ok=True)
    # A second size gives the dashboard a fit to draw; a precision out of reach keeps it going.
    options = ("--set", f"steps=10,{STEPS}", "--precision", "0.01", "--max-time", 600)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([sys.executable, "-c", BARE], **pipes) as bare,
        Pty("run", "workload.py:eager", *options, "-o", path, size=(160, 40)) as terminal,
    ):

        def bare_turn():
            print(file=bare.stdin, flush=True)
            return bare.stdout.readline().split()

        bare_turn()
        terminal.wait_for("●")
        for _ in range(TURNS):
            terminal.read(TURN)
            terminal.send("p")
            terminal.wait_for("paused")
            terminal.process.send_signal(signal.SIGSTOP)  # so that not even its screen runs
            alone += bare_turn()
            terminal.process.send_signal(signal.SIGCONT)
            terminal.send("p")
        terminal.send("q")
        terminal.exit_status()
    visits = [e for e in read_session(path).events if isinstance(e, Samples) and e.size == STEPS]
    assert {visit.batch for visit in visits} == {1}, "batches would hide the slowest calls"
    return np.array(alone, float), np.concatenate([visit.seconds for visit in visits])


def main():
    Path("workload.py").write_text(sized(WORKLOAD, toy=TOY_WORKLOAD))
    pairs = [one_pair() for _ in range(PAIRS)]
    figures = (("mean", np.mean, 1.05), ("p99", lambda times: np.quantile(times, 0.99), 1.25))
    for name, figure, target in figures:
        alone, watched = ([figure(pair[side]) for pair in pairs] for side in (0, 1))
        ratios = sorted(b / a for a, b in zip(alone, watched, strict=True))
        print(
            f"{name:<5} bare {statistics.median(alone) * 1e6:5.0f} µs, "
            f"dashboard {statistics.median(watched) * 1e6:5.0f} µs, "
            f"median ratio of {PAIRS} pairs {statistics.median(ratios):.2f} "
            f"({ratios[0]:.2f} to {ratios[-1]:.2f}; target {target})"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_DATA_HOME"] = folder
        os.chdir(folder)
        main()
