"""Stands where JAX's CUDA plugin does, and makes JAX's CPU devices look like GPUs to costtui alone.

Their memory statistics are those of XLA's allocator: a count of allocations, the bytes in use, and
a peak that cannot be reset. They see the calls of functions that are jitted after this has loaded.
"""

import sys
from collections import Counter

import jax

_allocations, _peaks = Counter(), Counter()


def _for_costtui(disguised, real):
    def either(*arguments):
        caller = sys._getframe(1).f_globals["__name__"]
        return (disguised if "costtui" in caller else real)(*arguments)

    return either


def _statistics(device):
    used = sum(array.nbytes for array in jax.live_arrays() if device in array.devices())
    _peaks[device] = max(_peaks[device], used)
    peak, count = _peaks[device], _allocations[device]
    return {"num_allocs": count, "bytes_in_use": used, "peak_bytes_in_use": peak}


def _counting(jit):
    def counted_jit(function, **options):
        compiled = jit(function, **options)

        def call(*arguments):
            result = compiled(*arguments)
            if "donate_argnums" not in options:
                _allocations.update(result.devices())
            return result

        return call

    return counted_jit


def initialize():
    jax.Device.platform = property(_for_costtui(lambda _: "gpu", jax.Device.platform.__get__))
    jax.Device.local_hardware_id = property(lambda device: device.id)
    jax.Device.memory_stats = _statistics
    jax.default_backend = _for_costtui(lambda: "gpu", jax.default_backend)
    jax.jit = _counting(jax.jit)
