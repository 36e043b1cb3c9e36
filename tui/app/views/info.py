"""What was run, where, and how it ended."""

from collections.abc import Iterator

from ... import document as tables
from ..lines import line
from ..state import DashboardState
from ..widgets.document import Block, titled
from .base import View


class InfoView(View):
    NAME = "Info"
    EVIDENCE_FOR = ("incomplete-input",)

    @staticmethod
    def offered(state: DashboardState) -> bool:
        return True

    def blocks(self, state: DashboardState) -> Iterator[Block]:
        report = state.report
        summary = report.study.summary if report.study else ""
        saved = f"File: {state.path}" if state.path else ""
        yield titled(tables.title(report))
        yield from map(line, filter(None, (summary, tables.status(report), saved, *report.remarks)))
        yield tables.environment(report)
        yield state.once(("manifest", len(report.manifest)), lambda: tables.manifest(report))
