"""Plans an unedited script's batch for 2 GiB on the CPU, and then runs it bare at that batch.
Target: the process takes 80% to 100% of the limit.

    python benchmarks/plan_script.py SIZES SECONDS python train.py --batch-size {batch}

SIZES, such as 4,8,16, are those of the trials. The bare run is ended after SECONDS. Without
arguments it plans a convolutional network of its own.
"""

import os
import select
import subprocess
import sys
import tempfile
from pathlib import Path

from _common import sized

from costtui.engine.analysis.plan import Limits, plans
from costtui.engine.run.follow import open_feed

LIMIT, STEPS = sized(2 << 30, toy=512 << 20), sized(8, toy=2)
SCRIPT = """
import sys, torch
from torch import nn
widths = [(3, 32, 1), (32, 64, 2), (64, 64, 1), (64, 128, 2)]
blocks = [(nn.Conv2d(a, b, 3, stride, 1), nn.BatchNorm2d(b), nn.ReLU()) for a, b, stride in widths]
model = nn.Sequential(*(layer for block in blocks for layer in block))
while True:
    model.zero_grad()
    model(torch.randn(int(sys.argv[1]), 3, 32, 32)).square().mean().backward()
"""


def peak_of(command, seconds):
    """The resident peak of a bare run, as the kernel has counted it."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    select.select([os.pidfd_open(process.pid)], [], [], seconds)
    os.kill(process.pid, 9)
    return os.wait4(process.pid, 0)[2].ru_maxrss * 1024


def main() -> None:
    own = [sized("8,16,32", toy="2,3"), sized(40, toy=0.1), sys.executable, "-c", SCRIPT, "{batch}"]
    sizes, seconds, *command = sys.argv[1:] or own
    with tempfile.TemporaryDirectory() as folder:
        session = Path(folder, "session.json")
        watch = ["watch", "--set", f"batch={sizes}", "--steps", str(STEPS), "-o", str(session)]
        done = subprocess.run(
            [sys.executable, "-m", "costtui", *watch, "--", *command], capture_output=True
        )
        if done.returncode:
            sys.exit(done.stderr.decode())
        (plan,) = plans(open_feed(session).report(), [], Limits(memory=LIMIT))
    batch = str(plan.sizes["batch"])
    peak = peak_of([word.replace("{batch}", batch) for word in command], float(seconds))
    foreseen = plan.needed_memory.value / LIMIT
    print(f"batch={batch} takes {peak / LIMIT:.0%} of the limit, and {foreseen:.0%} was predicted")


if __name__ == "__main__":
    main()
