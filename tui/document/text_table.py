"""A table of plain text, which the dashboard and every report format draw in their own way."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ..text import UNKNOWN, clean


@dataclass(frozen=True)
class Column:
    title: str
    numeric: bool = False  # aligned right, and never wrapped
    priority: int = 0  # where width is short, columns go from the highest number down; 0 stays
    sparse: bool = False  # left out when no row has a value
    code: bool = False  # cut where it does not fit, since wrapped code cannot be read


@dataclass(frozen=True)
class Table:
    """Cells hold no markup and no control characters."""

    title: str
    columns: tuple[Column, ...]
    rows: tuple[tuple[str, ...], ...]
    notes: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()  # after the rows, in fixed width and never wrapped: to be copied
    series: tuple[int, ...] = ()  # where each row is about one series, its index

    def __bool__(self) -> bool:
        return bool(self.rows or self.notes or self.lines)


def number(title: str, priority: int = 0, sparse: bool = False) -> Column:
    return Column(title, numeric=True, priority=priority, sparse=sparse)


def make_table(
    title: str,
    columns: Sequence[Column],
    rows: Iterable[Sequence[str]],
    notes: Iterable[str] = (),
    lines: Iterable[str] = (),
    series: Iterable[int] = (),
) -> Table:
    """Cleans all the text, and leaves out sparse columns that are empty."""
    cells = list(rows)
    kept = [
        at
        for at, column in enumerate(columns)
        if not column.sparse or any(row[at] not in ("", UNKNOWN) for row in cells)
    ]
    return Table(
        clean(title),
        tuple(replace(columns[at], title=clean(columns[at].title), sparse=False) for at in kept),
        tuple(tuple(clean(row[at]) for at in kept) for row in cells),
        tuple(dict.fromkeys(clean(note) for note in notes)),
        tuple(clean(line) for line in lines),
        tuple(series),
    )
