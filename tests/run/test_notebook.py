"""The Python interface, cell by cell in a real Jupyter kernel."""

import json
import sys

import pytest
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

from tests.run.harness import cli

MODEL = """import time, torch
weight = torch.ones(256, 256)
def step(batch):
    x = torch.ones(batch, 256)
    def call():
        until = time.thread_time() + 0.003
        while time.thread_time() < until: torch.ones(64, 64).inverse
        return x @ weight
    return call
"""
RUN = """import costtui as ct
report = ct.run(step, set={"batch": [64, 256, 1024]}, quick=True, precision=50, limit="step=5s")
report
"""
SLOW = """%%writefile slow.py
import gc, torch
def step(n):
    model, x = torch.nn.Linear(n, n), torch.ones(n)
    def call():
        gc.collect()
        return model(x)
    return call
"""


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    """Runs code, and gives its last output, or else its error."""
    folder = tmp_path_factory.mktemp("notebook")
    manager = KernelManager(transport="ipc", ip=str(tmp_path_factory.mktemp("k") / "s"))
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    manager._kernel_spec = KernelSpec(argv=argv, language="python")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_DATA_HOME", "IPYTHONDIR"):
            patch.setenv(name, str(folder))
        manager.start_kernel(cwd=str(folder))
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(timeout=120)

    def run(code):
        shown = [{}]
        reply = client.execute_interactive(
            code, timeout=300, output_hook=lambda each: shown.append(each["content"].get("data"))
        )["content"]
        if reply["status"] == "error":
            return {"error": f"{reply['ename']}: {reply['evalue']}"}
        return [*filter(None, shown), {}][-2 if any(shown) else -1]

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture(scope="module")
def shown(cell):
    assert cell(MODEL) == {}
    return cell(RUN)


def value(cell, expression):
    return json.loads(eval(cell(f"__import__('json').dumps({expression})")["text/plain"]))


def test_a_function_from_a_cell_gets_its_lines_and_an_html_report(cell, shown):
    assert "<svg" in shown["text/html"] and "x @ weight" in shown["text/html"]
    lines = dict(value(cell, "[(e.line, e.source) for e in report.series[0].lines]"))
    assert lines[8] == "return x @ weight"


def test_predict_and_plan_give_what_their_commands_give(cell, shown):
    path = value(cell, "str(report.path)")
    (point,) = json.loads(cli("predict", path, "4096", "--format", "json").stdout)["predictions"]
    asked = "[report.predict(4096)[0].seconds.value, report.predict(batch='4K')[0].seconds.value]"
    assert value(cell, asked) == [point["seconds"]["value"]] * 2
    (plan,) = json.loads(cli("plan", path, "--memory", "4G", "--format", "json").stdout)["plans"]
    assert value(cell, "report.plan(memory='4G')[0].sizes") == plan["sizes"]
    assert cell("report.predict()")["error"].startswith("InputError: predict takes a size")


def test_one_line_asserts_the_limits(cell, shown):
    assert cell("report.assert_within()") == {}
    error = cell("report.assert_within('step@64=1ms')")["error"]
    assert error.startswith("AssertionError") and "1.00 ms" in error


def test_tune_takes_a_function_that_a_cell_has_written_to_a_file(cell, shown):
    assert "%%writefile" in cell("ct.tune(step, set={'batch': 4})")["error"]
    cell(SLOW)
    tuned = cell("import slow\ntuned = ct.tune(slow.step, set={'n': 8}, only='gc-collect')\ntuned")
    assert "faster" in tuned["text/html"]
    assert "-        gc.collect()" in value(cell, "tuned.tune.best.patch")
