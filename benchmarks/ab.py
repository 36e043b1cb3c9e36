"""How often `ab` names a planted change in real code, how often it cries wolf, and its time.

Each trial runs the command on a small repository, whose working tree differs from its commit in
the library that the study imports. Targets, alone and beside a busy loop:

- 10% more of one term reads "slower" for it and "same" for the other, in 19 of 20 runs.
- With --threshold 1, 3% more of one term is found in 18 of 20.
- Unchanged code fails `--fail-on slower` in at most 1 of 100.
- A verdict takes at most 10 s beyond imports.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from _common import TOY, sized

from costtui.engine.session.events import Declared, OfA, Progress, Samples
from costtui.engine.session.store import read_session

# The small operations are the fixed cost, and the pass over the data is the marginal cost. `more`
# is a part of the data that is passed over again, and is empty in A.
LIBRARY = """
import {module} as lib

{configure}
small = lib.ones(8)


def prepare(n):
    data, out = lib.linspace(1.0, 2.0, n), lib.empty(n)
    return data, out, data[: round({more} * n)], out[: round({more} * n)]


def step(data, out, more, more_out):
    for _ in range({operations}):
        lib.add(small, small)
    for _ in range({passes}):
        lib.{function}(data, out=out)
        lib.{function}(more, out=more_out)
"""
LIBRARIES = {
    "numpy": {"module": "numpy", "operations": 1000, "function": "sin", "passes": 3},
    "torch": {"module": "torch", "operations": 500, "function": "lgamma", "passes": 2},
    # Its speed depends by up to 20% on where malloc puts each array, which changes with each pair.
    "unaligned": {"module": "numpy", "operations": 1000, "function": "log", "passes": 24},
}
STUDY = """
import costtui as ct
import library

study = ct.Study("ab")


@study.case(n=[16, 1024, 4096, 16384, 65536])
def step(n):
    arrays = library.prepare(n)
    return lambda: library.step(*arrays)
