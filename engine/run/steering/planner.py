"""Plans a run, one round at a time.

A first pass measures every size once, smallest first. Later rounds are shuffled, and favour the
points that narrow the answer most per second. Ranges gain sizes near cliffs, and a last unseen one.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

from ...session.session import Session
from ...session.spec import Number
from .allocation import allocate
from .effort import DEFAULT_PRECISION, FIRST_VISIT, PROCESS_ROUNDS, VISIT
from .ending import reason
from .ledger import Ledger
from .needs import Needs, assess
from .ranges import choose_holdout, expected_call, next_rung, towards_cliffs
from .track import Track

STEADY_ROUNDS = (
    30  # after these, visits lengthen in proportion, which keeps a long run's file small
)
# The worker idles during a fit, and each look at the intervals is a chance to stop on luck.
REVIEW_SHARE = 0.15  # of the time so far, between fits
REVIEW_GAP = 0.12  # seconds per series, at the least
STEER_ROUNDS = 3  # that every point needs before the fit may choose sizes
FINISHED_RATE = 1 / 3  # of rounds: a finished series stays in view of the machine's changes
HOLDOUT_FROM = 0.8  # of the time limit
CALLS_TO_PREPARE = 3  # a first visit makes the first call, a warm-up call and a timed one


@dataclass(frozen=True)
class Visit:
    series: int
    size: Number | None
    seconds: float  # to spend in timed calls; there is always at least one call
    holdout: bool = False


@dataclass(frozen=True)
class Round:
    index: int  # the steps of the first pass share one
    process: int
    visits: tuple[Visit, ...]
    fraction: float | None  # of the run that is done
    remaining: float | None  # seconds
    doing: str


@dataclass(frozen=True)
class Stop:
    reason: str


class Planner:
    def __init__(self, session: Session, indices: Sequence[int], seed: int = 0) -> None:
        self._ledger = ledger = Ledger(session, indices)
        self._random = random.Random(seed)
        self._precision = ledger.options.precision or DEFAULT_PRECISION
        self._needs = {track.index: Needs() for track in ledger.tracks}
        self._left_out: dict[int, Number] = {}  # each series' smallest size that was too slow
        self._reviewed = -math.inf
        self._first_pass = True
        self._was_ready = False  # to stop, but for the intervals, at the last round
        self._watching = False  # the machine's speed has been seen to move
        self._closing = False  # ranges have their unseen size, and gain no more
        # A resumed run is in a fresh process, and numbers its rounds on.
        self._first = self._index = 1 + max(map(max, ledger.rounds.values()), default=-1)
        self._process = 1 + max(ledger.rounds, default=-1)

    def next_round(self, elapsed: float) -> Round | Stop:
        """`elapsed` is the time that counts towards `--max-time`."""
        ledger = self._ledger
        ledger.catch_up(elapsed)
        if self._first_pass and (visits := self._first_visits()):
            return self._round(visits, "measuring each size once")
        self._first_pass = False
        if not any(track.live() for track in ledger.tracks):
            return self._stop() if self._left_out else Stop("had no point left to measure")
        self._index += 1
        done = self._review() and self._settled()
        if ledger.options.processes > 1:
            done = self._processes_done(done)
        if not self._closing and (done or ledger.used >= HOLDOUT_FROM * ledger.limit):
            self._closing = True
            done = not self._add_holdouts() and done
        if done or ledger.left <= 0 or not (visits := self._visits()):
            return self._stop()
        return self._round(visits, self._doing())

    def _first_visits(self) -> list[Visit]:
        """The smallest size of each series that has not been measured."""
        ledger, visits = self._ledger, []
        for track in ledger.tracks:
            new = [size for size, stand in track.live().items() if stand.call is None]
            if not new and track.spec.size_range and track.holdout is None:
                rung, too_slow = next_rung(track, ledger.call_ceiling())
                if too_slow is not None:
                    self._left_out[track.index] = too_slow
                if rung is not None:
                    track.want(rung)
                    new = [rung]
            if new:
                size = min(new, key=lambda size: size or 0)
                visits.append(Visit(track.index, size, FIRST_VISIT, track.holds_out(size)))
        return self._affordable(visits)

    def _review(self) -> bool:
        """Refit, if it is time to and could change anything, and follow any cliff."""
        ledger = self._ledger
        gap = max(REVIEW_GAP * len(ledger.tracks), REVIEW_SHARE * ledger.spent)
        owing = any(self._owed(track) for track in ledger.tracks)
        ready = not owing and ledger.spent >= self._span()
        first_chance = ready and not self._was_ready
        self._was_ready = ready
        if not first_chance and ledger.spent - self._reviewed < gap:
            return False
        self._reviewed = ledger.spent
        for track in ledger.tracks:
            if all(track.table.rounds(size) >= STEER_ROUNDS for size in track.live()):
                if not (ready or track.spec.size_range or not self._owed(track)):
                    continue
                needs = self._needs[track.index] = self._assess(track)
                self._watching = self._watching or needs.unsteady
                if track.spec.size_range and needs.fit and not self._closing:
                    for size in towards_cliffs(track, needs.fit):
                        track.want(size)
        return True

    def _assess(self, track: Track) -> Needs:
        return assess(track, self._precision, self._ledger.laxer(track))

    def _owed(self, track: Track) -> set[Number | None]:
        return {size for size in track.live() if self._ledger.owed(track, size)}

    def _span(self) -> float:
        effort = self._ledger.effort
        return effort.watch_span if self._watching else effort.least_span

    def _finished(self, track: Track) -> bool:
        return self._needs[track.index].shortfall <= 1 and not self._owed(track)

    def _settled(self) -> bool:
        return self._ledger.spent >= self._span() and all(map(self._finished, self._ledger.tracks))

    def _processes_done(self, settled: bool) -> bool:
        """The first process runs until it is precise or out of its share, the rest for as long."""
        ledger = self._ledger
        rounds, wanted = len(ledger.rounds.get(self._process, ())), ledger.options.processes
        if rounds < PROCESS_ROUNDS:
            return False
        share = len(ledger.rounds) / wanted
        if self._closing and share >= 1:
            return not any(self._owed(track) for track in ledger.tracks)
        first = len(ledger.rounds[min(ledger.rounds)])
        over = settled if len(ledger.rounds) == 1 else rounds >= first
        if share < 1 and (over or ledger.used >= share * HOLDOUT_FROM * ledger.limit):
            self._process += 1
            return False
        return over and not any(self._owed(track) for track in ledger.tracks)

    def _add_holdouts(self) -> bool:
        added = False
        for track in self._ledger.tracks:
            if track.spec.size_range and track.holdout is None:
                fit = self._needs[track.index].fit or self._assess(track).fit
                if fit and (size := choose_holdout(track, fit)) is not None:
                    track.want(size)
                    track.holdout, added = size, True
        return added

    def _visits(self) -> list[Visit]:
        """A series' visits stay together, so that they see the machine in the same state."""
        tracks = [track for track in self._ledger.tracks if track.live()]
        waiting = not all(map(self._finished, tracks))
        usual = VISIT * max(1.0, (self._index - self._first) / STEADY_ROUNDS)
        self._random.shuffle(tracks)
        visits: list[Visit] = []
        while not visits:
            for track in tracks:
                track.credit += FINISHED_RATE if waiting and self._finished(track) else 1.0
                if track.credit >= 1:
                    track.credit -= 1
                    chosen = allocate(track, self._needs[track.index], self._owed(track), usual)
                    self._random.shuffle(chosen)
                    visits += [
                        Visit(track.index, size, seconds, track.holds_out(size))
                        for size, seconds in chosen
                    ]
        return self._affordable(visits)

    def _affordable(self, visits: list[Visit]) -> list[Visit]:
        """Those that fit in what is left of an explicit time limit."""
        ledger, kept = self._ledger, []
        left = math.inf if ledger.options.max_time is None else ledger.left
        for visit in visits:
            track = ledger.track(visit.series)
            stand = track.points[visit.size]
            cost = stand.cost(visit.seconds)
            if stand.call is None and visit.size is not None:
                cost = max(cost, CALLS_TO_PREPARE * expected_call(track, visit.size))
            if left > 0 and (cost <= left or not ledger.spent):
                left -= cost
                stand.unanswered += 1
                kept.append(visit)
        return kept

    def _doing(self) -> str:
        tracks = self._ledger.tracks
        if any(t.holdout is not None and t.holdout in self._owed(t) for t in tracks):
            return "checking the fit at a size that it has not seen"
        if any(self._owed(track) for track in tracks):
            return f"round {self._index + 1}"
        if all(map(self._finished, tracks)):
            return "checking that the machine's speed holds"
        return f"narrowing to ±{100 * self._precision:g}%"

    def _round(self, visits: list[Visit], doing: str) -> Round:
        ledger = self._ledger
        if self._first_pass:
            return Round(self._index, self._process, tuple(visits), None, None, doing)
        owed = sum(
            ledger.owed(track, size) * stand.cost(VISIT)
            for track in ledger.tracks
            for size, stand in track.live().items()
        )
        # An interval narrows with the root of the time spent.
        narrowing = ledger.spent * (max(n.shortfall for n in self._needs.values()) ** 2 - 1)
        remaining = max(owed, narrowing, self._span() - ledger.spent, ledger.round_cost)
        to_come = max(0, ledger.options.processes - max(1, len(ledger.rounds)))
        remaining += to_come * (ledger.spent + remaining) / max(1, len(ledger.rounds))
        remaining = min(remaining, ledger.left)
        fraction = ledger.used / (ledger.used + remaining)
        return Round(self._index, self._process, tuple(visits), fraction, remaining, doing)

    def _stop(self) -> Stop:
        ledger = self._ledger
        if self._reviewed != ledger.spent:
            self._needs = {track.index: self._assess(track) for track in ledger.tracks}
        return Stop(reason(ledger, self._needs.values(), self._precision, self._left_out.values()))
