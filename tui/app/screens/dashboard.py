"""The dashboard: pulls reports from a feed, and shows them with what the user has selected."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, TypeVar, get_args

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.css.query import NoMatches

from ....engine.analysis.knobs import recommend
from ....engine.analysis.plots import MODES
from ....engine.analysis.report import Report
from ....engine.run.feed import Feed
from ... import document as tables
from ...plot.palette import BAD, BOLD, WARNING
from ...terminal.pace import Pace
from ..lines import line
from ..state import DashboardState, Scope, Select
from ..tabs import NUMBER_KEYS, ViewTabs, current_view, evidence_view
from ..views.lines import LinesView
from ..views.log import LogView
from ..views.node import NodeView
from ..views.plot import PlotView
from ..widgets.banner import StatusLine, Verdict
from ..widgets.console import Question
from ..widgets.drawing import Prose
from ..widgets.footer import KeyFooter
from ..widgets.node import NodeLine
from ..widgets.sidebar import Sidebar
from .controls import RunControls
from .dialogs import CompareWith, Dialog, Export, SaveAs, WhatIf
from .help import HelpScreen

T = TypeVar("T")

POLL_SECONDS = 0.1  # for whether a refresh is due
SIDEBAR_FROM = 150  # columns: what is left still holds every column of the fits
NODE_LINE_FROM = 20  # rows
AROUND_LOG = 9  # rows of the dashboard that are not the view
TERMS = {
    "fixed": "time as work goes to zero",
    "marginal": "time per unit of work",
    "break-even": "the work where they match",
    "± and [ ]": "95% intervals",
    "h and d": "host and device time",
}


class Dashboard(RunControls):
    AUTO_FOCUS = ""
    # The footer lists these in order, as far as there is room. The help lists their tooltips.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("w", "what_if", "what if", tooltip="what if: any size"),
        Binding("i", "type(True)", "type", tooltip="type to the script"),
        Binding("escape", "type(False)", "stop typing to the script", tooltip="stop typing to it"),
        Binding("s", "save", "save", tooltip="save the session as"),
        Binding("n", "next_finding", "next finding", tooltip="the next finding"),
        Binding("enter,n", "show_evidence", show=False, tooltip="the finding's evidence"),
        Binding("m", "mode", show=False, tooltip="time, per unit, throughput or residuals"),
        Binding("l", "scale", show=False, tooltip="log or linear axes"),
        Binding("a", "scope", show=False, tooltip="related, one or all series"),
        Binding("e", "export", "export", tooltip="export a report"),
        Binding("c", "compare", "compare", tooltip="compare; again to end"),
        Binding("y", "copy", show=False, tooltip="copy the best knobs"),
        Binding("tab", "turn(1)", "views", tooltip="the next view"),
        Binding("shift+tab", "turn(-1)", show=False, tooltip="the view before"),
        *(
            Binding(key, f"tab({place})", show=False, tooltip="that view")
            for place, key in enumerate(NUMBER_KEYS)
        ),
        Binding("t", "app.next_theme", show=False, tooltip="the next theme"),
        Binding("b,escape", "app.show_picker", "picker", tooltip="back to the picker"),
        Binding("question_mark", "help", "help", tooltip="this help"),
        Binding("q", "app.quit", "quit", tooltip="stop, save and quit"),
    ]

    def __init__(self, feed: Feed, against: Report | None) -> None:
        super().__init__(feed, against)
        self._tabs, self._sidebar = ViewTabs(self.state), Sidebar()
        self._trouble, self._message = Prose(), Prose(id="message")
        self._what_if: WhatIf | None = None

    def compose(self) -> ComposeResult:
        yield from (StatusLine(), self._trouble, Verdict())
        if self.state.terminal:
            yield Question(self.state.terminal)
        yield Horizontal(self._tabs, self._sidebar, id="middle")
        yield from (NodeLine(), KeyFooter(), self._message)

    async def on_mount(self) -> None:
        await self.watch_state()
        self.run_worker(self._follow())

    async def on_resize(self) -> None:
        if self.state.terminal:
            width, height = self.app.size
            self.state.terminal.resize(max(height - AROUND_LOG, 5), max(width - 3, 20))
        await self.watch_state()

    @property
    def _in_sight(self) -> bool:
        return self.is_active or isinstance(self.app.screen, Dialog)

    async def _follow(self) -> None:
        """Takes a new report a few times a second, until the run has ended."""
        live, pace = True, Pace(time.monotonic(), self.app.bytes_sent)
        while live:
            await asyncio.sleep(POLL_SECONDS)
            due = pace.allows(time.monotonic(), self.app.bytes_sent) or not self.feed.live
            if due and self._in_sight and not self.app.behind:
                live, started = self.feed.live, time.thread_time()
                new, analysing = await asyncio.to_thread(_next_state, self.state, self.feed)
                await self._take(new)
                pace.refreshed(time.monotonic(), analysing + time.thread_time() - started)

    async def _take(self, new: DashboardState) -> None:
        """The user may have changed the selection or the comparison while `new` was computed."""
        old = self.state
        if _phase(new.report) != _phase(old.report):
            self.say("")
        if new.report is not old.report or self.feed.save_error or not self.feed.live:
            new = new if new.against is old.against else new.compared_with(old.against)
            typing = old.selection.typing and bool(old.terminal and old.terminal.in_use)
            self.state = replace(new, selection=replace(old.selection, typing=typing))
            await self.app.caught_up()

    async def watch_state(self) -> None:
        try:
            await self._show()
        except NoMatches:  # as the app closes, Textual removes widgets and mounts no more
            if self.app.is_running and self.query(StatusLine):
                raise

    async def _show(self) -> None:
        state, feed, (width, height) = self.state, self.feed, self.app.size
        trouble = [feed.error] if feed.error else []
        if feed.save_error:
            trouble += [f"{feed.save_error.rstrip('.')}. The samples are in memory: s saves them."]
        self.query_one(StatusLine).show(state.report)
        self._trouble.show([line(("✗ ", BAD + BOLD), (text, BOLD)) for text in trouble])
        self.query_one(Verdict).show(state if state.report.series or not trouble else None)
        view = await self._tabs.show(state)
        wanted = view.SIDEBAR and (state.report.started or len(state.alerts) > 1)
        side = min(max(width // 3, 52), 64) + 3 if width >= SIDEBAR_FROM and wanted else 0
        view.styles.margin = (0, side and side + 1, 0, 0)
        self._sidebar.display, self._sidebar.styles.width = bool(side), side
        if side:
            self._sidebar.show(state)
        hidden = side or self._what_if or isinstance(view, NodeView) or height < NODE_LINE_FROM
        self.query_one(NodeLine).show(None if hidden else state)
        parts = view.focusable_parts
        if self.focused not in (parts or [view]):
            self.set_focus(parts[0] if parts else view, scroll_visible=False)
        if self._what_if and self._what_if.is_mounted:
            self._what_if.show(state)
        self.refresh_bindings()

    @property
    def typing(self) -> bool:
        return self.state.selection.typing

    def say(self, message: str, problem: bool = False) -> None:
        super().say(message, problem)
        self._message.show([line((message, WARNING + BOLD if problem else BOLD))] * bool(message))

    def on_key(self, event: events.Key) -> None:
        if event.key not in ("r", "p", "space"):  # these may be confirming what the message says
            self.say("")

    def select(self, **changes: Any) -> None:
        self.say("")
        self.state = self.state.selecting(**{"typing": False, **changes})

    def on_select(self, event: Select) -> None:
        self.select(**event.changes)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        state, numbered = self.state, self._tabs.numbered
        if action == "type":
            return bool(
                state.terminal and (state.terminal.in_use or state.selection.typing)
            ) and parameters != (state.selection.typing,)
        if state.selection.typing:
            return False
        if action == "tab" and isinstance(place := parameters[0], int):
            return place < len(numbered) and numbered[place].offered(state)
        if action in ("mode", "scale", "scope"):
            return PlotView.offered(state)
        needs = {
            "show_evidence": state.alerts,
            "next_finding": state.alerts[1:],
            "copy": state.report.tunings,
            "what_if": state.report.series,
        }
        return bool(needs[action]) if action in needs else super().check_action(action, parameters)

    def action_type(self, typing: bool) -> None:
        self.select(view=LogView.NAME, typing=typing)

    def action_tab(self, place: int) -> None:
        self.select(view=self._tabs.numbered[place].NAME)

    def action_turn(self, step: int) -> None:
        views = [view for view in self._tabs.numbered if view.offered(self.state)]
        self.select(view=views[(views.index(current_view(self.state)) + step) % len(views)].NAME)

    def action_show_evidence(self, code: str | None = None) -> None:
        """Goes to the view, series and size that show why the finding was raised."""
        state = self.state
        if code and not (state.alert and code == state.alert.code):
            state = state.selecting(code=code, evidence=0)
        if state.alert and (evidence := state.evidence):
            where = evidence.place if evidence.line else None
            self.select(
                view=(LinesView if where else evidence_view(state, state.alert.code)).NAME,
                line=where,
                code=state.alert.code,
                evidence=state.selection.evidence,
                series=state.selection.series if evidence.series is None else evidence.series,
                size=evidence.size,
            )

    def action_next_finding(self) -> None:
        if alert := self.state.alert:
            codes = [one.code for one in self.state.alerts]
            self.action_show_evidence(_after(alert.code, codes))

    def action_mode(self) -> None:
        self.select(view=PlotView.NAME, mode=_after(self.state.selection.mode, MODES))

    def action_scale(self) -> None:
        self.select(view=PlotView.NAME, log=not self.state.selection.log)

    def action_scope(self) -> None:
        scope = _after(self.state.selection.scope, get_args(Scope))
        self.select(view=PlotView.NAME, scope=scope)
        self.say(
            "Plotting the chosen series alone." if scope == "alone" else f"Plotting {scope} series."
        )

    def action_what_if(self) -> None:
        """The dashboard makes room for the box, so that the whole plot stays in sight."""

        def closed(result: None) -> None:
            self._what_if, middle.styles.margin = None, 0
            self.select(what_if=None)

        self._what_if, middle = WhatIf(self.state, self.select), self.query_one("#middle")
        middle.styles.margin = (0, 0, WhatIf.ROWS - 1, 0)
        self.app.push_screen(self._what_if, closed)
        self.select()

    def action_save(self) -> None:
        self.app.push_screen(SaveAs(self.feed, tables.title(self.state.report)), self._written)

    def action_export(self) -> None:
        self.app.push_screen(Export(self.feed, tables.title(self.state.report)), self._written)

    def _written(self, message: str | None) -> None:
        self.state = self.state.updated(self.state.report, self.feed.path)
        self.say(message or "")

    def action_compare(self) -> None:
        def chosen(compared: DashboardState | None) -> None:
            if compared:
                self.state = compared.updated(self.state.report, self.feed.path)
                self.select(view=PlotView.NAME)
                self.say("The Compare view has every series. c ends the comparison.")

        if self.state.against:
            self.state = self.state.compared_with(None)
            self.select(view=PlotView.NAME)
        else:
            self.app.push_screen(CompareWith(self.state), chosen)

    def action_copy(self) -> None:
        report = self.state.report
        chosen = recommend(report.tunings, report.spec.options.at)
        if exports := [text for one in chosen for text in one.deciding.advice]:
            self.app.copy_to_clipboard("\n".join(exports) + "\n")
            self.say("Sent the shell lines to the terminal's clipboard.")

    def action_help(self) -> None:
        self.app.push_screen(HelpScreen(self, TERMS))


def _after(current: T, items: Sequence[T]) -> T:
    return items[(items.index(current) + 1) % len(items)]


def _next_state(state: DashboardState, feed: Feed) -> tuple[DashboardState, float]:
    """With the feed's latest report, and the CPU time that it took."""
    started = time.thread_time()
    state = state.updated(feed.report(), feed.path)
    state.precompute()
    return state, time.thread_time() - started


def _phase(report: Report) -> tuple[str, bool]:
    return report.status, bool(report.progress and report.progress.paused)
