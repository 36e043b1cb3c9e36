"""The policies for trials that take turns: the settings of `watch --set`, and the sides of `ab`."""

import itertools
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from ...analysis.compare import Pair
from ...analysis.compare.paired import LEAST_PAIRS
from ...analysis.compare.sides import ABAnalyser
from ...analysis.steps.tally import ProcessTally, RunTallies, RunTally
from ...nouns import counted
from ...session.events import Exited, OfRun, Session
from ...stats.stalls import FEW, NEXT_GROUP
from .plan import Key, Round, Stop, Visit, to_and_fro
from .scripts import ScriptRun
from .verdicts import TO_CONFIRM, TO_GIVE_UP, overwhelming, settled

B_FIRST = ("B", "A")
TURN = 0.04  # seconds: the shorter, the more alike the machine is in a round's turns
SHORT_STEP, COLD = 0.02, 0.005  # steps this short are slower for so many seconds after a rest
QUEUED = 4  # steps in a turn at the least, where a device works behind the host
WAITING = 0.05  # of a step, outside the model, from which it may be waiting for a producer
MOST_PRODUCERS = 16
TURNS_OF_A_SETTING = 8  # one for each block of the jackknife
CHECKED_STEPS = 2  # beyond the warm-up, in which the sides' results are compared
PAIR_SECONDS, LEAST_ROUNDS, SLOW_ROUND = 3.5, 7, 2.0  # rounds of that many seconds need only three
HORIZON = 110  # steps that one pair makes, so that it meets what every hundredth does
FOR_LONG_PAIR = 0.4  # of --max-time
SECONDS, QUICK_SECONDS = 45.0, 10.0  # of turns at each setting, and as many for the longest pair

# Says why one more trial may not fit, if it needs that many times what one of the others does.
Room = Callable[[float], str | None]


def starting(key: Key, side: str) -> Visit:
    """A side's trial makes steps for as long as it is given turns."""
    return Visit(*key, 0, side, act="start", steps=sys.maxsize, lead=CHECKED_STEPS)


class SideTrials:
    """One side's latest trial of each setting, as the session has them."""

    def __init__(self, session: Session) -> None:
        self._events, self._read, self._runs = session.events, 0, RunTallies()
        self._waits: dict[Key, bool] = {}

    def runs(self, key: Key) -> list[RunTally]:
        for event in self._events[self._read :]:
            self._read += 1
            if isinstance(event, OfRun):
                self._runs.add(event)
        return [run for run in self._runs.values() if run.key == key]

    def of(self, key: Key) -> RunTally | None:
        return runs[-1] if (runs := self.runs(key)) else None

    def exited(self, key: Key) -> Exited | None:
        return run.exited if (run := self.of(key)) else None

    def leader(self, key: Key) -> ProcessTally | None:
        return run.leader if (run := self.of(key)) else None

    def is_alive(self, key: Key) -> bool:
        return bool((run := self.of(key)) and not run.exited)

    def was_crowded(self, key: Key) -> bool:
        return bool((exited := self.exited(key)) and exited.crowded)

    def steady(self, key: Key) -> int:
        return leader.steady.calls if (leader := self.leader(key)) else 0

    def usual(self, key: Key) -> float:
        one = self.leader(key)
        return one.steady.seconds / one.steady.calls if one and one.steady.calls else TURN

    def pace(self, key: Key, least: int = 1) -> tuple[int, int]:
        """The steps that lead a turn, and those that count.

        A producer's wait for a disk or a server goes on while it is stopped. So each has a batch
        ready when a turn starts, and only the steps after those show whether the loop waits.
        """
        if not (one := self.leader(key)):
            return 0, least
        usual = self.usual(key)
        queued = one.seen.device != "cpu" or one.seen.queues
        lead = math.ceil(COLD / usual) if usual < SHORT_STEP else int(queued)
        steps = max(least, QUEUED * queued, round(TURN / usual) if least == 1 else 1)
        producers = min(one.seen.loader.get("num_workers") or one.seen.producers, MOST_PRODUCERS)
        if one.steady.calls >= 2 * producers:
            outside = sum(each.seconds[0] + each.seconds[-1] for each in one.history)
            self._waits[key] = self._waits.get(key) or outside > WAITING * one.steady.seconds
        if producers and self._waits.get(key, True):
            return max(lead, producers + 1), producers * max(2, math.ceil(steps / producers))
        return lead, steps


