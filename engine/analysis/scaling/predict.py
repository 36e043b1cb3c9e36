"""The time at any size."""

from dataclasses import dataclass

import numpy as np

from ...session.spec import Number
from ..estimate import Estimate, weighted_sum
from ..series import Series


@dataclass(frozen=True)
class Prediction:
    size: Number
    work: float
    seconds: Estimate
    extrapolated: bool


def predict(series: Series, size: Number) -> Prediction | None:
    fit = series.fit
    known = [(p.size, p.work) for p in series.points if p.size and p.work and p.seconds]
    if not (fit and fit.fixed and fit.marginal and known):
        return None
    work = size * known[-1][1] / known[-1][0]
    seconds = weighted_sum([(1, fit.fixed), (work, fit.marginal)])
    return Prediction(size, work, seconds, not known[0][0] <= size <= known[-1][0])


def curve(series: Series, count: int) -> list[Prediction]:
    sizes = [p.size for p in series.points if p.size and p.seconds]
    grid = np.geomspace(sizes[0], sizes[-1], count).tolist() if sizes else []
    return [found for size in grid if (found := predict(series, size))]
