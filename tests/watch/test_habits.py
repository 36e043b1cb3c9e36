"""What the hooks and an inspection see of real loops: roles, habits, and the stand-in GPU."""

import itertools
import json
import math
import os
import sys
from unittest.mock import Mock

import pytest

from costtui.engine.analysis.analyser import analyse
from costtui.engine.probe.watch import marks, windows
from costtui.engine.run.watch.inspections import Inspections
from costtui.engine.session.events import Session
from costtui.engine.session.spec import Options
from tests.gpu.conftest import StandInGpu, gpu, nvml_library  # noqa: F401 (fixtures)
from tests.gpu.test_devices import add_double
from tests.watch.test_loops import SCRIPTS, watch


def each_process(folder, kinds, env):
    session = watch(folder, SCRIPTS / "habits.py", ",".join(kinds), env=env)[0].session
    return {
        kind: analyse(
            Session(session.spec, [e for e in session.events if getattr(e, "process", at) == at])
        )
        for at, kind in enumerate(kinds)
    }


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    kinds = ["fetched", "direct", "careless", "ranks"]
    return each_process(tmp_path_factory.mktemp("cpu"), kinds, os.environ)


@pytest.fixture(scope="module")
def on_gpu(tmp_path_factory, nvml_library):  # noqa: F811
    device = StandInGpu(nvml_library, tmp_path_factory.mktemp("gpu"))
    return each_process(device.folder, ["accumulating", "replayed", "compiled"], device.env)


def phases(report):
    return {name: each.value for name, each in report.watched[0].steady.phases.items()}


def pointed_at(report):
    return {(f.code, f.where.source.rpartition("# ")[2]): f for f in report.findings if f.where}


def test_a_function_that_makes_the_batch_is_data(reports):
    assert phases(reports["fetched"])["data"] > phases(reports["fetched"])["other"]
    assert "DataLoader" not in pointed_at(reports["fetched"])["input-bound", "fetched"].next_step


def test_a_direct_call_of_forward_is_forward(reports):
    assert phases(reports["direct"])["forward"] > phases(reports["direct"])["other"]


def test_habits_are_named_with_their_lines(reports):
    said = " ".join(each.message for each in reports["careless"].findings)
    assert "anomaly detection" in said and "Padding is 50%" in said
    assert ("avoidable-cost", "collects") in pointed_at(reports["careless"])


def test_a_nested_backward_pass_is_no_wait_for_other_ranks(reports):
    (run,) = reports["ranks"].watched
    assert 0 < run.peers < phases(reports["ranks"])["backward"] - 0.02


def test_waits_are_counted_in_the_usual_step_however_many_batches_it_has(on_gpu):
    assert on_gpu["accumulating"].watched[0].steady.usage.host_syncs == 1


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_the_host_is_not_sampled_where_a_line_may_wait_for_a_device(device, tmp_path):
    """Samples are the last resort, once a step could not be followed."""
    asking = Inspections(
        tmp_path / "job", 0, 0, Options(), False, Mock(kinds=[]), bool, Mock(), str
    )
    blocks, asked = Mock(usual=1e7, made=99, steady=99, varies=False), []
    for _ in range(6):
        asking.after_steps(blocks, (marks.OPTIMIZER, 1), device, jitted=False)
        if (file := tmp_path / f"job{marks.ASK_SUFFIX}").exists():
            ask = marks.Ask(*json.loads(file.read_text()))
            asked.append(ask.what)
            file.unlink()
            asking.see([marks.INSPECTED, ask.number, "it failed"], 0)
    assert (marks.SAMPLE in asked) == (device == "cpu")


@pytest.mark.parametrize(
    ("after", "device", "early"),
    [(marks.WEIGH, "cpu", True), (marks.CEILINGS, "cpu", False), (marks.WEIGH, "cuda:0", False)],
)
def test_only_a_last_untimed_window_is_asked_for_during_an_analysis(after, device, early, tmp_path):
    """On a GPU, the kernels are still to be traced."""
    file, meanwhile = tmp_path / f"job{marks.ASK_SUFFIX}", []
    weighing = Mock(kinds=[], wanted=lambda _, last: after if last else None)
    weighing.ceilings().rates.return_value = {}

    def record(_):
        meanwhile.append(file.exists())

    asking = Inspections(tmp_path / "job", 0, 0, Options(), True, weighing, bool, record, str)
    blocks = Mock(usual=1e7, made=99, steady=99, varies=False, usual_in=lambda _: (0.01,))
    blocks.enough = False
    for _ in range(1 + (device != "cpu")):  # a GPU's waits are counted first
        asking.after_steps(blocks, (marks.OPTIMIZER, 1), device, jitted=False)
        ask = marks.Ask(*json.loads(file.read_text()))
        file.unlink()
        blocks.enough = ask.what == marks.DISSECT
        asking.see([marks.INSPECTED, ask.number, None], 0)
    assert meanwhile == [early]


def test_counting_waits_ends_by_itself_if_the_steps_do_not_come(monkeypatch):
    opening = Mock(ask=Mock(seconds=60), log=Mock(inspection=Mock(compiles=False)))
    windows.WaitCount(opening)
    counting = sys.getprofile()
    monkeypatch.setattr(windows, "monotonic", itertools.repeat(math.inf).__next__)
    assert counting and not sys.getprofile() and opening.closed.call_count == 1


def test_a_jax_job_on_a_gpu_has_its_device_and_its_memory(gpu, tmp_path):  # noqa: F811
    add_double(gpu, "jax_device")
    script = "import jax\nstep = jax.jit(lambda w: w + 1); w = jax.numpy.ones(256)\n"
    script += "for _ in range(80): w = step(w).block_until_ready()"
    (run,) = watch(tmp_path, "-c", script, env=gpu.env)[0].report().watched
    assert run.steady.usage.device == "cuda:0" and 1024 <= run.memory < 1 << 20


def test_replays_of_a_graph_that_holds_an_update_are_steps(on_gpu):
    (run,) = on_gpu["replayed"].watched
    assert run.steps == 23 and "CUDA graph" in run.step
    assert run.steady.phases["forward"].value > 0.004


def test_a_compiled_function_on_a_gpu_is_a_gpu_job(on_gpu):
    assert on_gpu["compiled"].watched[0].steady.usage.device == "cuda:0"


def test_jax_is_told_of_its_data_its_eager_lines_and_the_argument_that_changed(tmp_path):
    report = watch(tmp_path, SCRIPTS / "jax_habits.py")[0].report()
    found = pointed_at(report)
    assert phases(report)["data"] > 0 and ("avoidable-cost", "eager") in found
    said = found["recompiles", "grows"].message
    assert "update: the shape of argument 2 (batch) went from float32[3, 2]" in said