class SettingsPolicy:
    """As many trials as fit are alive together, so that all meet the same changes of speed."""

    def __init__(self, session: Session, runs: Sequence[ScriptRun], steps: int, room: Room) -> None:
        self._trials, self._runs, self._steps, self._room = SideTrials(session), runs, steps, room
        self._made = Counter[Key]()  # turns
        self._indices, self._plan = itertools.count(), self._rounds()

    def next_round(self, elapsed: float, reserved: float = 0.0) -> Round | Stop:
        return next(self._plan)

    def _rounds(self) -> Iterator[Round | Stop]:
        waiting, again = list(self._runs), set[Key]()
        while waiting:
            group: list[ScriptRun] = []
            while waiting and not (group and self._must_wait(waiting[0], group, again)):
                group.append(run := waiting.pop(0))
                yield self._round([Visit(*run.key, 0, act="start", steps=self._steps)], run.label)
                exited = self._trials.exited(run.key)
                if exited and exited.no_steps and not exited.failure:
                    yield Stop("no step was found")
                if not self._trials.is_alive(run.key):
                    break
            while visits := [*filter(None, map(self._turn, group))]:
                yield replace(self._round(visits, "taking turns"), shuffled=True)
            for run in group:
                yield self._round([Visit(*run.key, 0, act="inspect")], run.label)
            # A short script may end before it has shown what its step is. Its next trial knows.
            unfinished = [run for run in group if run.key not in again and self._is_owed(run.key)]
            again.update(run.key for run in unfinished)
            self._made.clear()
            waiting[:0] = unfinished
        yield Stop(f"ran the script with {len(self._runs)} settings")

    def _must_wait(self, run: ScriptRun, group: list[ScriptRun], alone: set[Key]) -> bool:
        largest = max(each.size or 1 for each in group)
        crowded = not alone.isdisjoint([run.key, group[0].key])
        return crowded or bool(self._room(max(1.0, (run.size or 1) / largest)))

    def _is_owed(self, key: Key) -> bool:
        exited = self._trials.exited(key)
        short = exited and exited.status == 0 and not self._trials.steady(key)
        return bool(short) or self._trials.was_crowded(key)

    def _turn(self, run: ScriptRun) -> Visit | None:
        left = self._steps - self._trials.steady(run.key)
        # A script whose steps never settle, as when each one compiles, has to end too.
        self._made[run.key] += 1
        if (
            left <= 0
            or self._made[run.key] > 4 * TURNS_OF_A_SETTING
            or not self._trials.is_alive(run.key)
        ):
            return None
        lead, steps = self._trials.pace(
            run.key, max(2, math.ceil(self._steps / TURNS_OF_A_SETTING))
        )
        return Visit(*run.key, 0, act="turn", steps=min(steps, left), lead=lead)

    def _round(self, visits: Sequence[Visit], doing: str) -> Round:
        made = sum(min(self._steps, self._trials.steady(run.key)) for run in self._runs)
        fraction = made / self._steps / len(self._runs)
        return Round(next(self._indices), 0, tuple(visits), doing, fraction)


