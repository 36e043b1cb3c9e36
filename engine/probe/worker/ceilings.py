"""The most that a device can do: a large matrix product, and a large pass over memory."""

import contextlib
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ..inspectors import devices, host
from ..inspectors.records import BANDWIDTH
from .placement import Placement
from .protocol import Ceiling

Step = Callable[[], Any]

SIDES = (64, 128, 256, 512, 1024, 2048, 4096, 8192)
# Of each of two arrays. Together, the largest are far beyond a GPU's cache and most CPUs'.
ARRAY_BYTES = (1 << 18, 1 << 20, 1 << 22, 1 << 24, 1 << 27, 1 << 28)
LARGEST_ON_HOST = 1 << 27
LONG_STEP = 0.012  # seconds; the next size, at eight times the work, would only take longer
SAMPLE = 0.002  # seconds of steps for each wait, so that launches and the wait do not count
SAMPLES, FEWEST_SAMPLES, SAMPLING = 16, 4, 0.25


def measure(placement: Placement, kind: str) -> Ceiling:
    """Of the rates at a size, the upper quartile counts: the best is luck, and the rest noise."""
    make = _in_jax if placement.framework == "jax" else _in_torch
    found, sizes = Ceiling(None), SIDES if kind != BANDWIDTH else _array_sizes(placement)
    with contextlib.suppress(Exception), _precision(placement, kind):  # such as too little memory
        for size in sizes:
            step = make(placement.device, kind, size)
            _timed(step, 1)
            once = _timed(step, 1)
            last = once > LONG_STEP or size == sizes[-1]
            work = 3 * size if kind == BANDWIDTH else 2 * size**3
            # A size too small to be the best is sampled only in case the next one fails.
            rate = work / (_quartile(step, once) if last or once > LONG_STEP / 8 else once)
            if kind == BANDWIDTH:  # smaller arrays stay in a cache
                found = Ceiling(rate, work)
            elif rate > (found.rate or 0):
                found = Ceiling(rate, size)
            del step
            if last:
                break
    return found


def _array_sizes(placement: Placement) -> tuple[int, ...]:
    if placement.device != "cpu":
        return ARRAY_BYTES
    most = min(LARGEST_ON_HOST, (host.room() or 0) // 8 or LARGEST_ON_HOST)
    return tuple(size for size in ARRAY_BYTES if size <= most)[-1:]


def _timed(step: Step, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        result = step()
    devices.drain(result)
    return (time.perf_counter() - start) / count


def _quartile(step: Step, once: float) -> float:
    count, end = max(1, round(SAMPLE / once)), time.perf_counter() + SAMPLING
    times: list[float] = []
    while len(times) < FEWEST_SAMPLES or (len(times) < SAMPLES and time.perf_counter() < end):
        times.append(_timed(step, count))
    return statistics.quantiles(times, n=4, method="inclusive")[0]


@contextlib.contextmanager
def _precision(placement: Placement, kind: str) -> Iterator[None]:
    if placement.framework != "torch" or kind != "tf32":
        yield
        return
    matmul = sys.modules["torch"].backends.cuda.matmul
    name, value = (
        ("fp32_precision", "tf32") if hasattr(matmul, "fp32_precision") else ("allow_tf32", True)
    )
    before = getattr(matmul, name)
    setattr(matmul, name, value)
    try:
        yield
    finally:
        setattr(matmul, name, before)


def _in_torch(device: str, kind: str, size: int) -> Step:
    torch = sys.modules["torch"]
    if kind == BANDWIDTH:
        sums, more = torch.ones(2, size // 4, dtype=torch.float32, device=device)
        return lambda: sums.add_(more)
    dtype = getattr(torch, "float32" if kind == "tf32" else kind)
    # A GPU draws less power on constant values, and so runs faster than on any real data.
    dice = torch.Generator().manual_seed(0)
    corner = torch.randn(SIDES[0], SIDES[0], generator=dice, device="cpu").to(device, dtype)
    left = corner.repeat(size // SIDES[0], size // SIDES[0])
    right, result = left.clone(), torch.empty_like(left)
    # A layer multiplies by its weights transposed, which on a CPU can be many times as fast.
    steps = [partial(torch.mm, left, each, out=result) for each in (right, right.T)]
    return min(steps, key=lambda step: min(_timed(step, 1), _timed(step, 1)))


def _in_jax(device: str, kind: str, size: int) -> Step:
    jax, numpy = sys.modules["jax"], sys.modules["numpy"]
    on = devices.jax_gpu(device) if device.startswith("cuda") else jax.local_devices()[0]
    if kind != BANDWIDTH:
        corner = numpy.random.default_rng(0).standard_normal((SIDES[0],) * 2)
        tiled = numpy.tile(corner.astype(jax.numpy.dtype(kind)), (size // SIDES[0],) * 2)
        matrix, product = jax.device_put(tiled, on), jax.jit(jax.numpy.matmul)
        return lambda: product(matrix, matrix)
    add = jax.jit(jax.numpy.add, donate_argnums=0)
    state = [jax.numpy.ones(size // 4, "float32", device=on) for _ in range(2)]

    def step() -> Any:
        state[0] = add(*state)
        return state[0]

    return step
