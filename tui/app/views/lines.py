"""The lines of one series: its source with their costs, over a list that sorts."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from ....engine.analysis.line_costs import LineCost
from ....engine.analysis.lines.functions import by_function
from ... import document as tables
from ...plot.palette import BOLD
from ..lines import line
from ..state import DashboardState, Select, neighbour
from ..widgets.document import Document, notes
from ..widgets.listing import Excerpt, SourceListing
from ..widgets.table import ReportTable, RowChoice, Section
from .base import SeriesView, left_right, up_down
from .points import series_heading

MOST_LISTED = 100  # lines; the rest are each far under a percent
ROOMY = 24  # rows, from which the notes on the method are shown too


class LinesView(SeriesView):
    NAME = "Lines"
    SIDEBAR = False
    BINDINGS: ClassVar[list[BindingType]] = [
        *up_down("step", "line", "choose a line"),
        *left_right("size", "", "choose a size"),
        Binding("left_square_bracket", "series(-1)", show=False, tooltip="choose a series"),
        Binding(
            "right_square_bracket", "series(1)", "series", True, "[ ]", tooltip="choose a series"
        ),
        Binding("g", "group", "by function", tooltip="list by line or by function"),
    ]

    @staticmethod
    def offered(state: DashboardState) -> bool:
        return any(series.lines for series in state.report.series)

    def compose(self) -> ComposeResult:
        yield Document(id="heading")
        yield SourceListing(classes="fills")
        yield Document(id="list")

    def update(self, state: DashboardState) -> None:
        series, chosen = state.series, _chosen(state)
        heading, table = (self.query_one(name, Document) for name in ("#heading", "#list"))
        listing = self.query_one(SourceListing)
        about = tables.about_lines(series) if series else []
        if series is None or chosen is None:
            heading.show([series_heading(state), *notes(about or ["This series has no lines."])])
            listing.show(None)
            table.show([])
            return
        heading.show([series_heading(state)])
        listing.show(Excerpt(series, chosen, state.report.sources.get(chosen.place.file)))
        listed, grouped = _listed(state), state.selection.by_function
        current = next((each for each in listed if _holds(each, chosen, grouped)), chosen)
        longest = max(self.app.size.width * 2 // 5 - 6, 12)
        choice = RowChoice("line", [_key(each) for each in listed], _key(current))
        rows = tables.lines_table(
            series, listed, state.size, "function" if grouped else "source", longest
        )
        table.show(
            [
                line((f"{chosen.place}: ", BOLD), tables.about_line(series, chosen)),
                Section(rows, choice=choice, most_rows=max(3, self.rows // 3)),
                *notes(about if self.rows >= ROOMY else about[1:]),
            ]
        )

    def action_step(self, step: int) -> None:
        """In the order of the list, which may be sorted."""
        state, chosen = self.state, _chosen(self.state)
        order = next(
            (one for table in self.query(ReportTable) if (one := table.choices("line"))), []
        )
        if chosen and order:
            grouped = state.selection.by_function
            current = next((e for e in _listed(state) if _holds(e, chosen, grouped)), chosen)
            self.post_message(
                Select(series=state.index, line=neighbour(order, _key(current), step))
            )

    def action_series(self, step: int) -> None:
        every = range(len(self.state.report.series))
        self.post_message(Select(series=neighbour(every, self.state.index, step), line=None))

    def action_group(self) -> None:
        self.post_message(Select(by_function=not self.state.selection.by_function))


def _key(cost: LineCost) -> tuple[str, int]:
    return cost.place.file, cost.place.line


def _lines(state: DashboardState) -> Sequence[LineCost]:
    return state.series.lines.lines if state.series and state.series.lines else ()


def _listed(state: DashboardState) -> Sequence[LineCost]:
    if not state.selection.by_function:
        return _lines(state)[:MOST_LISTED]
    return state.once(("functions", state.index), lambda: by_function(_lines(state))[:MOST_LISTED])


def _holds(row: LineCost, chosen: LineCost, grouped: bool) -> bool:
    alike = (row.place.file, row.place.function) == (chosen.place.file, chosen.place.function)
    return row.place == chosen.place or (grouped and alike and row.place.function != "<lambda>")


def _chosen(state: DashboardState) -> LineCost | None:
    """The selected line, else that of the verdict, else the one that matters most."""
    where = state.evidence.place if state.evidence else None
    by_key = {_key(each): each for each in _lines(state)}
    wanted = [state.selection.line, where, *by_key]
    return next((by_key[key] for key in wanted if key in by_key and key), None)
