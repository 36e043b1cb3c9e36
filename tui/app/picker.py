"""The first screen: choose something to run or open."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.strip import Strip
from textual.widgets import Input

from ...engine.errors import InputError
from ...engine.session.spec import Options
from ..text import clean, to_ascii
from .choices import Choice, all_choices, draw_choices, matching
from .draw.keys import Hint, draw_hints
from .draw.lines import BLANK, fill, first_that_fits, heading, line, shorten, wrap
from .draw.palette import BAD, BOLD, CHOSEN, FAINT, WARNING
from .field import Field
from .surface import Surface

if TYPE_CHECKING:
    from .application import Application

DETAIL_ROWS = (3, 5)  # the least, so that the list holds still, and the most


class Picker(Screen[None]):
    app: Application
    AUTO_FOCUS = ""
    DEFAULT_CSS = "Picker #title, Picker #keys { height: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
        Binding("pageup", "move(-10)"),
        Binding("pagedown", "move(10)"),
        Binding("enter", "pick", priority=True),
        Binding("tab", "field(1)"),
        Binding("shift+tab", "field(-1)"),
        Binding("escape", "clear"),
        Binding("slash", "search"),
        Binding("question_mark", "app.help"),
        Binding("q", "app.quit"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._choices = self._found = all_choices()
        self._place = 0
        self._message = ""
        self._search = Field("search", placeholder="type a name, or the path of a file")
        self._sizes = Field("sizes")
        self._device = Field("device", placeholder="detected, or cpu, cuda, cuda:1")
        self._quick = Field("quick", placeholder="no, or yes for a short run at small sizes")
        self._settings = (self._sizes, self._device, self._quick)

    @property
    def _choice(self) -> Choice | None:
        return self._found[self._place] if self._found else None

    def compose(self) -> ComposeResult:
        yield Surface(self._draw_title, id="title")
        yield self._search
        yield Surface(self._draw_list)
        yield from self._settings
        yield Surface(self._draw_keys, id="keys")

    def on_mount(self) -> None:
        self._show_choice()

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input is self._search.input:
            self._filter()

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)

    def _filter(self) -> None:
        found = matching(self._choices, self._search.input.value)
        if found != self._found:
            self._found, self._place = found, 0
            self._show_choice()

    def _show_choice(self) -> None:
        choice = self._choice
        axes = choice.axes if choice else {}
        known = " ".join(f"{axis}={sizes}" for axis, sizes in axes.items())
        self._sizes.set_text(known if any(axes.values()) else "")
        example = " ".join(f"{axis}=…" for axis in axes or ["AXIS"])
        hint = f"the study's own, or {example} as 1K,4K or 1K..1M"
        self._sizes.input.placeholder = to_ascii(clean(hint)) if self.app.ascii else clean(hint)
        for field in self._settings:
            field.visible = bool(choice and choice.target and not choice.unavailable)
        self.say("")

    def say(self, message: str) -> None:
        self._message = message
        for surface in self.query(Surface):
            surface.redraw()

    def action_search(self) -> None:
        self.set_focus(self._search.input)

    def action_clear(self) -> None:
        if self.focused is None and not self._search.input.value:
            self.app.return_to_run()
        self._search.set_text("")
        self.set_focus(None)

    def action_field(self, step: int) -> None:
        """From the list, Tab goes straight to the sizes."""
        self._filter()
        inputs = [field.input for field in (self._search, *self._settings) if field.visible]
        place = next((at for at, one in enumerate(inputs) if one is self.focused), 0)
        self.set_focus(inputs[(place + step) % len(inputs)])

    def action_move(self, step: int) -> None:
        self._filter()
        self.action_choose(self._place + step)

    def action_choose(self, place: int) -> None:
        self._place = max(min(place, len(self._found) - 1), 0)
        self._show_choice()

    def action_pick(self) -> None:
        self._filter()
        choice = self._choice
        try:
            if choice and choice.path:
                self.app.open_file(choice.path)
            elif choice and choice.target and not choice.unavailable:
                self.app.run_target(choice.target, self._options(choice))
        except InputError as error:
            self.say(str(error))

    def _options(self, choice: Choice) -> Options:
        settings = {}
        for word in self._sizes.input.value.replace(", ", ",").split():
            axis, equals, sizes = word.partition("=")
            if not (axis and equals):
                raise InputError(f"sizes: write AXIS=V,V or AXIS=LO..HI, not {word!r}")
            # An untouched default is not passed on, so that a quick run is free to shrink it.
            if sizes and sizes != choice.axes.get(axis):
                settings[axis] = sizes
        quick = self._quick.input.value.strip().casefold()
        if quick not in ("", "n", "no", "y", "yes"):
            raise InputError(f"quick: write yes or no, not {quick!r}")
        device = self._device.input.value.strip() or None
        return Options(settings=settings, device=device, quick=quick.startswith("y"))

    def _draw_title(self, width: int, height: int) -> list[Strip]:
        name = line((" costtui ", CHOSEN))
        motto = line(name, (" how cost grows, what it pays for, and what to change", FAINT))
        return [first_that_fits(width, motto, name)]

    def _draw_list(self, width: int, height: int) -> list[Strip]:
        least, most = DETAIL_ROWS
        detail = shorten(self._detail(width), most, width)
        detail = fill(detail, max(len(detail), least))
        if height < 2 * most:
            detail = detail[1:3] if self._message else []
        top = [BLANK] * (height > 20)
        room = height - len(top) - len(detail)
        listing = draw_choices(self._found, self._place, width, room)
        listing = listing or [line(("Nothing matches. Esc clears the search.", FAINT))]
        return [*top, *fill(listing, room), *detail]

    def _detail(self, width: int) -> list[Strip]:
        choice = self._choice
        if choice is None:
            return []
        if self._message:
            body = wrap(width, (self._message, BOLD if self.app.busy else BAD + BOLD))
        elif choice.unavailable:
            body = wrap(width, (choice.unavailable, WARNING)) + wrap(width, choice.summary)
        else:
            body = wrap(width, str(choice.path or choice.summary))
        return [heading(choice.name, width), *body]

    def _draw_keys(self, width: int, height: int) -> list[Strip]:
        choice = self._choice
        hints: list[Hint] = [("↑↓", "choose")]
        if choice and choice.path:
            hints.append(("enter", "follow" if choice.group == "Still running" else "open"))
        elif choice and not choice.unavailable:
            hints += [("enter", "run"), ("tab", "sizes and device")]
        typing = self.focused is not None
        last = [("esc", "clear"), ("ctrl+c", "quit")] if typing else [("?", "help"), ("q", "quit")]
        return [draw_hints(hints, width, last)]

    def on_descendant_focus(self) -> None:
        self.say(self._message)

    def on_descendant_blur(self) -> None:
        self.say(self._message)
