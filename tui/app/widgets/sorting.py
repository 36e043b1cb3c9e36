"""The order of a table's rows by one column. Cells are text, so their units are read back."""

import re

from ...document.blocks import Table

_NUMBER = re.compile(r"[-+]?\d[\d,]*\.?\d*(?:e[-+]?\d+)?")
_PREFIXES = dict(zip("fpnµumkMGTP", (-15, -12, -9, -6, -6, -3, 3, 6, 9, 12, 15), strict=True))
_EXPONENT = re.compile(r"\)e(\d+)")  # (2.7 ± 0.1)e6
_BINARY = re.compile(r"\d([KMGT])\b| ([KMGT])iB")  # 64K, 1.5 GiB
_DECIMAL = re.compile(r" ([fpnµum])[sJ]\b| ([kMGTP])(?:B| \S+)/s")  # 3 ms, 25 GB/s, 4 M token/s


def can_be_sorted(table: Table) -> bool:
    """Rows with a blank or indented name belong under the row above them."""
    return len(table.rows) > 1 and all(row.role != "detail" and row.cells[0] for row in table.rows)


def sorted_rows(table: Table, column: int, descending: bool) -> list[int]:
    """Indices of the rows. Those with no number in a numeric column come last either way."""
    cells = [str(row.cells[column]) for row in table.rows]
    if not table.columns[column].numeric:
        return sorted(range(len(cells)), key=lambda at: _natural(cells[at]), reverse=descending)
    amounts = {at: found for at, cell in enumerate(cells) if (found := amount(cell)) is not None}
    unknown = [at for at in range(len(cells)) if at not in amounts]
    return sorted(amounts, key=amounts.__getitem__, reverse=descending) + unknown


def amount(cell: str) -> float | None:
    """The first number in a cell, in its base unit."""
    number = _NUMBER.search(cell)
    if number is None:
        return None
    value = float(number[0].replace(",", ""))
    if exponent := _EXPONENT.search(cell):
        return value * float(f"1e{exponent[1]}")
    if prefix := _DECIMAL.search(cell):
        return value * 10.0 ** _PREFIXES[prefix[1] or prefix[2]]
    if prefix := _BINARY.search(cell):
        return value * 1024.0 ** " KMGT".index(prefix[1] or prefix[2])
    return value


def _natural(name: str) -> list[str | float]:
    """Puts `layer2` before `layer10`, and `n=512` before `n=4K`."""
    pieces = re.split(r"(\d+(?:[KMGT]\b)?)", name)
    return [amount(one) or 0.0 if at % 2 else one.casefold() for at, one in enumerate(pieces)]
