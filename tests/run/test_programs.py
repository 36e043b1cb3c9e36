"""External programs and knobs, run for real."""

import json

import pytest

from costtui.engine.session.events import Executed, Failed, Samples
from costtui.engine.session.spec import Program
from costtui.tui.exports import render
from tests.run.harness import (
    codes,
    events,
    fastest,
    marked_processes,
    start,
    until,
    visited,
    write_study,
)


def run_program(*argv, points=1, parse=None, unit=None, **options):
    return visited("", points, 2, program=Program(argv=argv, parse=parse, unit=unit), **options)


def test_times_are_parsed_from_the_output_and_every_run_is_in_the_manifest():
    run = run_program(
        "echo", "took {n} ms", points=2, parse=r"took (\d+)", unit="ms", settings={"n": "2,4"}
    )
    assert [p.cost.value for p in run.report().series[0].points] == pytest.approx([2e-3, 4e-3])
    assert {(each.argv, each.output) for each in run.report().manifest} == {
        (("echo", "took 2 ms"), "took 2 ms\n"),
        (("echo", "took 4 ms"), "took 4 ms\n"),
    }


def test_without_a_pattern_the_process_is_timed():
    run = run_program("sleep", "{s}", points=2, settings={"s": "0.02,0.06"})
    assert all(fastest(run, seconds) >= seconds for seconds in (0.02, 0.06))


def test_a_program_that_prints_much_does_not_fill_the_session(monkeypatch):
    monkeypatch.setattr("costtui.engine.run.workers.runner.MAX_LOGS", 1000)
    first, *rest = (event.output for event in events(run_program("seq", "1000"), Executed))
    assert first.startswith("1\n2\n") and rest
    assert all(len(log) < 600 and log.endswith("999\n1000\n") for log in rest)


def test_arguments_never_meet_a_shell(tmp_path):
    word = f"$(touch {tmp_path}/x); {{print $1}}"
    assert events(run_program("echo", word), Executed)[0].output == word + "\n"
    assert not (tmp_path / "x").exists()


def test_one_run_serves_every_size_that_it_prints_and_a_missing_row_fails():
    pattern = r"(?P<n>\d+):(?P<time>\d+)"
    run = run_program(
        "echo", "1:5 2:7 1:5", points=3, parse=pattern, unit="us", settings={"n": "1,2,3"}
    )
    first = [(e.size, e.seconds) for e in events(run, Samples) if e.round == 0]
    assert first == [(1, pytest.approx([5e-6, 5e-6])), (2, pytest.approx([7e-6]))]
    (failed,) = events(run, Failed)
    assert failed.size == 3 and "no time for size 3" in failed.message


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["no-such-program"], "cannot run no-such-program"),
        (["sh", "-c", "echo broken pipe dream; exit 4"], "status 4: broken pipe dream"),
        (["sh", "-c", "kill -SEGV $$"], "SIGSEGV"),
        (["sh", "-c", "echo halfway; sleep 100"], "limit of 1 s (--timeout): halfway"),
    ],
)
def test_a_failing_program_is_a_failed_point_with_the_end_of_its_output(argv, message):
    assert (
        message
        in run_program(*argv, timeout=1 if "limit" in message else 60)
        .report()
        .series[0]
        .points[0]
        .error
    )


def test_stopping_ends_the_programs_children_too(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_MARK", str(tmp_path))
    run = start("", program=Program(argv=("sh", "-c", "sleep 100 & sleep 100")))
    until(lambda: [p.name() for p in marked_processes(str(tmp_path))].count("sleep") == 2)
    run.stop()
    assert run.wait(30)
    until(lambda: not marked_processes(str(tmp_path)))


def test_each_environment_gets_a_fresh_process(tmp_path):
    body = """
        SEEN = os.environ.get("TUNE")
        study = ct.Study("s")
        @study.case(tune=ct.Knob([1, 2, 3], reference=2, env="TUNE"))
        def f(): return ct.Timed(int, figures={"seen": SEEN})
    """
    run = visited(write_study(tmp_path, body), 3)
    series = run.report().series
    assert [(s.params["tune"], s.points[0].figures["seen"]) for s in series] == [
        (2, "2"),
        (1, "1"),
        (3, "3"),
    ]


def test_a_configuration_with_one_wrong_result_is_ranked_at_no_size(tmp_path):
    body = """
        study = ct.Study("s")
        @study.case(n=[1, 2], k=ct.Knob([1, 2]))
        def f(n, k):
            row = ct.Row(n / k, wrong="3 values differ" if (n, k) == (2, 2) else None)
            return ct.Command(["true"], parse=lambda output: row)
    """
    report = visited(write_study(tmp_path, body), 4, 2).report()
    assert "wrong-result" in codes(report)
    assert [tuning["best"] for tuning in json.loads(render(report, "json"))["tunings"]] == [
        {"k": 1}
    ] * 2


def test_a_program_is_found_on_the_path_that_it_is_given(tmp_path):
    (tmp_path / "true").write_text("#!/bin/sh\necho the other one; exit 4\n")
    (tmp_path / "true").chmod(0o755)
    body = f"""
    study = ct.Study("path")
    @study.case()
    def other(): return ct.Command(["true"], env={{"PATH": "{tmp_path}"}})
    """
    assert "the other one" in events(visited(write_study(tmp_path, body)), Failed)[0].message
