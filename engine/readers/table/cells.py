"""A table's sizes and times as numbers, with their units. An ambiguous cell is refused."""

import re
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from ...errors import InputError
from ...session.spec import Number
from ...units import COUNT_EXPONENTS, PARAMETER
from .. import ReadOptions
from ..reading import listing
from .columns import InputColumn, Layout
from .grid import Grid
from .notation import (
    CLOCK,
    MARKS,
    SHORT_CLOCK,
    ColumnTitle,
    Unit,
    WrittenAmount,
    evident_mark,
    parse_amount,
    parse_unit,
)

_BRACKETS = re.compile(r"\s*[(\[](?:in )?([^()\[\]]{1,40})[)\]]")
_LAST_WORD = re.compile(
    r"(?:^|[\s_/-]+(?:in[\s_]+)?|(?<=[a-z])(?=[KMGT]))([KMGT]i?B|[A-Z]?[a-z]+|[A-Z]+)$"
)
_BYTES = re.compile(
    r"(?:(?:([kmgt])i?)b|(k)ilobytes?|(m)egabytes?|(g)igabytes?|([kmgt]?)bytes?)", re.I
)
_PLAIN = re.compile(r"([0-9]+(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]{1,2})?)(?: ?[^\W\d]+(?:/\w+)?)?")
_WORDS = {"thousand": 1e3, "million": 1e6, "mio": 1e6, "billion": 1e9, "bn": 1e9, "trillion": 1e12}
_LARGEST_UNCLEAR = 64  # 4B to 64B may be parameters or bytes. A doubling beyond that is bytes


class SizeUnit(NamedTuple):
    name: str  # the column's, without the unit
    scale: float = 1.0  # of a cell with no suffix
    unit: str | None = None

    def multiple(self, found: WrittenAmount) -> float:
        """A suffix that is a unit of time, as in "30 s" of audio, leaves the number as it is."""
        if not found.suffix:
            return self.scale
        if self.unit == PARAMETER and found.suffix.upper() in COUNT_EXPONENTS:
            return 10.0 ** COUNT_EXPONENTS[found.suffix.upper()]
        return found.multiple or 1


def _size_unit(column: InputColumn, stated: str, rate_of_bytes: bool) -> SizeUnit:
    """`stated` is the column's name, or the name with a unit that --size-column gave."""
    header = column.header
    of_models = header.has_word("params", "parameters", "param", "parameter", "model", "weights")
    suffixes = {each.suffix.lower() for each in map(parse_amount, column.examples) if each}
    if any(_BYTES.fullmatch(suffix) for suffix in suffixes):
        return (_of_header(stated, False) or SizeUnit(header.text))._replace(unit="B")
    if (found := _of_header(stated, of_models)) and (found.unit or "b" not in suffixes):
        return found
    if header.unit:
        return SizeUnit(header.text, unit=header.unit.text)
    if header.has_word("bytes", "nbytes"):
        return SizeUnit(header.text, unit="B")
    if "b" not in suffixes:
        counted = of_models and suffixes != {""}
        return SizeUnit(header.text, unit=PARAMETER if counted else None)
    if rate_of_bytes or header.has_word("message", "msg", "buffer", "payload", "packet", "block"):
        return SizeUnit(header.text, unit="B")
    amounts = filter(None, map(parse_amount, set(column.cells)))
    values = [min(each.by_mark.values()) for each in amounts if each.suffix.lower() == "b"]
    doubling = all(value.is_integer() and int(value).bit_count() < 2 for value in values)
    if of_models or (not doubling and max(values) < 1000 and min(values) < 100):
        return SizeUnit(header.text, unit=PARAMETER)
    if not doubling or max(values) > _LARGEST_UNCLEAR or "k" in suffixes:
        return SizeUnit(header.text, unit="B")
    name = listing([header.text])
    raise InputError(
        f"is {max(values):g}B in {name} bytes or billions? "
        f"Use --size-column '{name} (bytes)' or --size-column '{name} (parameters)'"
    )


