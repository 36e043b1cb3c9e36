"""Workloads with known answers, for `costtui doctor --self-test`. Each answer is a figure."""

import json
import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import costtui as ct

FIXED, MARGINAL = 2e-3, 0.5e-3  # seconds, of the planted line
ITEMS = LOOPED = 100  # calls of `.item()` in their loop, and small kernels in theirs
# Sizes double until an operation takes this many seconds, beside which a launch is nothing.
LONG_MATMUL, LONG_UPLOAD, TOO_LONG = 8e-3, 2e-3, 0.1
GROWTH = 1.8  # the least by which twice the size takes longer, once it sets the time
SIDES, UPLOADS = (128, 8192), (1 << 16, 1 << 28)  # the smallest and the largest
BEYOND_ANY_HOST = 1 << 50  # bytes: more than a process can address


class _TorchOperations:
    def __init__(self) -> None:
        # NVIDIA's containers set this, and TF32 would beat float32's peak.
        os.environ.pop("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", None)
        import torch

        self._torch, self.device = torch, ct.device()

    def full(self, shape: tuple[int, ...], value: float = 1.0) -> Any:
        return self._torch.full(shape, value, device=self.device)

    def matmul(self, a: Any, b: Any) -> Any:
        return a @ b

    def increment(self, values: Any) -> Any:
        return values + 1

    def uploader(self, size: int) -> Callable[[], Any]:
        host = self._torch.ones(size, dtype=self._torch.int8)
        return lambda: host.to(self.device)

    def allocate(self, size: int) -> Any:
        return self._torch.empty(size, dtype=self._torch.int8, device=self.device)

    def block(self, result: Any) -> None:
        if self.device == "cuda":
            self._torch.cuda.synchronize()

    def gpu(self) -> dict[str, Any]:
        found = self._torch.cuda.get_device_properties(0)
        return {
            "name": found.name,
            "memory": found.total_memory,
            "multiprocessors": found.multi_processor_count,
            "capability": f"{found.major}.{found.minor}",
        }


