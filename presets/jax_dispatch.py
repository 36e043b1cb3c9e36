"""JAX's cost per dispatch: the same loop run eagerly, step by jitted step, and as one scan."""

from typing import Any

import jax
import jax.numpy as jnp

import costtui as ct

from ._workloads.variants import choose

REQUIRES = ["jax"]

study = ct.Study("jax-dispatch", "One loop dispatched per operation, per step and per call")
STEPS = study.option("steps", 20, "iterations of the loop")
# On a GPU up to 1 GiB, which takes an H100 some twenty times as long as a dispatch takes its host.
SIZES = [4**power for power in (range(2, 8) if ct.device() == "cpu" else range(5, 15))]


def step(x: jax.Array) -> jax.Array:
    return jnp.tanh(x * 0.9 + 0.1)


jitted_step = jax.jit(step)


@jax.jit
def scanned(x: jax.Array) -> jax.Array:
    return jax.lax.scan(lambda carry, _: (step(carry), None), x, length=STEPS)[0]


@study.case(
    n=ct.Size(SIZES, work=lambda n: STEPS * n, unit="update"),
    mode=["scan", "jit", "eager"],
)
def loop(n: int, mode: str) -> object:
    start = jnp.linspace(0.0, 1.0, n)
    advance: Any = choose(mode, scan=scanned, jit=jitted_step, eager=step)
    if mode == "scan":
        return lambda: advance(start)

    def run() -> jax.Array:
        x = start
        for _ in range(STEPS):
            x = advance(x)
        return x

    return run
