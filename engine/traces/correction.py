"""Takes the cost of looking out of the pieces of inspected steps. Tables are of pieces by steps.

How much longer the steps took than usual is known. Where they did is known only roughly, from how
often the tracer and the profiler were at work in each piece.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..stats.arrays import Floats

Rows = NDArray[np.bool_]

SURELY = 0.6  # of the estimated cost of looking, which is taken off in any case
MOST_FACTOR = 8.0  # times that estimate; any further excess is a slow moment of the machine's
KEPT = 0.03  # of a piece, whatever the correction: a tight loop is up to 30 times slower traced
DOUBT = 2.0  # times the estimate, that looking may well have cost
POLLING = 0.4  # of the estimate for loops; with less excess than that, they were not slowed
HICCUP, LARGE = 2.0, 0.02  # times a piece's median, and of a step


class Table(NamedTuple):
    """Times are nanoseconds."""

    times: Floats
    costs: Floats  # of looking, as estimated
    looping: Rows
    phase: NDArray[np.int_]  # of each piece, as a place in `usual`
    usual: Sequence[float]  # the phases of a step that is not inspected


def corrected(table: Table) -> Floats:
    """Looking slows many small operators far more than a few large ones, so each phase is corrected
    by itself, and then gets its usual time. A wait for data needs that too, since a loader gets
    ahead of slower steps."""
    times = table.times.copy()
    for phase, usual in enumerate(table.usual):
        rows = table.phase == phase
        own = without_looking(times[rows], table.costs[rows], table.looping[rows], usual)
        times[rows] = own * usual * own.shape[1] / (own.sum() or 1.0)
    return times


def without_hiccups(times: Floats) -> Floats:
    """A piece that is far longer in one step than in most has waited for something else."""
    if times.shape[1] < 3:
        return times
    usual = np.median(times, axis=1, keepdims=True)
    odd = (times > HICCUP * usual) & (times - usual > LARGE * np.median(times.sum(axis=0)))
    return np.where(odd, usual, times)


def without_looking(times: Floats, costs: Floats, looping: Rows, usual: float) -> Floats:
    """`usual` is the time of these pieces together, in a step that is not inspected.

    A tracer slows Python that is `looping` many times over, or else not at all: a loop that polls
    until something happens only makes fewer turns. The excess shows which.
    """
    if looping.any():
        others = np.minimum(DOUBT * costs, times)[~looping].sum()
        excess = times.sum() - others - usual * times.shape[1]
        if excess < POLLING * np.minimum(costs, times)[looping].sum():
            costs = costs * ~looping[:, None]
    return _less_looking(times, costs, usual)


def _less_looking(times: Floats, costs: Floats, usual: float) -> Floats:
    """A long piece loses a multiple of its estimate. A piece that is nearly all looking shrinks in
    proportion instead, since a small error in that multiple would wipe it out."""
    times = np.maximum(times - SURELY * costs, KEPT * times)

    def less(factor: float) -> Floats:
        left: Floats = times**2 / np.maximum(times + factor * costs, 1e-9)
        return left

    low, high = 0.0, MOST_FACTOR
    for _ in range(12):
        middle = (low + high) / 2
        too_long = less(middle).sum() > usual * times.shape[1]
        low, high = (middle, high) if too_long else (low, middle)
    return less(low)
