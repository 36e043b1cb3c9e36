"""What fits in a width: which columns of a table, how wide each is, and how much of a line."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

from ..wrapping import line_spans
from .blocks import Table

GAP = "  "
ROOMY_TEXT = 26  # a column of names this wide seldom wraps, so optional columns yield to it
TIGHT_TEXT = 14  # any narrower, and wrapped names cannot be read


def wrap(text: str, width: int, indent: str = "") -> list[str]:
    """Breaks at spaces, counting terminal cells. `indent` begins each line but the first."""
    spans = line_spans(text, width, len(indent))
    return [indent * bool(row) + text[start:end] for row, (start, end) in enumerate(spans)]


def cut(text: str, width: int, mark: str = "…") -> str:
    """At most `width` cells, with a mark where something is missing."""
    if cell_len(text) <= width:
        return text
    return set_cell_size(text, max(width - len(mark), 0)).rstrip() + mark


def cell_lines(cell: str, width: int, first_column: bool) -> list[str]:
    """A name that takes several lines is indented, so that it does not look like several rows."""
    return wrap(cell, width, " " * first_column)


def pad(cell: str, width: int, right: bool) -> str:
    padding = " " * (width - cell_len(cell))
    return padding + cell if right else cell + padding


def fit_width(table: Table, width: int) -> Table:
    """Without the optional columns for which there is no room."""
    widths, kept = _widths(table, ROOMY_TEXT), list(range(len(table.columns)))
    while _total([widths[at] for at in kept]) > width:
        last = max(kept, key=lambda at: (table.columns[at].priority, at))
        if table.columns[last].priority == 0:
            break
        kept.remove(last)
    return table.with_columns(kept)


def split_columns(table: Table, width: int) -> list[Table]:
    """Columns that do not fit go on in another table, after the first column again."""
    widths, groups = _widths(table, TIGHT_TEXT), [[0]]
    for at in range(1, len(widths)):
        if len(groups[-1]) > 1 and _total([widths[each] for each in (*groups[-1], at)]) > width:
            groups.append([0])
        groups[-1].append(at)
    return [table.with_columns(kept) for kept in groups]


def column_widths(table: Table, width: int) -> list[int]:
    """Columns of text are narrowed until the table fits, or they can be narrowed no more."""
    bounds = list(zip(_widths(table, TIGHT_TEXT), _widths(table), strict=True))
    for limit in range(max(width, TIGHT_TEXT), TIGHT_TEXT - 1, -1):
        widths = [max(least, min(most, limit)) for least, most in bounds]
        if _total(widths) <= width:
            break
    return widths


def _widths(table: Table, limit: int | None = None) -> list[int]:
    """Columns of text are wrapped to `limit`, but not so far as to break an ordinary word."""
    widths = []
    for at, column in enumerate(table.columns):
        texts = [str(row.cells[at]) for row in table.rows]
        width = max(map(cell_len, (column.title, *texts)))
        if limit and width > limit and not column.numeric:
            words = (word for text in texts for word in text.split() if not column.code)
            longest = max(map(cell_len, words), default=0)
            width = min(width, max(limit, min(longest + 1, ROOMY_TEXT)))
        widths.append(width)
    return widths


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + len(GAP) * max(len(widths) - 1, 0)
