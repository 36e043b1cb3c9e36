"""Running summaries of every point's samples, whose cost does not grow with the run."""

import math
from collections import defaultdict, deque
from dataclasses import dataclass, field, replace
from statistics import median

import numpy as np

from ...probe.worker.protocol import BackToBack
from ...session.events import Prepared, Samples
from ...session.spec import Number
from ...stats.estimate import Estimate, weighted_sum
from ..series import Point, Spread
from .accumulation import CallTrend
from .distribution import Distribution
from .panel import Panel
from .recurrence import Recurrence, StallLog, borrowed
from .rounds import ENOUGH_UNMARKED, RoundTable
from .speeds import RunSpeed
from .visits import VisitReader, VisitReading

BRACKETING_ROUNDS = 6  # so many lie on both sides of their median 97% of the time
MATERIAL = 0.05  # of a call: the default precision, so a smaller recurring cost changes no answer


@dataclass
class PointTally:
    reader: VisitReader = field(default_factory=VisitReader)
    distribution: Distribution = field(default_factory=Distribution)
    stalls: StallLog = field(default_factory=StallLog)
    stalls_alone: StallLog = field(default_factory=StallLog)
    trend: CallTrend = field(default_factory=CallTrend)
    level: float = 0.0  # of the latest visit
    marked: int = 0  # samples
    seconds: float = 0.0  # in timed calls, by the clock
    lost: float = 0.0  # the part of that which went to other processes
    visits: int = 0
    spoiled: int = 0  # visits with a wait for a core that could not be taken out
    waits: deque[float] = field(default_factory=lambda: deque(maxlen=9))  # their shares

    def add(self, event: Samples) -> VisitReading | None:
        if (reading := self.reader.read(event)) is None:
            return None
        self.distribution.add(reading.times)
        self.level, self.visits = reading.level, self.visits + 1
        self.marked += len(reading.times) * bool(event.marks)
        self.seconds += sum(reading.times) * event.batch + reading.lost
        self.lost += reading.lost
        if reading.unexplained_wait:
            self.spoiled += 1
            self.waits.append(reading.unexplained_wait)
        if event.gauge and reading.calls:
            last = self.reader.calls
            for log in (self.stalls, self.stalls_alone)[: 1 + event.alone]:
                log.add(reading.stalls, reading.calls, last, reading.level)
            if not event.marks and not reading.unexplained_wait:
                self.trend.add(last - reading.calls / 2, reading.level, event.gauge, event.grew)
        return reading

    @property
    def contended(self) -> bool:
        """Whether its time rests on visits that other processes spoiled."""
        return bool(self.spoiled) and self.visits - self.spoiled < ENOUGH_UNMARKED

    def recurrence(self) -> Recurrence:
        """Other set-ups change how often a collector fires, so a run alone counts first."""
        alone, overall = self.stalls_alone.recurrence(), self.stalls.recurrence()
        if not any(each.distinct for each in alone.costs):
            return overall
        agree = abs(alone.per_call - overall.per_call) < alone.width
        if agree and overall.costs and alone.costs[0].cause != "gc":
            return overall  # which rests on more calls
        return replace(alone, in_levels=alone.in_levels or overall.in_levels)


