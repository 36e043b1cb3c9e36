"""Whether the node has the memory for one more of our processes."""

from collections.abc import Iterable

from ...probe.inspectors import host
from ...session.node import Gpu
from .sampler import Sampler

# Allocators and libraries' workspaces differ from one process to the next, and running out would
# cost a whole load of the model.
MARGIN = 1.25


def why_no_room(
    sampler: Sampler, gpus: Iterable[Gpu | None], held: int | None, share: float = 1.0
) -> str | None:
    """None only if it clearly fits. Those that are alive use these `gpus`, and have `held` so many
    of the host's bytes. The new one is expected to need this `share` of all that."""
    now = sampler.nvml.read()
    for gpu in gpus:
        used = now[gpu.index].memory_used if gpu and not gpu.mig_uuids else None
        if gpu is None or gpu.memory is None or used is None:
            return "NVML does not say whether another process would fit on the GPU"
        most = max([used, *(each.memory_used or 0 for each in sampler.readings(gpu, 0.0))])
        if gpu.memory - used < MARGIN * share * most:
            return "another process might not fit on the GPU"
    # A cgroup's limit covers those that are alive too.
    if held and (room := host.room()) is not None and room < MARGIN * (1 + share) * held:
        return "another process might not fit in the host's memory"
    return None
