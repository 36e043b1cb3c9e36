"""The memory and the FLOPs of unedited scripts, from real trials."""

import sys

import pytest

from costtui.engine.analysis.plan import Limits, plans
from costtui.engine.analysis.whatif import what_if
from costtui.engine.run.follow import open_feed
from costtui.engine.session.events import StepsDissected, Weighed
from tests.gpu.conftest import gpu, nvml_library  # noqa: F401 (fixtures)
from tests.run.harness import cli, events

MIB = 1 << 20
TORCH = """
import itertools, sys, torch
batch, device = int(sys.argv[1]), sys.argv[2]
sys.settrace(lambda *_: None)  # which spares the time of a breakdown
model = torch.nn.Linear(256, 512, bias=False, device=device)
for step in itertools.count():
    assert batch != 4096 or not torch._C._len_torch_dispatch_stack()
    model.zero_grad()
    model(torch.ones(batch, 256, device=device)).sum().backward()
    if step % 3 == 0:
        with torch.no_grad():
            model(torch.ones(batch, 256, device=device))
"""
JAX = """
import gc, sys, jax, numpy
gc.disable()  # a cycle among our frames would keep their arrays alive
@jax.jit
def step(weights, x):
    return weights * 1.0001, x @ weights
weights = jax.device_put(numpy.ones((256, 512), "float32"))
x = jax.device_put(numpy.ones((int(sys.argv[1]), 256), "float32"))
for _ in range(int(sys.argv[2])):
    weights, out = jax.block_until_ready(step(weights, x))
"""


def watch(folder, text, options, *arguments, run=cli):
    (folder / "train.py").write_text(text)
    command = ("--", sys.executable, folder / "train.py", *arguments)
    done = run("watch", "-o", folder / "s.json", "--overwrite", *options.split(), *command)
    assert done.returncode == 0, done.stderr
    return open_feed(folder / "s.json")


def test_trials_give_the_law_of_the_peak_and_a_plan_for_the_process(tmp_path):
    report = watch(tmp_path, TORCH, "--steps 3 --set n=512,1024,2048,4096", "{n}", "cpu").report()
    *_, point, failing = report.series[0].points
    assert failing.cost and failing.weighed.problem and not failing.error
    assert point.weighed.work.flops == {"float32": 2 * 2 * 2048 * 256 * 512}
    (answer,) = what_if(report, ["n=100000"])
    assert answer.peak.bytes.high == pytest.approx(4 * (256 * 512 + 100_000 * 768), abs=64)
    assert answer.peak.holder.line == 9
    (plan,) = plans(report, [], Limits(memory=2048 * MIB))
    assert plan.needed_memory.value > plan.peak_memory.value + 100 * MIB
    assert plan.limited_by == "memory" and not any("tensors alone" in each for each in plan.notes)


def test_a_jax_trial_measures_the_ceilings_that_a_job_then_has(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    report = watch(tmp_path, JAX, "--steps 3", 1024, 10**9).report()
    (point,) = report.series[0].points
    assert point.rates.flops == 2 * 1024 * 256 * 512 and point.rates.peak_flop_rate
    assert point.usage.peak_memory == pytest.approx(4 * (2 * 256 * 512 + 1024 * 1280), abs=1024)
    assert not any("compil" in each.code for each in report.findings)
    job = watch(tmp_path, JAX, "", 1024, 200)
    assert not events(job, Weighed)
    for event in events(job, StepsDissected):
        assert event.dissection.ceilings == point.weighed.ceilings


def test_on_a_gpu_a_trial_goes_by_the_allocator(tmp_path, gpu):  # noqa: F811
    gpu.configure(memory=512 * MIB, context=100 * MIB, values=False, flops=1e13, bandwidth=1e13)
    report = watch(tmp_path, TORCH, "--steps 3 --set n=2048", "{n}", "cuda", run=gpu.cli).report()
    device = report.series[0].points[0].weighed.device
    assert (device.capacity, device.context) == (512 * MIB, 100 * MIB)
    assert 0 <= device.workspace <= MIB and device.resident is None
