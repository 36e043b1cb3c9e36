"""A trace file: when each device was busy, and with what."""

from itertools import groupby

from textual.strip import Strip

from ....engine.analysis.plots import resample
from ....engine.analysis.report import Device
from ... import tables
from ...text import format_share, format_time
from ..draw.bars import column_cell
from ..draw.grid import draw_table
from ..draw.lines import flow, line, spread, stack
from ..draw.palette import BOLD, FAINT, RATINGS, series_style
from .scene import Scene, View

MARGIN = 6
TALLEST = 8
_KERNELS, _COPIES = series_style(0), series_style(1)


def draw(scene: Scene, width: int, height: int) -> list[Strip]:
    report = scene.report
    traced = [device for device in report.devices if device.activity.timeline]
    rows = min(max((height - 5) // max(len(traced), 1) - 3, 1), TALLEST, max(height // 3, 1))
    rows -= rows % 2 * (rows > 3)  # so that one row ends at 50%
    ratings = {row: RATINGS[device.rating] for row, device in enumerate(report.devices)}
    return stack(
        [row for device in traced for row in _chart(device, width, rows)],
        draw_table(tables.devices(report), width, ratings, titled=False),
        *(draw_table(table, width) for table in tables.device_operations(report)),
    )


def _chart(device: Device, width: int, rows: int) -> list[Strip]:
    activity, columns = device.activity, max(width - MARGIN, 1)
    busy = resample(activity.timeline, columns)
    kernels = resample(activity.kernel_timeline, columns) if activity.kernel_timeline else busy
    share = (f"busy {format_share(device.efficiency)}", RATINGS[device.rating] + BOLD)
    key = [line((f"device {activity.device} ", BOLD), share), line(("█", _KERNELS), " kernels")]
    key += [line(("▒", _COPIES), " copies and memsets"), line(("blank: idle", FAINT))]
    lines = flow(key, width, gap=3)
    for row in reversed(range(rows)):
        cells = [_cell(whole, part, row, rows) for whole, part in zip(busy, kernels, strict=True)]
        runs = groupby(cells, key=lambda cell: _COPIES if cell == "▒" else _KERNELS)
        label = {rows: "100% ┤", rows / 2: " 50% ┤"}.get(row + 1, "     │")  # of a row's top
        lines.append(line((label, FAINT), *(("".join(run), style) for style, run in runs)))
    ends = line(("  0% └ 0", FAINT)), line((format_time(activity.span), FAINT))
    rule = line(ends[0], (" " + "─" * (width - sum(end.cell_length for end in ends) - 2), FAINT))
    return [*lines, spread(rule, ends[1], width)]


def _cell(busy: float, kernels: float, row: int, rows: int) -> str:
    """Kernels from the bottom up, and above them whatever else kept the device busy."""
    whole, part = (min(max(share * rows - row, 0.0), 1.0) for share in (busy, kernels))
    return "▒" if whole - part > max(part, 0.25) else column_cell(busy, row, rows)


VIEW = View(
    "Timeline",
    draw,
    shown=lambda scene: bool(scene.report.devices or scene.report.trace_problem),
    evidence_for=("low-efficiency", "host-sync", "transfer-bound"),
)
