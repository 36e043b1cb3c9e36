"""The points themselves, and when the items of a call that yields come."""

from collections.abc import Sequence
from dataclasses import replace

from ...engine.analysis.assemble import ENOUGH_FOR_P99
from ...engine.analysis.plots import plot_data
from ...engine.analysis.report import Report
from ...engine.analysis.series import Point, Series
from ...engine.stats.estimate import Estimate
from ...engine.units import TIME, Quantity
from ..text import format_count
from . import cells
from .blocks import Column, Note, Row, Table, make_table, number
from .cells import UNKNOWN, Cell
from .names import at_size, grouped_notes, headline_point, is_single, label, trouble

_BATCHED = "the spread is that of batches of calls, and not of single ones."

Named = tuple[Cell, int | None, Point]  # a row's first cell, its series, and its point


def points(report: Report, index: int) -> Table:
    """One series, size by size."""
    series = report.series[index]
    named = [(cells.size(point.size), None, point) for point in series.points]
    unit = series.unit or series.axis if series.quantity == TIME else None
    first = number(series.axis or "size")
    table = _points("points", label(series, report), first, named, series.quantity, unit)
    return _with_unit_costs(table, series) if series.derived and series.axis else table


def _with_unit_costs(table: Table, series: Series) -> Table:
    """A derived stage is declared for its cost per unit, which a curved one has no fit to give."""
    known = {p.size: Estimate(p.value, p.low, p.high) for p in plot_data(series, "per-unit").points}
    unit = series.unit or series.axis
    costs = (cells.cost(known.get(p.size or 0), unit, series.quantity) for p in series.points)
    rows = (replace(r, cells=(*r.cells, cost)) for r, cost in zip(table.rows, costs, strict=True))
    return replace(table, columns=(*table.columns, number("per unit")), rows=tuple(rows))


def derived_points(report: Report) -> list[Table]:
    """Each stage that is known only as a difference of others, size by size."""
    found = (points(report, at) for at, one in enumerate(report.series) if one.derived)
    return [replace(one, id="derived", title=f"Derived: {one.title}") for one in found if one.rows]


def single_points(report: Report) -> Table:
    """The series that have no size axis, or only one size, in one table."""
    tuned = _tuned(report)
    named = [
        (at_size(label(one, report), one.points[0].size, one.axis), at, one.points[0])
        for at, one in enumerate(report.series)
        if is_single(one) and at not in tuned
    ]
    return _points("times", "Times", Column("case"), named, TIME)


def all_points(report: Report) -> list[Table]:
    """Every series over a size axis, but for those that the knob tables already show."""
    tuned = _tuned(report)
    return [
        points(report, at)
        for at, one in enumerate(report.series)
        if not is_single(one) and at not in tuned and not all(point.skipped for point in one.points)
    ]


def skipped(report: Report) -> Table:
    """Series of which nothing was measured, because the study skipped them."""
    notes = [
        f"{label(one, report)}: {one.points[0].skipped}"
        for one in report.series
        if one.axis and one.points and all(point.skipped for point in one.points)
    ]
    return make_table("skipped", "Skipped", notes=notes)


def _tuned(report: Report) -> set[int]:
    return {trial.series for tuning in report.tunings for trial in tuning.trials}


def _points(
    id: str,
    title: str,
    first: Column,
    named: Sequence[Named],
    quantity: Quantity,
    unit: str | None = None,
) -> Table:
    shown = [point for *_, point in named]
    figures = list(dict.fromkeys(name for point in shown for name in point.figures))
    repeated = any(point.spread and point.samples > 1 for point in shown)
    columns = [
        first,
        number(quantity.name),
        number("back to back", priority=1, sparse=True),
        number("throughput", priority=1, sparse=True),
        number("median", priority=1 if any(p.recurring for p in shown) else 6, sparse=True),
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

    def row(name: Cell, series: int | None, point: Point) -> Row:
        rate = point.throughput if unit and not point.error else None
        said = (
            name,
            trouble(point) or cells.amount(point.cost, quantity),
            cells.time(point.back_to_back),
            cells.throughput(rate and Estimate(rate.value), unit),  # the time shows the interval
            *_spread(point, quantity),
            cells.count(point.samples if repeated and point.samples else None),
            cells.time(point.usage.first_call),
            cells.share(point.efficiency),
            cells.count(point.marked or None),
            *(cells.reported(point.figures.get(figure)) for figure in figures),
        )
        return Row(said, series, tone="bad" if point.error or point.wrong else "plain")

    notes = list[Note | str](grouped_notes((str(n), p.error or p.skipped) for n, _, p in named))
    if calls := [point.calls for point in shown if point.calls]:
        seen = " to ".join(dict.fromkeys(map(format_count, (min(calls), max(calls)))))
        notes.append(f"Recurring costs were looked for in {seen} calls at each point.")
    batched = ((str(n), _BATCHED if p.batched and p.samples > 1 else None) for n, _, p in named)
    notes += grouped_notes(batched)
    if any(point.marked for point in shown):
        notes.append("Disturbed samples were taken while the GPU was throttled or shared.")
    return make_table(id, title, columns, (row(*each) for each in named), notes)


def _spread(point: Point, quantity: Quantity) -> list[Cell]:
    spread = point.spread
    if spread is None or point.samples < 2:
        return [UNKNOWN] * 6
    amounts = (spread.median, spread.min, spread.p95, spread.p99)
    median, *others = (cells.amount(amount, quantity) for amount in amounts)
    recurring = (
        cells.time(one.seconds.value).marked(after=f" every {one.every:,.0f}")
        for one in point.recurring
    )
    return [median, next(recurring, UNKNOWN), *others, cells.share(spread.cv)]


def streams(report: Report) -> Table:
    """Each series at the size that matters."""
    found = ((at, one, headline_point(report, one)) for at, one in enumerate(report.series))
    return _streams("Streams", [(label(one, report), at, p) for at, one, p in found if p])


def stream_points(report: Report, index: int) -> Table:
    series = report.series[index]
    named = [("", None, point) for point in series.points]
    return _streams(f"Items of {label(series, report)}", named, series.axis)


def _streams(title: str, named: Sequence[Named], axis: str | None = None) -> Table:
    columns = [
        Column("series", sparse=True),
        number(axis or "size", sparse=True),
        number("items", priority=1),
        number("first item"),
        number("gap"),
        number("gap p99"),
    ]
    rows, notes = [], []
    for name, series, point in named:
        if not (stream := point.stream):
            continue
        times = map(cells.time, (stream.first, stream.gap, stream.gap_p99))
        first, gap = (each.value if each else 0.0 for each in (stream.first, stream.gap))
        said = (name, cells.size(point.size), cells.count(stream.items), *times)
        rows.append(Row(said, series, bar=(first, (stream.items - 1) * gap)))
        if 0 < stream.gaps_seen < ENOUGH_FOR_P99:
            notes.append(
                f"Where fewer than {ENOUGH_FOR_P99} gaps were seen, the p99 is the longest of them."
            )
    parts = "until the first item", "the other items"
    return make_table("streams", title, columns, rows, notes, parts)
