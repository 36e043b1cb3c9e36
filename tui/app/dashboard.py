"""The dashboard: pulls reports from a feed, and shows them with what the user has selected."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, TypeVar, get_args

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from ...engine.analysis.knobs import recommend
from ...engine.analysis.plots import MODES
from ...engine.analysis.report import Report
from ...engine.run.feed import Feed
from ..document import views
from ..document.context import title
from ..document.view_state import Scope, ViewState
from ..plot.palette import BAD, BOLD, WARNING
from ..terminal.driver import Pace
from . import banner
from .console import Question, as_typed
from .dialogs import CompareWith, Dialog, Export, SaveAs, WhatIf
from .node import node_line
from .run_controls import RunControls
from .screens import HelpScreen
from .styled import line
from .tree import highlighted
from .view import Views
from .widgets import Drawing, KeyFooter, Select

T = TypeVar("T")

POLL_SECONDS = 0.1  # for whether a refresh is due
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
            Binding(str(number), f"tab({name!r})", show=False, tooltip="that view")
            for number, name in enumerate(views.VIEWS, start=1)
        ),
        Binding("t", "app.next_theme", show=False, tooltip="the next theme"),
        Binding("b,escape", "app.show_picker", "picker", tooltip="back to the picker"),
        Binding("question_mark", "help", "help", tooltip="this help"),
        Binding("q", "app.quit", "quit", tooltip="stop, save and quit"),
    ]

    def __init__(self, feed: Feed, against: Report | None) -> None:
        super().__init__(feed, against)
        self._views, self._offered = Views(self.state), views.offered(self.state)
        self._banner, self._tabs, self._node = Drawing(), Drawing(), Drawing()
        self._message = Drawing(id="message")
        self._what_if: WhatIf | None = None

    def compose(self) -> ComposeResult:
        yield self._banner
        if self.state.terminal:
            yield Question(self.state.terminal)
        yield from (self._tabs, self._views, self._node, KeyFooter(), self._message)

    def on_mount(self) -> None:
        self.watch_state()
        self.run_worker(self._follow())

    def on_resize(self) -> None:
        if self.state.terminal:
            width, height = self.app.size
            self.state.terminal.resize(max(height - AROUND_LOG, 5), max(width - 3, 20))
        self.watch_state()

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

    async def _take(self, new: ViewState) -> None:
        """The user may have changed the selection or the comparison while `new` was computed."""
        old = self.state
        if _phase(new.report) != _phase(old.report):
            self.say("")
        if new.report is not old.report or self.feed.save_error or not self.feed.live:
            new = new if new.against is old.against else new.compared_with(old.against)
            typing = old.selection.typing and bool(old.terminal and old.terminal.in_use)
            self.state = replace(new, selection=replace(old.selection, typing=typing))
            await self.app.caught_up()

    @property
    def view_name(self) -> str:
        """The chosen view, unless it has lost its blocks."""
        chosen = self.state.selection.view
        return chosen if chosen in self._offered else self._offered[0]

    def watch_state(self) -> None:
        state, feed, height = self.state, self.feed, self.app.size.height
        trouble = [feed.error] if feed.error else []
        if feed.save_error:
            trouble += [f"{feed.save_error.rstrip('.')}. The samples are in memory: s saves them."]
        self._banner.show(
            partial(banner.status_line, state.report),
            *(line(("✗ ", BAD + BOLD), (text, BOLD)) for text in trouble),
            *[partial(banner.verdict, state, height)] * bool(state.report.series or not trouble),
        )
        self._offered = views.offered(state)
        self._tabs.show(partial(banner.tabs, state, self._offered, self.view_name))
        self._views.show(state, self.view_name)
        hidden = self._views.sidebar.display or self._what_if or height < NODE_LINE_FROM
        self._node.show(*[partial(node_line, state)] * (not hidden))
        if self._what_if and self._what_if.is_mounted:
            self._what_if.show(state)
        self.refresh_bindings()

    @property
    def typing(self) -> bool:
        return self.state.selection.typing

    def say(self, message: str, problem: bool = False) -> None:
        super().say(message, problem)
        self._message.show(*[line((message, WARNING + BOLD if problem else BOLD))] * bool(message))

    def on_key(self, event: events.Key) -> None:
        if self.state.terminal and self.typing and event.key != "escape":
            event.stop().prevent_default()
            self.state.terminal.type(as_typed(event))
        elif event.key not in ("r", "p", "space"):  # these may be confirming what the message says
            self.say("")

    def on_paste(self, event: events.Paste) -> None:
        if self.state.terminal and self.typing:
            self.state.terminal.type(event.text.encode())

    def select(self, **changes: Any) -> None:
        self.say("")
        self.state = self.state.selecting(**{"typing": False, **changes})

    def _go_to(self, view: str, block: str | None = None, **changes: Any) -> None:
        self.select(view=view, **changes)
        self._views.go_to(block)

    def on_select(self, event: Select) -> None:
        self.select(**event.changes)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        state = self.state
        if action == "type":
            return bool(
                state.terminal and (state.terminal.in_use or state.selection.typing)
            ) and parameters != (state.selection.typing,)
        if state.selection.typing:
            return False
        if action == "tab":
            return parameters[0] in self._offered
        if action in ("mode", "scale", "scope"):
            return any(series.axis for series in state.report.series)
        needs = {
            "show_evidence": state.alerts,
            "next_finding": state.alerts[1:],
            "copy": state.report.tunings,
            "what_if": state.report.series,
        }
        return bool(needs[action]) if action in needs else super().check_action(action, parameters)

    def action_type(self, typing: bool) -> None:
        self.select(view="Log", typing=typing)

    def action_tab(self, name: str) -> None:
        """Choosing the view that is shown goes back to its top."""
        self._go_to(name) if name == self.view_name else self.select(view=name)

    def action_turn(self, step: int) -> None:
        self.select(view=_after(self.view_name, self._offered[::step]))

    def action_part(self, row: int) -> None:
        """A click chooses a row of the tree, and a second one opens or closes it."""
        if (place := self.state.tree) and row < len(place.rows):
            path, opened = place.rows[row][0], self.state.selection.opened
            folded = {path: not place.is_open(row)} if row == place.at else {}
            self._go_to("Breakdown", "tree", part=path, opened={**opened, **folded})

    def action_findings(self) -> None:
        self._go_to("Overview", "findings")

    def action_show_evidence(self, code: str | None = None) -> None:
        """Goes to the view, series and size that show why the finding was raised."""
        state = self.state
        if code and not (state.alert and code == state.alert.code):
            state = state.selecting(code=code, evidence=0)
        if state.alert and (evidence := state.evidence):
            changes: dict[str, Any] = {
                "part": ("line", evidence.place) if evidence.line else state.selection.part,
                "code": state.alert.code,
                "evidence": state.selection.evidence,
                "series": state.selection.series if evidence.series is None else evidence.series,
                "size": evidence.size,
            }
            self._go_to(*views.evidence_of(state.selecting(**changes)), **changes)

    def action_next_finding(self) -> None:
        if alert := self.state.alert:
            codes = [one.code for one in self.state.alerts]
            self.action_show_evidence(_after(alert.code, codes))

    def action_mode(self) -> None:
        self._go_to("Overview", mode=_after(self.state.selection.mode, MODES))

    def action_scale(self) -> None:
        view = "Memory" if self.view_name == "Memory" else "Overview"
        self._go_to(view, log=not self.state.selection.log)

    def action_scope(self) -> None:
        scope = _after(self.state.selection.scope, get_args(Scope))
        self._go_to("Overview", scope=scope)
        self.say(
            "Plotting the chosen series alone." if scope == "alone" else f"Plotting {scope} series."
        )

    def action_what_if(self) -> None:
        """The dashboard makes room for the box, so that the whole plot stays in sight."""

        def closed(result: None) -> None:
            self._what_if, self._views.styles.margin = None, 0
            self.select(what_if=None)

        self._what_if = WhatIf(self.state, self.select)
        self._views.styles.margin = (0, 0, WhatIf.ROWS - 1, 0)
        self.app.push_screen(self._what_if, closed)
        self.select()

    def action_save(self) -> None:
        self.app.push_screen(SaveAs(self.feed, title(self.state.report)), self._written)

    def action_export(self) -> None:
        self.app.push_screen(Export(self.feed, title(self.state.report)), self._written)

    def _written(self, message: str | None) -> None:
        self.state = self.state.updated(self.state.report, self.feed.path)
        self.say(message or "")

    def action_compare(self) -> None:
        def chosen(compared: ViewState | None) -> None:
            if compared:
                self.state = compared.updated(self.state.report, self.feed.path)
                self._go_to("Overview")
                self.say("The Compare view has every series. c ends the comparison.")

        if self.state.against:
            self.state = self.state.compared_with(None)
            self._go_to("Overview")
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


def _next_state(state: ViewState, feed: Feed) -> tuple[ViewState, float]:
    """With the feed's latest report, and the CPU time that it took."""
    started = time.thread_time()
    state = state.updated(feed.report(), feed.path)
    views.prepare(state)
    if state.groupings:
        highlighted("")  # loads the lexer, for which the first key would otherwise wait
    return state, time.thread_time() - started


def _phase(report: Report) -> tuple[str, bool]:
    return report.status, bool(report.progress and report.progress.paused)
