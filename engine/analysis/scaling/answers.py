"""Questions that a fitted series can answer."""

from dataclasses import dataclass

from ..estimate import Estimate, weighted_sum
from ..series import Series
from .predict import curve, predict


def useful_size(series: Series, share: float = 0.9) -> Estimate | None:
    """The size from which that share of a call is work and not fixed cost."""
    last = series.points[-1] if series.points else None
    if not (series.fit and series.fit.break_even and last and last.size and last.work):
        return None
    return weighted_sum([(share / (1 - share) * last.size / last.work, series.fit.break_even)])


def dominated_until(series: Series) -> Estimate | None:
    """The size up to which fixed cost is over a quarter of a call."""
    return useful_size(series, 0.75)


@dataclass(frozen=True)
class Crossover:
    """A size at which two series change places."""

    size: Estimate
    first_wins_above: bool  # the first series is the faster one just above this size
    extrapolated: bool


def crossovers(a: Series, b: Series) -> list[Crossover]:
    found = []
    previous = None
    for mine in curve(a, 200):
        theirs = predict(b, mine.size)
        if theirs:
            wins = mine.seconds.value < theirs.seconds.value
            if previous is not None and wins != previous:
                found.append(Crossover(Estimate(mine.size), wins, theirs.extrapolated))
            previous = wins
    return found


def growth_verdict(series: Series) -> str | None:
    """ "latency-bound" or "throughput-bound", over the sizes measured."""
    known = [(p.work, p.seconds.value) for p in series.points if p.work and p.seconds]
    if len(known) < 2:
        return None
    slow = known[-1][1] * known[-2][0] < 0.6 * known[-2][1] * known[-1][0]
    return "latency-bound" if slow else "throughput-bound"
