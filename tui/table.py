"""A table of plain text, which the dashboard and every report format draw in their own way."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Column:
    title: str
    numeric: bool = False  # aligned right, and never wrapped
    priority: int = 0  # where width is short, columns go from the highest number down; 0 stays


@dataclass(frozen=True)
class Table:
    """Cells hold no markup and no control characters."""

    title: str
    columns: tuple[Column, ...]
    rows: tuple[tuple[str, ...], ...]
    notes: tuple[str, ...] = ()
