"""The devices that torch and JAX have opened: which they are, their memory, and waiting for them.

Nothing here opens a device that the user's code has not, since that would take memory on it.
"""

import ctypes
import functools
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ..handlers import despite, raise_if_theirs
from .records import DeviceMemory

MOST_LEAVES = 1000  # items looked at in each container of a result

Fence = Callable[[], Any]  # queues a trivial computation on one device, and gives its result

_fences: dict[Any, Fence] = {}
_fence_arrays: set[int] = set()  # by id


class Identity(NamedTuple):
    name: str  # "cpu", or as in "cuda:0"
    gpu_uuid: str | None = None


class Memory(NamedTuple):
    """An allocator's statistics. The CPU has none, nor has a pluggable allocator such as RMM's."""

    in_use: int | None = None
    peak: int | None = None
    allocations: int | None = None  # so far
    reserved: int | None = None  # by torch's cache
    limit: int | None = None  # of JAX's allocator: by default, three quarters of the GPU


@functools.cache
def cuda_uuid(ordinal: int) -> str | None:
    """From the driver, without NVML's prefix. The call's second version knows MIG instances."""
    handle, raw = ctypes.c_int(), ctypes.create_string_buffer(16)
    with despite(OSError, AttributeError):  # there is no driver, or it is too old
        driver = ctypes.CDLL("libcuda.so.1")
        failed = (
            driver.cuInit(0)
            or driver.cuDeviceGet(ctypes.byref(handle), ordinal)
            or driver.cuDeviceGetUuid_v2(raw, handle)
        )
        return None if failed else str(uuid.UUID(bytes=raw.raw))
    return None


def leaves_of(value: Any, depth: int = 8, most: int | None = MOST_LEAVES) -> Iterator[Any]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple) and depth:
        for item in value[:most]:
            yield from leaves_of(item, depth - 1, most)
    elif value is not None:
        yield value


def drain(result: Any = None) -> None:
    """Waits for all queued work, whoever queued it. Too slow to use inside a timed region."""
    if opened := torch_accelerator():
        torch_wait(opened[1])(None)
    if cupy := started_cupy():
        cupy.cuda.Device().synchronize()
    drain_jax(result)


def started_cupy() -> Any:
    """CuPy, once it has allocated on a GPU. Asking it for a device sooner would open a context."""
    cupy = sys.modules.get("cupy")
    with despite(RuntimeError):  # there is no driver, or no GPU
        return cupy if cupy and cupy.get_default_memory_pool().total_bytes() else None
    return None


# torch. A `backend` is a module such as `torch.cuda`.


def torch_accelerator() -> tuple[str, Any] | None:
    """The name and the module of the backend that torch has opened."""
    if torch := sys.modules.get("torch"):
        for name in ("cuda", "xpu", "mtia", "mps", torch._C._get_privateuse1_backend_name()):
            if (backend := getattr(torch, name, None)) and _is_open(backend):
                return name, backend
    return None


def _is_open(backend: Any) -> bool:
    if hasattr(backend, "is_initialized"):
        return bool(backend.is_initialized())
    # Apple's has no such function.
    available = getattr(backend, "is_available", bool)()
    return bool(available and getattr(backend, "current_allocated_memory", bool)())


def torch_identity(kind: str, index: int) -> Identity:
    if kind != "cuda":
        return Identity(f"{kind}:{index}")
    cuda = sys.modules["torch"].cuda
    found = cuda_uuid(index) or getattr(cuda.get_device_properties(index), "uuid", None)
    return Identity(f"cuda:{index}", found and str(found))


def torch_memory(device: Any, backend: Any = None) -> Memory:
    """Of a CUDA device, unless another backend is given. It resets no statistic."""
    try:
        stats = (backend or sys.modules["torch"].cuda).memory_stats(device)
    except (AttributeError, RuntimeError) as error:
        raise_if_theirs(error)
        return Memory()
    return Memory(
        in_use=stats.get("allocated_bytes.all.current", 0),
        peak=stats.get("allocated_bytes.all.peak", 0),
        allocations=stats.get("allocation.all.allocated", 0),
        reserved=stats.get("reserved_bytes.all.current", 0),
    )


def torch_allocations() -> int:
    """How many allocations torch is known to have made on its accelerator so far."""
    if not (opened := torch_accelerator()):
        return 0
    indices = range(opened[1].device_count())
    return sum(torch_memory(index, opened[1]).allocations or 0 for index in indices)


def torch_devices(backend: Any) -> list[int]:
    """Those in use. Synchronising any other would create a context on it."""
    if backend.device_count() == 1:
        return [0]
    torch = sys.modules["torch"]
    has_context = (
        getattr(torch._C, "_cuda_hasPrimaryContext", None) if backend is torch.cuda else None
    )
    used = []
    for index in range(backend.device_count()):
        reserved = torch_memory(index, backend).reserved
        if reserved or (reserved is None and has_context and has_context(index)):
            used.append(index)
    return used or [backend.current_device()]


