"""The policy for a race: a reference and its rivals take turns, until each gain is clear."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ...analysis.compare.gain import Gain, gain_of
from ...stats.estimate import half_width
from .plan import Key, Round, Stop, Visit
from .turns import SideTrials, starting

KEY: Key = (0, None)
FEWEST_ROUNDS, TO_SETTLE, MOST_ROUNDS = 3, 4, 24  # a trial's first round does not count
SECONDS = 1.2  # of turns for each side, after which an unclear gain stays so
LONGEST_ROUND = 4.0  # seconds; beyond this, the fewest rounds have to do
SHARP = 0.08  # the relative half-width at which a winner can be ranked
FOR_HORIZON = 3.0  # seconds for each side
APART = 2.0  # times faster, from which a side makes more steps than the others


@dataclass(frozen=True)
class Race:
    """The first side is the reference. A guest takes its turns in the reference's process."""

    sides: Mapping[str, SideTrials]
    guests: Collection[str]
    process: int
    together: bool  # otherwise only one trial is alive at a time
    horizon: int  # steps that all make, so that what comes between steps is seen
    doing: str
    fraction: float
    remaining: float | None
    compiles: bool = False  # so the sides make their first steps at the same time
    alike: bool = False  # its steps all do the same work, so the sides need not make the same ones


class RacePolicy:
    def __init__(self, race: Race, indices: Iterator[int]) -> None:
        self._race, self._indices, self._elapsed = race, indices, 0.0
        self._reference, *self._rivals = race.sides
        self.gains: dict[str, Gain | None] = {}
        self._plan = self._rounds()

    def next_round(self, elapsed: float, reserved: float = 0.0) -> Round | Stop:
        self._elapsed = elapsed
        return next(self._plan)

    def _rounds(self) -> Iterator[Round | Stop]:
        race, made = self._race, list[tuple[int, int, int]]()
        for group in [[*race.sides]] if race.together else [[side] for side in race.sides]:
            own = [starting(KEY, side) for side in group if side not in race.guests]
            yield replace(self._round(own), sets_up=True, at_once=race.compiles)
            racing = [side for side in group if race.sides[side].is_alive(KEY)]
            for index, lead, steps in list(made) or self._new_rounds(racing, made):
                turns = [self._turn(side, racing, lead, steps) for side in racing]
                yield replace(self._round(turns), index=index, shuffled=True)
                if race.together and (over := [s for s in racing[1:] if self._is_over(s, made)]):
                    racing[:] = [side for side in racing if side not in over]
                    yield self._round([Visit(*KEY, 0, side, act="end") for side in over])
            self.gains |= {s: self._gain(s) for s in racing if s != self._reference}
            yield self._round([Visit(*KEY, 0, side, act="end") for side in group])
        yield Stop("the race is over")

    def _turn(self, side: str, racing: Sequence[str], lead: int, steps: int) -> Visit:
        race = self._race
        paces = [race.sides[each].usual(KEY) for each in racing]
        if race.alike and race.together and max(paces) > APART * min(paces):
            lead, steps = race.sides[side].pace(KEY)
            lead = max(lead, bool(race.guests))
        return Visit(*KEY, 0, side, act="turn", steps=steps, lead=lead)

    def _new_rounds(
        self, racing: Sequence[str], made: list[tuple[int, int, int]]
    ) -> Iterator[tuple[int, int, int]]:
        """They are also added to `made`. All sides make as many steps, on the same batches."""
        race, began = self._race, self._elapsed
        reference, seconds = race.sides[self._reference], SECONDS * len(racing)
        for count in itertools.count():
            if not reference.is_alive(KEY) or (race.together and self._rivals and not racing[1:]):
                return
            spent = self._elapsed - began
            least = FEWEST_ROUNDS if spent > LONGEST_ROUND * count else TO_SETTLE
            enough = count >= MOST_ROUNDS or (count >= least and spent > seconds)
            if enough and (self._is_far_enough() or spent > FOR_HORIZON * len(racing)):
                return
            trials = [race.sides[side] for side in racing]
            lead, needed = map(max, zip(*(each.pace(KEY, 2) for each in trials), strict=True))
            steps = max(needed, min(each.pace(KEY)[1] for each in trials))
            if enough:  # only the horizon is left
                steps *= 4
            made.append((next(self._indices), max(lead, bool(race.guests)), steps))
            yield made[-1]

    def _is_far_enough(self) -> bool:
        leader = self._race.sides[self._reference].leader(KEY)
        return not leader or leader.steps >= self._race.horizon

    def _is_over(self, side: str, made: Sequence[object]) -> bool:
        if len(made) < FEWEST_ROUNDS and self._race.sides[side].is_alive(KEY):
            return False
        gain = self.gains[side] = self._gain(side)
        if not (gain and self._race.sides[side].is_alive(KEY)):
            return not self._race.sides[side].is_alive(KEY)
        if not self._is_far_enough():
            return (gain.factor.high or 1) < 0.5
        sharp = (half_width(gain.factor) or 1) < SHARP * gain.factor.value
        settles = len(made) >= TO_SETTLE and (gain.is_none or (gain.is_faster and sharp))
        return gain.is_slower or settles

    def _gain(self, side: str) -> Gain | None:
        a, b = (self._race.sides[each].runs(KEY) for each in (self._reference, side))
        return gain_of(a, b, between=bool(self._race.horizon))

    def _round(self, visits: Sequence[Visit]) -> Round:
        race = self._race
        index, left = next(self._indices), race.remaining
        return Round(index, race.process, tuple(visits), race.doing, race.fraction, remaining=left)
