"""How soon a job's slowdown and hang are told, and whether a steady job is left alone.

`slowdowns` plants a tenth more on one of three lines of a small transformer's step. `hangs` waits
in Python, in native code that holds the GIL, and in a collective that one of two ranks skips.
`steady` leaves that transformer alone, or the command that is given after `--`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from _common import sized

from costtui.engine.run.follow import open_feed
from costtui.engine.session.events import Stacks, Steps, StepsChanged, StepsDissected

SCRIPT = """import ctypes, os, sys, time, torch
from torch import nn
what, at, seconds = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
torch.set_num_threads(1)
if what == "collective":
    torch.distributed.init_process_group("gloo")
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(*(nn.TransformerEncoderLayer(96, 4, 384) for _ in range(2)))
    def forward(self, x):
        sum(range(extra["forward"]))
        return self.blocks(x)
model, extra = Model(), dict.fromkeys(["data", "forward", "rest"], 0)
optimizer, began, times = torch.optim.AdamW(model.parameters(), 1e-5), time.monotonic(), []
for step in range(10**9):
    x = torch.randn(48, 12, 96) + 0 * sum(range(extra["data"]))
    model(x).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    sum(range(extra["rest"]))
    times.append(time.monotonic())
    if step == at and what in extra:
        sum(range(10**6))
        usual = sorted(b - a for a, b in zip(times[-40:], times[-39:]))[len(times[-39:]) // 2]
        extra[what] = int(usual / 10 / (time.monotonic() - times[-1]) * 10**6)
    if step == at and what == "python":
        time.sleep(seconds)
    if step == at and what == "native":
        ctypes.PyDLL(None).sleep(int(seconds))
    if what == "collective" and step == at and os.environ["RANK"] == "1":
        time.sleep(seconds)
    if what == "collective":
        torch.distributed.all_reduce(x)
    if step > at + 130 or time.monotonic() > began + seconds:
        break
"""
SLOW_LINES = {"data": 17, "forward": 12, "rest": 21}
HANGING_LINES = {"python": 28, "native": 30, "collective": 32}


@contextmanager
def job(what, at, seconds, given=()):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(SCRIPT)
        ranks = ["-m", "torch.distributed.run", "--master-addr=127.0.0.1", "--nproc-per-node=2"]
        script = [sys.executable, *ranks * (what == "collective"), "train.py", what, at, seconds]
        script = ["timeout", seconds, *given] if given else script
        session, env = Path(folder, "s.json"), os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
        command = map(str, [sys.executable, "-m", "costtui", "watch", "-o", session, "--", *script])
        quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
        with subprocess.Popen([*command], cwd=None if given else folder, env=env, **quiet) as one:
            yield one, session


def slowdowns(runs):
    found, at = 0, sized(100, toy=5)
    for what in ([*SLOW_LINES] * runs)[:runs]:
        with job(what, at, sized(600, toy=0.5)) as (watching, session):
            watching.wait()
            steps, told = 0, []
            for event in open_feed(session).session.events:
                steps += event.count if isinstance(event, Steps) else 0
                told += [(event, steps - at)] if isinstance(event, StepsChanged) else []
        right = [n for one, n in told if one.line and one.line[1] == SLOW_LINES[what] and n <= 100]
        found += bool(right)
        print(
            what, [(one.step, one.line and one.line[1], after) for one, after in told], flush=True
        )
    print(f"Told within 100 steps, with the right line: {found} of {runs}")


def hangs():
    for what, line in HANGING_LINES.items():
        with job(what, 20, 60) as (watching, session):
            while not session.exists():
                time.sleep(0.2)
            feed = open_feed(session)
            while feed.live and not any(isinstance(one, Stacks) for one in feed.session.events):
                time.sleep(0.2)
            (finding,) = (one for one in feed.report().findings if one.code == "stalled")
            last = max(one.at for one in feed.session.events if isinstance(one, Steps))
            told = next(one.at for one in feed.session.events if isinstance(one, Stacks))
            print(f"{what}: {told - last:.0f} s, right line: {finding.where.line == line}")
            print(f"  {finding.message}", flush=True)
            for each in psutil.Process(watching.pid).children(recursive=True):
                with suppress(psutil.Error):
                    each.kill() if "train.py" in each.cmdline() else None


def steady(seconds, given):
    with job("steady", 10**9, seconds, given) as (watching, session):
        watching.wait()
        feed = open_feed(session)
        (run,), events = feed.report().watched, feed.session.events
    counts = [
        sum(isinstance(one, k) for one in events) for k in (StepsChanged, Stacks, StepsDissected)
    ]
    print(f"{run.steps:,} steps: {counts[0]} changes, {counts[1]} stalls, {counts[2]} inspections")
    print(*run.changes, *run.parts, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "what", nargs="?", choices=["slowdowns", "hangs", "steady"], default="slowdowns"
    )
    parser.add_argument("--runs", type=int, default=sized(20, toy=1))
    parser.add_argument("--seconds", type=float, default=3600)
    parser.add_argument("command", nargs="*")
    asked = parser.parse_intermixed_args()
    {
        "slowdowns": lambda: slowdowns(asked.runs),
        "hangs": hangs,
        "steady": lambda: steady(asked.seconds, asked.command),
    }[asked.what]()
