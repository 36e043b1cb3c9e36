"""`costtui doctor --self-test`: on the CPU, on the stand-in, and in a costtui that is broken."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import costtui
from costtui.engine.analysis.analyser import analyse
from costtui.engine.run.self_test import judge, near_one
from costtui.engine.session import schema
from costtui.engine.stats.estimate import Estimate
from tests.run.harness import cli

NO_WAIT = """
_place = place
def place(*arguments, **keywords):
    return replace(_place(*arguments, **keywords), wait=None)
"""
FIELDS = {"name", "framework", "device", "expected", "measured", "verdict", "reason"}


def only(framework, folder, env):
    """An environment in which the other framework is not installed."""
    other = "jax" if framework == "torch" else "torch"
    (folder / "sitecustomize.py").write_text(f"import sys\nsys.modules[{other!r}] = None\n")
    return env | {"PYTHONPATH": os.pathsep.join([str(folder), env.get("PYTHONPATH", "")])}


def verdicts(checks):
    return {check["name"]: check["verdict"] for check in checks}


@pytest.mark.alone
def test_it_passes_on_the_cpu_and_says_what_needs_a_gpu():
    done = cli("doctor", "--self-test", "--quick", "--device", "cpu", "--format", "json")
    checks = json.loads(done.stdout)["checks"]
    assert done.returncode == 0, [check for check in checks if check["verdict"] == "fail"]
    assert all(check.keys() == FIELDS and check["device"] == "cpu" for check in checks)
    assert all(check["reason"] for check in checks if check["verdict"] == "skipped")
    by_name = {check["name"]: check for check in checks}
    for framework in ("torch", "jax"):
        assert by_name[f"{framework} out-of-memory"]["verdict"] == "pass"
        assert by_name[f"{framework} item-loop"]["reason"] == "needs a GPU"
        assert all(by_name[f"{framework} {name}"]["measured"] for name in ("wait", "budget"))


@pytest.mark.alone
def test_it_passes_on_the_stand_in_and_saves_a_report_in_which_a_wrong_figure_shows(gpu, tmp_path):
    file, env = tmp_path / "report.json", only("torch", tmp_path, gpu.env)
    done = cli("doctor", "--self-test", "--quick", "-o", file, env=env)
    assert done.returncode == 0 and "torch on cuda:0" in done.stdout, done.stdout + done.stderr
    assert "Every check: jax is not installed" in done.stdout
    saved = json.loads(file.read_text())
    certain = ("item-loop", "pageable-upload", "matmul-peak", "out-of-memory", "gpu-identity")
    assert {verdicts(saved["checks"])[f"torch {name}"] for name in certain} == {"pass"}
    assert "Stand-in 1" in str(saved["node"])

    report = analyse(schema.decode(json.dumps(saved["sessions"]["torch"]).encode()))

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

    assert failures(gpus_in_use=frozenset({0})) == ["gpu-identity"]
    assert failures(findings=()) == ["item-loop", "pageable-upload"]
    assert failures(series=with_point("matmul", back_to_back=Estimate(1e-9))) == ["matmul-peak"]
    assert failures(series=with_point("small", back_to_back=Estimate(1.0))) == ["back-to-back"]
    assert failures(series=with_point("too_large", error="ValueError")) == ["out-of-memory"]


@pytest.mark.alone
def test_it_fails_when_the_wait_is_removed(tmp_path):
    package = tmp_path / "costtui"
    shutil.copytree(Path(costtui.__file__).parent, package)
    with (package / "engine/probe/worker/placement.py").open("a") as source:
        source.write(NO_WAIT)
    arguments = ["doctor", "--self-test", "--quick", "--device", "cpu", "--format", "json"]
    done = cli(*arguments, env=only("jax", tmp_path, dict(os.environ)))
    assert done.returncode == 1, done.stdout + done.stderr
    assert verdicts(json.loads(done.stdout)["checks"])["jax wait"] == "fail"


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
