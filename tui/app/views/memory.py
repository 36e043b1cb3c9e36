"""Peak memory against size, under the device's capacity."""

from collections.abc import Iterator
from functools import partial

from rich.text import Text

from ....engine.analysis.plots import PlotPoint
from ....engine.analysis.series import Point, Series
from ....engine.analysis.sizing.capacity import memory_plot
from ....engine.units import format_bytes
from ... import document as tables
from ...plot.chart import CEILING, Chart, Plotted, draw_chart, short_label
from ...plot.palette import BOLD, FAINT, WARNING, series_marker, series_style
from ..lines import flow, line
from ..state import DashboardState
from ..widgets.document import Block
from .base import SeriesView
from .points import by_size, series_heading

PLOT_ROWS = (9, 24)  # the fewest and the most
AROUND_PLOT = 5  # rows for the heading, the sentences and the table's titles


class MemoryView(SeriesView):
    NAME = "Memory"

    @staticmethod
    def offered(state: DashboardState) -> bool:
        return any(point.weighed and not point.weighed.problem for point in inspected(state))

    def blocks(self, state: DashboardState) -> Iterator[Block]:
        yield series_heading(state)
        if (series := state.series) is None:
            return
        if series.memory:
            yield partial(_plot, state, series, plot_height(self.rows, series))
            yield line(
                state.once(("memory", state.index), lambda: " ".join(tables.about_memory(series)))
            )
        yield by_size(state, tables.memory_points(state.report, state.index))


def inspected(state: DashboardState) -> Iterator[Point]:
    """None until the run is over, so that Lines, which comes last, gets a number key first."""
    if state.report.status != "running":
        yield from (point for series in state.report.series for point in series.points)


def plot_height(rows: int, series: Series) -> int:
    return min(max(rows - AROUND_PLOT - len(series.points), PLOT_ROWS[0]), PLOT_ROWS[1])


def _plot(state: DashboardState, series: Series, height: int, width: int) -> list[Text]:
    data, needed = state.once(("memory plot", state.index), lambda: memory_plot(series))
    style, marker = series_style(state.index), series_marker(state.index)
    capacity = series.memory.device.capacity if series.memory else None
    keys = [
        line(("peak memory", BOLD), f" against {series.axis}"),
        line((marker, style), " measured"),
    ]
    keys += [line(("⠒", FAINT), " with reserve and context")] * bool(needed)
    reach = [*data.curve, *needed]
    if capacity and data.curve:
        keys.append(line((CEILING, WARNING), f" capacity {format_bytes(capacity)}"))
        reach.append(PlotPoint(data.curve[-1].size, capacity))
    chart = Chart(
        [Plotted(FAINT, " ", curve=needed), Plotted(style, marker, data.points, data.curve, True)],
        lambda value: short_label(format_bytes(value)),
        log_sizes=state.selection.log,
        log_values=state.selection.log,
        binary_values=True,
        cursor=next((one for one in data.points if one.size == state.size), None),
        reach=reach,
        ceiling=capacity,
    )
    legend = flow(keys, width)
    return [*legend, *draw_chart(chart, width, height - len(legend))]
