"""Tells whether a point's time or memory grows with the number of calls made since its set-up."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .arrays import Floats, median

OTHER_SPEED = math.log(1.2)  # a gauge this far from its median shows the machine at another speed
KEPT = 48  # visits; beyond this many, neighbours are merged
SUSPECT, CONFIRM = 4, 10  # visits; chance puts ten in nearly rising order once in 5,000 times
DOUBLED = 6  # visits, where the time has doubled; chance orders them so once in 120 times
RISING = 0.8  # Kendall's rank correlation of time with the count of calls
LEAST_RISE = 1.15  # a GPU that warms up slows by less
PLAIN_RISE = 2.0  # one size that is confirmed to have doubled needs no other to agree with it
STEADY = 0.25  # of the whole slope, that each half must have: a step is the machine's
LEAST_BYTES = 4 << 20  # pools and caches settle within less
MOSTLY = 0.6  # of the visits in each half, that must add memory


@dataclass(frozen=True)
class Accumulation:
    """What each call adds to those after it."""

    seconds: float | None
    rise: float  # the latest time over the first
    bytes: float | None
    calls: int  # over which this was seen
    confirmed: bool  # over so many visits that it needs no other point to agree


@dataclass(frozen=True)
class _Visit:
    calls: float  # made before its middle
    time: float
    gauge: float
    grew: int


class CallTrend:
    def __init__(self) -> None:
        self._visits: list[_Visit] = []
        self._earlier: list[_Visit] = []  # of the longest-lived set-up before this one
        self._start, self._stride, self._skipped, self._grew = 0, 1, 0, 0
        self._calls, self._seconds = 0, 0.0  # since the last reading of the gauge
        self._found: tuple[Accumulation | None, bool] | None = None

    def restart(self, calls: int) -> None:
        """The point has been set up anew."""
        self._earlier = max(self._earlier, self._visits, key=len)
        self._visits, self._start, self._stride, self._found = [], calls, 1, None

    def add(self, last: int, calls: int, time: float, gauge: float | None, grew: int) -> None:
        """So many calls, up to the point's `last`, took `time` each. Those without a gauge count
        with the next that have one."""
        self._calls, self._seconds = self._calls + calls, self._seconds + calls * time
        self._grew += grew
        if not gauge:
            return
        middle, time = last - self._calls / 2 - self._start, self._seconds / self._calls
        self._calls, self._seconds, self._skipped = 0, 0.0, self._skipped + 1
        if self._skipped >= self._stride and time > 0:
            self._visits.append(_Visit(middle, time, gauge, self._grew))
            self._skipped, self._grew, self._found = 0, 0, None
        if len(self._visits) == KEPT:
            pairs = zip(self._visits[::2], self._visits[1::2], strict=True)
            self._visits = [replace(b, grew=a.grew + b.grew) for a, b in pairs]
            self._stride *= 2

    def accumulation(self) -> Accumulation | None:
        return self._judge()[0]

    def suspected(self) -> bool:
        """Whether it seems to grow, and more visits would tell."""
        return self._judge()[1]

    def _judge(self) -> tuple[Accumulation | None, bool]:
        if self._found is None:
            self._found = _judge(max(self._visits, self._earlier, key=len))
        return self._found


def _judge(visits: list[_Visit]) -> tuple[Accumulation | None, bool]:
    if len(visits) < SUSPECT:
        return None, False
    first, last = min(each.time for each in visits[:2]), max(each.time for each in visits[-2:])
    if last < LEAST_RISE * first and sum(each.grew for each in visits) < LEAST_BYTES:
        return None, False  # as for nearly every point, and quickly
    calls, times, gauges, grew = np.array([tuple(vars(each).values()) for each in visits]).T
    at_one_speed = np.abs(np.log(gauges / median(gauges))) < OTHER_SPEED
    slope, rise, suspected = None, 1.0, False
    for chosen in (np.ones(len(visits), dtype=bool), at_one_speed):
        if found := _rise(calls[chosen], times[chosen], gauges[chosen]):
            suspected = True
            if chosen.sum() >= (DOUBLED if found[1] >= PLAIN_RISE else CONFIRM):
                slope, rise = found
    leak = _leak(calls, grew)
    suspected = suspected or leak is not None
    confirmed = len(visits) >= CONFIRM
    leak = leak if confirmed else None
    if slope is None and leak is None:
        return None, suspected
    return Accumulation(slope, rise, leak, round(calls[-1]), confirmed), not confirmed


def _rise(calls: Floats, times: Floats, gauges: Floats) -> tuple[float, float] | None:
    """The seconds that each call adds to the next, and the last time over the first."""
    count = len(calls)
    if count < SUSPECT or times[-2:].min() < times[:2].max():
        return None
    if np.sign(np.subtract.outer(times, times)[np.tril_indices(count, -1)]).mean() < RISING:
        return None
    slope, half = _slope(calls, times), count // 2
    halves = _slope(calls[: half + 1], times[: half + 1]), _slope(calls[half:], times[half:])
    if slope <= 0 or min(halves) < STEADY * slope:
        return None
    third = max(1, count // 3)
    rise = float(times[-1] / max(times[-1] - slope * (calls[-1] - calls[0]), times.min()))
    machine, own = (median(each[-third:]) / median(each[:third]) for each in (gauges, times))
    return (slope, rise) if rise >= LEAST_RISE and machine < math.sqrt(own) else None


def _slope(x: Floats, y: Floats) -> float:
    """The median slope between pairs (Theil and Sen's)."""
    later = np.tril_indices(len(x), -1)
    steps = np.maximum(np.subtract.outer(x, x)[later], 1e-9)
    return median(np.subtract.outer(y, y)[later] / steps)


def _leak(calls: Floats, grew: Floats) -> float | None:
    """Bytes per call, if memory rose to the end about as fast as at first."""
    half = len(calls) // 2
    if (
        grew[1:].sum() < LEAST_BYTES
        or min((grew[:half] > 0).mean(), (grew[half:] > 0).mean()) < MOSTLY
    ):
        return None
    # Each visit's calls lie evenly around its middle.
    total = grew.cumsum() - grew / 2
    early, late = _slope(calls[: half + 1], total[: half + 1]), _slope(calls[half:], total[half:])
    return late if late >= early / 2 and late * calls[-1] >= LEAST_BYTES else None
