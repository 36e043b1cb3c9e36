"""When the items of a call that yields come."""

from ...session.events import Streamed
from ...stats.jackknife import mean_of
from ..series import Stream

ENOUGH_FOR_P99 = 100  # gaps; of fewer, the p99 is only the longest one


def stream_of(event: Streamed) -> Stream:
    first, gap = (mean_of(each) if each else None for each in (event.firsts, event.gaps))
    return Stream(event.items, first, gap, event.gap_p99, event.gaps_seen)
