"""A table as named columns, from the rows and the header that were found for it."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise, zip_longest

from ...errors import InputError
from ...nouns import counted
from ..reading import Reading, Section, listing
from .blocks import SUMMARY, Block, has_unit_row
from .lines import GAP, SPACE
from .notation import ColumnTitle, Unit, evident_mark, is_number, parse_amount, parse_unit

JSON = "json"  # as a delimiter: the rows were records
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
_STATED_UNIT = re.compile(r"[(\[]([^()\[\]]{1,20})[)\]]|\b(?:in|units?:) (\w{1,20})\b(?!/)", re.I)


@dataclass(slots=True)
class GridRow:
    line: int
    cells: list[str]
    section: Section


@dataclass
class Grid:
    names: list[str]
    rows: list[GridRow]  # each as wide as `names`
    delimiter: str
    title: str = ""
    unit: Unit | None = None  # that a line above or below it states
    short: list[int] = field(default_factory=list)  # lines that end early
    remarks: list[str] = field(default_factory=list)
    problem: str | None = None  # why it cannot be read

    def column(self, name: str) -> list[str]:
        index = self.names.index(name)
        return [row.cells[index] for row in self.rows]

    def drop(self, names: set[str]) -> None:
        kept = [index for index, name in enumerate(self.names) if name not in names]
        self.names = [self.names[index] for index in kept]
        self.rows = [GridRow(r.line, [r.cells[at] for at in kept], r.section) for r in self.rows]

    def has(self, *names: str) -> bool:
        return set(names) <= {name.lower() for name in self.names}

    def records(self, reading: Reading) -> Iterator[tuple[Section, dict[str, str]]]:
        """The whole rows, by column, for the reader of a tool whose columns are known."""
        self.check(reading)
        short = set(self.short)
        for row in self.rows:
            if row is self.rows[-1] and self.rows[1:] and _TOTAL.fullmatch(row.cells[0]):
                reading.remarks.append(f"Left out line {row.line}, which sums up the others.")
            elif row.line not in short:
                yield row.section, dict(zip(self.names, row.cells, strict=True))

    def plain_numbers(self, names: Iterable[str], times: list[str], mark: str | None) -> None:
        """Undoes a spreadsheet's formatting in `names`: 1,000 becomes 1000, and 0,5 becomes 0.5."""
        mark = self._mark(times, mark)
        for index in map(self.names.index, names):
            for row in self.rows:
                found = parse_amount(cell := row.cells[index])
                if found and mark in found.by_mark and re.fullmatch(r"[\d.,'\s]+", cell):
                    row.cells[index] = re.sub(rf"[^\d{mark}]", "", cell).replace(",", ".")

    def _mark(self, names: list[str], given: str | None) -> str:
        cells = (cell for name in names for cell in self.column(name))
        return given or evident_mark(cells) or ("," if self.delimiter == ";" else ".")

    def check(self, reading: Reading) -> None:
        if self.problem:
            raise InputError(self.problem)
        if self.short:
            message = f"{counted(len(self.short), 'row')} cut short, at line {listing(self.short)}."
            reading.incomplete(message, "Save or copy the table again.")

    def amounts(self, names: list[str], mark: str | None) -> Callable[[str, float], float]:
        """A parser for those columns' cells, which takes a default unit. No number gives NaN."""
        mark = self._mark(names, mark)

        def amount(cell: str, scale: float) -> float:
            found = parse_amount(cell)
            if not found:
                return math.nan
            unit = parse_unit(found.suffix)
            value = found.by_mark.get(mark, next(iter(found.by_mark.values())))
            return value * (unit.scale if unit else scale)

        return amount


def make_grids(block: Block, delimiter: str) -> list[Grid]:
    """One, unless tables stand side by side."""
    width = Counter([len(row.cells) for row in block.body]).most_common(1)[0][0]
    cells = _header(block) if block.has_header else []
    aligned = delimiter in (SPACE, GAP)
    if aligned and len(cells) == width - 1 and block.body[0].cells[0] in ("0", "1"):
        cells.insert(0, "")  # pandas and R give their row numbers no name
    limit = len(cells) or width
    grid = Grid([], [], delimiter, " ".join(block.titles), _stated_unit(block))
    for row, section in zip(block.body, block.sections, strict=True):
        if len(row.cells) == limit:
            grid.rows.append(GridRow(row.line, row.cells, section))
            continue
        if any(row.cells[limit:]) and row.numeric and not grid.problem:
            advice = "quote any cell that holds the delimiter"
            if aligned:
                advice = "put two spaces or a tab between columns"
            grid.problem = (
                f"line {row.line} has {len(row.cells)} cells where the header has {limit}: {advice}"
            )
        grid.short += [row.line] if 1 < len(row.cells) < min(width, limit) else []
        grid.rows.append(GridRow(row.line, (row.cells + [""] * limit)[:limit], section))
    grids = []
    for columns, title in _side_by_side(block, cells) or [(range(limit), "")]:
        one = _named(grid, cells, columns, title)
        _drop_summaries(one)
        grids.append(_melt(one) if block.across else one)
    return [each for each in grids if each.rows]


