"""How the device was used: by each operation of a run, or in a trace file."""

from collections.abc import Sequence

from ...engine.analysis.report import Report
from ...engine.analysis.series import Point, Series
from ...engine.session.activity import DeviceActivity
from ...engine.units import format_bytes, format_number, format_size
from ..table import Column, Table, make_table, number
from ..text import UNKNOWN, format_count, format_share, format_time
from .names import at_size, grouped_notes, headline_point, label

LONGEST_KERNEL_NAME = 90  # templated names run to thousands of characters
_LEVELS = "▁▂▃▄▅▆▇█"
_METHODS = {
    "kernel-trace": "kernel-trace: time with a kernel, copy or memset running ÷ wall time.",
    "nvml": "nvml: the driver's utilisation over a window, which is coarse.",
    "cpu-time": "cpu-time: process CPU time ÷ wall time.",
}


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
        number("efficiency"),
        Column("status"),
        Column("method", priority=2),
    ]
    rows = [
        [
            label(one),
            format_size(point.size),
            format_time(point.usage.busy),
            format_time(point.seconds.value if point.seconds else None),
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
    notes += grouped_notes((label(one), point.usage.caveat) for _, one, point in shown)
    return make_table("Efficiency", columns, rows, notes, series=[at for at, _, _ in shown])


def counters(report: Report) -> Table:
    """What one call of each operation asks of a GPU, at the size that matters."""
    columns = [
        Column("operation"),
        number("launches", sparse=True),
        number("copies", sparse=True),
        number("syncs", sparse=True),
        number("kernel time", priority=3, sparse=True),
        number("peak memory", priority=1, sparse=True),
        number("energy", priority=2, sparse=True),
    ]
    rows = {}
    for at, one, point in _headlines(report):
        usage = point.usage
        cells = [
            *map(format_count, (usage.launches, usage.copies, usage.host_syncs)),
            format_time(usage.kernel_busy),
            UNKNOWN if usage.peak_memory is None else format_bytes(usage.peak_memory),
            _energy(usage.joules_per_work, one.unit or one.axis or "call"),
        ]
        if set(cells) != {UNKNOWN}:
            rows[at] = [label(one), *cells]
    return make_table("Device work per call", columns, rows.values(), series=rows)


def _energy(joules: float | None, unit: str) -> str:
    if joules is None:
        return UNKNOWN
    prefixes = ((1.0, ""), (1e-3, "m"), (1e-6, "µ"), (1e-9, "n"))
    scale, prefix = next((pair for pair in prefixes if joules >= pair[0]), (1e-12, "p"))
    return f"{format_number(joules / scale)} {prefix}J/{unit}"


def traced(report: Report, index: int) -> list[Table]:
    """The top kernels and the copies of one series, at the size that matters."""
    series = report.series[index]
    point = headline_point(report, series)
    if point is None or point.usage.activity is None:
        return []
    calls = point.usage.traced_calls or 1
    name = at_size(label(series), point.size, series.axis)
    return _operations(point.usage.activity, f"{name}, over {calls:,} call{'s' * (calls != 1)}")


def devices(report: Report) -> Table:
    """Each device in a trace file."""
    columns = [
        number("device"),
        number("busy"),
        number("in kernels", priority=2),
        number("span"),
        number("efficiency"),
        Column("status"),
        number("kernels"),
        number("copies"),
        number("syncs", priority=1, sparse=True),
    ]
    rows = [
        [
            str(one.activity.device),
            *map(format_time, (one.activity.busy, one.activity.kernel_busy, one.activity.span)),
            format_share(one.efficiency),
            one.rating or "unknown",
            *map(
                format_count, (one.activity.kernels, one.activity.copies, one.activity.host_syncs)
            ),
        ]
        for one in report.devices
    ]
    notes = []
    if rows:
        notes.append(
            "Efficiency here is an upper bound: busy time ÷ the span from the first device "
            "operation to the last."
        )
    if report.trace_problem:
        notes.append(f"Efficiency is unknown: {report.trace_problem}")
    return make_table("Devices", columns, rows, notes)


def timeline(report: Report, width: int = 64) -> Table:
    """When each device of a trace file was busy, in at most `width` characters a line."""
    lines = []
    for one in report.devices:
        activity = one.activity
        if activity.timeline:
            lines.append(f"device {activity.device}, over {format_time(activity.span)}")
            lines.append(f"busy    |{_strip(activity.timeline, width - 10)}|")
            if activity.copies and activity.kernel_timeline:
                lines.append(f"kernels |{_strip(activity.kernel_timeline, width - 10)}|")
    notes = ["A full block is always busy, and a blank is idle."] if lines else []
    return make_table("Timeline", [], [], notes, lines)


def _strip(shares: Sequence[float], width: int) -> str:
    cells = max(1, min(width, len(shares)))
    edges = [cell * len(shares) // cells for cell in range(cells + 1)]
    means = [
        sum(shares[edges[at] : edges[at + 1]]) / (edges[at + 1] - edges[at]) for at in range(cells)
    ]
    top = len(_LEVELS) - 1
    return "".join(
        _LEVELS[int(min(top, mean * len(_LEVELS)))] if mean > 0 else " " for mean in means
    )


def device_operations(report: Report) -> list[Table]:
    """The top kernels and the copies of each device in a trace file."""
    return [
        table
        for one in report.devices
        for table in _operations(one.activity, f"device {one.activity.device}")
    ]


def _operations(activity: DeviceActivity, name: str) -> list[Table]:
    kernels = make_table(
        f"Top kernels: {name}",
        [
            Column("kernel"),
            number("count"),
            number("time"),
            number("grid", priority=1, sparse=True),
            number("block", priority=1, sparse=True),
        ],
        [
            [
                _shortened(kernel.name),
                format_count(kernel.count),
                format_time(kernel.seconds),
                _dimensions(kernel.grid),
                _dimensions(kernel.block),
            ]
            for kernel in activity.top_kernels
        ],
    )
    copies = make_table(
        f"Copies: {name}",
        [
            Column("direction"),
            number("count"),
            number("time"),
            number("bytes", sparse=True),
            Column("host memory", sparse=True),
        ],
        [
            [
                copy.direction,
                format_count(copy.count),
                format_time(copy.seconds),
                UNKNOWN if copy.bytes is None else format_bytes(copy.bytes),
                {True: "pageable", False: "pinned", None: UNKNOWN}[copy.pageable],
            ]
            for copy in activity.copy_totals
        ],
    )
    return [table for table in (kernels, copies) if table]


def _shortened(name: str) -> str:
    name = name.removeprefix("void ")
    return name if len(name) <= LONGEST_KERNEL_NAME else name[: LONGEST_KERNEL_NAME - 1] + "…"


def _dimensions(sizes: tuple[int, ...] | None) -> str:
    if not sizes:
        return UNKNOWN
    return "×".join(map(str, sizes)).removesuffix("×1").removesuffix("×1")
