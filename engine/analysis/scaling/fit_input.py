"""The points that a model is fitted to, and how far each can be trusted."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...session.spec import Number
from ...stats.estimate import Estimate, half_width
from ..series import Point
from .arrays import Floats, median
from .panel import Panel
from .replicates import Z95, Replicates, t95

# Alignment and cache effects put sure deviations of a few percent on any real line. A model is
# not asked to follow those.
TOLERANCE = 0.03
SMALLEST, LARGEST = 1e-40, 1e40  # of work and time; fourth powers of ratios must not overflow
# Quantiles of a bend that is all noise, in standard deviations of the points (by simulation).
MEDIAN_BEND_PER_SIGMA, THIRD_BEND_PER_SIGMA = 0.65, 0.42
FEW_BENDS = 3  # fewer show only the curve's own shape
MANY_BENDS = 8  # from here a cliff or a spike no longer moves their median much
NOISE_PER_BEND = 0.02  # it takes many bends to show that much noise, and not a shape, is at work
SPIKE = 1.25  # times the slower of a point's two neighbours


@dataclass(frozen=True)
class FitInput:
    """Arrays are by ascending work, and in the series' quantity unless they say otherwise."""

    sizes: list[Number]
    work: Floats
    costs: Floats
    estimates: list[Estimate]
    noise: Floats  # standard error that is the point's own; NaN if unknown
    loose: Floats  # half-widths that `replicates` does not hold, taken as independent
    replicates: Replicates | None

    @property
    def repeated(self) -> bool:
        """Whether the noise is known from repeats. If not, only scatter can show it."""
        return not np.isnan(self.noise).any()

    @cached_property
    def chord_bends(self) -> Floats:
        """How far each inner point is from the line through its two neighbours, relative to it."""
        x, y = self.work, np.abs(self.costs)
        chord = (y[:-2] * (x[2:] - x[1:-1]) + y[2:] * (x[1:-1] - x[:-2])) / (x[2:] - x[:-2])
        bends: Floats = np.abs(np.log(chord / y[1:-1]))
        return bends

    @cached_property
    def bends(self) -> Floats:
        """The same, or from the power law through them if that is nearer."""
        x, y = np.log(self.work), np.log(np.abs(self.costs))
        power = y[:-2] + (y[2:] - y[:-2]) * (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
        bends: Floats = np.minimum(self.chord_bends, np.abs(power - y[1:-1]))
        return bends

    @cached_property
    def scatter(self) -> float:
        """A point's relative standard deviation, from the small bends: a cliff makes two large."""
        count = len(self.bends)
        if count < FEW_BENDS:
            return NOISE_PER_BEND
        if count >= MANY_BENDS:
            return min(median(self.bends) / MEDIAN_BEND_PER_SIGMA, NOISE_PER_BEND * count)
        seen = float(np.sort(self.bends)[(count - 1) // 3]) / THIRD_BEND_PER_SIGMA
        return min(seen, NOISE_PER_BEND * count)

    @property
    def scatter_width(self) -> float | None:
        """A point's relative half-width, from the bends. A few give only a generous guess."""
        if len(self.bends) < FEW_BENDS:
            return Z95 * float(self.bends.min()) if len(self.bends) else None
        return float(t95(len(self.bends))) * median(self.bends) / MEDIAN_BEND_PER_SIGMA

    @cached_property
    def error(self) -> Floats:
        """The standard error of each point against its neighbours."""
        return np.where(np.isnan(self.noise), self.scatter * np.abs(self.costs), self.noise)

    @cached_property
    def sigma(self) -> Floats:
        """The deviation from a model that is unremarkable at each point."""
        sigma: Floats = np.hypot(self.error, TOLERANCE * self.costs)
        if not self.repeated:
            # A lone spike in unrepeated values is more likely a hiccup than a regime.
            y = self.costs
            spikes = y[1:-1] > SPIKE * np.maximum(y[:-2], y[2:])
            sigma[1:-1] = np.where(spikes, np.maximum(sigma[1:-1], y[1:-1]), sigma[1:-1])
        return sigma

    def widths(self, gradients: Floats) -> Floats:
        """The half-width, from measurement noise, of each column's weighted sum of the times."""
        widths: Floats = np.linalg.norm(gradients * self.loose[:, None], axis=0)
        if self.replicates is None:
            return widths
        widths = np.hypot(widths, self.replicates.widths(gradients * self.costs[:, None]))
        least = Z95 * np.linalg.norm(gradients * np.nan_to_num(self.noise)[:, None], axis=0)
        return np.asarray(np.maximum(widths, least))  # a few rounds may agree by luck


def gather(points: Iterable[Point], panel: Panel | None = None) -> FitInput | None:
    """The evidence in these points, or None if they do not span two amounts of work."""
    by_work: dict[float, tuple[Number, Estimate, int]] = {}
    for point in points:
        size, work, seconds = point.size, point.work, point.cost
        if size is None or work is None or seconds is None or point.error or point.wrong:
            continue
        # A difference of times may be negative by chance, and dropping those would bias the rest.
        timed = SMALLEST < abs(seconds.value) < LARGEST
        if timed and SMALLEST < size < LARGEST and SMALLEST < work < LARGEST:
            key = float(f"{work:.9g}")  # closer than this, two amounts of work are the same
            if key not in by_work or point.rounds >= by_work[key][2]:
                by_work[key] = size, seconds, point.rounds
    if len(by_work) < 2:
        return None
    works = {size: float(work) for work, (size, _, _) in sorted(by_work.items())}
    sizes, estimates = list(works), [by_work[work][1] for work in works.values()]
    times = np.array([estimate.value for estimate in estimates], dtype=float)
    if panel is not None and all(size in panel.columns for size in sizes):
        columns = [panel.columns[size] for size in sizes]
        times, estimates = panel.costs[columns], [panel.estimate(size) for size in sizes]
        replicates, noise = panel.replicates.take(columns), panel.noise[columns] * times
        if (replicates.counts > 1).mean() < 0.5:  # too few repeats to speak for the other sizes
            noise = np.where(replicates.counts > 1, noise, np.nan)
        loose = np.where(replicates.counts > 1, panel.loose[columns] * times, Z95 * noise)
    else:
        replicates, loose = None, np.array([half_width(e) for e in estimates], dtype=float)
        noise = loose / Z95
    amounts = np.array(list(works.values()))
    return FitInput(sizes, amounts, times, estimates, noise, np.nan_to_num(loose), replicates)
