"""Reads one visit: takes other processes' time out, and tells usual calls from slow ones."""

import bisect
import math
from collections import deque
from dataclasses import dataclass, field

from ...probe.inspectors.records import Cause
from ...session.events import Samples

LONGEST = 1e30  # seconds; anything longer is damage, and its square could overflow
# Times the usual sample. From the first, a sample may belong to something that recurs. From the
# second it stays out of its visit's mean, where one hiccup of the machine would swamp the rest.
SLOW, VERY_SLOW = 1.25, 2.0
USUAL_QUANTILE = 0.4  # under a half, since every second call may be a slow one
OWN_USUAL = 5  # samples, from which a visit needs no earlier ones to know its usual time
LEAST_EXCESS = 1e-5  # seconds; an interrupt can cost this much
NOTED = 2e-4  # seconds
AFTERMATH = 5e-4  # seconds that a sample may spend refilling caches after it lost its core
LONG_SAMPLE = 2e-3  # seconds; a shorter one that loses its core also misses any deadline
EXACTLY = 0.003  # relative
DEADLINES = 3  # samples that agree so exactly are no coincidence
SPOILED = 0.1  # of a visit's time, waiting for a core where that could not be taken out


@dataclass(frozen=True)
class Stall:
    """A sample that took longer than usual, and not because of another process."""

    call: int  # how many calls the point had made before it
    excess: float  # seconds
    usual: float  # the sample's time without the excess
    batch: int
    cause: Cause | None
    opens_visit: bool  # cold caches may have slowed it
    in_level: bool  # it is a part of its visit's `level`


@dataclass(frozen=True)
class VisitReading:
    times: list[float]  # per call, in ascending order
    level: float  # the mean call, without the very slow ones
    quiet_level: float  # the same without any slow one; NaN if that leaves none
    calls: int = 0  # with the lead-in's and those that compiled
    stalls: list[Stall] = field(default_factory=list)
    lost: float = 0.0  # seconds that were taken out
    unexplained_wait: float = 0.0  # share of the visit; 0 unless that spoils it


def usable(seconds: list[float]) -> list[float]:
    """The samples that are times, in ascending order."""
    ordered = sorted(seconds)
    if ordered and not (ordered[0] >= 0 and sum(ordered) < LONGEST):
        return sorted(value for value in seconds if 0 <= value < LONGEST)
    return ordered


def middle(ordered: list[float]) -> float:
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


