"""torch, JAX and CuPy behind one face, for a study that may use any of them or none."""

import os
import platform
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from . import on_cupy, on_jax, on_torch
from .placement import Placement


def drain(result: Any = None) -> None:
    """Wait for all queued work, whoever queued it. Too slow to use inside a timed region."""
    on_torch.drain()
    on_cupy.drain()
    on_jax.drain(result)


def place(
    result: Any, *, allocated: bool, jax_compiled: bool, again: Callable[[], Any]
) -> Placement:
    candidates = (
        on_jax.place(result, jax_compiled, again),
        on_torch.place(result, allocated, again),
        on_cupy.place(result),
    )
    found = sorted(filter(None, candidates), key=lambda each: (each.device == "cpu", not each.seen))
    if not found:
        asked = os.environ.get("OMP_NUM_THREADS", "")
        return Placement(threads=int(asked) if asked.isdigit() and "numpy" in sys.modules else None)
    waits = [each.wait for each in found if each.wait]
    if len(waits) < 2:
        return found[0]
    return replace(found[0], wait=lambda result: [wait(result) for wait in waits])


def device_memory(placement: Placement) -> int:
    """Bytes in live tensors or arrays on the GPU that a call uses, as far as is known."""
    if not placement.device.startswith("cuda") or placement.framework == "cupy":
        return 0
    in_use = on_jax.in_use if placement.framework == "jax" else on_torch.in_use
    return in_use(placement.device) or 0


def facts() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in ("numpy", "triton", "transformers"):
        if version := getattr(sys.modules.get(name), "__version__", None):
            found[name] = str(version)
    return found | on_torch.facts() | on_jax.facts()
