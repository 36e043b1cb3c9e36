"""Runs beside a GPU that is at its power cap, or that is read through the old pynvml."""

import os

from costtui.engine.run.follow import open_feed
from costtui.engine.session.events import Samples
from tests.gpu.device import TORCH_DEVICE
from tests.run.harness import cli, codes, events, write_study

ON_THE_DEVICE = "import torch, stand_in\ndef f(): stand_in.launch(1e-3)"


def test_the_power_cap_is_recorded_and_spoils_no_sample(gpu):
    gpu.set("throttle", 0x04)
    gpu.set("processes", 1)
    feed = gpu.run(ON_THE_DEVICE, "--no-trace", target="f")
    report = feed.report()
    assert report.gpus_in_use == {1} and "throttled" not in codes(report)
    assert {event.marks for event in events(feed, Samples)} == {()}
    assert sum("power cap" in remark for remark in report.remarks) == 1
    readings = report.telemetry[-1].gpus
    assert [(each.power_capped, each.throttle) for each in readings] == [(False, ()), (True, ())]


def test_the_old_pynvml_gives_all_the_readings_that_it_has(gpu, tmp_path):
    gpu.env["PYTHONPATH"] += f"{os.pathsep}{TORCH_DEVICE.parent / 'old_pynvml'}"
    gpu.set("throttle", 0x40)
    target, output = f"{write_study(tmp_path, 'def f(): pass')}:f", tmp_path / "s.json"
    done = cli("run", target, "--quick", "--no-trace", "-o", output, env=gpu.env)
    assert done.returncode == 0, done.stderr
    report = open_feed(output).report()
    node, (first, second) = report.started.node, report.telemetry[-1].gpus
    assert node.driver == "580.1"
    assert (node.gpus[1].name, node.gpus[1].uuid) == ("Stand-in 1", "GPU-00000001-aaaa")
    assert (second.utilisation, second.throttle) == (0.87, ("hardware thermal limit",))
    assert first.sm_activity is None
