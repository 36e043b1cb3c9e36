"""One series, size by size."""

from collections.abc import Iterator

from rich.text import Text

from ... import document as tables
from ...document.blocks import Table
from ...plot.palette import BAD, BOLD, FAINT, series_marker, series_style
from ..lines import line
from ..state import DashboardState
from ..widgets.document import Block, untitled
from ..widgets.table import RowChoice, Section
from .base import SeriesView


def series_heading(state: DashboardState) -> Text:
    """For views that show one series at a time."""
    if state.series is None:
        return line(("There are no samples yet.", FAINT))
    marker = (series_marker(state.index), series_style(state.index))
    place = (f"  series {state.index + 1} of {len(state.report.series)}", FAINT)
    return line(marker, " ", (tables.label(state.series, state.report), BOLD), place)


def by_size(state: DashboardState, table: Table) -> Section:
    """For a table with a row for each point of the chosen series."""
    points = state.series.points if state.series else ()
    styles = {row: BAD for row, point in enumerate(points) if point.error or point.wrong}
    choice = RowChoice("size", [point.size for point in points], state.size)
    return Section(untitled(table), styles, choice)


def points_section(state: DashboardState) -> Section:
    return by_size(state, tables.points(state.report, state.index))


class PointsView(SeriesView):
    NAME = "Points"
    EVIDENCE_FOR = (
        "point-failed",
        "wrong-result",
        "recompiles",
        "noisy",
        "drift",
        "recurring-cost",
        "unfinished-work",
        "growing-state",
        "contended",
    )

    def blocks(self, state: DashboardState) -> Iterator[Block]:
        yield series_heading(state)
        if state.series:
            yield points_section(state)
            yield tables.stream_points(state.report, state.index)
            yield from tables.traced(state.report, state.index, state.size)
