"""Which device a call uses, how it is waited for, and whose memory is on it."""

import os

import pytest

from costtui.engine.probe.inspectors.profilers import COMMAND_BUFFERS_FLAG as FLAG
from costtui.engine.probe.inspectors.profilers import _jaxlib_knows
from costtui.engine.probe.worker.failures import describe_failure
from costtui.engine.session.events import Prepared
from tests.gpu.device import TORCH_DEVICE
from tests.run.harness import events

MIB = 1 << 20


def add_double(gpu, name):
    gpu.env["PYTHONPATH"] += f"{os.pathsep}{TORCH_DEVICE.parent / name}"
    gpu.env["JAX_PLATFORMS"] = "cpu"


def places(feed):
    series = feed.session.study.series
    return {series[e.series].case: (e.framework, e.device) for e in events(feed, Prepared)}


def peaks(feed):
    return {
        (series.case, point.size): point.usage.peak_memory
        for series in feed.report().series
        for point in series.points
    }


def test_once_jax_has_a_gpu_only_the_calls_that_use_it_are_its_own(gpu):
    body = """
        import jax, torch
        study = ct.Study("s")
        arrays = [jax.device_put(jax.numpy.ones(8), device) for device in jax.devices()]
        step, in_place = jax.jit(lambda x: x + 1), jax.jit(lambda x: x + 1, donate_argnums=0)
        state = [in_place(jax.numpy.ones(8))]
        step(arrays[1])
        on_gpu, on_cpu = torch.ones(8, device="cuda"), torch.ones(8)
        @study.case()
        def torch_returned(): return lambda: on_gpu + 1
        @study.case()
        def torch_dropped(): return lambda: on_gpu.add_(1) is None
        @study.case()
        def torch_on_cpu(): return lambda: on_cpu + 1
        @study.case()
        def jax_dropped(): return lambda: step(arrays[1]) is None
        @study.case()
        def jax_donated(): return lambda: state.append(in_place(state.pop()))
    """
    add_double(gpu, "jax_device")
    gpu.env["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
    assert places(gpu.run(body, "--no-trace")) == {
        "torch_returned": ("torch", "cuda:0"),
        "torch_dropped": ("torch", "cuda:0"),
        "torch_on_cpu": ("torch", "cpu"),
        "jax_dropped": ("jax", "cuda:1"),
        "jax_donated": ("jax", "cuda:0"),
    }


def test_every_device_of_jax_is_drained(gpu):
    def drain():
        import jax

        from costtui.engine.probe.inspectors import devices

        values = jax.device_put(jax.numpy.ones((400, 400)), jax.devices()[1])
        slow = jax.jit(lambda x: jax.lax.fori_loop(0, 100, lambda _, y: y @ x / 400, x))
        slow(values).block_until_ready()
        devices.drain()
        result = slow(values)
        devices.drain()
        return result.is_ready()

    gpu.env |= {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    assert gpu.call(drain)


def test_jax_compiles_with_command_buffers_kept_under_a_profiler(gpu):
    body = f"""
        import jax
        os.environ["XLA_FLAGS"] = "--xla_dump_to={gpu.folder / "dump"}"
        def f(): return jax.numpy.ones(8) + 1
    """
    add_double(gpu, "jax_device")
    gpu.run(body, "--no-trace", target="f")
    dumped = [path.read_text() for path in gpu.folder.glob("dump/*.debug_options")]
    assert dumped and all(f"{FLAG}: true" in text for text in dumped)


def test_a_flag_that_would_abort_xla_is_not_taken_for_known():
    import jaxlib  # noqa: F401 (it is looked for among the loaded modules)

    assert _jaxlib_knows(FLAG) and not _jaxlib_knows("xla_a_flag_that_never_was")


def test_dropped_work_on_another_backend_of_torch_is_waited_for(gpu):
    body = """
        import torch, stand_in
        study, on_cpu = ct.Study("s"), torch.ones(8)
        values = torch.ones(8, device="npu")
        @study.case()
        def dropped():
            def call():
                with stand_in.kernels_take(3e-3):
                    values.add_(1)
            return call
        @study.case()
        def on_the_cpu(): return lambda: on_cpu + 1
    """
    gpu.configure(backend="npu")
    feed = gpu.run(body, without=["Lines"])
    assert places(feed) == {"dropped": ("torch", "npu:0"), "on_the_cpu": ("torch", "cpu")}
    assert feed.report().series[0].points[0].spread.min >= 3e-3


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (
            RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate"),
            "memory",
        ),
        (RuntimeError("cuFFT error: CUFFT_ALLOC_FAILED"), "memory"),
        (RuntimeError("CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"), "memory"),
        (RuntimeError("INTERNAL: could not load the module: CUDA_ERROR_OUT_OF_MEMORY"), "memory"),
        (
            ValueError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes"),
            "memory",
        ),
        (ValueError("RESOURCE_EXHAUSTED: Error allocating device buffer"), "memory"),
        (ValueError("RESOURCE_EXHAUSTED: No space left on device"), "error"),
        (ValueError("'out of memory' is not a valid status"), "error"),
    ],
)
def test_each_library_has_its_own_words_for_out_of_memory(error, kind):
    assert describe_failure(error).kind == kind


