"""A table cut down to its most telling rows."""

import re
from collections.abc import Sequence
from dataclasses import replace

from .text_table import Table

_WHOLES = ("remainder", "measured total", "step")  # without these, the other rows mean nothing


def items_in(table: Table) -> int:
    """Its rows; or without any, its groups of lines to be copied; or else its notes."""
    return len(table.rows or _groups(table.lines) or table.notes)


def abridged(table: Table, count: int, first: Sequence[int | None] = ()) -> Table:
    """With `count` items, in their order. Rows about the series in `first` are kept first.

    A note goes only when every row that it names has gone, so no number loses its caveat.
    """
    missing = items_in(table) - count
    if missing <= 0:
        return table
    more = f"… and {missing} more."
    lines = [line for group in _groups(table.lines)[:count] for line in (*group, "")]
    if not table.rows and table.lines:
        return replace(table, lines=tuple(lines[:-1]), notes=(more, *table.notes))
    if not table.rows:
        return replace(table, notes=(*table.notes[:count], more))
    kept = sorted(_ranked(table, first)[:count])
    gone = {row[0] for row in table.rows} - {table.rows[at][0] for at in kept}
    notes = (note for note in table.notes if not gone.issuperset(note.split(": ")[0].split(", ")))
    return replace(
        table,
        rows=tuple(table.rows[at] for at in kept),
        notes=(more, *notes),
        lines=tuple(lines[:-1]),
        series=tuple(table.series[at] for at in kept) if table.series else (),
    )


def _groups(lines: Sequence[str]) -> list[list[str]]:
    return [group.split("\n") for group in "\n".join(lines).split("\n\n") if group]


def _ranked(table: Table, first: Sequence[int | None]) -> list[int]:
    titles, places = [column.title for column in table.columns], range(len(table.rows))
    if "share" in titles:
        column = titles.index("share")
        return sorted(places, key=lambda at: _by_share(table.rows[at][0], table.rows[at][column]))
    order = {series: rank for rank, series in enumerate(dict.fromkeys(first))}
    if len(table.series) == len(table.rows):
        return sorted(places, key=lambda at: order.get(table.series[at], len(order)))
    return list(places)


def share_in(cell: str) -> float:
    """The percentage that a cell shows, or 0."""
    digits = re.search(r"-?\d[\d,]*\.?\d*", cell)
    return float(digits[0].replace(",", "")) if digits else 0.0


def _by_share(name: str, share: str) -> tuple[bool, bool, float]:
    return name not in _WHOLES, name.startswith("memo: "), -abs(share_in(share))
