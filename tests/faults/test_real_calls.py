"""Calls that a plain timing gets wrong, run for real. The inputs are in `code/`."""

import functools
import os
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

from costtui.engine.probe.worker.prepare import _same_result
from costtui.engine.session.events import Samples
from costtui.engine.session.store import read_session
from tests.run.harness import cli, measure, report_of, write_study

CODE = Path(__file__).parent / "code"
SHAPE = {"not-linear", "non-monotonic", "sublinear", "drift"}


def run(file, *cases, **options):
    """Each case's series, and its findings by code."""
    report = measure(CODE / file, only=cases, **options)
    series = {one.case: one for one in report.series}
    return series, {
        case: {each.code: each for each in report.findings if each.case == case} for case in series
    }


def test_a_stall_in_every_tenth_call_is_a_part_of_the_time():
    series, found = run("recurring.py", "every_tenth", settings={"n": "1"}, no_trace=True)
    (point,) = series["every_tenth"].points
    assert point.cost.value > 4 * point.spread.median
    assert "ms every 10 calls" in found["every_tenth"]["recurring-cost"].message


def test_full_collections_are_named_as_the_cause(usual_collections):
    series, found = run("recurring.py", "collector", settings={"n": "4000"}, no_trace=True)
    (point,) = series["collector"].points
    assert point.recurring[0].cause == "gc" and point.cost.value > 1.5 * point.spread.median
    assert "gc.freeze()" in found["collector"]["recurring-cost"].next_step


def test_a_checkpoint_is_found_with_its_period_and_cause():
    series, _ = run("more.py", "checkpoint", quick=False, no_trace=True)
    cost = series["checkpoint"].points[0].recurring[0]
    assert (cost.every, cost.cause) == (100, "io")


def test_futures_and_iterators_are_finished():
    series, found = run("unfinished.py", settings={"n": "10,400"}, no_trace=True)
    for case, one in series.items():
        assert [p.spread.min >= 2e-3 + 1e-5 * p.size for p in one.points] == [True, True]
        assert "unfinished-work" not in found[case]


def test_promises_are_finished_in_containers_and_on_event_loops():
    cases = "nested", "coroutine", "generator_of_futures", "async_generator", "torch_future"
    series, found = run("more.py", *cases, settings={"n": "8"}, no_trace=True)
    assert {
        case: one.points[0].spread.min >= 8e-3 for case, one in series.items()
    } == dict.fromkeys(cases, True)
    assert not any("unfinished-work" in each for each in found.values())


def test_an_endless_iterator_is_refused_and_one_that_is_the_calls_state_is_left_alone():
    series, _ = run("more.py", "endless", "returns_its_state")
    assert "generator that does not end" in series["endless"].points[0].error
    assert series["returns_its_state"].points[0].spread.min < 1e-4


def test_a_collectives_handle_is_waited_for():
    report = measure(CODE / "collective.py", settings={"n": "1M"}, device="cpu", no_trace=True)
    blocking, handle = (one.points[0].spread.min for one in report.series)
    assert handle > blocking / 3  # without the wait it is 26 times shorter


@pytest.mark.parametrize("case", ["dropped_future", "dropped_thread", "dropped_process"])
def test_work_with_nothing_to_wait_for_is_reported_in_place_of_advice(case):
    _, found = run("more.py", case)
    assert "goes on behind it" in found[case]["unfinished-work"].message
    assert "fixed-cost-dominates" not in found[case]


def test_a_prefetching_queue_is_timed_at_its_producers_pace():
    series, found = run("more.py", "prefetching", "waits_for_a_program", no_trace=True)
    assert series["prefetching"].points[0].spread.median > 2e-3
    assert not any("unfinished-work" in each for each in found.values())