"""
# For each: the factors on the two terms, the threshold, and the right verdicts.
TRIALS = {
    "fixed+10": (1.1, 1.0, 5, ("slower", "same")),
    "marginal+10": (1.0, 1.1, 5, ("same", "slower")),
    "fixed+3": (1.03, 1.0, 1, ("slower", None)),
    "marginal+3": (1.0, 1.03, 1, (None, "slower")),
    "unchanged": (1.0, 1.0, 5, (None, None)),
}


def write_library(folder, name, fixed=1.0, marginal=1.0):
    fields = LIBRARIES[name] | {"more": round(marginal - 1, 3)}
    fields["operations"] = round(fields["operations"] * fixed)
    source = LIBRARY.format(configure="lib.set_num_threads(1)" * (name == "torch"), **fields)
    (folder / "library.py").write_text(source + "# edited\n" * (folder / ".git").exists())


def make_repository(folder, name):
    write_library(folder, name)
    (folder / "study.py").write_text(STUDY)
    commit(folder)


def commit(folder):
    author = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    for words in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "A"]):
        subprocess.run(["git", *words], cwd=folder, check=True)


def importing(session):
    """Seconds in which a worker was starting and loading the study."""
    total, since = 0.0, None
    for event in session.events:
        own = event.inner if isinstance(event, OfA) else event
        if since is not None and (isinstance(own, Declared | Progress) or hasattr(own, "setup")):
            prepared = getattr(own, "setup", 0) + getattr(own, "warmup", 0)
            total, since = total + event.at - since - prepared, None
        if isinstance(own, Progress) and own.doing.startswith(("loading", "starting pair")):
            since = event.at
    return total


def seconds_beyond_imports(session):
    """Until the last turn, which settles the verdict, and until the lines and memory are known."""
    turns = [each.at for each in session.events if isinstance(each, Samples)]
    imports = importing(session)
    return {"verdict": turns[-1] - imports, "seconds": session.events[-1].at - imports}


def run_once(folder, library, trial, session):
    fixed, marginal, threshold, right = TRIALS[trial]
    write_library(folder, library, fixed, marginal)
    command = [sys.executable, "-m", "costtui", "ab", "study.py", "--rev", "HEAD", "--overwrite"]
    command += ["--threshold", str(threshold), "--fail-on", "slower", "--format", "json"]
    command += ["--no-trace"] * (not trial.endswith("+10"))  # inspection changes no verdict
    command += ["--quick", "--threshold", "50"] * TOY
    done = subprocess.run([*command, "-o", session], cwd=folder, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(done.stderr)
    (found,) = json.loads(done.stdout)["comparisons"]
    terms = [found["fixed"], found["marginal"]]
    named = all(
        wanted in (None, term["verdict"]) for wanted, term in zip(right, terms, strict=True)
    )
    return {
        "right": named and done.returncode == int(trial != "unchanged"),
        "verdicts": [term["verdict"] for term in terms],
        "ratios": [term["ratio"] for term in terms],
        **seconds_beyond_imports(read_session(session)),
        "load": os.getloadavg()[0],
    }


@contextlib.contextmanager
def busy_loop(wanted):
    loop = subprocess.Popen([sys.executable, "-c", "while True: pass"]) if wanted else None
    try:
        yield
    finally:
        if loop:
            loop.kill()
            loop.wait()


def summarise(records):
    groups = defaultdict(list)
    for record in records:
        groups[record["library"], record["trial"], record["busy"]].append(record)
    for (library, trial, busy), runs in sorted(groups.items()):
        verdict, whole = ([run[key] for run in runs] for key in ("verdict", "seconds"))
        ratios = (
            statistics.median(run["ratios"][at]["value"] for run in runs if run["ratios"][at])
            for at in (0, 1)
        )
        print(
            f"{library:5} {trial:11} {'busy' * busy:4} "
            f"right in {sum(run['right'] for run in runs):3} of "
            f"{len(runs):3}; ratios {' and '.join(f'{each:.3f}' for each in ratios)}; "
            f"verdict in {statistics.median(verdict):.1f} s (at most {max(verdict):.1f}), "
            f"all in {statistics.median(whole):.1f} s (at most {max(whole):.1f}); "
            f"load {statistics.fmean(run['load'] for run in runs):.1f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--runs", type=int, default=sized(20, toy=1), help="of each change; 5 times it unchanged"
    )
    parser.add_argument("--library", choices=LIBRARIES, action="append")
    parser.add_argument("--trial", choices=TRIALS, action="append")
    parser.add_argument("--busy", action="store_true", help="beside a busy loop")
    parser.add_argument("--log", type=Path, help="keep each run here, and go on from what it holds")
    parser.add_argument("--for", dest="seconds", type=float, help="start no run after this long")
    given = parser.parse_args()
    lines = given.log.read_text().splitlines() if given.log and given.log.exists() else []
    records, end = [json.loads(line) for line in lines], time.monotonic() + (given.seconds or 1e9)
    wanted = [
        {"library": library, "trial": trial, "busy": given.busy, "run": run}
        for library in given.library or sized(("numpy", "torch"), toy=("numpy",))
        for trial in given.trial or sized(TRIALS, toy=("fixed+3",))
        for run in range(given.runs * (5 if trial == "unchanged" else 1))
    ]
    with tempfile.TemporaryDirectory() as scratch, busy_loop(given.busy):
        for key in sorted(wanted, key=lambda key: key["run"]):
            if time.monotonic() > end or any(key.items() <= each.items() for each in records):
                continue
            if not (folder := Path(scratch, key["library"])).exists():
                folder.mkdir()
                make_repository(folder, key["library"])
            name = "-".join(map(str, key.values())) + ".json"
            session = given.log.absolute().with_name(name) if given.log else Path(scratch, name)
            records.append(key | run_once(folder, key["library"], key["trial"], session))
            if given.log:
                with given.log.open("a") as file:
                    print(json.dumps(records[-1]), file=file)
    summarise(records)


if __name__ == "__main__":
    main()
