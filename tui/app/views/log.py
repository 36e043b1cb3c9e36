"""What the user's code prints. A script that is being watched here can also be typed to."""

from functools import partial

from textual import events

from ....engine.run.watch.script import Terminal
from ..lines import fit
from ..state import DashboardState
from ..widgets.console import Console, as_typed
from ..widgets.document import Document, notes
from ..widgets.drawing import Paragraph
from ..widgets.sidebar import log_lines
from .base import View

ECHO_SECONDS = 0.05  # between looks at the terminal, while the user types
ECHOES_PER_LOOK = 10  # otherwise


class LogView(View):
    NAME = "Log"
    SIDEBAR = False
    _printed: tuple[str, ...] | None = None
    _shown: Console | None = None
    _terminal: Terminal | None = None
    _ticks = 0

    @staticmethod
    def offered(state: DashboardState) -> bool:
        return state.report.spec.reader is None

    @staticmethod
    def opens_first(state: DashboardState) -> bool:
        return not state.report.series  # the study is still loading, or failed to load

    def update(self, state: DashboardState) -> None:
        if state.terminal and not self._shown:
            self._terminal, self._shown = state.terminal, Console(state.terminal)
            self.set_interval(ECHO_SECONDS, self._tick)
        if self._shown:
            self._shown.catch_up()
            rows = self._shown.rows(state.selection.typing)
            shown = any(rows) or state.selection.typing
            self._show(lambda width: [fit(row, width) for row in rows], shown, "script")
        elif state.report.log != self._printed:
            self._printed = log = state.report.log
            self._show(
                partial(log_lines, log), log, "script" if state.report.spec.watch else "study"
            )

    def _show(self, lines: Paragraph, any_: object, whose: str) -> None:
        """It follows the end of the log, unless the user has scrolled back."""
        nothing = notes([f"The {whose} has printed nothing."])
        self.query_one(Document).show([lines] if any_ else nothing)
        if self.is_vertical_scroll_end or self.state.selection.typing:
            self.scroll_end(animate=False)

    def _tick(self) -> None:
        self._ticks += 1
        due = self.state.selection.typing or not self._ticks % ECHOES_PER_LOOK
        if due and self.has_focus and self._shown and self._shown.catch_up():
            self.update(self.state)

    def on_key(self, event: events.Key) -> None:
        if self._terminal and self.state.selection.typing and event.key != "escape":
            event.stop().prevent_default()
            self._terminal.type(as_typed(event))

    def on_paste(self, event: events.Paste) -> None:
        if self._terminal and self.state.selection.typing:
            self._terminal.type(event.text.encode())
