"""Counted series: what they add up to at one size, and the fixed and marginal terms of that sum.

Unlike the terms of a cost, those of a sum may be negative.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ...session.spec import Number, Term
from ...stats.estimate import Estimate, half_width, weighted_sum
from ...units import format_size
from ..scaling.model import fit_points
from ..scaling.predict import predict
from ..series import Fit, Point, Series

Counted = tuple[Series, float]

INTERPOLATED = "interpolated"

# A case without a size cannot grow, so this zero is exact and no stand-in for "unknown".
NO_GROWTH = Estimate(0.0, 0.0, 0.0)
LEAST_SIZES = 3  # a line through two sizes always fits, so it shows nothing


@dataclass(frozen=True)
class CostAtSize:
    """A time, or why there is none."""

    seconds: Estimate | None
    note: str | None = None
    point: Point | None = None  # that gave the time, or that should have


def counted(terms: Iterable[Term], series: Sequence[Series]) -> list[Counted]:
    return [(series[index], count) for index, count in merge(terms)]


def merge(terms: Iterable[Term]) -> tuple[tuple[int, float], ...]:
    """Each series once, with its counts added: `a + a` has one error twice, not two errors."""
    counts: dict[int, float] = {}
    for term in terms:
        counts[term.series] = counts.get(term.series, 0.0) + term.count
    return tuple((index, count) for index, count in counts.items() if count)


def leading(terms: Sequence[Counted]) -> Series | None:
    """The series whose sizes, work and unit a sum takes: the first one added that has sizes."""
    swept = [(one, count) for one, count in terms if one.axis is not None]
    ranked = sorted(swept, key=lambda term: (len(term[0].points) < 2, term[1] < 0))
    return ranked[0][0] if ranked else None


def is_constant(one: Series, axis: str | None) -> bool:
    """Whether the series has one time, whatever the size along `axis`."""
    return one.axis is None or (one.axis != axis and len(one.points) == 1)


def read_point(point: Point) -> CostAtSize:
    if point.wrong:
        return CostAtSize(None, "computed a wrong result", point)
    if point.cost is not None:
        return CostAtSize(point.cost, None, point)
    if point.skipped is not None:
        return CostAtSize(None, "was skipped", point)
    return CostAtSize(None, "failed" if point.error is not None else "is not measured yet", point)


def read(one: Series, axis: str | None, size: Number | None) -> CostAtSize:
    """The series' time at a size: measured if it has that size, else interpolated by its fit."""
    if not one.points:
        return CostAtSize(None, "is not measured")
    if is_constant(one, axis):
        return read_point(one.points[0])
    if one.axis != axis or size is None:
        return CostAtSize(None, f"is swept over {one.axis} instead")
    for point in one.points:
        if point.size == size:
            return read_point(point)
    prediction = predict(one, size)
    if prediction is None or prediction.extrapolated:
        return CostAtSize(None, f"is not measured at or around {place(axis, size)}")
    return CostAtSize(prediction.cost, INTERPOLATED)


def add(terms: Sequence[Counted], readings: Sequence[CostAtSize]) -> CostAtSize:
    """The sum, which is unknown as soon as one term is."""
    known = []
    for (one, count), reading in zip(terms, readings, strict=True):
        if reading.seconds is None:
            return CostAtSize(None, f"{one.label} {reading.note}", reading.point)
        known.append((count, reading.seconds))
    return CostAtSize(weighted_sum(known))


def add_at(terms: Sequence[Counted], axis: str | None, size: Number | None) -> CostAtSize:
    return add(terms, [read(one, axis, size) for one, _ in terms])


def excludes(estimate: Estimate, value: float) -> bool:
    """Whether the estimate differs from `value` beyond noise. Without an interval, nothing does."""
    if estimate.low is None or estimate.high is None:
        return False
    return not estimate.low <= value <= estimate.high


def place(axis: str | None, size: Number | None) -> str:
    return f"{axis}={format_size(size)}"


def times(count: float, name: str) -> str:
    return name if count == 1 else f"{count:g} × {name}"


def signed_sum(terms: Iterable[tuple[bool, str]]) -> str:
    """`a + b − c`, from whether each term is subtracted and its text."""
    text = "".join(f" {'−' if negative else '+'} {term}" for negative, term in terms)
    return text[3:] if text.startswith(" +") else text.replace(" − ", "−", 1)


def spell(terms: Sequence[Counted]) -> str:
    return signed_sum((count < 0, times(abs(count), one.label)) for one, count in terms)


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
