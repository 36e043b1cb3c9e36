"""`costtui doctor --self-test`: on the CPU, on the stand-in, and in a costtui that is broken."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import costtui
from costtui.engine.analysis.analyser import analyse
from costtui.engine.run.follow import open_feed
from costtui.engine.run.self_checks import judge, near_one
from costtui.engine.session import schema
from costtui.engine.stats.estimate import Estimate
from tests.gpu import preloaded
from tests.gpu.device import without_module
from tests.run.harness import cli

NO_WAIT = """
_place = place
def place(*arguments, **keywords):
    return replace(_place(*arguments, **keywords), wait=None)
"""
FIELDS = {"name", "framework", "device", "expected", "measured", "verdict", "reason"}


def verdicts(checks):
    return {check["name"]: check["verdict"] for check in checks}


def self_test(*options, env):
    """Whether a number is near its answer depends on the machine, and is not asked here."""
    done = cli("doctor", "--self-test", "--quick", "--format", "json", *options, env=env)
    checks = json.loads(done.stdout)["checks"]
    assert done.returncode == ("fail" in verdicts(checks).values()), done.stderr
    assert all(check.keys() == FIELDS for check in checks)
    assert all(check["reason"] for check in checks if check["verdict"] != "pass")
    return {check["name"]: check for check in checks}


def test_on_the_cpu_it_says_what_needs_a_gpu_and_fails_when_the_wait_is_removed(tmp_path):
    package = tmp_path / "costtui"
    shutil.copytree(Path(costtui.__file__).parent, package)
    with (package / "engine/probe/worker/placement.py").open("a") as source:
        source.write(NO_WAIT)
    checks = self_test("--device", "cpu", env=without_module("torch", tmp_path, dict(os.environ)))
    assert (checks["jax wait"]["verdict"], checks["jax wait"]["device"]) == ("fail", "cpu")
    assert checks["jax out-of-memory"]["verdict"] == "pass" and checks["jax budget"]["measured"]
    assert all(checks[f"jax watch-{name}"]["measured"] for name in ("phases", "breakdown"))
    assert checks["jax item-loop"]["reason"] == "needs a GPU"
    assert "torch is not installed" in checks["torch wait"]["reason"]


def test_it_runs_on_the_stand_in_and_saves_its_report(gpu, tmp_path):
    file, python = tmp_path / "report.json", preloaded.worker_python(tmp_path)
    gpu.env = without_module("jax", tmp_path, gpu.env)
    options = ["--quick", "-o", file, "--python", python]
    done = gpu.cli("doctor", "--self-test", *options, without=["Lines", "Footprints"])
    assert "torch on cuda:0" in done.stdout, done.stdout + done.stderr
    assert "Every check: jax is not installed" in done.stdout
    saved = json.loads(file.read_text())
    certain = ("item-loop", "pageable-upload", "matmul-peak", "out-of-memory", "gpu-identity")
    assert {verdicts(saved["checks"])[f"torch {name}"] for name in certain} == {"pass"}
    assert next(each for each in saved["checks"] if each["name"].endswith("-ms"))["measured"]
    assert "Stand-in 1" in str(saved["node"])
    assert analyse(schema.decode(json.dumps(saved["sessions"]["torch"]).encode())).series


def test_a_wrong_figure_fails_its_own_check():
    report = open_feed(Path(__file__).with_name("h100") / "self_test_torch.json.gz").report()

    def failures(**changes):
        checks = judge("torch", replace(report, **changes))
        return [check.name.split()[1] for check in checks if check.verdict == "fail"]

    def with_point(case, **changes):
        return tuple(
            replace(each, points=(replace(each.points[0], **changes),))
            if each.case == case
            else each
            for each in report.series
        )

    assert failures(gpus_in_use=frozenset()) == ["matmul-peak", "gpu-identity"]
    assert failures(findings=()) == ["item-loop", "pageable-upload"]
    assert failures(series=with_point("matmul", back_to_back=Estimate(1e-9))) == ["matmul-peak"]
    assert failures(series=with_point("small", back_to_back=Estimate(1.0))) == ["back-to-back"]
    assert failures(series=with_point("too_large", error="ValueError")) == ["out-of-memory"]


@pytest.mark.parametrize(
    ("ratio", "disturbed", "verdict"),
    [
        (Estimate(1.05), True, "pass"),
        (Estimate(1.5, 1.4, 1.6), False, "fail"),
        (Estimate(1.5, 1.0, 2.0), False, "skipped"),
        (Estimate(1.5), False, "skipped"),
        (Estimate(15.0), False, "fail"),
        (Estimate(1.5, 1.4, 1.6), True, "skipped"),
        (Estimate(0.01, 0.001, 0.1), True, "fail"),
    ],
)
def test_noise_excuses_a_near_miss_but_not_a_wild_one(ratio, disturbed, verdict):
    assert near_one(ratio, 0.1, disturbed, "").verdict == verdict


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--format", "json"], "--format is an option of `costtui doctor --self-test`"),
        (["--self-test", "--format", "csv"], "choose from text, json"),
        (["--self-test", "--device", "tpu"], "use cpu, cuda or cuda:N"),
        (["--self-test", "-o", __file__], "exists"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(arguments, message):
    done = cli("doctor", *arguments)
    assert done.returncode == 2 and message in done.stderr and done.stderr.count("\n") == 1
