"""When the items of a call that yields come."""

import math
import statistics
from collections.abc import Sequence

from ...session.events import Streamed
from ...stats.estimate import Estimate
from ..scaling.replicates import t95
from ..series import Stream

ENOUGH_FOR_P99 = 100  # gaps; of fewer, the p99 is only the longest one


def stream_of(event: Streamed) -> Stream:
    first, gap = _over_rounds(event.firsts), _over_rounds(event.gaps)
    return Stream(event.items, first, gap, event.gap_p99, event.gaps_seen)


def _over_rounds(times: Sequence[float]) -> Estimate | None:
    if len(times) < 2:
        return Estimate(times[0]) if times else None
    mean = statistics.fmean(times)
    margin = float(t95(len(times) - 1)) * statistics.stdev(times) / math.sqrt(len(times))
    return Estimate(mean, max(0.0, mean - margin), mean + margin)
