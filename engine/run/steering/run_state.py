"""What a run has measured so far, what it still owes, and how much time it has."""

from collections.abc import Sequence

from ...analysis.tally import Tallies
from ...session.events import AtPoint, Failed, Progress, Samples, Session, Traced, Window
from ...session.spec import Number
from ...stats.trend import CONFIRM
from .effort import DEFAULT_TIMEOUT, PROCESS_ROUNDS, RETRIES, VISIT, effort_of
from .series_state import SeriesState

CALLS_IN_LIMIT = 12  # a range stops growing at a call so long that fewer fit in its share of time
SMALL_PART = 0.1  # of a budget's total: a smaller part may be off by as much time as one this large


class RunState:
    """Reads the session's events, so a resumed run starts from all that was measured."""

    def __init__(self, session: Session, indices: Sequence[int]) -> None:
        study, tallies = session.study, Tallies()
        self.options, self.effort = session.spec.options, effort_of(session.spec.options)
        # The user has set a precision or a time limit, so narrowing is not given up early.
        self.insists = self.options.precision is not None or self.options.max_time is not None
        self.series_states = (
            [SeriesState(index, study.series[index], tallies[index]) for index in indices]
            if study
            else []
        )
        for series in self.series_states:
            series.include(self.options.at or 0)
        self.rounds: dict[int, set[int]] = {}  # by process
        self._budgets = study.budgets if study else ()
        self._by_index = {series.index: series for series in self.series_states}
        self._events, self._cursor, self._last_at, self._elapsed = session.events, 0, 0.0, 0.0
        self._paused = False
        self.catch_up(0.0)

    def catch_up(self, elapsed: float) -> None:
        events = self._events[self._cursor :]
        self._cursor, self._elapsed = self._cursor + len(events), elapsed
        for event in events:
            if isinstance(event, AtPoint) and (series := self._by_index.get(event.series)):
                series.record(event, event.at - self._last_at)
                if isinstance(event, Samples):
                    self.rounds.setdefault(event.process, set()).add(event.round)
            # A pause or a trace is no part of the next visit.
            if isinstance(event, Samples | Failed | Traced | Window):
                self._last_at = event.at
            elif isinstance(event, Progress):
                self._last_at = event.at if self._paused else self._last_at
                self._paused = event.paused
        points = [point for series in self.series_states for point in series.points.values()]
        self.spent = sum(point.spent for point in points)
        self.round_cost = sum(p.cost(VISIT) for t in self.series_states for p in t.live().values())
        self._reloading = sum(point.reload for point in points)

    def series(self, index: int) -> SeriesState:
        return self._by_index[index]

    def owed(self, series: SeriesState, size: Number | None) -> int:
        """The rounds that a point lacks before its interval can be believed."""
        spent, tally = series.points[size].spent, series.tally.points[size]
        least = min(count for count, seconds in self.effort.enough if spent >= seconds)
        if tally.trend.suspected():
            return max(1, CONFIRM - tally.rounds) * (tally.rounds < RETRIES * CONFIRM / 2)
        if tally.held_up >= least and not tally.unmarked_rounds:
            return 0  # the node has been busy throughout, so further visits would be held up too
        return max(0, min(least - tally.unmarked_rounds, RETRIES * least - tally.rounds))

    def laxer(self, series: SeriesState) -> float:
        """By what factor a series may miss the precision, for being a small part of a budget."""
        shares = []
        for budget in self._budgets:
            if budget.total == series.index:
                return 1.0
            total = self._by_index.get(budget.total)
            count = sum(
                abs(t.count) for t in budget.parts + budget.memos if t.series == series.index
            )
            for size, whole in total.live().items() if total and count else ():
                part = series.points.get(size) or series.points.get(None)
                if part and part.call and whole.call:
                    shares.append(count * part.call / whole.call)
        return max(1.0, SMALL_PART / max(shares, default=SMALL_PART))

    @property
    def limit(self) -> float:
        if self.options.max_time is not None:
            return self.options.max_time
        effort = self.effort
        rounds = max(effort.full_rounds, (PROCESS_ROUNDS + 1) * self.options.processes)
        wanted = max(effort.per_series * len(self.series_states), rounds * self.round_cost)
        return min(max(effort.base, wanted), effort.longest)

    @property
    def used(self) -> float:
        """Of the limit. The default one does not count a point's first set-up, however slow."""
        return self.spent + self._reloading if self.options.max_time is None else self._elapsed

    @property
    def left(self) -> float:
        return self.limit - self.used

    def call_ceiling(self) -> float:
        """The longest call that a range may grow to."""
        limit = self.effort.longest if self.options.max_time is None else self.options.max_time
        ranges = sum(series.spec.size_range is not None for series in self.series_states)
        # Half the timeout, since a first call is slower and the guess may be low.
        return min((self.options.timeout or DEFAULT_TIMEOUT) / 2, limit / CALLS_IN_LIMIT / ranges)
