"""The fixed and marginal terms of a sum of series. Unlike those of a cost, they may be negative."""

from collections.abc import Sequence
from dataclasses import replace

from ...stats.estimate import Estimate, half_width, weighted_sum
from ..scaling.model import fit_points
from ..series import Fit, Series
from .sums import Counted, add_at, is_constant, read

# A case without a size cannot grow, so this zero is exact and no stand-in for "unknown".
NO_GROWTH = Estimate(0.0, 0.0, 0.0)
LEAST_SIZES = 3  # a line through two sizes always fits, so it shows nothing


def fit_along(one: Series, lead: Series) -> Fit | None:
    """The terms of `one`, with the marginal one per unit of `lead`'s work."""
    if is_constant(one, lead.axis):
        seconds = read(one, lead.axis, None).seconds
        return None if seconds is None else Fit("linear", seconds, NO_GROWTH, None)
    if one.axis != lead.axis:
        return None
    work = {point.size: point.work for point in lead.points}
    shared = [point for point in one.points if point.size in work]
    if one.unit == lead.unit and all(point.work == work[point.size] for point in shared):
        return one.fit
    return fit_points([replace(point, work=work[point.size]) for point in shared])


def fit_sum(terms: Sequence[Counted], lead: Series) -> Fit | None:
    """The sum of the series' own terms, or a line through the sum if one of them is curved."""
    fit = add_fits([(count, fit_along(one, lead)) for one, count in terms])
    if fit is None or fit.shape != "nonlinear":
        return fit
    sums = ((point.work, add_at(terms, lead.axis, point.size).seconds) for point in lead.points)
    return _line([(work, seconds) for work, seconds in sums if work is not None and seconds]) or fit


def add_fits(fits: Sequence[tuple[float, Fit | None]]) -> Fit | None:
    """Term by term, so that a table of them adds up."""
    known = [(count, fit) for count, fit in fits if fit is not None]
    if len(known) < len(fits):
        return None
    fixed = _add([(count, fit.fixed) for count, fit in known])
    marginal = _add([(count, fit.marginal) for count, fit in known])
    shapes = {fit.shape for _, fit in known}
    if "nonlinear" in shapes:
        return Fit("nonlinear", fixed, marginal, None)
    if "piecewise" in shapes:
        return Fit("piecewise", fixed, marginal, None)
    return Fit("undetermined" if "undetermined" in shapes else "linear", fixed, marginal, None)


def _add(terms: Sequence[tuple[float, Estimate | None]]) -> Estimate | None:
    known = [(count, term) for count, term in terms if term is not None]
    return weighted_sum(known) if len(known) == len(terms) else None


def _line(points: Sequence[tuple[float, Estimate]]) -> Fit | None:
    """Weighted least squares. None unless the line passes through every point's interval."""
    rows = [(x, y.value, width) for x, y in points if (width := half_width(y))]
    if len({x for x, _, _ in rows}) < LEAST_SIZES:
        return None
    narrowest = min(width for _, _, width in rows)
    weights = [(narrowest / width) ** 2 for _, _, width in rows]
    centre = sum(w * x for w, (x, _, _) in zip(weights, rows, strict=True)) / sum(weights)
    spread = sum(w * (x - centre) ** 2 for w, (x, _, _) in zip(weights, rows, strict=True))
    if not spread > 0:
        return None
    to_slope = [w * (x - centre) / spread for w, (x, _, _) in zip(weights, rows, strict=True)]
    to_fixed = [w / sum(weights) - centre * s for w, s in zip(weights, to_slope, strict=True)]

    def term(factors: list[float]) -> Estimate:
        # Sizes share the machine's drift, so their errors are added as if they moved together.
        value = sum(f * y for f, (_, y, _) in zip(factors, rows, strict=True))
        error = sum(abs(f) * width for f, (_, _, width) in zip(factors, rows, strict=True))
        return Estimate(value, value - error, value + error)

    fixed, marginal = term(to_fixed), term(to_slope)
    fits = all(abs(fixed.value + marginal.value * x - y) <= width for x, y, width in rows)
    return Fit("linear", fixed, marginal, None) if fits else None
