"""The line of key hints at the foot of a screen."""

from collections.abc import Sequence

from textual.strip import Strip

from .lines import line
from .palette import FAINT, KEY

Hint = tuple[str, str]  # a key, and what it does


def draw_hints(hints: Sequence[Hint], width: int, last: Sequence[Hint] = ()) -> Strip:
    """As many of `hints` as fit before `last`, which always shows."""

    def joined(pairs: Sequence[Hint]) -> Strip:
        items = [line((key, KEY), (f" {does}", FAINT)) for key, does in pairs]
        return line(*(part for item in items for part in ("  ", item))).crop(2)

    rows = (joined([*hints[:count], *last]) for count in range(len(hints), 0, -1))
    return next((row for row in rows if row.cell_length <= width), joined(last))
