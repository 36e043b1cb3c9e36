"""Robust statistics down the columns of a table whose missing cells are NaN."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

# The upper quartile of |deviation| is 1.15 standard deviations of a normal.
SCALE_QUANTILE, SCALE_PER_SIGMA = 0.75, 1.15
SIGMA_PER_MAD = 1.4826  # of a normal
BIWEIGHT_REACH = 5.0  # standard deviations at which a cell's weight reaches zero
BIWEIGHT_SLOPE = 1.1  # mean weight ÷ mean slope of the biweight at that reach, for normal noise
SECOND_MODE = 2.0  # ratio of the scales from that quartile and from the median, that suggests one
WILDEST = 1.0  # e-folds; a cell further out says no more about the centre than one this far
SHORTEST = 1e-30  # stands in for a time of zero, which has no logarithm
FINEST = 1e-9  # relative; keeps equal cells from dividing by zero


def quantile(table: Floats, share: float) -> Floats:
    """Each column's quantile, NaN for an empty one. Ten times quicker than `np.nanquantile`."""
    ordered = np.sort(table, axis=0)
    position = np.maximum((ordered == ordered).sum(axis=0) - 1, 0) * share
    below, columns = position.astype(np.intp), np.arange(table.shape[1])
    low, high = ordered[below, columns], ordered[np.ceil(position).astype(np.intp), columns]
    result: Floats = low + (high - low) * (position - below)
    return result


def median(values: Floats) -> float:
    ordered = np.sort(values)
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def biweight(table: Floats) -> tuple[Floats, Floats]:
    """Each column's centre by Tukey's biweight, and each cell's influence on it.

    Cells are logarithms. A column's influences sum to zero, and their squares to the variance of
    its centre. A second mode with under half of the cells leaves the centre alone, but with over a
    quarter it widens the interval, since a rerun might find it the larger.
    """
    present = table == table
    counts = present.sum(axis=0)
    centre = quantile(table, 0.5)
    distance = np.abs(table - centre)
    wide = quantile(distance, SCALE_QUANTILE) / SCALE_PER_SIGMA
    tight = np.minimum(wide, SECOND_MODE * SIGMA_PER_MAD * quantile(distance, 0.5))
    # A scale from few cells is often far too small, and would then reject honest ones.
    reach = BIWEIGHT_REACH * (1 + 2 / counts) * np.array([tight, wide])[:, None, :] + FINEST
    deviation = np.where(present, table - centre, 0.0)
    weights = present * np.maximum(0, 1 - (deviation / reach) ** 2) ** 2
    weights /= weights.sum(axis=1, keepdims=True)
    deviation = deviation.clip(-WILDEST, WILDEST)
    shifts = (weights * deviation).sum(axis=1)
    unbiased = np.sqrt(counts / np.maximum(counts - 1, 1))
    return centre + shifts[0], weights[1] * (deviation - shifts[1]) * (BIWEIGHT_SLOPE * unbiased)
