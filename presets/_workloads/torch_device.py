"""The device that a torch preset runs on, and its type of number."""

import math
import os

import torch

import costtui as ct

from .variants import choose


def on_gpu() -> bool:
    return ct.device() != "cpu"


def memory() -> float:
    """The device's bytes in all, or infinity where torch cannot tell."""
    if not on_gpu():
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if not torch.cuda.is_available():
        return math.inf
    return int(torch.cuda.get_device_properties(ct.device()).total_memory)


def dtype(name: str) -> torch.dtype:
    return choose(name, float32=torch.float32, bfloat16=torch.bfloat16, float16=torch.float16)
