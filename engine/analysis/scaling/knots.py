"""The knots of a fit: the time at each fitted size, from which any other is predicted."""

import numpy as np

from ...stats.estimate import Estimate
from ..series import Knot
from .arrays import Floats
from .fit_input import FitInput
from .lines import Line, cost, half_widths

LEAST_LEAN = 0.5  # without repeats, noise is only a guess, and real bends pass for it
MOST_EXACT = 32  # knots whose intervals are worked out; in a denser sweep the rest lie between


def knots_on_line(data: FitInput, line: Line) -> tuple[Knot, ...]:
    """Each interval is for one size's time, so it includes the scatter about the line."""
    x = data.work
    fitted = line.intercept + line.slope * x
    # Each knot leans towards its measurement by the share of the residuals that is not noise.
    residuals = data.costs - fitted
    seen, noise = (float(np.mean((r / data.sigma) ** 2)) for r in (residuals, data.error))
    lean = 1 - noise / seen if seen > noise else 0.0
    best = np.maximum(fitted + residuals * max(lean, 0 if data.repeated else LEAST_LEAN), 0)
    picked = np.unique(np.linspace(0, len(x) - 1, MOST_EXACT).round().astype(int))
    gradients = line.gradients @ np.array([np.ones(len(picked)), x[picked]])
    exact = half_widths(data, line, gradients)
    widths: list[float] | list[None] = [None] * len(x)
    if exact is not None:
        widths = np.hypot(np.interp(x, x[picked], exact), (line.scatter or 0) * fitted).tolist()
    columns = x.tolist(), best.tolist(), widths, fitted.tolist()
    return tuple(
        Knot(size, work, cost(time, width), model)
        for size, work, time, width, model in zip(data.sizes, *columns, strict=True)
    )


def knots_on_points(data: FitInput, fitted: Floats, *, by_law: bool = False) -> tuple[Knot, ...]:
    """Where no one line holds, the nearest measurements predict better than any regime's line.

    A point's bend is its distance from a chord across two gaps. The curve may be as far from the
    chord across one, since a step between two sizes gives both the same.
    """
    inner = data.bends if by_law else data.chord_bends
    bends = np.pad(inner, 1, mode="edge") if len(inner) else np.zeros(2)
    scatter = data.scatter_width
    columns = (data.work.tolist(), data.estimates, fitted.tolist(), bends.tolist())
    return tuple(
        Knot(size, work, _bounded(seconds, scatter), model, bend)
        for size, work, seconds, model, bend in zip(data.sizes, *columns, strict=True)
    )


def _bounded(seconds: Estimate, scatter: float | None) -> Estimate:
    value = max(0.0, seconds.value)
    if seconds.low is None or seconds.high is None:
        return cost(value, scatter and scatter * value)
    return Estimate(value, max(0.0, seconds.low), max(0.0, seconds.high))
