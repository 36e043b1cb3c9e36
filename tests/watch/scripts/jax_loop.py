"""`jax_loop.py STEPS EVERY WIDTH`: fetches the loss every so many steps, and prints their time."""

import sys
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

steps, every, width = map(int, sys.argv[1:])
make_batch = jax.jit(lambda at: jnp.ones((width // 2, width)) * jnp.sin(at))


def loss_of(weights, batch):
    for _ in range(2):
        batch = jnp.tanh(batch @ weights)
    return jnp.mean(batch**2)


@partial(jax.jit, static_argnames="rate")
def train_step(weights, batch, rate):
    loss, gradient = jax.value_and_grad(loss_of)(weights, batch)
    return weights - rate * gradient, loss


weights, losses = jnp.asarray(np.eye(width, dtype="float32")), []
for at in range(1, steps + 1):
    weights, loss = train_step(weights, make_batch(at), rate=0.01)
    if at == 1 or at % every == 0:
        losses.append(float(loss))
    if at == 1:
        start = time.perf_counter()
jax.block_until_ready(weights)
print("seconds", (time.perf_counter() - start) / (steps - 1))
print("result", losses, train_step._cache_size())
