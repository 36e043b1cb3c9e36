"""The model of a series."""

from collections.abc import Sequence

import numpy as np

from ...session.spec import Number
from ..estimate import Estimate, ratio
from ..series import Fit, Point, Regime
from .tally import Tallies


def fit_series(
    tallies: Tallies, index: int, points: Sequence[Point], holdout: Number | None = None
) -> Fit | None:
    return fit_points(points)


def fit_points(points: Sequence[Point]) -> Fit | None:
    rows = [
        (p.size, p.work, p.seconds.value)
        for p in points
        if p.size and p.work and p.seconds and p.seconds.value > 0 and not p.error
    ]
    if len({row[1] for row in rows}) < 2:
        return None
    _, x, y = np.array(rows).T
    solve = np.linalg.pinv(np.stack([1 / y, x / x.max() / y], axis=1))
    terms = solve.sum(axis=1) / [1, x.max()]
    scatter = np.sqrt((((terms[0] + terms[1] * x) / y - 1) ** 2).sum() / max(1, len(x) - 2))
    halves = 2 * scatter * np.linalg.norm(solve, axis=1) / [1, x.max()]
    fixed, marginal = (
        Estimate(max(0.0, v), max(0.0, v - h), max(0.0, v) + h)
        for v, h in zip(terms.tolist(), halves.tolist(), strict=True)
    )
    regime = Regime(rows[0][0], rows[-1][0], fixed.value, marginal.value)
    return Fit("linear", fixed, marginal, ratio(fixed, marginal), (regime,))
