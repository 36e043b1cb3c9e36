"""A job of 512 ranks, whose marks one process replays. Targets: costtui takes under half a core
with its dashboard open, and a key takes under 0.2 s."""

import os
import select
import sys
import tempfile
import time
from pathlib import Path

import psutil
from _common import sized

sys.path.insert(0, str(Path(__file__).parents[1]))

from costtui.engine.run.follow import open_feed
from tests.screen.terminals import Pty

RANKS, SECONDS, STEP = sized(512, toy=4), sized(30, toy=0.3), sized(0.5, toy=0.05)
REPLAY = """
import json, os, sys, time
ranks, step = map(float, sys.argv[1:])
marks = __import__("_costtui.engine.probe.watch.marks", fromlist=["marks"])
folder = sys.modules["_costtui.engine.probe.watch"]._logs[0]()._folder
while not os.path.exists("end"):
    now, tenth = time.monotonic_ns(), int(step * 1e8)
    for rank in range(int(ranks)):
        line, at = [[marks.FACTS, {"rank": rank}]], now
        late = 2 * (rank == 3)
        spans = [(marks.DATA, 1 + late), (marks.FORWARD, 2, 1, 0, 8, 32), (marks.BACKWARD, 3)]
        for kind, length, *more in (*spans, (marks.PEERS, 3 - late), (marks.OPTIMIZER, 1, 9)):
            line += [[kind, at, *more], [marks.LEAVE, at := at + length * tenth]]
        with open(f"{folder}/{rank + 10**7}-0.0.marks", "a") as file:
            file.write(json.dumps(line) + "\\n")
    time.sleep(max(0, step - (time.monotonic_ns() - now) / 1e9))
"""


ANSWERS = {"3": "Where a step goes", "7": "Environment", "1": "step time"}


def key_time(terminal, key):
    terminal.text  # noqa: B018 (brings the emulator up to date, outside the timing)
    terminal.send(key)
    start = arrived = time.perf_counter()
    while ANSWERS[key] not in terminal.text:
        select.select([terminal.master], [], [], 10)
        arrived = time.perf_counter()
        terminal.read(0.005)
    terminal.read(sized(0.5, toy=0))
    return arrived - start


def main():
    command = sys.executable, "-c", REPLAY, RANKS, STEP
    with Pty("watch", "--no-trace", "-o", "s.json", "--", *command, size=(160, 45)) as terminal:
        try:
            terminal.wait_for("step time")
            costtui, loads = psutil.Process(terminal.process.pid), []
            for _ in range(3):
                costtui.cpu_percent()
                terminal.read(SECONDS / 3)
                loads.append(f"{costtui.cpu_percent():.0f}%")
            keys = sorted(key_time(terminal, key) for key in [*ANSWERS] * sized(7, toy=1))
        finally:
            Path("end").touch()
        terminal.wait_for("complete")
    report, size = open_feed(Path("s.json")).report(), Path("s.json").stat().st_size
    (run,) = report.watched
    print(f"{len(run.ranks)} ranks, {run.steps} steps, {size / 1e6:.1f} MB")
    print(f"costtui's share of a core, in three stretches: {', '.join(loads)}")
    print(f"a key takes {keys[len(keys) // 2]:.2f} s, and at the most {keys[-1]:.2f} s")
    print(*(each.message for each in report.findings if each.code == "slow-rank"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_DATA_HOME"] = folder
        os.chdir(folder)
        main()
