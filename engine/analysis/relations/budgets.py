"""Budgets: parts × counts against a measured total."""

from collections.abc import Sequence

from ...session.spec import BudgetSpec, Number
from ...stats.estimate import Estimate, weighted_sum
from ..series import Point, Series
from .results import Budget, BudgetTerms, Part
from .sums import (
    CostAtSize,
    Counted,
    add,
    add_fits,
    counted,
    excludes,
    fit_along,
    fit_sum,
    read,
    read_point,
    times,
)

# A part timed alone never costs quite what it does in place, so a smaller remainder says little.
UNEXPLAINED_SHARE = 0.10


def is_unexplained(remainder: Estimate | None, total: Estimate | None) -> bool:
    if remainder is None or total is None or total.value <= 0:
        return False
    return excludes(remainder, 0) and abs(remainder.value) > UNEXPLAINED_SHARE * total.value


def balance(spec: BudgetSpec, series: Sequence[Series]) -> list[Budget]:
    """The budget at each size of its total."""
    total = series[spec.total]
    parts, memos = counted(spec.parts, series), counted(spec.memos, series)
    return [_balance_at(spec, total, point, parts, memos) for point in total.points]


def budget_terms(spec: BudgetSpec, series: Sequence[Series]) -> BudgetTerms | None:
    """None for a total with one size, which has no terms."""
    total = series[spec.total]
    if len(total.points) < 2:
        return None
    parts = counted(spec.parts, series)
    remainder = fit_sum(_less(total, parts), total)
    lines = [
        (times(count, _name(one, spec)), add_fits([(count, fit_along(one, total))]))
        for one, count in parts
    ]
    return BudgetTerms(
        spec.name,
        spec.params,
        total.unit or total.axis,
        (("total", total.fit), *lines, ("remainder", remainder)),
    )


def _name(one: Series, spec: BudgetSpec) -> str:
    """The case, with those of its variants that the budget's own title does not give."""
    own = [f"{key}={value}" for key, value in one.params.items() if spec.params.get(key) != value]
    return " ".join([one.case, *own])


def _balance_at(
    spec: BudgetSpec,
    total: Series,
    point: Point,
    parts: Sequence[Counted],
    memos: Sequence[Counted],
) -> Budget:
    whole = read_point(point)
    readings = _read_all(parts, total.axis, point.size)
    remainder = add(_less(total, parts), [whole, *readings])
    share = _share(remainder.seconds, whole.seconds)
    large = is_unexplained(remainder.seconds, whole.seconds)
    disturbed = large and any(each.point and each.point.contended for each in (whole, *readings))
    return Budget(
        name=spec.name,
        params=spec.params,
        size=point.size,
        total=whole.seconds,
        parts=_lines(parts, readings, whole.seconds),
        remainder=remainder.seconds,
        remainder_share=share,
        memos=_lines(memos, _read_all(memos, total.axis, point.size), whole.seconds),
        unexplained=large and not disturbed,
        disturbed=disturbed,
        back_to_back=any(one.timed_both_ways for one, _ in _less(total, parts)),
        note=remainder.note,
    )


def _less(total: Series, parts: Sequence[Counted]) -> list[Counted]:
    return [(total, 1.0), *((one, -count) for one, count in parts)]


def _read_all(terms: Sequence[Counted], axis: str | None, size: Number | None) -> list[CostAtSize]:
    return [read(one, axis, size) for one, _ in terms]


def _lines(
    terms: Sequence[Counted], readings: Sequence[CostAtSize], total: Estimate | None
) -> tuple[Part, ...]:
    lines = []
    for (one, count), reading in zip(terms, readings, strict=True):
        seconds = None if reading.seconds is None else weighted_sum([(count, reading.seconds)])
        lines.append(
            Part(one.case, count, seconds, _share(seconds, total), one.params, reading.note)
        )
    return tuple(lines)


def _share(seconds: Estimate | None, total: Estimate | None) -> float | None:
    if seconds is None or total is None or total.value <= 0:
        return None
    return seconds.value / total.value
