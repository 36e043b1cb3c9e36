"""The estimator: from a table of rounds by sizes to the time of a call at each size.

A time is the mean of its calls, so costs that only some calls pay are in it. The one robust step
is that a visit counts for less if its *usual* call was far from that of the other visits. A busy
neighbour slows every call of a visit, and a recurring cost does not.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from .arrays import SHORTEST, Floats, Indices, median, quantile
from .estimate import Estimate
from .jackknife import BLOCKS, Z95, Jackknife, calm_weights, jackknife

LEAST_REACH = 0.25  # in logarithms: visits this close together are noise, and not a neighbour
PAIRED_REACH = 0.05  # the same for two turns of one round, which met the same machine
REGULAR = 0.85  # of the rounds, that a size must be in to show how slow each was
LEAST_ROUNDS = 5  # from which the rounds' slowness can be told from noise
MEDIAN_ERROR = 1.25  # times the standard error of a mean, for normal noise
QUARTILE_PER_SIGMA = 1.15  # the upper quartile of the deviations, for normal noise
# A short run sees a small part of a slow drift, and all of a sudden step. So a rerun is allowed the
# geometric mean of this and of how much the blocks of rounds differ: 3% for 0.2%, and 30% for 20%.
# It is the least with which intervals hold under the slow drift of benchmarks/simulations.py.
SEEN_WHOLE = 0.45
SHORT_RUN = 1.0  # seconds of calls; a longer run has seen more of the drift, and is allowed less


@dataclass(frozen=True)
class Table:
    """Rows are rounds, in order of time, and columns are sizes. A missing cell has no calls."""

    calls: Floats
    means: Floats  # seconds per call
    paces: Floats  # the usual call of each visit; NaN where it had too few to tell
    processes: Floats  # of each row


@dataclass(frozen=True)
class Times:
    """Arrays are by column, and in seconds unless they say otherwise."""

    replicates: Jackknife
    rounds: Floats
    jitter: Floats  # relative standard deviation from round to round
    noise: Floats  # standard error, less what all sizes share; NaN if no size was repeated
    below: Floats  # how far a time may be too long or too short, for reasons that no round shows
    above: Floats
    slowness: Floats  # of each round, a logarithm; empty unless the sizes took turns
    wander: float = 0.0  # the half-width, in logarithms, by which a rerun may move all sizes alike

    @property
    def costs(self) -> Floats:
        return self.replicates.means

    def widths(self) -> Floats:
        """Half-widths from the rounds. A few may agree by luck, but not beyond the typical size."""
        widths: Floats = np.maximum(self.replicates.widths(), Z95 * self.noise)
        return np.where(self.rounds > 1, widths, np.nan)

    def estimates(self) -> list[Estimate]:
        costs, widths = self.costs, self.widths()
        down, up = np.hypot(widths, self.below), np.hypot(widths, self.above)
        # The same width in logarithms, which cannot reach below zero.
        lows = np.minimum(costs * np.exp(-down / np.maximum(costs, SHORTEST)), costs - self.below)
        bounds = (
            np.where(up == up, each, np.array(None)).tolist() for each in (lows.clip(0), costs + up)
        )
        return list(map(Estimate, costs.tolist(), *bounds))

    def doubted(self, below: Floats, above: Floats) -> "Times":
        return replace(self, below=below, above=above)


def in_turns(table: Table) -> Times:
    """Of sizes that took turns, so that the cells of a row met the same machine."""
    present, paces = table.calls > 0, _logs(table.paces)
    levels = _levels(table)
    regular = present.sum(axis=0) >= REGULAR * present.sum(axis=0).max()
    deviations = levels - quantile(levels, 0.5)
    slowness = quantile(deviations[:, regular].T, 0.5)
    # A visit of one call cannot tell a stall from a neighbour, so the round's other visits do.
    seen = quantile((paces - quantile(paces, 0.5))[:, regular].T, 0.5)
    judged = np.where(paces == paces, paces - quantile(paces, 0.5), seen[:, None])
    weights = table.calls * calm_weights(np.where(present, judged, np.nan), LEAST_REACH)
    means = table.means
    if not regular.all() and len(means) >= LEAST_ROUNDS:
        # A size that was in only some rounds is moved to the speed at which the others were timed.
        factors = np.exp(np.nan_to_num(seen))
        factors /= np.average(factors, weights=weights[:, regular].sum(axis=1))
        means = means / np.where(regular, 1.0, factors[:, None])
    replicates = jackknife(means, weights, table.processes)
    if (shown := slowness == slowness).sum() < LEAST_ROUNDS:
        return _times(table, replicates, replicates.errors)
    own = replicates.errors
    if regular.sum() > 3:  # with fewer sizes, a round's slowness is mostly their own noise
        steadied = table.means / np.exp(np.nan_to_num(slowness))[:, None]
        own = np.minimum(own, jackknife(steadied, weights).errors)
    wander = _wander(slowness[shown], float((table.calls * table.means).sum()))
    return replace(_times(table, replicates, own), slowness=slowness[shown], wander=wander)


def one_by_one(table: Table) -> Times:
    """Of sizes that each ran by themselves, such as a script's steps. Every call counts."""
    replicates = jackknife(table.means, table.calls, table.processes)
    return _times(table, replicates, replicates.errors)


