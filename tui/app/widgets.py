"""The small widgets that every screen uses: drawn text, a line of input, and the footer."""

from collections.abc import Callable, Iterable
from typing import Any

from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.geometry import Region, Size
from textual.message import Message
from textual.messages import InvokeLater
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Footer, Input, Label

from ..terminal.app import RemoteWidget
from ..text import clean
from .styled import BLANK, printable, wrap

Drawn = Text | Callable[[int], Iterable[Text]]  # text to wrap, or a function of the width
CURSOR = Style(meta={"cursor": True})  # marks the lines of what is chosen in a drawing
WAYS_OUT = ("done", "close", "help", "quit")  # in the footer these come last, and are always shown
GAP = 2  # cells between the footer's keys, as in the stylesheet


class Select(Message):
    """Asks the dashboard to change these fields of its selection."""

    def __init__(self, **changes: Any) -> None:
        super().__init__()
        self.changes = changes


class Drawing(RemoteWidget):
    """Lines that are computed for the widget's width. It is as tall as they are."""

    def __init__(self, *parts: Drawn, id: str | None = None) -> None:
        super().__init__(id=id)
        self.auto_links = False  # text that can be clicked keeps its own style
        self._parts = parts
        self._lines: list[Text] = []
        self._drawn_for: int | None = None  # a width

    def show(self, *parts: Drawn) -> None:
        """Repaints only the lines that change."""
        before, width = self._lines, self._drawn_for
        self._parts, self._drawn_for = parts, None
        if width is None:  # it is drawn when it is first laid out
            return
        after = self._lines_for(width)
        if len(after) != len(before):
            self.refresh_height()
        else:
            changed = (y for y, text in enumerate(after) if text != before[y])
            if regions := [Region(0, y, width, 1) for y in changed]:
                self.refresh(*regions)

    @property
    def cursor_rows(self) -> range:
        rows = [
            y for y, text in enumerate(self._lines) if any(s.style == CURSOR for s in text.spans)
        ]
        return range(rows[0], rows[-1] + 1) if rows else range(0)

    def _lines_for(self, width: int) -> list[Text]:
        if width != self._drawn_for:
            self._drawn_for, self._lines = width, []
            for part in self._parts if width > 0 else ():
                self._lines += (
                    wrap(width, part, indent=2) if isinstance(part, Text) else part(width)
                )
        return self._lines

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines_for(width))

    def render_lines(self, crop: Region) -> list[Strip]:
        self._lines_for(self.size.width)
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        text = self._lines[y] if y < len(self._lines) else BLANK
        strip = Strip(segment for segment in text.render(self.app.console) if segment.text)
        return strip.adjust_cell_length(self._drawn_for or 0).apply_style(self.rich_style)


class LineInput(Input):
    def __init__(self, placeholder: str = "", text: str = "") -> None:
        """Any `text` starts out selected, so that typing replaces it."""
        super().__init__(text, printable(placeholder), compact=True, select_on_focus=bool(text))
        self.cursor_blink = False  # an idle screen sends nothing

    def validate_value(self, value: str) -> str:
        """Pasted text and a study's defaults may hold control characters."""
        return clean(value)

    def set_text(self, text: str) -> None:
        self.value = text
        self.cursor_position = len(self.value)


class Field(Horizontal):
    def __init__(self, label: str, input: LineInput) -> None:
        super().__init__(Label(label, markup=False), input)


class KeyFooter(Footer):
    """Leaves out whole keys where there is no room, and keeps their widgets for reuse.

    The stock footer rebuilds them all on every change of view, which takes longer than the view.
    """

    def __init__(self) -> None:
        super().__init__(compact=True, show_command_palette=False)
        self._listed: list[tuple[str, str]] | None = None

    def _wanted(self) -> list[tuple[str, str]]:
        """Keys and their descriptions. Of two that are described alike, the shorter is kept."""
        keys: dict[str, str] = {}
        for one in (active.binding for active in self.screen.active_bindings.values()):
            if one.show:
                key = self.app.get_key_display(one)
                keys[one.description] = min(keys.get(one.description, key), key, key=len)
        first = [(key, does) for does, key in keys.items() if does not in WAYS_OUT]
        last = [(keys[does], does) for does in WAYS_OUT if does in keys]
        room = self.app.size.width + GAP
        while first and sum(len(key) + 1 + len(does) + GAP for key, does in first + last) > room:
            first.pop()
        return first + last

    def compose(self) -> ComposeResult:
        yield from ()

    def bindings_changed(self, screen: Screen[object]) -> None:
        with self.prevent(InvokeLater):  # which would be the stock footer's rebuilding
            super().bindings_changed(screen)
        self.call_later(self._list_keys)

    async def _list_keys(self) -> None:
        wanted = self._wanted()
        if wanted == self._listed:
            return
        self._listed = wanted
        if missing := set(wanted) - set(map(_label, self.children)):
            await self.mount_all(key for key in super().compose() if _label(key) in missing)
        for key in self.children:
            key.display = _label(key) in wanted
        self.sort_children(key=lambda key: wanted.index(_label(key)) if key.display else -1)

    def on_resize(self) -> None:
        self.bindings_changed(self.screen)


def _label(key: Widget) -> tuple[str, str]:
    return getattr(key, "key_display", ""), getattr(key, "description", "")
