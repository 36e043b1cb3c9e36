"""A flow-assisted HMC sampler on a gravitational-wave likelihood, and a model of its block."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import numpy as np

import costtui as ct

from ._workloads import chirp, flow, sampler
from ._workloads.variants import choose

REQUIRES = ["jax"]

study = ct.Study("jax-sampler", __doc__)
ON_GPU = ct.device() != "cpu"
FULL = study.option("full", ON_GPU, "4,096 frequency bins and an 8x64 flow, not 64 bins and 4x32")

BINS, FLOW = (4096, "8x64") if FULL else (64, "4x32")
CHAINS = 64
# A GPU computes the gradients of a thousand chains in about the time of one dispatch.
SWEPT_CHAINS = [32, 128, 512, 2048, 8192, 32768] if ON_GPU else [32, 64, 128, 256, 512, 1024]
TRAINING_STEPS = 25  # HMC steps to train on. It is one of STEPS, so it shares that compilation
COMPARED_PROPOSALS = 1200 if FULL else 300
LENGTHS, FLOWS = 4, ["8x64", "4x64", "4x32", "2x64"]
if ct.quick():  # each size and each flow has to be compiled
    SWEPT_CHAINS, LENGTHS, FLOWS = [SWEPT_CHAINS[at] for at in (0, 3, 5)], 3, [FLOW, "2x64"]
STEPS = ct.Size(
    [6, 12, 25, 50][:LENGTHS], work=lambda steps: sampler.LEAPFROGS * steps, unit="grad"
)
PROPOSALS = ct.Size([300, 600, 1200, 2400][:LENGTHS], unit="proposal")

initialise = jax.jit(sampler.initialise)
run_local = jax.jit(sampler.local_block)
run_global = jax.jit(sampler.global_block)
propose = jax.jit(sampler.propose)
evaluate = jax.jit(sampler.evaluate)
run_accept = jax.jit(sampler.accept)


def _device() -> Any:
    return jax.devices("cpu" if ct.device() == "cpu" else "gpu")[0]


@cache
def _data() -> chirp.Chirp:
    return chirp.observe(BINS, _device())


def _draws(count: int, chains: int = CHAINS) -> sampler.Draws:
    random = np.random.default_rng(count)
    normal = random.standard_normal((count, chains, chirp.DIMENSIONS), np.float32)
    log_uniform = -random.standard_exponential((count, chains), np.float32)
    return sampler.Draws(*jax.device_put((normal, log_uniform), _device()))


def _start(chains: int = CHAINS) -> jax.Array:
    return _draws(1, chains).normal[0]


@cache
def _trained(shape: str) -> flow.Flow:
    layers, _, width = shape.partition("x")
    if not (layers.isdigit() and width.isdigit()):
        raise ct.InputError(f"{shape!r} is not a flow: write layers x width, such as 4x64")
    path = run_local(_data(), initialise(_data(), _start()), _draws(TRAINING_STEPS))
    start = flow.untrained(chirp.DIMENSIONS, int(layers), int(width))
    trained: flow.Flow = flow.train(start, path.positions[5:].reshape(-1, chirp.DIMENSIONS))
    return trained


def _initialiser(init: str) -> Callable[[chirp.Chirp, jax.Array], sampler.Chains]:
    jitted: Callable[..., Any] = initialise
    return choose(init, jitted=jitted, eager=sampler.initialise)


def _with_acceptance(block: Callable[[], sampler.Path]) -> ct.Timed:
    return ct.Timed(block, figures={"accepted": round(float(np.mean(block().accepted)), 2)})


@study.case(chains=ct.Size(SWEPT_CHAINS, unit="chain"))
def gradient(chains: int) -> Callable[[], Any]:
    data, positions = _data(), _start(chains)
    return lambda: initialise(data, positions)


@study.case(init=["jitted", "eager"])
def initialisation(init: str) -> Callable[[], Any]:
    data, positions = _data(), _start()
    begin = _initialiser(init)
    return lambda: begin(data, positions)


@study.case(steps=STEPS, init=["jitted", "eager"])
def local_block(steps: int, init: str) -> ct.Timed:
    data, positions, draws = _data(), _start(), _draws(steps)
    begin = _initialiser(init)
    return _with_acceptance(lambda: run_local(data, begin(data, positions), draws))


def _global_block(proposals: int, shape: str) -> ct.Timed:
    data, weights, positions, draws = _data(), _trained(shape), _start(), _draws(proposals)
    return _with_acceptance(lambda: run_global(data, weights, positions, draws))


@study.case(proposals=PROPOSALS)
def global_block(proposals: int) -> ct.Timed:
    return _global_block(proposals, FLOW)


@study.case(proposals=PROPOSALS)
def likelihood(proposals: int) -> Callable[[], Any]:
    data, points = _data(), _draws(proposals).normal
    return lambda: evaluate(data, points)


@study.case(proposals=PROPOSALS)
def flow_passes(proposals: int) -> Callable[[], Any]:
    weights, noise = _trained(FLOW), _draws(proposals).normal
    return lambda: propose(weights, noise)


@study.case(proposals=PROPOSALS)
def accept(proposals: int) -> Callable[[], Any]:
    draws = _draws(proposals)
    points, densities = propose(_trained(FLOW), draws.normal)
    offers = points, evaluate(_data(), points) - densities
    start = offers[0][-1], offers[1][-1]
    return lambda: run_accept(start, offers, draws.log_uniform)


@study.case(flow=FLOWS)
def capacity(flow: str) -> ct.Timed:
    return _global_block(COMPARED_PROPOSALS, flow)


@study.case(steps=[12, 25], proposals=[1200])
def real_block(steps: int, proposals: int) -> Callable[[], Any]:
    data, weights, positions = _data(), _trained(FLOW), _start()
    local_draws, global_draws = _draws(steps), _draws(proposals)

    def block() -> tuple[sampler.Path, sampler.Path]:
        local = run_local(data, initialise(data, positions), local_draws)
        return local, run_global(data, weights, local.positions[-1], global_draws)

    return block


study.budget("global", total=global_block, parts=likelihood + flow_passes + accept)
study.expect(
    "eager start",
    measured=local_block.where(init="eager"),
    against=local_block.where(init="jitted"),
)
study.derive(
    "block",
    local_block.where(init="jitted") + global_block,
    at=[{"steps": 25, "proposals": 1200}, {"steps": 12, "proposals": 1200}],
    total=real_block,
)
