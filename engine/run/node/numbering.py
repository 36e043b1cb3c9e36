"""Which GPU `--device cuda:N` means.

NVML and nvidia-smi count every GPU in bus order. CUDA counts only those in CUDA_VISIBLE_DEVICES, in
that variable's order, and by default takes its numbers to mean the fastest GPU first.
"""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from itertools import takewhile

from ...probe.inspectors import devices
from ...session.node import Gpu, gpu_with_uuid

DRIVER_LIMIT = 60  # seconds; without persistence mode the driver starts each GPU first
# In a process of its own, so that costtui never opens the driver.
_LIST_UUIDS = """
import itertools, json, runpy, sys
uuids = map(runpy.run_path(sys.argv[1])["cuda_uuid"], itertools.count())
print(json.dumps(list(itertools.takewhile(bool, uuids))))
"""


@dataclass(frozen=True)
class GpuNumbering:
    visible: tuple[Gpu | None, ...]  # by CUDA's number; None for one that NVML does not list
    assumed: bool  # CUDA was not heard, and may put unlike GPUs in another order


def number_gpus(gpus: tuple[Gpu, ...]) -> GpuNumbering:
    visible = tuple(gpu_with_uuid(gpus, uuid) for uuid in _cuda_uuids())
    if any(visible):
        return GpuNumbering(visible, assumed=False)
    assumed = os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return GpuNumbering(gpus, assumed)
    named = (_named(gpus, entry.strip()) for entry in listed.split(","))
    # CUDA ignores everything from the first entry that names no GPU.
    return GpuNumbering(tuple(takewhile(lambda gpu: gpu is not None, named)), assumed)


def _cuda_uuids() -> list[str | None]:
    try:
        done = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _LIST_UUIDS, devices.__file__],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=DRIVER_LIMIT,
            check=True,
        )
        return list(json.loads(done.stdout))
    except (OSError, subprocess.SubprocessError, ValueError):
        return []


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
