"""This session (B) against an earlier one (A). The Plot view overlays the two."""

from collections.abc import Iterator

from ... import document as tables
from ...document.blocks import Table
from ...document.compared import sides
from ...plot.palette import BAD, GOOD
from ..choices import format_moment
from ..state import DashboardState
from ..widgets.document import Block, notes
from ..widgets.table import Section
from .base import View

_VERDICTS = {"slower": BAD, "faster": GOOD}


class CompareView(View):
    NAME = "Compare"
    SIDEBAR = False

    @staticmethod
    def offered(state: DashboardState) -> bool:
        return state.against is not None or state.report.spec.ab is not None

    def blocks(self, state: DashboardState) -> Iterator[Block]:
        comparison, other = state.comparison, state.against
        if comparison is None:
            nothing = "The two sessions have no series in common." if other else "No turns yet."
            yield from notes([nothing])
            return
        if other:
            when = "" if other.spec.reader else f" of {format_moment(other.spec.created)}"
            yield from notes([f"A is {tables.title(other)}{when}, and B is this session."])
            found = state.once(tables.comparison, lambda: tables.comparison(comparison))
        else:
            yield from notes([f"{sides(state.report)}."])
            found = tables.comparison(comparison)
        yield from map(verdict_section, found)


def verdict_section(table: Table) -> Section:
    verdicts = (_VERDICTS.get(str(row.cells[-1]).removesuffix(" *")) for row in table.rows)
    return Section(table, {at: style for at, style in enumerate(verdicts) if style})
