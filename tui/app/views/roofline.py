"""A series' rates under the roof of its device's peak and bandwidth."""

from collections.abc import Iterator
from functools import partial

from rich.text import Text

from ....engine.analysis.sizing.roof import Roofline, roofline
from ... import document as tables
from ...plot.chart import Chart, Plotted, draw_chart, short_label
from ...plot.palette import BOLD, KEY, WARNING, series_marker, series_style
from ...text import format_decimal as decimal
from ..lines import flow, line
from ..state import DashboardState
from ..widgets.document import Block
from .base import SeriesView
from .memory import inspected, plot_height
from .points import by_size, series_heading


class RooflineView(SeriesView):
    NAME = "Roofline"

    @staticmethod
    def offered(state: DashboardState) -> bool:
        return any(point.rates and point.rates.bandwidth for point in inspected(state))

    def blocks(self, state: DashboardState) -> Iterator[Block]:
        yield series_heading(state)
        if (series := state.series) is None:
            return
        if state.point and state.point.rates:
            where = tables.at_size("Here", state.size, series.axis).replace("Here at", "At")
            yield line(
                (f"{where}: " * bool(series.axis) + tables.bound_text(state.point.rates), KEY)
            )
        if found := roofline(series):
            yield partial(_plot, state, found, plot_height(self.rows, series))
        yield by_size(state, tables.distance_points(state.report, state.index))


def _plot(state: DashboardState, found: Roofline, height: int, width: int) -> list[Text]:
    style, marker = series_style(state.index), series_marker(state.index)
    keys = [
        line(("FLOP/s", BOLD), " against FLOPs per byte"),
        line((marker, style), " sizes"),
        line(("⠒", WARNING), " the device's peak"),
    ]
    chart = Chart(
        [Plotted(WARNING, " ", curve=found.roof), Plotted(style, marker, [*found.points.values()])],
        lambda value: short_label(decimal(value)),
        log_sizes=True,
        log_values=True,
        cursor=found.points.get(state.size),
        reach=found.roof,
    )
    legend = flow(keys, width)
    return [*legend, *draw_chart(chart, width, height - len(legend))]
