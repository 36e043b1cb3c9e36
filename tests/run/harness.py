"""Runs studies for real, in this process or through the command line."""

import json
import os
import subprocess
import sys
import textwrap
import time

import psutil

from costtui.engine.run.run import Run, make_spec
from costtui.engine.session.spec import Options
from tests import forking

COSTTUI = [sys.executable, "-m", "costtui"]
PRELUDE = """\
import os, sys, time
import costtui as ct
def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass
"""


def write_study(folder, body, name="study.py"):
    path = folder / name
    path.write_text(PRELUDE + textwrap.dedent(body))
    return path


def start(target, output=None, program=None, **options):
    run = Run(make_spec(str(target), Options(**options), program), output)
    run.start()
    return run


def finish(target, output=None, program=None, **options):
    run = start(target, output, program, **{"precision": 0.5, "quick": True, **options})
    assert run.wait(120)
    return run


def measure(target, **options):
    run = finish(target, **options)
    assert run.error is None, run.report().log
    return run.report()


def events(run, kind):
    return [event for event in run.session.events if isinstance(event, kind)]


def codes(report):
    return {finding.code for finding in report.findings}


def cli(*arguments, **how):
    """A forked costtui, unless `how` asks for something that a fork would not inherit."""
    forkable = how.keys() <= {"cwd", "env", "input", "umask"}
    python = forking.python(how.get("env") or os.environ) if forkable else [sys.executable]
    command = [*python, "-m", "costtui", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=180, **how)


def report_of(path):
    done = cli("report", path, "--format", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def marked_processes(mark):
    """Live processes that inherited the environment variable TEST_MARK with this value."""
    found = psutil.process_iter(["environ", "status"])
    return [
        process
        for process in found
        if (process.info["environ"] or {}).get("TEST_MARK") == mark
        and process.info["status"] != psutil.STATUS_ZOMBIE
    ]


def goes_on(folder, steps=100):
    """Waits until the job that counts in the file `at` has made that many more."""

    def at():
        return int((folder / "at").read_text()) if (folder / "at").exists() else 0

    first = at()
    until(lambda: at() > first + steps)
