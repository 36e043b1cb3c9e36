"""The posterior of a gravitational-wave chirp in the frequency domain, with four parameters."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

SOLAR_MASS = 4.925491e-6  # seconds: G M☉ / c³
BAND = (20.0, 150.0)  # Hz
SIGNAL_TO_NOISE = 20.0
# Chirp mass (solar masses), symmetric mass ratio, time (s) and phase (rad) of coalescence.
TRUTH = np.array([25.0, 0.22, 0.0, 0.0])
PRIOR_WIDTH = np.array([1.0, 0.01, 0.02, 1.0])  # of a normal prior around TRUTH
DIMENSIONS = len(TRUTH)


class Chirp(NamedTuple):
    """Simulated data, whitened so that the noise has unit variance in each component."""

    cube_roots: jax.Array  # of the frequencies
    amplitude: jax.Array
    real: jax.Array
    imaginary: jax.Array
    scale: jax.Array  # parameters = TRUTH + scale @ position, so the posterior is nearly round


def _phase(parameters: Any, cube_roots: Any) -> Any:
    """TaylorF2 to second post-Newtonian order, for NumPy and JAX arrays alike."""
    chirp_mass, eta, time, phase = parameters
    speed = (np.pi * SOLAR_MASS * chirp_mass * eta**-0.6) ** (1 / 3) * cube_roots
    corrections = (
        1
        + (3715 / 756 + 55 / 9 * eta) * speed**2
        - 16 * np.pi * speed**3
        + (15293365 / 508032 + 27145 / 504 * eta + 3085 / 72 * eta**2) * speed**4
    )
    return 2 * np.pi * time * cube_roots**3 - phase + 3 / (128 * eta) * corrections / speed**5


def observe(bins: int, device: Any) -> Chirp:
    frequencies = np.linspace(*BAND, bins)
    cube_roots = np.cbrt(frequencies)
    noise_density = 1 + (40 / frequencies) ** 8  # flat, with a seismic wall below 40 Hz
    amplitude = frequencies ** (-7 / 6) / np.sqrt(noise_density)
    amplitude *= SIGNAL_TO_NOISE / np.linalg.norm(amplitude)
    phase = _phase(TRUTH, cube_roots)
    noise = np.random.default_rng(0).standard_normal((2, bins))
    data = amplitude * np.stack([np.cos(phase), np.sin(phase)]) + noise
    arrays = (cube_roots, amplitude, data[0], data[1], _scale(cube_roots, amplitude))
    return Chirp(*(jax.device_put(array.astype(np.float32), device) for array in arrays))


def _scale(cube_roots: Any, amplitude: Any) -> Any:
    """The Cholesky factor of the covariance that the Fisher matrix and the prior give."""
    steps = np.diag(1e-5 * PRIOR_WIDTH)
    changes = [_phase(TRUTH + step, cube_roots) - _phase(TRUTH, cube_roots) for step in steps]
    slopes = amplitude * np.stack(changes) / steps.diagonal()[:, None]
    return np.linalg.cholesky(np.linalg.inv(slopes @ slopes.T + np.diag(PRIOR_WIDTH**-2)))


def log_posterior(chirp: Chirp, position: jax.Array, fused: bool = True) -> jax.Array:
    """Unless `fused`, the phases are stored before they are summed over."""
    # Not a matrix product, which recent GPUs round to ten bits: the phase needs all of float32.
    offset = (chirp.scale * position).sum(axis=1)
    phase = _phase(TRUTH.astype(np.float32) + offset, chirp.cube_roots)
    if not fused:
        phase = jax.lax.optimization_barrier(phase)  # type: ignore[no-untyped-call]
    real = chirp.real - chirp.amplitude * jnp.cos(phase)
    imaginary = chirp.imaginary - chirp.amplitude * jnp.sin(phase)
    prior = jnp.sum((offset / PRIOR_WIDTH.astype(np.float32)) ** 2)
    return -0.5 * (jnp.sum(real**2 + imaginary**2) + prior)
