"""Runs studies for real, in this process or through the command line."""

import json
import os
import subprocess
import sys
import textwrap
import time
from collections import Counter

import psutil

from costtui.engine.run.run import Run, make_spec
from costtui.engine.session.events import Failed, Samples
from costtui.engine.session.spec import Options
from tests import forking

COSTTUI = [sys.executable, "-m", "costtui"]
PRELUDE = """\
import os, sys, time
import costtui as ct
def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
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


def timed(target, output=None, program=None, **options):
    """Without the inspection passes."""
    return finish(target, output, program, no_trace=True, **options)


def stopped_once(condition, run):
    """Stops a started run once the condition holds of it, rather than at its own end."""
    until(lambda: condition(run) or not run.live, 120)
    run.stop()
    assert run.wait(60) and run.error is None, run.report().log
    return run


def visited(target, points=1, times=1, **options):
    """A run that is stopped once so many points have each had so many visits, or have failed."""

    def enough(run):
        counts = Counter((each.series, each.size) for each in events(run, Samples))
        counts.update({(each.series, each.size): times for each in events(run, Failed)})
        return sum(count >= times for count in counts.values()) >= points

    return stopped_once(enough, start(target, **{"quick": True, "no_trace": True, **options}))


def measure(target, **options):
    run = finish(target, **options)
    assert run.error is None, run.report().log
    return run.report()


def events(run, kind):
    return [event for event in run.session.events if isinstance(event, kind)]


def fastest(run, size=None):
    """Seconds of the fastest call at that size, by the wall clock, with nothing taken off."""
    return min(time for each in events(run, Samples) if each.size == size for time in each.seconds)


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
