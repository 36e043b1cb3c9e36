"""What a wide terminal shows beside the view."""

from dataclasses import replace
from itertools import takewhile

from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical

from ... import document as tables
from ...document.blocks import Table
from ...exports.text import as_text
from ...plot.palette import FAINT
from ..lines import ASCII_ONLY, BLANK, heading, line, wrap
from ..state import DashboardState
from .alerts import alert_lines
from .drawing import Drawing
from .node import NodePanel

LONGEST_LOG_LINE = 2000  # characters; a dumped tensor must not stall the screen


def log_lines(texts: tuple[str, ...], width: int) -> list[Text]:
    return [row for text in texts for row in wrap(width, text[:LONGEST_LOG_LINE], indent=2)]


class Digest(Drawing[DashboardState]):
    """The other findings, then whichever tables fit whole, then the end of the log."""

    def draw(self, value: DashboardState, width: int, height: int) -> list[Text]:
        state, report = value, value.report
        printed = min(len(report.log), height // 4)
        room = height - (printed + 1 if printed else 0)
        lines = _other_findings(state, width, room)
        if len(report.series) < room:
            for table in tables.efficiency(report), state.answers:
                drawn = _table(table, width)
                lines += drawn if len(lines) + len(drawn) <= room else []
        room = height - len(lines) - 1
        if printed and room > 0:
            lines += [*heading("Log", width), *log_lines(report.log[-room:], width)[-room:]]
        return lines


def _other_findings(state: DashboardState, width: int, height: int) -> list[Text]:
    others = [alert for alert in state.alerts if alert is not state.alert]
    if not others:
        return []
    lines = heading("Other findings", width)
    for alert, block in zip(others, alert_lines(state, others, width, height - 2), strict=True):
        block[0].stylize(Style(meta={"@click": f"screen.show_evidence({alert.code!r})"}))
        lines += block
    if len(lines) > height > 1:
        lines[height - 1 :] = [line((f"   and {len(lines) - height + 1} more", FAINT))]
    return lines + [BLANK] * bool(lines[-1])


def _table(table: Table, width: int) -> list[Text]:
    if not table.rows:
        return []
    lines = [
        text[2:]
        for text in as_text(
            [replace(table, title="", notes=())], width + 2, ASCII_ONLY.get()
        ).splitlines()[1:]
    ]
    header, *rows = takewhile(bool, lines)  # the columns that do not fit follow a blank line
    return [*heading(table.title, width), line((header, FAINT)), *map(line, rows), BLANK]


class Sidebar(Vertical):
    def compose(self) -> ComposeResult:
        yield NodePanel()
        yield Digest(classes="fills")

    def show(self, state: DashboardState) -> None:
        self.query_one(NodePanel).show(state)
        self.query_one(Digest).show(state)
