"""Lists of numbers in JSON records: repeated times under any key, or a label such as a shape."""

import json
import re
import statistics

from ..reading import listing, stands_for
from .finding import is_amount
from .grid import JSON, Grid, GridRow
from .notation import ColumnTitle

_QUOTED = re.compile(r"[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?")  # a number that was saved as text


def take_lists(grid: Grid, chosen: tuple[str, ...]) -> tuple[str, ...]:
    """Puts its median in place of each list of times. Gives the columns of times where the names
    alone would not find them: those that were `chosen`, or else the lists."""
    lists = {name: found for name in grid.names if (found := _lists_in(grid, name))}
    if not lists:
        return chosen
    titles = {name: ColumnTitle(name) for name in grid.names}
    timed = [name for name, each in titles.items() if each.unit or each.means_time]
    # A shape holds whole numbers, so fractions were measured.
    measured = [name for name, own in lists.items() if any(n % 1 for each in own for n in each)]
    named = [name for name in lists if name in timed or titles[name].statistic]
    if chosen:
        times = [name for name in lists if any(stands_for(each, name) for each in chosen)]
    elif any(each.unit and not each.unit.work for n, each in titles.items() if n not in lists):
        times = []  # the record sums them up itself
    elif named or timed:
        times = named
    else:
        shapes = (name for name in lists if titles[name].has_word("shape", "dims", "size", "sizes"))
        times = measured or sorted(lists.keys() - shapes, key=grid.names.index)
        chosen = tuple(times)
    grid.rows = [GridRow(row.line, row.cells[:], row.section) for row in grid.rows]
    for name in times:
        at = grid.names.index(name)
        for row, numbers in zip(grid.rows, lists[name], strict=True):
            row.cells[at] = repr(statistics.median(numbers)) if numbers else row.cells[at]
    if times:
        grid.remarks = [*grid.remarks, f"Each list under {listing(times)} is read as its median."]
    grid.drop({*measured, *named} - {*times})
    return chosen


def _lists_in(grid: Grid, name: str) -> list[list[float]] | None:
    """The numbers of each row's list, if any row has some."""
    cells = grid.column(name) if grid.delimiter == JSON else []
    if "[" not in "".join(cells):
        return None
    found = [_numbers(cell) if cell.startswith("[") else [] for cell in cells]
    return found if any(found) else None


def _numbers(cell: str) -> list[float]:
    try:
        items = json.loads(cell)
    except ValueError:  # text that starts with a bracket
        return []
    numbers = (float(n) if isinstance(n, str) and _QUOTED.fullmatch(n) else n for n in items)
    return list(filter(is_amount, numbers))