def _named(whole: Grid, header: list[str], columns: range, title: str) -> Grid:
    grid = replace(whole, names=[], rows=[], remarks=[])
    used = [index for index in columns if any(row.cells[index] for row in whole.rows)]
    for position, index in enumerate(used, 1):
        name = header[index].lstrip("# ") if header else str(position)
        taken = name.casefold() in map(str.casefold, grid.names)
        grid.names.append(f"{name} #{position}".strip() if taken or not name else name)
    rows = whole.rows
    if title:
        own = {
            each: each._replace(subtitle=title, part=columns.start + 1, is_heading=True)
            for each in {row.section for row in rows}
        }
        rows = [GridRow(row.line, row.cells, own[row.section]) for row in rows]
    if rows and len(used) < len(rows[0].cells):
        rows = [GridRow(row.line, [row.cells[at] for at in used], row.section) for row in rows]
    grid.rows = [row for row in rows if any(row.cells)]
    if empty := [
        header[index] for index in columns if header and header[index] and index not in used
    ]:
        grid.remarks.append(f"There is nothing under {listing(empty)}.")
    return grid


def _side_by_side(block: Block, header: list[str]) -> list[tuple[range, str]]:
    """Where the first column's name comes again, another table starts, with its title above it."""
    first = next(filter(None, header), "")
    starts = [index for index, name in enumerate(header) if name == first]
    if len(starts) < 2 or not first or ColumnTitle(first).unit or block.across:
        return []
    above = block.above[-2].cells if block.above[1:] and block.above[-2].filled > 1 else []
    spans = [range(a, b) for a, b in pairwise([*starts, len(header)])]
    titles = [" ".join(filter(None, above[span.start : span.stop])) for span in spans]
    return [(span, titles[at] or f"table {at + 1}") for at, span in enumerate(spans)]


def _drop_summaries(grid: Grid) -> None:
    """A closing "Total" row, unless that is what other rows of its column are called too."""
    if not (grid.rows and SUMMARY.fullmatch(grid.rows[-1].cells[0])):
        return
    labels = Counter(row.cells[0] for row in grid.rows if row.cells)
    sized = 2 * sum(count for label, count in labels.items() if is_number(label)) > len(grid.rows)
    while (sized or max(labels.values(), default=0) > 1) and grid.rows:
        line, cells = grid.rows[-1].line, grid.rows[-1].cells
        if not SUMMARY.fullmatch(cells[0]) or labels[cells[0]] > 1:
            return
        grid.remarks.append(f"Left out line {line}, which sums up the others ({cells[0]}).")
        grid.rows.pop()


def _header(block: Block) -> list[str]:
    """The names, with the units from a row below, or the groups of repeated names from above."""
    names = block.above[-1].cells
    if block.across:
        return list(names)
    if has_unit_row(block.above):
        units = [unit.strip("()[]-") for unit in names]
        return [
            f"{name} ({unit})" if name and unit and not ColumnTitle(name).unit else name or unit
            for name, unit in zip_longest(block.above[-2].cells, units, fillvalue="")
        ]
    counts = Counter(filter(None, names))
    if block.above[1:] and block.above[-2].filled > 1 and counts[next(iter(counts))] == 1:
        above = block.above[-2].cells + [""] * len(names)
        # A spreadsheet saves a merged cell in the first of its columns.
        groups: Iterator[str] = accumulate(above, lambda left, own: own or left)
        return [
            f"{group} {name}".strip() if counts[name] > 1 else name
            for name, group in zip(names, groups, strict=False)
        ]
    return list(names)


def _stated_unit(block: Block) -> Unit | None:
    """As in "fp16 (ms)" or "Times are in microseconds". The nearest line counts."""
    for line in (*reversed(block.titles), *block.notes[:3]):
        found = (parse_unit(a or b) for a, b in _STATED_UNIT.findall(line[:300]))
        units = {each for each in found if each and not each.work and each.text.lower() != "min"}
        if len(units) == 1:
            return units.pop()
    return None


def _melt(grid: Grid) -> Grid:
    """Sizes run across the top: make one row of each cell."""
    sizes = [index for index, name in enumerate(grid.names) if is_number(name)]
    labels = [index for index in range(len(grid.names)) if index not in sizes]
    corner = ColumnTitle(grid.names[0])
    names = [grid.names[index] for index in labels]
    size = corner.text if corner.means_setting and not corner.unit else "size"
    if labels[:1] == [0] and (corner.unit or size == corner.text):
        names[0] = "case"
    value = f"value ({corner.unit.text})" if corner.unit else "value"
    # A row's label is then what a column's name is elsewhere.
    titles = {row.cells[0]: ColumnTitle(row.cells[0]) for row in grid.rows}
    has_units = any(each.unit for each in titles.values())
    rows = []
    for row in grid.rows:
        title = titles[row.cells[0]]
        own = [(title.name or "time") if index == 0 else row.cells[index] for index in labels]
        unit = [title.unit.text if title.unit else "" if corner.unit else title.text] * has_units
        if title.is_derived:
            grid.remarks.append(f"Left out line {row.line}, which follows from the times.")
            continue
        across = ([*own, grid.names[at], row.cells[at], *unit] for at in sizes)
        rows += [GridRow(row.line, cells, row.section) for cells in across]
    return replace(grid, names=[*names, size, value, *["unit"] * has_units], rows=rows)
