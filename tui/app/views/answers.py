"""What follows from the fits: limits, crossovers, the holdout, regimes and caveats."""

from dataclasses import replace
from typing import ClassVar

from textual.binding import BindingType

from ... import document as tables
from ..state import DashboardState
from ..widgets.document import Block, notes
from .base import View, up_down


class AnswersView(View):
    NAME = "Answers"
    BINDINGS: ClassVar[list[BindingType]] = up_down("step", "scroll", "scroll")

    @staticmethod
    def offered(state: DashboardState) -> bool:
        report = state.report
        return report.spec.reader is None or any(series.axis for series in report.series)

    def blocks(self, state: DashboardState) -> list[Block]:
        report = state.report
        found: list[Block] = [
            *state.once("plans", lambda: tables.study_plans(report)),
            state.answers,
            tables.regimes(report),
            replace(state.fits, title="Limits of the fits", rows=()),
            tables.skipped(report),
        ]
        return found if any(found) else [*notes(["Answers need a fit, and there is none."])]
