"""What `doctor` says of GPUs, on stand-ins for NVML, for the CUDA driver and for the device."""

import json
import os
import subprocess
import sys

import pytest

from costtui.engine.run.workers.interpreter import device_environment
from tests.gpu import preloaded
from tests.gpu.device import TORCH_DEVICE, without_module

# The frameworks' probes take seconds, and say nothing about numbers.
EXAMINE = """
import json
from costtui.engine.run import doctor
doctor._probe = lambda python, framework: {}
print(json.dumps([(each.topic, each.text, each.ok) for each in doctor.examine()]))
"""


@pytest.fixture
def with_cuda(gpu, tmp_path):
    library, source = tmp_path / "libcuda.so.1", TORCH_DEVICE.parent / "cuda.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    gpu.env["LD_LIBRARY_PATH"] += f"{os.pathsep}{tmp_path}"
    gpu.set("whole-uuids")
    return gpu


def python(code, env, start=(sys.executable,)):
    return subprocess.check_output([*start, "-c", code], env=env, text=True)


def gpu_checks(gpu, **variables):
    # A fork has imported pynvml already, so another on the path needs a new interpreter.
    start = [sys.executable] if "PYTHONPATH" in variables else preloaded.python(with_torch=False)
    checks = json.loads(python(EXAMINE, gpu.env | variables, start))
    return [tuple(check) for check in checks if check[0].startswith(("cuda", "GPU", "NVML"))]


def numbers(checks):
    return {topic: text.split(",")[0] for topic, text, ok in checks if ok}


@pytest.mark.parametrize(
    ("visible", "names"),
    [
        (None, ["Stand-in 1", "Stand-in 0"]),
        ("1,0", ["Stand-in 0", "Stand-in 1"]),
        ("1", ["Stand-in 0"]),
    ],
)
def test_each_gpu_has_the_number_that_device_takes(with_cuda, monkeypatch, visible, names):
    variables = {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}
    listed = numbers(gpu_checks(with_cuda, **variables))
    assert listed == {f"cuda:{number}": name for number, name in enumerate(names)}

    monkeypatch.setattr(os, "environ", variables)
    for device, name in listed.items():
        code = "from costtui.engine.probe.inspectors.devices import *; print(cuda_uuid(0))"
        uuid = python(code, with_cuda.env | device_environment(device))
        assert name == f"Stand-in {int(uuid[:8])}"


def test_a_busy_gpu_outside_the_allocation_is_no_fault(with_cuda):
    with_cuda.set("processes", 3)
    _, hidden = gpu_checks(with_cuda, CUDA_VISIBLE_DEVICES="1")
    assert hidden[::2] == ("GPU", None) and "nvidia-smi's GPU 1: not visible" in hidden[1]
    assert ("cuda:0", "in use by 3 other process(es)", False) in gpu_checks(with_cuda)


@pytest.mark.parametrize(
    ("visible", "names"), [("GPU-00000001,0", [1, 0]), ("1,7,0", [1]), ("GPU-0000", []), ("", [])]
)
def test_without_the_cuda_driver_the_numbers_follow_the_variable_and_say_so(gpu, visible, names):
    checks = gpu_checks(gpu, CUDA_VISIBLE_DEVICES=visible)
    assert numbers(checks) == {f"cuda:{n}": f"Stand-in {name}" for n, name in enumerate(names)}
    assert ("assume the bus order" in str(checks)) == bool(names)


def test_the_power_cap_is_noted_and_only_a_fault_needs_fixing(gpu):
    gpu.set("throttle", 0x04)
    assert [ok for _, text, ok in gpu_checks(gpu) if "power cap" in text] == [None]
    gpu.set("throttle", 0x44)
    assert ("cuda:1", "throttled: power cap, hardware thermal limit", False) in gpu_checks(gpu)


def test_the_old_pynvml_is_named(gpu):
    paths = f"{TORCH_DEVICE.parent / 'old_pynvml'}{os.pathsep}{gpu.env['PYTHONPATH']}"
    assert "pynvml 11.4.1 takes the place" in str(gpu_checks(gpu, PYTHONPATH=paths))
    assert "pynvml" not in str(gpu_checks(gpu))


def test_an_empty_first_trace_is_no_fault_but_a_cpu_only_framework_and_mig_are_named(gpu):
    gpu.set("mig")
    gpu.env |= {"COLUMNS": "200", "JAX_PLATFORMS": "cpu"}
    text = gpu.cli("doctor").stdout
    assert "on 1 GPU(s)" in text and "records no kernels" not in text
    assert "Stand-in 1" in text and "split by MIG" in text
    assert "runs on the CPU alone, beside a GPU" in text and "jax[cuda13]" in text


def test_a_broken_profiler_is_named(gpu):
    gpu.configure(untraceable_processes=1)
    gpu.env = without_module("jax", gpu.folder, gpu.env) | {"COLUMNS": "200"}
    assert "records no kernels" in gpu.cli("doctor").stdout
