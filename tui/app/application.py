"""The app: which screen shows, the run that this process owns, and the end of the terminal."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from textual import events
from textual.app import App
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Input

from ...engine.errors import InputError
from ...engine.session.spec import Options
from ..text import clean
from .draw.palette import DARK, LIGHT, painted_theme
from .picker import Picker
from .terminal import Outlet, Terminal

if TYPE_CHECKING:
    from ...engine.analysis.report import Report
    from ...engine.run.feed import Feed
    from ...engine.run.run import Run

T = TypeVar("T")

THEMES = {"terminal": "ansi-dark", "dark": "costtui-dark", "light": "costtui-light"}
WATCH_SECONDS = 0.1
STALL_SECONDS = 5.0  # of a full output buffer: longer than a hiccup, since buffers hide those


@dataclass
class Signals:
    """Set by signal handlers, and polled."""

    interrupted: bool = False
    hung_up: bool = False


class Application(App[None]):
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "interrupt", priority=True)]

    def __init__(
        self,
        feed: Feed | None,
        *,
        ascii: bool = False,
        against: Report | None = None,
        stop_on_hangup: bool = False,
        signals: Signals | None = None,
    ) -> None:
        super().__init__(driver_class=Terminal, ansi_color="NO_COLOR" in os.environ or None)
        self.feed, self.ascii, self.against = feed, ascii, against
        self.signals = signals or Signals()
        self.runs: list[Run] = []  # the latest, after any whose samples are only in memory
        self.busy = False
        self._stop_on_hangup = stop_on_hangup
        self.ansi_theme_dark, self.ansi_theme_light = DARK, LIGHT
        self.register_theme(painted_theme(THEMES["dark"], DARK))
        self.register_theme(painted_theme(THEMES["light"], LIGHT))
        wanted = "" if self.no_color else os.environ.get("COSTTUI_THEME", "")
        self.theme = THEMES.get(wanted, THEMES["terminal"])
        if feed:
            from ...engine.run.run import Run

            self.runs += [feed] if isinstance(feed, Run) else []

    @property
    def outlet(self) -> Outlet | None:
        return self._driver.outlet if isinstance(self._driver, Terminal) else None

    @property
    def behind(self) -> bool:
        """The terminal has not taken the last frame, so another would only queue."""
        return self.outlet is not None and self.outlet.behind

    @property
    def sent(self) -> int:
        return self.outlet.sent if self.outlet else 0

    def on_mount(self) -> None:
        self.push_screen(self._dashboard(self.feed) if self.feed else Picker())
        self.set_interval(WATCH_SECONDS, self._watch)

    async def on_event(self, event: events.Event) -> None:
        """Each key takes effect before the next is looked at.

        A slow link delivers keys in bursts. Textual queues them for whichever widget has the focus
        on arrival, so the letters of a file name would act as commands, and Enter overtake them.
        """
        if isinstance(event, events.Paste):
            self._type(event.text.strip().partition("\n")[0])
        elif not isinstance(event, events.Key):
            await super().on_event(event)
        elif self.screen.is_mounted:
            for priority in (True, False):
                if await self._check_bindings(event.key, priority):
                    return
            if event.is_printable and event.character:
                self._type(event.character)

    def _type(self, text: str) -> None:
        if self.focused is None and isinstance(self.screen, Picker):
            self.screen.action_search()
        if isinstance(self.focused, Input):
            self.focused.replace(clean(text), *self.focused.selection)

    def _watch(self) -> None:
        outlet = self.outlet
        if outlet and outlet.gone.is_set():
            self.signals.hung_up = True
        elif outlet and outlet.stalled_for > STALL_SECONDS and self.runs:
            # Until the run has ended, the screen waits in case the link comes back.
            self.signals.hung_up |= self._stop_on_hangup or not self.runs[-1].live
        if self.signals.hung_up or self.signals.interrupted:
            self.exit()

    def action_interrupt(self) -> None:
        self.signals.interrupted = any(run.live for run in self.runs)
        self.exit()

    def action_help(self) -> None:
        from .help import Help

        self.push_screen(Help())

    def action_next_theme(self) -> None:
        if not self.no_color:
            names = list(THEMES.values())
            self.theme = names[(names.index(self.theme) + 1) % len(names)]

    def _dashboard(self, feed: Feed) -> Screen[None]:
        from .dashboard import Dashboard  # brings in the analysis, which the picker does not need

        return Dashboard(feed, self.against)

    def _change_screen(self, screen: Screen[None]) -> None:
        while len(self.screen_stack) > 2:
            self.pop_screen()
        self.switch_screen(screen)

    def show(self, feed: Feed) -> None:
        self.feed = feed
        self._change_screen(self._dashboard(feed))

    def show_picker(self) -> None:
        """A run goes on meanwhile, and heads the list."""
        self.against = None
        self._change_screen(Picker())

    def return_to_run(self) -> None:
        if self.feed:
            self.show(self.feed)

    def open_file(self, path: Path) -> None:
        def read() -> Feed:
            from ...engine.run.follow import open_feed

            feed = next((run for run in self.runs if run.path == path), None) or open_feed(path)
            feed.report()
            return feed

        self.work(f"Reading {path}", read, self.show)

    def run_target(self, target: str, options: Options) -> None:
        def make() -> Run:
            from ...engine.run.run import Run, make_spec

            return Run(make_spec(target, options))

        self.start(make)

    def start(self, make: Callable[[], Run]) -> None:
        """Two runs at once would spoil each other's times, so the earlier one is stopped first."""

        def prepare() -> Run:
            run = make()
            for earlier in self.runs:
                earlier.stop()
                earlier.wait()
            return run

        def begin(run: Run) -> None:
            self.runs = [*(earlier for earlier in self.runs if earlier.save_error), run]
            run.start()
            self.show(run)

        self.work("Starting", prepare, begin)

    def work(self, doing: str, task: Callable[[], T], then: Callable[[T], None]) -> None:
        """Does one slow thing at a time off the event loop, and says so meanwhile."""
        if self.busy:
            return
        screen: Any = self.screen

        async def finish() -> None:
            try:
                result = await asyncio.to_thread(task)
                self.busy = False
                then(result)
            except InputError as error:
                self.busy = False
                screen.say(str(error))

        self.busy = True
        screen.say(f"{doing}…")
        self.run_worker(finish())

    @property
    def failure(self) -> BaseException | None:
        return self._exception

    def _fatal_error(self) -> None:
        """Textual's own would print local variables, which hold the user's data."""
        self._close_messages_no_wait()
