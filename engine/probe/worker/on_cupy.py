"""What the worker knows about CuPy. It never imports CuPy: it joins a study that has."""

import sys
from typing import Any

from ...declare.cuda import device_uuid
from .placement import Placement, leaves_of


def _started() -> Any:
    """CuPy, once it has allocated on a GPU. Asking it for a device sooner would open a context."""
    cupy = sys.modules.get("cupy")
    try:
        return cupy if cupy and cupy.get_default_memory_pool().total_bytes() else None
    except RuntimeError:  # there is no driver, or no GPU
        return None


def drain() -> None:
    if cupy := _started():
        cupy.cuda.Device().synchronize()


def place(result: Any) -> Placement | None:
    """Once CuPy is in use, any call may have queued work with it, whatever the call returns."""
    cupy = sys.modules.get("cupy")
    arrays = [leaf for leaf in leaves_of(result) if cupy and isinstance(leaf, cupy.ndarray)]
    if cupy is None or not (arrays or _started()):
        return None
    ordinals = sorted({array.device.id for array in arrays}) or [cupy.cuda.Device().id]
    devices = [cupy.cuda.Device(ordinal) for ordinal in ordinals]

    def wait(_: Any) -> None:
        for device in devices:
            device.synchronize()

    uuid = device_uuid(ordinals[0])
    return Placement("cupy", f"cuda:{ordinals[0]}", uuid, wait=wait, seen=bool(arrays))
