"""Stands in for a CUDA build of torch, at the lowest seam: what the worker calls on it.

`launch` queues work that only `cuda.synchronize` waits for. The profiler exports the launches that
it saw, or the recording named by $RECORDING. Once it has run, calls are slower, as with CUPTI.
"""

import gzip
import json
import os
import time
from pathlib import Path
from types import SimpleNamespace

__version__ = "0.0+stand-in"
version = SimpleNamespace(cuda="13.0")
_state = SimpleNamespace(done_at=0.0, seen=None, traced=False)


class Tensor:
    pass


def launch(seconds):
    start = max(_state.done_at, time.perf_counter())
    _state.done_at = start + seconds
    if _state.seen is not None:
        _state.seen.append((start, seconds))


def _synchronize(device=None):
    if _state.traced:
        time.sleep(0.02)
    while time.perf_counter() < _state.done_at:
        pass


def get_num_threads():
    return 1


def get_float32_matmul_precision():
    return "highest"


cuda = SimpleNamespace(
    is_available=lambda: True,
    is_initialized=lambda: True,
    device_count=lambda: 1,
    current_device=lambda: 0,
    memory_stats=lambda index: {},
    memory_reserved=lambda index: 1 << 20,
    max_memory_allocated=lambda device: 3 << 20,
    reset_peak_memory_stats=lambda device: None,
    empty_cache=lambda: None,
    synchronize=_synchronize,
    # CUDA's first device is NVML's second, as under CUDA_VISIBLE_DEVICES=1.
    get_device_properties=lambda index: SimpleNamespace(uuid="00000001-aaaa"),
)


class _Profile:
    def __init__(self, activities, schedule):
        assert activities == ["cpu", "cuda"]

    def __enter__(self):
        _state.traced = True
        return self

    def step(self):
        _state.seen = []

    def __exit__(self, *error):
        self._seen, _state.seen = _state.seen, None

    def export_chrome_trace(self, path):
        if recording := os.environ.get("RECORDING"):
            Path(path).write_bytes(gzip.decompress(Path(recording).read_bytes()))
            return
        events = []
        for number, (start, seconds) in enumerate(self._seen):
            args = {"correlation": number, "device": 0, "grid": [8, 1, 1], "block": [128, 1, 1]}
            event = {"ph": "X", "ts": start * 1e6, "dur": seconds * 1e6, "args": args}
            events.append({**event, "cat": "cuda_runtime", "name": "cudaLaunchKernel", "dur": 1})
            if not os.environ.get("LOSE_KERNELS"):
                events.append({**event, "cat": "kernel", "name": "stand_in_kernel"})
        Path(path).write_text(json.dumps({"traceEvents": events}))


profiler = SimpleNamespace(
    ProfilerActivity=SimpleNamespace(CPU="cpu", CUDA="cuda"),
    schedule=lambda **steps: steps,
    profile=_Profile,
)