def test_peak_memory_holds_what_a_point_has_or_uses_and_nothing_of_the_others(gpu):
    body = """
        import functools, torch
        study = ct.Study("s")
        def mib(n): return torch.empty(n << 20, dtype=torch.int8, device="cuda")
        cached, of_another_case = functools.cache(mib), mib(32)
        class Hidden: weights = mib(16)
        @study.case(n=[1, 4])
        def with_a_cache(n):
            values, unused_weights = cached(n), mib(2)
            return lambda: (values + 1, unused_weights)[0]
        @study.case()
        def by_a_hidden_route(): return lambda: Hidden.weights[:512] + 1
    """
    gpu.configure(bandwidth=1e11)
    assert peaks(gpu.run(body, without=["Lines"])) == {
        ("with_a_cache", 1): 4 * MIB,
        ("with_a_cache", 4): 10 * MIB,
        ("by_a_hidden_route", None): 16 * MIB + 512,
    }


def test_the_peak_of_jax_is_given_only_where_it_is_one_points_own(gpu):
    def measure():
        import jax

        import costtui as ct
        from costtui.engine.declare.expand import expand
        from costtui.engine.probe.worker.inspection import JaxPeak
        from costtui.engine.probe.worker.prepare import Preparer, Setups
        from costtui.engine.probe.worker.team import Alone

        jax.devices()
        study, step = ct.Study("s"), jax.jit(lambda x: x + 1)

        @study.case(n=[1, 2, 4, 8, 16])
        def f(n):
            values = jax.numpy.ones(n << 20, "int8")
            return lambda: step(values)

        setups = Setups(
            expand(study, {}, []), Preparer(Alone(), lambda _: None, False, False), Alone()
        )

        def peak(size, alone=True):
            setups.release(list(setups.live) * alone)
            setups.get((0, size))
            setups.release([key for key in setups.live if key != (0, size)])
            found = JaxPeak(setups.get((0, size))).read()
            return found and found >> 20

        seen = [peak(2), peak(4, alone=False), peak(1), peak(8)]
        _of_another_case = jax.numpy.ones(8 << 20, "int8")
        return [*seen, peak(16)]

    add_double(gpu, "jax_device")
    assert gpu.call(measure) == [4, None, None, 16, None]


def test_under_a_pluggable_allocator_peak_memory_is_that_of_the_tensors(gpu):
    body = """
        import torch, stand_in
        def f():
            values = torch.ones(8, device="cuda")
            return lambda: (stand_in.launch(1e-3), values + 1)[1]
    """
    gpu.configure(pluggable_allocator=True)
    (point,) = gpu.run(body, target="f", without=["Lines"]).report().series[0].points
    assert point.spread.min >= 1e-3 and point.usage.method == "kernel-trace"
    assert point.usage.peak_memory == 64


def test_cupy_can_be_timed_cold(gpu):
    add_double(gpu, "cupy_queue")
    feed = gpu.run("import cupy\ndef f(): return cupy.launch()", "--cold", "--no-trace", target="f")
    assert feed.report().series[0].points[0].spread.min >= 5e-3
