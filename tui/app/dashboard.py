"""The dashboard: pulls reports from a feed, and turns keys into changes of focus."""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, get_args

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.strip import Strip

from ...engine.analysis.plots import MODES
from ...engine.analysis.report import Report
from ...engine.errors import InputError
from ...engine.run.feed import Feed
from ...engine.run.follow import open_feed
from . import controls, views
from .draw.keys import Hint, draw_hints
from .draw.lines import heading, wrap
from .draw.palette import BOLD, WARNING
from .field import Field
from .frame import Frame, draw_frame
from .pace import Pace
from .prompts import CompareWith, Export, Prompt, SaveAs, WhatIf
from .surface import Surface
from .views import knobs, scaling
from .views.scene import Focus, Scene, Scope, next_series

if TYPE_CHECKING:
    from .application import Application

REFRESH_SECONDS = 0.4  # digits that change any faster cannot be read
_SCOPES: tuple[Scope, ...] = get_args(Scope)


class Dashboard(Screen[None]):
    app: Application
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "vertical(-1)"),
        Binding("down,j", "vertical(1)"),
        Binding("left", "horizontal(-1)"),
        Binding("right", "horizontal(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("tab", "turn(1)"),
        Binding("shift+tab", "turn(-1)"),
        *(Binding(str(place + 1), f"tab({place})") for place in range(9)),
        Binding("n", "next_finding"),
        Binding("enter", "enter", priority=True),
        Binding("m", "mode"),
        Binding("l", "scale"),
        Binding("a", "scope"),
        Binding("w", "what_if"),
        Binding("c", "compare"),
        Binding("s", "save"),
        Binding("e", "export"),
        Binding("y", "copy"),
        Binding("p,space", "control('pause')"),
        Binding("x", "control('stop')"),
        Binding("r", "control('rerun')"),
        Binding("escape,b", "back"),
        Binding("t", "app.next_theme"),
        Binding("question_mark", "app.help"),
        Binding("q", "app.quit"),
    ]

    def __init__(self, feed: Feed, against: Report | None) -> None:
        super().__init__()
        self.feed = feed
        self.scene = Scene(feed.report(), against=against, path=feed.path)
        self._frame = Frame([], 0, 1)
        self._prompt: Prompt | None = None
        self._message = ""  # in place of the key hints, until the next key
        self._state: object = None  # what was last drawn of the feed, beyond its report
        self._surface = Surface(self._draw)
        self._field = Field("")

    def compose(self) -> ComposeResult:
        self._field.display = False
        yield self._surface
        yield self._field

    def on_mount(self) -> None:
        self._pace = Pace(time.monotonic(), self.app.sent)
        self.set_interval(REFRESH_SECONDS, self._tick)

    def _tick(self) -> None:
        due = self._pace.allows(time.monotonic(), self.app.sent) or not self.feed.live
        if due and self.is_current and not self.app.behind:
            started = time.thread_time()
            self.pull()
            self._pace.refreshed(time.monotonic(), time.thread_time() - started)

    def pull(self) -> None:
        feed = self.feed
        report, state = feed.report(), (feed.live, feed.error, feed.save_error, feed.path)
        if _phase(report) != _phase(self.scene.report):
            self._message = ""
        if report is not self.scene.report or state != self._state:
            self.scene, self._state = replace(self.scene.updated(report), path=feed.path), state
            self._surface.redraw()

    def _draw(self, width: int, height: int) -> list[Strip]:
        feed, scene, prompt, panel = self.feed, self.scene, self._prompt, []
        if prompt:
            text = self._field.input.value
            scene = replace(scene, asked=prompt.asked(text, scene))
            room = max(height // 3, min(height - 3, 7))
            panel = [heading(prompt.title, width), *prompt.panel(text, scene, width, room)[:room]]
        if self._message:
            foot = wrap(width, (self._message, WARNING + BOLD if prompt else BOLD))
        elif prompt:
            foot = [draw_hints(prompt.hints, width, [("enter", "done"), ("esc", "close")])]
        else:
            foot = [draw_hints(self._hints(), width, [("?", "help"), ("q", "quit")])]
        trouble = [feed.error] if feed.error else []
        if feed.save_error:
            trouble.append(
                f"{feed.save_error.rstrip('.')}. The samples are in memory: s saves them."
            )
        self._frame = draw_frame(scene, width, height, foot, panel, trouble)
        return self._frame.lines

    def _hints(self) -> list[Hint]:
        if self.feed.error:
            return [("r", "try again"), ("b", "picker")]
        hints = [*views.current(self.scene).hints, ("s", "save"), *controls.hints(self.feed)]
        hints += [("n", "next finding")] * (len(self.scene.alerts) > 1)
        hints += [("e", "export"), ("c", "compare")]
        return [*hints, ("b", "picker"), ("tab", "views")]

    def say(self, message: str) -> None:
        self._message = message
        self._surface.redraw()

    def _look(self, focus: Focus | None = None, **changes: Any) -> None:
        self.scene = self.scene.focused(replace(focus or self.scene.focus, **changes))
        self.say("")
        if self.scene.focus.scroll > self._frame.most_scroll:
            self._look(scroll=self._frame.most_scroll)

    def action_vertical(self, step: int) -> None:
        if isinstance(self._prompt, WhatIf):
            self._look(next_series(self.scene, step))
        elif self._prompt:
            self._field.set_text(self._prompt.step(self._field.input.value, step))
            self.say("")
        else:
            self._look(views.current(self.scene).vertical(self.scene, step))

    def action_horizontal(self, step: int) -> None:
        self._look(views.current(self.scene).horizontal(self.scene, step))

    def action_page(self, step: int) -> None:
        view = views.current(self.scene)
        if self._frame.most_scroll:
            lines = step * self._frame.page * (-1 if view.from_end else 1)
            self._look(scroll=max(self.scene.focus.scroll + lines, 0))
        else:
            self._look(view.vertical(self.scene, step * 10))

    def on_mouse_scroll_down(self) -> None:
        self.action_vertical(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_vertical(-1)

    def action_show(self, name: str) -> None:
        self._look(view=name, scroll=0)

    def action_tab(self, place: int) -> None:
        for view in views.tabs(self.scene)[place : place + 1]:
            self.action_show(view.name)

    def action_turn(self, step: int) -> None:
        shown = views.tabs(self.scene)
        self.action_tab((shown.index(views.current(self.scene)) + step) % len(shown))

    def action_choose_series(self, index: int) -> None:
        self._look(series=index)

    def action_choose_finding(self, code: str) -> None:
        self._look(
            views.to_evidence(self.scene.focused(replace(self.scene.focus, code=code, evidence=0)))
        )

    def action_next_finding(self) -> None:
        codes = [alert.code for alert in self.scene.alerts]
        if self.scene.alert:
            self.action_choose_finding(codes[(codes.index(self.scene.alert.code) + 1) % len(codes)])

    def _change_plot(self, **changes: Any) -> None:
        self._look(view=scaling.VIEW.name, scroll=0, **changes)

    def action_mode(self) -> None:
        self._change_plot(mode=MODES[(MODES.index(self.scene.focus.mode) + 1) % len(MODES)])

    def action_scale(self) -> None:
        self._change_plot(log=not self.scene.focus.log)

    def action_scope(self) -> None:
        scope = _SCOPES[(_SCOPES.index(self.scene.focus.scope) + 1) % len(_SCOPES)]
        self._change_plot(scope=scope)
        self.say(f"Plotting {scope} series.")

    def _ask(self, prompt: Prompt | None) -> None:
        self._prompt, self._field.display = prompt, prompt is not None
        self._field.label.update(prompt.label if prompt else "")
        self._field.set_text(prompt.initial() if prompt else "")
        self._field.input.select_all()
        self.set_focus(self._field.input if prompt else None)
        self.say("")

    def on_input_changed(self) -> None:
        if self._prompt:
            self.say("")

    def action_enter(self) -> None:
        if self._prompt is None:
            self._look(views.to_evidence(self.scene))
            return
        try:
            message = self._prompt.submit(self._field.input.value)
        except InputError as error:
            self.say(str(error))
        else:
            self._ask(None)
            self.say(message)

    def action_what_if(self) -> None:
        self._ask(WhatIf())

    def action_save(self) -> None:
        self._ask(SaveAs(self.feed))

    def action_export(self) -> None:
        self._ask(Export(self.feed))

    def action_compare(self) -> None:
        if self.scene.against:
            self._compare_with(None)
        else:
            self._ask(CompareWith(self.feed, self._load_other))

    def _load_other(self, path: Path) -> None:
        self.app.work(f"Reading {path}", lambda: open_feed(path).report(), self._compare_with)

    def _compare_with(self, other: Report | None) -> None:
        self.app.against = other
        self.scene = Scene(self.scene.report, self.scene.focus, other, self.feed.path)
        self._change_plot()
        self.say("The Compare view has every series. c ends the comparison." if other else "")

    def action_copy(self) -> None:
        if self.scene.report.tunings and (exports := knobs.chosen_tuning(self.scene).exports):
            self.app.copy_to_clipboard("\n".join(exports) + "\n")
            self.say("Sent the export lines to the terminal's clipboard.")

    def action_control(self, name: str) -> None:
        message = controls.CONTROLS[name](self.app, self.feed, self._message)
        if message is not None:
            self.say(message)

    def action_back(self) -> None:
        if self._prompt:
            self._ask(None)
        else:
            self.app.show_picker()


def _phase(report: Report) -> tuple[str, bool]:
    return report.status, bool(report.progress and report.progress.paused)
