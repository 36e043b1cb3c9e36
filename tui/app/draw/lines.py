"""Lines of styled text. Every string on the screen passes through `line`, which makes it safe."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from itertools import zip_longest

from rich.cells import cell_len, chop_cells
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from ...text import clean, to_ascii
from .palette import BOLD, FAINT, PLAIN

Part = str | tuple[str, Style] | Strip

BLANK = Strip([], 0)

# One cell for one cell, so that drawings keep their shape.
_GLYPHS = str.maketrans(
    "●■▲◆▼★✚○┊┤└┬▸▾▏▎▍▌▋▊▉▐━↑↓←◂✓✗·",
    "o#^%v*+O:+++>v   #####=^v<<+x|",
)
# A number stays on one line with its interval and its unit.
_BREAK = re.compile(r"(?<!±) (?!±|\[\d|[\d.,]+\]|[mµunp]?s\b)")
_ascii = ContextVar("ascii", default=False)


@contextmanager
def ascii_only(active: bool) -> Iterator[None]:
    token = _ascii.set(active)
    try:
        yield
    finally:
        _ascii.reset(token)


def in_ascii() -> bool:
    return _ascii.get()


def printable(text: str) -> str:
    return _printable(text, _ascii.get())


@lru_cache(maxsize=1024)
def _printable(text: str, ascii: bool) -> str:
    return to_ascii(clean(text).translate(_GLYPHS)) if ascii else clean(text)


def measure(text: str) -> int:
    return cell_len(printable(text))


def line(*parts: Part) -> Strip:
    segments: list[Segment] = []
    for part in parts:
        if isinstance(part, Strip):
            segments.extend(part)
        else:
            text, style = (part, PLAIN) if isinstance(part, str) else part
            segments.append(Segment(printable(text), style))
    return Strip(segment for segment in segments if segment.text)


def joined(items: Iterable[Strip]) -> Strip:
    """With two spaces between them."""
    return line(*[part for item in items for part in ("  ", item)][1:])


def fit(strip: Strip, width: int) -> Strip:
    """Exactly `width` cells: padded, or cut with a sign that it was."""
    if strip.cell_length > width:
        sign = line(("…", FAINT))
        strip = line(strip.crop(0, max(0, width - sign.cell_length)), sign).crop(0, max(width, 0))
    return line(strip, " " * (width - strip.cell_length))


def spread(left: Strip, right: Strip, width: int) -> Strip:
    """One part at each edge. The right one gives way."""
    gap = width - left.cell_length - right.cell_length
    return line(left, " " * gap, right) if gap >= 1 else left


def first_that_fits(width: int, *choices: Strip) -> Strip:
    return next((choice for choice in choices if choice.cell_length <= width), choices[-1])


def heading(title: str, width: int) -> Strip:
    return line((title, BOLD), (" " + "─" * (width - measure(title) - 1), FAINT))


def wrap(width: int, *parts: Part, indent: int = 0) -> list[Strip]:
    """Breaks at spaces. Lines after the first are indented."""
    whole = line(*parts)
    if whole.cell_length <= width:
        return [whole]
    if width <= indent + 1:
        return [fit(whole, width)]
    return [
        line(" " * (indent if row else 0), whole.crop(start, end))
        for row, (start, end) in enumerate(_breaks(whole.text, width, indent))
    ]


@lru_cache(maxsize=256)
def _breaks(text: str, width: int, indent: int) -> list[tuple[int, int]]:
    """The first and last cell of each line."""
    spans: list[tuple[int, int]] = []
    start = end = at = 0
    for word in _BREAK.split(text):
        for piece in chop_cells(word, width - indent) if word else ():
            length = cell_len(piece)
            if at + length - start > width - (indent if spans else 0):
                spans.append((start, end))
                start = at
            at = end = at + length
        at += 1
    return [*spans, (start, end)]


def flow(items: Iterable[Strip], width: int, gap: int = 2) -> list[Strip]:
    """As many items to a line as fit, breaking only between them where it can."""
    lines: list[Strip] = []
    for item in items:
        if lines and lines[-1].cell_length + gap + item.cell_length <= width:
            lines[-1] = line(lines[-1], " " * gap, item)
        else:
            lines += wrap(width, item)
    return lines


def shorten(lines: Sequence[Strip], height: int, width: int) -> list[Strip]:
    """At most `height` lines. If some were left out, the last ends after a clause or a word."""
    if len(lines) <= height or height <= 0:
        return list(lines[: max(height, 0)])
    sign, last = line((" …", FAINT)), lines[height - 1]
    text = (last.text + " ")[: max(width - sign.cell_length, 0) + 1]
    clause = max(text.rfind(". "), text.rfind("; ")) + 1
    kept = text[: clause if clause > width // 3 else text.rfind(" ")]
    return [*lines[: height - 1], fit(line(last.crop(0, cell_len(kept)), sign), width)]


def fill(lines: Sequence[Strip], height: int) -> list[Strip]:
    return [*lines[: max(height, 0)], *[BLANK] * (height - len(lines))]


def stack(*blocks: Sequence[Strip]) -> list[Strip]:
    """One block under another, with a blank line between those that are not empty."""
    return [row for block in blocks if block for row in (BLANK, *block)][1:]


def beside(left: Sequence[Strip], width: int, right: Sequence[Strip]) -> list[Strip]:
    """`right` starts three cells after `width`."""
    rule = line((" │ ", FAINT))
    return [line(fit(a, width), rule, b) for a, b in zip_longest(left, right, fillvalue=BLANK)]


def in_sight(blocks: Sequence[Sequence[Strip]], chosen: int, height: int) -> range:
    """The blocks around the chosen one that fit the height."""
    if not blocks:
        return range(0)
    chosen = min(chosen, len(blocks) - 1)
    first, last, room = chosen, chosen + 1, height - len(blocks[chosen])
    while True:
        before = first, last
        if last < len(blocks) and len(blocks[last]) <= room:
            room, last = room - len(blocks[last]), last + 1
        if first > 0 and len(blocks[first - 1]) <= room:
            room, first = room - len(blocks[first - 1]), first - 1
        if before == (first, last):
            return range(first, last)


def window(blocks: Sequence[Sequence[Strip]], chosen: int, height: int) -> list[Strip]:
    """The blocks in sight, with a count of those above and below."""
    if sum(map(len, blocks)) <= max(height, 0):
        return [row for block in blocks for row in block]
    shown = in_sight(blocks, chosen, height - 1)
    counts = ("↑", shown.start), ("↓", len(blocks) - shown.stop)
    hidden = "  ".join(f"{sign} {count} more" for sign, count in counts if count)
    rows = [row for place in shown for row in blocks[place]]
    return [*rows, line(("  " + hidden, FAINT))][: max(height, 0)]
