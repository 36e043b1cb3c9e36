"""Killed runs, followed runs, resumed runs and full disks."""

import os
import pty
import resource
import subprocess
import threading

import pytest

from costtui import InputError
from costtui.engine.run.follow import open_feed
from costtui.engine.run.run import Run, make_spec
from costtui.engine.run.steering import knobs
from costtui.engine.run.workers import pool
from costtui.engine.session import store
from costtui.engine.session.events import Failed, Samples, Started
from costtui.engine.session.spec import Options
from tests.run.harness import (
    COSTTUI,
    events,
    marked_processes,
    start,
    until,
    write_study,
)

NOISY = "import random\ndef f(n): time.sleep(random.random() * 1e-3 * n)"
ENDLESS = {"settings": {"n": "1,2,4"}, "precision": 1e-6, "max_time": 100}


def drain(terminal):
    try:
        while os.read(terminal, 1 << 16):
            pass
    except OSError:
        os.close(terminal)


@pytest.mark.parametrize("visits", [0, 10])
def test_after_sigkill_the_session_opens_with_all_that_was_in_its_journal(tmp_path, visits):
    output, (terminal, child_side) = tmp_path / "s.json", pty.openpty()
    study = write_study(tmp_path, NOISY)
    arguments = ["--set", "n=1,2,4", "--precision", "0.001", "--max-time", "100", "-o", output]
    process = subprocess.Popen(
        [*COSTTUI, "run", f"{study}:f", *arguments],
        stdin=child_side,
        stdout=child_side,
        stderr=child_side,
        env={**os.environ, "TEST_MARK": str(tmp_path), "TERM": "xterm-256color"},
        start_new_session=True,
    )
    os.close(child_side)
    threading.Thread(target=drain, args=(terminal,), daemon=True).start()
    # The last line may be cut short, so there must be one visit more.
    until(
        lambda: output.exists() and output.read_bytes().count(b'"samples"') >= visits + bool(visits)
    )
    process.kill()
    process.wait()
    until(lambda: not marked_processes(str(tmp_path)))
    feed = open_feed(output)
    assert feed.report().status == "interrupted" and len(events(feed, Samples)) >= visits


def test_the_journal_catches_up_while_a_call_hangs(tmp_path):
    body = "def f(n): time.sleep(1000 if n == 3 else 1e-4)"
    run = start(f"{write_study(tmp_path, body)}:f", tmp_path / "s.json", settings={"n": "1,2,3"})
    until(lambda: len(events(run, Samples)) == 2)
    until(lambda: events(open_feed(run.path), Samples) == events(run, Samples))
    run.stop()
    assert run.wait(60)


def test_a_running_session_is_listed_followed_guarded_and_stopped_from_outside(tmp_path):
    target = f"{write_study(tmp_path, NOISY)}:f"
    run = start(target, tmp_path / "s.json", **ENDLESS)
    until(lambda: events(run, Samples))
    assert [(each.path, each.status) for each in store.recent()] == [(run.path, "running")]
    follower = open_feed(run.path)
    seen = len(events(follower, Samples))
    until(lambda: len(events(follower, Samples)) > seen + 5)
    for second_writer in (
        lambda: Run(run.session.spec, run.path, overwrite=True),
        lambda: Run.resume(run.path),
        lambda: follower.save_as(run.path, overwrite=True),
    ):
        with pytest.raises(InputError, match="another run is writing"):
            second_writer()
    follower.stop()
    until(lambda: not follower.live and not run.live)
    assert follower.session.events == run.session.events
    assert follower.report().status == "stopped"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["s.json", "study.py"]


def test_of_two_runs_that_start_on_one_file_only_one_writes_it(tmp_path):
    target = f"{write_study(tmp_path, 'def f(): time.sleep(1e-3)')}:f"
    spec = make_spec(target, Options(max_time=0.2, no_trace=True))
    runs = [Run(spec, tmp_path / "s.json") for _ in range(2)]
    for run in runs:
        run.start()
    assert all(run.wait(60) for run in runs)
    (winner,) = [run for run in runs if run.error is None]
    assert store.read_session(tmp_path / "s.json").events == winner.session.events


