"""What the worker knows about JAX. It never imports JAX: it joins a study that has."""

import os
import sys
import time
import weakref
from collections.abc import Callable
from typing import Any

from ...declare.cuda import device_uuid
from .placement import Placement, Wait, leaves_of

_PLAIN = (bool, int, float, complex, str, bytes)
PENDING = 50e-6  # a fence on an idle device returns well within this many seconds
LEAST_PROBES, MOST_PROBES = 2, 20
PROBE_FOR = 0.2  # seconds, for probes beyond the least

_fences: dict[Any, Callable[[], Any]] = {}
_zeros: set[int] = set()  # the ids of the fences' own arrays


def _started() -> Any:
    """JAX, if it has opened a backend. Asking it anything before that would open one."""
    bridge = sys.modules.get("jax._src.xla_bridge")
    opened = getattr(bridge, "backends_are_initialized", lambda: True)
    return sys.modules.get("jax") if opened() else None


def _fence(jax: Any, device: Any) -> Callable[[], Any]:
    """A trivial computation. A device runs its queue in order, so it ends after all before it."""
    if device not in _fences:
        step, zero = jax.jit(lambda x: x + 1), jax.device_put(0, device)
        step(zero).block_until_ready()
        _fences[device] = lambda: step(zero)
        _zeros.add(id(zero))
    return _fences[device]


def fences() -> list[Callable[[], Any]]:
    """For every device that JAX may have used. A fence on any other would take memory there."""
    jax = sys.modules["jax"]
    first, *rest = jax.local_devices()
    for device in (first, *(each for each in rest if _statistic(each, "peak_bytes_in_use") != 0)):
        _fence(jax, device)
    return list(_fences.values())


def _statistic(device: Any, key: str) -> int | None:
    """None on the CPU, and under XLA_PYTHON_CLIENT_ALLOCATOR=platform."""
    try:
        value: int | None = (device.memory_stats() or {}).get(key)
    except RuntimeError:
        return None
    return value


def _live_arrays(jax: Any) -> list[Any]:
    return [array for array in jax.live_arrays() if id(array) not in _zeros]


def _arrays_in(jax: Any, result: Any) -> tuple[list[Any], Wait]:
    """The result's leaves, and a wait for the arrays among them."""
    try:
        return jax.tree_util.tree_leaves(result), jax.block_until_ready
    except (TypeError, ValueError):  # a dict whose keys cannot be sorted
        return list(leaves_of(result)), lambda r: jax.block_until_ready(list(leaves_of(r)))


def drain(result: Any) -> None:
    if jax := _started():
        _arrays_in(jax, result)[1](result)
        for fence in fences():
            fence().block_until_ready()


def place(result: Any, compiled: bool, again: Callable[[], Any]) -> Placement | None:
    """Judge by a call's result, by whether it `compiled`, or by watching it `again`."""
    if not (jax := _started()):
        return None
    leaves, block = _arrays_in(jax, result)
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
        devices += worked_on or ([] if devices and not on_cpu else _devices_of(_live_arrays(jax)))
        devices = list(dict.fromkeys(devices)) or jax.local_devices()[:1]
        behind = [_fence(jax, device) for device in devices]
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
    ordinal = device.local_hardware_id
    if device.platform != "gpu":
        return Placement("jax", f"{device.platform}:{ordinal}", wait=wait, seen=seen)
    return Placement("jax", f"cuda:{ordinal}", device_uuid(ordinal), wait=wait, seen=seen)


def _devices_worked_on(jax: Any, again: Callable[[], Any]) -> list[Any] | None:
    """A computation allocates its results, or else turns donated arrays into new ones. None where
    the allocator keeps no count."""

    def allocations() -> list[int | None]:
        drain(None)
        return [_statistic(device, "num_allocs") for device in jax.local_devices()]

    counts = [allocations(), allocations()]  # the fences allocate too, the same each time
    if None in counts[0]:
        return None
    # Weak, so that the call frees what it always frees, and a reused id is not taken for the old.
    known = {id(array): weakref.ref(array) for array in _live_arrays(jax)}
    again()
    counts.append(allocations())
    new = [each for each in _live_arrays(jax) if known.get(id(each), bool)() is not each]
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


def gpu(device: str) -> Any:
    devices = sys.modules["jax"].local_devices()
    return next(each for each in devices if f"cuda:{each.local_hardware_id}" == device)


def in_use(device: str) -> int | None:
    return _statistic(gpu(device), "bytes_in_use")


def limit(device: str) -> int | None:
    """The most that JAX's allocator will give out: by default, three quarters of the GPU."""
    return _statistic(gpu(device), "bytes_limit")


def arrays_on(device: str) -> list[Any]:
    wanted = gpu(device)
    return [array for array in _live_arrays(sys.modules["jax"]) if wanted in array.devices()]


def peaks() -> dict[str, int]:
    """The most bytes that each GPU has held so far. JAX cannot reset them."""
    devices = jax.local_devices() if (jax := _started()) else ()
    found = {each.local_hardware_id: _statistic(each, "peak_bytes_in_use") for each in devices}
    return {f"cuda:{ordinal}": peak for ordinal, peak in found.items() if peak}


def facts() -> dict[str, str]:
    if not (jax := _started()):
        return {}
    return {
        "jax": str(jax.__version__),
        "jax backend": str(jax.default_backend()),
        "jax matmul precision": str(jax.config.jax_default_matmul_precision or "default"),
    }
