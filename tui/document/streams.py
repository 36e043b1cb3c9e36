"""When the items of a call that yields come."""

from collections.abc import Iterable

from ...engine.analysis.report import Report
from ...engine.analysis.series import Point
from ...engine.analysis.sizing.streams import ENOUGH_FOR_P99
from ...engine.units import format_size
from ..text import format_count, format_time
from .names import headline_point, label
from .text_table import Column, Table, make_table, number


def streams(report: Report) -> Table:
    """Each series at the size that matters."""
    points = ((label(one, report), headline_point(report, one)) for one in report.series)
    return _table("Streams", [(name, point) for name, point in points if point])


def stream_points(report: Report, index: int) -> Table:
    series = report.series[index]
    title = f"Items of {label(series, report)}"
    return _table(title, [("", point) for point in series.points], series.axis)


def _table(title: str, named: Iterable[tuple[str, Point]], axis: str | None = None) -> Table:
    shown = [(name, point.size, point.stream) for name, point in named if point.stream]
    columns = [
        Column("series", sparse=True),
        number(axis or "size", sparse=True),
        number("items", priority=1),
        number("first item"),
        number("gap"),
        number("gap p99"),
    ]
    rows = [
        [
            name,
            format_size(size),
            format_count(stream.items),
            *map(format_time, (stream.first, stream.gap, stream.gap_p99)),
        ]
        for name, size, stream in shown
    ]
    few = any(0 < stream.gaps_seen < ENOUGH_FOR_P99 for *_, stream in shown)
    note = f"Where fewer than {ENOUGH_FOR_P99} gaps were seen, the p99 is the longest of them."
    return make_table(title, columns, rows, [note] * few)
