"""An eager torch loop under the live dashboard, against the same loop in a bare process.

Targets: at most 1.05× its mean time and 1.25× its p99. Both time every call on its own.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from costtui.engine.session.events import Samples
from costtui.engine.session.store import read_session

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.screen.terminals import Pty

PAIRS = 6
SECONDS = 3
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
STEPS = 100
BARE = f"""
import time
from workload import eager

loop, times = eager({STEPS}), []
for seconds in (0.3, {SECONDS}):  # the first pass warms up
    times.clear()
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        loop()
        times.append(time.perf_counter() - start)
print(*times)
"""


def bare():
    done = subprocess.run([sys.executable, "-c", BARE], check=True, capture_output=True, text=True)
    return np.array(done.stdout.split(), float)


def under_dashboard():
    path = Path("run.json")
    path.unlink(missing_ok=True)
    # A second size gives the dashboard a fit to draw; a precision out of reach keeps it going.
    options = ("--set", f"steps=10,{STEPS}", "--precision", "0.01", "--max-time", 2 * SECONDS)
    with Pty("run", "workload.py:eager", *options, "-o", path, size=(160, 40)) as terminal:
        while b"complete" not in terminal.output:
            assert terminal.process.poll() is None, terminal.text
            terminal.read(0.5)
        terminal.send("q")
        terminal.exit_status()
    visits = [e for e in read_session(path).events if isinstance(e, Samples) and e.size == STEPS]
    assert {visit.batch for visit in visits} == {1}, "batches would hide the slowest calls"
    return np.concatenate([visit.seconds for visit in visits])


def main():
    Path("workload.py").write_text(WORKLOAD)
    pairs = [(bare(), under_dashboard()) for _ in range(PAIRS)]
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
