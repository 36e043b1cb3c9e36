"""Runs in turns, with real workers."""

import sys
import types
from pathlib import Path

import pytest
from msgspec.structs import replace

import costtui as ct
from costtui.engine.probe.inspectors import host
from costtui.engine.run.run import Run, make_spec
from costtui.engine.run.scheduler import Scheduler
from costtui.engine.run.steering import pairs
from costtui.engine.session.events import Samples
from costtui.engine.session.spec import Baseline, Options
from tests.ab.repository import Repository
from tests.run.harness import cli, events, report_of, stopped_once, write_study

QUICKLY = {"quick": True, "no_trace": True, "threshold": 40}
# It reports its own time, so that the verdict does not depend on this machine.
BY_VARIABLE = """
    def step(n):
        row = ct.Row(float(os.environ.get("SECONDS", 2e-4)))
        return ct.Command(["true"], parse=lambda output: row)
"""
# Its set-up needs what only one process can hold.
ONE_AT_A_TIME = """
    import fcntl
    def step():
        global held
        held = open(__file__)
        try:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            raise MemoryError from None
        return ct.Timed(lambda: time.sleep(0.01), figures={"side": os.environ.get("SIDE", "B")})
"""


@pytest.fixture(autouse=True)
def short_pairs(monkeypatch):
    monkeypatch.setattr(pairs, "PAIR_SECONDS", (0.0, 0.0))


def test_a_variable_or_an_interpreter_makes_a_differ_and_needs_no_repository(tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec env SECONDS=1e-4 {sys.executable} "$@"\n')
    python.chmod(0o755)
    target = f"{write_study(tmp_path, BY_VARIABLE)}:step"
    result = ct.ab(target, python_a=python, set={"n": "1..4"}, limit="step=10us", **QUICKLY)
    times = result.comparisons[0].times
    assert len(times) > 2 and all(each.verdict == "slower" for each in times)
    assert "more fixed cost" in result.failures[0] and "over its limit" in result.failures[-1]
    assert "From A to B" in repr(result)
    assert report_of(result.path)["comparisons"] == result.to_dict()["comparisons"]


@pytest.mark.parametrize("foreseen", [False, True])
def test_two_copies_that_do_not_fit_take_longer_turns(tmp_path, monkeypatch, foreseen):
    if foreseen:
        monkeypatch.setattr(host, "room", lambda: 1 << 20)
    study = write_study(tmp_path, ONE_AT_A_TIME)
    spec = make_spec(f"{study}:step", Options(quick=True, no_trace=True, in_place=True))
    run = Run(replace(spec, ab=Baseline(env={"SIDE": "A"}, threshold=0.05)))
    run.start()
    report = stopped_once(
        lambda run: any(e.process == 1 for e in events(run, Samples)), run
    ).report()
    points = [side.series[0].points[0] for side in (report.a, report)]
    assert [(each.figures["side"], each.error) for each in points] == [("A", None), ("B", None)]
    assert report.comparison.pairs[0].times
    (remark,) = report.remarks
    assert "one alive at a time" in remark and ("host's memory" in remark) == foreseen


def test_a_hang_in_b_fails_the_gate_and_a_side_with_no_time_is_an_error(tmp_path):
    body = """
        def step(n):
            assert "BROKEN" not in os.environ
            return lambda: time.sleep(99 if n == 2 and "FINE" not in os.environ else 1e-3)
    """
    target = f"{write_study(tmp_path, body)}:step"
    result = ct.ab(target, set={"n": [1, 2]}, env_a={"FINE": 1}, timeout=1, **QUICKLY)
    assert any("in B at n=2: a call ran past" in each for each in result.failures)
    done = cli("ab", target, "--no-trace", "--max-time", 1, "--set", "n=1", "--env-a", "BROKEN=1")
    assert done.returncode == 3 and "A has no time at any size" in done.stderr.splitlines()[-1]


def test_the_line_that_changed_is_named_in_the_working_tree(tmp_path, monkeypatch):
    code = """
        import time
        def step():
            end = time.thread_time() + 2e-4
            while time.thread_time() < end: pass
            return None
    """
    project = Repository(tmp_path / "project", {"s.py": code})
    project.write({"s.py": code.replace("return None", "time.sleep(0.02)")})
    monkeypatch.chdir(project.folder)
    (found,) = ct.ab("s.py:step", rev="main", quick=True, threshold=40).to_dict()["comparisons"]
    assert found["lines"][0]["source"] == "time.sleep(0.02)"
    assert found["lines"][0]["file"] == str(project.folder / "s.py")


def test_a_study_object_in_a_test_file_runs_each_sides_version(tmp_path, monkeypatch):
    code = """
        import costtui as ct
        study = ct.Study("s")
        @study.case()
        def step(): return ct.Command(["true"], parse=lambda output: ct.Row(1e-3))
    """
    project = Repository(tmp_path / "project", {"declares.py": code})
    project.write({"declares.py": code.replace("1e-3", "2e-3")})
    monkeypatch.chdir(project.folder)
    module = types.ModuleType("declares")
    module.__file__ = str(project.folder / "declares.py")
    monkeypatch.setitem(sys.modules, "declares", module)
    exec(Path(module.__file__).read_text(), vars(module))
    assert "step takes 100% more" in ct.ab(module.study, rev="main", **QUICKLY).failures[0]


def test_a_late_hang_that_the_time_limit_cuts_off_fails_the_gate(tmp_path, monkeypatch):
    body = """
        def step():
            hangs = lambda: "FINE" not in os.environ and os.path.exists(__file__ + ".hang")
            return lambda: time.sleep(99 if hangs() else 1e-3)
    """
    carry_out = Scheduler._carry_out

    def hang_after_a_round_of_turns(self, round_):
        carry_out(self, round_)
        if round_.index == 2:
            (tmp_path / "study.py.hang").touch()

    monkeypatch.setattr(Scheduler, "_carry_out", hang_after_a_round_of_turns)
    target = f"{write_study(tmp_path, body)}:step"
    result = ct.ab(target, env_a={"FINE": 1}, max_time=3, in_place=True, **QUICKLY)
    assert "when the time was up" in result.failures[0]
