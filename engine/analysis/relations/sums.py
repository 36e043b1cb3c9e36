"""Counted series, and what they add up to at one size."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ...session.spec import Number, Term
from ...stats.estimate import Estimate, weighted_sum
from ...units import format_size
from ..scaling.predict import predict
from ..series import Point, Series

Counted = tuple[Series, float]

INTERPOLATED = "interpolated"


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
