"""A fitted formula as a function of sizes, with the interval of what it predicts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...session.spec import Number
from ...stats.arrays import Floats
from ...stats.estimate import Estimate
from ...stats.jackknife import t95
from ...stats.lines import TOLERANCE
from ..scaling.model import UNSEEN_BEND
from ..scaling.predict import LARGEST, work_at
from ..series import Knot
from .grid import Sizes
from .terms import Formula


@dataclass(frozen=True)
class SurfaceModel:
    best: Formula
    rivals: list[Formula]  # all that the data leave possible
    work: Mapping[Number, float] | None  # where the first variable is work, its amount at each size
    highest: Floats  # of each variable, among the fitted points
    # Relative, below and above: the doubt that all points share, which more of them do not narrow.
    shared: tuple[float, float]

    def width(self, formula: Formula) -> float:
        """The relative half-width of one point about a formula."""
        return float(t95(len(formula.misses) - len(formula.powers))) * formula.error

    def value(self, sizes: Sizes) -> float:
        """The best formula's alone, which is much quicker than its interval."""
        return self.best.at(variables(sizes, self.work) / self.highest)[0]

    def at(self, sizes: Sizes) -> Estimate | None:
        """The interval reaches over every rival, which matters most beyond the measured sizes."""
        place = variables(sizes, self.work)
        with np.errstate(all="ignore"):
            scaled = place / self.highest
            values, variances = np.array([each.at(scaled) for each in self.rivals]).T
        if not 0 < values[0] <= values.max() < LARGEST:
            return None
        widths = np.array([self.width(each) for each in self.rivals])
        reach = widths * np.sqrt(variances + values**2)
        value, low, high = map(float, (values[0], (values - reach).min(), (values + reach).max()))
        # A bend too slight to be seen among the measured sizes grows with the distance from them.
        unseen = UNSEEN_BEND + max(TOLERANCE, self.best.error) * float(
            np.log2(np.maximum(scaled, 1)).sum()
        )
        down = math.hypot(value - low, value * self.shared[0], value * -math.expm1(-unseen))
        up = math.hypot(high - value, value * self.shared[1], value * math.expm1(unseen))
        return Estimate(value, max(0.0, value - down), value + up)


def variables(sizes: Sizes, work: Mapping[Number, float] | None) -> Floats:
    return np.array([work_between(work, sizes[0]) if work else sizes[0], *sizes[1:]], dtype=float)


def work_between(known: Mapping[Number, float], size: Number) -> float:
    """The work at any size, from that at two sizes or more."""
    if size in known:
        return known[size]
    knots = [Knot(at, work, Estimate(0.0), 0.0) for at, work in known.items()]
    return float(work_at(knots, np.array([size], dtype=float))[0])
