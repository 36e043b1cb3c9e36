"""The policies of `ab`: first visits, and then pairs of processes until every verdict is clear."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ...analysis.compare.paired import LEAST_PAIRS
from ...analysis.compare.sides import ABAnalyser
from ...nouns import counted
from ...session.events import Session
from ...session.spec import Number
from ...units import format_size
from .effort import FIRST_VISIT
from .long_runs import AT_CHEAPEST, AT_DEAREST, first_look, following_up
from .plan import History, Key, Round, Stop, Visit, to_and_fro
from .ranges import next_rung
from .run_state import RunState
from .verdicts import TO_CONFIRM, TO_GIVE_UP, overwhelming, settled

SIDES = ("A", "B")
LONGEST_CALL = 1.0  # seconds, to which a range may grow
TURN = 0.002  # seconds: the shorter, the more alike the machine is in a round's two turns
TURN_CALLS, SHORT_CALL = 2.5, 0.005  # calls this short get several, so that one may be undisturbed
LEAST_ROUNDS, SLOW_ROUNDS = 6, 3.0  # in each pair, or as few as two once they fill these seconds
# Seconds of turns for each series in one pair. Many short pairs average over more memory layouts,
# but where loading is slow, a pair lasts for up to this share of that.
PAIR_SECONDS, OF_LOADING = (0.25, 0.7), 0.25
# The default time limit, for each series. Loading does not count, and set-ups only up to a point.
SECONDS, QUICK_SECONDS, SETTING_UP = 6.0, 2.5, 0.25
DEAR_PAIR = 5.0  # seconds, from which a change that is beyond doubt gets no further pair
LONGEST = 300.0  # seconds, with loading, after which no further pair starts unless one is owed
HURRY_FROM, LONG_TURNS = 0.8, 0.1  # of --max-time


class FirstVisitPolicy:
    """Visits each point of one side once. Without `keys` it takes all of the side's own, and lets
    a range grow while its calls are short."""

    def __init__(
        self,
        side: str,
        session: Session,
        keys: Sequence[Key] | None = None,
        companion: Callable[[Key], Visit | None] = lambda key: None,
    ) -> None:
        """`companion` gives the other side's visit to a point, if there is room for it now."""
        self._companion = companion
        self._side, self._session, self._history = side, session, History(session)
        self._keys = self._own_keys() if keys is None else iter(keys)
        self._remarks: list[str] = []
        self.visited: list[Key] = []

    def next_round(self, elapsed: float, reserved: float = 0.0) -> Round | Stop:
        self._history.catch_up()
        visits: tuple[Visit, ...] = ()
        for key in self._keys:
            self.visited.append(key)
            if key not in self._history.latest:  # one run of a program may serve several points
                visits = (Visit(*key, FIRST_VISIT, self._side),)
                break
        remarks, self._remarks = tuple(self._remarks), []
        if not (visits or remarks):
            return Stop("measured each size once")
        round_ = Round(0, 0, visits, "measuring each size once", counted=0.0, remarks=remarks)
        last = next(reversed(self.visited[:-1]), None)
        if visits and last and self._history.compiles(last) and (other := self._companion(last)):
            return replace(round_, visits=(*visits, other), sets_up=True, at_once=True)
        return round_

    def _own_keys(self) -> Iterator[Key]:
        assert self._session.study
        for index, series in enumerate(self._session.study.series):
            sizes = sorted((point.size for point in series.points), key=lambda size: size or 0)
            yield from ((index, n) for n in (self._rungs(index) if series.size_range else sizes))

    def _rungs(self, index: int) -> Iterator[Number]:
        run = RunState(self._session, [index])
        series = run.series(index)
        while True:
            run.catch_up(0.0)
            rung, too_slow = next_rung(series, min(run.call_ceiling(), LONGEST_CALL))
            if rung is None:
                break
            series.want(rung)
            yield rung
        if too_slow is not None:
            self._remarks.append(
                f"{series.spec.case}: sizes from {format_size(too_slow)} are too slow to take "
                "turns. List them with --set to include them."
            )


@dataclass(frozen=True)
class Match:
    """A point of B, and the same point in A if it has one."""

    a: int | None
    b: int
    size: Number | None


