"""Running summaries of every point's samples."""

import numpy as np

from ...session.events import Samples
from ...session.spec import Number
from ..estimate import Estimate
from ..series import Point, Spread


class Tallies:
    def __init__(self) -> None:
        self._visits: dict[tuple[int, Number | None], list[Samples]] = {}

    def add(self, event: Samples) -> None:
        if event.seconds:
            self._visits.setdefault((event.series, event.size), []).append(event)

    def point(self, series: int, size: Number | None, work: float | None) -> Point:
        visits = self._visits.get((series, size))
        if not visits:
            return Point(size, work)
        from scipy.special import stdtrit

        every = np.concatenate([visit.seconds for visit in visits])
        rounds = np.array([np.median(visit.seconds) for visit in visits])
        value, mean = float(rounds.mean()), float(every.mean())
        seconds = Estimate(value)
        if len(rounds) > 1:
            half = float(stdtrit(len(rounds) - 1, 0.975) * rounds.std(ddof=1) / len(rounds) ** 0.5)
            seconds = Estimate(value, max(0.0, value - half), value + half)
        median, low, high, p95, p99 = map(float, np.quantile(every, [0.5, 0, 1, 0.95, 0.99]))
        cv = float(every.std(ddof=1)) / mean if len(every) > 1 and mean > 0 else None
        marked = sum(len(visit.seconds) for visit in visits if visit.marks)
        spread = Spread(median, mean, low, high, p95, p99, cv)
        return Point(size, work, len(every), len(rounds), seconds, spread, marked)
