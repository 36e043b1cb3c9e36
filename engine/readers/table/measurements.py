"""From a file's tables to measurements, with a reason for each table and row that is left out."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import chain, count, repeat
from typing import Any

from ...declare.words import read_settings
from ...errors import InputError
from ...nouns import counted
from ...session.spec import Number, Params, Value
from ...units import PARAMETER
from .. import ReadOptions
from ..reading import Measurement, Reading, conditions, listing, stands_for
from ..sections import plain_title
from ..source import Source
from .cells import Cells
from .columns import InputColumn, Layout, lay_out
from .finding import find_grids
from .grid import Grid
from .labels import label_columns
from .lists import take_lists
from .notation import ColumnTitle, Unit, is_number

_OF_SERIES = ("section", "case", "run")  # --where takes these names, though no column has them

_OUR_EXPORT = {"process", "round", "calls_per_sample", "seconds"}  # `report --format csv`
_FOOTERS = 2  # words that a size column may hold without comment, such as "Total" and "Mean"


def read(source: Source, options: ReadOptions) -> Reading | None:
    grids = find_grids(source)
    cells = (cell.strip("[]").partition(", ")[0] for grid in grids for cell in grid.rows[0].cells)
    if not grids or (source.documents and not any(map(is_number, cells))):
        return None
    columns = {name.casefold() for grid in grids for name in grid.names}
    names = {each: each.partition("=")[0].casefold() for each in options.where}
    left = tuple(each for each, name in names.items() if name in _OF_SERIES and name not in columns)
    options = replace(options, where=tuple(each for each in options.where if each not in left))
    results = [_attempt(grid, options) for grid in grids]
    if options.unit and len(grids) > 1:  # if some tables lack a unit, it is meant for those alone
        stated = [_attempt(grid, replace(options, unit=None)) for grid in grids]
        if any(isinstance(each, InputError) for each in stated):
            pairs = zip(stated, results, strict=True)
            results = [own if isinstance(own, Reading) else given for own, given in pairs]
    whole = Reading(
        "list of records" if source.documents else "table", axis="", unapplied_where=left
    )
    whole.work = options.work
    for grid, result in zip(grids, results, strict=True):
        if isinstance(result, Reading):
            whole.measurements += result.measurements
            whole.remarks = list(dict.fromkeys(whole.remarks + result.remarks))
            whole.notices += result.notices
            whole.work = whole.work or result.work
            whole.facts = result.facts if len(grids) == 1 else {}
        elif any(isinstance(each, Reading) and each.measurements for each in results):
            whole.remarks.append(f"Left out {_table_name(grid)}: {result}.")
    if grids[1:]:
        whole.measurements.sort(key=lambda each: each.section.start)
    errors = [pair for pair in zip(grids, results, strict=True) if isinstance(pair[1], InputError)]
    if errors and not whole.measurements:
        grid, error = max(errors, key=lambda pair: _likelihood_of_times(pair[0]))
        raise InputError(f"in {_table_name(grid)}: {error}" if grids[1:] else str(error))
    return whole


def _table_name(grid: Grid) -> str:
    section = grid.rows[0].section
    title = f" ({listing([plain_title(section.titles[-1])])})" if section.titles else ""
    return f"the table at line {section.start}{title}"


def _likelihood_of_times(grid: Grid) -> tuple[bool, int]:
    """Of several tables that were refused, the likeliest to hold times is the one to ask about."""
    titles = map(ColumnTitle, grid.names)
    return any(each.unit or each.means_time for each in titles), len(grid.rows)


def _attempt(grid: Grid, options: ReadOptions) -> Reading | InputError:
    try:
        return _read_grid(replace(grid), options)
    except InputError as error:
        return error


_Entry = tuple[int, InputColumn, Number | None, float, Unit]  # row, column, size, value and unit


def _read_grid(grid: Grid, options: ReadOptions) -> Reading:
    options = replace(options, time_columns=take_lists(grid, options.time_columns))
    reading = Reading("table", remarks=list(grid.remarks))
    grid.check(reading)
    _filter(grid, options.where)
    if grid.names[0] == "case" and set(grid.names) >= _OUR_EXPORT:
        grid.drop({"process", "batch", "marks"})  # how it was timed, not what
        options = replace(options, work=options.work or ("work" if "work" in grid.names else None))
    layout = lay_out(grid, options)
    cells = Cells(grid, layout, options)
    reading.work = options.work
    if entries := _entries(grid, layout, cells, reading):
        times = {row: value * unit.scale for row, _, _, value, unit in entries}
        sections = (grid.rows[row].section[:-1] for row in times)  # less its block
        labels = label_columns(layout, times, sections, reading)
        unit = _work_unit(entries, layout, cells, options)
        reading.measurements = _measurements(grid, entries, layout, labels, cells, options, unit)
        _describe(layout, labels, list(times), reading)
        if grid.unit and not options.unit and not all(each.kind for each in layout.values):
            reading.remarks.append(
                f"Times are in {grid.unit.text}, as the text beside the table says."
            )
        if (size := cells.size_unit) and layout.size and size.scale != 1:
            one = f"{size.scale:,.0f}{' bytes' * (size.unit == 'B')}"
            reading.remarks.append(f"1 under {layout.size.header.text} is read as {one}.")
        elif size and size.unit == PARAMETER:
            reading.remarks.append(
                "Sizes are numbers of parameters: 7B is 7 billion, and 1M a million."
            )
    return reading


def _filter(grid: Grid, where: tuple[str, ...]) -> None:
    for name, values in conditions(where, grid.names).items():
        cells = grid.column(name)
        matching = {cell for cell in set(cells) if any(stands_for(value, cell) for value in values)}
        if not matching:
            raise InputError(f"--where {name}={listing(values)}: there is only {listing(cells, 8)}")
        grid.rows = [row for row, cell in zip(grid.rows, cells, strict=True) if cell in matching]


def _entries(grid: Grid, layout: Layout, cells: Cells, reading: Reading) -> list[_Entry]:
    entries: list[_Entry] = []
    left_out: dict[str, dict[int, str]] = defaultdict(dict)  # by reason: each line's cell
    short, sized = set(grid.short), layout.size
    sizes = cells.sizes(sized) if sized else [None] * len(grid.rows)
    columns = [
        zip(count(), repeat(column), sizes, values, cells.units(column, values))
        for column in layout.values
        for values in [_unless_short(cells.values(column), grid)]
    ]
    for row, column, size, value, unit in chain.from_iterable(zip(*columns, strict=True)):
        if value and unit and value > 0 and (size is not None or not sized):
            entries.append((row, column, size, value, unit))
        elif (line := grid.rows[row].line) in short:
            continue
        elif value is not None and unit is None and layout.units:
            left_out["whose unit is no time"][line] = layout.units.cells[row]
        elif sized and size is None:
            left_out[f"whose {sized.header.text} is no size"][line] = sized.cells[row]
        else:
            left_out[f"with no time in {column.header.text}"][line] = column.cells[row]
    for reason, lines in left_out.items():
        found = listing(cell or "empty" for cell in lines.values())
        reading.remarks.append(
            f"Left out {counted(len(lines), 'row')} {reason} ({found}), at line {listing(lines)}."
        )
    unsized = (row for row, size in enumerate(sizes) if size is None)
    words = {sized.cells[row] for row in unsized} if sized and None in sizes else ()
    if sum(not is_number(cell) for cell in words) > _FOOTERS:
        reading.remarks.append(
            "Rows whose sizes are names are read, as one point each, if --where selects only them."
        )
    times = [entry for entry in entries if not entry[-1].work]
    if times and len(times) < len(entries):
        rates = counted(len(entries) - len(times), "rate")
        reading.remarks.append(f"Left out {rates}, since there are times. --where chooses rows.")
    return times or entries


def _unless_short(values: list[float | None], grid: Grid) -> list[float | None]:
    """A row that ends early may have lost its unit, which is no reason to ask for one."""
    short = set(grid.short)
    pairs = zip(grid.rows, values, strict=True)
    return [None if row.line in short else each for row, each in pairs] if short else values


def _work_unit(
    entries: list[_Entry], layout: Layout, cells: Cells, options: ReadOptions
) -> str | None:
    size, counted_in = layout.size, cells.size_unit.unit if cells.size_unit else None
    counts = {entry[-1].work for entry in entries}
    if counts == {None}:
        return counted_in
    rate = entries[0][-1]
    if len(counts) > 1:
        raise InputError("its rates count different things: choose with --time-column or --where")
    if size is None:
        raise InputError(f"rates in {rate.text} give no time without a size: use --size-column")
    if not options.work and not (counted_in == rate.work == "B"):
        name = size.header.text if size.header.text.isidentifier() else "size"
        raise InputError(
            f"its values are rates in {rate.text}: say how much work ({rate.work}) a size stands "
            f"for with --work, such as --work '8*{name}'"
        )
    return rate.work


def _measurements(
    grid: Grid,
    entries: list[_Entry],
    layout: Layout,
    labels: list[InputColumn],
    cells: Cells,
    options: ReadOptions,
    work_unit: str | None,
) -> list[Measurement]:
    words = [each for each in layout.others if not each.is_numeric]
    wide = (
        len({each.header.subject if each.header.is_repeat else each for each in layout.values}) > 1
    )
    named = next((each for each in words if each.header.means_case), None)
    first = None if wide else next((each for each in labels if each in words), None)
    case_column = named or first
    counters = [each for each in layout.others if each.is_numeric and options.work]
    counters += [layout.size] if layout.size and options.work else []
    axis = cells.size_unit.name if cells.size_unit else None
    values = {each: _label_values(each) for each in labels}
    titles = {each: _title(each, layout) for each in layout.values}
    unnamed = not (wide or case_column)

    def series_of(row: int, column: InputColumn) -> tuple[str, Params]:
        own = (each for each in labels if each is not case_column)
        params: Params = {each.header.text: values[each][each.cells[row]] for each in own}
        params |= {"column": titles[column]} if wide and case_column else {}
        return case_column.cells[row] or "unnamed" if case_column else titles[column], params

    # For each row, the first of its section that has the same labels.
    told = (each.cells for each in (*labels, case_column) if each)
    sections, firsts = [row.section for row in grid.rows], dict[object, int]()
    alike = list(map(firsts.setdefault, zip(sections, *told, strict=True), count()))
    series = {
        column: {row: series_of(row, column) for row in firsts.values()} for column in layout.values
    }
    rounds = layout.repetition.cells if layout.repetition else None
    none: dict[str, Any] = {}
    visits: dict[object, Measurement] = {}
    block, previous = 0, None
    for row, column, size, value, unit in entries:
        # Rows of one point that follow one another were taken together, unless a column says not.
        if rounds is None and (point := (alike[row], size)) != previous:
            block, previous = block + 1, point
        round_ = rounds[row] if rounds else None
        key = (alike[row], size, column, round_ if rounds else block)
        seconds = 1 / (value * unit.scale) if unit.work else value * unit.scale
        if visit := visits.get(key):
            visit.seconds.append(seconds)
            visit.rows += 1
            continue
        case, params = series[column][alike[row]]
        visit = visits[key] = Measurement(case, params, [seconds], none, none)
        visit.section, visit.round, visit.unnamed = sections[row], round_, unnamed
        visit.size, visit.axis, visit.unit = size, axis, work_unit
        visit.per_work = unit.work is not None
        if counters:
            known = {each.header.text: cells.counter(each, row) for each in counters}
            visit.counters = {name: n for name, n in known.items() if n is not None}
    return list(visits.values())


def _label_values(column: InputColumn) -> dict[str, Value]:
    words = list(dict.fromkeys(column.cells))
    if not column.is_numeric:
        return {word: word for word in words}
    return read_settings({"": filter(None, words)})[""] | {"": ""}


def _title(column: InputColumn, layout: Layout) -> str:
    """A series' name from its column's. A lone column of times is "time" however it is spelt."""
    header = column.header
    if len(layout.values) == 1 and (header.subject in ((), ("t",)) or header.text.isdecimal()):
        return "time"
    if header.is_repeat:
        return " ".join(header.subject) or "time"
    if sum(each.header.subject == header.subject for each in layout.values) > 1:
        return header.text
    without_statistic = re.sub(rf"(?i)[\s_.-]+{header.statistic}$", "", header.name)
    return without_statistic or "time"


def _describe(layout: Layout, labels: list[InputColumn], rows: list[int], reading: Reading) -> None:
    unused = []
    for column in layout.others:
        if column in labels:
            continue
        values = set(map(column.cells.__getitem__, rows))
        if len(values) == 1 and len(rows) > 1 and not column.is_result:
            reading.facts[column.header.text] = values.pop()
        elif not column.header.means_case:
            unused.append(column.header.text)
    size = f"the size from {layout.size.header.text} and " if layout.size else ""
    times = listing((each.header.text for each in layout.values), 8)
    reading.remarks.insert(
        0,
        f"Read {size}times from {times}{'' if size else ', with no column of sizes'}"
        + (f"; not used: {listing(unused, 8)}." if unused else "."),
    )
