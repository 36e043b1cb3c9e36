"""Our own recordings from an H100, with torch 2.11 and JAX 0.11 on driver 580."""

from pathlib import Path

import pytest

from costtui.engine.run.follow import open_feed
from costtui.engine.run.self_checks import judge
from costtui.engine.traces import summarise_file

RECORDED = Path(__file__).with_name("h100")


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_the_recorded_self_test_has_every_known_answer(framework):
    checks = judge(framework, open_feed(RECORDED / f"self_test_{framework}.json.gz").report())
    recorded = [check for check in checks if not check.name.endswith("back-to-back-ms")]
    assert [(check.device, check.verdict) for check in recorded] == [("cuda:0", "pass")] * 10


@pytest.mark.parametrize(
    ("file", "kernels", "copies"),
    [
        ("torch_trace.json.gz", 1, {"to device": 1 << 20, "to host": 12}),
        ("jax_trace.xplane.pb.gz", 2, {"to device": 1 << 20}),
    ],
)
def test_a_live_trace_is_cut_down_to_its_calls(file, kernels, copies):
    """After 64 leading kernels, each uploads 1 MiB and multiplies. torch then reads 3 items, and
    JAX takes the tanh."""
    summary = summarise_file(str(RECORDED / file), 1)
    (device,) = summary.devices
    assert summary.problem is None and device.kernels == kernels
    assert {each.direction: each.bytes for each in device.copy_totals} == copies