class PairPolicy:
    """`sides` holds each side's own events, and `session` those of both. `together` says whether
    both sides' workers can be alive at once, and `loading` is the seconds that one takes to start.
    """

    def __init__(
        self,
        session: Session,
        sides: Mapping[str, Session],
        matches: Sequence[Match],
        together: Callable[[], bool],
        loading: float,
    ) -> None:
        assert session.spec.ab and sides["B"].study
        self._options, self._threshold = session.spec.options, session.spec.ab.threshold
        self._max_time = self._options.max_time or math.inf
        self._series, self._matches = sides["B"].study.series, matches
        self._history = {name: History(side) for name, side in sides.items()}
        self._analyser, self._together, self._loading = ABAnalyser(session), together, loading
        self._elapsed = self._limit = 0.0
        self._process, self._indices = 0, itertools.count(1)
        self._looked_at: set[int] = set()  # series of B, in long turns
        self._followed_up: set[int] = set()
        self._steps = self._plan()

    def next_round(self, elapsed: float, reserved: float = 0.0) -> Round | Stop:
        self._elapsed, self._limit = elapsed, self._time_limit() - reserved
        for history in self._history.values():
            history.catch_up()
        return next(self._steps)

    def _time_limit(self) -> float:
        options = self._options
        if options.max_time is not None:
            return options.max_time
        if options.precision is not None:
            return LONGEST
        return (QUICK_SECONDS if options.quick else SECONDS) * len({m.b for m in self._matches})

    def _plan(self) -> Iterator[Round | Stop]:
        options, began = self._options, self._history["B"].at
        unsettled = {match.b for match in self._matches}
        least = max(LEAST_PAIRS, options.processes)
        seconds = min(max(PAIR_SECONDS[0], OF_LOADING * self._loading), PAIR_SECONDS[1])
        seconds = min(seconds, self._limit / TO_CONFIRM / len(unsettled) / 1.5)
        for self._process in itertools.count():
            before, pairs = self._elapsed, self._process + 1
            for matches in self._by_environment():
                timed = [match for match in matches if match.b in unsettled and self._live(match)]
                if timed:
                    yield from self._pair(matches, timed, seconds * len({m.b for m in timed}))
            yield from self._follow_up()
            told = f"{counted(pairs, 'pair')} of processes"
            if not any(map(self._live, self._matches)):
                yield Stop("had no point left to measure")
            dear = self._history["B"].at > DEAR_PAIR * pairs
            if options.processes <= pairs < least and dear:
                compared = self._analyser.pairs()
                if all(index in compared and overwhelming(compared[index]) for index in unsettled):
                    yield Stop(f"the change is beyond doubt after {told}")
            if pairs >= least:
                unsettled = {
                    index
                    for index, pair in self._analyser.pairs().items()
                    if pair.times and not settled(pair, self._threshold, options.precision)
                }
                if not unsettled:
                    yield Stop(f"every verdict is clear after {told}")
            spent = 2 * self._elapsed - before > self._limit  # if another pair took as long
            if options.max_time is None:
                spent = spent or self._history["B"].at - began > LONGEST
                spent = spent and pairs >= max(least, TO_GIVE_UP)
            if spent:
                yield Stop(f"used its time on {told}")

    def _by_environment(self) -> list[list[Match]]:
        """Series whose knobs set variables need a pair of processes for each setting."""
        groups: dict[object, list[Match]] = {}
        for match in self._matches:
            groups.setdefault(frozenset(self._series[match.b].env.items()), []).append(match)
        return list(groups.values())

    def _pair(self, matches: list[Match], timed: list[Match], seconds: float) -> Iterator[Round]:
        """If only one worker can be alive, the second side repeats the rounds of the first."""
        together, indices = self._together(), list[int]()
        shifts = [SIDES] if together else [(side,) for side in to_and_fro(SIDES, self._process)]
        for sides in shifts:
            yield self._set_up(matches, sides)
            for index in list(indices) or self._new_indices(indices, seconds / len(shifts)):
                turns = {match: self._turn(match, sides) for match in timed}
                yield self._round(turns, sides, f"taking turns in pair {self._process + 1}", index)
                if self._together() != together:
                    return
            yield from self._long_turns([m for m in timed if m.b not in self._looked_at], sides)
        self._looked_at.update(match.b for match in timed)

    def _set_up(self, matches: list[Match], sides: Sequence[str]) -> Round:
        """The order differs from pair to pair, so that no one memory layout persists."""
        return Round(
            next(self._indices),
            self._process,
            self._visits(dict.fromkeys(matches, FIRST_VISIT), sides),
            f"starting pair {self._process + 1}",
            shuffled=True,
            sets_up=True,
            at_once=len(sides) > 1
            and all(self._history["B"].compiles((m.b, m.size)) for m in matches),
            counted=SETTING_UP * len({match.b for match in matches}),
        )

    def _new_indices(self, indices: list[int], seconds: float) -> Iterator[int]:
        """Of as many rounds as fill those seconds. They are also added to `indices`."""
        started = self._elapsed
        while True:
            indices.append(next(self._indices))
            yield indices[-1]
            spent, late = self._elapsed - started, self._elapsed > HURRY_FROM * self._max_time
            enough = 2 if late or spent > SLOW_ROUNDS else LEAST_ROUNDS
            if len(indices) >= enough and (spent >= seconds or late):
                return

    def _turn(self, match: Match, sides: Sequence[str]) -> float:
        live = self._live(match, sides).items()
        call = max((self._history[side].call(key) for side, key in live), default=0.0)
        return max(TURN, TURN_CALLS * call) if call < SHORT_CALL else TURN

    def _long_turns(self, matches: list[Match], sides: Sequence[str]) -> Iterator[Round]:
        """At the ends of each series. What recurs there is then sought at the other sizes."""
        calls = {m: self._history["B"].call((m.b, m.size)) for m in matches if self._live(m)}
        by_series: dict[int, list[Match]] = {}
        for match in sorted(calls, key=calls.__getitem__):
            by_series.setdefault(match.b, []).append(match)
        for each in by_series.values():
            most = LONG_TURNS * self._max_time / 4 / len(by_series)  # two ends on two sides
            for match, allowed in {each[-1]: AT_DEAREST, each[0]: AT_CHEAPEST}.items():
                if (seconds := first_look(calls[match], allowed)) > LEAST_ROUNDS * TURN:
                    doing = "looking for costs that only some calls pay"
                    yield self._round(
                        {match: min(seconds, most)}, sides, doing, next(self._indices)
                    )

    def _follow_up(self) -> Iterator[Round]:
        """Each size runs with no other set-up alive, as in a loop of the user's own."""
        for index, pair in self._analyser.pairs().items():
            wanted = following_up(pair, LONG_TURNS * self._max_time)
            if index in self._followed_up or not wanted:
                continue
            self._followed_up.add(index)
            matches = [
                match for match in self._matches if match.b == index and match.size in wanted
            ]
            for (place, side), match in itertools.product(enumerate(SIDES), matches):
                if key := self._live(match).get(side):
                    visit = Visit(*key, wanted[match.size][place], side, alone=True)
                    doing = "timing a recurring cost"
                    yield Round(next(self._indices), self._process, (visit,), doing, counted=0.0)

    def _round(
        self, seconds: Mapping[Match, float], sides: Sequence[str], doing: str, index: int
    ) -> Round:
        fraction = min(self._elapsed / self._limit, (self._process + 0.5) / TO_CONFIRM, 0.99)
        visits = self._visits(seconds, sides)
        return Round(index, self._process, visits, doing, fraction, shuffled=True)

    def _visits(self, seconds: Mapping[Match, float], sides: Sequence[str]) -> tuple[Visit, ...]:
        return tuple(
            Visit(*key, seconds[match], side, group)
            for group, match in enumerate(seconds)
            for side, key in self._live(match, sides).items()
        )

    def _live(self, match: Match, sides: Sequence[str] = SIDES) -> dict[str, Key]:
        """Its points, by side. B goes on where A has failed: it may have a limit to keep."""
        live = {"B": (match.b, match.size)}
        if live["B"] in self._history["B"].failed:
            return {}
        if match.a is not None and (match.a, match.size) not in self._history["A"].failed:
            live["A"] = match.a, match.size
        return {side: live[side] for side in sides if side in live}
