"""The device's queue. No thread runs it: it is the time at which the device will be free."""

import threading
from collections import deque
from contextlib import contextmanager
from time import perf_counter
from typing import NamedTuple

from . import memory
from .settings import settings


class Operation(NamedTuple):
    category: str  # as in kineto's traces
    name: str
    start: float
    end: float
    bytes: int | None = None


class RuntimeCall(NamedTuple):
    name: str
    start: float
    end: float
    thread: int
    operation: Operation | None


class _Queue:
    def __init__(self):
        self.free_at = 0.0
        self.ends = deque([0.0], maxlen=settings.queue_depth)  # of the latest operations
        self.launch_cost = 0.0
        self.planted = None
        self.history = None  # when each launch came and when its work ends, for CUDA events
        self.on_launch = None  # given each place in that history
        self.calls = None  # a list while the profiler records


queue = _Queue()


def spin_until(moment):
    """CUDA's waits spin too, and a sleep would overshoot by more than a short kernel lasts."""
    while perf_counter() < moment:
        pass


def launch(seconds, name="planted_kernel"):
    """Queue one kernel of this duration, and return at once."""
    enqueue("cudaLaunchKernel", "kernel", name, seconds)


@contextmanager
def kernels_take(seconds):
    """Give this duration to the kernel of every torch operation in the block."""
    outer, queue.planted = queue.planted, seconds
    try:
        yield
    finally:
        queue.planted = outer


def enqueue(call, category, name, seconds, size=None):
    if not memory.allocator.context:
        memory.allocator.open()
    called = now = perf_counter()
    ends = queue.ends
    if queue.launch_cost or (ends[0] > now and len(ends) == ends.maxlen):
        spin_until(max(now + queue.launch_cost, ends[0] if len(ends) == ends.maxlen else 0.0))
        now = perf_counter()
    start = max(queue.free_at, now + settings.launch_latency)
    queue.free_at = end = start + seconds
    ends.append(end)
    if queue.history is not None:
        queue.history.append((now, end))
        queue.on_launch(len(queue.history) - 1)
    if queue.calls is not None:
        _record(call, called, Operation(category, name, start, end, size))


def copy(direction, size, pinned, blocking):
    """A transfer, "HtoD" or "DtoH". CUDA stages pageable memory, which holds the host up."""
    host = "Pinned" if pinned else "Pageable"
    route = f"{host} -> Device" if direction == "HtoD" else f"Device -> {host}"
    rate = settings.pinned_bandwidth if pinned else settings.pageable_bandwidth
    seconds = max(settings.shortest_kernel, size / rate)
    enqueue("cudaMemcpyAsync", "gpu_memcpy", f"Memcpy {direction} ({route})", seconds, size)
    if not pinned:
        spin_until(queue.free_at)
        if queue.calls:
            queue.calls[-1] = queue.calls[-1]._replace(end=perf_counter())
    if blocking:
        wait("cudaStreamSynchronize")


def wait(call, until=None):
    called = perf_counter()
    spin_until(max(called, queue.free_at if until is None else until) + settings.wait)
    if queue.calls is not None:
        _record(call, called, None)


def _record(call, called, operation):
    thread = threading.get_native_id()
    queue.calls.append(RuntimeCall(call, called, perf_counter(), thread, operation))