class _JaxOperations:
    def __init__(self) -> None:
        import jax

        self._jax, self.device = jax, ct.device()
        # On an H100, XLA spends 7 s on tuning each new shape of product. cuBLAS needs no tuning.
        untuned = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}
        self.matmul = jax.jit(
            lambda a, b: jax.numpy.matmul(a, b, precision="highest"), compiler_options=untuned
        )
        self.increment = jax.jit(lambda values: values + 1)

    def full(self, shape: tuple[int, ...], value: float = 1.0) -> Any:
        return self._jax.numpy.full(shape, value, "float32")

    def uploader(self, size: int) -> Callable[[], Any]:
        import numpy

        host = numpy.ones(size, "int8")
        return lambda: self._jax.device_put(host)

    def allocate(self, size: int) -> Any:
        return self.full((size // 4,)).block_until_ready()

    def block(self, result: Any) -> None:
        result.block_until_ready()

    def gpu(self) -> dict[str, Any]:
        found = self._jax.local_devices()[0]
        return {
            "name": found.device_kind,
            "memory": (found.memory_stats() or {}).get("bytes_limit", 0),
            "multiprocessors": getattr(found, "core_count", 0),
            "capability": str(getattr(found, "compute_capability", "")),
        }


_Operations = _TorchOperations | _JaxOperations


def declare(framework: str, sizes_file: Path) -> ct.Study:
    """The first worker chooses sizes for the device, and leaves them in the file for the others."""
    study = ct.Study(f"self-test-{framework}", "Workloads with known answers")
    on = _TorchOperations() if framework == "torch" else _JaxOperations()
    if not sizes_file.exists():
        sizes_file.write_text(json.dumps(_choose_sizes(on)))
    sizes = json.loads(sizes_file.read_text())
    _declare_failure(study, on)  # first, so that all the others show the recovery
    _declare_host_bound(study, on)
    _declare_products(study, on, sizes["side"])

    @study.case()
    def upload() -> ct.Timed:
        _need_gpu(on)
        return ct.Timed(on.uploader(sizes["upload"]), figures={"bytes": sizes["upload"]})

    return study


def _need_gpu(on: _Operations) -> None:
    if on.device != "cuda":
        raise ct.Skip("needs a GPU")


def _choose_sizes(on: _Operations) -> dict[str, int]:
    def multiplier(side: int) -> Callable[[], Any]:
        square = on.full((side, side))
        return lambda: on.matmul(square, square)

    def grow(make: Callable[[int], Callable[[], Any]], size: int, most: int, long: float) -> int:
        """On a busy node a small size can be slow too, but then the time does not grow with it."""
        before, seconds = math.inf, _fastest(make(size), on)
        while size < most and not (seconds >= long and seconds >= GROWTH * before):
            size *= 2
            before, seconds = seconds, _fastest(make(size), on)
            if seconds > TOO_LONG:
                break
        return size

    upload = grow(on.uploader, *UPLOADS, LONG_UPLOAD) if on.device == "cuda" else 0
    return {"side": grow(multiplier, *SIDES, LONG_MATMUL), "upload": upload}


def _fastest(call: Callable[[], Any], on: _Operations) -> float:
    times = []
    for _ in range(4):
        start = time.perf_counter()
        on.block(call())
        times.append(time.perf_counter() - start)
    return min(times)


def _declare_failure(study: ct.Study, on: _Operations) -> None:
    @study.case()
    def too_large() -> Callable[[], Any]:
        memory = on.gpu()["memory"] if on.device == "cuda" else None
        if memory == 0:
            raise ct.Skip("the allocator does not say how much memory the GPU has")
        return lambda: on.allocate(2 * memory if memory else BEYOND_ANY_HOST)


def _declare_host_bound(study: ct.Study, on: _Operations) -> None:
    @study.case(n=[1, 2, 4, 8, 16])
    def line(n: int) -> ct.Timed:
        values = on.full((16,))

        def call() -> Any:
            # By CPU time, so that the cost is the same while other processes share the core.
            end = time.thread_time() + FIXED + MARGINAL * n
            result = on.increment(values)
            while time.thread_time() < end:
                pass
            return result

        return ct.Timed(call, figures={"fixed": FIXED, "marginal": MARGINAL})

    @study.case()
    def items() -> Callable[[], Any]:
        _need_gpu(on)
        value = on.full(())
        return lambda: [on.increment(value).item() for _ in range(ITEMS)]

    @study.case()
    def small() -> Callable[[], Any]:
        _need_gpu(on)
        values, increment = on.full((1024,)), on.increment
        return lambda: increment(values)

    @study.case()
    def small_in_a_loop() -> ct.Timed:
        _need_gpu(on)
        values, increment = on.full((1024,)), on.increment

        def call() -> None:
            for _ in range(LOOPED - 1):
                increment(values)
            on.block(increment(values))

        return ct.Timed(call, figures={"calls": LOOPED})


def _declare_products(study: ct.Study, on: _Operations, side: int) -> None:
    def chain(rows: int, products: int = 1) -> Callable[[], Any]:
        """Each product needs the one before it, so that none can run beside another."""
        weights, first = on.full((side, side), 1 / side), on.full((rows, side))

        def call() -> Any:
            values = first
            for _ in range(products):
                values = on.matmul(values, weights)
            return values

        return call

    @study.case()
    def matmul() -> ct.Timed:
        figures = {"side": side, "device": on.device, **(on.gpu() if on.device == "cuda" else {})}
        return ct.Timed(chain(side), figures=figures)

    @study.case()
    def matmul_that_waits() -> Callable[[], Any]:
        call = chain(side)
        return lambda: on.block(call())

    @study.case()
    def host_then_matmul() -> ct.Timed:
        """The two halves add up in one call, and overlap in a loop."""
        _need_gpu(on)
        product = chain(side)
        host = _fastest(product, on)

        def call() -> Any:
            end = time.thread_time() + host
            while time.thread_time() < end:
                pass
            return product()

        return ct.Timed(call, figures={"host": host})

    @study.case()
    def one_product() -> Callable[[], Any]:
        return chain(side // 4)

    @study.case()
    def two_products() -> Callable[[], Any]:
        return chain(side // 4, 2)

    @study.case()
    def seven_products() -> Callable[[], Any]:
        return chain(side // 4, 7)

    study.budget("products", total=seven_products, parts=3 * one_product + 2 * two_products)