def test_vanished_work_is_reported_with_its_remedy_in_place_of_advice():
    _, found = run("vanished.py")
    remedies = {
        "memoised": "cache_clear",
        "exhausted": "before=",
        "already_sorted": "before=",
        "compiled_away": "Return the values",
    }
    for case, remedy in remedies.items():
        assert remedy in found[case]["vanished-work"].next_step
        assert not found[case].keys() & {"fixed-cost-dominates", "sublinear"}


def test_other_vanished_work_is_found_and_its_look_alikes_are_not():
    vanished = "own_cache", "spent_generator", "dead_under_torch_compile"
    honest = "lazy_start", "lazy_table", "lazy_constant", "into_a_buffer", "really_constant"
    _, found = run("more.py", *vanished, *honest, no_trace=True)
    assert {case for case in found if "vanished-work" in found[case]} == set(vanished)


def test_a_call_that_slows_the_next_gets_no_fit():
    series, found = run("growing.py", settings={"n": "1,4"}, no_trace=True)
    assert "µs more" in found["cache_grows"]["growing-state"].message
    assert series["cache_grows"].fit.fixed is None and not found["cache_grows"].keys() & SHAPE


def test_a_leak_is_blamed_on_its_own_case():
    _, found = run("more.py", "leaks", "neighbour", quick=False, no_trace=True)
    assert "KiB more memory" in found["leaks"]["growing-state"].message
    assert "growing-state" not in found["neighbour"]


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="needs Linux's schedstat")
def test_beside_busy_loops_the_wait_is_taken_out_and_named(tmp_path):
    def pin():
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    busy = [sys.executable, "-c", "while True: pass"]
    options = "--quick", "--no-trace", "--set", "n=100000,1000000"
    loops = [subprocess.Popen(busy, preexec_fn=pin) for _ in range(2)]
    try:
        cli("run", CODE / "contended.py", *options, "-o", tmp_path / "s.json", preexec_fn=pin)
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()
    report = report_of(tmp_path / "s.json")
    codes = {each["code"] for each in report["findings"]}
    assert "contended" in codes and "low-efficiency" not in codes
    events = read_session(tmp_path / "s.json").events
    visits = [each for each in events if isinstance(each, Samples) and each.size == 1_000_000]
    by_the_clock = statistics.fmean(time for visit in visits for time in visit.seconds)
    assert report["series"][0]["points"][-1]["seconds"]["value"] < 0.9 * by_the_clock


def test_cupys_queue_is_waited_for_whatever_the_call_returns(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CODE.parents[1] / "doubles" / "cupy_queue"), os.pathsep)
    body = """
        import cupy
        study = ct.Study("s")
        @study.case(returned=[True, False])
        def f(returned): return lambda: [cupy.launch()][: int(returned)]
    """
    for series in measure(write_study(tmp_path, body), no_trace=True).series:
        assert series.points[0].spread.min >= 5e-3 and series.points[0].usage.device == "cuda:0"


def test_a_dropped_collective_is_reported(tmp_path):
    body = """
        import torch, torch.distributed as dist
        study = ct.Study("s", ranks=2)
        @study.case(mode=["dropped", "blocking"])
        def f(mode):
            tensor = torch.zeros(1 << 24)
            return lambda: dist.all_reduce(tensor, async_op=mode == "dropped") and None
    """
    report = measure(write_study(tmp_path, body), device="cpu", no_trace=True)
    assert [each.series for each in report.findings if each.code == "unfinished-work"] == [0]


def test_looking_for_a_cache_never_holds_two_results():
    class Result:
        alive = 0

        def __init__(self):
            Result.alive += 1
            assert Result.alive == 1

        def __del__(self):
            Result.alive -= 1

    assert not _same_result(Result)
    assert _same_result(functools.cache(Result))


def test_a_call_that_the_time_limit_cuts_off_is_named(tmp_path):
    target = f"{write_study(tmp_path, 'def f(n): time.sleep(1000 * (n == 2))')}:f"
    report = measure(target, settings={"n": "1,2"}, max_time=0.5)
    assert report.ended.endswith("cut off f n=2")
    assert "--max-time" in report.series[0].points[1].skipped
