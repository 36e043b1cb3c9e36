"""Composed models with their formulas, and expected ratios."""

from dataclasses import replace

from ... import document as tables
from ...plot.palette import KEY, WARNING
from ..lines import line
from ..state import DashboardState
from ..widgets.document import Block, titled
from ..widgets.table import Section
from .base import View


class ModelsView(View):
    NAME = "Models"
    EVIDENCE_FOR = ("variant-gap", "cache-pressure")

    @staticmethod
    def offered(state: DashboardState) -> bool:
        return bool(state.report.models or state.report.ratios)

    def blocks(self, state: DashboardState) -> list[Block]:
        report = state.report
        models: list[Block] = []
        for table in tables.models(report):
            formula, *rest = table.notes
            checks = replace(table, title="", notes=tuple(rest))
            models += [titled(table.title), line((formula.text, KEY)), checks]
        broken = {row: WARNING for row, ratio in enumerate(report.ratios) if ratio.holds is False}
        ratios = Section(tables.ratios(report), broken)
        return [ratios, *models] if state.selection.code in self.EVIDENCE_FOR else [*models, ratios]
