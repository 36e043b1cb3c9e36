"""The one tally: each point's rows, in state that does not grow with the run."""

import math
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Literal

import numpy as np

from ..session.events import Prepared, Samples
from ..session.rows import Row, VisitReader, back_to_back_row
from ..session.spec import Number
from ..session.steps import PHASES
from ..stats.arrays import Floats
from ..stats.distribution import Distribution
from ..stats.estimate import Estimate, half_width, weighted_sum
from ..stats.lines import FitInput
from ..stats.rounds import Table, Times, in_turns, of_repetitions, one_by_one
from ..stats.stalls import Recurrence, Recurring, Stall, StallLog
from ..stats.trend import CallTrend
from .series import Point

MOST_ROUNDS = 400  # past this many, neighbouring rounds are merged, which bounds an update's cost
ENOUGH_UNMARKED = 3  # rounds, from which marked visits are left out
MATERIAL = 0.05  # of a call: the default precision, so a smaller recurring cost changes no answer

Size = Number | None
RoundKey = tuple[int, int, bool]  # process, round, and whether the visit is marked
# How the rows were measured: sizes in turns, each size by itself, or by another tool.
Design = Literal["turns", "steps", "repetitions"]
CALLS, PACE, SECONDS = 0, 1, 2  # the places in a cell; a step's phases follow


class PointTally:
    def __init__(self) -> None:
        self.distribution, self.trend = Distribution(), CallTrend()
        self.stalls, self.stalls_alone = StallLog(), StallLog()
        self.level = 0.0  # the usual call of the latest visit
        self.calls = 0  # that were timed
        self.seconds = self.lost = 0.0  # by the clock, and the part that went to other processes
        self.visits = self.held_up = 0  # all, and those with a wait that could not be taken out
        self.rounds = self.unmarked_rounds = 0
        self.throttled = 0  # samples
        self.waits: deque[float] = deque(maxlen=9)  # the shares of the latest visits held up
        self.paging: deque[float] = deque(maxlen=100)  # of the latest visits
        self.stride = 1  # rounds in a cell
        self.cells: dict[RoundKey, list[float]] = {}
        self._last: RoundKey | None = None

    def add(self, row: Row) -> None:
        key, mean = (row.process, row.round, row.marked), row.seconds / row.calls
        self.rounds += self._last is None or self._last[:2] != key[:2]
        self.unmarked_rounds += self._last != key and not row.marked
        self._last, self.level = key, row.pace or mean
        self.visits, self.calls = self.visits + 1, self.calls + row.calls
        self.seconds, self.lost = self.seconds + row.seconds + row.lost, self.lost + row.lost
        self.throttled += row.samples * row.throttled
        self.distribution.add(row.times, row.samples, row.extremes)
        self.paging.append(row.paging)
        if row.held_up:
            self.held_up += 1
            self.waits.append(row.held_up)
        self._put(key, [row.calls, row.pace or math.nan, row.seconds, *row.phases])
        if len(self.cells) > MOST_ROUNDS + row.process:
            cells, self.cells, self.stride = self.cells, {}, 2 * self.stride
            for each, cell in cells.items():
                self._put(each, cell)
        if row.searched:
            first, last = self.stalls.calls, self.stalls.calls + row.searched
            stalls = [replace(one, call=first + one.call, visit=key) for one in row.stalls]
            for log in (self.stalls, self.stalls_alone)[: 1 + row.alone]:
                log.add(stalls, row.searched, last, self.level)
            if not row.marked:
                self.trend.add(last, row.searched, self.level, row.gauge, row.grew)

    def _put(self, key: RoundKey, cell: list[float]) -> None:
        key = _merged(key, self.stride)
        if old := self.cells.get(key):
            pace = float(np.fmin(old[PACE], cell[PACE]))
            cell = [a + b for a, b in zip(old, cell, strict=True)]
            cell[PACE] = pace
        self.cells[key] = cell

    @property
    def contended(self) -> bool:
        """Whether its time rests on visits that other processes held up."""
        return bool(self.held_up) and self.visits - self.held_up < ENOUGH_UNMARKED

    @property
    def unsettled(self) -> float:
        """The seconds by which a call's page faults have come and gone. They depend on the state
        of the allocator, which can stay at either end for the life of another process."""
        ordered = sorted(self.paging)
        odd = 1 + len(ordered) // 20  # visits at each end, such as one in which the heap grew
        if len(ordered) <= 4 * odd or len({process for process, _, _ in self.cells}) > 2:
            return 0.0  # three processes show it themselves
        return ordered[-1 - odd] - ordered[odd]

    def recurrence(self) -> Recurrence:
        """Other set-ups change how often a collector or a timer fires, so a run alone counts."""
        alone, overall = self.stalls_alone.recurrence(), self.stalls.recurrence()
        if not alone.costs:
            return overall
        if overall.costs and alone.costs[0].cause != "gc":
            gap = weighted_sum([(1, alone.costs[0].per_call), (-1, overall.costs[0].per_call)])
            if abs(gap.value) < (half_width(gap) or 0.0):
                return overall  # which rests on more calls
        least = min(each.seconds.value for each in alone.costs) / 2
        stalls = tuple(each for each in self.stalls.stalls() if each.excess >= least)
        return Recurrence(alone.costs, alone.costs, stalls)

    def column(self, without: Sequence[Stall]) -> tuple[list[RoundKey], Floats]:
        """The cells that count, less these stalls. Marked ones count until there are others."""
        use_marked = self.unmarked_rounds < ENOUGH_UNMARKED
        cells = {key: cell for key, cell in self.cells.items() if use_marked or not key[2]}
        for stall in without:
            if stall.timed and (cell := cells.get(key := _merged(stall.visit, self.stride))):
                less = zip(cell[SECONDS:], (stall.excess, *stall.phases), strict=True)
                cells[key] = [*cell[:SECONDS], *(max(0.0, a - b) for a, b in less)]
        return list(cells), np.array(list(cells.values()))


