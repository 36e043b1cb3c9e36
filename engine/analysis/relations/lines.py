"""The fixed and marginal terms of a sum of series."""

from collections.abc import Sequence
from dataclasses import replace

from ..estimate import Estimate, weighted_sum
from ..scaling.model import fit_points
from ..series import Fit, Series
from .sums import is_constant, read

# A case without a size cannot grow, so this zero is exact and no stand-in for "unknown".
NO_GROWTH = Estimate(0.0, 0.0, 0.0)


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


def add_fits(fits: Sequence[tuple[float, Fit | None]]) -> Fit | None:
    """Term by term, so that a table of them adds up. A term may come out negative."""
    known = [(count, fit) for count, fit in fits if fit is not None]
    if len(known) < len(fits):
        return None
    fixed = _add([(count, fit.fixed) for count, fit in known])
    marginal = _add([(count, fit.marginal) for count, fit in known])
    shapes = {fit.shape for _, fit in known}
    if "undetermined" in shapes:
        return Fit("undetermined", fixed, marginal, None)
    if "nonlinear" in shapes:
        return Fit("nonlinear", fixed, marginal, None)
    return Fit("piecewise" if "piecewise" in shapes else "linear", fixed, marginal, None)


def _add(terms: Sequence[tuple[float, Estimate | None]]) -> Estimate | None:
    known = [(count, term) for count, term in terms if term is not None]
    return weighted_sum(known) if len(known) == len(terms) else None
