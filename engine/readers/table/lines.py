"""From a text's lines to cells: which delimiter it has, and what stands between them."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from operator import itemgetter

from ...errors import InputError
from ...units import format_bytes
from .notation import BY_VALUE, DIGITS_ALIKE, is_number

MAX_ROWS = 250_000
MAX_CELLS = 2_500_000
MAX_COLUMNS = 500
LONGEST_LINE = 1 << 18
TOO_MANY_LINES = f"it has more than {MAX_ROWS:,} lines, the limit for a table"
_TOO_MANY_CELLS = f"it has more than {MAX_CELLS:,} cells, the limit for a table"
MOST_SHAPES = 20_000  # of lines, that are remembered
SAMPLE = 500  # rows that decide the layout
SPACE, GAP = " ", "  "  # stand for any white space, and for two spaces or more
STRAY_QUOTE = "a stray quote"
HEADING = re.compile(r"\s*(\*\*[^*]+\*\*|[=-]{2,}.*[=-]{2}|\[[^]]*\]|.*:)[\s,;]*")
_DELIMITERS = "\t;|,"  # by preference: a decimal comma can pass for a delimiter, never the reverse
_RULE = re.compile(r"[-=:+|\s\u2500-\u257f]*")  # a line drawn across a Markdown or text table
_RULER = re.compile(r" *(?:[-=]{2,} +)+[-=]{2,} *")  # a run of dashes under each column's name
_UNIT = r"(?:[nuµμm]?s(?:/op|/it|/iter)?|secs?|mins?|h|[KMGT]i?B(?:/s)?)(?!\S)"
_ALIGNED_CELL = re.compile(
    rf"\d\S*+(?: (?:{_UNIT}|(?:±|\+/-|=) ?\d\S*|[(\[]\S+))*|\S+(?: (?:[(\[]\S+|[nuµμm]?s)(?!\S))?"
)


@dataclass(eq=False, slots=True)
class RowShape:
    """What is the same in all rows that differ only in their digits."""

    filled: int
    numeric: set[int]  # the cells that are numbers
    cut: Callable[[str], Sequence[str]] | None = None  # gives the cells of such a line


@dataclass(slots=True)
class TextRow:
    line: int
    cells: list[str]
    shape: RowShape
    text: str
    after_gap: bool  # an empty line is above it
    underlined: bool

    @property
    def filled(self) -> int:
        return self.shape.filled

    @property
    def numeric(self) -> set[int]:
        return self.shape.numeric


def split_lines(lines: list[str]) -> tuple[str, list[TextRow]]:
    """The delimiter, and the rows that hold anything. There are none where no row has numbers."""
    lines = _cut_by_rulers(lines)
    sample = {each: _sample(lines, each) for each in (*_DELIMITERS, SPACE, GAP)}
    scores = {each: _numbers_found(sample[each]) for each in _DELIMITERS}
    delimiter = max(scores, key=lambda each: scores[each])
    # Commas group thousands, or mark decimals, in tables that are aligned too.
    by_commas = delimiter == "," and not _rows_under_a_header(sample[","])
    if (
        _numbers_found(sample[SPACE]) > (1 if by_commas else 2) * scores[delimiter]
        and not scores["\t"]
    ):
        delimiter = max((SPACE, GAP), key=lambda each: _rows_under_a_header(sample[each]))
    elif not scores[delimiter]:
        return delimiter, []
    rows: list[TextRow] = []
    widths: list[int] = []
    found = _rows(lines, delimiter)
    while some := list(islice(found, max(1, len(rows)))):  # in growing lots, so as to refuse early
        rows += some
        widths += [len(row.cells) for row in some]
        check_limits(widths)
    return delimiter, rows


def _sample(lines: list[str], delimiter: str) -> list[TextRow]:
    """The first rows, and fewer of them if they are very long."""
    rows, length = [], 0
    for row in islice(_rows(lines, delimiter), SAMPLE):
        rows.append(row)
        if (length := length + len(row.text)) > LONGEST_LINE:
            break
    return rows


def past_limits(data: bytes) -> str | None:
    """Why no table can be read from it, as far as that shows without decoding or parsing it."""
    ends = b"\n" if b"\n" in data[:LONGEST_LINE] else b"\r"
    lines, delimiters = 0, Counter[int]()
    for start in range(0, len(data), LONGEST_LINE):
        part = data[start : start + LONGEST_LINE]
        if (lines := lines + part.count(ends)) > MAX_ROWS:
            return TOO_MANY_LINES
        if len(part) == LONGEST_LINE and b"\n" not in part and b"\r" not in part:
            return f"it has a line of over {format_bytes(LONGEST_LINE)}, the limit for a table"
        delimiters.update({mark: part.count(mark) for mark in _DELIMITERS.encode()})
        if max(delimiters.values()) > 2 * MAX_CELLS:  # a cell may hold a comma of its own
            return _TOO_MANY_CELLS
    return None


def check_limits(widths: list[int]) -> None:
    if max(widths, default=0) > MAX_COLUMNS:
        raise InputError(f"it has more than {MAX_COLUMNS} columns, the limit for a table")
    if sum(widths) > MAX_CELLS:
        raise InputError(_TOO_MANY_CELLS)


def _cut_by_rulers(lines: list[str]) -> list[str]:
    """Puts tabs between columns that dashes mark out, since their cells may hold spaces."""
    lines = lines[:]
    drawn = [at for at, line in enumerate(lines) if "--" in line or "=" in line]
    for at in [at for at in drawn if at and _RULER.fullmatch(lines[at])]:
        starts = [run.start() for run in re.finditer(r"[-=]+", lines[at])][1:]
        below = at + 1 + (at + 1 < len(lines) and not lines[at + 1].strip())
        for index in (at - 1, *range(below, len(lines))):
            line = lines[index]
            if "\t" in line or "|" in line or (index > at and _RULE.fullmatch(line)):
                break
            # A cell may stick out to the left of its dashes.
            cuts = [
                line.rfind(" ", 0, start + 1) if start < len(line) else start for start in starts
            ]
            if all(a < b for a, b in pairwise([0, *cuts])):
                lines[index] = "\t".join(line[a:b] for a, b in pairwise([0, *cuts, len(line)]))
    return lines


def _rows(lines: list[str], delimiter: str) -> Iterator[TextRow]:
    """A long table has few shapes of line. Each is taken apart once, and the rest cut alike."""
    shapes: dict[bytes, RowShape] = {}
    gap, at, count = False, 0, len(lines)
    while at < count:
        text, line = lines[at], at + 1
        shape = shapes.get(key := text.encode().translate(DIGITS_ALIKE))
        if shape and shape.cut:
            cells, at = [*shape.cut(text)], line
        else:
            cells, at = _split(lines, at, delimiter) if text else ([], line)
            cells = [cell.strip().strip("'*`").strip() for cell in cells]
            if all(map(_RULE.fullmatch, cells)):
                gap = gap or not any(cells)
                continue
            if shape is None or at > line:
                numeric = {index for index, cell in enumerate(cells) if is_number(cell)}
                shape = RowShape(sum(map(bool, cells)), numeric)
                if at == line and len(shapes) < MOST_SHAPES and not BY_VALUE.search(text):
                    shape.cut, shapes[key] = _cutter(text, cells), shape
        underlined = line < count and "--" in lines[line] and bool(_RULE.fullmatch(lines[line]))
        yield TextRow(line, cells, shape, text, gap, underlined)
        gap = False


def _cutter(text: str, cells: list[str]) -> Callable[[str], Sequence[str]] | None:
    """None unless there are several cells, and they stand in the line just as they are."""
    places, end = [], 0
    for cell in cells:
        if (start := text.find(cell, end)) < 0:
            return None
        places.append(slice(start, end := start + len(cell)))
    return itemgetter(*places) if places[1:] else None


def _split(lines: list[str], at: int, delimiter: str) -> tuple[list[str], int]:
    """The cells of the row that starts at that line, and where the next one starts."""
    line = lines[at]
    if delimiter in (SPACE, GAP):
        line = re.sub(r"^(\d\S*):(?= +\d)", r"\1 ", line.lstrip("# ").rstrip())  # 100: 2 ms
        return _ALIGNED_CELL.findall(line) if delimiter == SPACE else _by_gaps(line), at + 1
    if delimiter == "|":  # nothing is quoted there, and a bar within a cell is escaped
        cells = re.split(r"(?<!\\)[|│┃║]", line)
        return [" ".join(cell.replace("\\|", "|").split()).strip('"') for cell in cells], at + 1
    texts = (f"{lines[each]}\n" for each in range(at, len(lines)))
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    try:
        cells = next(reader, [])
    except csv.Error:  # a quote that is never closed
        cells = [line]
    end = at + max(reader.line_num, 1)
    # A cell may hold a line break, but one that holds whole rows has swallowed them.
    if end > at + 1 and any(cell.count("\n") > 1 and cell.count(delimiter) > 1 for cell in cells):
        return [f"{STRAY_QUOTE}, to line {end}"], end
    return [" ".join(cell.split()) for cell in cells], end


def _by_gaps(line: str) -> list[str]:
    cells: list[str] = []
    for cell in re.split(r"\s{2,}|\t", line):
        parts = _ALIGNED_CELL.findall(cell)
        cells += parts if all(map(is_number, parts)) else [cell]
    return cells


def _numbers_found(rows: Iterable[TextRow]) -> int:
    """How many cells are numbers under a delimiter, in rows of the usual width."""
    by_width: Counter[int] = Counter()
    for row in rows:
        if row.filled > 1:
            by_width[len(row.cells)] += len(row.numeric)
    return max(by_width.values(), default=0)


def _rows_under_a_header(rows: list[TextRow]) -> int:
    """How many rows with numbers stand under a row of as many words."""
    count, width = 0, 0
    for row in rows:
        if not row.numeric and row.filled > 1 and not HEADING.fullmatch(row.text):
            width = len(row.cells)
        elif row.numeric:
            count += len(row.cells) == width
    return count
