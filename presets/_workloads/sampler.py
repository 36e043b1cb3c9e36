"""A sampler that alternates local HMC steps with global proposals from a flow.

Every step and every proposal is made for all chains at once. Random numbers are drawn beforehand
and passed in, so the length of those arrays sets the length of a block.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from .chirp import Chirp, log_posterior
from .flow import Flow, log_density, transform

LEAPFROGS = 32  # gradients in one HMC step
STEP_SIZE = 0.05  # so that a trajectory is a quarter of an orbit of the nearly round posterior
BATCH = 150  # proposals per chain that are evaluated together, which bounds the memory


class Chains(NamedTuple):
    positions: jax.Array  # chain, dimension
    log_posteriors: jax.Array
    gradients: jax.Array


class Draws(NamedTuple):
    normal: jax.Array  # step or proposal, chain, dimension
    log_uniform: jax.Array  # step or proposal, chain


class Path(NamedTuple):
    positions: jax.Array  # step or proposal, chain, dimension
    accepted: jax.Array


def initialise(chirp: Chirp, positions: jax.Array) -> Chains:
    each = jax.vmap(jax.value_and_grad(log_posterior, argnums=1), in_axes=(None, 0))
    return Chains(positions, *each(chirp, positions))


def local_block(chirp: Chirp, chains: Chains, draws: Draws) -> Path:
    State = tuple[Chains, jax.Array]

    def leapfrog(state: State, _: None) -> tuple[State, None]:
        chains, momenta = state
        momenta += STEP_SIZE / 2 * chains.gradients
        chains = initialise(chirp, chains.positions + STEP_SIZE * momenta)
        return (chains, momenta + STEP_SIZE / 2 * chains.gradients), None

    def energy(chains: Chains, momenta: jax.Array) -> jax.Array:
        return 0.5 * (momenta**2).sum(axis=-1) - chains.log_posteriors

    def step(chains: Chains, draw: Draws) -> tuple[Chains, Path]:
        end, _ = jax.lax.scan(leapfrog, (chains, draw.normal), length=LEAPFROGS)
        accepted = draw.log_uniform < energy(chains, draw.normal) - energy(*end)
        chains = jax.tree.map(lambda new, old: _choose(accepted, new, old), end[0], chains)
        return chains, Path(chains.positions, accepted)

    return jax.lax.scan(step, chains, draws)[1]


def propose(flow: Flow, noise: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Proposals and their log density: one pass of the flow for each."""

    def both_passes(noise: jax.Array) -> tuple[jax.Array, jax.Array]:
        proposals = transform(flow, noise)
        return proposals, log_density(flow, proposals)

    found: tuple[jax.Array, jax.Array] = jax.lax.map(both_passes, noise, batch_size=BATCH)
    return found


def evaluate(chirp: Chirp, proposals: jax.Array) -> jax.Array:
    # As one kernel over a whole batch of proposals, this takes XLA minutes to compile for a GPU.
    fused = jax.default_backend() == "cpu"
    each = jax.vmap(lambda position: log_posterior(chirp, position, fused))
    found: jax.Array = jax.lax.map(each, proposals, batch_size=BATCH)
    return found


def accept(
    start: tuple[jax.Array, jax.Array], offers: tuple[jax.Array, jax.Array], log_uniform: jax.Array
) -> Path:
    """Independence Metropolis, on pairs of positions and log(posterior ÷ flow density)."""
    State = tuple[jax.Array, jax.Array]

    def step(state: State, offer: tuple[State, jax.Array]) -> tuple[State, Path]:
        proposed, threshold = offer
        accepted = threshold < proposed[1] - state[1]
        state = jax.tree.map(lambda new, old: _choose(accepted, new, old), proposed, state)
        return state, Path(state[0], accepted)

    return jax.lax.scan(step, start, (offers, log_uniform))[1]


def global_block(chirp: Chirp, flow: Flow, positions: jax.Array, draws: Draws) -> Path:
    weights = evaluate(chirp, positions[None])[0] - log_density(flow, positions)
    proposals, densities = propose(flow, draws.normal)
    offers = proposals, evaluate(chirp, proposals) - densities
    return accept((positions, weights), offers, draws.log_uniform)


def _choose(accepted: jax.Array, new: jax.Array, old: jax.Array) -> jax.Array:
    return jnp.where(accepted.reshape(-1, *[1] * (new.ndim - 1)), new, old)
