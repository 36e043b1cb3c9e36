"""A table for a terminal that is not UTF-8."""

from dataclasses import replace

from ..document.blocks import Table
from ..document.cells import Cell
from .styled import ASCII_ONLY, printable


def in_ascii(table: Table) -> Table:
    """Some characters become several, so this comes before any measuring."""
    if not ASCII_ONLY.get():
        return table

    def converted(cell: Cell) -> Cell:
        return (
            printable(cell) if isinstance(cell, str) else replace(cell, text=printable(cell.text))
        )

    columns = tuple(replace(one, title=printable(one.title)) for one in table.columns)
    rows = tuple(replace(row, cells=tuple(map(converted, row.cells))) for row in table.rows)
    return replace(table, columns=columns, rows=rows)
