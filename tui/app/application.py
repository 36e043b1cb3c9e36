"""The app: which screen shows, the run that this process owns, and the end of the terminal."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from rich.terminal_theme import TerminalTheme
from textual.binding import Binding, BindingType

from ...engine.errors import InputError
from ..terminal.app import RemoteApp
from .picker import Picker
from .screens import OpenFile, StartRun, StopOrLeave, WorkingScreen
from .styled import ASCII_ONLY

if TYPE_CHECKING:
    from ...engine.analysis.report import Report
    from ...engine.run.feed import Feed
    from ...engine.run.run import Run
    from ...engine.run.watch.script import Job

ASCII_ARROWS = {"↑↓": "up/down", "←→": "left/right"}
WATCH_SECONDS = 0.1
STALL_SECONDS = 5.0  # a link that merely hiccups does not fill the output buffers for this long


def _colours(codes: str) -> TerminalTheme:
    """From the background, foreground, grey, red, green, yellow, blue, magenta and cyan."""
    back, fore, grey, *hues = ((r, g, b) for r, g, b in map(bytes.fromhex, codes.split()))
    return TerminalTheme(back, fore, [back, *hues, fore], [grey, *hues, fore])


DARK = _colours("14171c dde1e6 59616c ff7b72 7ee787 e3b341 79c0ff d2a8ff 56d4dd")
LIGHT = _colours("ffffff 1f2328 afb8c1 cf222e 1a7f37 9a6700 0969da 8250df 0b7285")
# Each translates the 16 ANSI colours and paints a background. None leaves them to the terminal.
THEMES = {"terminal": None, "dark": DARK, "light": LIGHT}


@dataclass
class Signals:
    """Set by signal handlers, and polled."""

    interrupted: bool = False
    hung_up: bool = False


class Application(RemoteApp, inherit_bindings=False):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False  # the terminal's own selection, with Shift, also works over SSH
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+c", "interrupt", show=False, priority=True, tooltip="stop, save and quit"),
        Binding("ctrl+q", "quit", show=False, priority=True),
    ]

    def __init__(
        self,
        feed: Feed | None,
        *,
        ascii: bool = False,
        against: Report | None = None,
        stop_on_hangup: bool = False,
    ) -> None:
        super().__init__(ascii)
        ASCII_ONLY.set(ascii)
        self.feed, self._against = feed, against
        self.signals = Signals()
        self.runs: list[Run] = []  # the latest, after any whose samples are only in memory
        self._stop_on_hangup = stop_on_hangup
        self._leaving: Job | None = None  # the app ends when this has
        self.paint(None if self.no_color else THEMES.get(os.environ.get("COSTTUI_THEME", "")))
        if feed:
            from ...engine.run.run import Run

            self.runs += [feed] if isinstance(feed, Run) else []

    def get_key_display(self, binding: Binding) -> str:
        shown = binding.key if binding.key == "enter" else super().get_key_display(binding)
        return ASCII_ARROWS.get(shown, shown) if ASCII_ONLY.get() else shown

    def on_mount(self) -> None:
        self.push_screen(self._dashboard(self.feed, self._against) if self.feed else Picker())
        self.set_interval(WATCH_SECONDS, self._watch_terminal)

    def _watch_terminal(self) -> None:
        output = self.output
        if output and output.gone.is_set():
            self.signals.hung_up = True
        elif output and output.stalled_for > STALL_SECONDS and self.runs:
            # Until the run has ended, the screen waits in case the link comes back.
            self.signals.hung_up |= self._stop_on_hangup or not self.runs[-1].live
        job = self.runs[-1].job if self.runs else None
        told_to_end = job and (job is self._leaving or job.relay.seen) and job.status is not None
        if self.signals.hung_up or self.signals.interrupted or told_to_end:
            self.exit()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        needs = {"pop_screen": self.feed is not None, "next_theme": not self.no_color}
        if getattr(self.screen, "typing", False):  # to a script, which gets Ctrl+C too
            return False
        return needs.get(action, True)

    @property
    def _watching(self) -> Run | None:
        return next((run for run in self.runs if run.job and run.job.awaited), None)

    def _after_asking(self, then: Callable[[], object], leaving: bool = True) -> None:
        """Only the user can say whether a job is to end with the watching."""
        run = self._watching

        def answered(stop: bool | None) -> None:
            if run and run.job and stop:
                run.job.stop()  # it is watched until it ends, and may have something to ask
                self._leaving = run.job if leaving else None
            elif run and run.job and stop is not None:
                run.job.left = True
                run.stop()
                then()

        if run is None:
            then()
        elif not isinstance(self.screen, StopOrLeave):
            self.push_screen(StopOrLeave(), answered)

    def action_stop_watching(self) -> None:
        self._after_asking(self.refresh, leaving=False)

    async def action_quit(self) -> None:
        self._after_asking(self.exit)

    def action_interrupt(self) -> None:
        def leave() -> None:
            self.signals.interrupted = any(run.live for run in self.runs)
            self.exit()

        self._after_asking(leave)

    def action_next_theme(self) -> None:
        every = list(THEMES.values())
        self.paint(every[(every.index(self.cells.colours) + 1) % len(every)])

    def action_show_picker(self) -> None:
        """The dashboard waits beneath it. A run goes on meanwhile, and heads the list."""
        self.push_screen(Picker())

    def _dashboard(self, feed: Feed, against: Report | None) -> WorkingScreen[None]:
        from .dashboard import Dashboard

        return Dashboard(feed, against)

    def _show(self, feed: Feed, against: Report | None = None) -> None:
        covered = len(self.screen_stack) > 2  # the picker is over a dashboard
        if covered:
            self.pop_screen()
        if not (covered and feed is self.feed):
            self.feed = feed
            self.switch_screen(self._dashboard(feed, against))

    def on_open_file(self, event: OpenFile) -> None:
        def read() -> Feed:
            from ...engine.run.follow import open_feed

            own = (run for run in self.runs if run.path == event.path)
            feed = next(own, None) or open_feed(event.path)
            feed.report()
            return feed

        if isinstance(self.screen, WorkingScreen):
            self.screen.work(f"Reading {event.path}", read, self._show)

    def on_start_run(self, event: StartRun) -> None:
        """Two runs at once would spoil each other's times, so the earlier one is stopped first."""

        def prepare() -> Run:
            if self._watching:
                raise InputError("a script is being watched: first end that, with x on its screen")
            run = event.make()
            for earlier in self.runs:
                earlier.stop()
                earlier.wait()
            return run

        def begin(run: Run) -> None:
            self.runs[:] = [*(earlier for earlier in self.runs if earlier.save_error), run]
            run.start()
            self._show(run, event.against)

        if isinstance(self.screen, WorkingScreen):
            self.screen.work("Starting", prepare, begin)