class VisitReader:
    """Reads the visits of one point, in order."""

    def __init__(self) -> None:
        self.calls = self._deadlines_met = 0
        self._recent: deque[float] = deque(maxlen=9)  # for visits too short to stand alone
        self._gauges: deque[float] = deque(maxlen=9)
        self._long: deque[tuple[float, float]] = deque(maxlen=32)  # samples, with what they lost
        self._undisturbed: deque[float] = deque(maxlen=9)

    def read(self, visit: Samples) -> VisitReading | None:
        """None if it has no sample. Without a gauge nothing was observed, so the median stands."""
        ordered = usable(visit.seconds)
        first, lead_in = self.calls, visit.lead_in > 0
        self.calls += visit.batch * (lead_in + len(visit.seconds) + len(visit.compiled))
        if not ordered:
            return None
        intact = len(ordered) == len(visit.seconds) and visit.batch > 0
        own = self._without_others(visit, ordered) if intact else ordered
        lost = visit.batch * (sum(visit.seconds) - sum(own)) if intact and visit.lost else 0.0
        ordered = sorted(own) if lost else ordered
        if not (visit.gauge and visit.gauge > 0 and intact):
            return VisitReading(ordered, middle(ordered), middle(ordered), lost=lost)

        usual = self._usual(ordered)
        self._gauges.append(visit.gauge)
        # A short visit is judged by earlier ones, and the machine may have slowed since.
        slowed = 1.0 if len(ordered) >= OWN_USUAL else visit.gauge / min(self._gauges)
        slow_from = usual * SLOW * (slowed if slowed > SLOW else 1.0)
        slow_from = max(slow_from, usual + LEAST_EXCESS / visit.batch)
        slow, very_slow = (
            bisect.bisect(ordered, limit)
            for limit in (slow_from, max(slow_from, VERY_SLOW * usual))
        )
        quiet = sum(ordered[:slow]) / slow if slow else math.nan
        stalls = _stalls(visit, own, first, quiet if slow else usual, slow_from)
        stalls, waited = _without_waits(stalls, visit.waited)
        share = waited / max(sum(ordered) * visit.batch + visit.lead_in, waited, 1e-12)
        counted = ordered[:very_slow] or ordered
        return VisitReading(
            ordered,
            level=sum(counted) / len(counted),
            quiet_level=quiet,
            calls=self.calls - first,
            stalls=stalls,
            lost=lost,
            unexplained_wait=share if visit.crowded and share > SPOILED else 0.0,
        )

    def _without_others(self, visit: Samples, ordered: list[float]) -> list[float]:
        """No sample is corrected to less than undisturbed ones take. A call that runs to a
        deadline, as a spin or a poll does, ends on time whoever has its core meanwhile."""
        if ordered[-1] > LONG_SAMPLE:
            long = (each for each in enumerate(visit.seconds) if each[1] > LONG_SAMPLE)
            self._long.extend((time, visit.lost.get(at, 0.0)) for at, time in long)
        if not visit.lost:
            self._undisturbed.append(middle(ordered))
            return visit.seconds
        clean = sorted(time for at, time in enumerate(visit.seconds) if at not in visit.lost)
        if clean:
            self._undisturbed.append(middle(clean))
        floor, own = min(self._undisturbed, default=0.0), visit.seconds.copy()
        for at, lost in visit.lost.items():
            if 0 <= at < len(own) and lost > 0:
                own[at] = max(self._corrected(own[at], lost, floor), min(own[at], floor))
        return own

    def _corrected(self, time: float, lost: float, floor: float) -> float:
        # Time slices are all as long, so usual calls that lose one agree exactly too. Without it
        # they are nearer, as a ratio, to the usual time than to the clock's.
        if time > VERY_SLOW * floor and max(time - lost, 0.0) ** 2 < floor * time:
            return time - lost
        deadline = self._deadline(time, lost)
        if deadline and time <= deadline * (1 + EXACTLY):
            self._deadlines_met += 1
            return deadline
        if time - lost <= SLOW * floor:
            return time - lost
        if deadline is None and self._deadlines_met >= DEADLINES:
            return time - min(lost, LONG_SAMPLE)  # only by as much as it may have overrun one
        return deadline or time - lost

    def _deadline(self, time: float, lost: float) -> float | None:
        """A time that many samples took exactly, whatever they lost, and that this one may have."""
        near = sorted(each for each in self._long if time - lost < each[0] <= time * (1 + EXACTLY))
        for start in range(len(near) - 2):
            alike = near[start : bisect.bisect(near, (near[start][0] * (1 + EXACTLY), math.inf))]
            losses = [loss for _, loss in alike]
            varied = max(losses) - min(losses) > 10 * EXACTLY * time or not max(losses)
            if len(alike) >= max(DEADLINES, len(near) / 3) and varied:
                return min(time, alike[0][0])
        return None

    def _usual(self, ordered: list[float]) -> float:
        if len(ordered) >= OWN_USUAL:
            usual = ordered[int(USUAL_QUANTILE * len(ordered))]
            self._recent.extend([usual] * OWN_USUAL)
            return usual
        self._recent.extend(ordered)
        return sorted(self._recent)[int(USUAL_QUANTILE * len(self._recent))]


def _stalls(
    visit: Samples, own: list[float], first: int, usual: float, slow_from: float
) -> list[Stall]:
    batch, lead_in = visit.batch, visit.lead_in > 0
    all_very_slow = min(own) > VERY_SLOW * usual

    def stall(place: int, time: float, cause: Cause | None, compiled_before: int) -> Stall:
        return Stall(
            call=first + batch * (lead_in + place + compiled_before),
            excess=batch * (time - usual),
            usual=batch * usual,
            batch=batch,
            cause=cause,
            opens_visit=place < 0 or (place == 0 and len(own) >= OWN_USUAL),
            in_level=place >= 0 and (all_very_slow or time <= VERY_SLOW * usual),
        )

    # A slightly slow sample is in its visit's mean anyway, and is noted only if it is long.
    slow_from = max(slow_from, min(VERY_SLOW * usual, usual + NOTED / batch))
    slow = [(at, time) for at, time in enumerate(own) if time > slow_from]
    if (cold := visit.lead_in / batch - visit.lost.get(-1, 0.0)) > slow_from:
        slow.append((-1, cold))
    found = [
        stall(at, time, visit.causes.get(at), bisect.bisect(visit.compiled_before, at))
        for at, time in slow
        if at not in visit.lost or batch * (time - usual) > AFTERMATH
    ]
    compiled = enumerate(zip(visit.compiled_before, visit.compiled, strict=False))
    return found + [stall(at, time, "compile", n) for n, (at, time) in compiled if time > usual]


def _without_waits(stalls: list[Stall], waited: float) -> tuple[list[Stall], float]:
    """The stalls that a wait for a core cannot explain, and the wait that explains none. The
    worker gives a cause, if only "unknown", to a stall during which no thread waited."""
    kept = []
    for stall in sorted(stalls, key=lambda stall: stall.excess, reverse=True):
        if stall.cause is None and waited >= stall.excess / 2:
            waited = max(0.0, waited - stall.excess)
        else:
            kept.append(stall)
    return kept, waited
