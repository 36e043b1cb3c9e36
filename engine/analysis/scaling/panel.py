"""From a table of rounds by sizes to each size's time, apart from the machine's changing speed.

In logarithms, a cell is its size's time, plus its round's slowness, plus noise. Slowness is common
to all sizes, so it widens every interval but says nothing about the shape of the curve.
"""

import math
from dataclasses import dataclass

import numpy as np

from ...session.spec import Number
from ..estimate import Estimate
from .arrays import (
    SCALE_PER_SIGMA,
    SCALE_QUANTILE,
    SHORTEST,
    Flags,
    Floats,
    biweight,
    median,
    quantile,
)
from .replicates import Replicates

WIDEST = 30.0  # a half-width in e-folds, beyond which a bound says nothing and could overflow
ANCHOR_SHARE = 0.85  # a size gauges the machine's speed if it is in this share of the rounds
LEAST_ANCHORS = 4  # with fewer, their median is mostly their own noise
FEW_ROUNDS = 5  # below this only the median is safe from an outlier
MEDIAN_PENALTY = 1.1  # the median's standard error over the biweight's, at such counts

# Rounds were disturbed if they form a slow group, well apart from a fast one of some size.
LEAST_SLOWDOWN = math.log(1.25)
LEAST_SEPARATION = 5.0  # in standard deviations of the fast group; halving a ramp gives 3
LEAST_CALM_ROUNDS, LEAST_CALM_SHARE = 3, 0.15


@dataclass(frozen=True)
class Panel:
    columns: dict[Number | None, int]
    seconds: Floats
    widths: Floats  # half-widths in logarithms; NaN where there is one round
    noise: Floats  # relative standard error, less what all sizes share; NaN if unknown
    jitter: float | None  # typical relative standard deviation of one size from round to round
    replicates: Replicates
    slowness: Floats  # logarithm, of each round; empty unless the rounds follow each other in time
    disturbed: Flags  # the rounds that were left out for being slow

    def estimate(self, size: Number | None) -> Estimate:
        column = self.columns[size]
        value, width = float(self.seconds[column]), float(self.widths[column])
        if not width < WIDEST:
            return Estimate(value)
        return Estimate(value, value * math.exp(-width), value * math.exp(width))


def estimate_panel(
    sizes: list[Number | None], table: Floats, processes: Floats, timed: bool
) -> Panel:
    """`timed` says that a row's cells were measured together, and the rows one after another."""
    medians = quantile(table, 0.5)
    logs = np.log(np.maximum(table, SHORTEST) / np.maximum(medians, SHORTEST))
    counts = (logs == logs).sum(axis=0)
    if timed and len(table) >= FEW_ROUNDS:
        anchors = counts >= ANCHOR_SHARE * counts.max()
        slowness = np.nan_to_num(quantile(logs[:, anchors].T, 0.5))
        disturbed = _disturbed(slowness, processes, int(anchors.sum()))
        calm = np.where(disturbed, np.nan, slowness)
        level, shared = biweight(calm[:, None])
        slowness = slowness - level
        # A size seen almost only in slow rounds keeps them, corrected by the other sizes.
        enough = (logs == logs)[~disturbed].sum(axis=0) >= LEAST_CALM_ROUNDS
        logs[np.ix_(disturbed, enough)] = np.nan
        counts = (logs == logs).sum(axis=0)
        corrected = ~anchors | ~enough | (anchors.sum() >= LEAST_ANCHORS)
        centres, own = biweight(logs - slowness[:, None] * corrected)
        influence = own + shared * corrected
        jitters = quantile(np.abs(logs - centres), SCALE_QUANTILE)
    else:
        slowness, disturbed = np.zeros(0), np.zeros(len(table), dtype=bool)
        centres, own = np.zeros(len(sizes)), biweight(logs)[1] * MEDIAN_PENALTY
        influence = own
        jitters = quantile(np.abs(logs), SCALE_QUANTILE)
    kept = ~disturbed | influence.any(axis=1)
    replicates = Replicates(influence[kept], counts.astype(float), processes[kept])
    repeated = counts > 1
    noise = np.sqrt((own**2).sum(axis=0))
    if repeated.any():
        # One size's few rounds may agree by luck, so none is trusted more than the typical size.
        typical = median((noise * np.sqrt(counts))[repeated])
        noise = np.maximum(noise, typical / np.sqrt(counts))
    return Panel(
        columns={size: column for column, size in enumerate(sizes)},
        seconds=medians * np.exp(centres),
        widths=np.where(repeated, replicates.point_widths(), np.nan),
        noise=noise if repeated.any() else np.full(len(sizes), np.nan),
        jitter=median(jitters[repeated]) / SCALE_PER_SIGMA if repeated.any() else None,
        replicates=replicates,
        slowness=slowness,
        disturbed=disturbed,
    )


def _disturbed(slowness: Floats, processes: Floats, witnesses: int) -> Flags:
    """The rounds in which something else had the machine. A neighbour only ever slows it."""
    none = np.zeros(len(slowness), dtype=bool)
    ordered, count = np.sort(slowness), len(slowness)
    if ordered[-1] - ordered[0] < LEAST_SLOWDOWN:
        return none
    splits = np.arange(max(LEAST_CALM_ROUNDS, math.ceil(LEAST_CALM_SHARE * count)), count)
    # The split that most separates two groups (Otsu's), with wild rounds reined in.
    tamed = np.minimum(ordered, ordered[splits[0] - 1] + 4 * LEAST_SLOWDOWN)
    sums = (tamed - tamed.mean()).cumsum()[splits - 1]
    split = splits[np.argmax(sums**2 / (splits * (count - splits)))]
    fast, slow = median(ordered[:split]), median(ordered[split:])
    deviation = 1.4826 * median(np.abs(ordered[:split] - fast))  # MAD to standard deviation
    if slow - fast < max(LEAST_SLOWDOWN, LEAST_SEPARATION * deviation):
        return none
    disturbed: Flags = slowness > (fast + slow) / 2
    switches = np.count_nonzero(np.diff(disturbed))
    if witnesses < LEAST_ANCHORS and switches > max(2, split * (count - split) / count):
        return none  # over half of what chance gives: the code itself may have two speeds
    if set(processes[~disturbed].tolist()) != set(processes.tolist()):
        return none  # a process that is slow throughout is a replicate, not a disturbance
    return disturbed
