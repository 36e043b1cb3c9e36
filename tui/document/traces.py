"""What traces hold: devices, timelines, kernels and copies."""

from collections.abc import Sequence

from ...engine.analysis.report import Report
from ...engine.session.activity import DeviceActivity
from ...engine.session.spec import Number
from ...engine.units import format_bytes
from ..text import UNKNOWN, format_count, format_share, format_time
from .names import at_size, headline_point, label
from .text_table import Column, Table, make_table, number

LONGEST_KERNEL_NAME = 80  # templated names run to thousands of characters
TIMELINE_WIDTH = 100  # on a page, where no terminal sets it
_LEVELS = "▁▂▃▄▅▆▇█"


def traced(report: Report, index: int, size: Number | None = None) -> list[Table]:
    """The top kernels and the copies of one series, at `size` or else the size that matters."""
    series = report.series[index]
    point = next((p for p in series.points if p.size == size), headline_point(report, series))
    if point is None or point.usage.activity is None:
        return []
    calls = point.usage.traced_calls or 1
    name = at_size(label(series, report), point.size, series.axis)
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


def timeline(report: Report, width: int = TIMELINE_WIDTH) -> Table:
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
