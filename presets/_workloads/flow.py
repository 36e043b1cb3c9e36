"""A normalising flow of affine coupling layers, and its training."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

TRAINING_STEPS = 100
LEARNING_RATE = 1e-3
MOMENTUM, VARIANCE_MOMENTUM = 0.9, 0.999  # Adam's usual values


class Flow(NamedTuple):
    """The weights of each layer's two-layer network, stacked over layers."""

    first: jax.Array
    first_bias: jax.Array
    second: jax.Array
    second_bias: jax.Array
    last: jax.Array
    last_bias: jax.Array


def untrained(dimensions: int, layers: int, width: int) -> Flow:
    """The last weights are zero, so the flow starts as a standard normal."""
    half, random = dimensions // 2, np.random.default_rng(0)
    weights = (
        random.standard_normal((layers, half, width)) / np.sqrt(half),
        np.zeros((layers, width)),
        random.standard_normal((layers, width, width)) / np.sqrt(width),
        np.zeros((layers, width)),
        np.zeros((layers, width, dimensions)),
        np.zeros((layers, dimensions)),
    )
    return Flow(*(jnp.asarray(weight.astype(np.float32)) for weight in weights))


def _shift_and_log_scale(layer: Flow, kept: jax.Array) -> tuple[jax.Array, jax.Array]:
    hidden = jax.nn.relu(kept @ layer.first + layer.first_bias)
    hidden = jax.nn.relu(hidden @ layer.second + layer.second_bias)
    shift, log_scale = jnp.split(hidden @ layer.last + layer.last_bias, 2, axis=-1)
    return shift, jnp.tanh(log_scale)


def transform(flow: Flow, noise: jax.Array) -> jax.Array:
    """The forward pass: from standard normal draws to draws of the flow."""

    def couple(points: jax.Array, layer: Flow) -> tuple[jax.Array, None]:
        kept, moved = jnp.split(points, 2, axis=-1)
        shift, log_scale = _shift_and_log_scale(layer, kept)
        return jnp.concatenate([moved * jnp.exp(log_scale) + shift, kept], axis=-1), None

    return jax.lax.scan(couple, noise, flow)[0]


def log_density(flow: Flow, points: jax.Array) -> jax.Array:
    """The inverse pass."""

    def uncouple(points: jax.Array, layer: Flow) -> tuple[jax.Array, jax.Array]:
        moved, kept = jnp.split(points, 2, axis=-1)
        shift, log_scale = _shift_and_log_scale(layer, kept)
        before = jnp.concatenate([kept, (moved - shift) * jnp.exp(-log_scale)], axis=-1)
        return before, log_scale.sum(axis=-1)

    noise, log_scales = jax.lax.scan(uncouple, points, flow, reverse=True)
    return jax.scipy.stats.norm.logpdf(noise).sum(axis=-1) - log_scales.sum(axis=0)


@jax.jit
def train(flow: Flow, samples: jax.Array) -> Flow:
    """Maximum likelihood, by Adam on the whole batch."""
    State = tuple[Flow, Flow, Flow]

    def update(state: State, step: jax.Array) -> tuple[State, None]:
        flow, mean, variance = state
        gradient = jax.grad(lambda flow: -log_density(flow, samples).mean())(flow)
        mean = jax.tree.map(lambda old, new: old + (1 - MOMENTUM) * (new - old), mean, gradient)
        variance = jax.tree.map(
            lambda old, new: old + (1 - VARIANCE_MOMENTUM) * (new**2 - old), variance, gradient
        )
        rate = LEARNING_RATE * jnp.sqrt(1 - VARIANCE_MOMENTUM**step) / (1 - MOMENTUM**step)
        flow = jax.tree.map(lambda w, m, v: w - rate * m / (v**0.5 + 1e-8), flow, mean, variance)
        return (flow, mean, variance), None

    zeros = jax.tree.map(jnp.zeros_like, flow)
    return jax.lax.scan(update, (flow, zeros, zeros), jnp.arange(1, TRAINING_STEPS + 1))[0][0]
