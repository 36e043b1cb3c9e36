"""The policy for sizes: which to measure next, until the fit is precise.

A first pass measures every size once, smallest first. Later rounds are shuffled, and favour the
points that narrow the answer most per second. Ranges gain sizes near cliffs, and a last unseen one.
A large grid of several axes is measured only in part, if its surface holds.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from ...session.events import Session
from ...session.spec import Number
from .allocation import allocate
from .effort import DEFAULT_PRECISION, FIRST_VISIT, HOPELESS, PATIENCE, PROCESS_ROUNDS, VISIT
from .ending import reason
from .long_runs import runs_alone, seconds_of_calls_wanted
from .needs import Needs, assess
from .plan import Key, Round, Stop, Visit
from .ranges import choose_holdout, expected_call, next_rung, towards_cliffs
from .run_state import RunState
from .series_state import SeriesState
from .sparse import sparse_grids

STEADY_ROUNDS = 30  # after these, visits lengthen in step, which keeps a long run's file small
SHORT_ROUNDS = 2  # before any visit is lengthened for its calls, so that a fit shows early
LONGEST_VISIT = 0.5  # seconds, to which one is lengthened at most
# The worker idles during a fit, and each look at the intervals is a chance to stop on luck.
REVIEW_SHARE = 0.15  # of the time so far, between fits
REVIEW_GAP = 0.12  # seconds per series, at the least
STEER_ROUNDS = 3  # that every point needs before the fit may choose sizes
FINISHED_RATE = 1 / 3  # of rounds: a finished series stays in view of the machine's changes
HOLDOUT_FROM = 0.8  # of the time limit
CALLS_TO_PREPARE = 3  # a first visit makes the first call, a warm-up call and a timed one
UNASSESSED = Needs()


class SizePolicy:
    def __init__(self, session: Session, indices: Sequence[int]) -> None:
        self._run = run = RunState(session, indices)
        self._grids = list(sparse_grids(session, run))
        self._filling = False  # the points that were left out of a grid are being taken up
        self._precision = run.options.precision or DEFAULT_PRECISION
        self._needs = {series.index: UNASSESSED for series in run.series_states}
        self._left_out: dict[int, Number] = {}  # each series' smallest size that was too slow
        self._reviewed = -math.inf
        self._reserved = 0.0
        self._first_pass = True
        self._was_ready = False  # to stop, but for the intervals, at the last round
        self._ready_at = math.inf  # the time spent when that was first so
        self._calls: dict[Key, float] = {}  # seconds that points still need, to show what recurs
        self._ran_alone = False
        self._closing = False  # ranges have their unseen size, and gain no more
        # A resumed run is in a fresh process, and numbers its rounds on.
        self._first = self._index = 1 + max(map(max, run.rounds.values()), default=-1)
        self._process = 1 + max(run.rounds, default=-1)

    def next_round(self, elapsed: float, reserved: float = 0.0) -> Round | Stop:
        run = self._run
        run.catch_up(elapsed + reserved)
        self._reserved = reserved
        if self._first_pass and (visits := self._first_visits()):
            return self._round(visits, "measuring each size once")
        self._first_pass = False
        if visits := self._fill_grids():
            return self._round(visits, "measuring the rest of the grid")
        if not any(series.live() for series in run.series_states):
            return self._stop() if self._left_out else Stop("had no point left to measure")
        self._index += 1
        self._calls = seconds_of_calls_wanted(run)
        done = self._review() and self._settled()
        if run.options.processes > 1:
            done = self._processes_done(done)
        if not self._closing and (done or run.used >= HOLDOUT_FROM * run.limit):
            self._closing = True
            done = not self._add_holdouts() and done
        if done and not self._ran_alone:
            self._ran_alone = True
            if visits := [
                Visit(*key, seconds, alone=True) for key, seconds in runs_alone(run).items()
            ]:
                return self._round(visits, "timing a recurring cost with no other set-up alive")
        if done or self._ran_alone or run.left <= 0 or not (visits := self._visits()):
            return self._stop()
        return self._round(visits, self._doing(), shuffled=True)

    def _first_visits(self) -> list[Visit]:
        """The smallest size of each series that has not been measured."""
        run, visits = self._run, []
        for series in run.series_states:
            series.look_below_failures()
            new = [size for size, point in series.live().items() if point.call is None]
            if not new and series.spec.size_range and series.holdout is None:
                rung, too_slow = next_rung(series, run.call_ceiling())
                if too_slow is not None:
                    self._left_out[series.index] = too_slow
                if rung is not None:
                    series.want(rung)
                    new = [rung]
            if new:
                size = min(new, key=lambda size: size or 0)
                visits.append(_visit(series, size, FIRST_VISIT))
        return self._affordable(visits)

    def _fill_grids(self) -> list[Visit]:
        """First visits to the rest of a grid whose surface fails."""
        run = self._run
        for grid in [grid for grid in self._grids if grid.fails(run)]:
            self._grids.remove(grid)
            self._filling, self._index, self._ready_at = True, self._index + 1, math.inf
            for series in grid.members:
                series.take_up_spared()
        visits = self._first_visits() if self._filling and run.left > 0 else []
        self._filling = bool(visits)
        return visits

    def _review(self) -> bool:
        """Refit, if it is time to and could change anything, and follow any cliff."""
        run = self._run
        gap = max(REVIEW_GAP * len(run.series_states), REVIEW_SHARE * run.spent)
        owing = any(self._owed(series) for series in run.series_states)
        ready = not owing and run.spent >= run.effort.least_span
        self._ready_at = min(self._ready_at, run.spent if ready else math.inf)
        ready = ready and not self._calls
        first_chance = ready and (not self._was_ready or self._out_of_patience())
        self._was_ready = ready
        if not first_chance and run.spent - self._reviewed < gap:
            return False
        self._reviewed = run.spent
        for series in run.series_states:
            if all(series.rounds(size) >= STEER_ROUNDS for size in series.live()):
                if not (ready or series.spec.size_range or not self._owed(series)):
                    continue
                needs = self._needs[series.index] = self._assess(series)
                if series.spec.size_range and needs.fit and not (self._closing or series.spared):
                    for size in towards_cliffs(series, needs.fit):
                        series.want(size)
        return True

    def _assess(self, series: SeriesState) -> Needs:
        return assess(
            series,
            self._precision,
            self._run.laxer(series),
            self._run.options.precision is not None,
        )

    def _owed(self, series: SeriesState) -> set[Number | None]:
        return {size for size in series.live() if self._run.owed(series, size)}

    def _out_of_patience(self, shortfall: float = 0.0) -> bool:
        """Whether the time for narrowing is up, or could not close a gap of this size anyway."""
        allowed = PATIENCE * self._ready_at
        hopeless = self._run.spent * shortfall**2 > HOPELESS * allowed
        return not self._run.insists and (hopeless or self._run.spent >= allowed)

    def _finished(self, series: SeriesState) -> bool:
        shortfall = self._needs[series.index].shortfall
        precise = shortfall <= 1 or self._out_of_patience(shortfall)
        calls = any((series.index, size) in self._calls for size in series.live())
        return precise and not calls and not self._owed(series)

    def _settled(self) -> bool:
        run = self._run
        return run.spent >= run.effort.least_span and all(map(self._finished, run.series_states))

    def _processes_done(self, settled: bool) -> bool:
        """The first process runs until it is precise or out of its share, the rest for as long."""
        run = self._run
        rounds, wanted = len(run.rounds.get(self._process, ())), run.options.processes
        if rounds < PROCESS_ROUNDS:
            return False
        share = len(run.rounds) / wanted
        if self._closing and share >= 1:
            return not any(self._owed(series) for series in run.series_states)
        first = len(run.rounds[min(run.rounds)])
        over = settled if len(run.rounds) == 1 else rounds >= first
        if share < 1 and (over or run.used >= share * HOLDOUT_FROM * run.limit):
            self._process += 1
            return False
        return over and not any(self._owed(series) for series in run.series_states)

    def _add_holdouts(self) -> bool:
        added = False
        for series in self._run.series_states:
            if series.spec.size_range and series.holdout is None and not series.spared:
                fit = self._needs[series.index].fit or self._assess(series).fit
                if fit and (size := choose_holdout(series, fit)) is not None:
                    series.want(size)
                    series.holdout, added = size, True
        return added

    def _visits(self) -> list[Visit]:
        series_states = [series for series in self._run.series_states if series.live()]
        waiting = not all(map(self._finished, series_states))
        usual = VISIT * max(1.0, (self._index - self._first) / STEADY_ROUNDS)
        visits: list[Visit] = []
        while not visits:
            for series in series_states:
                series.credit += FINISHED_RATE if waiting and self._finished(series) else 1.0
                if series.credit >= 1:
                    series.credit -= 1
                    chosen = allocate(series, self._needs[series.index], self._owed(series), usual)
                    self._add_calls(series, chosen)
                    visits += [_visit(series, size, seconds) for size, seconds in chosen.items()]
        return self._affordable(visits)

    def _add_calls(self, series: SeriesState, chosen: dict[Number | None, float]) -> None:
        """Spreads the calls that each point still needs over the rounds that are owed anyway."""
        run = self._run
        if self._index - self._first >= SHORT_ROUNDS:
            rounds = max(1, *(run.owed(series, size) for size in series.live()))
            for size in series.live():
                if seconds := self._calls.get((series.index, size)):
                    chosen[size] = max(
                        chosen.get(size, VISIT), min(seconds / rounds, LONGEST_VISIT)
                    )

    def _affordable(self, visits: list[Visit]) -> list[Visit]:
        """Those that fit in what is left of an explicit time limit."""
        run, kept = self._run, []
        left = math.inf if run.options.max_time is None else run.left
        for visit in visits:
            series = run.series(visit.series)
            point = series.points[visit.size]
            cost = point.cost(visit.seconds)
            if point.call is None and visit.size is not None:
                cost = max(cost, CALLS_TO_PREPARE * expected_call(series, visit.size))
            if left > 0 and (cost <= left or not run.spent):
                left -= cost
                point.unanswered += 1
                kept.append(visit)
        return kept

    def _doing(self) -> str:
        series_states = self._run.series_states
        if any(t.holdout is not None and t.holdout in self._owed(t) for t in series_states):
            return "checking the fit at a size that it has not seen"
        if any(self._owed(series) for series in series_states):
            return f"round {self._index + 1}"
        if self._calls:
            return "looking for costs that only some calls pay"
        if all(map(self._finished, series_states)):
            return "checking that the machine's speed holds"
        return f"narrowing to ±{100 * self._precision:g}%"

    def _round(self, visits: list[Visit], doing: str, shuffled: bool = False) -> Round:
        run, round_ = self._run, Round(self._index, self._process, tuple(visits), doing)
        if self._first_pass:
            return round_
        # An interval narrows with the root of the time spent.
        narrowing = run.spent * (max(n.shortfall for n in self._needs.values()) ** 2 - 1)
        remaining = self._remaining(narrowing)
        # The progress bar cannot go back, so it assumes the worst until there is a fit to go by.
        known = all(self._needs[s.index] is not UNASSESSED for s in run.series_states if s.live())
        at_most = remaining if known else self._remaining(math.inf)
        fraction = (run.used - self._reserved) / (run.used + at_most)
        return replace(round_, fraction=fraction, remaining=remaining, shuffled=shuffled)

    def _remaining(self, narrowing: float) -> float:
        """Seconds of timing, if reaching the precision takes that many."""
        run = self._run
        owed = sum(
            run.owed(series, size) * point.cost(VISIT)
            for series in run.series_states
            for size, point in series.live().items()
        )
        if not run.insists:
            narrowing = min(narrowing, PATIENCE * min(self._ready_at, run.spent + owed) - run.spent)
        span_left = run.effort.least_span - run.spent
        remaining = max(owed, narrowing, sum(self._calls.values()), span_left, run.round_cost)
        if to_come := max(0, run.options.processes - max(1, len(run.rounds))):
            remaining += to_come * (run.spent + remaining) / max(1, len(run.rounds))
        return min(remaining, run.left)

    def _stop(self) -> Stop:
        run = self._run
        if self._reviewed != run.spent:
            self._needs = {series.index: self._assess(series) for series in run.series_states}
        return Stop(reason(run, self._needs, self._precision, self._left_out.values()))


def _visit(series: SeriesState, size: Number | None, seconds: float) -> Visit:
    """A series' sizes are compared with one another, so they make a group."""
    return Visit(series.index, size, seconds, group=series.index, holdout=series.holds_out(size))
