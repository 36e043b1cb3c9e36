"""From a table of rounds by sizes to each size's time, apart from the machine's changing speed.

In logarithms, a cell is its size's time, plus its round's slowness, plus noise. Slowness is common
to all sizes, so it widens every interval but says nothing about the shape of the curve.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...session.spec import Number
from ...stats.estimate import Estimate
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
from .replicates import Z95, Replicates
from .speeds import reach

ANCHOR_SHARE = 0.85  # a size shows a round's slowness if it is in this share of the rounds
LEAST_ANCHORS = 4  # with fewer, their median is mostly their own noise
FEW_ROUNDS = 5  # below this only the median is safe from an outlier
MEDIAN_PENALTY = 1.1  # the median's standard error over the biweight's, at such counts
LEAST_GROUP = 3  # rounds at the run's speed, from which those at another are left out
SENSITIVE = 0.05  # a series that changes by less with the machine's speed keeps all its rounds


@dataclass(frozen=True)
class Panel:
    columns: dict[Number | None, int]
    costs: Floats
    widths: Floats  # half-widths in logarithms; NaN where there is one round
    noise: Floats  # relative standard error, less what all sizes share; NaN if unknown
    loose: Floats  # the relative half-width that is in `widths` but not in `replicates`
    jitter: Floats  # relative standard deviation from round to round
    replicates: Replicates
    slowness: Floats  # of each round, a logarithm; empty unless they follow each other in time
    reach: tuple[float, float]  # how far the slowness went below and above zero
    missed: Floats  # how many of each size's rounds were left out, for being at another speed

    def estimate(self, size: Number | None) -> Estimate:
        column = self.columns[size]
        value, width = float(self.costs[column]), float(self.widths[column])
        if math.isnan(width):
            return Estimate(value)
        return Estimate(value, value * math.exp(-width), value * math.exp(width))

    def plus(self, extra: Floats, half_widths: Floats) -> "Panel":
        """With a cost added to each size that its rounds do not show, and a doubt of its own."""
        costs = self.costs + extra
        share, loose = (each / np.maximum(costs, SHORTEST) for each in (self.costs, half_widths))
        return replace(
            self,
            costs=costs,
            widths=np.hypot(self.widths * share, np.log1p(loose)),
            noise=np.hypot(self.noise * share, loose / Z95),
            loose=loose,
            replicates=replace(self.replicates, influence=self.replicates.influence * share),
        )


def estimate_panel(
    sizes: list[Number | None], table: Floats, processes: Floats, other_speed: Flags | None
) -> Panel:
    """`other_speed` marks the rounds that were not at the run's speed. It is None unless a row's
    cells were measured together, and the rows one after another."""
    medians = quantile(table, 0.5)
    logs = np.log(np.maximum(table, SHORTEST) / np.maximum(medians, SHORTEST))
    if other_speed is not None and len(table) >= FEW_ROUNDS:
        parts = _apart_from_slowness(logs, other_speed)
    else:
        own = biweight(logs)[1] * MEDIAN_PENALTY
        parts = _Parts(logs, np.zeros(len(sizes)), own, own, np.zeros(0))
    counts = (parts.logs == parts.logs).sum(axis=0).astype(float)
    kept = (parts.logs == parts.logs).any(axis=1)
    replicates = Replicates(parts.influence[kept], counts, processes[kept])
    repeated = counts > 1
    noise = np.full(len(sizes), np.nan)
    if repeated.any():
        # One size's few rounds may agree by luck, so none is trusted more than the typical size.
        noise = np.sqrt((parts.own**2).sum(axis=0))
        noise = np.maximum(noise, median((noise * np.sqrt(counts))[repeated]) / np.sqrt(counts))
    return Panel(
        columns={size: column for column, size in enumerate(sizes)},
        costs=medians * np.exp(parts.centres),
        widths=np.where(repeated, np.maximum(replicates.point_widths(), Z95 * noise), np.nan),
        noise=noise,
        loose=np.zeros(len(sizes)),
        jitter=quantile(np.abs(parts.logs - parts.centres), SCALE_QUANTILE) / SCALE_PER_SIGMA,
        replicates=replicates,
        slowness=parts.slowness,
        reach=parts.reach,
        missed=(logs == logs).sum(axis=0) - counts,
    )


@dataclass(frozen=True)
class _Parts:
    logs: Floats  # the cells that count
    centres: Floats
    own: Floats  # each cell's influence on its centre, less its round's slowness
    influence: Floats  # with it
    slowness: Floats  # of the rounds that show it
    reach: tuple[float, float] = (0.0, 0.0)


def _apart_from_slowness(logs: Floats, other_speed: Flags) -> _Parts:
    present = logs == logs
    counts = present.sum(axis=0)
    anchors = counts >= ANCHOR_SHARE * counts.max()
    several = bool(anchors.sum() >= LEAST_ANCHORS)
    slowness = quantile(logs[:, anchors].T, 0.5)
    shown = slowness == slowness
    slowness = np.nan_to_num(slowness)
    away = other_speed & _depends_on_speed(slowness[shown], other_speed[shown])
    level, shared = biweight(np.where(away | ~shown, np.nan, slowness)[:, None])
    slowness = (slowness - level) * shown
    # A size seen almost only at another speed keeps those rounds, corrected by the other sizes.
    enough = present[~away].sum(axis=0) >= LEAST_GROUP
    logs = np.where(away[:, None] & enough, np.nan, logs)
    corrected = ~anchors | ~enough | several
    centres, own = biweight(logs - slowness[:, None] * corrected)
    noise = None
    if several:  # the error of a median of that many cells
        residuals = np.abs(logs - slowness[:, None] - centres)[:, anchors]
        spread = median(quantile(residuals, SCALE_QUANTILE)) / SCALE_PER_SIGMA
        noise = spread * math.sqrt(math.pi / 2 / (anchors.sum() - 1))
    found = reach(slowness[shown], noise) if shown.sum() >= FEW_ROUNDS else (0.0, 0.0)
    return _Parts(logs, centres, own, own + shared * corrected, slowness[shown], found)


def _depends_on_speed(slowness: Floats, other_speed: Flags) -> bool:
    """False too where the series has too few rounds at the run's speed to be reported at it."""
    if (~other_speed).sum() < 2 or not other_speed.any():
        return False
    return abs(median(slowness[other_speed]) - median(slowness[~other_speed])) > SENSITIVE
