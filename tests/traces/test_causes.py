"""Traces of five calls, as a run takes them: each call is followed by a device-wide wait."""

import pytest

from costtui.engine.analysis.causes import cause_findings, idle_cause
from costtui.engine.traces import summarise_file
from tests.traces.recordings import Torch

CALLS = 5


@pytest.fixture
def judge(tmp_path):
    def judge(call, microseconds):
        trace = Torch()
        for index in range(CALLS):
            trace.origin = 100 + index * microseconds
            call(trace)
            trace.synchronize(microseconds - 10)
        trace.synchronize(microseconds + 50)  # the profiler's own
        (gpu,) = summarise_file(trace.save(tmp_path), CALLS).devices
        findings = cause_findings(gpu, CALLS, microseconds * 1e-6, "case", 3, 1024)
        assert all((each.case, each.series, each.size) == ("case", 3, 1024) for each in findings)
        by_code = {each.code: f"{each.message} {each.next_step}" for each in findings}
        return gpu, by_code, " ".join(idle_cause(gpu, CALLS))

    return judge


def test_our_own_waits_are_not_the_users(judge):
    def call(trace):
        for index in range(50):
            trace.kernel(10 * index, 2)

    gpu, findings, cause = judge(call, 520)
    assert (gpu.host_syncs, findings) == (0, {})
    assert "50 operations per call" in cause and "many tiny launches" in cause and "fuse" in cause


def test_item_in_a_loop_is_host_sync(judge):
    def call(trace):
        for index in range(100):
            trace.kernel(30 * index, 2)
            trace.item(30 * index + 10)

    gpu, findings, cause = judge(call, 3020)
    assert (gpu.host_syncs, list(findings)) == (100 * CALLS, ["host-sync"])
    assert "100 times per call" in findings["host-sync"] and ".item()" in cause


def test_a_device_wide_wait_in_a_loop_is_host_sync(judge):
    def call(trace):
        for index in range(20):
            trace.kernel(30 * index, 2)
            trace.synchronize(30 * index + 5)

    gpu, findings, _ = judge(call, 620)
    assert (round(gpu.host_syncs / CALLS), list(findings)) == (20, ["host-sync"])


def test_one_round_trip_through_numpy_is_host_sync(judge):
    def call(trace):
        trace.kernel(0, 100)
        trace.item(101)
        trace.kernel(800, 100)

    assert "1 time per call" in judge(call, 920)[1]["host-sync"]


def test_fetching_the_result_at_the_end_is_no_fault(judge):
    def call(trace):
        trace.kernel(100, 10)
        trace.item(184)

    _, findings, cause = judge(call, 200)
    assert findings == {} and "more work" in cause


def test_waits_that_leave_the_gpu_busy_are_no_fault(judge):
    def call(trace):
        for index in range(20):
            trace.kernel(1000 * index, 980)
            trace.item(1000 * index + 981)

    assert judge(call, 20_020)[1] == {}


@pytest.mark.parametrize(
    ("memory", "remedy"), [("Pageable", "pin it"), ("Pinned", "second stream")]
)
def test_an_upload_that_outlasts_the_kernels_is_transfer_bound(judge, memory, remedy):
    def call(trace):
        trace.copy(0, 800, f"Memcpy HtoD ({memory} -> Device)", size=8 << 20)
        trace.kernel(805, 100)

    text = judge(call, 920)[1]["transfer-bound"]
    assert (
        "800 µs per call" in text and "8.00 MiB in 1 copy at 10.5 GB/s" in text and remedy in text
    )


@pytest.mark.parametrize(
    ("name", "kernel"),
    [("Memcpy HtoD (Pinned -> Device)", (5, 700)), ("Memcpy DtoD (Device -> Device)", (805, 50))],
)
def test_copies_behind_kernels_or_within_the_gpu_are_not_transfers(judge, name, kernel):
    def call(trace):
        trace.copy(0, 800, name)
        trace.kernel(*kernel)

    assert judge(call, 920)[1] == {}


def test_long_gaps_point_to_work_on_the_host(judge):
    def call(trace):
        for index in range(10):
            trace.kernel(10 * index, 8)

    assert "data loading" in judge(call, 5000)[2]
