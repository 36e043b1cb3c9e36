"""The one kind of observation: in this process and round, so many calls took so many seconds.

A visit of a sweep, a turn of `ab`, a repetition in another tool's file and a stretch of a watched
script's steps all become rows here. Time that went to other processes is taken out on the way.
"""

import bisect
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from ..stats.stalls import Stall
from .events import Samples, Steps
from .steps import NO_TIME

LONGEST = 1e30  # seconds; anything longer is damage, and its square could overflow
USUAL_QUANTILE = 0.4  # under a half, since every second call may be a slow one
OWN_USUAL = 5  # samples, from which a visit needs no earlier ones to tell its stalls
SLOW = 1.25  # times the usual sample, from which one may be a stall
LEAST_EXCESS = 1e-5  # seconds; an interrupt can cost this much
NOTED = 2e-4  # seconds of excess, from which a sample is a stall even if it has not doubled
AFTERMATH = 5e-4  # seconds that a sample may spend refilling caches after it lost its core
BURSTS = 0.02  # of a step, waiting for data
HELD_UP = 0.1  # of a visit's time, waiting for a core where that could not be taken out


@dataclass(frozen=True)
class Row:
    process: int
    round: int
    calls: int
    seconds: float
    samples: int
    times: Sequence[float]  # per call: of all its samples, or of a random few
    extremes: Sequence[float] = ()  # the least and the most, where `times` is not all
    pace: float | None = None  # its usual call, which shows how fast the machine was
    phases: Sequence[float] = ()  # of steps, which add up to `seconds`
    searched: int = 0  # calls among which stalls were sought, untimed ones included
    stalls: Sequence[Stall] = ()  # their calls are counted from the row's first
    lost: float = 0.0  # seconds that went to other processes, and were taken out
    held_up: float = 0.0  # the share that may have, and could not be; 0 unless it matters
    throttled: bool = False  # or its GPU was shared
    alone: bool = False  # no other point's set-up was alive
    gauge: float | None = None  # the time of a fixed loop
    grew: int = 0  # bytes by which the memory in use passed its earlier peak
    paging: float = 0.0  # the seconds of a call that went to page faults

    @property
    def marked(self) -> bool:
        return self.throttled or bool(self.held_up)


def usable(seconds: list[float]) -> list[float]:
    """The samples that are times, in ascending order."""
    ordered = sorted(seconds)
    if ordered and not (ordered[0] >= 0 and sum(ordered) < LONGEST):
        return sorted(value for value in seconds if 0 <= value < LONGEST)
    return ordered


class VisitReader:
    """Reads the visits of one point, in order. One of few samples is judged by the earlier ones."""

    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=9)
        self._undisturbed: deque[float] = deque(maxlen=9)

    def row(self, visit: Samples) -> Row | None:
        """None if it has no sample."""
        if not (ordered := usable(visit.seconds)):
            return None
        intact, batch = len(ordered) == len(visit.seconds), max(visit.batch, 1)
        own = self._without_others(visit, ordered) if intact else ordered
        lost = batch * (sum(ordered) - sum(own)) if intact and visit.lost else 0.0
        ordered = sorted(own) if lost else ordered
        calls, seconds, pace = batch * len(own), batch * sum(own), median(ordered)
        common = visit.process, visit.round, calls
        if not (intact and visit.gauge and 0 < visit.gauge < math.inf):
            # No worker watched these samples, so nothing says whose a slow one is.
            marks = bool(visit.marks)
            return Row(*common, pace * calls, len(own), own, pace=pace, lost=lost, throttled=marks)

        pace = ordered[int(USUAL_QUANTILE * (len(own) - 1))]
        stalls = _stalls(visit, own, self._usual(ordered, pace), ordered[-1])
        stalls, explained, waited = _without_waits(stalls, visit.waited)
        share = waited / max(seconds + visit.lead_in, waited, 1e-12)
        return Row(
            *common,
            seconds - explained,
            len(own),
            own,
            pace=pace if len(own) > 1 else None,
            searched=calls + batch * ((visit.lead_in > 0) + len(visit.compiled)),
            stalls=stalls,
            lost=lost + explained * visit.crowded,
            held_up=share if visit.crowded and share > HELD_UP else 0.0,
            throttled=bool(visit.marks),
            alone=visit.alone,
            gauge=visit.gauge,
            grew=visit.grew,
            paging=visit.paging * seconds / calls if 0 < visit.paging <= 1 else 0.0,
        )

    def _without_others(self, visit: Samples, ordered: list[float]) -> list[float]:
        """No sample is corrected to less than the undisturbed ones take."""
        if visit.lost:
            ordered = sorted(time for at, time in enumerate(visit.seconds) if at not in visit.lost)
        if ordered:
            self._undisturbed.append(median(ordered))
        if not visit.lost:
            return visit.seconds
        floor, own = min(self._undisturbed, default=0.0), visit.seconds.copy()
        for at, lost in visit.lost.items():
            if 0 <= at < len(own) and lost > 0:
                own[at] = max(own[at] - lost, min(own[at], floor))
        return own

    def _usual(self, ordered: list[float], pace: float) -> float:
        if len(ordered) >= OWN_USUAL:
            self._recent.extend([pace] * OWN_USUAL)
            return pace
        self._recent.extend(ordered)
        return sorted(self._recent)[int(USUAL_QUANTILE * len(self._recent))]


