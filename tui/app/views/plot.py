"""The scaling plot and the cost bar, over the fits of every series."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from ... import document as tables
from ...plot.palette import FAINT
from ..lines import BLANK, fill, line, wrap
from ..state import DashboardState
from ..widgets import cost_bar
from ..widgets.document import Document
from ..widgets.plot import ScalingPlot
from ..widgets.table import series_section
from .base import SeriesView, left_right
from .points import points_section

READABLE_PLOT = 10  # rows, with the legend and the size axis
SHORTEST_TABLE = 3  # rows, with its header
TALLEST_PLOT = 28  # beyond this the rows are better spent on the points


class PlotView(SeriesView):
    NAME = "Plot"
    BINDINGS: ClassVar[list[BindingType]] = [
        *left_right("size", "size", "choose a size"),
        Binding("m", "screen.mode", "mode", tooltip="time, per unit, throughput or residuals"),
    ]

    def compose(self) -> ComposeResult:
        yield ScalingPlot(classes="fills")
        yield cost_bar.CostBar()
        yield Document()

    def update(self, state: DashboardState) -> None:
        self.query_one(ScalingPlot).show(state)
        self.query_one(cost_bar.CostBar).show(state)
        document, report = self.query_one(Document), state.report
        if not report.series:
            document.show([line(("There is nothing to plot yet.", FAINT))])
            return
        sentences, least = state.about_series, 0
        if state.against:
            compared = f"From A to B: {tables.summary(state.pair)}." if state.pair else None
            sentences, least = [compared or "The other session has no such series.", *sentences], 2
        # The plot has the first claim on rows, then the table of series, then the sentences.
        spare = self.rows - READABLE_PLOT - cost_bar.ROWS - least
        listed = max(min(spare, self.rows // 3), SHORTEST_TABLE) if spare > 0 else 0
        spare -= min(listed, len(report.series) + 1)
        room = max(min(spare + least, 1 + self.rows // 20), least)
        steady = report.status == "running"  # a steady height keeps the plot still
        points = points_section(state)
        left = spare - room - len(points.table.rows) - len(points.table.notes) - 3 + READABLE_PLOT
        roomy = spare + READABLE_PLOT > TALLEST_PLOT and left >= TALLEST_PLOT * 2 // 3
        roomy &= bool(state.series and state.series.axis)
        document.show(
            [
                *[series_section(state.fits, state.index, listed)] * bool(listed),
                partial(_whole_sentences, sentences, room, steady),
                *((BLANK, points) if roomy else ()),
            ]
        )


def _whole_sentences(sentences: Sequence[str], height: int, steady: bool, width: int) -> list[Text]:
    """As many as fit. The rest are in the Answers view and the what-if box."""
    counts = range(len(sentences), 0, -1)
    forms = (wrap(width, " ".join(sentences[:count]), indent=2) for count in counts)
    lines = next((form for form in forms if len(form) <= height), [])
    return fill(lines, height) if steady else lines
