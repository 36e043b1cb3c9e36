"""Runs in real workers. How exact their times are is a matter for the benchmarks."""

import pytest

import costtui as ct
from costtui.engine.session.events import (
    Added,
    Ended,
    Inspected,
    Prepared,
    Printed,
    Progress,
    Samples,
    Telemetry,
)
from costtui.engine.session.store import read_session
from tests.run.harness import (
    cli,
    codes,
    events,
    fastest,
    start,
    stopped_once,
    timed,
    until,
    visited,
    write_study,
)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """One whole run of a range, with the inspection passes."""
    body = """
        study = ct.Study("s")
        @study.case(n=ct.Size("4..256", work=lambda n: 3 * n))
        def f(n): return lambda: spin(1e-3 + 2e-6 * n)
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NCCL_SECRET_TOKEN", "hunter2")
        patch.setenv("OMP_NUM_THREADS", "1")
        run = start(write_study(tmp_path_factory.mktemp("swept"), body), quick=True)
        assert run.wait(120) and run.error is None
    return run


def test_a_run_times_every_size_and_then_inspects_its_lines(swept):
    report = swept.report()
    assert report.status == "complete" and report.series[0].fit
    assert all(fastest(swept, n) >= 1e-3 + 2e-6 * n for n in (4, 256))
    assert [event.series for event in events(swept, Inspected)] == [0]
    for name in ("elapsed", "fraction"):
        values = [getattr(event, name) or 0 for event in events(swept, Progress)]
        assert values == sorted(values)


def test_the_session_holds_the_source_and_no_stray_variable(swept):
    assert "hunter2" not in swept.path.read_text()
    assert "def f(n): return" in swept.session.study.source
    assert swept.report().started.env["OMP_NUM_THREADS"] == "1"


def test_a_sleeping_function_warns_of_low_efficiency(tmp_path):
    report = timed(f"{write_study(tmp_path, 'def f(): time.sleep(0.02)')}:f").report()
    assert "low-efficiency" in codes(report)
    assert report.series[0].points[0].usage.method == "cpu-time"


def test_set_up_and_first_call_are_kept_out_of_the_samples(tmp_path):
    body = """
        def f(n):
            time.sleep(0.2)
            delays = iter([0.1])
            return lambda: time.sleep(next(delays, 0))
    """
    run = visited(f"{write_study(tmp_path, body)}:f", times=3, settings={"n": "1"})
    (prepared,) = events(run, Prepared)
    assert prepared.setup >= 0.2 and prepared.first_call >= 0.1
    assert run.report().series[0].points[0].spread.min < 0.1


def test_the_untimed_step_gives_each_call_a_fresh_input(tmp_path):
    body = """
        study = ct.Study("s")
        @study.case()
        def drains():
            def fresh():
                time.sleep(0.005)
                return [1]
            return ct.Timed(lambda items: items.pop(), before=fresh, figures={"items": 1})
    """
    point = visited(write_study(tmp_path, body), times=3).report().series[0].points[0]
    assert (point.error, point.figures) == (None, {"items": 1})
    assert point.spread.min < 0.005


def test_a_size_that_the_run_adds_to_a_range_has_the_declared_work(tmp_path):
    body = """
        study = ct.Study("s")
        @study.case(n=ct.Size("4..1K", work=lambda n: 3 * n))
        def f(n): return ct.Command(["true"], parse=lambda output: ct.Row(1e-4 + 1e-6 * n))
    """
    run = start(write_study(tmp_path, body), quick=True, max_time=100)
    added = events(stopped_once(lambda run: events(run, Added), run), Added)
    assert added[0].holdout and added[0].work == 3 * added[0].size


def test_set_ups_are_dropped_when_memory_runs_short(tmp_path):
    body = """
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (900 << 20, 900 << 20))
        def f(n):
            held = bytearray(b"x") * (n << 20)
            return lambda: spin(1e-4 * (len(held) > 0))
    """
    run = visited(f"{write_study(tmp_path, body)}:f", 4, 2, settings={"n": "300,310,320,330"})
    assert [point.error for point in run.report().series[0].points] == [None] * 4
    assert len(events(run, Prepared)) > 4


def test_out_of_memory_on_a_device_is_tried_again_with_the_other_set_ups_gone(tmp_path):
    body = """
        import weakref
        class Buffer: pass
        on_device = weakref.WeakSet()
        def f(n):
            if len(on_device) == 2:
                raise RuntimeError("CUDA out of memory")
            on_device.add(buffer := Buffer())
            return lambda: buffer
    """
    report = visited(f"{write_study(tmp_path, body)}:f", 3, 2, settings={"n": "1,2,3"}).report()
    assert all(point.samples and not point.error for point in report.series[0].points)


def test_prints_reach_the_log_but_a_flood_does_not(tmp_path):
    body = "print('hello \\x1b[2J')\ndef f(): print('again\\n' * 1000)"
    run = visited(f"{write_study(tmp_path, body)}:f")
    lines = [event.text for event in events(run, Printed)]
    assert lines[0].startswith("hello") and any("left out" in line for line in lines)
    assert len(lines) < 1000


def test_a_paused_run_takes_no_samples_and_a_stopped_one_is_saved(tmp_path):
    body = "import random\ndef f(): spin(random.random() / 1000)"
    run = start(f"{write_study(tmp_path, body)}:f", precision=1e-6, max_time=100)
    until(lambda: events(run, Samples))
    run.pause(True)
    until(lambda: run.report().progress.paused)
    taken, readings = len(events(run, Samples)), len(events(run, Telemetry))
    until(lambda: len(events(run, Telemetry)) > readings + 1)
    assert len(events(run, Samples)) == taken
    run.pause(False)
    until(lambda: len(events(run, Samples)) > taken)
    copy = run.save_as(tmp_path / "copy.json")
    run.stop()
    assert run.wait(30) and run.report().status == "stopped"
    assert read_session(run.path).events == read_session(copy).events == run.session.events


def test_an_edit_during_a_run_does_not_change_what_is_measured(tmp_path):
    body = """
        open(__file__, "w").write("raise SystemExit('edited')")
        def f(): time.sleep(1e-3)
    """
    run = timed(f"{write_study(tmp_path, body)}:f", processes=2, max_time=100)
    assert {event.process for event in events(run, Samples)} == {0, 1}
    assert run.report().series[0].points[0].error is None


def test_cold_timing_makes_single_calls_and_is_labelled(tmp_path):
    run = visited(f"{write_study(tmp_path, 'def f(): pass')}:f", cold=True)
    assert run.report().cache == "cold"
    assert {event.batch for event in events(run, Samples)} == {1}


def test_a_call_that_is_still_running_well_after_the_limit_is_cut_off_and_named(tmp_path):
    run = timed(f"{write_study(tmp_path, 'def f(): time.sleep(100)')}:f", max_time=1)
    assert events(run, Ended)[0].reason == "reached the time limit, and cut off f"


def test_a_study_made_inside_a_function_runs_and_loads_to_the_same_report(tmp_path):
    study, data = ct.Study("inline"), list(range(1000))

    @study.case(n=[10, 1000])
    def total(n):
        return lambda: sum(data[:n])

    report = ct.run(study, output=tmp_path / "s.json", quick=True, no_trace=True)
    assert all(point.samples for point in report.series[0].points)
    assert ct.load(tmp_path / "s.json").to_dict() == report.to_dict()


def test_a_script_that_runs_its_own_study_does_not_recurse(tmp_path):
    body = """
        study = ct.Study("s")
        @study.case()
        def f(): raise ct.Skip("loaded")
        ct.run(study)
        open("reached", "w")
    """
    done = cli("run", write_study(tmp_path, body), cwd=tmp_path)
    assert "loaded" in done.stdout + done.stderr
    assert not (tmp_path / "reached").exists()
