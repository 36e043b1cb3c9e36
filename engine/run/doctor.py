"""What this node offers for measuring, and what is wrong with it."""

import contextlib
import json
import math
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..probe.exits import describe_exit, last_words
from ..session.files import check_writable
from ..session.node import Gpu, GpuReading, Node, gpu_with_uuid
from ..session.spec import Spec
from ..session.store import new_path
from ..units import format_bytes
from .helpers import helper, output_of
from .node.nvml import Nvml, shadowed_by
from .node.survey import describe_node
from .workers.interpreter import choose_python

PROBE = Path(__file__).parents[1] / "probe" / "worker" / "describe_python.py"
PROBE_LIMIT = 120  # seconds; a cold import from a network file system is slow
BUSY_LOAD = 0.5  # of the cores; above it, other work will disturb timings
LOW_DISK = 100 << 20  # a long run's session is some tens of MB
_PROGRAMS = {
    "all_reduce_perf": "for the nccl-tuning preset; build NVIDIA/nccl-tests",
    "nsys": "for nccl-tuning's kernel geometry; part of Nsight Systems",
    "tmux": "keeps the screen across a dropped link; a run survives without it",
}


DRIVER_LIMIT = 60  # seconds; without persistence mode the driver starts each GPU first


@dataclass(frozen=True)
class Check:
    topic: str
    text: str
    ok: bool | None  # None: neither good nor bad
    fix: str | None = None


def examine(python: str | None = None) -> list[Check]:
    chosen = choose_python(python)
    with contextlib.closing(Nvml()) as nvml:
        node, readings = describe_node(nvml), nvml.read()
    # The load is read before the probes add to it.
    machine = [*_cpu(node), *_gpus(node, readings), *_bindings(node)]
    with ThreadPoolExecutor() as pool:
        torch, jax = pool.map(lambda name: _probe(chosen, name), ("torch", "jax"))
    whose = "costtui's own" if chosen == sys.executable else "not costtui's own"
    return [
        *machine,
        Check("Python", f"{chosen} ({whose})", True),
        *_framework("torch", torch, node, "install a CUDA build of torch that suits the driver"),
        *_framework("jax", jax, node, "pip install 'jax[cuda13]', or 'jax[cuda12]'"),
        *_settings(),
        *(
            Check(name, path or f"not on PATH ({why})", True if path else None)
            for name, why in _PROGRAMS.items()
            for path in [shutil.which(name)]
        ),
        _sessions(),
    ]


def _cpu(node: Node) -> Iterator[Check]:
    memory = format_bytes(node.memory) if node.memory else "unknown memory"
    usable = f"{node.usable_cores or 0:g} of {node.cores} cores usable"
    yield Check("CPU", f"{node.cpu}, {usable}, {memory}", True)
    load = os.getloadavg()[0]
    if node.cores and load > BUSY_LOAD * node.cores:
        text = f"the load is {load:.1f} on {node.cores} cores, so timings will be noisy"
        yield Check("CPU", text, False, "wait, or use a quieter node")


def _gpus(node: Node, readings: tuple[GpuReading, ...]) -> Iterator[Check]:
    if not node.gpus:
        broken = Path("/dev/nvidiactl").exists()
        fix = "ask the administrator to reload the driver" if broken else None
        yield Check("GPU", f"none: {node.no_gpu}", False if broken else None, fix)
        return
    numbering = _number_gpus(node.gpus)
    for number, gpu in enumerate(numbering.visible):
        if gpu:
            yield from _gpu(f"cuda:{number}", gpu, readings[gpu.index], node.driver)
    for gpu in node.gpus:
        if gpu not in numbering.visible:
            error = readings[gpu.index].error
            text = f"{_about(gpu)}: {error or 'not visible to CUDA, so --device cannot choose it'}"
            yield Check("GPU", text, False if error else None, error and "tell the administrator")
    if numbering.assumed and any(numbering.visible):
        text = "the CUDA driver did not list its devices, so these numbers assume the bus order"
        yield Check("GPU", text, None, "export CUDA_DEVICE_ORDER=PCI_BUS_ID to make that so")


def _about(gpu: Gpu) -> str:
    about = [gpu.name, gpu.memory and format_bytes(gpu.memory), f"nvidia-smi's GPU {gpu.index}"]
    return ", ".join(str(each) for each in about if each)


def _gpu(topic: str, gpu: Gpu, reading: GpuReading, driver: str | None) -> Iterator[Check]:
    if reading.error:
        yield Check(topic, f"{_about(gpu)}: {reading.error}", False, "tell the administrator")
        return
    yield Check(topic, f"{_about(gpu)}, driver {driver or 'unknown'}", True)
    if gpu.mig_uuids:
        yield Check(topic, "split by MIG, so NVML has no utilisation; traces still work", None)
    elif reading.processes:
        text = f"in use by {reading.processes} other process(es)"
        yield Check(topic, text, False, "pick a free GPU with --device cuda:N")
    if reading.throttle:
        text = f"throttled: {', '.join(reading.throttle)}"
        yield Check(topic, text, False, "check cooling and the power limit")
    elif reading.power_capped:
        yield Check(topic, "at its power cap, which is normal under a heavy load", None)


