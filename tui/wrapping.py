"""Where a text breaks into lines."""

import re
from collections.abc import Iterator

from rich.cells import cell_len, chop_cells

# A word, `n = 4K`, or a number with its interval and its unit.
_PHRASE = re.compile(r"(?:[±=] | (?=±|= |\[\d|[\d.,]+\]|[mµunp]?s\b)|[^ ])+")


def line_spans(text: str, width: int, indent: int = 0) -> list[tuple[int, int]]:
    """Where each wrapped line starts and ends in `text`, so that styled text can be cut alike.

    Rich's wrapping has no hanging indent, and would part a number from its interval and its unit.
    """
    if cell_len(text) <= width:
        return [(0, len(text))]
    spans: list[tuple[int, int]] = []
    start = end = 0
    for first, last in _unbreakable(text, max(width - indent, 2)):
        if cell_len(text[start:last]) > width - (indent if spans else 0):
            spans += [(start, end)] * (end > start)
            start = first
        end = last
    return [*spans, (start, end)]


def _unbreakable(text: str, room: int) -> Iterator[tuple[int, int]]:
    """The spans to keep on one line. One that is wider than `room` is broken all the same."""
    for phrase in _PHRASE.finditer(text):
        at = phrase.start()
        if cell_len(phrase[0]) <= room:
            yield phrase.span()
            continue
        for word in phrase[0].split(" "):
            for piece in chop_cells(word, room):
                yield at, (at := at + len(piece))
            at += 1
