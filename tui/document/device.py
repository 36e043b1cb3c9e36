"""How each operation of a run used its device."""

from ...engine.analysis.report import Report
from ...engine.analysis.series import Point, Series
from ...engine.units import format_bytes, format_number, format_size
from ..text import UNKNOWN, format_count, format_share, format_time, per
from .names import grouped_notes, headline_point, label
from .text_table import Column, Table, make_table, number

_METHODS = {
    "kernel-trace": "kernel-trace: time with a kernel, copy or memset running ÷ time back to back.",
    "nvml": "nvml: the driver's utilisation over a window, which is coarse.",
    "cpu-time": "cpu-time: process CPU time ÷ wall time.",
}
_COUNTS = (
    number("launches", sparse=True),
    number("copies", priority=1, sparse=True),
    number("syncs", priority=1, sparse=True),
    number("kernel time", priority=4, sparse=True),
    number("peak memory", priority=2, sparse=True),
    number("energy", priority=3, sparse=True),
)


def _headlines(report: Report) -> list[tuple[int, Series, Point]]:
    return [
        (at, one, point)
        for at, one in enumerate(report.series)
        if not one.derived and (point := headline_point(report, one))
    ]


def efficiency(report: Report) -> Table:
    """Each operation at the size that matters."""
    shown = [
        (at, one, point)
        for at, one, point in _headlines(report)
        if point.efficiency is not None or point.usage.caveat
    ]
    columns = [
        Column("operation"),
        number("size", priority=1, sparse=True),
        number("device time", sparse=True),
        number("wall time"),
        number("back to back", priority=1, sparse=True),
        number("first call", priority=3, sparse=True),
        number("efficiency"),
        Column("status"),
        Column("method", priority=2),
    ]
    rows = [
        [
            label(one, report),
            format_size(point.size),
            format_time(point.usage.busy),
            format_time(point.cost.value if point.cost else None),
            format_time(point.back_to_back.value if point.back_to_back else None),
            format_time(point.usage.first_call),
            format_share(point.efficiency),
            point.usage.rating or "unknown",
            point.usage.method or UNKNOWN,
        ]
        for _, one, point in shown
    ]
    notes = []
    if report.mean_efficiency is not None and len(rows) > 1:
        notes.append(f"Mean over compute operations: {format_share(report.mean_efficiency)}.")
    notes += [_METHODS[point.usage.method] for _, _, point in shown if point.usage.method]
    notes += grouped_notes((label(one, report), point.usage.caveat) for _, one, point in shown)
    if all(point.efficiency is None for _, _, point in shown):
        return make_table("Efficiency is unknown", [], [], notes)
    return make_table("Efficiency", columns, rows, notes, series=[at for at, _, _ in shown])


def counters(report: Report) -> Table:
    """What one call of each operation asks of a GPU, at the size that matters."""
    rows = {at: [label(one, report), *_counts(one, point)] for at, one, point in _headlines(report)}
    rows = {at: row for at, row in rows.items() if _on_gpu(report, at, row)}
    columns = [Column("operation"), *_COUNTS]
    return make_table("Device work per call", columns, rows.values(), series=rows)


def _on_gpu(report: Report, index: int, row: list[str]) -> bool:
    on_cpu = all(point.usage.device == "cpu" for point in report.series[index].points if point.cost)
    return set(row[1:]) != {UNKNOWN} and not on_cpu


def device_points(report: Report, index: int) -> Table:
    """How one series used its device, size by size."""
    series = report.series[index]
    usages = [point.usage for point in series.points]
    if all(one.dispatch is None and one.efficiency is None and not one.caveat for one in usages):
        return Table(label(series, report), (), ())
    columns = [
        number(series.axis or "size"),
        number("wall"),
        number("dispatch", sparse=True),
        number("busy", sparse=True),
        number("efficiency"),
        *_COUNTS,
    ]
    rows = [
        [
            format_size(point.size),
            format_time(point.cost.value if point.cost else None),
            *map(format_time, (point.usage.dispatch, point.usage.busy)),
            format_share(point.efficiency),
            *_counts(series, point),
        ]
        for point in series.points
    ]
    notes = [_METHODS[one.method] for one in usages if one.method]
    notes += grouped_notes((format_size(p.size), p.usage.caveat) for p in series.points)
    return make_table(label(series, report), columns, rows, notes)


def _counts(series: Series, point: Point) -> list[str]:
    usage = point.usage
    return [
        *map(format_count, (usage.launches, usage.copies, usage.host_syncs)),
        format_time(usage.kernel_busy),
        UNKNOWN if usage.peak_memory is None else format_bytes(usage.peak_memory),
        _energy(usage.joules_per_work, series.unit or series.axis or "call"),
    ]


def _energy(joules: float | None, unit: str) -> str:
    if joules is None:
        return UNKNOWN
    prefixes = ((1.0, ""), (1e-3, "m"), (1e-6, "µ"), (1e-9, "n"))
    scale, prefix = next((pair for pair in prefixes if joules >= pair[0]), (1e-12, "p"))
    return f"{format_number(joules / scale)} {prefix}J {per(unit)}"
