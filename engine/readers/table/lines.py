"""From a text's lines to cells: which delimiter it has, and what stands between them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise

from ...errors import InputError
from .notation import is_number

MAX_ROWS = 250_000
MAX_CELLS = 2_500_000  # about half a minute's reading
MAX_COLUMNS = 500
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


@dataclass
class TextRow:
    line: int
    cells: list[str]
    text: str = ""
    after_gap: bool = False  # an empty line is above it
    underlined: bool = False

    @cached_property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @cached_property
    def numeric(self) -> set[int]:
        return {index for index, cell in enumerate(self.cells) if is_number(cell)}


def split_lines(lines: list[str]) -> tuple[str, list[TextRow]]:
    """The delimiter, and the rows that hold anything. There are none where no row has numbers."""
    lines = _cut_by_rulers(lines)
    scores = {each: _numbers_found(islice(_rows(lines, each), SAMPLE)) for each in _DELIMITERS}
    delimiter = max(scores, key=lambda each: scores[each])
    aligned = {each: list(islice(_rows(lines, each), SAMPLE)) for each in (SPACE, GAP)}
    # Commas group thousands, or mark decimals, in tables that are aligned too.
    by_commas = delimiter == "," and not _rows_under_a_header(
        list(islice(_rows(lines, ","), SAMPLE))
    )
    if (
        _numbers_found(aligned[SPACE]) > (1 if by_commas else 2) * scores[delimiter]
        and not scores["\t"]
    ):
        delimiter = max(aligned, key=lambda each: _rows_under_a_header(aligned[each]))
    elif not scores[delimiter]:
        return delimiter, []
    rows = list(_rows(lines, delimiter))
    check_limits([len(row.cells) for row in rows])
    return delimiter, rows


def check_limits(widths: list[int]) -> None:
    if max(widths, default=0) > MAX_COLUMNS:
        raise InputError(f"it has more than {MAX_COLUMNS} columns, the limit for a table")
    if sum(widths) > MAX_CELLS:
        raise InputError(f"it has more than {MAX_CELLS:,} cells, the limit for a table")


def _cut_by_rulers(lines: list[str]) -> list[str]:
    """Puts tabs between columns that dashes mark out, since their cells may hold spaces."""
    lines = lines[:]
    for at in [at for at, line in enumerate(lines) if at and _RULER.fullmatch(line)]:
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
    gap = False
    for line, cells in _split(lines, delimiter):
        cells = [cell.strip().strip("'*`").strip() for cell in cells]
        if all(map(_RULE.fullmatch, cells)):
            gap = gap or not any(cells)
            continue
        below = lines[line] if line < len(lines) else ""
        underlined = "--" in below and bool(_RULE.fullmatch(below))
        yield TextRow(line, cells, lines[line - 1], gap, underlined)
        gap = False


def _split(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    if delimiter in (SPACE, GAP):
        for number, line in enumerate(lines, 1):
            line = re.sub(r"^(\d\S*):(?= +\d)", r"\1 ", line.lstrip("# ").rstrip())  # 100: 2 ms
            yield number, _ALIGNED_CELL.findall(line) if delimiter == SPACE else _by_gaps(line)
        return
    texts = (f"{line}\n" for line in lines)
    if delimiter == "|":  # nothing is quoted there, and a bar within a cell is escaped
        for number, line in enumerate(texts, 1):
            cells = re.split(r"(?<!\\)[|│┃║]", line)
            yield number, [" ".join(cell.replace("\\|", "|").split()).strip('"') for cell in cells]
        return
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    last = 0
    while last < len(lines):
        try:
            cells = next(reader, [])
        except csv.Error:  # a quote that is never closed
            cells = [lines[last]]
        # A cell may hold a line break, but one that holds whole rows has swallowed them.
        if any(cell.count("\n") > 1 and cell.count(delimiter) > 1 for cell in cells):
            yield last + 1, [f"{STRAY_QUOTE}, to line {reader.line_num}"]
            last = reader.line_num
            continue
        yield last + 1, [" ".join(cell.split()) for cell in cells]
        last = max(reader.line_num, last + 1)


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
