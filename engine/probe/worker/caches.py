"""Evicts the caches of a device, for cold timing."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path

from ...units import parse_size
from . import on_jax

# Where the cache's size is unknown: twice the largest GPU L2 so far (126 MB on a B200).
UNKNOWN_CACHE_BUFFER = 256 << 20


@functools.cache
def flusher(framework: str | None, device: str) -> Callable[[], object]:
    """A function that passes twice the last-level cache's size through it, and waits."""
    if not device.startswith("cuda"):
        files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
        largest = max((int(parse_size(file.read_text())) for file in files), default=0)
        # Reading, because a large memset uses stores that bypass the cache.
        return functools.partial((b"\1" * (2 * largest or UNKNOWN_CACHE_BUFFER)).find, b"\0")
    if framework == "torch":
        torch = sys.modules["torch"]
        cache = getattr(torch.cuda.get_device_properties(device), "L2_cache_size", 0)
        buffer = torch.empty(2 * cache or UNKNOWN_CACHE_BUFFER, dtype=torch.int8, device=device)
        return lambda: (buffer.zero_(), torch.cuda.synchronize(device))
    if framework == "cupy":
        cupy = sys.modules["cupy"]
        with cupy.cuda.Device(int(device.partition(":")[2])) as gpu:
            zeros = cupy.zeros(UNKNOWN_CACHE_BUFFER, dtype="int8")
        return lambda: (zeros.fill(0), gpu.synchronize())
    jax = sys.modules["jax"]
    array = jax.numpy.ones(UNKNOWN_CACHE_BUFFER // 4, "float32", device=on_jax.gpu(device))
    total = jax.jit(lambda values: values.sum())
    total(array).block_until_ready()
    return lambda: total(array).block_until_ready()
