"""The tables that `torch.utils.benchmark.Compare` prints."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..errors import InputError
from ..session.spec import Params
from . import ReadOptions
from .names import numbers_in
from .reading import Measurement, Reading, Section, listing
from .sections import printed_runs
from .source import Source
from .table.notation import parse_amount, parse_unit

_TITLE = re.compile(r"^[ \t]*\[-+ (.*?) ?-+\][ \t]*$", re.MULTILINE)
_THREADS = re.compile(r"\s*(\d{1,9}) threads: -*")
_UNIT = re.compile(r"\s*Times are in \w+ \((\w+)\)")
_OWN = re.compile(rf"{_THREADS.pattern}|{_UNIT.pattern}|.*[|\t]|\(! XX%\)")
_ENV = re.compile(r" {0,2}\((.+?)\) {2,}(?=\S)")  # only the first row of an environment names it
_WARNING = re.compile(r"\(! *\d+%\)")


class _Cell(NamedTuple):
    row: str
    column: str
    settings: Params
    seconds: float


def read(source: Source, options: ReadOptions) -> Reading | None:
    if " threads: " not in source.text or not _TITLE.search(source.text):
        return None
    reading = Reading("torch.utils.benchmark table", axis="")
    for section, title, lines in printed_runs(source.text, _TITLE, _OWN.match):
        cells = list(_cells(title[1], lines, options, reading))
        section = section._replace(titles=(*section.titles[-1:], title[1]))
        reading.measurements += _measurements(title[1] or "time", cells, section)
    return reading


def _cells(title: str, lines: list[str], options: ReadOptions, reading: Reading) -> Iterator[_Cell]:
    end = next((at for at, line in enumerate(lines) if _UNIT.match(line)), len(lines))
    stated = _UNIT.match(lines[end]) if end < len(lines) else None
    unit = parse_unit(stated[1] if stated else options.unit or "")
    if not unit:
        raise InputError(
            f'the table {listing([title])} lacks its last line, "Times are in ...": '
            "use --unit with s, ms, us or ns"
        )
    reading.takes_unit |= not stated
    columns: list[str] = []
    settings: Params = {}
    for line in lines[:end]:
        cells = [cell.strip() for cell in _WARNING.sub("", line).replace("\t", "|").split("|")]
        if threads := _THREADS.match(line):
            settings = {"threads": int(threads[1])}
        elif cells[1:] and not columns:
            columns = cells[1:]
        elif len(cells) > len(columns) > 0:
            row = "|".join(cells[: -len(columns)])  # a statement may hold a bar
            if env := _ENV.match(line):
                settings, row = settings | {"env": env[1]}, row.removeprefix(f"({env[1]})").strip()
            for column, cell in zip(columns, cells[-len(columns) :], strict=True):
                if found := parse_amount(cell):
                    value = found.by_mark.get(".", next(iter(found.by_mark.values())))
                    yield _Cell(row, column, settings, value * unit.scale)
        elif cells[1:]:
            reading.incomplete(
                f"A row of {listing([title])} is cut short.", "Copy the table again."
            )


def _measurements(title: str, cells: list[_Cell], section: Section) -> Iterator[Measurement]:
    """Sizes may label the rows or the columns. The other labels name the cases."""
    rows = _sizes([cell.row for cell in cells])
    columns = _sizes([cell.column for cell in cells])
    by_row = len(rows) >= len(columns)
    varying = {
        name for name in ("threads", "env") if len({cell.settings.get(name) for cell in cells}) > 1
    }
    for cell in cells:
        label, case = (cell.row, cell.column) if by_row else (cell.column, cell.row)
        params, axis = (rows if by_row else columns).get(
            label, ({"row": label} if label else {}, None)
        )
        if not case or (case == "None" and by_row):
            case = title if axis else str(params.get("row", title))
            params = params if axis else {}
        params = {name: cell.settings.get(name, "") for name in sorted(varying)} | params
        yield Measurement(case, params, [cell.seconds], section=section, axis=axis)


def _sizes(labels: list[str]) -> dict[str, tuple[Params, str | None]]:
    """For labels that differ only in their numbers: those that vary, and which is the size."""
    families: dict[str, dict[str, Params]] = defaultdict(dict)
    for label in dict.fromkeys(labels):
        template, numbers = numbers_in(label)
        families[template][label] = numbers
    found: dict[str, tuple[Params, str | None]] = {}
    for template, family in families.items():
        # Numbers that are always equal, as a square's sides are, count once.
        series = {
            tuple(own[name] for own in family.values()): name
            for name in reversed(next(iter(family.values())))
        }
        varying = {
            name: values for values, name in reversed(series.items()) if len(set(values)) > 1
        }
        sizes = [
            name for name, values in varying.items() if not any(isinstance(v, str) for v in values)
        ]
        if not sizes:
            continue
        axis = max(reversed(sizes), key=lambda name: len(set(varying[name])))
        shown = "size" if re.fullmatch(r"arg\d+", axis) and len(varying) == 1 else axis
        for label, numbers in family.items():
            params: Params = {"row": template} if len(families) > 1 else {}
            params |= {shown if name == axis else name: numbers[name] for name in varying}
            found[label] = params, shown
    return found