class ScriptPairPolicy:
    """Pairs of trials, until every verdict is clear. `sides` holds each side's own events."""

    def __init__(
        self, session: Session, sides: Mapping[str, Session], runs: Sequence[ScriptRun], room: Room
    ) -> None:
        assert session.spec.ab
        self._options, self._threshold = session.spec.options, session.spec.ab.threshold
        self._sides = {name: SideTrials(sides[name]) for name in B_FIRST}
        self._runs, self._room, self._analyser = runs, room, ABAnalyser(session)
        self._allowed = QUICK_SECONDS if self._options.quick else SECONDS
        most = self._options.max_time
        self._limit = (1 - FOR_LONG_PAIR) * most if most else self._allowed * len(runs)
        self._elapsed, self._pair, self._together = 0.0, 0, True
        self._inspected = {run.key for run in runs if self._options.no_trace}
        self._covered: set[Key] = set()  # by a long pair
        self._length: dict[Key, int] = {}  # of scripts that have come to their own end
        self._remarks: list[str] = []
        self._indices, self._plan = itertools.count(1), self._rounds()

    def next_round(self, elapsed: float, reserved: float = 0.0) -> Round | Stop:
        self._elapsed = elapsed
        return next(self._plan)

    def _rounds(self) -> Iterator[Round | Stop]:
        runs, least = list(self._runs), max(self._options.processes, LEAST_PAIRS)
        owed: set[Key] = set()
        for self._pair in itertools.count():
            before, pairs = self._elapsed, self._pair + 1
            for run in runs:
                yield from self._take_turns(run, run.key in owed)
            told = f"{counted(pairs, 'pair')} of trials"
            if not (runs := [run for run in runs if self._goes_on(run.key)]):
                yield Stop("had nothing left to measure")
            spent = 2 * self._elapsed - before > self._limit  # if another pair took as long
            spent = spent and bool(self._options.max_time or pairs >= max(least, TO_GIVE_UP))
            compared = self._analyser.pairs() if pairs > 1 or spent else {}
            clear = {at for at, pair in compared.items() if self._is_clear(pair)}
            # Before a verdict that passes, one pair goes on for long enough to meet a rare cost.
            ending = compared.keys() if spent else clear
            passing = {at for at in ending if not compared[at].regressions}
            owed = {run.key for run in runs if run.series in passing} - self._covered
            runs = [run for run in runs if run.key in owed or not (spent or run.series in clear)]
            if not runs:
                how = (
                    "every verdict is clear after"
                    if clear >= compared.keys()
                    else "used its time on"
                )
                yield Stop(f"{how} {told}")

    def _is_clear(self, pair: Pair) -> bool:
        """Two pairs show whether A repeats, which the check of the results needs."""
        options, pairs = self._options, self._pair + 1
        beyond_doubt = pairs > 1 and overwhelming(pair) and not options.precision
        return pairs >= options.processes and (
            beyond_doubt or settled(pair, self._threshold, options.precision)
        )

    def _goes_on(self, key: Key) -> bool:
        """A short script may end before it has shown what its step is. Its next trial knows."""
        for side in self._sides.values():
            exited = side.exited(key)
            if exited and (exited.failure or exited.no_steps):
                return False
        return self._pair == 0 or all(side.steady(key) for side in self._sides.values())

    def _take_turns(self, run: ScriptRun, long: bool) -> Iterator[Round]:
        """If only one trial can be alive, the second side repeats the rounds of the first."""
        rounds: list[tuple[int, int, int]] = []
        if self._together:
            yield from self._start(run, B_FIRST)
        if self._together:
            yield from self._turns(run, B_FIRST, long, rounds)
            if any(side.was_crowded(run.key) for side in self._sides.values()):
                self._separate("one failed beside the other")
        if not self._together:
            rounds.clear()
            order = sorted(to_and_fro(B_FIRST, self._pair), key=lambda s: not self._alive(run, [s]))
            for side in order:
                yield from self._start(run, [side] * (not self._alive(run, [side])))
                yield from self._turns(run, [side], long, rounds)
        self._covered.update([run.key] * long)

    def _start(self, run: ScriptRun, sides: Sequence[str]) -> Iterator[Round]:
        """The first trial starts alone, and shows whether there is room for a second."""
        doing = f"starting pair {self._pair + 1}"
        visits = [starting(run.key, side) for side in sides]
        if self._pair and len(sides) > 1:
            yield replace(self._round(visits, doing), sets_up=True, counted=0.0)
            return
        for at, visit in enumerate(visits):
            if at and (why := self._room(1.0)):
                self._separate(why)
                return
            yield replace(self._round([visit], doing), counted=0.0)

    def _separate(self, why: str) -> None:
        self._together = False
        self._remarks.append(
            f"The sides run one after the other, since {why}. Changes in the machine's speed "
            "cancel less well, so intervals are wider."
        )

    def _alive(self, run: ScriptRun, sides: Sequence[str]) -> list[str]:
        return [side for side in sides if self._sides[side].is_alive(run.key)]

    def _turns(
        self, run: ScriptRun, sides: Sequence[str], long: bool, rounds: list[tuple[int, int, int]]
    ) -> Iterator[Round]:
        key, doing = run.key, f"taking turns in pair {self._pair + 1}"
        for index, lead, steps in list(rounds) or self._new_rounds(run, sides, long, rounds):
            visits = [Visit(*key, 0, side, act="turn", steps=steps, lead=lead) for side in sides]
            yield replace(self._round(visits, doing), index=index, shuffled=True)
        for side in sides:
            exited, leader = self._sides[side].exited(key), self._sides[side].leader(key)
            if exited and exited.status == 0 and leader:
                self._length[key] = min(leader.steps, self._length.get(key, leader.steps))
        looks = key not in self._inspected and len(self._alive(run, sides)) == len(sides)
        yield self._round([Visit(*key, 0, s, act="inspect" if looks else "end") for s in sides], "")
        if looks and all(
            (one := side.leader(key)) and one.dissected for side in self._sides.values()
        ):
            self._inspected.add(key)

    def _new_rounds(
        self, run: ScriptRun, sides: Sequence[str], long: bool, rounds: list[tuple[int, int, int]]
    ) -> Iterator[tuple[int, int, int]]:
        """They are also added to `rounds`. Both sides make as many steps, on the same batches."""
        key, started, share = run.key, self._elapsed, len(sides) / len(B_FIRST)
        seconds = min(PAIR_SECONDS, self._limit / len(self._runs) / (TO_CONFIRM + 2)) * share
        most = self._options.max_time
        longest = (0.9 * most - started) / len(self._runs) if most else self._allowed
        while alive := self._alive(run, sides):
            trials, spent = [self._sides[side] for side in alive], self._elapsed - started
            leaders = [one for each in trials if (one := each.leader(key))]
            made = max((each.steps for each in leaders), default=0)
            if len(alive) < len(sides) and (self._pair or len(rounds) > FEW):
                return  # the other goes on at first, to show that it works
            if len(rounds) >= (FEW if spent > SLOW_ROUND * len(rounds) else LEAST_ROUNDS):
                horizon = max(map(self._horizon, leaders), default=0) if long else 0
                if spent >= seconds and (made >= horizon or spent > longest * share):
                    return
            if (
                key not in self._inspected
                and len(rounds) > 1
                and 3 * made > self._length.get(key, math.inf)
            ):
                return  # steps are left for the inspection
            lead, steps = map(max, zip(*(each.pace(key) for each in trials), strict=True))
            rounds.append((next(self._indices), lead, steps))
            yield rounds[-1]

    def _horizon(self, leader: ProcessTally) -> int:
        """The steps that show what an epoch's end costs, and whether a long stall comes again."""
        steady, horizon = leader.steady, max(HORIZON, (leader.seen.epoch or 0) + 5)
        stalls = [one for one in steady.stalls.stalls() if one.excess > one.usual]
        first = [one for one in stalls if one.call < HORIZON]
        longest = max(first, key=lambda one: one.excess, default=None)
        if longest and longest.excess > self._threshold * longest.usual * HORIZON / 2:
            calls = sorted(one.call for one in stalls if one.excess > longest.excess / NEXT_GROUP)
            gap = calls[-1] - calls[0] if len(calls) > 1 else HORIZON
            wanted = calls[-1] + 1.1 * gap + 2 if len(calls) < FEW else 0
            horizon = max(horizon, round(wanted) + leader.steps - steady.stalls.calls)
        return horizon

    def _round(self, visits: Sequence[Visit], doing: str) -> Round:
        fraction = min(self._elapsed / self._limit + self._pair / (TO_CONFIRM + 2), 0.99)
        remarks, self._remarks = tuple(self._remarks), []
        index = next(self._indices)
        return Round(
            index, self._pair, tuple(visits), doing or "inspecting", fraction, remarks=remarks
        )