def torch_wait(backend: Any) -> Callable[[Any], object]:
    """A wait for the devices in use. It takes a call's result, as JAX's waits do."""
    if backend.device_count() == 1:  # Apple's takes no device
        return lambda _: backend.synchronize()
    indices = torch_devices(backend)
    return lambda _: [backend.synchronize(index) for index in indices]


def beyond_torch_tensors(device: str, tensors: int) -> DeviceMemory:
    """By the allocator's peak since its last reset, of which that many bytes were tensors."""
    cuda = sys.modules["torch"].cuda
    free, total = cuda.mem_get_info(device)
    if torch_memory(device).in_use is None:
        return DeviceMemory(capacity=total)
    peak = cuda.max_memory_allocated(device)
    return DeviceMemory(
        capacity=total,
        workspace=peak - tensors,
        reserve=cuda.max_memory_reserved(device) - peak,
        context=max(0, total - free - cuda.memory_reserved(device)),
    )


def empty_torch_cache() -> None:
    if (opened := torch_accelerator()) and hasattr(opened[1], "empty_cache"):
        opened[1].empty_cache()


# JAX


def started_jax() -> Any:
    """JAX, if it has opened a backend. Asking it anything before that would open one."""
    bridge = sys.modules.get("jax._src.xla_bridge")
    opened = getattr(bridge, "backends_are_initialized", lambda: True)
    return sys.modules.get("jax") if opened() else None


def jax_identity(device: Any) -> Identity:
    if device.platform == "cpu":
        return Identity("cpu")
    ordinal = device.local_hardware_id
    if device.platform != "gpu":
        return Identity(f"{device.platform}:{ordinal}")
    return Identity(f"cuda:{ordinal}", cuda_uuid(ordinal))


def jax_gpu(name: str) -> Any:
    devices = sys.modules["jax"].local_devices()
    return next(each for each in devices if f"cuda:{each.local_hardware_id}" == name)


def jax_memory(device: Any) -> Memory:
    """JAX cannot reset its peak."""
    try:
        stats = device.memory_stats() or {}
    except RuntimeError as error:
        raise_if_theirs(error)
        return Memory()
    return Memory(
        in_use=stats.get("bytes_in_use"),
        peak=stats.get("peak_bytes_in_use"),
        allocations=stats.get("num_allocs"),
        limit=stats.get("bytes_limit"),
    )


def jax_peaks() -> dict[str, int]:
    """The most bytes that each GPU has held so far."""
    devices = jax.local_devices() if (jax := started_jax()) else ()
    found = {each.local_hardware_id: jax_memory(each).peak for each in devices}
    return {f"cuda:{ordinal}": peak for ordinal, peak in found.items() if peak}


def jax_arrays() -> list[Any]:
    """The live ones, without those of our fences."""
    return [each for each in sys.modules["jax"].live_arrays() if id(each) not in _fence_arrays]


def jax_leaves(jax: Any, result: Any) -> tuple[list[Any], Callable[[Any], object]]:
    """The result's leaves, and a wait for the arrays among them."""
    try:
        return jax.tree_util.tree_leaves(result), jax.block_until_ready
    except (TypeError, ValueError) as error:  # a dict whose keys cannot be sorted
        raise_if_theirs(error)
        return list(leaves_of(result)), lambda r: jax.block_until_ready(list(leaves_of(r)))


def jax_fence(device: Any) -> Fence:
    """A device runs its queue in order, so the fence ends after all that came before it."""
    if device not in _fences:
        jax = sys.modules["jax"]
        step, zero = jax.jit(lambda x: x + 1), jax.device_put(0, device)
        step(zero).block_until_ready()
        _fences[device] = lambda: step(zero)
        _fence_arrays.add(id(zero))
    return _fences[device]


def jax_fences() -> list[Fence]:
    """For every device that JAX may have used."""
    first, *rest = sys.modules["jax"].local_devices()
    for device in (first, *(each for each in rest if jax_memory(each).peak != 0)):
        jax_fence(device)
    return list(_fences.values())


def drain_jax(result: Any) -> None:
    if jax := started_jax():
        jax_leaves(jax, result)[1](result)
        for fence in jax_fences():
            fence().block_until_ready()


def jax_wait_between_lines() -> Callable[[], None]:
    """Its fences are compiled ahead of time. Under `vmap` or `grad`, the usual ones would be traced
    and not run."""
    jax = sys.modules["jax"]
    devices = {device for array in jax.live_arrays() for device in array.devices()}
    zeros = [jax.device_put(0, device) for device in devices or jax.local_devices()[:1]]
    fences = [(jax.jit(lambda x: x + 1).lower(zero).compile(), zero) for zero in zeros]

    def wait() -> None:
        for fence, zero in fences:
            fence(zero).block_until_ready()

    return wait
