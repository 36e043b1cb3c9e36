"""Whether trials that are ended or killed at random moments leave a change or a process behind.

`python benchmarks/trial_safety.py [TRIALS]`, as a user other than root. Each trial writes, renames
and removes files from Python, C and the shell, in its own folder, another one and the home folder.
Half run with an overlay, and half on a node that forbids `unshare`.
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from _common import sized

sys.path.insert(0, str(Path(__file__).parents[1]))

from costtui.engine.run.janitor import remove_tree
from tests.harm import writers
from tests.harm.nodes import on_node
from tests.run.harness import COSTTUI, marked_processes

ENDINGS = ("--steps", "--max-time", "SIGKILL", "SIGKILL to the group", "SIGTERM", "SIGINT")
LATEST = 2.0  # seconds; the first third of these is costtui's own start
TIDYING = 5.0
TRIALS = sized(200, toy=1)


def trial(root: Path, means: str, ending: str, rng: random.Random) -> dict[str, bool]:
    work = writers.make_files(root)
    (root / "tmp").mkdir()
    before, moment = writers.snapshot(root), rng.uniform(0.05, LATEST)
    options = ["--steps", rng.randrange(1, 400) if ending == "--steps" else 10**6]
    options += ["--max-time", moment] * (ending == "--max-time")
    watch = ["watch", "-o", root / "session.json", "--step", f"{writers.__file__}:step", *options]
    script = [sys.executable, writers.__file__, "all", rng.randrange(10**6), 10**7]
    folders = {"HOME": root / "home", "TMPDIR": root / "tmp", "XDG_DATA_HOME": root / "data"}
    env = os.environ | {name: str(path) for name, path in (folders | {"TEST_MARK": root}).items()}
    with (root / "output").open("wb") as output:
        running = subprocess.Popen(
            [*map(str, (*on_node(means), *COSTTUI, *watch, "--", *script))],
            cwd=work,
            env=env,
            stdout=output,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
    if ending.startswith("SIG"):
        time.sleep(moment)
        send = os.killpg if "group" in ending else os.kill
        send(running.pid, signal.Signals[ending.split()[0]])
    running.wait(60)
    deadline = time.monotonic() + TIDYING
    while (left := marked_processes(str(root))) and time.monotonic() < deadline:
        time.sleep(0.05)
    for process in left:
        process.kill()
    return {
        "trials": True,
        "had begun to write": (root / "output").read_bytes().startswith(b"[("),
        "changed a file": writers.snapshot(root) != before,
        "left a process": bool(left),
    }


def main(trials: int = TRIALS) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    rng, counts = random.Random(0), {"overlay": Counter[str](), "refusal": Counter[str]()}
    for number in range(trials):
        means, root = [*counts][number % 2], Path(tempfile.mkdtemp()).resolve()
        counts[means].update(trial(root, means, rng.choice(ENDINGS), rng))
        remove_tree(root)
    for means, counted in counts.items():
        print(
            f"{means}, as user {os.geteuid()}:", ", ".join(f"{n:d} {k}" for k, n in counted.items())
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
