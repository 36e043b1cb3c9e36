"""The model of a series: its shape, its regimes, and its fixed and marginal cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...session.spec import Number
from ...stats.estimate import Estimate, half_width, ratio
from ...units import format_size
from ..series import Fit, Holdout, Point, Regime, Shape
from .arrays import Floats
from .fit_input import TOLERANCE, FitInput, gather
from .growth import Growth, falls, find_growth
from .knots import knots_on_line, knots_on_points
from .lines import FittedTerm, Line, fit_lines, terms
from .predict import predict_from
from .regimes import split
from .tally import SeriesTally

# A term is not pinned down when it is a minor part of the time even where it counts most, and its
# interval is wide: it is then the difference of larger numbers, at the mercy of any slight bend.
MINOR_SHARE, WIDE = 0.25, 0.1
# Of the time: a bend this slight hides in any sweep, and moves a term by as much.
UNSEEN_BEND = 0.004
BEND_ROUNDS = 3  # the fewest whose median survives a hiccup
MOST_NAMED = 4


@dataclass(frozen=True)
class Solution:
    fit: Fit
    fixed: FittedTerm | None = None
    marginal: FittedTerm | None = None


def fit_series(
    tally: SeriesTally, points: Sequence[Point], holdout: Number | None = None
) -> Fit | None:
    """The fit of a measured series. The size `holdout` is left out, and predicted."""
    unseen = next((p for p in points if holdout is not None and p.size == holdout), None)
    data = gather((p for p in points if p is not unseen), tally.panel())
    if data is None:
        return None
    fit = _with_evidence(data, solve(data).fit, points, tally.table.timed)
    if holdout is not None and unseen and unseen.cost and not unseen.error:
        for predicted in predict_from(fit, [holdout]):
            return replace(fit, holdout=Holdout(holdout, predicted.cost, unseen.cost))
    return fit


def _with_evidence(data: FitInput, fit: Fit, points: Sequence[Point], measured: bool) -> Fit:
    """A bend is claimed only if it remains without the points that are too weak to show one."""
    fitted = [point for point in points if point.size in data.sizes]
    if fit.shape not in ("piecewise", "nonlinear"):
        return replace(fit, sure=not any(each.contended for each in fitted))
    if measured:
        weak = [each.size for each in fitted if each.contended or each.rounds < BEND_ROUNDS]
    else:  # in another tool's file, neighbouring sizes can vouch for one another
        lone = {regime.first for regime in fit.regimes if regime.first == regime.last}
        weak = [each.size for each in fitted if each.size in lone and each.samples == 1]
    rest = gather(point for point in fitted if point.size not in weak) if weak else None
    if not weak or (rest and solve(rest).fit.shape in ("piecewise", "nonlinear")):
        return fit
    sizes = ", ".join(map(format_size, weak[:MOST_NAMED])) + ", ..." * (len(weak) > MOST_NAMED)
    why = "held up by other processes" if any(p.contended for p in fitted) else "too few samples"
    caveat = f"The points are not on one line, but a bend would rest on {sizes} ({why})."
    line = _one_line(data)
    return replace(
        line, shape="undetermined", caveat=caveat, knots=fit.knots, regimes=(), sure=False
    )


def fit_points(points: Sequence[Point]) -> Fit | None:
    """The fit of points whose estimates are all that is known, and are taken as independent."""
    data = gather(points)
    if data is None or data.costs.max() <= 0:
        return None
    return solve(data).fit


def fit_straight(points: Sequence[Point]) -> Fit | None:
    """The same as one line, with no search for regimes or growth. It is several times quicker."""
    data = gather(points)
    return _one_line(data) if data else None


def _one_line(data: FitInput) -> Fit:
    return _of_lines(data, fit_lines(data, data.work, [slice(0, len(data.work))])).fit


def solve(data: FitInput) -> Solution:
    x, y = data.work, data.costs
    if falls(data):
        caveat = "Time falls as the size grows, so it has no fixed and marginal cost."
        knots = knots_on_points(data, y)
        return Solution(Fit("nonlinear", None, None, None, caveat=caveat, knots=knots))
    regimes = split(x, y, data.sigma)
    lines = fit_lines(data, x, regimes.spans)
    growth = find_growth(data, regimes)
    return _of_growth(data, growth, lines) if growth else _of_lines(data, lines)


def _of_lines(data: FitInput, lines: list[Line]) -> Solution:
    x, sizes = data.work, data.sizes
    fixed, too_large = _fixed(data, lines[0])
    marginal, too_small = _marginal(data, lines[-1])
    caveats = [caveat for caveat in (too_large, too_small) if caveat]
    if len(x) == 2:
        middle = _tidy(math.sqrt(sizes[0] * sizes[1]), sizes)
        third = middle if min(sizes) < middle < max(sizes) else 2 * max(sizes)
        caveats.append(f"Two sizes cannot show the shape: add {format_size(third)}.")
    elif lines[-1].span.start == len(x) - 1 and not too_small:
        add = format_size(2 * sizes[-1])
        caveats.append(f"The marginal cost rests on the largest size alone: add {add}.")
    shape: Shape = "undetermined" if caveats else "linear"
    if len(lines) == 1:
        knots = knots_on_line(data, lines[0])
    else:
        knots = knots_on_points(data, _fitted(x, lines))
        shape = "piecewise" if len(x) > 2 else shape
    fit = Fit(
        shape,
        fixed.estimate,
        marginal.estimate,
        _break_even(fixed, marginal),
        regimes=tuple(
            Regime(sizes[line.span.start], sizes[line.span.stop - 1], line.intercept, line.slope)
            for line in lines
        ),
        caveat=" ".join(caveats) or None,
        knots=knots,
    )
    return Solution(fit, fixed, marginal)


def _of_growth(data: FitInput, growth: Growth, lines: list[Line]) -> Solution:
    """Against work raised to its exponent the curve is straight, which gives the fixed cost."""
    marginal = terms(data, lines[-1])[1] if growth.mild else None
    x = data.work / data.work[-1]
    straightened = x**growth.exponent.value
    if growth.log_growth is not None:
        straightened = np.exp(growth.log_growth * (data.work - data.work[-1]))
    x = np.maximum(straightened, 1e-40 * x)  # keeps the smallest sizes apart
    lines = fit_lines(data, x, split(x, data.costs, data.sigma).spans)
    fixed, too_large = _fixed(data, lines[0])
    note = "holds only near the largest size" if marginal else "is not constant"
    fit = Fit(
        "nonlinear",
        fixed.estimate,
        marginal.estimate if marginal else None,
        _break_even(fixed, marginal) if marginal else None,
        exponent=growth.exponent,
        caveat=f"The marginal cost {note}. {too_large or ''}".strip(),
        knots=knots_on_points(data, _fitted(x, lines), by_law=True),
        log_growth=growth.log_growth,
    )
    return Solution(fit, fixed, marginal)


def _fitted(x: Floats, lines: list[Line]) -> Floats:
    return np.concatenate([line.intercept + line.slope * x[line.span] for line in lines])


def _break_even(fixed: FittedTerm, marginal: FittedTerm) -> Estimate | None:
    found = None if marginal.estimate.low == 0 else ratio(fixed.estimate, marginal.estimate)
    return found and replace(found, low=found.low and max(0.0, found.low))


def _fixed(data: FitInput, line: Line) -> tuple[FittedTerm, str | None]:
    """The fixed cost, and what to do if the sizes start too high to show it."""
    term, time = terms(data, line)[0], abs(float(data.costs[0]))
    estimate, smallest = term.estimate, data.sizes[0]
    if line.span.stop == 1 and estimate.high is not None:  # its slope was only borrowed
        borrowed = time - estimate.value
        low = max(0.0, (estimate.low or 0.0) - borrowed)
        estimate = replace(estimate, low=low, high=estimate.high + borrowed)
    if _pinned(estimate, time):
        return replace(term, estimate=estimate), None
    if estimate.high is not None:
        estimate = replace(estimate, low=0.0, high=estimate.high + TOLERANCE * time)
    smaller = {_tidy(smallest / step, data.sizes) for step in (16, 256, 4096)}
    add = ", ".join(format_size(size) for size in sorted(smaller) if size < smallest)
    problem = f"Even at {format_size(smallest)} the fixed cost is too small a part to pin down"
    return replace(term, estimate=estimate), f"{problem}: add {add}." if add else f"{problem}."


def _marginal(data: FitInput, line: Line) -> tuple[FittedTerm, str | None]:
    """The marginal cost, and what to do if the sizes end too low to show it."""
    term, largest = terms(data, line)[1], data.sizes[-1]
    if _pinned(term.estimate, abs(float(data.costs[-1] / data.work[-1]))):
        return term, None
    problem = f"Even at {format_size(largest)} the work is too small a part to pin down its cost"
    return term, f"{problem}: add {format_size(16 * largest)}, {format_size(256 * largest)}."


def _pinned(estimate: Estimate, whole: float) -> bool:
    if estimate.value >= MINOR_SHARE * whole:
        return True
    width = half_width(estimate)
    return width is not None and width + UNSEEN_BEND * whole < WIDE * estimate.value


def _tidy(size: float, like: list[Number]) -> Number:
    """A size to suggest: whole if the measured ones are."""
    if all(float(other).is_integer() for other in like):
        return max(1, round(size))
    return float(f"{size:.2g}")
