"""Runs in turns, with real workers."""

import json
import subprocess
import sys

import pytest

import costtui as ct
from costtui.engine.probe.inspectors import host
from tests.ab.repository import STUDY, Repository, library
from tests.run.harness import cli, report_of, write_study

QUICKLY = {"quick": True, "no_trace": True, "threshold": 40}
BY_VARIABLE = """
    def step(n):
        return lambda: spin(float(os.environ.get("SECONDS", 2e-4)))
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
        return lambda: spin(float(os.environ.get("SECONDS", 2e-4)))
"""


def test_a_variable_or_an_interpreter_makes_a_differ_and_needs_no_repository(tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec env SECONDS=1e-4 {sys.executable} "$@"\n')
    python.chmod(0o755)
    target = f"{write_study(tmp_path, BY_VARIABLE)}:step"
    result = ct.ab(target, python_a=python, set={"n": "1..16"}, limit="step=10us", **QUICKLY)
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
    result = ct.ab(f"{study}:step", env_a={"SECONDS": 4e-4}, in_place=True, **QUICKLY)
    assert result.comparisons[0].times[0].ratio.value == pytest.approx(0.5, rel=0.2)
    (caution,) = result.cautions
    assert "one alive at a time" in caution and ("host's memory" in caution) == foreseen
    assert result.failures == []


def test_a_hang_in_b_fails_the_gate_and_a_side_with_no_time_is_an_error(tmp_path):
    body = """
        def step(n):
            assert "BROKEN" not in os.environ
            return lambda: time.sleep(99 if n == 2 and "FINE" not in os.environ else 1e-4)
    """
    words = ["ab", f"{write_study(tmp_path, body)}:step", "--quick", "--no-trace", "--timeout", 0.3]
    done = cli(*words, "--set", "n=1,2", "--env-a", "FINE=1", "--fail-on", "slower")
    assert done.returncode == 1 and "in B at n=2: a call ran past" in done.stderr.splitlines()[-1]
    done = cli(*words, "--set", "n=1", "--env-a", "BROKEN=1")
    assert done.returncode == 3 and "A has no time at any size" in done.stderr.splitlines()[-1]


def test_the_line_that_changed_is_named(tmp_path):
    code = """
        import numpy as np
        def step(n):
            data = np.ones(n)
            def call():
                total = np.sin(data).sum()
                return total
            return call
    """
    project = Repository(tmp_path / "project", {"s.py": code})
    extra = "wide = np.cos(np.tile(data, 4))\n                return total"
    project.write({"s.py": code.replace("return total", extra)})
    words = [
        "ab",
        "s.py:step",
        "--set",
        "n=16,4K,64K",
        "--rev",
        "main",
        "--quick",
        "--format",
        "json",
    ]
    done = cli(*words, cwd=project.folder)
    (found,) = json.loads(done.stdout)["comparisons"]
    assert found["marginal"]["verdict"] == "slower"
    assert found["lines"][0]["source"].startswith("wide =")
    assert found["lines"][0]["file"] == str(project.folder / "s.py")


def test_a_study_object_in_a_test_file_runs_each_sides_version(tmp_path):
    test = STUDY + '    print(ct.ab(study, rev="main", quick=True, no_trace=True).failures)\n'
    project = Repository(tmp_path / "project", {"s.py": test, **library(0.1)})
    project.write({"s.py": test.replace("core.step", "lambda: (core.step(), core.step())")})
    done = subprocess.run(
        [sys.executable, "s.py"], cwd=project.folder, capture_output=True, text=True
    )
    assert "step takes" in done.stdout, done.stderr


def test_a_late_hang_that_the_time_limit_cuts_off_fails_the_gate(tmp_path):
    body = """
        import itertools
        def step():
            calls = itertools.count(-1e9 * ("FINE" in os.environ))
            return lambda: time.sleep(1e-3 if next(calls) < 25 else 99)
    """
    result = ct.ab(f"{write_study(tmp_path, body)}:step", env_a={"FINE": 1}, max_time=2, **QUICKLY)
    assert "when the time was up" in result.failures[0]
