"""The line through one regime, and the intervals of anything that is read off it."""

from dataclasses import dataclass

import numpy as np

from ...stats.estimate import Estimate
from .arrays import Floats
from .fit_input import FitInput
from .regimes import best_lines, moments
from .replicates import t95

# Residuals count as scatter only beyond this multiple of the variance that noise explains, since
# noise alone exceeds its own variance in half of all fits.
NOISE_ALLOWANCE = 2.0
# Repeats have already shown the noise, which is worth this many more residuals.
FREEDOM_FROM_REPEATS = 2


@dataclass(frozen=True)
class FittedTerm:
    """A quantity that is a weighted sum of the points' times."""

    estimate: Estimate
    gradient: Floats  # the weights


@dataclass(frozen=True)
class Line:
    span: slice
    intercept: float
    slope: float
    gradients: Floats  # of the intercept and the slope, a column each
    scatter: float | None  # relative half-width of points about the line, beyond known noise


def fit_line(data: FitInput, x: Floats, span: slice) -> Line:
    """The line through two or more points, weighted by relative error."""
    x, y, sigma = x[span], data.costs[span], data.sigma[span]
    intercept, slope, _ = map(float, best_lines(moments(x, y, sigma).sum(axis=1)))
    weight = (sigma.min() / sigma) ** 2
    weight /= weight.sum()
    centre = weight @ x
    variance = max(float(weight @ (x - centre) ** 2), float(np.finfo(float).tiny))
    of_slope = weight * (x - centre) / variance
    gradients = np.zeros((len(data.work), 2))
    gradients[span, 0], gradients[span, 1] = weight - centre * of_slope, of_slope
    residuals = y - intercept - slope * x
    # Two points that no non-negative line joins leave a residual, and it counts.
    freedom = max(len(x) - 2, int(intercept == 0 or slope == 0))
    return Line(span, intercept, slope, gradients, _scatter(data, span, residuals, freedom))


def lone_line(data: FitInput, x: Floats, at: int, fixed: FittedTerm | None, slope: float) -> Line:
    """The line through one point: from `fixed` if that is known, else with a borrowed slope."""
    time, gradients = max(0.0, float(data.costs[at])), np.zeros((len(x), 2))
    if fixed is None:
        slope = min(slope, time / x[at])
        intercept, gradients[at, 0] = max(0.0, time - slope * x[at]), 1.0
    else:
        intercept = min(fixed.estimate.value, time)
        slope = (time - intercept) / x[at]
        gradients[:, 0], gradients[:, 1] = fixed.gradient, -fixed.gradient / x[at]
        gradients[at, 1] += 1 / x[at]
    span = slice(at, at + 1)
    return Line(span, float(intercept), float(slope), gradients, _scatter(data, span, None, 0))


def _scatter(data: FitInput, span: slice, residuals: Floats | None, freedom: int) -> float | None:
    if residuals is None or freedom < (1 if data.repeated else 2):
        if data.repeated:
            return 0.0
        if residuals is None or freedom < 1 or len(data.bends) >= 3:
            return data.scatter_width
    sigma = data.sigma[span]
    seen = ((residuals / sigma) ** 2).sum() / freedom
    if data.repeated:
        seen -= NOISE_ALLOWANCE * ((data.noise[span] / sigma) ** 2).mean()
        freedom += FREEDOM_FROM_REPEATS
    variance = max(0.0, seen) / ((data.costs[span] / sigma) ** 2).mean()
    return float(t95(freedom) * np.sqrt(variance))


def half_widths(data: FitInput, line: Line, gradients: Floats) -> Floats | None:
    """Of each column's weighted sum of the times: from noise, and from scatter about the line."""
    if line.scatter is None:
        return None
    scatter = line.scatter * np.linalg.norm(gradients * data.costs[:, None], axis=0)
    widths: Floats = np.hypot(data.widths(gradients), scatter)
    return widths


def cost(value: float, half_width: float | None) -> Estimate:
    """A cost is never negative, so neither is its interval."""
    if half_width is None:
        return Estimate(value)
    return Estimate(value, max(0.0, value - half_width), value + half_width)


def terms(data: FitInput, line: Line) -> tuple[FittedTerm, FittedTerm]:
    """The line's intercept and slope."""
    widths = half_widths(data, line, line.gradients)
    of_intercept, of_slope = (None, None) if widths is None else widths.tolist()
    return (
        FittedTerm(cost(line.intercept, of_intercept), line.gradients[:, 0]),
        FittedTerm(cost(line.slope, of_slope), line.gradients[:, 1]),
    )


def fit_lines(data: FitInput, x: Floats, spans: list[slice]) -> list[Line]:
    """A line for each span. A lone point borrows the fixed cost, or if it is first, a slope."""
    lines = {s.start: fit_line(data, x, s) for s in spans if s.stop - s.start > 1}
    if 0 not in lines:
        after = spans[1].start
        slope = lines[after].slope if after in lines else data.costs[after] / x[after]
        lines[0] = lone_line(data, x, 0, None, max(0.0, float(slope)))
    fixed = FittedTerm(Estimate(lines[0].intercept), lines[0].gradients[:, 0])
    return [lines.get(s.start) or lone_line(data, x, s.start, fixed, 0.0) for s in spans]
