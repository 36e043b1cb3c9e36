"""Finds every table of a file: in its text, its JSON records, or lines such as `n=10 time=2ms`.

Tables with the same columns are joined, and their rows keep their sections.
"""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

from ...errors import InputError
from ..reading import Section
from ..source import Document, Source
from .blocks import find_blocks
from .grid import JSON, Grid, GridRow, make_grids
from .lines import MAX_ROWS, SAMPLE, TOO_MANY_LINES, check_limits, split_lines
from .notation import ColumnTitle

# As East Asian keyboards type ASCII. NFKC would do this, but it also turns 10² into 102.
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_ABOUT_ALL_TABLES = re.compile(r"\b(all|times|timings|latencies|units?)\b", re.IGNORECASE)

_PAIR = re.compile(
    r"\b([^\W\d][\w/]*+(?: ?\(\w+\))?) ?[=:] *+"
    r"([^\s,;|=]++(?:,\d{3}[\d.]*)*(?: (?:[nuµμm]?s|min|[KMG]i?B)\b)?)"
)
_CONTAINERS = {list, dict}
_Records = list[tuple[Section, dict[str, Any]]]
_Lists = Iterator[tuple[tuple[str, ...], list[dict[str, Any]]]]


def find_grids(source: Source) -> list[Grid]:
    if source.documents:
        return _joined(_record_grids(source.documents))
    text = source.text
    if text.count("\n") > MAX_ROWS:
        raise InputError(TOO_MANY_LINES)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_FULL_WIDTH))
    lines = text.split("\n")
    some = lines[:: len(lines) // SAMPLE // 2 * 2 + 1]  # an odd step, since lines may alternate
    if _printed_records(some) and (printed := _printed_records(lines)):
        return _joined(_record_grids(printed))
    grids, used = _with_one_delimiter(lines)
    # The other lines may hold a table with another delimiter.
    if grids and sum(map(bool, lines)) > len(used):
        rest = ["" if number in used else line for number, line in enumerate(lines, 1)]
        numeric = re.search(r"\d", "".join(rest))
        grids += filter(_is_surely_timed, _with_one_delimiter(rest)[0] if numeric else [])
    grids.sort(key=lambda grid: grid.rows[0].line)
    if grids and grids[0].unit and _ABOUT_ALL_TABLES.search(grids[0].title):
        for grid in grids:
            grid.unit = grid.unit or grids[0].unit
    return _joined(grids)


def _with_one_delimiter(lines: list[str]) -> tuple[list[Grid], set[int]]:
    """The tables, and the lines of their headers and rows."""
    delimiter, rows = split_lines(lines)
    blocks = [block for block in find_blocks(rows, delimiter) if block.body]
    used = {row.line for block in blocks for row in block.body}
    used |= {block.sections[0].start for block in blocks}
    return [grid for block in blocks for grid in make_grids(block, delimiter)], used


def _is_surely_timed(grid: Grid) -> bool:
    timed = any(ColumnTitle(name).unit for name in grid.names)
    return timed and len(grid.rows) > 1 and not grid.problem and not grid.short


def _joined(grids: Iterable[Grid]) -> list[Grid]:
    joined: dict[object, Grid] = {}
    for grid in grids:
        key = (*map(str.casefold, grid.names), grid.delimiter, grid.unit and grid.unit.scale)
        first = joined.setdefault(key, grid)
        if first is not grid:
            first.rows += grid.rows
            first.short = sorted({*first.short, *grid.short})
            first.remarks = list(dict.fromkeys(first.remarks + grid.remarks))
            first.problem = first.problem or grid.problem
    return list(joined.values())


def _record_grids(documents: Sequence[Document]) -> list[Grid]:
    """A row's `line` is its record's number, unless each record is a document of its own."""
    lines: _Records = []
    starts: list[int] = []
    grids = []
    section = Section(documents[0].section.start)
    for value, own in documents:
        is_flat = type(value) is dict and _CONTAINERS.isdisjoint(map(type, value.values()))
        lists = [] if is_flat else list(_lists(value, own.titles))
        if lists and isinstance(value, dict) and len(documents) > 1 and _has_times([value]):
            lists = [each for each in lists if _has_times(each[1])]  # not a record's own details
        for at, (titles, items) in enumerate(lists):
            within = Section(own.start, titles, part=at, is_heading=True)
            grids.append(_grid([(within, item) for item in items], range(1, len(items) + 1)))
        if not lists and isinstance(value, dict):
            if own.titles:  # other text between the lines: a title, or a log's chatter
                heading = own.titles[-1]
                is_heading = section.is_heading if lines else _is_titled(documents)
                section = Section(section.start, (), heading, own.start, is_heading)
            lines.append((section, value))
            starts.append(own.start)
    if lines:
        grids.append(_grid(lines, starts))
    return [grid for grid in grids if grid.rows and grid.names]


def _is_titled(documents: Sequence[Document]) -> bool:
    """Whether the text between JSON lines is titles, which each stand above several records."""
    titled = [bool(each.section.titles) for each in documents]
    return not titled[-1] and not any(a and b for a, b in pairwise(titled))


def _printed_records(lines: list[str]) -> list[Document]:
    """Lines such as `n=1000 time=1.2ms`, if those are most of the lines with numbers."""
    documents: list[Document] = []
    above: list[str] = []
    for number, line in enumerate(lines, 1):
        pairs = dict(_PAIR.findall(line[:1000])) if "=" in line or ":" in line else {}
        if len(pairs) > 1 and not re.search(r"\d", _PAIR.sub("", line[:1000])):
            documents.append(Document(pairs, Section(number, tuple(above[-1:]))))
            above = []
        elif re.search(r"\w", line):
            above.append(line.strip())
    numeric = sum(any(map(str.isdecimal, line)) for line in lines) if documents else 0
    return documents if len(documents) > max(1, numeric / 2) else []


def _lists(value: Any, titles: tuple[str, ...]) -> _Lists:
    """Each list of records, with the keys that lead to it and the words that stand beside it."""
    if isinstance(value, list):
        records = [item for item in value if isinstance(item, dict)]
        nested = [each for item in records for each in _nested(item, titles) if _has_times(each[1])]
        yield from nested or ([(titles, records)] if records else [])
    elif isinstance(value, dict):
        yield from _nested(value, titles)
        columns = {key: each for key, each in value.items() if isinstance(each, list) and each}
        lengths = {len(each) for each in columns.values()}
        numeric = [key for key, each in columns.items() if is_amount(each[0])]
        sized = [key for key in numeric if not _is_timed(key)]
        if len(lengths) == 1 and sized and numeric[1:]:  # a list for each column
            rows = zip(*columns.values(), strict=True)
            yield titles, [dict(zip(columns, row, strict=True)) for row in rows]


def _nested(record: dict[str, Any], titles: tuple[str, ...]) -> _Lists:
    if _CONTAINERS.isdisjoint(map(type, record.values())):
        return
    shared = {key: each for key, each in record.items() if not isinstance(each, list | dict)}
    shared = {key: each for key, each in shared.items() if not _is_timed(key)}  # such as a total
    for key, each in record.items():
        if isinstance(each, dict):
            found = _nested(each, (*titles, key))
        else:
            found = _lists(each, (*titles, key))
        for path, items in found:
            yield path, [shared | item for item in items]


def _has_times(records: list[dict[str, Any]]) -> bool:
    return any(map(_is_timed, _flat(records[0])))


def is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300


@lru_cache(maxsize=1024)
def _is_timed(key: str) -> bool:
    title = ColumnTitle(key)
    return bool(title.unit or title.means_time or title.statistic)


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    if not prefix and dict not in map(type, record.values()):
        return record
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def _grid(records: _Records, lines: Sequence[int]) -> Grid:
    if len(records) > MAX_ROWS:
        raise InputError(f"it has more than {MAX_ROWS:,} records, the limit for a table")
    flat = [_flat(record) for _, record in records]
    names = list({key: None for each in flat for key, value in each.items() if value is not None})
    check_limits([len(names)] * len(flat))
    columns = ([_cell(record.get(name)) for record in flat] for name in names)
    sections = (section for section, _ in records)
    rows = map(GridRow, lines, map(list, zip(*columns, strict=True)), sections)
    return Grid(names, list(rows), JSON)


def _cell(value: Any) -> str:
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return repr(value)
    if isinstance(value, str):
        return unicodedata.normalize("NFC", " ".join(value.split()))
    return "" if value is None or type(value) is float else json.dumps(value, ensure_ascii=False)
