"""Makes a point's calls under the inspectors, for their memory, FLOPs, kernels and items.

`lines.py` does the same for their lines.
"""

import contextlib
import functools
import gc
import random
import sys
import time
import weakref
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..inspectors import devices, host, jax_counter, torch_counter
from ..inspectors.ledger import Ledger, reachable
from ..inspectors.profilers import JaxProfiler, TorchProfiler, tracing_kernels
from ..inspectors.records import DeviceMemory, Footprint, Resident
from .prepare import Ready
from .protocol import ItemTimes, TimeItems, TraceFile, TracePoint

TRACE_FOR = 30_000_000  # nanoseconds of calls: enough to average, far from CUPTI's buffer limit
MAX_TRACED_CALLS = 10
NEGLIGIBLE = 0.02  # of the memory in use: so little of doubtful ownership is left in the figure
BLOCK = 512  # bytes, to which torch's allocator rounds up
FEWEST_CALLS, MOST_CALLS, CALLING = 2, 12, 1e9  # with nanoseconds; a heap takes some to settle
MOST_YIELDING_CALLS = 200
MOST_GAPS = 2000  # that are sent, chosen by chance


def weigh(ready: Ready, ledger: Ledger) -> Footprint:
    timer, device = ready.timer, ready.placement.device
    on_jax = ready.placement.framework == "jax"
    counting = jax_counter.counting if on_jax else torch_counter.counting
    arguments = timer.arguments()
    with counting(ledger, device, [*ready.holds, arguments]):
        result = timer.call(*arguments)
    found = ledger.footprint()
    devices.drain(result)
    del result, arguments
    if found.problem:
        return found
    if not device.startswith("cuda"):
        room = host.room() if device == "cpu" else None
        beyond = DeviceMemory(capacity=room and room + found.held)
    elif on_jax:
        beyond = DeviceMemory(capacity=devices.jax_memory(devices.jax_gpu(device)).limit)
    else:
        beyond = _beyond_tensors(ready, found.peak - found.held)
    return replace(found, device=beyond, eager=ready.compiled and not on_jax)


def resident(ready: Ready) -> Resident | None:
    timer, read = ready.timer, host.measuring_resident()
    for _ in range(max(FEWEST_CALLS, min(MOST_CALLS, int(CALLING / max(1.0, timer.per_call))))):
        devices.drain(timer.call(*timer.arguments()))
    return read()


def _beyond_tensors(ready: Ready, growth: int) -> DeviceMemory:
    """From one more call, unwatched, that starts with the allocator's cache empty."""
    cuda, timer, device = sys.modules["torch"].cuda, ready.timer, ready.placement.device
    arguments = timer.arguments()
    if (before := devices.torch_memory(device).in_use) is None:
        return devices.beyond_torch_tensors(device, 0)
    devices.empty_torch_cache()
    cuda.reset_peak_memory_stats(device)
    timer.call(*arguments)
    devices.drain()
    return devices.beyond_torch_tensors(device, before + growth - _kept_by_libraries(device))


@functools.cache
def _kept_by_libraries(device: str) -> int:
    """What the allocator has given out for no tensor, such as cuBLAS's 32 MiB for each stream."""
    tensors = _storages(torch_counter.live_tensors(), device)
    return max(0, (devices.torch_memory(device).in_use or 0) - sum(tensors.values()))


