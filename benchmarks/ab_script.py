"""How often `ab --watch` finds a line that makes a script's steps 3% slower, and how quickly.

    python benchmarks/ab_script.py [--runs N] [--same N] [--busy] [--keep FOLDER]
        [--after TEXT -- PYTHON SCRIPT...]

The script's folder is copied into a new repository. B spins for 3% of a step, on a new line after
the one that holds TEXT. Without a command it takes a small loop of its own. Targets, alone and
beside a busy loop, with --threshold 1:

- The gate fails, and the report's first line is the new one, in 18 of 20 runs.
- That takes a median of 20 s beyond the script's start-up.
- The same code fails at most 1 of 100 gates.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from _common import TOY, sized
from ab import busy_loop, commit

from costtui.engine.session.events import Progress
from costtui.engine.session.store import read_session

MORE = 0.03
SESSION = "session.json"
# In a module of its own, outside the project, so that its time counts on the line that calls it.
SPIN = """
import time


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass
"""
LOOP = f"""
def step():
    sum(range({sized(1_000_000, toy=20_000)}))  # the work


while True:
    step()
"""


def compare(folder, words):
    """The exit status, the comparison, and the seconds in which no script was starting."""
    session = folder.with_name(SESSION)
    command = [sys.executable, "-m", "costtui", "ab", "--watch", "--rev", "HEAD", "--overwrite"]
    command += ["--threshold", "1", "--fail-on", "slower", "--format", "json", "-o", session]
    command += ["--max-time", "3"] * TOY
    done = subprocess.run([*command, *words], cwd=folder, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(done.stderr)
    events = read_session(session).events
    told = [each for each in events if isinstance(each, Progress)]
    ends = [*(each.at for each in told[1:]), events[-1].at]
    starting = (
        end - one.at for one, end in zip(told, ends, strict=True) if "starting" in one.doing
    )
    return done.returncode, json.loads(done.stdout)["comparisons"][0], ends[-1] - sum(starting)


def step_of(folder, words):
    """As `ab` times it: beside a busy loop, `watch` would leave torch's threads to spin."""
    costtui, session = [sys.executable, "-m", "costtui"], folder.with_name("first.json")
    command = ["ab", "--watch", "--rev", "HEAD", "--quick", "--no-trace", "-o", session, *words]
    subprocess.run([*costtui, *command], cwd=folder, capture_output=True, check=True)
    report = subprocess.check_output([*costtui, "report", session, "--format", "json"])
    return json.loads(report)["series"][0]["points"][0]["seconds"]["value"]


def planted(text, after, seconds):
    lines = text.splitlines(keepends=True)
    at = next(at for at, line in enumerate(lines) if after in line)
    indent = lines[at][: len(lines[at]) - len(lines[at].lstrip())]
    lines.insert(at + 1, f"{indent}__import__('spin').spin({seconds:.6f})\n")
    return "".join(lines), at + 2


def report(name, runs, session, keep):
    status, found, seconds, is_right = runs[-1]
    if keep and not is_right:
        shutil.copy(session, keep / f"{name} {len(runs)}.json")
    time, median = found["times"][0], statistics.median(each[2] for each in runs)
    ratio = "{value:.3f} ({low:.3f} to {high:.3f})".format(**time["ratio"])
    print(f"  {time['verdict']}, {ratio}, exit {status}, {seconds:.1f} s")
    right = sum(each[3] for each in runs)
    print(f"{name}: right in {right} of {len(runs)}, in a median of {median:.1f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=sized(20, toy=1), help="of the slower code")
    parser.add_argument("--same", type=int, default=sized(100, toy=0), help="runs of the same code")
    parser.add_argument("--busy", action="store_true", help="beside a busy loop")
    parser.add_argument("--keep", type=Path, help="a folder for the sessions of wrong runs")
    parser.add_argument("--after", default="# the work")
    parser.add_argument("command", nargs="*")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, busy_loop(given.busy):
        folder, words = Path(scratch, "project"), ["--", *given.command]
        if given.command:
            shutil.copytree(".", folder, ignore=shutil.ignore_patterns(".git"))
        else:
            folder.mkdir()
            (folder / "loop.py").write_text(LOOP)
            words = ["--step", "loop.py:step", "--", sys.executable, "loop.py"]
        commit(folder)
        (library := Path(scratch, "site-packages")).mkdir()
        (library / "spin.py").write_text(SPIN)
        os.environ["PYTHONPATH"] = os.pathsep.join([str(library), os.environ.get("PYTHONPATH", "")])
        script = folder / next(word for word in words[words.index("--") :] if word.endswith(".py"))
        text, slower, same = script.read_text(), [], []
        edited, line = planted(
            text, given.after, MORE * step_of(folder, words) if given.runs else 0
        )
        for run in range(max(given.runs, given.same)):
            if run < given.runs:
                script.write_text(edited)
                status, found, seconds = compare(folder, words)
                first = [(one["line"], one["fixed"]["verdict"]) for one in found["lines"][:1]]
                slower.append((status, found, seconds, status == 1 and first == [(line, "slower")]))
                report("3% slower", slower, folder.with_name(SESSION), given.keep)
            if run < given.same:
                script.write_text(text)
                status, found, seconds = compare(folder, words)
                same.append((status, found, seconds, status == 0))
                report("the same", same, folder.with_name(SESSION), given.keep)


if __name__ == "__main__":
    main()
