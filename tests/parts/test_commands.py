"""`watch` and `run` divide a step in the same way."""

import sys
from pathlib import Path

import pytest

from tests.gpu.conftest import gpu, nvml_library  # noqa: F401 (fixtures)
from tests.run.harness import cli, report_of

SCRIPT = Path(__file__).parent / "scripts" / "train.py"


def series_from(folder, *arguments, **how):
    done = cli(arguments[0], "-o", folder / "session.json", *arguments[1:], cwd=folder, **how)
    assert done.returncode == 0, done.stderr
    return report_of(folder / "session.json")["series"][0]


@pytest.mark.parametrize(
    "arguments",
    [
        ("watch", "--steps", "6", "--", sys.executable, SCRIPT, "cpu", "512"),
        ("run", f"{SCRIPT}:step", "--set", "rows=64,512", "--quick", "--precision", "50"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_modules_operators_and_lines_are_in_the_json(tmp_path, arguments):
    series = series_from(tmp_path, *arguments)
    modules = {each["name"]: each for each in series["modules"]}
    assert {name: each["class"] for name, each in modules.items()} == {
        "": "Net",
        "wide": "Linear",
        "narrow": "Linear",
    }
    assert modules["wide"]["backward"]["value"] > 0 and modules["wide"]["fixed"]
    assert modules["wide"]["saved_bytes"] == 512 * 256 * 4
    product = next(each for each in series["operators"] if each["name"] == "aten::addmm")
    assert product["calls"] == 2 and product["where"]["file"] == str(SCRIPT)
    lines = {(each["source"] or "").partition("  # ")[2]: each for each in series["lines"]}
    assert lines["wide"]["backward"]["value"] > 0
    assert lines["backward"]["inclusive"]["value"] > lines["wide"]["inclusive"]["value"]


def test_an_included_package_has_lines_and_no_trace_has_none(tmp_path):
    command = ("--steps", "6", "--", sys.executable, SCRIPT, "cpu", "8")
    lines = series_from(tmp_path, "watch", "--include", "torch.optim", *command)["lines"]
    assert "sgd.py" in {Path(each["file"]).name for each in lines}
    bare = series_from(tmp_path, "watch", "--overwrite", "--no-trace", *command)
    assert not (bare["lines"] or bare["modules"] or bare["operators"])


def test_an_optimiser_that_the_inspection_slows_takes_no_time_from_the_forward_pass(tmp_path):
    (tmp_path / "train.py").write_text("""import sys, time, torch
class Net(torch.nn.Linear):
    def forward(self, x):
        time.sleep(0.03)
        return super().forward(x)
class Slowed(torch.optim.SGD):
    def step(self):
        time.sleep(0.1 if sys.gettrace() else 0.003)
optimizer = Slowed((net := Net(2, 2)).parameters())
while True:
    net(torch.ones(2)).sum().backward()
    optimizer.step()
""")
    series = series_from(tmp_path, "watch", "--steps", "6", "--", sys.executable, "train.py")
    assert series["lines"][0]["source"] == "time.sleep(0.03)"


def test_on_a_gpu_a_kernel_counts_for_the_module_that_queued_it(tmp_path, gpu):  # noqa: F811
    """The stand-in's host waits for nothing until the step is over."""
    script = f"""
import runpy, sys, torch
net = runpy.run_path({str(SCRIPT)!r})["Net"]().cuda()
net.narrow.register_forward_hook(lambda *_: sys.modules["stand_in"].launch(0.1))
while True:
    net(torch.ones(4, 256, device="cuda")).sum().item()
"""
    command = ("watch", "--steps", "3", "--", sys.executable, "-c", script)
    series = series_from(tmp_path, *command, env=gpu.env)
    forward = {each["name"]: each["forward"]["value"] for each in series["modules"]}
    assert forward["narrow"] > 0.05 > forward["wide"]
    assert any(each["kernels"] for each in series["operators"])


def test_a_job_may_fork_profile_itself_and_be_interrupted_while_it_is_inspected(tmp_path):
    script = SCRIPT.with_name("interrupts.py")
    done = cli("watch", "-o", tmp_path / "session.json", "--", sys.executable, script)
    said = ["child 0", "profiler 1 False", "alarm alarm"]
    assert (done.returncode, done.stdout.splitlines()) == (0, said), done.stderr