def _stalls(visit: Samples, own: list[float], usual: float, slowest: float) -> list[Stall]:
    batch, lead_in = max(visit.batch, 1), visit.lead_in > 0
    least = max((SLOW - 1) * usual, LEAST_EXCESS / batch, min(usual, NOTED / batch))

    def stall(place: int, time: float, cause: str | None, compiled_before: int) -> Stall:
        return Stall(
            call=batch * (lead_in + place + compiled_before),
            excess=batch * (time - usual),
            usual=batch * usual,
            batch=batch,
            cause=cause,
            opens_visit=place < 0 or (place == 0 and len(own) >= OWN_USUAL),
            timed=place >= 0 and cause != "compile",
        )

    slow = []
    if slowest - usual > least:
        slow = [(at, time) for at, time in enumerate(own) if time - usual > least]
    if (cold := visit.lead_in / batch - visit.lost.get(-1, 0.0)) - usual > least:
        slow.append((-1, cold))
    found = [
        stall(at, time, visit.causes.get(at), bisect.bisect(visit.compiled_before, at))
        for at, time in slow
        if at not in visit.lost or batch * (time - usual) > AFTERMATH
    ]
    compiled = enumerate(zip(visit.compiled_before, visit.compiled, strict=False))
    return found + [stall(at, time, "compile", n) for n, (at, time) in compiled if time > usual]


def _without_waits(stalls: list[Stall], waited: float) -> tuple[list[Stall], float, float]:
    """The stalls that a thread's wait for a core cannot explain, the timed seconds in those that it
    can, and the rest of the wait. The worker gives a cause, if only "unknown", to each stall during
    which no thread waited."""
    kept, explained = [], 0.0
    for stall in sorted(stalls, key=lambda stall: stall.excess, reverse=True):
        if stall.cause is None and waited >= stall.excess / 2:
            waited = max(0.0, waited - stall.excess)
            explained += stall.excess * stall.timed
        else:
            kept.append(stall)
    return kept, explained, waited


def back_to_back_row(visit: Samples, waited: Row) -> Row | None:
    """The run of queued calls that followed a visit. No wait for a core can be taken out of it, so
    it is dropped if the visit had one."""
    run = visit.back_to_back
    if not (run and usable([run.seconds])) or waited.lost > HELD_UP / 2 * waited.seconds:
        return None
    row = Row(visit.process, visit.round, run.calls, run.seconds * run.calls, 1, [run.seconds])
    return replace(row, pace=run.seconds, held_up=waited.held_up, throttled=waited.throttled)


def turn_row(event: Steps, process: int) -> Row | None:
    """The steady steps of one turn. An epoch's start is too rare for a turn to show its share."""
    row = None if event.round is None else step_row(event, event.round)
    if row is None:
        return None
    restart = min(event.within.get("restart", 0.0), row.phases[0])
    # A loader's workers deliver in bursts, so the usual step does not have its share of the waits.
    in_bursts = row.phases[0] - restart > BURSTS * row.seconds
    return replace(
        row,
        process=process,
        seconds=row.seconds - restart,
        phases=[row.phases[0] - restart, *row.phases[1:]],
        pace=None if in_bursts or row.calls < 3 or not row.times else median(row.times),
    )


def without_stalls(row: Row, least: float) -> Row:
    """Of steps, less those that have doubled one or are this long. It is then searched no more."""
    gone = [one for one in row.stalls if one.excess >= min(least, one.usual)]
    excess = [sum(each) for each in zip(NO_TIME, *(one.phases for one in gone), strict=True)]
    phases = [max(0.0, a - b) for a, b in zip(row.phases, excess, strict=True)]
    return replace(row, seconds=sum(phases), phases=phases, stalls=(), searched=0)


def step_row(event: Steps, round_: int, band: int | None = None) -> Row | None:
    """The steady steps of an event, or those whose batches were in one band of sizes."""
    groups = [each for each in event.groups if band in (None, each.band)]
    if not (count := sum(each.count for each in groups)):
        return None
    phases = [sum(each) for each in zip(NO_TIME, *(one.seconds for one in groups), strict=True)]
    times = [time for each in groups for time in each.some]
    # A wait for data is no stall, since a loader's workers deliver in bursts.
    stalls = [
        Stall(one.place, sum(one.excess), one.usual, cause=one.cause, phases=one.excess)
        for one in event.slow
        if band in (None, one.band) and max(0.0, 2 * one.excess[0]) < sum(one.excess)
    ]
    return Row(
        process=0,
        round=round_,
        calls=count,
        seconds=sum(phases),
        samples=count,
        times=times,
        extremes=[*times, *(time for each in groups for time in each.extremes or ())],
        phases=phases,
        searched=event.searched or (count if event.round is None or band else event.count),
        stalls=stalls,
        gauge=(event.use.gauge or 1.0) if event.use else None,
    )
