"""The workloads and the bookkeeping that the timing benchmarks share.

Each workload is a bare function of its size that returns the call to time, so that costtui and its
peer time exactly the same thing.
"""

import itertools
import os
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from _common import sized

# From a floor to calls of some milliseconds.
SIZES = {
    name: [4**power for power in sized(range(8), toy=(0, 4, 7))]
    for name in sized(("torch_layers", "jax_layers", "steady"), toy=("steady",))
}


def torch_layers(n: int) -> Callable[[], object]:
    """Eight small eager layers on a batch of n."""
    import torch

    torch.set_num_threads(1)
    x, weight = torch.randn(n, 16), torch.randn(16, 16) / 4

    # Fresh tensors of a megabyte take one of three times, by the state of the C allocator.
    buffers = torch.empty_like(x), torch.empty_like(x)

    def call() -> object:
        y = x
        for layer in range(8):
            y = torch.mm(y, weight, out=buffers[layer % 2]).relu_()
        return y

    return call


def jax_layers(n: int) -> Callable[[], object]:
    """Four jitted layers on a batch of n."""
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_multi_thread_eigen=false")
    import jax
    import jax.numpy as jnp

    # Waking another thread can take from 5 to 100 µs, which would swamp both tools.
    jax.config.update("jax_cpu_enable_async_dispatch", False)

    @jax.jit
    def layers(y: jax.Array, weight: jax.Array) -> jax.Array:
        for _ in range(4):
            y = jnp.tanh(y @ weight)
        return y

    x, weight = jnp.ones((n, 16)), jnp.ones((16, 16)) / 16
    return lambda: layers(x, weight).block_until_ready()


def python_loop(n: int) -> Callable[[], object]:
    """An empty loop of n turns."""

    def call() -> None:
        for _ in itertools.repeat(None, n):
            pass

    return call


def spin(n: float) -> Callable[[], object]:
    """Busy for n µs."""
    clock, length = time.perf_counter_ns, round(1000 * n)

    def call() -> None:
        end = clock() + length
        while clock() < end:
            pass

    return call


def steady(n: int) -> Callable[[], object]:
    """50 µs + 0.25 µs × n of spinning: what a machine of constant speed would show."""
    return spin(50 + n / 4)


def sweep(workload: str, sizes: Iterable[int], **options: object):
    """Runs costtui on a workload of this file, and returns the finished run."""
    return finished(f"{__file__}:{workload}", settings={"n": ",".join(map(str, sizes))}, **options)


def finished(target: str, **options: object):
    from costtui.engine.run.run import Run, make_spec
    from costtui.engine.session.spec import Options

    options |= sized({}, toy={"quick": True, "precision": 0.5})
    spec = make_spec(target, Options(**options))
    with tempfile.TemporaryDirectory() as folder:
        run = Run(spec, Path(folder) / "session.json")
        run.start()
        run.wait()
    if run.error:
        raise SystemExit(run.error)
    return run


def measuring_phase(run) -> tuple[float, float]:
    """Seconds from the end of the first set-up to the last sample, and those in timed calls."""
    from costtui.engine.session.events import Prepared, Samples

    events = run.session.events
    samples = [event for event in events if isinstance(event, Samples)]
    first = next(event for event in events if isinstance(event, Prepared))
    timed = sum(sum(event.seconds) * event.batch for event in samples)
    return samples[-1].at - first.at, timed
