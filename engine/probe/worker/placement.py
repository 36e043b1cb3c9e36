"""Finds where a call runs, be it with torch, JAX, CuPy or none, and so how to wait for it."""

import functools
import os
import platform
import sys
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...units import parse_size
from ..inspectors.devices import (
    cuda_uuid,
    drain_jax,
    jax_arrays,
    jax_fence,
    jax_gpu,
    jax_identity,
    jax_leaves,
    jax_memory,
    leaves_of,
    started_cupy,
    started_jax,
    torch_accelerator,
    torch_devices,
    torch_identity,
    torch_memory,
    torch_wait,
)

Wait = Callable[[Any], object]  # takes the call's result

_HOST = ("cpu", "meta")
_PLAIN = (bool, int, float, complex, str, bytes)
PENDING = 50e-6  # a fence on an idle device returns well within this many seconds
LEAST_PROBES, MOST_PROBES = 2, 20
PROBE_FOR = 0.2  # seconds, for probes beyond the least
# Where the cache's size is unknown: twice the largest GPU L2 so far (126 MB on a B200).
UNKNOWN_CACHE_BUFFER = 256 << 20


@dataclass(frozen=True)
class Placement:
    framework: str | None = None
    device: str = "cpu"
    gpu_uuid: str | None = None
    threads: int | None = None
    wait: Wait | None = None
    seen: bool = True  # false where the framework merely has the device open

    def memory_in_use(self) -> int:
        """Bytes in live tensors or arrays on its GPU, as far as is known."""
        if not self.device.startswith("cuda") or self.framework == "cupy":
            return 0
        if self.framework == "jax":
            return jax_memory(jax_gpu(self.device)).in_use or 0
        return torch_memory(self.device).in_use or 0


def place(
    result: Any, *, allocated: bool, jax_compiled: bool, again: Callable[[], Any]
) -> Placement:
    candidates = (
        _place_jax(result, jax_compiled, again),
        _place_torch(result, allocated, again),
        _place_cupy(result),
    )
    found = sorted(filter(None, candidates), key=lambda each: (each.device == "cpu", not each.seen))
    if not found:
        asked = os.environ.get("OMP_NUM_THREADS", "")
        return Placement(threads=int(asked) if asked.isdigit() and "numpy" in sys.modules else None)
    waits = [each.wait for each in found if each.wait]
    if len(waits) < 2:
        return found[0]
    return replace(found[0], wait=lambda result: [wait(result) for wait in waits])


def _place_torch(result: Any, allocated: bool, again: Callable[[], Any]) -> Placement | None:
    """Judge by a call's result, by whether it `allocated` there, or by watching it `again`."""
    torch = sys.modules.get("torch")
    if torch is None:
        return None
    tensors = [leaf for leaf in leaves_of(result) if isinstance(leaf, torch.Tensor)]
    elsewhere = next((each.device for each in tensors if each.device.type not in _HOST), None)
    opened = (
        (elsewhere.type, torch.get_device_module(elsewhere)) if elsewhere else torch_accelerator()
    )
    # With an accelerator in use, only a call that is seen to stay on the CPU goes without a wait.
    if not opened or (tensors and not elsewhere and not allocated and _stays_on_cpu(torch, again)):
        return Placement("torch", threads=torch.get_num_threads())
    kind, backend = opened
    devices = torch_devices(backend)
    current = backend.current_device() if len(devices) > 1 else devices[0]
    index = (elsewhere.index or 0) if elsewhere else current if current in devices else devices[0]
    seen = bool(elsewhere or allocated)
    return Placement("torch", *torch_identity(kind, index), wait=torch_wait(backend), seen=seen)


