"""One labelled line of input."""

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input, Static

from ..text import clean


class Field(Horizontal):
    DEFAULT_CSS = """
    Field { height: 1; }
    Field > Static { width: auto; min-width: 8; padding-right: 1; text-style: dim; }
    Field:focus-within > Static { color: ansi_cyan; text-style: bold; }
    Field > Input, Field > Input:focus {
        width: 1fr; background: transparent; background-tint: transparent;
    }
    Field > Input > .input--placeholder { color: $foreground; text-style: dim; }
    Field > Input > .input--cursor, Field > Input > .input--selection {
        color: $foreground; background: $background; text-style: reverse;
    }
    """

    def __init__(self, label: str, placeholder: str = "") -> None:
        super().__init__()
        self.label = Static(label, markup=False)
        self.input = Input(placeholder=placeholder, compact=True, select_on_focus=False)
        self.input.cursor_blink = False  # an idle screen sends nothing

    def compose(self) -> ComposeResult:
        yield self.label
        yield self.input

    def set_text(self, text: str) -> None:
        self.input.value = clean(text)
        self.input.cursor_position = len(self.input.value)
