"""A run on the stand-in GPU, from the worker to the warnings."""

import pytest

from costtui.engine.session.events import Samples, Traced
from tests.run.harness import codes, events

HOST_BOUND = """
    import torch, stand_in
    def f(n):
        for _ in range(n):
            spin(90e-6)
            stand_in.launch(10e-6)
"""
DEVICE_BOUND = "import torch, stand_in\ndef f(n): stand_in.launch(n * 1e-3)"
SHORT_KERNELS = """
    import torch, stand_in
    study = ct.Study("s")
    @study.case()
    def kernel(): return lambda: stand_in.launch(8e-6)
    @study.case()
    def whole(): return lambda: [stand_in.launch(8e-6) for _ in range(75)]
    study.budget("all", total=whole, parts=75 * kernel)
"""
HALF_AND_HALF = """
    import time, torch, stand_in
    def f(n):
        time.sleep(n * 1e-3)
        stand_in.launch(n * 1e-3)
"""
SHORT_LAYERS = """
    import torch, stand_in
    class Layer(torch.nn.Module):
        def forward(self, x):
            stand_in.launch(30e-6)
            return x
    model = torch.nn.Sequential(*(Layer() for _ in range(75)))
    study = ct.module_budget(model, lambda n: torch.ones(n, device="cuda"), n=[4])
"""


def run_on(gpu, body, *options, sizes="4,16"):
    return gpu.run(
        body, "--set", f"n={sizes}", *options, target="f", without=["Lines", "Footprints"]
    )


def test_both_gpus_are_read_and_the_workers_is_found_by_uuid(gpu):
    gpu.configure(memory=80 << 30, context=2 << 30)
    report = run_on(gpu, DEVICE_BOUND, "--no-trace").report()
    assert [(each.name, each.memory, each.power_limit) for each in report.started.node.gpus] == [
        ("Stand-in 0", 80 << 30, 700),
        ("Stand-in 1", 80 << 30, 700),
    ]
    assert report.gpus_in_use == {1}
    idle, used = max(report.telemetry, key=lambda each: each.gpus[1].memory_used).gpus
    assert (used.utilisation, used.memory_used, used.power) == (0.87, 2 << 30, 250)
    assert (used.clock, used.temperature, used.sm_activity) == (1980, 61, None)
    assert (0.2, 0.5) in [
        (t.gpus[0].sm_activity, t.gpus[0].tensor_activity) for t in report.telemetry
    ]
    assert idle.throttle == () and not codes(report) & {"throttled", "gpu-shared"}


def test_queued_work_is_waited_for_and_timed_in_a_process_that_was_never_traced(gpu):
    loaded = gpu.folder / "loaded"
    body = f"{DEVICE_BOUND}\nprint(os.getpid(), file=open({str(loaded)!r}, 'a'), flush=True)"
    feed = run_on(gpu, body, sizes="4")
    point = feed.report().series[0].points[0]
    assert point.usage.dispatch < 4e-3 <= point.spread.min
    assert (point.usage.method, point.usage.busy) == ("kernel-trace", pytest.approx(4e-3))
    _, second_worker, *_ = loaded.read_text().split()
    assert set((gpu.folder / "traced").read_text().split()) == {second_worker}
    kinds = [type(event) for event in feed.session.events]
    assert Samples in kinds[kinds.index(Traced) :]


def test_many_tiny_launches_warn_although_nvml_reads_busy_and_the_largest_size_goes_first(gpu):
    feed = run_on(gpu, HOST_BOUND, sizes="16,32,64")
    report = feed.report()
    usage = report.series[0].points[-1].usage
    assert usage.launches == 64 and 0 < usage.efficiency <= 0.112
    assert [event.size for event in events(feed, Traced)] == [64, 16, 32]
    assert report.series[0].device_fit.marginal.value == pytest.approx(10e-6, rel=0.01)
    if not report.series[0].points[-1].contended:
        (finding,) = [each for each in report.findings if each.code == "low-efficiency"]
        assert "kernel-trace" in finding.message and "64" in finding.message