def _of_header(text: str, of_models: bool) -> SizeUnit | None:
    for match in (*_BRACKETS.finditer(text), *_LAST_WORD.finditer(text)):
        name = (text[: match.start()] + text[match.end() :]).strip()
        word, bracketed = match[1].strip(), match.re is _BRACKETS
        counted = PARAMETER if of_models or "param" in word.lower() else None
        if prefix := _BYTES.fullmatch(word):
            power = " kmgt".index("".join(prefix.groups(default="")).lower() or " ")
            return SizeUnit((name or "size") if power else text, 1024.0**power, "B")
        first = word.lower().partition(" ")[0]
        if scale := _WORDS.get(first.removesuffix("s")):
            return SizeUnit(name or "size", scale, counted)
        if first.upper() in COUNT_EXPONENTS and name and (bracketed or "param" in name.lower()):
            if counted:
                return SizeUnit(name, 10.0 ** COUNT_EXPONENTS[first.upper()], PARAMETER)
            if first == "b":  # in "batch (B)" it is a symbol
                return None if "batch" in name.lower() else SizeUnit(text, unit="B")
            if first != "t" and not re.search(r"(?i)dim|rows|cols|inner", name):
                return SizeUnit(name, 1024.0 ** " kmg".index(first))
        if bracketed and counted and word.lower().startswith("param"):
            return SizeUnit(name, unit=PARAMETER)
        factor = parse_amount(re.sub(r"^[x×*] ?|(?<=00)s$", "", word)) if bracketed else None
        if factor and not factor.suffix and max(factor.by_mark.values()) >= 100:
            return SizeUnit(name, max(factor.by_mark.values()), counted)
    return None