def _stays_on_cpu(torch: Any, again: Callable[[], Any]) -> bool:
    if "torch._dynamo" in sys.modules:
        return False  # a function mode would make torch.compile compile again
    seen: list[bool] = []

    class Watch(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            given = (each for each in leaves_of([args, kwargs]) if isinstance(each, torch.Tensor))
            seen.extend(each.device.type not in _HOST for each in given)
            return function(*args, **(kwargs or {}))

    with Watch():
        again()
    return bool(seen) and not any(seen)


def _place_jax(result: Any, compiled: bool, again: Callable[[], Any]) -> Placement | None:
    """Judge by a call's result, by whether it `compiled`, or by watching it `again`."""
    if not (jax := started_jax()):
        return None
    leaves, block = jax_leaves(jax, result)
    devices = _devices_of([leaf for leaf in leaves if isinstance(leaf, jax.Array)])
    wait, seen = block, True
    if isinstance(result, jax.Array):
        wait = _block_array
    elif not devices or not all(isinstance(leaf, (jax.Array, *_PLAIN)) for leaf in leaves):
        # Arrays may have been dropped, or be hidden in an object that is no pytree.
        on_cpu, certain = jax.default_backend() == "cpu", bool(devices) or compiled
        worked_on = None if on_cpu else _devices_worked_on(jax, again)
        if worked_on == [] and not certain:
            return None
        devices += worked_on or ([] if devices and not on_cpu else _devices_of(jax_arrays()))
        devices = list(dict.fromkeys(devices)) or jax.local_devices()[:1]
        behind = [jax_fence(device) for device in devices]
        if on_cpu and not certain and not _leaves_work(again, behind):
            return None
        seen = on_cpu or certain or bool(worked_on)

        def wait(result: Any) -> object:
            queued = [fence() for fence in behind]
            return block(result), [array.block_until_ready() for array in queued]

    device = next((each for each in devices if each.platform != "cpu"), None)
    if device is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
        return Placement("jax", threads=cores, wait=wait)
    return Placement("jax", *jax_identity(device), wait=wait, seen=seen)


def _devices_worked_on(jax: Any, again: Callable[[], Any]) -> list[Any] | None:
    """A computation allocates its results, or else turns donated arrays into new ones. None where
    the allocator keeps no count."""

    def allocations() -> list[int | None]:
        drain_jax(None)
        return [jax_memory(device).allocations for device in jax.local_devices()]

    counts = [allocations(), allocations()]  # the fences allocate too, the same each time
    if None in counts[0]:
        return None
    # Weak, so that the call frees what it always frees, and a reused id is not taken for the old.
    known = {id(array): weakref.ref(array) for array in jax_arrays()}
    again()
    counts.append(allocations())
    new = [each for each in jax_arrays() if known.get(id(each), bool)() is not each]
    rose = [
        device
        for device, first, second, third in zip(jax.local_devices(), *counts, strict=True)
        if third - second > second - first
    ]
    return list(dict.fromkeys(rose + _devices_of(new)))


def _devices_of(arrays: list[Any]) -> list[Any]:
    return sorted({each for array in arrays for each in array.devices()}, key=lambda each: each.id)


def _block_array(array: Any) -> object:
    return array.block_until_ready()


def _leaves_work(again: Callable[[], Any], fences: list[Callable[[], Any]]) -> bool:
    """Whether a fence has to wait after the call, twice. One probe can err either way: the work
    may take our core and be done before the call returns, or a neighbour may delay the fence."""
    waits, end = 0, time.perf_counter() + PROBE_FOR
    for count in range(1, MOST_PROBES + 1):
        again()
        queued = [fence() for fence in fences]
        start = time.perf_counter()
        for array in queued:
            array.block_until_ready()
        waits += time.perf_counter() - start > PENDING
        if waits == 2 or (not waits and count >= LEAST_PROBES and start > end):
            break
    return waits == 2


def _place_cupy(result: Any) -> Placement | None:
    """Once CuPy is in use, any call may have queued work with it, whatever the call returns."""
    cupy = sys.modules.get("cupy")
    arrays = [leaf for leaf in leaves_of(result) if cupy and isinstance(leaf, cupy.ndarray)]
    if cupy is None or not (arrays or started_cupy()):
        return None
    ordinals = sorted({array.device.id for array in arrays}) or [cupy.cuda.Device().id]
    devices = [cupy.cuda.Device(ordinal) for ordinal in ordinals]

    def wait(_: Any) -> None:
        for device in devices:
            device.synchronize()

    uuid = cuda_uuid(ordinals[0])
    return Placement("cupy", f"cuda:{ordinals[0]}", uuid, wait=wait, seen=bool(arrays))


def facts() -> dict[str, str]:
    """The versions and the settings of the libraries in use."""
    found = {"python": platform.python_version()}
    for name in ("numpy", "triton", "transformers"):
        if version := getattr(sys.modules.get(name), "__version__", None):
            found[name] = str(version)
    if torch := sys.modules.get("torch"):
        found |= {"torch": str(torch.__version__), "torch threads": str(torch.get_num_threads())}
        try:
            found["torch matmul precision"] = torch.get_float32_matmul_precision()
        except RuntimeError:  # the study has used the newer per-backend setting
            found["torch matmul precision"] = str(torch.backends.cuda.matmul.fp32_precision)
        if torch.version.cuda:
            found["torch CUDA"] = str(torch.version.cuda)
    if jax := started_jax():
        found["jax"], found["jax backend"] = str(jax.__version__), str(jax.default_backend())
        found["jax matmul precision"] = str(jax.config.jax_default_matmul_precision or "default")
    return found


@functools.cache
def cache_flusher(framework: str | None, device: str) -> Callable[[], object]:
    """For cold timing. It passes twice the last-level cache's size through it, and waits."""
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
    array = jax.numpy.ones(UNKNOWN_CACHE_BUFFER // 4, "float32", device=jax_gpu(device))
    total = jax.jit(lambda values: values.sum())
    total(array).block_until_ready()
    return lambda: total(array).block_until_ready()
