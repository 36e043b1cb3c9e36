"""Budgets: parts against the measured total, as a waterfall beside the table."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType

from ....engine.analysis.relations.results import Budget
from ....engine.units import format_size
from ... import document as tables
from ...plot.palette import BOLD, CHOSEN, FAINT, PLAIN, WARNING, series_style
from ...text import format_label
from ..lines import BLANK, flow, line
from ..state import DashboardState, Select, neighbour
from ..widgets.document import Block, notes
from ..widgets.table import BarColumn, Section
from .base import View, left_right

NARROWEST_BARS = 14
MOSTLY = 0.6  # with this share of its series in budgets, a study is about them


class BudgetView(View):
    NAME = "Budget"
    EVIDENCE_FOR = ("unexplained-time",)
    BINDINGS: ClassVar[list[BindingType]] = left_right("size", "size", "choose a size")

    @staticmethod
    def offered(state: DashboardState) -> bool:
        return bool(state.report.budgets)

    @staticmethod
    def opens_first(state: DashboardState) -> bool:
        report = state.report
        parts = {part.case for one in report.budgets for part in (*one.parts, *one.memos)}
        return sum(series.case in parts for series in report.series) > len(report.series) * MOSTLY

    def blocks(self, state: DashboardState) -> Iterator[Block]:
        for sizes in _groups(state):
            budget = _chosen(state, sizes)
            table = tables.budget(budget)
            if not table.columns[-1].title:  # the table's own bars, which the waterfall replaces
                table = table.with_columns(range(len(table.columns) - 1))
            last = len(budget.parts)
            styles = {last: WARNING + BOLD if budget.unexplained else PLAIN, last + 1: BOLD}
            styles |= dict.fromkeys(range(last + 2, len(table.rows)), FAINT)
            bars = BarColumn(partial(_waterfall, state, budget), NARROWEST_BARS)
            yield Section(replace(table, notes=()), styles, bars=bars)
            if len(sizes) > 1:
                names = (
                    line((format_size(b.size), CHOSEN if b is budget else FAINT)) for b in sizes
                )
                yield partial(flow, [line(("size", FAINT)), *names])
            yield from notes(table.notes)
        yield from tables.budget_terms(state.report)

    def action_size(self, step: int) -> None:
        sizes = max(_groups(self.state), key=len)
        self.post_message(Select(size=neighbour(sizes, _chosen(self.state, sizes), step).size))


def _groups(state: DashboardState) -> list[list[Budget]]:
    """Each budget's sizes. The one that the chosen finding is about comes first."""
    groups: dict[str, list[Budget]] = {}
    subject = state.evidence.subject if state.evidence and state.selection.code else ""
    for one in sorted(state.report.budgets, key=lambda one: not subject.startswith(one.name)):
        groups.setdefault(format_label(one.name, one.params), []).append(one)
    return list(groups.values())


def _chosen(state: DashboardState, sizes: list[Budget]) -> Budget:
    size = state.wanted_size
    if size is None:
        return ([one for one in sizes if one.remainder] or sizes)[-1]
    return min(sizes, key=lambda one: abs((one.size or 0) - size))


def _waterfall(state: DashboardState, budget: Budget, width: int) -> list[Text]:
    """One bar for each part, starting where the last ended; then the remainder and the total."""
    shares = [max(part.share or 0.0, 0.0) for part in budget.parts]
    scale = width / max(1.0, sum(shares))
    series = {(one.case, *one.params.items()): at for at, one in enumerate(state.report.series)}

    def span(start: float, end: float, block: str) -> str:
        first = min(round(start * scale), width - 1)
        return " " * first + (block * (round(end * scale) - first) or "▏" * (end > start))

    bars, start = [], 0.0
    for place, (part, share) in enumerate(zip(budget.parts, shares, strict=True)):
        colour = series_style(series.get((part.case, *part.params.items()), place))
        bars.append(line((span(start, start + share, "█"), colour)))
        start += share
    rest = span(start, 1.0, "░") if start <= 1 else span(1.0, start, "−")
    bars.append(
        line((rest, WARNING if budget.unexplained else FAINT)) if budget.remainder else BLANK
    )
    return [*bars, line(span(0.0, 1.0, "━")) if budget.total else BLANK]
