"""Each preset's GPU branch, at full size and with no memory: on `meta` tensors, or abstractly.

A preset shows both regimes if, by an H100's data sheet, its smallest size takes the device less
time than the host needs to launch it, and its largest several times more. Nothing here is timed.
"""

from pathlib import Path
from unittest import mock

import pytest

import costtui as ct
from costtui.engine.declare.expand import expand
from tests.relations.presets import preset

FLOAT32_FLOPS, BFLOAT16_FLOPS, BANDWIDTH = 67e12, 989e12, 3.35e12  # an H100 SXM's peaks
H100 = {"memory": 80 << 30, "bandwidth": BANDWIDTH, "shortest_kernel": 0.0, "values": False}
TORCH_LAUNCH, JAX_DISPATCH = 8e-6, 30e-6  # the host's time for each, on the slow side
WORK_BOUND = 3  # fixed cost is then at most 25% of the time
ROOT = Path(__file__).parents[2]


def costs_on_the_stand_in(root, name):
    """For each series at its smallest and largest size, the launches and the device's seconds.

    With `values=False`, the stand-in runs each operation on `meta` tensors.
    """
    import sys

    sys.path.insert(0, root)
    from stand_in.timeline import queue
    from torch.nn import functional

    import costtui as ct
    from costtui.engine.declare.expand import expand
    from tests.relations.presets import preset

    def fused(function):
        """CUDA has one kernel where the stand-in has many. Keeping one understates the work."""

        def call(*args, **kwargs):
            before, result = len(queue.calls), function(*args, **kwargs)
            del queue.calls[before + 1 :]
            return result

        return call

    def cost(series, size):
        timed = series.case(**series.arguments(size))
        queue.calls, queue.free_at = [], 0.0
        (timed.call if isinstance(timed, ct.Timed) else timed)()
        made = [call.operation for call in queue.calls if call.operation]
        return len(made), sum(each.end - each.start for each in made)

    queue.calls = []
    functional.rms_norm = fused(functional.rms_norm)
    functional.scaled_dot_product_attention = fused(functional.scaled_dot_product_attention)
    with preset(name, device=None) as module:
        return {
            " ".join([series.case.name, *map(str, series.params.values())]): [
                cost(series, size) for size in (series.sizes[0], series.sizes[-1])
            ]
            for series in expand(module.study, {}, [])
        }


def both_regimes(smallest, largest):
    return smallest < 1 and largest > WORK_BOUND


def work_per_launch(ends):
    return [seconds / (launches * TORCH_LAUNCH) for launches, seconds in ends]


@pytest.mark.parametrize(
    ("name", "flops", "series"),
    [
        ("torch_launch", FLOAT32_FLOPS, "scale_and_squash batched, scale_and_squash loop"),
        ("torch_audio", FLOAT32_FLOPS, "sqrt, mean, std, windows, rms, pipeline, rectify device"),
        ("forward_budget", BFLOAT16_FLOPS, "forward, layers in_turn"),
    ],
    ids=["launch", "audio", "forward"],
)
def test_a_torch_preset_spans_both_regimes(gpu, name, flops, series):
    gpu.configure(**H100, flops=flops, pinned_bandwidth=5e10, pageable_bandwidth=1e10)
    costs = gpu.call(costs_on_the_stand_in, str(ROOT), name)
    ratios = {label: work_per_launch(costs[label]) for label in series.split(", ")}
    assert all(both_regimes(*ends) for ends in ratios.values()), ratios


def test_the_sparse_walk_spans_both_regimes(gpu):
    gpu.configure(**H100, flops=FLOAT32_FLOPS)
    costs = gpu.call(costs_on_the_stand_in, str(ROOT), "sparse_ffn")
    pairs = zip(costs["token"], costs["retrieval matvec"], strict=True)
    walk = [[whole - part for whole, part in zip(*pair, strict=True)] for pair in pairs]
    assert both_regimes(*work_per_launch(walk)), walk


def test_a_small_gpu_gets_sizes_that_fit(gpu):
    def choices(root):
        import sys

        sys.path.insert(0, root)
        from tests.relations.presets import preset

        with preset("torch_launch", None) as launch, preset("forward_budget", None) as forward:
            return launch.WIDTHS[-1], forward.FULL

    gpu.configure(**H100 | {"memory": 8 << 30})
    assert gpu.call(choices, str(ROOT)) == [1 << 20, False]


@pytest.mark.filterwarnings("ignore:.*all_gather_into_tensor:FutureWarning")
def test_the_collectives_run_on_eight_ranks_up_to_a_size_that_is_bandwidth_bound():
    torch = pytest.importorskip("torch")
    from torch.testing._internal.distributed.fake_pg import FakeStore

    nvlink, latency = 450e9, 30e-6  # an H100's, in one direction
    torch.distributed.init_process_group("fake", rank=0, world_size=8, store=FakeStore())
    try:
        with (
            mock.patch("torch.cuda.device_count", return_value=8),
            preset("torch_collectives", device="cuda") as module,
            mock.patch.object(ct, "device", return_value="meta"),
        ):
            assert module.study.ranks == 8
            for series in expand(module.study, {}, []):
                first, last = series.sizes[0], series.sizes[-1]
                series.case(size=last)()
                assert both_regimes(first / nvlink / latency, last / nvlink / latency)
    finally:
        torch.distributed.destroy_process_group()


def abstractly(jax, series, size):
    """The shapes of a point's result. Its set-up is traced too, so nothing is allocated."""
    return jax.eval_shape(lambda: series.case(**series.arguments(size))())


def test_every_mode_of_jax_dispatch_spans_both_regimes():
    jax = pytest.importorskip("jax")
    with preset("jax_dispatch", device="cuda") as module:
        for series in expand(module.study, {}, []):
            results = [abstractly(jax, series, series.sizes[end]) for end in (0, -1)]
            passes = [2 * each.size * each.dtype.itemsize / BANDWIDTH for each in results]
            assert both_regimes(*(seconds / JAX_DISPATCH for seconds in passes))


def test_the_sampler_runs_at_full_size_and_its_gradient_spans_both_regimes():
    jax = pytest.importorskip("jax")
    cpus = jax.devices("cpu")
    with (
        preset("jax_sampler", device="cuda", quick=False) as module,
        mock.patch("jax.devices", {"gpu": cpus}.get),
    ):
        # These would keep a tracer from one trace for the next, or ask for its value.
        module._data, module._trained = module._data.__wrapped__, module._trained.__wrapped__
        module._with_acceptance = lambda block: block
        every = {series.case.name: series for series in expand(module.study, {}, [])}
        shapes = {name: abstractly(jax, series, series.sizes[-1]) for name, series in every.items()}
        data, chains = module._data(), every["gradient"].sizes
        lowered = [module.initialise.lower(data, module._start(chains[end])) for end in (0, -1)]

    assert data.real.shape == (4096,) and shapes["global_block"].positions.shape == (2400, 64, 4)
    assert shapes["gradient"].gradients.shape == (chains[-1], 4)
    flops = [each.cost_analysis()["flops"] for each in lowered]
    assert both_regimes(*(each / FLOAT32_FLOPS / JAX_DISPATCH for each in flops)), flops