def _storages(tensors: Iterable[Any], device: str) -> dict[int, int]:
    """Bytes by address, of those on the device and of their gradients."""
    found = {}
    for tensor in tensors:
        with contextlib.suppress(Exception):  # it has been freed, or has no plain storage
            for each in (tensor, tensor.grad if tensor.is_leaf else None):
                if each is not None and str(each.device) == device:
                    storage = each.untyped_storage()
                    if storage.device.type != "meta":  # as a compiler's fake tensors are
                        found[storage.data_ptr()] = -(-storage.nbytes() // BLOCK) * BLOCK
    return found


def time_items(ready: Ready, request: TimeItems) -> ItemTimes:
    """An item has come when its device has finished it. What we do in between is not counted."""
    timer, wait, clock = ready.timer, ready.placement.wait, time.perf_counter_ns
    times: list[int] = []
    firsts, gaps, since = list[int](), list[int](), 0

    def arrived(item: Any) -> None:
        nonlocal since
        if wait:
            wait(item)
        now = clock()
        times.append(now - since - timer.observer.lap(since, now))
        since = clock()

    calls = max(1, min(MOST_YIELDING_CALLS, int(request.seconds * 1e9 / max(1.0, timer.per_call))))
    end = clock() + request.seconds * 1e9
    ready.finisher.on_item = arrived
    try:
        for _ in range(timer.team.slowest([calls])[0]):
            times, arguments = [], timer.arguments()
            timer.observer.begin()
            since = clock()
            timer.call(*arguments)
            firsts += times[:1]
            gaps += times[1:]
            if clock() > end and timer.team.size == 1:
                break
    finally:
        ready.finisher.on_item = None
    kept = random.Random(0).sample(gaps, MOST_GAPS) if len(gaps) > MOST_GAPS else gaps
    return ItemTimes(len(times), [each / 1e9 for each in firsts], [each / 1e9 for each in kept])


def trace_kernels(ready: Ready, request: TracePoint) -> TraceFile:
    """An untimed step's device work must stay outside the trace, so such a case gets one call.

    Every rank makes the calls, and the first alone is profiled. That slows it, so its collective
    kernels spend the least time in waiting for the others.
    """
    timer, placement, team = ready.timer, ready.placement, ready.timer.team
    fitting = int(TRACE_FOR / max(1.0, timer.per_call))
    count = 1 if timer.before else max(1, min(MAX_TRACED_CALLS, fitting))
    count = team.slowest([count])[0]
    on_jax, file = placement.framework == "jax", Path(request.folder) / "trace"
    peak = JaxPeak(ready) if on_jax else TorchPeak(ready)
    arguments = timer.arguments()
    wait = placement.wait or (lambda result: None)

    def lead_in() -> None:
        if count > 1:  # the profiler slows each kernel's first launch, which a short call shows
            wait(timer.call())
        if team.barrier:
            team.barrier()
        peak.reset()

    result = None
    with contextlib.ExitStack() as stack:
        if team.leads:
            on_gpu, throwaway = placement.device.startswith("cuda"), request.throwaway
            profiler = JaxProfiler() if on_jax else TorchProfiler(on_gpu)
            stack.enter_context(
                tracing_kernels(
                    profiler, file, lambda: wait(result), lead_in=lead_in, throwaway=throwaway
                )
            )
        else:
            lead_in()
        for _ in range(count - 1):
            timer.call()
        result = timer.call(*arguments)
    if not team.leads:
        wait(result)
    result = None
    return TraceFile(str(file), count, peak.read())


class TorchPeak:
    """The allocator's own peak since `reset`, less the tensors that are not this point's.

    The other set-ups are dropped first, but a study's globals and caches keep their tensors alive.
    A tensor is this point's if its call can reach it through references, or is seen to use it.
    """

    def __init__(self, ready: Ready) -> None:
        self._torch, self._ready = sys.modules["torch"], ready
        self._device = device = ready.placement.device
        self._storages = functools.partial(_storages, device=device)
        gc.collect()  # garbage that went during the calls would count towards their peak
        held = devices.torch_memory(device).in_use if device.startswith("cuda") else None
        self._foreign = None if held is None else self._find_foreign(held)

    def reset(self) -> None:
        if self._foreign is not None:
            self._torch.cuda.reset_peak_memory_stats(self._device)

    def read(self) -> int | None:
        if self._foreign is None:
            return None
        # Those that are still alive have been so all along.
        foreign = sum(self._storages(each() for each in self._foreign).values())
        if foreign > (devices.torch_memory(self._device).in_use or 0):
            return None  # some came from another library's allocator
        return int(self._torch.cuda.max_memory_allocated(self._device)) - foreign

    def _find_foreign(self, held: int) -> list[weakref.ref[Any]] | None:
        doubtful, graphs = self._out_of_reach()
        enough = sum(self._storages(each() for each in doubtful).values()) > NEGLIGIBLE * held
        if not self._ready.timer.team.slowest([int(enough)])[0]:
            return []
        used = self._used_by_a_call()
        if used is None or graphs:  # a CUDA graph uses memory that no operator names
            return None
        return [each for each in doubtful if used.isdisjoint(self._storages([each()]))]

    def _out_of_reach(self) -> tuple[list[weakref.ref[Any]], bool]:
        """Those tensors, and whether the process has a CUDA graph."""
        torch = self._torch
        kinds = (torch.Tensor, torch.cuda.CUDAGraph)
        found = [each for each in gc.get_objects() if issubclass(type(each), kinds)]
        tensors = [each for each in found if isinstance(each, torch.Tensor)]
        reached = reachable(self._ready.holds)
        own = set(self._storages(each for each in tensors if id(each) in reached))
        others = [each for each in tensors if (at := self._storages([each])) and own.isdisjoint(at)]
        return [weakref.ref(each) for each in others], len(tensors) < len(found)

    def _used_by_a_call(self) -> set[int] | None:
        """The addresses that its operators are given, in the backward pass too."""
        timer, used = self._ready.timer, set[int]()

        def run(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
            given = devices.leaves_of([args, kwargs], most=None)
            used.update(self._storages(x for x in given if isinstance(x, self._torch.Tensor)))
            return operator(*args, **kwargs)

        arguments = timer.arguments()
        try:
            with torch_counter.watching_operators(run):
                timer.call(*arguments)
        except Exception:  # a torch before 2.6, or code that runs or fits only when compiled
            return None
        finally:
            devices.drain()
        return used


class JaxPeak:
    """JAX's peak cannot be reset, and its operators cannot be watched. So the peak counts only if
    this point raised it while nothing else was on the device."""

    def __init__(self, ready: Ready) -> None:
        device, self._peak = ready.placement.device, ready.jax_peak
        if self._peak is not None:
            reached, gpu = reachable(ready.holds), devices.jax_gpu(device)
            there = (each for each in devices.jax_arrays() if gpu in each.devices())
            others = (each for each in there if id(each) not in reached)
            if sum(each.nbytes for each in others) > NEGLIGIBLE * self._peak:
                self._peak = None

    def reset(self) -> None:
        pass

    def read(self) -> int | None:
        return self._peak
