"""The points themselves."""

from collections.abc import Sequence
from dataclasses import replace

from ...engine.analysis.plots import plot_data
from ...engine.analysis.report import Report
from ...engine.analysis.series import Point, Series
from ...engine.stats.estimate import Estimate
from ...engine.units import TIME, Quantity, format_size
from ..text import (
    UNKNOWN,
    format_amount,
    format_cost,
    format_count,
    format_share,
    format_throughput,
    format_time,
    format_value,
)
from .names import grouped_notes, label, trouble
from .text_table import Column, Table, make_table, number


def points(report: Report, index: int) -> Table:
    """One series, size by size."""
    series = report.series[index]
    named = [(format_size(point.size), point) for point in series.points]
    unit = series.unit or series.axis if series.quantity == TIME else None
    first = number(series.axis or "size")
    table = _table(label(series, report), first, named, series.quantity, unit=unit)
    return _with_unit_costs(table, series) if series.derived and series.axis else table


def _with_unit_costs(table: Table, series: Series) -> Table:
    """A derived stage is declared for its cost per unit, which a curved one has no fit to give."""
    costs = {p.size: Estimate(p.value, p.low, p.high) for p in plot_data(series, "per-unit").points}
    rows = tuple(
        (*row, format_cost(costs.get(point.size or 0), series.unit or series.axis, series.quantity))
        for row, point in zip(table.rows, series.points, strict=True)
    )
    return replace(table, columns=(*table.columns, number("per unit")), rows=rows)


def derived_points(report: Report) -> list[Table]:
    """Each stage that is known only as a difference of others, size by size."""
    found = (points(report, at) for at, one in enumerate(report.series) if one.derived)
    return [replace(table, title=f"Derived: {table.title}") for table in found if table.rows]


def single_points(report: Report) -> Table:
    """The series that have no size axis, in one table."""
    tuned = _tuned(report)
    shown = {
        at: one
        for at, one in enumerate(report.series)
        if one.axis is None and one.points and at not in tuned
    }
    named = [(label(one, report), one.points[0]) for one in shown.values()]
    return _table("Times", Column("case"), named, TIME, list(shown))


def all_points(report: Report) -> list[Table]:
    """Every series over a size axis, but for those that the knob tables already show."""
    tuned = _tuned(report)
    return [
        points(report, at)
        for at, one in enumerate(report.series)
        if one.axis and at not in tuned and not all(point.skipped for point in one.points)
    ]


def skipped(report: Report) -> Table:
    """Series of which nothing was measured, because the study skipped them."""
    shown = [
        one
        for one in report.series
        if one.axis and one.points and all(point.skipped for point in one.points)
    ]
    notes = [f"{label(one, report)}: {one.points[0].skipped}" for one in shown]
    return make_table("Skipped", [], [], notes)


def _tuned(report: Report) -> set[int]:
    return {trial.series for tuning in report.tunings for trial in tuning.trials}


def _table(
    title: str,
    first: Column,
    named: Sequence[tuple[str, Point]],
    quantity: Quantity,
    series: Sequence[int] = (),
    unit: str | None = None,
) -> Table:
    figures = list(dict.fromkeys(name for _, point in named for name in point.figures))
    repeated = any(point.spread and point.samples > 1 for _, point in named)
    recurring = any(point.recurring for _, point in named)
    columns = [
        first,
        number(quantity.name),
        number("back to back", priority=1, sparse=True),
        number("throughput", priority=1, sparse=True),
        number("median", priority=1 if recurring else 6, sparse=True),
        Column("recurring", priority=1, sparse=True),
        number("min", priority=4, sparse=True),
        number("p95", priority=3, sparse=True),
        number("p99", priority=5, sparse=True),
        number("CV", priority=2, sparse=True),
        number("samples", priority=1, sparse=True),
        number("first call", priority=7, sparse=True),
        number("efficiency", priority=8, sparse=True),
        number("disturbed", priority=1, sparse=True),
        *(number(name) for name in figures),
    ]
    rows = [
        [
            name,
            trouble(point) or format_amount(point.cost, quantity),
            format_time(point.back_to_back),
            _throughput(point, unit),
            *_spread(point, quantity),
            format_count(point.samples if repeated and point.samples else None),
            format_time(point.usage.first_call),
            format_share(point.efficiency),
            format_count(point.marked or None),
            *(format_value(point.figures.get(figure, UNKNOWN)) for figure in figures),
        ]
        for name, point in named
    ]
    notes = list(grouped_notes((name, point.error or point.skipped) for name, point in named))
    if calls := [point.calls for _, point in named if point.calls]:
        seen = " to ".join(dict.fromkeys(map(format_count, (min(calls), max(calls)))))
        notes.append(f"Recurring costs were looked for in {seen} calls at each point.")
    if any(point.marked for _, point in named):
        notes.append("Disturbed samples were taken while the GPU was throttled or shared.")
    return make_table(title, columns, rows, notes, series=series)


def _throughput(point: Point, unit: str | None) -> str:
    """Without its interval, which is that of the time."""
    rate = point.throughput if unit and not point.error else None
    return format_throughput(rate and Estimate(rate.value), unit)


def _spread(point: Point, quantity: Quantity) -> list[str]:
    spread = point.spread
    if spread is None or point.samples < 2:
        return [UNKNOWN] * 6
    amounts = (spread.median, spread.min, spread.p95, spread.p99)
    median, *others = (format_amount(amount, quantity) for amount in amounts)
    recurring = [
        f"{format_time(one.seconds.value)} every {one.every:,.0f}" for one in point.recurring
    ]
    return [median, recurring[0] if recurring else UNKNOWN, *others, format_share(spread.cv)]
