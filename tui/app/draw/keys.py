"""The line of key hints at the foot of a screen."""

from collections.abc import Sequence

from textual.strip import Strip

from .lines import first_that_fits, joined, line
from .palette import FAINT, KEY

Hint = tuple[str, str]  # a key, and what it does


def draw_hints(hints: Sequence[Hint], width: int, last: Sequence[Hint] = ()) -> Strip:
    """As many of `hints` as fit before `last`, which always shows."""

    def row(pairs: Sequence[Hint]) -> Strip:
        return joined(line((key, KEY), (f" {does}", FAINT)) for key, does in pairs)

    counts = range(len(hints), -1, -1)
    return first_that_fits(width, *(row([*hints[:count], *last]) for count in counts))
