"""What the OSU micro-benchmarks print."""

import re
from collections import Counter
from dataclasses import dataclass, field

from ..nouns import counted
from ..session.spec import Params
from . import ReadOptions
from .reading import Measurement, Reading, listing, time_column
from .source import Source

_TITLE = re.compile(r"^.{0,80}?# OSU (.{1,100}?)(?: Test)?(?: v([\d.]+))? *$", re.MULTILINE | re.I)
_COLUMN_GAP = re.compile(r"\s{2,}|\t|(?<=\))\s|(?<=^Size)\s", re.IGNORECASE)
_VALUE = re.compile(r"\d{1,20}\.\d{2,20}|\d{1,20}|Pass|Fail|nan|inf")
_MEASURED = re.compile(r"\(us\)|MB/s", re.IGNORECASE)  # in the name of a time or a bandwidth
_BYTES_PER_MB = 1e6
_BANDWIDTH = (
    "A bandwidth test's time is size ÷ bandwidth: the time per message with many in flight, which "
    "is not a latency."
)


@dataclass
class _Table:
    case: str
    params: Params = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)


def read(source: Source, options: ReadOptions) -> Reading | None:
    if "# OSU " not in source.text or not _TITLE.search(source.text):
        return None
    reading = Reading("OSU log", axis="size", unit="B")
    tables = _tables(source.text, reading)
    names = [(table.case, *table.params.values()) for table in tables]
    datatypes = {table.params.get("datatype") for table in tables} - {None}
    total, seen = Counter(names), Counter[object]()
    for name, table in zip(names, tables, strict=True):
        seen[name] += 1
        if not table.rows:
            reading.incomplete(f"{table.case} stops before its first row.", "Run it again.")
            continue
        params = table.params if len(datatypes) > 1 else {}
        if total[name] > 1:  # its settings are not printed, so they may differ
            params = params | {"run": seen[name]}
        reading.measurements += _measurements(table, params, options, reading)
    return reading


def _tables(text: str, reading: Reading) -> list[_Table]:
    tables: list[_Table] = []
    broken: list[int] = []
    prefix = ""  # what a launcher puts before each line
    for number, line in enumerate(text.split("\n"), 1):
        if title := _TITLE.match(line):
            prefix = line.partition("#")[0]
            tables.append(_Table(title[1]))
            reading.facts |= {"OSU": title[2]} if title[2] else {}
        line = line.removeprefix(prefix).strip()
        cells = line.split()
        if not tables or not cells:
            continue
        table = tables[-1]
        if line.startswith("# Datatype:"):
            if table.columns:
                tables.append(_Table(table.case))
            tables[-1].params = {"datatype": cells[-1].rstrip(".")}
        elif line.startswith("#") and _MEASURED.search(line):
            table.columns = _COLUMN_GAP.split(line.lstrip("# \t"))
        elif table.columns and re.fullmatch(r"[0-9.]+", cells[0]):
            # Every measured value has decimals, so one without them was cut short.
            measured = cells[_has_size(table) :]
            whole = len(cells) == len(table.columns) and measured and "." in measured[0]
            if whole and all(map(_VALUE.fullmatch, cells)):
                table.rows.append(cells)
            else:
                broken.append(number)
    if broken:
        message = f"Could not read {counted(len(broken), 'row')}, at line {listing(broken)}."
        reading.incomplete(message, "Run it again, with other output sent elsewhere.")
    return tables


def _has_size(table: _Table) -> bool:
    return table.columns[0].lower() == "size"


def _measurements(
    table: _Table, params: Params, options: ReadOptions, reading: Reading
) -> list[Measurement]:
    usable = [name for name in table.columns if _MEASURED.search(name)]
    # A non-blocking test's first column includes the computation that it overlaps.
    default = next((name for name in usable if name.startswith("Pure Comm")), usable[0])
    column = time_column(options, usable, default)
    if (is_rate := "mb/s" in column.lower()) and _BANDWIDTH not in reading.remarks:
        reading.remarks.append(_BANDWIDTH)
    measurements = []
    for row in table.rows:
        cell = row[table.columns.index(column)]
        value = float(cell) if cell[0].isdigit() else 0.0
        size: Params = {"size": int(row[0])} if _has_size(table) and row[0].isdigit() else {}
        seconds = value * 1e-6
        if is_rate and value:
            seconds = int(size.get("size", 0)) / (value * _BYTES_PER_MB)
        each = Measurement(table.case, params | size, [seconds])
        each.failure = ("wrong-result", "OSU's validation failed") if "Fail" in row else None
        measurements.append(each)
    return measurements
