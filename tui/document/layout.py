"""Tables as lines of text that fit a width."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from rich.cells import cell_len, set_cell_size

from ..text import to_ascii
from ..wrapping import line_spans
from .text_table import Table

GAP = "  "
ROOMY_TEXT = 26  # a column of names this wide seldom wraps, so optional columns yield to it
TIGHT_TEXT = 14  # any narrower, and wrapped names cannot be read


def wrap(text: str, width: int, indent: str = "", ascii: bool = False) -> list[str]:
    """Breaks at spaces, counting terminal cells. `indent` begins each line but the first."""
    text = to_ascii(text) if ascii else text
    spans = line_spans(text, width, len(indent))
    return [indent * bool(row) + text[start:end] for row, (start, end) in enumerate(spans)]


def cut(text: str, width: int, ascii: bool = False) -> str:
    """At most `width` cells, with a mark where something is missing."""
    mark = "..." if ascii else "…"
    if cell_len(text) <= width:
        return text
    return set_cell_size(text, max(width - len(mark), 0)).rstrip() + mark


def fit_width(table: Table, width: int) -> Table:
    """Without the optional columns for which there is no room."""
    natural = _natural_widths(table)
    kept = list(range(len(table.columns)))
    while _total(_squeezed(table, natural, ROOMY_TEXT), kept) > width:
        last = max(kept, key=lambda at: (table.columns[at].priority, at))
        if table.columns[last].priority == 0:
            break
        kept.remove(last)
    return _select(table, kept)


def column_widths(table: Table, width: int) -> list[int]:
    """Columns of text are narrowed until the table fits, or they can be narrowed no more."""
    natural, every = _natural_widths(table), range(len(table.columns))
    tightest = _squeezed(table, natural, TIGHT_TEXT)
    for limit in range(max(width, TIGHT_TEXT), TIGHT_TEXT - 1, -1):
        widths = [
            max(least, min(most, limit)) for least, most in zip(tightest, natural, strict=True)
        ]
        if _total(widths, every) <= width:
            break
    return widths


def cell_lines(cell: str, width: int, first_column: bool) -> list[str]:
    """A name that takes several lines is indented, so that it does not look like several rows."""
    return wrap(cell, width, " " * first_column)


def table_lines(table: Table, width: int, ascii: bool = False) -> list[str]:
    """The header and rows, then the verbatim lines, then the notes. The title is left out."""
    table = in_ascii(table) if ascii else table
    lines: list[str] = []
    for block in table_blocks(table, width, ascii):
        lines += [""] * bool(lines) + [line for row in block for line in row]
    lines += table.lines
    for note in table.notes:
        lines += wrap(note, width, GAP)
    return lines


def table_blocks(table: Table, width: int, ascii: bool = False) -> list[list[list[str]]]:
    """For each block of columns, the lines of its header and then those of each row."""
    if not table.rows:
        return []
    return [_grid(block, width, ascii) for block in _blocks(fit_width(table, width), width)]


def in_ascii(table: Table) -> Table:
    """Some characters become several, so this must come before any alignment."""
    return replace(
        table,
        title=to_ascii(table.title),
        columns=tuple(replace(column, title=to_ascii(column.title)) for column in table.columns),
        rows=tuple(tuple(map(to_ascii, row)) for row in table.rows),
        notes=tuple(map(to_ascii, table.notes)),
        lines=tuple(map(to_ascii, table.lines)),
    )


def _natural_widths(table: Table) -> list[int]:
    return [
        max(cell_len(column.title), *(cell_len(row[at]) for row in table.rows), 0)
        for at, column in enumerate(table.columns)
    ]


def _squeezed(table: Table, natural: Sequence[int], limit: int) -> list[int]:
    """Columns of text are wrapped to `limit`, but not so far as to break an ordinary word."""

    def longest_word(at: int) -> int:
        lengths = (cell_len(word) for row in table.rows for word in row[at].split())
        return min(max(lengths, default=0) + 1, ROOMY_TEXT)

    return [
        width if column.numeric or width <= limit else min(width, max(limit, longest_word(at)))
        for at, (column, width) in enumerate(zip(table.columns, natural, strict=True))
    ]


def _total(widths: Sequence[int], kept: Sequence[int]) -> int:
    return sum(widths[at] for at in kept) + len(GAP) * (len(kept) - 1) if kept else 0


def _select(table: Table, kept: Sequence[int]) -> Table:
    rows = tuple(tuple(row[at] for at in kept) for row in table.rows)
    return replace(table, columns=tuple(table.columns[at] for at in kept), rows=rows)


def _blocks(table: Table, width: int) -> list[Table]:
    """Columns that must stay and do not fit go on below, after the first column again."""
    widths = _squeezed(table, _natural_widths(table), TIGHT_TEXT)
    blocks = [[0]]
    for at in range(1, len(widths)):
        if len(blocks[-1]) > 1 and _total(widths, [*blocks[-1], at]) > width:
            blocks.append([0])
        blocks[-1].append(at)
    return [_select(table, kept) for kept in blocks]


def _grid(table: Table, width: int, ascii: bool) -> list[list[str]]:
    widths = column_widths(table, width)
    rights = [column.numeric for column in table.columns]

    def lines(row: Sequence[str]) -> list[str]:
        wrapped = [
            [cut(cell, room, ascii)] if table.columns[at].code else cell_lines(cell, room, at == 0)
            for at, (cell, room) in enumerate(zip(row, widths, strict=True))
        ]
        stacked = zip_longest(*wrapped, fillvalue="")
        return [GAP.join(map(pad, cells, widths, rights)).rstrip() for cells in stacked]

    header = [column.title for column in table.columns]
    return [lines(header) if any(header) else [], *map(lines, table.rows)]


def pad(cell: str, width: int, right: bool) -> str:
    padding = " " * (width - cell_len(cell))
    return padding + cell if right else cell + padding
