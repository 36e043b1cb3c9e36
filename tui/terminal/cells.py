"""Remembers what the terminal shows, so that only the cells that differ are sent to it."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from rich.cells import cell_len
from rich.color import Color, ColorSystem, blend_rgb
from rich.style import Style
from rich.terminal_theme import TerminalTheme
from textual.strip import Strip

from ..text import to_ascii

Cell = tuple[str, Style]  # the text is empty where a wider character covers the cell

JOIN_GAP = 6  # cells: resending this many costs about as much as moving the cursor over them
FADE = 0.35  # how far faint text is blended into a painted background
_PLAIN = Style()


def _braille(dots: int) -> str:
    """Keeps the height of the dots within their cell, so that a curve still slopes."""
    top, middle, bottom = dots & 0x09, dots & 0x36, dots & 0xC0
    return "-" if middle else "'" if top else "." if bottom else " "


# ASCII for what charts and Textual's widgets draw with, cell for cell,
# so that drawings keep their shape.
GLYPHS = str.maketrans(
    "●■▲◆▼★✚○┊╏░┤└┬▸◂▴▾▏▎▍▌▋▊▉▐━↑↓←✓✗·",
    "o#^%v*+O:!/+++><^v   #####=^v<+x|",
) | {0x2800 + dots: ord(_braille(dots)) for dots in range(256)}


def same_width_ascii(text: str) -> str:
    """For text that is already laid out, so every character keeps the cells that it took."""
    if text.isascii():
        return text
    return "".join(
        char if char.isascii() else to_ascii(char)[-1:].ljust(cell_len(char))[: cell_len(char)]
        for char in text.translate(GLYPHS)
    )


class CellBuffer:
    def __init__(self, ascii: bool = False, system: ColorSystem = ColorSystem.TRUECOLOR) -> None:
        self._ascii, self._system = ascii, system
        self._colours: TerminalTheme | None = None
        self._size = 0, 0
        self.rows: list[list[Cell]] = []  # what the terminal should show
        self._shown: dict[int, list[Cell]] = {}

    @property
    def colours(self) -> TerminalTheme | None:
        """What the ANSI colours and the default ones are sent as. None sends them as they are."""
        return self._colours

    @colours.setter
    def colours(self, colours: TerminalTheme | None) -> None:
        self._colours = colours
        self.forget()

    def resize(self, width: int, height: int) -> None:
        if (width, height) != self._size:
            self._size = width, height
            self.rows = [[(" ", _PLAIN)] * width for _ in range(height)]
            self.forget()

    def forget(self) -> None:
        """For when the terminal may have changed what it shows, as it does on a resize."""
        self._shown.clear()

    def put(self, x: int, y: int, strip: Strip) -> None:
        cells: list[Cell] = []
        for text, style, _ in strip:
            look = _look(style)
            text = same_width_ascii(text) if self._ascii else text
            if text.isascii() or all(map(_one_cell, set(text))):
                cells += [(char, look) for char in text]
            elif length := cell_len(text):  # wide or combining characters stay in one piece
                cells += [(text, look), *[("", look)] * (length - 1)]
        if y < len(self.rows):
            self.rows[y][x : x + len(cells)] = cells

    @property
    def differs(self) -> bool:
        return any(row != self._shown.get(y) for y, row in enumerate(self.rows))

    def take_changes(self) -> str:
        """The output that brings the terminal up to date. It then counts as sent."""
        output, current = [], None
        for y, row in enumerate(self.rows):
            for start, end in _changed_spans(self._shown.get(y), row):
                output.append(f"\x1b[{y + 1};{start + 1}H")
                for text, style in row[start:end]:
                    if style is not current:
                        output.append(_escape(style, self._colours, self._system))
                        current = style
                    output.append(text)
            self._shown[y] = row[:]
        return "".join(output) + "\x1b[0m" * bool(output)


@lru_cache(maxsize=4096)
def _one_cell(char: str) -> bool:
    return cell_len(char) == 1


@lru_cache(maxsize=4096)
def _look(style: Style | None) -> Style:
    """Without what cannot be seen. Equal styles become one object, which is quick to compare."""
    if not style:
        return _PLAIN
    fore, back = (None if c is None or c.is_default else c for c in (style.color, style.bgcolor))
    return _shared(fore, back, bool(style.bold), bool(style.dim), bool(style.reverse))


@lru_cache(maxsize=1024)
def _shared(fore: Color | None, back: Color | None, bold: bool, dim: bool, reverse: bool) -> Style:
    flags = {"bold": bold or None, "dim": dim or None, "reverse": reverse or None}
    return Style(color=fore, bgcolor=back, **flags) or _PLAIN  # type: ignore[arg-type]


@lru_cache(maxsize=1024)
def _escape(style: Style, colours: TerminalTheme | None, system: ColorSystem) -> str:
    if colours:
        fore = (style.color or Color.default()).get_truecolor(colours)
        back = (style.bgcolor or Color.default()).get_truecolor(colours, foreground=False)
        fore = blend_rgb(fore, back, FADE) if style.dim else fore
        style += Style(color=fore.hex, bgcolor=back.hex, dim=False)
    code = Strip.render_ansi(style, system) if style else ""
    return f"\x1b[0;{code}m" if code else "\x1b[0m"


def _changed_spans(old: Sequence[Cell] | None, new: Sequence[Cell]) -> Iterator[tuple[int, int]]:
    if old == new:
        return
    # Terminals disagree on the width of some characters, so a row with wide ones is sent whole.
    if old is None or len(old) != len(new) or not all(text for text, _ in (*old, *new)):
        yield 0, len(new)
        return
    first, *rest = (x for x, (a, b) in enumerate(zip(old, new, strict=True)) if a != b)
    start, end = first, first + 1
    for x in rest:
        if x - end > JOIN_GAP:
            yield start, end
            start = x
        end = x + 1
    yield start, end
