"""A million steps. Targets: costtui's memory stays flat, the session is under 10 MB, and the totals
are exact. The script's own clock is the check on the total time."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from _common import sized

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks._watching import command, printed
from costtui.engine.run.follow import open_feed

STEPS = sized(1_000_000, toy=100)
SCRIPT = """
import sys, time, torch
class Idle(torch.optim.Optimizer):
    def step(self): ...
model, x = torch.nn.Identity(), torch.ones(4, 4)
optimizer = Idle([x], {})
start = time.monotonic()
for _ in range(int(sys.argv[1])):
    model(x)
    optimizer.step()
print("took", time.monotonic() - start)
"""


def main(steps=STEPS):
    with tempfile.TemporaryDirectory() as folder, Path(folder, "output").open("w+") as output:
        session, memory = Path(folder, "session.json"), []
        watching = subprocess.Popen(
            command(session, "-c", SCRIPT, steps), stdout=output, stderr=subprocess.DEVNULL
        )
        while watching.poll() is None:
            memory.append(psutil.Process(watching.pid).memory_info().rss / 2**20)
            time.sleep(0.5)
        output.seek(0)
        (took,) = printed(output.read(), "took")
        (run,) = open_feed(session).report().watched
        size = session.stat().st_size
    stepping = sum(
        p.seconds for p in run.parts if p.name not in ("start-up", "after the last step")
    )
    quarters = [memory[len(memory) * at // 8] for at in (2, 4, 6, 7)]
    print(f"steps: {run.steps:,} of {int(steps):,}")
    print(f"their time: {stepping:.4f} s, and {took:.4f} s by the script's own clock")
    print(f"session: {size / 1e6:.1f} MB")
    print(
        "costtui's memory at 25, 50, 75 and 88% of the run:", *(f"{m:.1f}" for m in quarters), "MiB"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
