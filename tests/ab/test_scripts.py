"""`ab --watch` and `watch --set`, with real trials that take turns."""

import itertools
import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from costtui.engine.probe.trial.ports import _on_own_port
from costtui.engine.run.follow import open_feed
from costtui.engine.session.events import Launched, Steps
from costtui.engine.session.store import read_session
from tests.ab.repository import Repository
from tests.run.harness import cli, marked_processes, until
from tests.screen.driving import showing

# Its child stamps the time for as long as it is allowed to run. The stamps go to a cache's folder,
# which a trial writes as usual.
LOOP = """
    import os, sys, time

    def spin(seconds):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            pass

    def step():
        spin(0.002)
        # more

    if os.environ.get("STAMPS") and not os.fork():
        with open(f"{os.environ['STAMPS']}/{os.getpid()}", "w", buffering=1) as stamps:
            while True:
                print(time.monotonic(), file=stamps)
                time.sleep(0.001)
    for count in range(int(os.environ.get("STEPS", 10**9))):
        step()
"""
SCRIPT = ("--watch", "--step", "loop.py:step", "--threshold", "40", "--format", "json")
COMMAND = ("--", sys.executable, "loop.py")


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "project", {"loop.py": LOOP})


async def test_a_slower_step_fails_the_gate_with_its_line_and_changes_no_file(repository, tmp_path):
    edited = LOOP.replace("# more", "sum(range(400_000)); open('out', 'w')")
    repository.write({"loop.py": "# moves every line\n" + edited.replace("\n    ", "\n")})
    before = repository.snapshot()
    words = ("--quick", "--rev", "main", "--fail-on", "slower", *SCRIPT, *COMMAND)
    done = cli("ab", "-o", tmp_path / "s.json", *words, cwd=repository.folder, env=repository.env)
    (found,) = json.loads(done.stdout)["comparisons"]
    async with showing(open_feed(tmp_path / "s.json").report()) as user:
        assert "slower" in user.row_with("  time  ") and "slower" in user.row_with("· the rest")
    assert (
        done.returncode == 1
        and found["times"][0]["verdict"] == found["phases"]["other"]["verdict"] == "slower"
    )
    assert found["lines"][0]["source"].startswith("sum(range") and repository.snapshot() == before
    assert found["agreement"]["verdict"] == "unchecked"


@pytest.mark.parametrize(
    ("line", "said"),
    [("assert count < 30, 'planted'", "planted"), ("time.sleep(999 * (count > 30))", "--timeout")],
)
def test_a_script_that_fails_or_hangs_in_b_alone_does_not_pass(repository, line, said):
    repository.write({"loop.py": LOOP.replace("# more", line)})
    done = repository.ab("--fail-on", "slower", "--timeout", "4", *SCRIPT, *COMMAND)
    assert done.returncode == 1 and "fails in B" in done.stderr and said in done.stderr


def test_sides_that_cannot_be_alive_together_run_one_after_the_other(repository):
    taken = "import socket; s = socket.socket(socket.AF_UNIX); s.bind('\\0' + os.environ['PORT'])"
    repository.write({"loop.py": LOOP.replace("def spin", f"{taken}\n    def spin")})
    repository.env |= {"PORT": str(repository.folder)[-90:], "STEPS": "40"}
    done = repository.ab("--env-a", "A=1", *SCRIPT, *COMMAND, rev=None)
    found = json.loads(done.stdout)
    assert "one after the other" in found["cautions"][0] and found["comparisons"][0]["times"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("--watch", "loop.py"), "--watch takes a script's command"),
        (("--watch", "--cold", *COMMAND), "--cold is not for --watch"),
        (("--step", "loop.py:step", *COMMAND), "--step is for a script"),
    ],
)
def test_options_that_do_not_go_together_are_refused(repository, words, said):
    assert said in repository.refusal(*words)


def test_settings_take_turns_and_all_of_a_trial_that_waits_is_stopped(repository, tmp_path):
    (stamps := tmp_path / "stamps").mkdir()
    env = repository.env | {"STAMPS": str(stamps), "CUDA_CACHE_PATH": str(stamps)}
    words = ("--set", "n=1,2", "--step", "loop.py:step", "--no-trace", "-o", tmp_path / "s.json")
    assert not cli("watch", *words, *COMMAND, "{n}", cwd=repository.folder, env=env).returncode
    events = read_session(tmp_path / "s.json").events
    turns = [(one.round, one.run) for one in events if isinstance(one, Steps) and one.groups]
    assert sum(isinstance(one, Launched) for one in events) == 2 and turns != sorted(
        turns, key=lambda t: t[1]
    )
    assert [{run for at, run in turns if at == round_} for round_, _ in turns[:8]] == [{0, 1}] * 8
    every = sorted(
        (float(at), file.name) for file in stamps.iterdir() for at in file.read_text().split()
    )
    changes = sum(a[1] != b[1] for a, b in itertools.pairwise(every))
    assert 0 < changes <= len(turns) + 4


def test_trials_at_rest_end_when_costtui_is_killed(repository):
    mark = str(repository.folder)
    command = [sys.executable, "-m", "costtui", "ab", "--env-a", "A=1", *SCRIPT, *COMMAND]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        command, cwd=repository.folder, env=repository.env | {"TEST_MARK": mark}, **quiet
    ) as run:
        until(
            lambda: any(
                one.info["status"] == psutil.STATUS_STOPPED for one in marked_processes(mark)
            )
        )
        os.kill(run.pid, signal.SIGKILL)
    until(lambda: not marked_processes(mark))


def test_each_trial_has_its_own_port_for_its_ranks(tmp_path):
    class Store:
        def __init__(self, host_name, port):
            self.port = port or 4000

    def port_of(trial, host, port):
        (tmp_path / trial).mkdir(exist_ok=True)
        _on_own_port(Store.__init__, tmp_path / trial)(store := Store("", 1), host, port=port)
        return store.port

    own = port_of("a", "localhost", 29500)
    assert 29500 != own == port_of("a", "127.0.0.1", 29500) == port_of("a", "localhost", own)
    assert port_of("a", "localhost", 0) == port_of("a", "localhost", 4000) == 4000
    assert port_of("b", "localhost", 29500) != 29500 == port_of("b", "another-node", 29500)
