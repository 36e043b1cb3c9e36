"""Getting a whole trace out of a profiler with CUPTI's faults, in a worker that fits."""

import itertools
import time
from types import SimpleNamespace

import pytest

from costtui.engine.run.node import sampler
from costtui.engine.run.passes import PassTools, Turn
from costtui.engine.run.passes.kernels import KernelTraces
from costtui.engine.run.recorder import Recorder
from costtui.engine.session.events import Samples, Session, Telemetry, Traced, Window
from costtui.engine.session.node import Gpu, GpuReading
from costtui.engine.session.spec import Spec
from tests.run.harness import codes, events, until

MIB = 1 << 20
KERNEL = """
    import torch, stand_in
    study = ct.Study("s")
    @study.case()
    def f(): return lambda: stand_in.launch(1e-3)
"""
LARGE_MODEL = """
    import torch, stand_in
    weights = torch.empty(70 << 20, dtype=torch.int8, device="cuda")
    study = ct.Study("s")
    @study.case(n=[1, 2])
    def f(n): return lambda: (stand_in.launch(n * 1e-3), weights)[0]
"""


def new_recorder():
    return Recorder(Session(Spec(target="", created=time.time())))


def usages(feed):
    return {series.case: series.points[-1].usage for series in feed.report().series}


def sessions_by_process(gpu):
    ids = (gpu.folder / "traced").read_text().split()
    return [len(list(same)) for _, same in itertools.groupby(ids)]


def order(feed):
    kinds = (type(event) for event in events(feed, Samples | Traced | Window))
    return [kind for kind, _ in itertools.groupby(kinds)]


def test_one_trace_a_point_is_whole_and_holds_only_the_calls_back_to_back(gpu):
    body = """
        import torch, stand_in
        study, host = ct.Study("s"), torch.ones(1000)
        @study.case()
        def queued(): return lambda: stand_in.launch(1e-3)
        @study.case()
        def upload(): return lambda: host.cuda()
        @study.case()
        def waits(): return lambda: (stand_in.launch(1e-4), torch.cuda.synchronize(), spin(1e-3))
        @study.case()
        def stepped():
            return ct.Timed(lambda: stand_in.launch(1e-3), before=lambda: stand_in.launch(2e-3))
        @study.case()
        def idle(): return lambda: None
    """
    gpu.configure(lost_kernels=40, lost_per_trace=2)
    gpu.set("unsupported")  # so there is no NVML window to wait for
    feed = gpu.run(body, without=["Lines"])
    seen = usages(feed)
    assert sessions_by_process(gpu) == [1 + len(seen)]
    for usage in (seen["queued"], seen["stepped"]):
        assert (usage.launches, usage.host_syncs, usage.busy) == (1, 0, pytest.approx(1e-3))
    assert seen["queued"].traced_calls > 1 and seen["stepped"].traced_calls == 1
    assert (seen["upload"].copies, seen["upload"].launches) == (1, 0)
    assert seen["waits"].host_syncs == 1
    assert "waits" in [each.case for each in feed.report().findings if each.code == "host-sync"]
    assert seen["idle"].efficiency is None and "ran nothing" in seen["idle"].caveat


@pytest.mark.parametrize(
    ("fault", "sessions"),
    [({"untraceable_processes": 1}, [3, 2]), ({"empty_traces": 0, "good_traces": 1}, [3, 1])],
)
def test_a_process_whose_traces_are_empty_is_replaced(gpu, fault, sessions):
    gpu.configure(**fault)
    feed = gpu.run(KERNEL, without=["Lines"])
    assert usages(feed)["f"].busy == pytest.approx(1e-3)
    assert sessions_by_process(gpu) == sessions
    counts = [event.gpus[1].processes for event in events(feed, Telemetry)]
    assert max(filter(None, counts), default=1) == 1


def test_a_model_of_70_percent_of_memory_is_traced_last_in_the_timing_worker(gpu):
    gpu.configure(memory=100 * MIB)
    feed = gpu.run(LARGE_MODEL)
    report = feed.report()
    assert [point.usage.method for point in report.series[0].points] == ["kernel-trace"] * 2
    assert order(feed) == [Samples, Traced] and "gpu-shared" not in codes(report)
    assert len(list(gpu.folder.glob("contexts/*"))) == 1  # the model was loaded once
    assert "might not fit on the GPU" in str(report.remarks)
    assert usages(feed)["f"].peak_memory == 70 * MIB


def test_tracing_that_is_put_off_reserves_the_time_to_set_its_point_up_again():
    prepared = SimpleNamespace(framework="torch", device="cuda:0", setup=20, first_call=4, warmup=1)
    runner = SimpleNamespace(
        prepared={(0, 1): prepared}, failed=set(), study=SimpleNamespace(ranks=2)
    )
    tools, reserved = PassTools(None, runner, new_recorder(), None), []
    KernelTraces(tools).run(Turn(0, False, 0.0, 60.0, lambda *_: True, reserved.append))
    assert 25 < sum(reserved) < 30 and not tools.recorded(Traced)


def test_a_second_worker_that_is_refused_leaves_the_tracing_to_the_first(gpu):
    gpu.configure(exclusive=True, context=MIB)
    feed = gpu.run(KERNEL, without=["Lines"])
    assert usages(feed)["f"].method == "kernel-trace" and order(feed) == [Samples, Traced]
    assert "busy or unavailable" in str(feed.report().remarks)


def test_ranks_are_traced_without_their_barrier(gpu):
    gpu.set("processes", 1)  # as if each had a GPU of its own
    gpu.set("energy")
    feed = gpu.run(KERNEL.replace('"s"', '"s", ranks=2'), quick=False)
    assert not events(feed, Window)  # NVML would count the barrier
    usage = usages(feed)["f"]
    assert (usage.method, usage.launches, usage.busy) == ("kernel-trace", 1, pytest.approx(1e-3))
    assert sessions_by_process(gpu) == [3]  # thrown away, for the lines, and for the point
    assert "first rank's GPU" in str(feed.report().remarks)


def test_a_second_worker_that_the_driver_still_lists_is_not_another_process(monkeypatch):
    monkeypatch.setattr(sampler, "PERIOD", 0.005)
    listed_until = [0.0]

    def read():
        return (GpuReading(index=0, processes=1 + (time.monotonic() < listed_until[0])),)

    nvml = SimpleNamespace(gpus=(Gpu(index=0),), read=read, close=lambda: None)
    sampling = sampler.Sampler(nvml, new_recorder())
    with sampling.second_worker():
        until(lambda: sampling.readings(Gpu(index=0), 0.0)[-1:] == [GpuReading(index=0)])
        listed_until[0] = time.monotonic() + 0.2
    until(lambda: len(sampling.readings(Gpu(index=0), 0.0)) > 3)
    sampling.close()
    assert sampling.marks(Gpu(index=0), since=0.0) == ()
