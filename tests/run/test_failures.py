"""Bad studies, bad points and bad outputs."""

import os
import signal
import subprocess

import psutil
import pytest

from costtui import InputError
from costtui.engine.session.events import Failed, Samples
from tests.run.harness import (
    COSTTUI,
    codes,
    events,
    finish,
    marked_processes,
    measure,
    start,
    timed,
    until,
    write_study,
)


def test_each_kind_of_failure_costs_one_point_and_is_named(tmp_path):
    body = """
        import ctypes
        def f(n):
            if n == 2: raise ValueError("bad size")
            if n == 3: bytearray(1 << 60)
            if n == 4: ctypes.string_at(0)
            if n == 5: sys.exit(3)
            if n == 6: os._exit(7)
            if n == 7: time.sleep(1000)
            if n == 8: raise ct.Skip("needs a GPU")
            time.sleep(1e-3)
    """
    target = f"{write_study(tmp_path, body)}:f"
    run = timed(target, settings={"n": ",".join(map(str, range(1, 10)))}, timeout=1)
    failures = {event.size: (event.kind, event.message) for event in events(run, Failed)}
    expected = {
        2: ("error", "study.py:10: ValueError: bad size"),
        3: ("memory", "out of memory"),
        4: ("crash", "SIGSEGV at study.py:12"),
        5: ("error", "sys.exit(3)"),
        6: ("crash", "status 7"),
        7: ("timeout", "limit of 1 s"),
        8: ("skipped", "needs a GPU"),
    }
    assert failures.keys() == expected.keys()
    for size, (kind, text) in expected.items():
        assert failures[size][0] == kind and text in failures[size][1], failures[size]
    report = run.report()
    assert [point.size for point in report.series[0].points if point.samples] == [1, 9]
    assert report.status == "complete" and "point-failed" in codes(report)


def test_a_point_that_fails_late_keeps_its_samples(tmp_path):
    body = """
        def f():
            assert not os.path.exists(__file__ + ".fail")
    """
    run = start(f"{write_study(tmp_path, body)}:f", precision=1e-9, max_time=100, no_trace=True)
    until(lambda: events(run, Samples))
    (tmp_path / "study.py.fail").touch()
    assert run.wait(60)
    point = run.report().series[0].points[0]
    assert point.samples and "AssertionError" in point.error


def test_a_case_must_return_a_callable(tmp_path):
    body = "study = ct.Study('s')\n@study.case()\ndef f(): return 3"
    assert "must return the callable" in measure(write_study(tmp_path, body)).findings[0].message


@pytest.mark.parametrize(
    ("body", "name", "message"),
    [
        ("x = (", "", "study.py:7: SyntaxError"),
        ("import no_such_module", "", "study.py:7: ModuleNotFoundError"),
        ("import json\njson.loads('{')", "", "study.py:8: JSONDecodeError"),
        ("os.abort()", "", "SIGABRT at study.py:7"),
        ("def f(n): pass", "", "has no ct.Study"),
        ("def f(n): pass", ":g", "nothing named 'g'"),
        ("def f(n): pass", ":f", "--set n="),
        ("a, b = ct.Study('a'), ct.Study('b')", "", "study.py:a or study.py:b"),
    ],
)
def test_a_study_that_does_not_load_says_why_and_leaves_no_file(tmp_path, body, name, message):
    run = finish(f"{write_study(tmp_path, body)}{name}", tmp_path / "out.json")
    assert message in run.error and "\n" not in run.error
    assert not (tmp_path / "out.json").exists()


def test_a_bad_output_or_target_is_refused_before_measuring(tmp_path):
    (tmp_path / "old.json").write_text("mine")
    for target, output, options, message in [
        ("numpy-basics", tmp_path / "old.json", {}, "exists"),
        ("numpy-basics", tmp_path / "no" / "x.json", {}, "no such folder"),
        ("numpy-basics", tmp_path, {}, "not a regular file"),
        ("numpy-basic", None, {}, "did you mean numpy-basics"),
        (tmp_path / "gone.py", None, {}, "cannot read"),
        (tmp_path / "old.json", None, {}, "costtui open"),
        ("numpy-basics", None, {"device": "tpu"}, "use cpu, cuda"),
        ("numpy-basics", None, {"python": "/no/python"}, "no such program"),
    ]:
        with pytest.raises(InputError, match=message):
            finish(target, output, **options)
    assert (tmp_path / "old.json").read_text() == "mine"


def test_a_gpu_that_is_not_there_is_refused(tmp_path):
    run = finish(f"{write_study(tmp_path, 'def f(): pass')}:f", device="cuda:99")
    assert "no such GPU" in run.error


def test_a_worker_stuck_in_c_and_even_its_detached_children_end_with_a_killed_costtui(tmp_path):
    body = """
        import ctypes, subprocess
        def f():
            subprocess.Popen(["sleep", "1000"], start_new_session=True)
            detached = "sleep 1000 & echo $! > pid"  # it loses its parent and its environment
            subprocess.run(["/bin/sh", "-c", detached], start_new_session=True, env={})
            open("stuck", "w")
            ctypes.PyDLL(None).sleep(1000)  # holds the GIL
    """
    command = [*COSTTUI, "run", f"{write_study(tmp_path, body)}:f"]
    env = {**os.environ, "TEST_MARK": str(tmp_path)}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.DEVNULL) as process:
        until((tmp_path / "stuck").exists)
        assert len(marked_processes(str(tmp_path))) >= 3
        detached = psutil.Process(int((tmp_path / "pid").read_text()))
        process.send_signal(signal.SIGKILL)
    try:
        until(lambda: not marked_processes(str(tmp_path)) and has_ended(detached))
    finally:
        if not has_ended(detached):
            detached.kill()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
