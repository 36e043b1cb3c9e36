"""Whole runs: the passes, the stand-in GPU's finite memory, and streams."""

import json

import pytest

from costtui.engine.analysis.plan import Limits, plans
from costtui.engine.analysis.whatif import what_if
from costtui.engine.run import passes
from costtui.engine.run.ceilings import cache_file
from costtui.engine.run.passes import footprints, processes
from costtui.engine.session.events import Progress
from costtui.tui.exports.json import report_data
from tests.gpu import preloaded
from tests.gpu.conftest import gpu, nvml_library  # noqa: F401 (fixtures)
from tests.run.harness import cli, events, finish, measure, write_study

MIB = 1 << 20
SLOW = ["Lines", "KernelTraces", "NvmlWindows"]
TRAINING = """
    import torch
    from torch import nn
    torch.set_num_threads(1)
    def step(batch, seq):
        layer = nn.TransformerEncoderLayer(64, 4, 512, batch_first=True).to(ct.device())
        x = torch.ones(batch, seq, 64, device=ct.device())
        momenta = [torch.zeros_like(each) for each in layer.parameters()]
        def call():
            layer.zero_grad()
            layer(x).square().mean().backward()
            torch._foreach_add_(momenta, [each.grad for each in layer.parameters()])
        return call
"""


@pytest.fixture
def only_footprints(monkeypatch):
    """With all the time that it needs, however busy the machine is."""
    monkeypatch.setattr(passes, "PASSES", [footprints.Footprints])
    monkeypatch.setattr(footprints, "LEAST_SECONDS", 600)
    monkeypatch.setattr(footprints, "LEAST_LOOK", 600)


def test_a_training_step_is_predicted_at_8_times_the_batch_and_4_times_the_length(
    tmp_path, monkeypatch, only_footprints
):
    monkeypatch.setattr(footprints.Footprints, "_add_ceilings", lambda *_: None)
    python = preloaded.worker_python(tmp_path)
    target = f"{write_study(tmp_path, TRAINING)}:step"
    small = measure(target, settings={"batch": "1,2,3,4", "seq": "4,8,16"}, python=python)
    (answer,) = what_if(small, ["batch=32", "seq=64"])
    large = measure(target, settings={"batch": "32", "seq": "64"}, python=python)
    (point,) = large.series[0].points
    assert answer.peak.bytes.value == pytest.approx(point.usage.peak_memory, rel=0.001)
    assert point.usage.peak_memory > 10 * small.series[-1].points[-1].usage.peak_memory
    assert answer.peak.holder.file.endswith("study.py")


def test_the_planned_size_fits_a_gpu_and_a_tenth_more_says_what_would(gpu):  # noqa: F811
    body = """
        import torch
        def f(n):
            weights, x = torch.ones(8 << 20, device="cuda"), torch.ones(n, 1 << 16, device="cuda")
            return lambda: ((x * 2).relu() + x).sum() + weights[0]
    """
    gpu.configure(memory=512 * MIB, context=100 * MIB, values=False, bandwidth=1e14)
    report = gpu.run(body, "--set", "n=2,4,8", target="f", without=SLOW).report()
    size = plans(report, [], Limits(memory=512 * MIB))[0].sizes["n"]
    seen = report.series[0].points[-1].weighed.device
    assert (seen.capacity, seen.context) == (512 * MIB, 100 * MIB) and seen.reserve < 2 * MIB
    more = round(1.1 * size)
    report = gpu.run(body, "--set", f"n=2,4,8,{size},{more}", target="f", without=SLOW).report()
    *_, planned, larger = report.series[0].points
    assert planned.cost and not planned.error and larger.out_of_memory
    (failure,) = [each for each in report.findings if each.code == "point-failed"]
    fitting = int(failure.next_step.partition("Up to n=")[2].split()[0])
    assert size - 2 <= fitting < more
    report = gpu.run(body, "--set", f"n={size}", target="f", without=SLOW).report()
    assert not report.series[0].points[0].error  # also as the first call of a process


def test_what_cublas_keeps_counts_once_at_every_size(gpu):  # noqa: F811
    body = """
        import torch
        KEPT = torch.empty(32 << 20, dtype=torch.int8, device="cuda").untyped_storage()
        def f(n):
            x = torch.ones(n, 1 << 18, device="cuda")
            return lambda: x + 1
    """
    gpu.configure(values=False, bandwidth=1e14)
    report = gpu.run(
        body, "--set", "n=2,4,8", target="f", without=["Lines", "NvmlWindows"]
    ).report()
    assert report.series[0].points[0].usage.peak_memory == 36 * MIB
    assert what_if(report, ["n=1000"])[0].peak.bytes.value == pytest.approx(2032 * MIB)


