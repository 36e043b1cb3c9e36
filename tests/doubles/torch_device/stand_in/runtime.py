"""The device's module, with the functions of `torch.cuda`."""

from contextlib import nullcontext
from time import perf_counter
from types import SimpleNamespace

from . import timeline
from .memory import allocator
from .settings import settings
from .timeline import queue

NAME = "Stand-in 1"
UUID = "00000001-aaaa"  # the second GPU of nvml.c, as under CUDA_VISIBLE_DEVICES=1


def is_available():
    return True


def is_initialized():
    return allocator.context is not None


def init():
    allocator.open()


_lazy_init = init


def _is_in_bad_fork():
    return False


def device_count():
    return 1


def current_device():
    init()
    return 0


def set_device(device):
    init()


def get_device_name(device=None):
    return NAME


def get_device_capability(device=None):
    return 9, 0


def get_device_properties(device=None):
    init()
    return SimpleNamespace(
        name=NAME,
        uuid=UUID,
        major=9,
        minor=0,
        total_memory=settings.memory,
        multi_processor_count=132,
        L2_cache_size=1 << 16,
    )


def is_bf16_supported(including_emulation=True):
    return True


def is_current_stream_capturing():
    return CUDAGraph.capturing


def manual_seed_all(seed):
    """Random numbers come from the CPU's generator, which `torch.manual_seed` seeds too."""


def synchronize(device=None):
    init()
    timeline.wait("cudaDeviceSynchronize")


class CUDAGraph:
    """It records nothing. A replay is one kernel, which lasts `seconds`."""

    capturing, seconds = False, 0.005

    def capture_begin(self):
        CUDAGraph.capturing = True

    def capture_end(self):
        CUDAGraph.capturing = False

    def replay(self):
        timeline.launch(self.seconds)


class Stream:
    """Every stream is the one queue."""

    def __init__(self, device=None, priority=0):
        init()

    def synchronize(self):
        timeline.wait("cudaStreamSynchronize")

    def query(self):
        return perf_counter() >= queue.free_at

    def is_capturing(self):
        return False

    def wait_stream(self, other):
        pass

    wait_event = wait_stream


current_stream = default_stream = Stream


def stream(stream):
    return nullcontext()


class Event:
    def __init__(self, enable_timing=False, blocking=False, interprocess=False):
        self._timed, self._at = enable_timing, 0.0

    def record(self, stream=None):
        init()
        self._at = max(queue.free_at, perf_counter() + settings.launch_latency)

    def query(self):
        return perf_counter() >= self._at

    def synchronize(self):
        timeline.wait("cudaEventSynchronize", self._at)

    def elapsed_time(self, end):
        if not (self._timed and end._timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if not (self.query() and end.query()):
            raise RuntimeError("Both events must be completed before calculating elapsed time.")
        return (end._at - self._at) * 1e3


def mem_get_info(device=None):
    init()
    return allocator.free_on_device(), settings.memory


def empty_cache():
    allocator.empty_cache()


def _needs_statistics(function):
    if settings.pluggable_allocator:
        raise RuntimeError(f"CUDAPluggableAllocator does not yet support {function}.")


def memory_stats(device=None):
    if not is_initialized():
        return {}
    _needs_statistics("getDeviceStats")
    return {
        "allocation.all.allocated": allocator.allocations,
        "allocation.all.freed": allocator.frees,
        "allocation.all.current": allocator.allocations - allocator.frees,
        "allocated_bytes.all.current": allocator.allocated,
        "allocated_bytes.all.peak": allocator.peak_allocated,
        "reserved_bytes.all.current": allocator.reserved,
        "reserved_bytes.all.peak": allocator.peak_reserved,
        "num_ooms": allocator.refusals,
    }


def reset_peak_memory_stats(device=None):
    _needs_statistics("resetPeakStats")
    allocator.reset_peaks()


def _statistic(key):
    return lambda device=None: memory_stats(device).get(key, 0)


memory_allocated = _statistic("allocated_bytes.all.current")
max_memory_allocated = _statistic("allocated_bytes.all.peak")
memory_reserved = _statistic("reserved_bytes.all.current")
max_memory_reserved = _statistic("reserved_bytes.all.peak")
