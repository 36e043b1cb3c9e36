"""Lines of styled text. Every string on the screen passes through `line`, which makes it safe."""

from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from functools import lru_cache
from itertools import zip_longest
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.style import Style
from rich.text import Text

from ..plot.palette import BAD, BOLD, FAINT, GOOD, PLAIN, WARNING
from ..terminal.cells import GLYPHS
from ..text import clean, to_ascii
from ..wrapping import line_spans

if TYPE_CHECKING:
    from ..document.blocks import Table

Piece = str | tuple[str, Style] | Text

BLANK = Text()
TONES = {"plain": PLAIN, "good": GOOD, "warning": WARNING, "bad": BAD}
# Set by the app. `±` becomes `+/-`, so text has to be converted before it is measured.
ASCII_ONLY = ContextVar("ascii_only", default=False)


def printable(text: str) -> str:
    return _printable(text, ASCII_ONLY.get())


@lru_cache(maxsize=4096)
def _printable(text: str, ascii: bool) -> str:
    return to_ascii(clean(text).translate(GLYPHS)) if ascii else clean(text)


def in_ascii(table: "Table") -> "Table":
    """Some characters become several, so this comes before any measuring."""
    return table.with_text(printable) if ASCII_ONLY.get() else table


def line(*pieces: Piece) -> Text:
    text = Text()
    for piece in pieces:
        if isinstance(piece, Text):
            text.append_text(piece)
        elif isinstance(piece, str):
            text.append(printable(piece))
        else:
            text.append(printable(piece[0]), piece[1] or None)
    return text


def fit(text: Text, width: int) -> Text:
    """Exactly `width` cells: padded, or cut with an ellipsis."""
    fitted = text.copy()
    fitted.truncate(max(width, 1), overflow="ellipsis", pad=True)
    return fitted


def spread(width: int, left: Text, right: Text) -> Text:
    """One at each edge, with at least two spaces between them."""
    return line(left, " " * max(width - left.cell_len - right.cell_len, 2), right)


def first_that_fits(width: int, *choices: Text) -> Text:
    return next((choice for choice in choices if choice.cell_len <= width), choices[-1])


def heading(title: str, width: int) -> list[Text]:
    rows = wrap(width, (title, BOLD))
    return [*rows[:-1], line(rows[-1], (" " + "─" * (width - rows[-1].cell_len - 1), FAINT))]


def wrap(width: int, *pieces: Piece, indent: int = 0) -> list[Text]:
    """Lines after the first are indented."""
    whole = line(*pieces)
    if whole.cell_len <= width:
        return [whole]
    spans = line_spans(whole.plain, width, indent)
    return [line(" " * indent * bool(row), whole[a:b]) for row, (a, b) in enumerate(spans)]


def flow(items: Iterable[Text], width: int, gap: int = 2) -> list[Text]:
    """As many items to a line as fit, breaking only between them where it can."""
    lines: list[Text] = []
    for item in items:
        if lines and lines[-1].cell_len + gap + item.cell_len <= width:
            lines[-1] = line(lines[-1], " " * gap, item)
        else:
            lines += wrap(width, item)
    return lines


def shorten(lines: Sequence[Text], height: int, width: int) -> list[Text]:
    """At most `height` lines. If some were left out, the last ends after a clause or a word."""
    if len(lines) <= height or height <= 0:
        return list(lines[: max(height, 0)])
    sign, last = line((" …", FAINT)), lines[height - 1]
    text = (last.plain + " ")[: max(width - cell_len(sign.plain), 0) + 1]
    clause = max(text.rfind(". "), text.rfind("; ")) + 1
    kept = last[: clause if clause > width // 3 else text.rfind(" ")]
    return [*lines[: height - 1], fit(line(kept, sign), width)]


def fill(lines: Sequence[Text], height: int) -> list[Text]:
    return [*lines[: max(height, 0)], *[BLANK] * (height - len(lines))]


def side_by_side(left: Sequence[Text], width: int, right: Sequence[Text]) -> list[Text]:
    """`left` takes `width` cells."""
    pairs = zip_longest(left, right, fillvalue=BLANK)
    return [line(fit(first, width), second) for first, second in pairs]


def window(count: int, chosen: int, room: int) -> range:
    """The items that fit around the chosen one."""
    shown = min(count, max(room, 1))
    first = min(max(chosen - shown // 2, 0), count - shown)
    return range(first, first + shown)
