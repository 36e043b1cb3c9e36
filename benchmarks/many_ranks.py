"""A job of 512 ranks, whose marks one process replays. Targets: costtui takes under half a core
with its dashboard open, and a key takes under 0.2 s."""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

from _common import sized
from msgspec.structs import replace

from costtui.engine.run.run import Run, make_spec
from costtui.engine.session.spec import Options, Program, Watch
from costtui.tui.app.application import CosttuiApp

RANKS, SECONDS, STEP = sized(512, toy=4), sized(60, toy=1), sized(0.5, toy=0.05)
REPLAY = """
import json, sys, time
ranks, seconds, step = map(float, sys.argv[1:])
marks = __import__("_costtui.engine.probe.watch.marks", fromlist=["marks"])
folder, end = sys.modules["_costtui.engine.probe.watch"]._logs[0]()._folder, time.time() + seconds
while time.time() < end:
    now, tenth = time.monotonic_ns(), int(step * 1e8)
    for rank in range(int(ranks)):
        line, at = [[marks.FACTS, {"rank": rank}]], now
        spans = (marks.DATA, 1 + 2 * (rank == 3)), (marks.FORWARD, 2, 1, 0, 8, 32), (marks.BACKWARD, 3)
        for kind, length, *more in (*spans, (marks.PEERS, 3 - 2 * (rank == 3)), (marks.OPTIMIZER, 1, 9)):
            line += [[kind, at, *more], [marks.LEAVE, at := at + length * tenth]]
        with open(f"{folder}/{rank + 10**7}-0.0.marks", "a") as file:
            file.write(json.dumps(line) + "\\n")
    time.sleep(max(0, step - (time.monotonic_ns() - now) / 1e9))
"""


async def press_keys(run):
    keys = []
    async with CosttuiApp(run, start=run).run_test(size=(160, 45)) as pilot:
        await asyncio.sleep(SECONDS / 3)
        wall, cpu = time.perf_counter(), time.process_time()
        await asyncio.sleep(SECONDS / 3)
        load = (time.process_time() - cpu) / (time.perf_counter() - wall)
        while run.live:
            for key in "3", "down", "5", "7", "1":
                began = time.perf_counter()
                await pilot.press(key)
                keys.append(time.perf_counter() - began)
                await asyncio.sleep(0.3)
    return load, sorted(keys) or [0.0]


def main():
    argv = sys.executable, "-c", REPLAY, *map(str, (RANKS, SECONDS, STEP))
    spec = replace(make_spec("", Options(no_trace=True), Program(argv=argv)), watch=Watch())
    with tempfile.TemporaryDirectory() as folder:
        run = Run(spec, Path(folder, "session.json"))
        load, keys = asyncio.run(press_keys(run))
        run.wait()
        report, size = run.report(), run.path.stat().st_size
    print(
        f"{len(report.watched[0].ranks)} ranks, {report.watched[0].steps} steps, {size / 1e6:.1f} MB"
    )
    print(f"costtui takes {load:.0%} of a core")
    print(f"a key takes {keys[len(keys) // 2]:.3f} s, and at the most {keys[-1]:.3f} s")
    print(*(each.message for each in report.findings if each.code == "slow-rank"))


if __name__ == "__main__":
    main()
