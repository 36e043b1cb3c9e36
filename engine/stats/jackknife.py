"""The one kind of interval: leave out a block of rounds or a process, and see what moves.

Consecutive samples share the machine's state, so they are not independent measurements. Blocks of
rounds and whole processes nearly are.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .arrays import SHORTEST, Floats, Indices, quantile
from .estimate import Estimate

Z95 = 1.959964
BLOCKS = 8  # more would be too short to be independent, and fewer would need a much larger t
# Two processes give one degree of freedom, whose t of 12.7 would hide every real effect.
LEAST_PROCESS_FREEDOM = 2
# A value's weight reaches zero at this many times the upper quartile of the deviations, which is
# 4.6 standard deviations of normal noise. So at most a quarter of the values can be set aside.
REACH = 4.0

# Student's t at 97.5%, nearly straight in 1/freedom. Importing scipy for it would cost 0.2 s.
_FREEDOM = np.array([np.inf, 60, 30, 20, 15, 10, 8, 6, 5, 4, 3, 2.5, 2, 1.5, 1])
_T95 = [Z95, 2.0, 2.042, 2.086, 2.131, 2.228, 2.306, 2.447, 2.571, 2.776, 3.182, 3.575, 4.303]
_T95 += [6.017, 12.706]


def t95(freedom: Floats | float) -> Floats:
    return np.asarray(np.interp(1 / np.maximum(freedom, 1), 1 / _FREEDOM, _T95))


@dataclass(frozen=True)
class Jackknife:
    """The means of a table's columns, and how far each moves when a group of rows is left out.

    The moves are scaled so that their squares add up to the variance of the mean.
    """

    means: Floats
    blocks: Floats  # how many each column has
    by_block: Floats
    by_process: Floats  # it has no rows if there is only one process

    def take(self, columns: Sequence[int] | Indices) -> "Jackknife":
        at = np.asarray(columns, dtype=np.intp)
        moves = self.by_block[:, at], self.by_process[:, at]
        return Jackknife(self.means[at], self.blocks[at], *moves)

    @property
    def errors(self) -> Floats:
        """The standard error of each mean, from its blocks."""
        errors: Floats = np.linalg.norm(self.by_block, axis=0)
        return errors

    def widths(self, weights: Floats | None = None) -> Floats:
        """The 95% half-width of each mean, or of each sum of them, by a column of weights."""
        by_block, by_process, freedom = self.by_block, self.by_process, self.blocks - 1
        if weights is not None:
            by_block, by_process = by_block @ weights, by_process @ weights
            # Welch and Satterthwaite's degrees of freedom, for means of unequal numbers of blocks.
            parts = (weights * self.errors[:, None]) ** 2
            parts /= np.maximum(parts.sum(axis=0), np.finfo(float).tiny)
            spread = (parts**2 / np.maximum(freedom, 1)[:, None]).sum(axis=0)
            freedom = 1 / np.maximum(spread, 1 / max(freedom.max(), 1))
        of_processes = t95(max(len(by_process) - 1, LEAST_PROCESS_FREEDOM))
        widths: Floats = np.maximum(
            t95(freedom) * np.linalg.norm(by_block, axis=0),
            of_processes * np.linalg.norm(by_process, axis=0),
        )
        return widths


def jackknife(values: Floats, weights: Floats, processes: Floats | None = None) -> Jackknife:
    """Rows are in order of time, and a cell with no weight is missing.

    Each column is cut into blocks of its own, since a size may be measured in only a few rounds.
    """
    present = weights > 0
    sums, counts = np.where(present, values * weights, 0.0), present.sum(axis=0)
    means = sums.sum(axis=0) / np.maximum(weights.sum(axis=0), SHORTEST)
    blocks = np.minimum(counts, BLOCKS)
    block = np.maximum(present.cumsum(axis=0) - 1, 0) * blocks // np.maximum(counts, 1)
    residuals, by_process = sums - means * weights, np.zeros((0, len(means)))
    if processes is not None and processes.min() != processes.max():
        process = np.unique(processes, return_inverse=True)[1]
        by_process = _moves(residuals, weights, np.broadcast_to(process[:, None], values.shape))
    return Jackknife(means, blocks.astype(float), _moves(residuals, weights, block), by_process)


def _moves(residuals: Floats, weights: Floats, groups: np.ndarray) -> Floats:
    """How far each column's mean moves without each group of its cells."""
    columns = residuals.shape[1]
    cells, size = (groups * columns + np.arange(columns)).ravel(), (groups.max() + 1) * columns
    residual, weight = (
        np.bincount(cells, each.ravel(), size).reshape(-1, columns) for each in (residuals, weights)
    )
    count, others = np.maximum((weight > 0).sum(axis=0), 1), weight.sum(axis=0) - weight
    moves: Floats = residual / np.where(others > 0, others, np.inf) * np.sqrt(1 - 1 / count)
    return moves


def calm_weights(values: Floats, least_reach: float) -> Floats:
    """Tukey's biweight of each cell, by its distance from its column's median. It is 1 for NaN."""
    distance = np.abs(values - quantile(values, 0.5))
    reach = np.fmax(REACH * quantile(distance, 0.75), least_reach)
    weights: Floats = np.maximum(0.0, 1 - np.nan_to_num(distance / reach) ** 2) ** 2
    return weights


def mean_of(values: Sequence[float], least_reach: float = np.inf) -> Estimate:
    """The mean of amounts that are never negative. With a reach, outliers beyond it count less."""
    column = np.array(values, dtype=float)[:, None]
    found = jackknife(column, calm_weights(column, least_reach))
    mean, width = float(found.means[0]), float(found.widths()[0])
    if found.blocks[0] < 2:
        return Estimate(mean)
    return Estimate(mean, max(0.0, mean - width), mean + width)
