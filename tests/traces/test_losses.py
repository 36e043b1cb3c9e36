import pytest

from costtui.engine.analysis.analyser import analyse
from costtui.engine.probe.inspectors.profilers import PAUSE_MARK
from costtui.engine.readers import read_file
from costtui.engine.traces import summarise_file
from tests.traces import recordings
from tests.traces.recordings import Torch


def losing(folder, lost, launches=200):
    trace = Torch()
    for index in range(launches):
        trace.kernel(10 * index + 10, 9, lost=index in lost)
    return trace.save(folder)


@pytest.mark.parametrize("lost", [[0], [100], [199], range(200)])
def test_a_live_trace_that_has_lost_any_kernel_gives_no_efficiency(tmp_path, lost):
    assert f"{len(lost)} of its 200 launches" in summarise_file(losing(tmp_path, lost)).problem


def test_a_kernel_lost_from_a_jax_trace_is_noticed(tmp_path):
    (tmp_path / "trace").write_bytes(recordings.xplane(lose_a_kernel=True))
    assert "1 of its 2 launches" in summarise_file(tmp_path / "trace").problem


@pytest.mark.parametrize(
    ("lost", "caveat"),
    [([*range(20), *range(120, 200)], "at its start or end"), ([100], "slightly too low")],
)
def test_a_file_with_losses_that_barely_matter_keeps_its_figures(tmp_path, lost, caveat):
    report = analyse(read_file(losing(tmp_path, lost)))
    assert report.devices[0].efficiency == pytest.approx(0.9, abs=0.01)
    assert caveat in report.remarks[0]


def test_a_file_with_holes_is_unknown_and_not_low(tmp_path):
    report = analyse(read_file(losing(tmp_path, range(20, 180))))
    assert (report.devices[0].efficiency, report.findings) == (None, ())
    assert "160 of its 200" in report.trace_problem


def test_a_thread_that_has_lost_all_its_kernels_is_a_hole(tmp_path):
    trace = Torch()
    for index in range(21):
        trace.kernel(10 * index + 10, 9, thread=index % 2, lost=index % 2)
    assert "10 of its 21" in analyse(read_file(trace.save(tmp_path))).trace_problem


def test_captured_launches_and_a_graph_of_many_kernels_are_no_loss(tmp_path):
    trace = Torch()
    trace.call("cudaStreamBeginCapture", 0)
    trace.kernel(5, 1, lost=True)
    trace.call("cudaStreamEndCapture", 8)
    trace.call("cudaLaunchHostFunc", 9)
    graph = trace.call("cudaGraphLaunch", 10)
    for at in (12, 14, 16):
        trace.event("kernel", "node", at, 1, device=0, correlation=graph)
    summary = summarise_file(trace.save(tmp_path))
    assert (summary.problem, summary.devices[0].kernels) == (None, 3)


def test_an_empty_or_unreadable_live_trace_is_a_problem_and_no_error(tmp_path):
    assert "no GPU activity" in summarise_file(Torch().save(tmp_path)).problem
    assert "no such file" in summarise_file(tmp_path / "absent").problem
    (tmp_path / "cut").write_text(recordings.mixed().text()[:-40])
    assert "cut short" in summarise_file(tmp_path / "cut").problem


def of_a_run(folder, lost_leading, device_clock=0):
    """Three leading kernels, a pause, a kernel of 50 µs, a pause, and the closing wait."""
    trace = Torch()
    for index in range(3):
        trace.kernel(10 * index + 10, 5, lost=index < lost_leading)
    trace.synchronize(50)
    trace.event("user_annotation", PAUSE_MARK, 100, 2000)
    trace.kernel(2200, 50)
    trace.event("user_annotation", PAUSE_MARK, 2210, 2000)
    trace.synchronize(4300)
    for event in trace.events:
        event["ts"] += device_clock * (event["cat"] == "kernel")
    return summarise_file(trace.save(folder), calls=1)


@pytest.mark.parametrize("device_clock", [0, -5000, 5000])
def test_leading_kernels_are_left_out_however_the_devices_clock_is_off(tmp_path, device_clock):
    summary = of_a_run(tmp_path, 2, device_clock)
    (device,) = summary.devices
    assert (summary.problem, device.busy, device.host_syncs) == (None, pytest.approx(50e-6), 0)


def test_a_trace_that_has_lost_every_leading_kernel_is_not_trusted(tmp_path):
    assert "lost its leading kernels" in of_a_run(tmp_path, 3).problem


def test_a_jax_trace_is_cut_at_its_pause_too(tmp_path):
    (tmp_path / "trace").write_bytes(recordings.xplane(pause_at=33))
    summary = summarise_file(tmp_path / "trace")
    (device,) = summary.devices
    assert (summary.problem, device.kernels, device.copies) == (None, 1, 1)