def test_a_profiler_that_cannot_work_falls_back_to_a_labelled_nvml_window_with_energy(gpu):
    gpu.configure(untraceable_processes=99)
    gpu.set("utilisation", 30)
    gpu.set("energy")
    report = run_on(gpu, DEVICE_BOUND).report()
    small, large = (point.usage for point in report.series[0].points)
    assert (large.efficiency, large.method) == (pytest.approx(0.3), "nvml")
    assert large.caveat.startswith("coarse")
    assert large.joules_per_work > 250 * 1e-4  # 250 W, for at least 1 ms a unit
    assert small.efficiency is None and small.caveat
    # Two tracing workers, with no restart for each size.
    assert len(set((gpu.folder / "traced").read_text().split())) == 2


def test_samples_under_throttling_or_sharing_are_marked_and_kept(gpu):
    gpu.set("throttle", 0x44)
    gpu.set("processes", 2)
    feed = run_on(gpu, DEVICE_BOUND)
    assert {event.marks for event in events(feed, Samples)} == {("throttled", "gpu-shared")}
    messages = {finding.code: finding.message for finding in feed.report().findings}
    assert "hardware thermal limit, power cap" in messages["throttled"] and "gpu-shared" in messages
    assert all(point.cost for point in feed.report().series[0].points)


def test_unsupported_fields_are_unknown_and_the_rest_are_read(gpu):
    gpu.set("unsupported")
    report = run_on(gpu, DEVICE_BOUND).report()
    reading = report.telemetry[-1].gpus[1]
    assert (reading.utilisation, reading.memory_used, reading.power) == (None, None, None)
    assert (reading.clock, reading.error) == (1980, None)
    assert report.series[0].points[-1].usage.method == "kernel-trace"
    assert any("NVML does not say whether another process" in each for each in report.remarks)


def test_a_gpu_lost_mid_run_is_reported_and_the_run_goes_on(gpu):
    body = f"""
        def wait_for(words):
            while words not in open({str(gpu.folder / "session.json")!r}).read():
                time.sleep(0.02)
        def f(n):
            wait_for('"' + "temperature")
            open({str(gpu.folder / "lost")!r}, "w")
            wait_for("fallen " + "off")
            return int
    """
    report = run_on(gpu, body).report()
    assert report.telemetry[0].gpus[1].error is None
    assert "fallen off" in report.telemetry[-1].gpus[1].error
    assert report.telemetry[-1].gpus[0].utilisation == 0.03 and report.status == "complete"


def test_without_a_driver_the_reason_is_given_and_the_cpu_is_sampled(gpu):
    gpu.set("no-driver")
    report = run_on(gpu, "def f(n): pass").report()
    assert report.started.node.no_gpu == "the NVIDIA driver is not loaded"
    assert report.telemetry[-1].memory_used and not report.telemetry[-1].gpus


def test_milliseconds_of_host_and_device_work_overlap_back_to_back(gpu):
    """With the queue's filling in it, no run could take under 30 ms a call."""
    feed = run_on(gpu, HALF_AND_HALF, "--no-trace", sizes="20")
    runs = [each.back_to_back for each in events(feed, Samples) if each.back_to_back]
    assert {each.calls for each in runs} == {2} and min(each.seconds for each in runs) < 0.026


def test_short_kernels_and_their_budgets_are_taken_back_to_back(gpu):
    kernels = gpu.run(SHORT_KERNELS, without=["Lines", "Footprints"]).report()
    point = kernels.series[0].points[0]
    assert point.cost.value > 8e-6 + 5e-6 + 6e-6 and point.usage.empty_wait >= 6e-6
    assert point.usage.busy == pytest.approx(8e-6, rel=0.01) and point.back_to_back
    for report in (kernels, gpu.run(SHORT_LAYERS, "--no-trace").report()):
        (budget,) = report.budgets
        assert budget.back_to_back and [part.count for part in budget.parts] == [75]
