"""Plans a run, one interleaved round at a time."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from ...session.events import Failed
from ...session.session import Session
from ...session.spec import Number


@dataclass(frozen=True)
class Visit:
    series: int
    size: Number | None
    seconds: float  # to spend in timed calls; there is always at least one call
    holdout: bool = False


@dataclass(frozen=True)
class Round:
    index: int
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
        self._session, self._indices, self._random = session, indices, random.Random(seed)
        self._round = 0

    def next_round(self, elapsed: float) -> Round | Stop:
        study = self._session.study
        failed = {(e.series, e.size) for e in self._session.events if isinstance(e, Failed)}
        visits = [
            Visit(index, point.size, 0.01)
            for index in self._indices
            for point in (study.series[index].points if study else ())
            if (index, point.size) not in failed
        ]
        if not visits or self._round == 12:
            return Stop("finished its rounds")
        if elapsed > (self._session.spec.options.max_time or 60):
            return Stop("reached the time limit")
        self._random.shuffle(visits)
        self._round += 1
        return Round(self._round - 1, 0, tuple(visits), self._round / 13, None, "measuring")
