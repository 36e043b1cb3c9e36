"""Which of a table's other columns are labels, which divide its rows into series."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from ..reading import Reading, listing
from .columns import FEW_VALUES, InputColumn, Layout

_SIZES_PER_LABEL = 1.5  # at least, on average. Each value of a measured figure has only one size
_ROUNDING = 1.05  # between a ratio as written and as the times give it
_FIGURE = re.compile(r"[-+~≈x×]?(\d+(?:[.,]\d+)?) ?[x×%]?(?: ?±.*| faster| slower)?", re.IGNORECASE)


def label_columns(
    layout: Layout, times: Mapping[int, float], tables: Iterable[object], reading: Reading
) -> list[InputColumn]:
    """The columns that tell one series from another. Words are tried before numbers.

    `times` has the time of each row that is read, and `tables` the section of each.
    """
    rows = list(times)

    def own(cells: list[str]) -> list[str]:
        return cells if len(cells) == len(rows) else [cells[row] for row in rows]

    sizes = own(layout.size.cells) if layout.size else [""] * len(rows)
    keys = [0] * len(rows)  # the same for the rows of one series
    labels, series, known_points = [], 1, len(set(sizes)) if layout.others else 0
    one_size = known_points == 1
    for column in sorted(layout.others, key=_holds_figures):
        figures = _holds_figures(column)
        if column.header.is_derived or (column.kind and column.is_numeric and not _recurs(column)):
            continue
        if not figures and not column.is_bookkeeping:
            _fill_down(column, reading)
            _unify_spellings(column, reading)
        cells, first = own(column.cells), dict[object, int]()
        finer = list(map(first.setdefault, zip(keys, cells, strict=True), rows))
        points = len(set(zip(finer, sizes, strict=True)))
        splits_a_point = points > known_points
        recurs = points >= _SIZES_PER_LABEL * len(first) or one_size
        if column.is_bookkeeping:  # a note or a date may cover whole sweeps, as "before" does
            is_count = figures and not column.header.is_note
            is_label = splits_a_point and not is_count and _covers_sweeps(cells, sizes, layout)
        elif figures and column.is_result:  # a name such as dropout_rate may be a setting's
            is_label = (
                splits_a_point and _may_be_setting(column) and _covers_sweeps(cells, sizes, layout)
            )
        elif figures and not column.header.means_setting:
            if not splits_a_point:
                continue
            tables = list(tables)
            places = list(zip(tables, keys, sizes, strict=True))
            within = len(set(zip(places, cells, strict=True))) > len(set(places))
            few = within and column.is_whole and len(set(cells)) <= FEW_VALUES
            likely = (_has_few_values(cells) or not layout.size or few) and not _is_measured(
                column, cells, sizes, times
            )
            is_label = likely or _covers_sweeps(cells, sizes, layout)
        else:
            is_label = len(first) > series and (recurs or splits_a_point)
        if is_label:
            labels.append(column)
            keys, series, known_points = finer, len(first), points
    return labels


def _holds_figures(column: InputColumn) -> bool:
    """Numbers, or what is written as 2.0x or 15%."""
    if column.is_numeric:
        return True
    cells = set(filter(None, column.cells))
    marked = [cell for cell in cells if re.search("[x×%]", cell) and _FIGURE.fullmatch(cell)]
    return 2 * len(marked) > len(cells)


def _recurs(column: InputColumn) -> bool:
    return min(Counter(column.cells).values()) > 1


def _may_be_setting(column: InputColumn) -> bool:
    header = column.header
    return not (
        header.statistic or header.has_word("user", "sys", "system") or column.kind == "rate"
    )


def _covers_sweeps(cells: list[str], sizes: list[str], layout: Layout) -> bool:
    """Each value stands at several sizes, or without a size in several rows."""
    spread = set(zip(cells, sizes, strict=True)) if layout.size else zip(cells, sizes, strict=True)
    return min(Counter(cell for cell, _ in spread).values()) > 1


def _has_few_values(cells: list[str]) -> bool:
    """As a setting has. The limit is generous: mixing two series is worse than splitting one."""
    return len(set(cells)) <= len(cells) * 2 / 3


def _is_measured(
    column: InputColumn, cells: list[str], sizes: list[str], times: Mapping[int, float]
) -> bool:
    """A result by its name, or in proportion to the time or its inverse, as a speed-up is."""
    if column.header.means_outcome or column.is_whole:
        return column.header.means_outcome
    by_size: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for cell, size, time in zip(cells, sizes, times.values(), strict=True):
        if (figure := _FIGURE.fullmatch(cell)) and (value := float(figure[1].replace(",", "."))):
            by_size[size].append((value, time))

    def constant(power: int) -> bool:
        products = [[value * time**power for value, time in own] for own in by_size.values()]
        return all(max(each) <= _ROUNDING * min(each) for each in products)

    return constant(1) or constant(-1)


def _fill_down(column: InputColumn, reading: Reading) -> None:
    """A spreadsheet's merged cells are saved as a name, then blanks."""
    names = [cell for cell in column.cells if cell]
    if not column.cells[0] or len(names) > len(column.cells) / 2 or len(set(names)) < len(names):
        return
    for row, cell in enumerate(column.cells):
        column.cells[row] = cell or column.cells[row - 1]
    reading.remarks.append(f"An empty {column.header.text} is read as the one above it.")


def _unify_spellings(column: InputColumn, reading: Reading) -> None:
    """One "Naive" among many "naive" is a slip. "M" and "m" in equal numbers are two things."""
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for cell, count in Counter(column.cells).items():
        groups[cell.casefold().rstrip(".")][cell] = count
    slips: dict[str, str] = {}
    for spellings in groups.values():
        (usual, most), *others = spellings.most_common()
        slips |= {other: usual for other, count in others if count <= most / 2}
    if slips:
        column.cells[:] = [slips.get(cell, cell) for cell in column.cells]
        reading.remarks.append(f"Read {listing(f'{a} as {b}' for a, b in slips.items())}.")
