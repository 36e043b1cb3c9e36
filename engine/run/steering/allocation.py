"""Shares one round out among a series' points, by what each would gain per second."""

import math
from collections.abc import Collection

from ...session.spec import Number
from .needs import Needs
from .series_state import SeriesState

CHEAP = 2.0  # visits' worth of time: a point this cheap is in every round, to gauge the machine
LEAST_LENGTH, MOST_LENGTH = 0.5, 2.0  # of a cheap point's visit, against the usual
LEAST_SHARE = 0.25  # of a usual visit's time each round, that even an unneeded point earns


def allocate(
    series: SeriesState, needs: Needs, owed: Collection[Number | None], usual: float
) -> dict[Number | None, float]:
    """Sizes to visit, and for how long.

    The variance of a sum is least, for the time spent, when each point's number of visits goes as
    its standard deviation's part in that sum over the root of its cost (Neyman's allocation).
    """
    points = series.live()
    costs = {size: point.cost(usual) for size, point in points.items()}
    worth = {
        size: math.sqrt(needs.blame.get(size, 0.0) * series.rounds(size) / costs[size])
        for size in points
    }
    best, total = max(worth.values(), default=0.0), sum(worth.values())
    visits: dict[Number | None, float] = {}
    for size, point in points.items():
        if costs[size] <= CHEAP * usual:
            length = worth[size] / total * len(points) if total and size not in owed else 1.0
            visits[size] = usual * min(max(length, LEAST_LENGTH), MOST_LENGTH)
            continue
        rate = max(worth[size] / best if best else 0.0, LEAST_SHARE * usual / costs[size])
        point.credit += 1.0 if size in owed else rate
        if point.credit >= 1:
            point.credit -= 1
            # A visit that has to be set up again is made long enough to be worth it.
            reload = point.reload / max(1, series.rounds(size))
            visits[size] = max(usual, min(reload, point.extra) / 2)
    return visits
