"""A trace file: when each device was busy, and with what."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby

from rich.text import Text

from ....engine.analysis.plots import resample
from ....engine.analysis.report import Device
from ... import document as tables
from ...plot.bars import column_cell
from ...plot.palette import BOLD, FAINT, RATINGS, series_style
from ...text import format_share, format_time
from ..lines import BLANK, flow, line
from ..state import DashboardState
from ..widgets.document import Block, untitled
from ..widgets.table import Section
from .base import View

MARGIN = 6
TALLEST = 8
_KERNELS, _COPIES = series_style(0), series_style(1)


class TimelineView(View):
    NAME = "Timeline"
    EVIDENCE_FOR = ("low-efficiency", "host-sync", "transfer-bound")

    @staticmethod
    def offered(state: DashboardState) -> bool:
        return bool(state.report.devices or state.report.trace_problem)

    def blocks(self, state: DashboardState) -> Iterator[Block]:
        report, height = state.report, self.rows
        traced = [device for device in report.devices if device.activity.timeline]
        rows = min(max((height - 5) // max(len(traced), 1) - 3, 1), TALLEST, max(height // 3, 1))
        rows -= rows % 2 * (rows > 3)  # so that one row ends at 50%
        ratings = {row: RATINGS[device.rating] for row, device in enumerate(report.devices)}
        yield from (partial(_chart, device, rows) for device in traced)
        yield from (BLANK, Section(untitled(tables.devices(report)), ratings))
        yield from tables.device_operations(report)


def _chart(device: Device, rows: int, width: int) -> list[Text]:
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
    start, end = "  0% └ 0 ", f" {format_time(activity.span)}"
    return [*lines, line((start + "─" * (width - len(start) - len(end)) + end, FAINT))]


def _cell(busy: float, kernels: float, row: int, rows: int) -> str:
    """Kernels from the bottom up, and above them whatever else kept the device busy."""
    whole, part = (min(max(share * rows - row, 0.0), 1.0) for share in (busy, kernels))
    return "▒" if whole - part > max(part, 0.25) else column_cell(busy, row, rows)
