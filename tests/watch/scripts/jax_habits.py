"""A loop behind a generator, with work outside jit, and then batches that change."""

import time

import jax
import jax.numpy as jnp
import numpy as np
from inspected import until_inspected


@jax.jit
def update(weights, batch):
    return weights + batch.sum()


def batches():
    for _ in until_inspected():
        end = time.thread_time() + 0.003
        while time.thread_time() < end:
            pass
        yield np.ones((2, 2), "f")


weights = jnp.ones(4)
for batch in batches():  # fetched
    weights = update(weights, batch)
    for _ in range(400):
        weights = weights * 0.5  # eager
    weights.block_until_ready()
for rows in range(3, 7):
    update(weights, np.ones((rows, 2), "f"))  # grows