class Cells:
    def __init__(self, grid: Grid, layout: Layout, options: ReadOptions) -> None:
        if options.decimal not in (None, *MARKS):
            raise InputError(f"--decimal {listing([options.decimal])}: use . or ,")
        self._grid, self._layout = grid, layout
        self._given = parse_unit(options.unit) if options.unit else None
        if options.unit and not self._given:
            raise InputError(
                f"--unit {listing([options.unit])}: use s, ms, us or ns, min or h, "
                "or a rate such as GB/s, Gbit/s, TFLOP/s or tokens/s"
            )
        numeric = [
            each
            for each in (layout.size, *layout.values, *layout.others)
            if each and each.is_numeric
        ]
        own = {each: options.decimal or evident_mark(each.examples) for each in numeric}
        # Only sizes and times settle another column's mark, since 1.2 elsewhere may be a version.
        marks = {own.get(each) for each in (layout.size, *layout.values) if each} - {None}
        shared = marks.pop() if len(marks) == 1 else None
        self._marks = {each: mark or shared for each, mark in own.items()}
        self.size_unit = None
        if size := layout.size:
            units = [self._given, *(each.header.unit for each in layout.values)]
            stated = options.size_column or ""
            stated = stated if stated.endswith(")") else size.header.text
            self.size_unit = _size_unit(
                size, stated, any(each and each.work == "B" for each in units)
            )

    def sizes(self, column: InputColumn) -> list[Number | None]:
        return self._all(column, self._size, _whole)

    def values(self, column: InputColumn) -> list[float | None]:
        return self._all(column, self._value, float)

    def units(self, column: InputColumn, values: list[float | None]) -> list[Unit | None]:
        """Of the cells that have values."""
        alike, first = column.alike, dict[object, int]()
        if stated := self._layout.units:
            alike = list(map(first.setdefault, zip(alike, stated.cells, strict=True), count()))
        own = {row: row for row in set(alike) if values[row] is not None}
        if None in values:  # the first of a kind may be in a row that was cut short
            rows = reversed(range(len(values)))
            own = {alike[row]: row for row in rows if values[row] is not None}
        units = {alike[row]: self._unit(column, row) for row in sorted(own.values())}
        return list(map(units.get, alike))

    def _all(
        self,
        column: InputColumn,
        read: Callable[[InputColumn, int], float | None],
        convert: Callable[[float], float],
    ) -> list[float | None]:
        """Where a cell reads as the plain number that it starts with, so do all that are written
        like it. That spares nearly all the parsing of a long column."""
        ends = {}
        for first, last in dict(zip(column.alike, count())).items():
            read(column, first)  # so that an error names the first line that has it
            plain = _PLAIN.fullmatch(column.cells[last])
            number = float(plain[1].replace(",", ".")) if plain else 0.0
            ends[first] = plain.end(1) if plain and number and number == read(column, last) else 0
        if all(column.cells[row][end:] == "" and end for row, end in ends.items()):
            numbers = "\n".join(column.cells).replace(",", ".").split()
            return list(map(convert, map(float, numbers)))
        return [
            convert(float(cell[:end].replace(",", "."))) if end else read(column, row)
            for row, cell, end in zip(count(), column.cells, map(ends.get, column.alike))
        ]

    def _size(self, column: InputColumn, row: int) -> Number | None:
        found = parse_amount(column.cells[row])
        if found is None or self.size_unit is None:
            return None
        value = self._number(found, column, row) * self.size_unit.multiple(found)
        value = float(f"{value:.15g}") if value < 1e15 else value  # 1.1 × 1e9 is not quite whole
        return None if value < 0 else _whole(value)

    def counter(self, column: InputColumn, row: int) -> float | None:
        found = parse_amount(column.cells[row])
        value = found and found.by_mark.get(self._marks[column] or ".")
        return value * (found.multiple or 1) if found and value is not None else None

    def _value(self, column: InputColumn, row: int) -> float | None:
        found = parse_amount(column.cells[row])
        if found is None or (found.suffix not in ("", SHORT_CLOCK) and not _own_unit(found)):
            return None
        return self._number(found, column, row)

    def _unit(self, column: InputColumn, row: int) -> Unit | None:
        """The nearest statement wins: the cell, the row, --unit, the header.

        None is for a row that states a unit of something else, such as memory.
        """
        found = parse_amount(column.cells[row])
        if found and (own := _own_unit(found)):
            return own
        if found and found.suffix == SHORT_CLOCK:
            unit = self._given or column.header.unit
            if unit and unit.scale in (60, 3600):
                return unit
            raise InputError(
                f"line {self._grid.rows[row].line}: is {column.cells[row]} minutes and seconds, "
                "or hours and minutes? Use --unit min or --unit h"
            )
        if self._layout.units and (stated := self._layout.units.cells[row]):
            return parse_unit(stated)
        if unit := self._given or column.header.unit or self._grid.unit:
            return unit
        raise InputError(self._ask_for_unit())

    def _ask_for_unit(self) -> str:
        names = listing(each.header.text for each in self._layout.values)
        hint = ColumnTitle(self._grid.title).unit
        if all(each.header.statistic == "min" for each in self._layout.values):
            return (
                f"is min in {names} minutes or the minimum? Use --unit min for minutes, "
                "or --unit with the minimum's unit: s, ms, us or ns"
            )
        return (
            f"nothing says which unit {names} is in: use --unit with "
            + (f"{hint.text}, as the title suggests, or " if hint else "")
            + "s, ms, us, ns, min or h for times; for rates, --unit such as GB/s and --work"
        )

    def _number(self, found: WrittenAmount, column: InputColumn, row: int) -> float:
        if not found.is_ambiguous:
            return next(iter(found.by_mark.values()))
        cell = column.cells[row]
        mark = self._marks.get(column) or self._usual_mark(cell, column)
        if mark is None:
            low, high = sorted(found.by_mark.values())
            raise InputError(
                f"line {self._grid.rows[row].line}: is {cell} in {listing([column.header.text])} "
                f"{low:g} or {high:g}? Use --decimal . or --decimal ,"
            )
        return found.by_mark[mark]

    def _usual_mark(self, cell: str, column: InputColumn) -> str | None:
        """For 1,024 or 1.024 where no other cell settles it."""
        semicolons = self._grid.delimiter == ";"  # chosen where the comma is the decimal mark
        if column is self._layout.size:
            return None if "." in cell and semicolons else "."
        return "." if "." in cell else "," if semicolons else None


def _whole(value: float) -> Number:
    return int(value) if value.is_integer() else value


def _own_unit(found: WrittenAmount) -> Unit | None:
    """Among times, 2m is minutes."""
    return parse_unit({CLOCK: "s", "m": "min"}.get(found.suffix, found.suffix))