def test_a_signal_to_the_whole_job_is_no_failure_of_the_point(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_MARK", str(tmp_path))
    run = start(f"{write_study(tmp_path, NOISY)}:f", **ENDLESS)
    until(lambda: events(run, Samples))
    monkeypatch.setattr(pool, "SIGNAL_GRACE", 3.0)
    for process in marked_processes(str(tmp_path)):
        process.terminate()
    until(lambda: not marked_processes(str(tmp_path)))
    run.interrupt()
    assert run.wait(30) and not events(run, Failed)


KNOBS = """
    study = ct.Study("s")
    @study.case(k=ct.Knob([1, 2, 3, 4]))
    def f(k):
        from naps import SECONDS
        return ct.Command(["sleep", SECONDS])
"""


@pytest.fixture
def stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(knobs, "MAX_REPLICATES", 2)
    (tmp_path / "naps.py").write_text("SECONDS = 0.1")
    run = start(write_study(tmp_path, KNOBS), tmp_path / "s.json", quick=True, max_time=1000)
    until(lambda: len(events(run, Samples)) >= 3)
    run.interrupt()
    assert run.wait(30)
    return run


def resumed(path):
    run = Run.resume(path)
    run.start()
    assert run.wait(60)
    return run


def test_resuming_measures_only_what_is_missing(stopped):
    run = resumed(stopped.path)
    assert run.error is None and run.report().status == "complete"
    assert run.session.events[: len(stopped.session.events)] == stopped.session.events
    visits = [(event.series, event.process) for event in events(run, Samples)]
    assert len(visits) == len(set(visits)) and len(visits) % 4 == 0
    with pytest.raises(InputError, match="nothing to resume"):
        Run.resume(run.path)


def test_resuming_is_refused_after_an_edit_and_the_file_is_left_alone(stopped, tmp_path):
    saved = stopped.path.read_bytes()
    (tmp_path / "naps.py").write_text("SECONDS = 0.25")
    assert "naps.py has been edited" in resumed(stopped.path).error
    (tmp_path / "naps.py").write_text("SECONDS = 0.1")
    write_study(tmp_path, KNOBS.replace("sleep", "echo"))
    assert "study.py has been edited" in resumed(stopped.path).error
    assert stopped.path.read_bytes() == saved


def test_a_fresh_worker_does_not_measure_a_module_that_was_edited_meanwhile(tmp_path):
    (tmp_path / "naps.py").write_text("SECONDS = 0.1")
    run = start(write_study(tmp_path, KNOBS), tmp_path / "s.json", quick=True, processes=50)
    until(lambda: events(run, Samples))
    (tmp_path / "naps.py").write_text("SECONDS = 0.0001")
    assert run.wait(60) and "naps.py was edited" in run.report().ended
    assert min(min(each.seconds) for each in events(run, Samples)) >= 0.1


def test_resuming_is_refused_on_other_hardware(stopped):
    cpu = events(stopped, Started)[0].node.cpu
    stopped.path.write_text(stopped.path.read_text().replace(f'"cpu":"{cpu}"', '"cpu":"Z80"'))
    assert "the CPU was Z80" in resumed(stopped.path).error


def test_a_full_disk_is_reported_and_the_samples_can_be_saved_elsewhere(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)  # the limit would cut a .pyc file short
    run = start(f"{write_study(tmp_path, NOISY)}:f", tmp_path / "s.json", **ENDLESS)
    until(lambda: events(run, Samples))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (run.path.stat().st_size + 100, limits[1]))
    try:
        until(lambda: run.save_error)
        run.stop()
        run.wait(30)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "s.json" in run.save_error
    assert open_feed(tmp_path / "s.json").report().status == "interrupted"
    run.save_as(tmp_path / "elsewhere.json")
    assert store.read_session(tmp_path / "elsewhere.json").events == run.session.events
    assert run.save_error is None
