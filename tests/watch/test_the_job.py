"""The script is the user's job: nothing that happens to costtui may reach it."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import psutil
import pytest

from costtui.engine.run.follow import open_feed
from costtui.engine.session.events import Steps
from costtui.tui.cli.main import invoke
from tests.run.harness import COSTTUI, cli, codes, goes_on, until

LOOP = """\
import os, sys, time
def make(pause):
    def work(at, *, noise=""):
        time.sleep(pause)
        print(noise, end="")
        return at + 1
    return work
work = make(0.002)
"""
UNTIL_TOLD = """
open("pid", "w").write(str(os.getpid()))
at = 0
try:
    while not os.path.exists("enough"):
        at = work(at, noise="x" * 4000 + "\\n")
        open("at.new", "w").write(str(at))
        os.replace("at.new", "at")
except KeyboardInterrupt:
    open("interrupted", "w")
    raise
open("finished", "w")
"""
WATCH = ("watch", "-o", "session.json", "--step", "job.py:work")
JOB = ("--", sys.executable, "job.py")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    yield tmp_path
    (tmp_path / "enough").touch()


def write(folder, body):
    (folder / "job.py").write_text(LOOP + textwrap.dedent(body))


def start(folder):
    write(folder, UNTIL_TOLD)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    watching = subprocess.Popen([*COSTTUI, *WATCH, *JOB], **pipes)
    goes_on(folder, steps=60)
    return watching


def report(folder):
    return open_feed(folder / "session.json").report()


def test_a_stalled_and_then_killed_costtui_leaves_the_script_running(folder):
    with start(folder) as watching:
        feed = open_feed(folder / "session.json")
        until(lambda: any(isinstance(each, Steps) for each in feed.session.events))
        assert feed.live and feed.report().watched[0].outcome == "running"
        watching.send_signal(signal.SIGSTOP)
        goes_on(folder, steps=60)
        watching.kill()
    goes_on(folder, steps=60)
    until(lambda: not list(folder.glob("costtui-*")))
    (folder / "enough").touch()
    until((folder / "finished").exists)
    assert report(folder).status == "interrupted" and report(folder).watched[0].steps


def test_a_stop_from_another_terminal_ends_only_the_watching(folder):
    with start(folder) as watching:
        open_feed(folder / "session.json").stop()
        until(lambda: report(folder).status == "stopped")
        goes_on(folder, steps=60)
        assert watching.poll() is None and report(folder).watched[0].outcome == "left running"
        (folder / "enough").touch()
        assert watching.wait() == 0


def test_steps_ends_the_script_after_that_many(folder):
    write(folder, UNTIL_TOLD)
    assert cli(*WATCH, "--steps", "7", "--in-place", *JOB).returncode == 0
    (run,) = report(folder).watched
    assert (run.steady.samples, run.exit_status) == (7, None)
    assert not psutil.pid_exists(int((folder / "pid").read_text()))


def test_its_output_its_status_and_its_own_sitecustomize_come_through(folder):
    (folder / "site").mkdir()
    (folder / "site" / "sitecustomize.py").write_text("MINE = 'my own'")
    write(
        folder,
        """
        import inspect, sitecustomize
        assert [work(at) for at in range(30)] == list(range(1, 31))
        print(sitecustomize.MINE, inspect.signature(work), "costtui" in sys.modules)
        print("\\n".join(map(str, range(2000))), file=sys.stderr)
        sys.exit(7)
        """,
    )
    paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(folder / "site")]))
    done = cli(*WATCH, *JOB, env={**os.environ, "PYTHONPATH": paths})
    assert done.returncode == 7
    assert done.stdout.startswith("my own (at, *, noise='') False\n")
    assert "\n".join(map(str, range(2000))) in done.stderr
    data = json.loads(cli("report", "session.json", "--format", "json").stdout)
    assert [(each["steps"], each["exit_status"]) for each in data["watched"]] == [(30, 7)]
    assert "cannot be resumed" in cli("resume", "session.json").stderr
    assert not list(folder.glob("costtui-*"))


def test_a_fault_in_the_hooks_turns_them_off_and_is_told(folder):
    write(
        folder,
        """
        for at in range(150):
            work(at)
            if at == 60:
                sys.modules["_costtui.engine.probe.watch.log"].json = None
        print("reached the end")
        """,
    )
    done = cli(*WATCH, *JOB)
    assert done.returncode == 0 and "reached the end" in done.stdout
    assert "turned themselves off (AttributeError" in " ".join(done.stderr.split())
    assert "incomplete-input" in codes(report(folder))


def test_a_size_that_runs_out_of_memory_is_a_failed_point(folder):
    write(
        folder,
        """
        if int(sys.argv[1]) > 4:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        while True:
            work(0)
        """,
    )
    done = cli(*WATCH, "--set", "n=1,2,8", "--set", "mode=a", "--steps", "5", *JOB, "{n}", "{mode}")
    assert done.returncode == 0, done.stderr
    (series,) = report(folder).series
    assert (series.axis, series.params) == ("n", {"mode": "a"})
    assert [point.samples for point in series.points] == [5, 5, 0]
    assert series.points[-1].error.startswith("out of memory")


@pytest.mark.parametrize(
    ("command", "said"),
    [(["true"], "is not Python 3.10"), ([sys.executable, "-c", "pass"], "neither torch nor JAX")],
)
def test_with_no_step_it_says_what_was_seen_and_what_to_try(command, said):
    """A job's status is its own, unless it was to pass a gate."""
    for options, status in ((), 0), (("--steps", "5"), 3), (("--fail-on", "input-bound"), 3):
        done = cli("watch", *options, "--", *command)
        assert done.returncode == status and said in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("python job.py", "after --"),
        ("-- no-such-program", "no such program"),
        ("-- job.py", "write `python job.py`"),
        ("--set n=1,2 -- true", "has no {n}"),
        ("--set n=1,,2 -- true {n}", "empty value"),
        ("--steps 5 -- ./ssh node", "run costtui under ssh"),
        ("--steps 0 -- true", "at least 1"),
        ("--step job.py -- true", "FILE:FUNCTION"),
        ("--step gone.py:work -- true", "cannot read gone.py"),
        ("--step job.py:wrok -- true", "it has make, make.work"),
        ("--limit train=1s -- true", "only case is `step`"),
    ],
)
def test_bad_input_gets_one_line(folder, capfd, words, said):
    write(folder, "")
    (folder / "ssh").touch(0o755)
    assert invoke(["watch", *words.split()]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert said in line
