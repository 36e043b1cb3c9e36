"""A run of two versions in turns: both curves, their ratio at each size, and the verdicts."""

from collections.abc import Iterator
from dataclasses import replace

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal

from ....engine.analysis.compare import Pair
from ....engine.analysis.knobs.evidence import as_change
from ....engine.analysis.plots import PlotPoint
from ...document import compared
from ...plot.chart import Chart, Plotted, draw_chart
from ...plot.palette import BOLD, FAINT, series_marker, series_style
from ...text import format_share
from ..lines import flow, line
from ..state import DashboardState
from ..widgets.document import Block, Document, notes
from ..widgets.drawing import Drawing
from ..widgets.plot import ScalingPlot
from .base import SeriesView
from .compare import verdict_section

READABLE_PLOT = 9  # rows, with the legend and the size axis


class RatioPlot(Drawing[DashboardState]):
    def draw(self, value: DashboardState, width: int, height: int) -> list[Text]:
        state, found = value, value.comparison
        points = list(_changes(state.pair)) if state.pair else []
        if not (found and points):
            return []
        keys = [line(("B ÷ A − 1", BOLD)), line((f"⠒ ±{format_share(found.threshold)}", FAINT))]
        legend = flow(keys, width)
        limits = [
            [PlotPoint(each.size, sign * found.threshold) for each in (points[0], points[-1])]
            for sign in (-1, 1)
        ]
        own = Plotted(series_style(state.index), series_marker(state.index), points, intervals=True)
        chart = Chart(
            [*(Plotted(FAINT, " ", curve=each) for each in limits), own],
            lambda change: f"{100 * change:+.4g}%" if change else "0",
            log_sizes=state.selection.log,
            log_values=False,
            reach=[replace(point, value=1.2 * point.value) for each in limits for point in each],
        )
        return [*legend, *draw_chart(chart, width, height - len(legend))]


def _changes(pair: Pair) -> Iterator[PlotPoint]:
    for size, change in pair.times.items():
        if size is not None and (relative := as_change(change.ratio)):
            yield PlotPoint(size, relative.value, relative.low, relative.high)


class TurnsView(SeriesView):
    NAME = "Turns"
    SIDEBAR = False
    DEFAULT_CSS = """
    TurnsView { overflow: hidden; scrollbar-gutter: auto; }
    TurnsView Horizontal > Drawing { width: 1fr; height: 1fr; }
    TurnsView RatioPlot { padding-left: 1; }
    """

    @staticmethod
    def offered(state: DashboardState) -> bool:
        return state.report.spec.ab is not None

    opens_first = offered

    def compose(self) -> ComposeResult:
        yield Horizontal(ScalingPlot(classes="fills"), RatioPlot(classes="fills"), classes="fills")
        yield Document()

    def update(self, state: DashboardState) -> None:
        self.query_one(ScalingPlot).show(state)
        ratios = self.query_one(RatioPlot)
        ratios.display = bool(state.series and state.series.axis)
        ratios.show(state)
        self.query_one(Document).show(self.blocks(state))

    def blocks(self, state: DashboardState) -> Iterator[Block]:
        if not (state.comparison and state.pair and state.pair.times):
            yield from notes(["No turns of this series have been timed."] * bool(state.series))
            return
        table = compared.terms(replace(state.comparison, pairs=(state.pair,)))
        rows = table.rows[: max(self.rows - READABLE_PLOT - 1, 3)]
        yield verdict_section(replace(table, title="", rows=rows, notes=()))
