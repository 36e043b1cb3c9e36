"""The line through one regime, and the intervals of anything that is read off it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import Floats, median
from .estimate import Estimate
from .jackknife import Z95, Jackknife, t95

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

# Residuals count as scatter only beyond this multiple of the variance that noise explains, since
# noise alone exceeds its own variance in half of all fits.
NOISE_ALLOWANCE = 2.0
# Repeats have already shown the noise, which is worth this many more residuals.
FREEDOM_FROM_REPEATS = 2


@dataclass(frozen=True)
class FitInput:
    """Arrays are by ascending work, and in the series' quantity unless they say otherwise."""

    sizes: list[float]
    work: Floats
    costs: Floats
    estimates: list[Estimate]
    noise: Floats  # standard error that is the point's own; NaN if unknown
    loose: Floats  # half-widths that `replicates` does not hold, taken as independent
    replicates: Jackknife | None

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
        widths = np.hypot(widths, self.replicates.widths(gradients))
        least = Z95 * np.linalg.norm(gradients * np.nan_to_num(self.noise)[:, None], axis=0)
        return np.asarray(np.maximum(widths, least))  # a few rounds may agree by luck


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


def moments(x: Floats, y: Floats, sigma: Floats) -> Floats:
    """The terms whose sums over a span decide its line. `x` may have leading dimensions."""
    one, x, y = 1 / sigma, x / sigma, y / sigma
    return np.stack(np.broadcast_arrays(one * one, one * x, x * x, one * y, x * y, y * y))


def best_lines(sums: Floats) -> tuple[Floats, Floats, Floats]:
    """Intercepts, slopes and chi-squareds of the best non-negative lines, from summed moments."""
    s, sx, sxx, sy, sxy, syy = sums
    with np.errstate(all="ignore"):
        level, through_zero = np.maximum(sy / s, 0), np.maximum(sxy / sxx, 0)
        variance = sxx - sx * (sx / s)
        slope = (sxy - sx * (sy / s)) / variance
        intercept = (sy - slope * sx) / s
        free = (variance > 1e-12 * sxx) & (slope >= 0) & (intercept >= 0)
        flat = level * sy >= through_zero * sxy
        intercept = np.where(free, intercept, np.where(flat, level, 0.0))
        slope = np.where(free, slope, np.where(flat, 0.0, through_zero))
        return intercept, slope, np.maximum(syy - intercept * sy - slope * sxy, 0)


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
