"""A launcher's tasks run elsewhere, so it must get the chance to cancel them."""

import subprocess
import sys

import pytest

from costtui.engine.session.events import Printed
from costtui.engine.session.spec import Program
from tests.run.harness import (
    COSTTUI,
    events,
    finish,
    marked_processes,
    start,
    until,
    visited,
    write_study,
)

# Like srun, it needs a moment to cancel its step. It then goes on, as a hung one would.
SRUN = """
import pathlib, signal, subprocess, sys, time
folder = pathlib.Path(sys.argv[0]).parent
def cancel(*_):
    time.sleep(0.1)
    print("srun: forcing job termination", flush=True)
    (folder / "cancelled").touch()
    if sys.argv[1:] != ["stubborn"]:
        sys.exit(0)
signal.signal(signal.SIGTERM, cancel)
(folder / "started").touch()
if sys.argv[2:]:
    subprocess.Popen(sys.argv[1:])
time.sleep(100)
"""


@pytest.fixture
def srun(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_MARK", str(tmp_path))
    (tmp_path / "srun").write_text(SRUN)
    yield sys.executable, "-IS", str(tmp_path / "srun")
    until(lambda: not marked_processes(str(tmp_path)))


def test_one_that_runs_past_the_limit_is_asked_first_also_inside_a_script(srun, tmp_path):
    run = finish("", program=Program(argv=("sh", "-c", '"$@"; true', "-", *srun)), timeout=2)
    assert "ran past the limit" in run.report().series[0].points[0].error
    assert (tmp_path / "cancelled").exists()


def test_stopping_asks_first_and_kills_one_that_does_not_end(srun, tmp_path):
    run = start("", program=Program(argv=(*srun, "stubborn")))
    until((tmp_path / "started").exists)
    run.stop()
    assert run.wait(30) and (tmp_path / "cancelled").exists()


def test_the_guardian_asks_first_when_costtui_is_killed(srun, tmp_path):
    with subprocess.Popen([*COSTTUI, "run", "--", *srun], stderr=subprocess.DEVNULL) as process:
        until((tmp_path / "started").exists)
        process.kill()
    assert until((tmp_path / "cancelled").exists)


def test_a_studys_own_launcher_is_asked_first_and_its_protest_is_not_logged(srun, tmp_path):
    rank = "RANK=0 GROUP_RANK=0 LOCAL_RANK=0 WORLD_SIZE=2 LOCAL_WORLD_SIZE=2"
    both = f'export MINE=yes GLOO_SOCKET_IFNAME=lo {rank}; "$@" & RANK=1 LOCAL_RANK=1 "$@"'
    launcher = [*srun, "sh", "-c", both, "-", sys.executable, "-u"]
    body = f"""
        study = ct.Study("s", ranks=2, launcher={launcher!r})
        @study.case()
        def f():
            print("set up")
            return ct.Timed(int, figures={{k: os.environ[k] for k in ("MINE", "WORLD_SIZE")}})
    """
    run = visited(write_study(tmp_path, body), device="cpu")
    assert run.report().series[0].points[0].figures == {"MINE": "yes", "WORLD_SIZE": "2"}
    assert (tmp_path / "cancelled").exists()
    log = [event.text for event in events(run, Printed)]
    assert "set up" in str(log) and "forcing" not in str(log)
