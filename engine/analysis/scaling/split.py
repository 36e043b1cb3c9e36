"""A call's cost in its two parts, and the size at which they are equal."""

import math
from dataclasses import dataclass

import numpy as np

from ...session.spec import Number
from ...stats.estimate import Estimate
from ..series import Series
from .predict import as_estimate, predict
from .work import size_at


@dataclass(frozen=True)
class CostSplit:
    """One call at one size, as the fit has it."""

    total: Estimate
    fixed: Estimate
    marginal: float  # all the rest of the total; negative where the total is below the fixed cost
    fixed_share: float  # over 1 in that case
    extrapolated: bool

    @property
    def marginal_share(self) -> float:
        return 1 - self.fixed_share


def split_at(series: Series, size: Number) -> CostSplit | None:
    """None unless the fit gives a fixed cost that is not negative, and a positive total."""
    fit = series.fit
    call = predict(series, size) if fit else None
    if not (fit and fit.fixed and call and call.cost.value > 0 and fit.fixed.value >= 0):
        return None
    total, fixed = call.cost.value, fit.fixed.value
    return CostSplit(call.cost, fit.fixed, total - fixed, fixed / total, call.extrapolated)


def break_even_size(series: Series) -> Estimate | None:
    """The fit's break-even, converted from units of work to a size on the series' axis."""
    fit = series.fit
    if fit is None or fit.break_even is None or len(fit.knots) < 2:
        return None
    found = fit.break_even
    work = np.array([found.value, found.low, found.high], dtype=float)
    with np.errstate(invalid="ignore"):
        sizes = size_at(fit.knots, work)
    if sizes is None or not math.isfinite(sizes[0]):
        return None
    return as_estimate(*np.where(work == 0, 0.0, sizes).tolist())
