"""A wait for the device that can be made between any two lines of the user's code."""

import sys
from collections.abc import Callable
from functools import partial

from ..placement import Placement


def device_wait(placement: Placement) -> Callable[[], object] | None:
    if placement.wait is None:
        return None
    if placement.framework != "jax":
        return partial(placement.wait, None)
    jax = sys.modules["jax"]
    devices = {device for array in jax.live_arrays() for device in array.devices()}
    # Compiled ahead of time, since under `vmap` or `grad` a jitted call is traced and not run.
    zeros = [jax.device_put(0, device) for device in devices or jax.local_devices()[:1]]
    fences = [(jax.jit(lambda x: x + 1).lower(zero).compile(), zero) for zero in zeros]

    def wait() -> None:
        """A device runs its queue in order, so a trivial computation ends after all before it."""
        for fence, zero in fences:
            fence(zero).block_until_ready()

    return wait
