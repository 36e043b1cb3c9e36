"""What a session records about the machine and the checkout that it ran on."""

import contextlib
import os
import platform
import re
import socket
from importlib.metadata import version
from pathlib import Path

import psutil

from ...probe.inspectors.host import cgroup_folders
from ...session.events import Started
from ...session.node import Node
from ..helpers import output_of
from .nvml import Nvml

# Whole names, not prefixes: a session gets shared, and a prefix could take in a secret.
PERFORMANCE_VARIABLES = (
    "CUBLAS_WORKSPACE_CONFIG",
    "CUDA_DEVICE_MAX_CONNECTIONS",
    "CUDA_DEVICE_ORDER",
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_MODULE_LOADING",
    "CUDA_VISIBLE_DEVICES",
    "JAX_DEFAULT_MATMUL_PRECISION",
    "JAX_DISABLE_JIT",
    "JAX_ENABLE_X64",
    "JAX_PLATFORMS",
    "MKL_NUM_THREADS",
    "NCCL_ALGO",
    "NCCL_BUFFSIZE",
    "NCCL_IB_DISABLE",
    "NCCL_MAX_NCHANNELS",
    "NCCL_MIN_NCHANNELS",
    "NCCL_NTHREADS",
    "NCCL_NVLS_ENABLE",
    "NCCL_P2P_DISABLE",
    "NCCL_P2P_LEVEL",
    "NCCL_PROTO",
    "NCCL_SHM_DISABLE",
    "NVIDIA_TF32_OVERRIDE",
    "OMP_NUM_THREADS",
    "OMP_PROC_BIND",
    "OPENBLAS_CORETYPE",
    "OPENBLAS_NUM_THREADS",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "TORCHDYNAMO_DISABLE",
    "XLA_FLAGS",
    "XLA_PYTHON_CLIENT_ALLOCATOR",
    "XLA_PYTHON_CLIENT_MEM_FRACTION",
    "XLA_PYTHON_CLIENT_PREALLOCATE",
)


def survey(nvml: Nvml, folder: Path | None) -> Started:
    """`folder` is where the measured code lives, if it is the user's."""
    commit = _git(folder, "rev-parse", "HEAD")
    changes = _git(folder, "status", "--porcelain", "--untracked-files=no") if commit else None
    return Started(
        node=describe_node(nvml),
        pid=os.getpid(),
        costtui=version("costtui"),
        git_commit=commit,
        git_dirty=None if changes is None else bool(changes),
        env={name: os.environ[name] for name in PERFORMANCE_VARIABLES if name in os.environ},
    )


def describe_node(nvml: Nvml) -> Node:
    return Node(
        host=socket.gethostname(),
        system=f"{platform.system()} {platform.release()} {platform.machine()}",
        cpu=_cpu_model(),
        cores=os.cpu_count(),
        usable_cores=usable_cores(),
        memory=psutil.virtual_memory().total,
        gpus=nvml.gpus,
        no_gpu=nvml.problem,
        driver=nvml.driver,
    )


def usable_cores(root: Path = Path("/")) -> float | None:
    """The affinity mask, or the cgroup's quota where that is less."""
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits: list[float] = [affinity] if affinity else []
    for folder in cgroup_folders("cpu", root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):
                words = " ".join((folder / name).read_text() for name in names).split()
                quota, period = map(int, words)
                limits += [quota / period] if quota > 0 else []
    return min(limits, default=None)


def _cpu_model() -> str:
    with contextlib.suppress(OSError):
        if match := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return match[1]
    return platform.machine()


def _git(folder: Path | None, *arguments: str) -> str | None:
    if folder is None:
        return None
    said = output_of(["git", "--no-optional-locks", "-C", str(folder), *arguments], 3)
    return None if said is None else said.strip()