def test_a_variants_process_holds_no_other_variant(tmp_path, monkeypatch, only_footprints):
    monkeypatch.setattr(passes, "PASSES", [footprints.Footprints, processes.ProcessMemory])
    monkeypatch.setattr(footprints.Footprints, "_add_ceilings", lambda *_: None)
    body = """
        import functools, torch
        study = ct.Study("s")
        @functools.cache
        def load(kind): return b"1" * ({"large": 400, "small": 1}[kind] << 20)
        @study.case(n=[1, 2], kind=["large", "small"])
        def f(n, kind):
            data, x = load(kind), torch.ones(n, 256)
            return lambda: x + len(data)
    """
    python = preloaded.worker_python(tmp_path)  # a quick run starts no process for this
    report = measure(write_study(tmp_path, body), python=python, quick=False, precision=0.5)
    large, small = (series.peak_memory(2).needed.value for series in report.series)
    assert 350 * MIB < large - small < 450 * MIB


def test_the_ceilings_of_a_gpu_are_measured_once(gpu):  # noqa: F811
    body = """
        import torch
        def f(n):
            x = torch.ones(n, n, device="cuda")
            return lambda: x @ x
    """

    def run():
        feed = gpu.run(body, "--set", "n=64,256", target="f", without=SLOW)
        measured = any("device's peak" in each.doing for each in events(feed, Progress))
        return feed.report().series[0].points[-1].rates, measured

    (first, measured), (second, again) = run(), run()
    assert measured and first.flops == 2 * 256**3
    stored = json.loads((gpu.folder / "cache/costtui/ceilings.json").read_text())
    assert again <= any(each["disturbed"] or each["rate"] < 1.9e9 for each in stored.values())
    # The stand-in charges an array that is changed in place once, not for reading and writing.
    assert 0 < second.peak_flop_rate <= 2e9 and 0 < second.bandwidth <= 3e8


def test_a_damaged_cache_is_measured_anew_and_no_trace_weighs_nothing(
    tmp_path, monkeypatch, only_footprints
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache_file().parent.mkdir()
    cache_file().write_text('{"float32": [')
    body = """
        import jax.numpy as jnp
        def f(n):
            x = jnp.ones(n)
            return lambda: x + 1
    """
    target, settings = f"{write_study(tmp_path, body)}:f", {"n": "16K,32K"}
    point = report_data(measure(target, settings=settings))["series"][0]["points"][-1]
    assert point["usage"]["peak_memory"] == pytest.approx(2 * 4 * 32768, abs=64)
    assert point["flops"] is None and point["roofline"]["uncounted"] == {"add": 1}
    assert point["throughput"]["value"] == pytest.approx(32768 / point["seconds"]["value"])
    (stored,) = json.loads(cache_file().read_text()).values()
    assert stored["rate"] == point["roofline"]["bandwidth"]
    run = finish(f"{write_study(tmp_path, 'def f(n): pass')}:f", settings=settings, no_trace=True)
    assert "--no-trace" in cli("plan", run.path, "--memory", "1G").stderr


def test_a_stream_gives_its_first_item_and_its_gaps(tmp_path):
    body = """
        study = ct.Study("s")
        def items(n):
            time.sleep(0.02)
            for at in range(n):
                yield at
                time.sleep(0.012 if at == 5 else 0.001)
        @study.case(n=[20])
        def plain(n): return lambda: items(n)
        @study.case(n=[20])
        def awaited(n):
            async def call():
                for item in items(n):
                    yield item
            return call
        @study.case(n=[20])
        def listed(n): return lambda: list(range(n))
        study.plan("Longest", plain, latency="10s")
    """
    report = measure(write_study(tmp_path, body))
    *streams, listed = (series["points"][0]["stream"] for series in report_data(report)["series"])
    assert listed is None
    for stream in streams:  # sleeps can only be late
        first, gap = stream["first"]["value"], stream["gap"]["value"]
        assert stream["items"] == 20 and first >= 0.019 and stream["gap_p99"] >= 0.011
        assert gap >= 0.001
    assert report_data(report)["plans"][0]["sizes"] == {"n": 20}