class SeriesTally:
    def __init__(self, speed: RunSpeed) -> None:
        self.table = RoundTable()
        self.points: defaultdict[Number | None, PointTally] = defaultdict(PointTally)
        self._speed = speed
        self._queued: SeriesTally | None = None  # of the runs back to back, each as one sample
        self._found: tuple[float | None, Panel | None, dict[Number | None, Recurrence]] | None = (
            None
        )

    def add(self, event: Samples | Prepared) -> None:
        point = self.points[event.size]
        if isinstance(event, Prepared):
            point.trend.restart(point.reader.calls)
        elif reading := point.add(event):
            self.table.add(event, reading)
            self._found = None
            if event.gauge and 0 < event.gauge < math.inf:
                self._speed.add(event.gauge)
            # No wait for a core can be taken out of a run of queued calls.
            if (run := event.back_to_back) and reading.lost < MATERIAL * sum(
                event.seconds
            ) * event.batch:
                self._queued = self._queued or SeriesTally(self._speed)
                self._queued._add_run(event, run, reading.unexplained_wait)

    def _add_run(self, visit: Samples, run: BackToBack, wait: float) -> None:
        kept = ("series", "size", "at", "round", "process", "marks", "gauge", "crowded")
        fields = {name: getattr(visit, name) for name in kept}
        event = Samples(
            seconds=[run.seconds], batch=run.calls, waited=wait * run.seconds * run.calls, **fields
        )
        if reading := self.points[event.size].add(event):
            self.table.add(event, reading)
            self._found = None

    def _back_to_back(self, size: Number | None, recurrence: Recurrence) -> Estimate | None:
        found = self._queued.point(size, None) if self._queued else None
        if found is None or found.cost is None:
            return None
        if found.cost.low is None and self.points[size].visits >= ENOUGH_UNMARKED:
            return None  # other processes spoiled all runs but one, which cannot stand for them
        # A cost that is too rare for these short runs to show is known from the other calls.
        run = found.calls / max(found.samples, 1)
        unseen = [each for each in recurrence.costs if each.distinct and each.every > 2 * run]
        extra = [] if found.recurring else [(1.0, each.per_call) for each in unseen]
        return weighted_sum([(1.0, found.cost), *extra])

    def panel(self) -> Panel | None:
        return self._estimates()[0]

    def recurrences(self) -> dict[Number | None, Recurrence]:
        return self._estimates()[1]

    def _estimates(self) -> tuple[Panel | None, dict[Number | None, Recurrence]]:
        if self._found is None or self._found[0] != self._speed.gauge:
            found = self._recurrences()
            quiet = [size for size, each in found.items() if each.in_levels]
            if panel := self.table.panel(self._speed.gauge, quiet):
                extra = np.array([found[size].per_call for size in panel.columns])
                widths = np.array([found[size].width for size in panel.columns])
                points = (self.points[size] for size in panel.columns)
                waits = np.array([median(each.waits) if each.contended else 0 for each in points])
                if extra.any() or widths.any() or waits.any():
                    # As a logarithm, this reaches down to the time without the wait.
                    delays = panel.costs * waits / np.maximum(1 - waits, 0.1)
                    panel = panel.plus(extra, np.hypot(widths, delays))
            self._found = self._speed.gauge, panel, found
        return self._found[1:]

    def _recurrences(self) -> dict[Number | None, Recurrence]:
        found = {size: point.recurrence() for size, point in self.points.items()}
        shown = {
            size: cost
            for size, each in found.items()
            for cost in each.costs[:1]
            if size and cost.distinct and cost.per_call.value > MATERIAL * self.points[size].level
        }
        for size, point in self.points.items():
            if size and size not in shown and shown and point.stalls.calls:
                nearest = min(shown, key=lambda other: abs(math.log(other / size)))
                found[size] = borrowed(point.stalls, shown[nearest]) or found[size]
        return found

    def point(self, size: Number | None, work: float | None) -> Point:
        """A point's estimate draws on its whole series, so it moves as the others gain samples."""
        tally, panel = self.points.get(size), self.panel()
        if tally is None or panel is None or size not in panel.columns:
            return Point(size, work)
        spread, rounds = tally.distribution.spread(), self.table.rounds(size)
        cost, recurrence = panel.estimate(size), self.recurrences()[size]
        if tally.contended and cost.high is not None:  # a wait can only have lengthened it
            own = panel.replicates.point_widths()[panel.columns[size]]
            cost = replace(cost, high=min(cost.high, cost.value * math.exp(own) + recurrence.width))
        plain = not (recurrence.costs or panel.loose[panel.columns[size]])
        return Point(
            size,
            work,
            samples=tally.distribution.count,
            rounds=rounds,
            cost=_among_samples(cost, spread, rounds) if plain else cost,
            spread=spread,
            marked=tally.marked,
            calls=tally.stalls.calls,
            recurring=tuple(
                each
                for each in recurrence.costs
                if each.distinct and each.per_call.value >= MATERIAL * cost.value
            ),
            accumulation=tally.trend.accumulation(),
            back_to_back=self._back_to_back(size, recurrence),
            contended=tally.contended,
        )


class Tallies(dict[int, SeriesTally]):
    """By series."""

    def __init__(self) -> None:
        self.speed = RunSpeed()

    def __missing__(self, series: int) -> SeriesTally:
        return self.setdefault(series, SeriesTally(self.speed))

    def add(self, event: Samples | Prepared) -> None:
        self[event.series].add(event)


def _among_samples(estimate: Estimate, spread: Spread, rounds: int) -> Estimate:
    """Allowing for slow rounds can move an estimate to a time that no call ever took."""
    value = min(max(estimate.value, spread.min), spread.max)
    if estimate.low is None or estimate.high is None:
        return Estimate(value)
    if value == estimate.value and rounds >= BRACKETING_ROUNDS:
        return Estimate(value, max(estimate.low, spread.min), min(estimate.high, spread.max))
    return Estimate(value, min(estimate.low, value), max(estimate.high, value))