def _merged(key: RoundKey, stride: int) -> RoundKey:
    return key if stride == 1 else (key[0], key[1] - key[1] % stride, key[2])


@dataclass(frozen=True)
class Column:
    """One point's cells, with what stalls make of them."""

    keys: list[RoundKey]
    cells: Floats
    recurrence: Recurrence
    below: float  # how far the time may be too long or too short, for reasons that no round shows
    above: float
    unnamed: float  # what long stalls add to a call, if they are too few to be a known cost


def table_of(columns: Sequence[Column], stride: int) -> Table:
    keys = [[(process, round_ // stride) for process, round_, _ in each.keys] for each in columns]
    rows = {key: at for at, key in enumerate(sorted(set().union(*keys)))}
    calls, seconds = np.zeros((2, len(rows), len(columns)))
    paces = np.full(calls.shape, np.nan)
    for at, (own, column) in enumerate(zip(keys, columns, strict=True)):
        places = np.array([rows[key] for key in own], dtype=np.intp)
        calls[:, at] = np.bincount(places, column.cells[:, CALLS], len(rows))
        seconds[:, at] = np.bincount(places, column.cells[:, SECONDS], len(rows))
        np.fmin.at(paces[:, at], places, column.cells[:, PACE])
    processes = np.array([process for process, _ in rows], dtype=float)
    return Table(calls, seconds / np.maximum(calls, 1), paces, processes)


@dataclass(frozen=True)
class Estimated:
    """The times of all the points of a series."""

    times: Times
    places: dict[Size, int]  # each size's column
    columns: list[Column]
    costs: list[Estimate]


class SeriesTally:
    def __init__(self, points: Mapping[Size, PointTally] | None = None) -> None:
        """With `points`, it is of a script's steps, which were tallied as they came."""
        self.points: defaultdict[Size, PointTally] = defaultdict(PointTally, points or {})
        self.design: Design = "repetitions" if points is None else "steps"
        self._readers: defaultdict[Size, VisitReader] = defaultdict(VisitReader)
        self._first_at: float | None = None
        self._queued: SeriesTally | None = None  # of the runs back to back
        self._estimated: Estimated | None = None
        self.fitted: FitInput | None = None  # what the latest fit saw, if that was every point

    def add(self, event: Samples | Prepared) -> None:
        if isinstance(event, Prepared):
            point = self.points[event.size]
            point.trend.restart(point.stalls.calls)
        elif row := self._readers[event.size].row(event):
            self._add(event, row)
            if queued := back_to_back_row(event, row):
                self._queued = self._queued or SeriesTally()
                self._queued._add(event, queued)

    def _add(self, event: Samples, row: Row) -> None:
        self.points[event.size].add(row)
        self._estimated = self.fitted = None
        if self._first_at is None:
            self._first_at = event.at
        elif event.at != self._first_at:  # the rows of a file all come at once
            self.design = "turns"

    @property
    def stride(self) -> int:
        return max((point.stride for point in self.points.values()), default=1)

    def starting(self, rounds: int) -> bool:
        """Whether its sizes are taking turns, and none has had this many yet."""
        return self.design == "turns" and all(one.rounds < rounds for one in self.points.values())

    def estimated(self) -> Estimated | None:
        if self._estimated is None and (columns := self._columns()):
            own = list(columns.values())
            estimator = {"turns": in_turns, "steps": one_by_one, "repetitions": of_repetitions}
            # Only sizes that took turns share their rounds, and so must be merged alike.
            times = estimator[self.design](
                table_of(own, self.stride if self.design == "turns" else 1)
            )
            times = times.doubted(*np.array([(each.below, each.above) for each in own]).T)
            places = {size: at for at, size in enumerate(columns)}
            self._estimated = Estimated(times, places, own, times.estimates())
        return self._estimated

    def column(self, size: Size) -> Column | None:
        found = self.estimated()
        return found.columns[found.places[size]] if found and size in found.places else None

    def recurring(self, size: Size) -> tuple[Recurring, ...]:
        column = self.column(size)
        return column.recurrence.costs if column else ()

    def _columns(self) -> dict[Size, Column]:
        points = {size: point for size, point in self.points.items() if point.cells}
        found = {size: point.recurrence() for size, point in points.items()}
        shown = {
            size: cost
            for size, each in found.items()
            for cost in each.costs[:1]
            if size and cost.per_call.value > MATERIAL * points[size].level
        }
        for size, point in points.items():
            if self.design == "steps":  # every step was timed, so their mean is exact
                found[size] = Recurrence(found[size].costs)
            elif size and size not in shown and shown and point.stalls.calls:
                nearest = min(shown, key=lambda other: abs(math.log(other / size)))
                found[size] = point.stalls.borrowing(shown[nearest]) or found[size]
        return {size: self._column(point, found[size]) for size, point in points.items()}

    def _column(self, point: PointTally, recurrence: Recurrence) -> Column:
        """A few visits hold a cycle's stall too often or too seldom, so each gets its share."""
        one_offs = [each for each in point.stalls.one_offs() if each not in recurrence.stalls]
        keys, cells = point.column([*recurrence.stalls, *one_offs])
        cycles = weighted_sum((1.0, each.per_call) for each in recurrence.cycles)
        cells[:, SECONDS] += cycles.value * cells[:, CALLS]
        doubt = half_width(cycles) or 0.0
        # A wait that could not be taken out can only have lengthened the calls.
        mean = cells[:, SECONDS].sum() / cells[:, CALLS].sum()
        waited = mean * median(point.waits) if point.contended else 0.0
        # Visits make too few calls to show that a one-off does not recur. A job has shown it.
        rare = sum(each.excess for each in one_offs) / point.calls * (self.design != "steps")
        below, above = math.hypot(doubt, waited), math.hypot(doubt, rare)
        unnamed = 0.0 if recurrence.costs else point.stalls.long_per_call()
        return Column(keys, cells, recurrence, below, above, unnamed)

    def point(self, size: Size, work: float | None) -> Point:
        """A point's estimate draws on its whole series, so it moves as the others gain samples."""
        found, column = self.estimated(), self.column(size)
        if found is None or column is None:
            return Point(size, work)
        tally, cost = self.points[size], found.costs[found.places[size]]
        spread, costs = tally.distribution.spread(), column.recurrence.costs
        if spread and spread.max - spread.min < 2e-9 and self.design == "steps":
            cost = Estimate(cost.value)  # queued steps that were awaited together share one time
        elif spread and cost.value < spread.min and cost.high is not None:
            # Allowing for slow rounds can move an estimate to a time that no call ever took.
            cost = Estimate(spread.min, cost.low, max(cost.high, spread.min))
        return Point(
            size,
            work,
            samples=tally.distribution.count,
            rounds=tally.rounds,
            cost=cost,
            spread=spread,
            batched=tally.calls > tally.distribution.count,
            marked=tally.throttled,
            calls=tally.stalls.calls,
            recurring=tuple(one for one in costs if one.per_call.value >= MATERIAL * cost.value),
            accumulation=tally.trend.accumulation(),
            back_to_back=self._back_to_back(size, column.recurrence),
            contended=tally.contended,
            phases=_phases(column, bounded=cost.low is not None),
        )

    def _back_to_back(self, size: Size, recurrence: Recurrence) -> Estimate | None:
        found = self._queued.point(size, None) if self._queued else None
        if self._queued is None or found is None or found.cost is None:
            return None
        if found.cost.low is None and self.points[size].visits >= ENOUGH_UNMARKED:
            return None  # other processes spoiled all runs but one, which cannot stand for them
        # A cost that is too rare for these short runs to show is known from the other calls.
        run = self._queued.points[size].calls / found.samples
        unseen = [(1.0, each.per_call) for each in recurrence.costs if each.every > 2 * run]
        return weighted_sum([(1.0, found.cost), *unseen])


def _phases(column: Column, bounded: bool) -> dict[str, Estimate]:
    if column.cells.shape[1] <= SECONDS + 1:
        return {}
    calls = column.cells[:, CALLS : CALLS + 1].repeat(len(PHASES), axis=1)
    means = column.cells[:, SECONDS + 1 :] / calls
    found = one_by_one(Table(calls, means, means * np.nan, np.zeros(len(calls)))).estimates()
    return {
        name: e if bounded else Estimate(e.value) for name, e in zip(PHASES, found, strict=True)
    }


class Tallies(dict[int, SeriesTally]):
    """By series."""

    def __missing__(self, series: int) -> SeriesTally:
        return self.setdefault(series, SeriesTally())

    def add(self, event: Samples | Prepared) -> None:
        self[event.series].add(event)