def _bindings(node: Node) -> Iterator[Check]:
    if node.gpus and (package := shadowed_by()):
        text = f"{package} takes the place of nvidia-ml-py, so some readings may be missing"
        yield Check("NVML", text, None, "pip uninstall pynvml")


def _probe(python: str, framework: str) -> dict[str, Any]:
    try:
        done = subprocess.run(
            [python, "-c", PROBE.read_text(), framework],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PROBE_LIMIT,
            cwd="/",
            env={"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ},
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return {"error": "did not load in time" if not isinstance(error, OSError) else str(error)}
    with contextlib.suppress(ValueError, IndexError):
        return dict(json.loads(done.stdout.splitlines()[-1]))
    return {"error": f"its check {describe_exit(done.returncode)}{last_words(done.stderr)[0]}"}


def _framework(name: str, found: dict[str, Any], node: Node, for_gpu: str) -> Iterator[Check]:
    if "error" in found:
        yield Check(name, found["error"], False, f"see what `python -c 'import {name}'` says")
    elif not found:
        yield Check(name, "not installed", None, f"pip install {name}, or use --python")
    elif node.gpus and not found["gpus"]:
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        fix = "CUDA_VISIBLE_DEVICES hides every GPU: unset it" if hidden else for_gpu
        yield Check(name, f"{found['version']} runs on the CPU alone, beside a GPU", False, fix)
    else:
        where = f"{found['gpus']} GPU(s)" if found["gpus"] else "the CPU"
        yield Check(name, f"{found['version']} on {where}", True)
    if found.get("traces") is False:
        text = "its profiler records no kernels, so efficiency will come from NVML"
        yield Check(name, text, False, "leave nsys, or ask for profiling rights (CUPTI)")
    if node.usable_cores and found.get("threads", 0) > math.ceil(node.usable_cores):
        text = f"{found['threads']} threads on {node.usable_cores:g} usable cores"
        yield Check(name, text, False, f"export OMP_NUM_THREADS={max(1, int(node.usable_cores))}")


def _settings() -> Iterator[Check]:
    effects = {
        "CUDA_LAUNCH_BLOCKING": "every launch waits for its kernel",
        "JAX_DISABLE_JIT": "nothing is compiled",
        "TORCHDYNAMO_DISABLE": "torch.compile does nothing",
    }
    for name, effect in effects.items():
        if os.environ.get(name, "").lower() not in ("", "0", "false"):
            yield Check("Settings", f"{name} is set, so {effect}", False, f"unset {name}")


def _sessions() -> Check:
    try:
        path = new_path(Spec(target="doctor", created=0))
        check_writable(path, overwrite=False)
    except InputError as error:
        return Check("Sessions", str(error), False, "set XDG_DATA_HOME, or save with -o FILE")
    free = shutil.disk_usage(path.parent).free
    fix = "free some space, or save with -o FILE" if free < LOW_DISK else None
    return Check("Sessions", f"{path.parent}, {format_bytes(free)} free", fix is None, fix)


@dataclass(frozen=True)
class GpuNumbering:
    visible: tuple[Gpu | None, ...]  # by CUDA's number; None for one that NVML does not list
    assumed: bool  # CUDA was not heard, and may put unlike GPUs in another order


def _number_gpus(gpus: tuple[Gpu, ...]) -> GpuNumbering:
    """Which GPU `--device cuda:N` means. NVML and nvidia-smi count every GPU in bus order. CUDA
    counts only those in CUDA_VISIBLE_DEVICES, in that variable's order, and by default takes its
    numbers to mean the fastest GPU first."""
    visible = tuple(gpu_with_uuid(gpus, uuid) for uuid in _cuda_uuids())
    if any(visible):
        return GpuNumbering(visible, assumed=False)
    assumed = os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return GpuNumbering(gpus, assumed)
    named = (_named(gpus, entry.strip()) for entry in listed.split(","))
    # CUDA ignores everything from the first entry that names no GPU.
    return GpuNumbering(tuple(takewhile(lambda gpu: gpu is not None, named)), assumed)


def _cuda_uuids() -> list[str]:
    argv, variable = helper(f"{__package__}.node.cuda_order")
    return (output_of(argv, DRIVER_LIMIT, variables=variable) or "").split()


def _named(gpus: tuple[Gpu, ...], entry: str) -> Gpu | None:
    """An entry is a number, or the start of one UUID."""
    if entry.isdecimal():
        return next((gpu for gpu in gpus if gpu.index == int(entry)), None)
    matches = [
        gpu
        for gpu in gpus
        if entry and any(uuid.startswith(entry) for uuid in (gpu.uuid or "", *gpu.mig_uuids))
    ]
    return matches[0] if len(matches) == 1 else None