def of_repetitions(table: Table) -> Times:
    """Of another tool's repetitions. Nothing says which were disturbed, so the median stands."""
    means = np.where(table.calls > 0, table.means, np.nan)
    found = jackknife(means, (means == means) * calm_weights(_logs(means), LEAST_REACH))
    found = replace(found, means=quantile(means, 0.5), by_block=MEDIAN_ERROR * found.by_block)
    return _times(table, found, found.errors)


def of_uneven_repetitions(means: Floats, columns: Indices) -> Times:
    """The same from each repetition's time and column, in order of time.

    One table would be nearly empty if a few of many sizes had many repetitions. So columns share a
    table only with those that have about as many.
    """
    counts, order = np.bincount(columns), columns.argsort(kind="stable")
    means, columns = means[order], columns[order]
    rows = np.arange(len(means)) - (counts.cumsum() - counts)[columns]
    costs, blocks, jitter = np.zeros((3, len(counts)))
    moves, classes = np.zeros((min(counts.max(), BLOCKS), len(counts))), np.log2(counts).astype(int)
    for each in set(classes.tolist()):
        own, cells = (classes == each).nonzero()[0], classes[columns] == each
        table = np.full((counts[own].max(), len(own)), np.nan)
        table[rows[cells], np.searchsorted(own, columns[cells])] = means[cells]
        found = of_repetitions(Table(1.0 * (table == table), table, table, np.zeros(len(table))))
        costs[own], blocks[own], jitter[own] = found.costs, found.replicates.blocks, found.jitter
        moves[: len(found.replicates.by_block), own] = found.replicates.by_block
    replicates, rounds = Jackknife(costs, blocks, moves, moves[:0]), counts.astype(float)
    noise, none = _noise(costs, replicates.errors, rounds), np.zeros(len(costs))
    return Times(replicates, rounds, jitter, noise, none, none, np.zeros(0))


def in_pairs(a: Table, b: Table, by_pace: bool) -> Jackknife:
    """Of two sides that took turns: A's columns, then B's. Both get the same weight in each round,
    so whatever the machine did cancels in their differences.

    `by_pace` compares the turns' usual calls, and sets aside the rounds in which only one side was
    disturbed. That is sharper, but blind to a change in only some of the calls.
    """
    weights, sides = ((a.calls > 0) & (b.calls > 0)).astype(float), [a.means, b.means]
    if by_pace:
        sides = [np.where(each.paces == each.paces, each.paces, each.means) for each in (a, b)]
        changes = np.where(weights > 0, _logs(sides[1]) - _logs(sides[0]), np.nan)
        weights *= calm_weights(changes, PAIRED_REACH)
        # The further a round is above its fastest, the less alike its two turns were slowed.
        both = np.where(weights > 0, _logs(sides[0]) + _logs(sides[1]), np.nan)
        weights /= 1 + (np.nan_to_num(both - quantile(both, 0.25)).clip(0) / LEAST_REACH) ** 2
    else:
        weights *= np.minimum(a.calls, b.calls)
    return jackknife(np.hstack(sides), np.hstack([weights, weights]), a.processes)


def _logs(seconds: Floats) -> Floats:
    logs: Floats = np.log(np.maximum(seconds, SHORTEST))
    return logs


def _levels(table: Table) -> Floats:
    """The logarithm of each visit's pace, or at a size that mostly has none, of its mean."""
    present, paced = table.calls > 0, table.paces == table.paces
    by_pace = 2 * paced.sum(axis=0) >= present.sum(axis=0)
    return _logs(np.where(by_pace, table.paces, np.where(present, table.means, np.nan)))


def _times(table: Table, replicates: Jackknife, errors: Floats) -> Times:
    rounds, levels = (table.calls > 0).sum(axis=0).astype(float), _levels(table)
    jitter = quantile(np.abs(levels - quantile(levels, 0.5)), 0.75) / QUARTILE_PER_SIGMA
    noise, none = _noise(replicates.means, errors, rounds), np.zeros(len(rounds))
    return Times(replicates, rounds, jitter, noise, none, none, np.zeros(0))


def _noise(costs: Floats, errors: Floats, rounds: Floats) -> Floats:
    repeated = rounds > 1
    if not repeated.any():
        return np.full(len(costs), np.nan)
    typical = median((errors / np.maximum(costs, SHORTEST) * np.sqrt(rounds))[repeated])
    noise: Floats = np.maximum(errors, costs * typical / np.sqrt(rounds.clip(1)))
    return noise


def _wander(slowness: Floats, seconds: float) -> float:
    """How far the machine's speed in a rerun may be from this run's, as a logarithm."""
    # A running median of three, since a speed that held for a single round is no drift.
    padded = np.concatenate([slowness[2:3], slowness, slowness[-3:-2]])
    held = np.sort([padded[:-2], padded[1:-1], padded[2:]], axis=0)[1]
    found = jackknife(held[:, None], np.ones((len(held), 1)))
    seen = float(found.errors[0] * np.sqrt(found.blocks[0]))
    return math.sqrt(SEEN_WHOLE * seen * SHORT_RUN / max(seconds, SHORT_RUN))
