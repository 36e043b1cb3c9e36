"""A point's rates as shares of what its device can do, and what binds it."""

from dataclasses import dataclass
from typing import Literal

from ..probe.inspectors.records import BANDWIDTH, Work
from ..session.events import Weighed
from ..stats.estimate import Estimate, ratio

Bound = Literal["overhead", "memory", "compute", "above-peak"]

# A ceiling is a measurement too, and a convolution can save some products (Winograd's method).
ABOVE_PEAK = 1.3
MOSTLY = 0.5  # of the time, in fixed cost or with the GPU idle
NEAR = 0.2  # of a ceiling; further from both, neither explains the time
TINY_OPERATION = 20e-6  # seconds; a framework takes a good part of this to issue one
TINY_PROGRAM = 100e-6  # the same for a JAX program, with the wait for it


@dataclass(frozen=True)
class Rates:
    work: Work
    flops: float | None  # per call; None if no operation has a formula
    flop_rate: Estimate | None
    byte_rate: Estimate | None  # of the least bytes
    peak_flop_rate: float | None  # for its mix of data types
    bandwidth: float | None
    compute_share: float | None
    memory_share: float | None
    traffic_share: float | None  # of the bandwidth, by what its operations move one by one
    bound: Bound | None

    @property
    def intensity(self) -> float | None:
        """FLOPs for each byte."""
        return self.flops / self.work.least_bytes if self.flops and self.work.least_bytes else None


def rates(weighed: Weighed, seconds: Estimate, overhead: float, jax: bool) -> Rates | None:
    """`overhead` is the share of the time that is known to be no work of the device's."""
    work, ceilings = weighed.work, weighed.ceilings
    if work is None or seconds.value <= 0:
        return None
    flops, bandwidth = sum(work.flops.values()) or None, ceilings.get(BANDWIDTH)
    computing = None
    if flops and all(ceilings.get(kind) for kind in work.flops):
        computing = sum(count / ceilings[kind] for kind, count in work.flops.items())
    compute = computing and computing / seconds.value
    memory, traffic = (
        count / bandwidth / seconds.value if bandwidth else None
        for count in (work.least_bytes, max(work.least_bytes, work.traffic))
    )
    if weighed.eager:  # a compiler fuses operations, and so spares most of their traffic
        traffic = memory
    sure = seconds.value / (seconds.high or seconds.value)
    needed = compute * (1 - work.masked / flops) if compute and flops else 0.0
    uncached = work.least_bytes >= 2 * (weighed.beyond_caches or work.least_bytes)
    tiny = seconds.value < work.operations * (TINY_PROGRAM if jax else TINY_OPERATION)
    bound: Bound | None = None
    if sure * max(needed, (memory or 0.0) * uncached / 2) > ABOVE_PEAK:
        bound = "above-peak"
    elif max(needed, traffic or 0.0) < MOSTLY < overhead:
        bound = "overhead"
    elif max(needed, traffic or 0.0) >= (MOSTLY if tiny else NEAR) and (computing or not flops):
        bound = "compute" if needed >= (traffic or 0.0) else "memory"
    elif tiny and not weighed.eager:
        bound = "overhead"
    return Rates(
        work,
        flops,
        per_second(flops, seconds),
        per_second(work.least_bytes, seconds),
        flops / computing if flops and computing else None,
        bandwidth,
        compute,
        memory,
        traffic,
        bound,
    )


def per_second(amount: float | None, seconds: Estimate | None) -> Estimate | None:
    return ratio(Estimate(amount, amount, amount), seconds) if amount and seconds else None
