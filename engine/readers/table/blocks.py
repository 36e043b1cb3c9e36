"""Divides a text's rows into tables, and each table into its titles, its header and its body.

Within a body, it tells the rows from the subtitles, comments and notes between them.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from ..reading import MOST_TITLES, Section, number_or_text, title_lines
from .lines import GAP, HEADING, SAMPLE, SPACE, STRAY_QUOTE, RowShape, TextRow
from .notation import ColumnTitle, is_number, parse_amount, parse_unit

SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average|avg|median):?", re.IGNORECASE)
_COMMENT = re.compile(r"\s*(#(?![A-Z]+(/0)?[!?]|N/A)|//)")  # not a spreadsheet's #DIV/0!

_MISSING = re.compile(r"(?i)-+|n/?a|nan|none|null|oom|errors?|fail(ed)?|time(d )?out|skip(ped)?|\?")
_CAPTION = re.compile(r"[\s*_]*(Table|Tab\.|Figure|Fig\.) ?\d")
_SIZE_UNIT = re.compile(r"[(\[]?[kmg]i?b[)\]]?")


class _Shape(NamedTuple):
    """What a table's rows are usually like."""

    width: int
    numeric: list[int]  # the columns that hold numbers
    spaced: bool  # several spaces line up the columns


@dataclass
class Block:
    """One table. `above` ends with its header, if it has one."""

    above: list[TextRow]
    body: list[TextRow]
    has_header: bool = False
    across: bool = False  # its header holds the sizes
    titles: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)  # lines below it
    sections: list[Section] = field(default_factory=list)  # one for each row of the body


def find_blocks(rows: list[TextRow], delimiter: str) -> list[Block]:
    blocks: list[Block] = []
    pending: list[TextRow] = []  # since the last table
    starts = _header_rows(rows)
    for begin, end in pairwise(sorted({0, *starts, len(rows)})):
        segment = rows[begin:end]
        start = _first_data_row(segment)
        if start is None or not (begin in starts or end == len(rows) or _is_table(segment, start)):
            pending += segment
            continue
        block = _with_header(pending + segment[:start], segment[start:], delimiter)
        pending = _take_ending(block, more=end < len(rows))
        if block.body:
            blocks.append(block)
    if blocks:
        blocks[-1].notes += [row.text for row in pending]
    above = [
        [row.text.strip() for row in block.above[: len(block.above) - _header_height(block)]]
        for block in blocks
    ]
    headings: list[str] = []
    for block, own in zip(blocks, _with_captions(blocks, above), strict=True):
        block.titles, headings = _titles(own[-MOST_TITLES:], headings)
        _mark_sections(block, delimiter)
    return blocks


def _with_captions(blocks: list[Block], above: list[list[str]]) -> list[list[str]]:
    """Each table's titles, where lines such as "Table 1: fp32" stand below the tables."""
    below = [[*block.notes, *lines] for block, lines in zip(blocks, [*above[1:], []], strict=False)]
    captions = [[line for line in lines if _CAPTION.match(line)][:1] for lines in below]
    if not blocks or not all(captions) or any(map(_CAPTION.match, above[0])):
        return above
    return [
        [*(line for line in lines if not _CAPTION.match(line)), *caption]
        for lines, caption in zip(above, captions, strict=True)
    ]


def _is_size_row(row: TextRow) -> bool:
    first, *cells = [cell for cell in row.cells if cell] if row.cells[-1] == "" else row.cells
    sizes = [
        size for size in map(number_or_text, filter(is_number, cells)) if isinstance(size, int)
    ]
    return len(sizes) > 1 and not is_number(first) and all(a < b for a, b in pairwise(sizes))


def has_unit_row(above: list[TextRow]) -> bool:
    """Whether the last row holds only the units of the names above it."""
    last = [cell.lower() for cell in above[-1].cells if cell]
    units = {cell for cell in last if parse_unit(cell) or _SIZE_UNIT.fullmatch(cell)}
    if len(above) < 2 or above[-2].numeric or 2 * above[-2].filled <= len(last):
        return False
    if units <= {"min", "h"} and len(last) == len(above[-1].cells):
        return False
    names = [
        cell for cell in last if cell not in units and not re.match(r"[(\[]|(bytes|elem)", cell)
    ]
    return (
        bool(units)
        and max(map(len, last)) < 12
        and not any(ColumnTitle(n).looks_like_a_header for n in names)
    )


def _header_height(block: Block) -> int:
    return block.has_header + (block.has_header and not block.across and has_unit_row(block.above))


def _header_rows(rows: list[TextRow]) -> set[int]:
    """The rows at which a new table clearly starts."""
    first = _first_data_row(rows)
    if first is None:
        return set()
    headers = [row for row in rows[max(0, first - 3) : first] if _is_header(row, rows[first])]
    across = not headers and _is_size_row(rows[first])
    # `gpu,A100` over `threads,8` only looks like a header.
    sure = headers if all(row.numeric for row in rows[first : first + 2]) else []
    sure.sort(key=lambda row: not any(ColumnTitle(cell).looks_like_a_header for cell in row.cells))
    seen = set(map(_key, [rows[first]] if across else sure[:1]))
    starts, has_sizes = set(), across  # whether any header holds numbers
    for index, row in enumerate(rows[:-1]):
        if (row.shape.numeric and not (has_sizes or row.underlined)) or row.filled < 2:
            continue
        below = rows[index + 1]
        if row.numeric:
            corner = across and row.cells[0] == rows[first].cells[0] and row.cells[0] != ""
            is_start = (corner and _is_size_row(row)) or _key(row) in seen
            is_start |= row.underlined and row.after_gap and len(row.cells) == len(below.cells)
        else:
            known = _key(row) in seen and len(row.cells) >= len(below.cells) - 1
            is_start = known or (_is_header(row, below) and _stands_out(rows, index))
        if is_start:
            starts.add(index)
            seen.add(_key(row))
            has_sizes |= bool(row.numeric)
    return starts


def _key(row: TextRow) -> tuple[str, ...]:
    return tuple(cell.casefold() for cell in row.cells if cell)


def _is_header(row: TextRow, below: TextRow) -> bool:
    """It has a word above each number of the next row, and none says that a measurement failed."""
    if row.numeric or not below.numeric or len(row.cells) != len(below.cells) or row.filled < 2:
        return False
    over = [row.cells[index] for index in below.numeric]
    shared = any(a and a == b for a, b in zip(row.cells, below.cells, strict=True))
    return over.count("") < min(2, len(over)) and not (shared or any(map(_MISSING.fullmatch, over)))


def _stands_out(rows: list[TextRow], index: int) -> bool:
    """Whether a row of words looks like a new header, by its names or by what surrounds it."""
    row = rows[index]
    telling = any(ColumnTitle(cell).looks_like_a_header for cell in row.cells if cell)
    if _COMMENT.match(row.text) or not re.search(r"[,;|\t]|\S  +\S", row.text):
        # Words with single spaces between them may be a title, such as "large batch".
        return row.underlined or any(ColumnTitle(cell).unit for cell in row.cells[1:])
    titled = index > 0 and rows[index - 1].filled == 1 and not rows[index - 1].numeric
    return telling or row.underlined or ((row.after_gap or titled) and ", " not in row.text)


def _is_table(segment: list[TextRow], start: int) -> bool:
    """Whether rows with no clear header hold results, and not only settings such as `threads,8`."""
    body = segment[start:]
    amounts = filter(None, (parse_amount(cell) for row in body[:SAMPLE] for cell in row.cells))
    timed = sum(bool(parse_unit(each.suffix)) for each in amounts)
    return timed > 1 or sum(len(row.numeric) > 1 and _is_mostly_numbers(row) for row in body) > 1


def _is_mostly_numbers(row: TextRow) -> bool:
    return 2 * len(row.numeric) >= row.filled


def _first_data_row(rows: list[TextRow]) -> int | None:
    """The first row with numbers where most rows have them. A title's year is not enough."""
    rows = rows[:SAMPLE]
    width, usual, _ = _usual_shape(rows)
    commented = all(_COMMENT.match(row.text) for row in rows if row.numeric)
    data = [
        index
        for index, row in enumerate(rows)
        if row.filled > 1
        and len(row.cells) == width
        and not row.numeric.isdisjoint(usual)
        and (commented or not _is_marked(row))
    ]
    # A header has words over numbers, and so may stand below a title that looks like data.
    for count, index in enumerate(data[: (len(data) + 1) // 2]):
        above = rows[data[count - 1] + 1 if count else max(0, index - 3) : index]
        named = any(_names_numbers(row, rows[index].numeric & set(usual)) for row in above)
        if named and (not count or any(_is_header(row, rows[index]) for row in above)):
            return index
    return data[0] if data else None


def _names_numbers(row: TextRow, columns: set[int]) -> bool:
    cells = [row.cells[index] for index in sorted(columns) if index < len(row.cells)]
    words = [cell for cell in cells if cell and not is_number(cell)]
    return row.filled > 1 and bool(words) and not is_number(cells[0])


def _with_header(above: list[TextRow], body: list[TextRow], delimiter: str) -> Block:
    """The header is the row above the numbers that is most like one. Those after it are rows."""
    width = _usual_shape(body).width
    filled = max(row.filled for row in body[:SAMPLE] if len(row.cells) == width)
    aligned = delimiter in (SPACE, GAP)
    numbered = body[0].cells[0] in ("0", "1")  # pandas and R give their row numbers no name

    def likeness(index: int) -> tuple[bool, int, int, int]:
        row = above[index]
        spare = len(row.cells) - width
        fits = spare in (0, -numbered) if aligned else spare >= -1
        telling = sum(ColumnTitle(cell).looks_like_a_header for cell in row.cells if cell)
        return fits, min(row.filled, filled), bool(telling), index

    nearby = range(max(0, len(above) - MOST_TITLES), len(above))
    at = max(
        (index for index in nearby if 2 * above[index].filled > filled), key=likeness, default=None
    )
    if (at is None or not likeness(at)[0]) and _is_size_row(body[0]) and body[1:]:
        return Block([*above, body[0]], body[1:], has_header=True, across=True)
    if at is None or (aligned and not likeness(at)[0] and not likeness(at)[2]):
        return Block(above, body)
    at += at + 1 < len(above) and has_unit_row(above[: at + 2])
    return Block(above[: at + 1], above[at + 1 :] + body, has_header=True)


def _titles(own: list[str], headings: list[str]) -> tuple[tuple[str, ...], list[str]]:
    """A table's own lines after the Markdown headings above them, and the headings now open."""

    def level(line: str) -> int:
        return len(marks[1]) if (marks := re.match(r"(#+) ", line)) else 0

    highest = min(filter(None, map(level, own)), default=99)
    inherited = [line for line in headings if level(line) < highest]
    for line in filter(level, own):
        headings = [*(each for each in headings if level(each) < level(line)), line]
    own = [line for line in title_lines(own) if not line.startswith("sep=")]  # Excel's delimiter
    return (*inherited, *own) if own else (), headings


def _usual_shape(body: list[TextRow]) -> _Shape:
    rows = [row for row in body[:SAMPLE] if row.numeric and row.filled > 1]
    rows = [row for row in rows if not _is_marked(row)] or rows or body
    widths = Counter(len(row.cells) for row in reversed(rows))  # a tie goes to the later rows
    width = max(widths, key=lambda each: widths[each], default=0)
    rows = [row for row in rows if len(row.cells) == width]
    counts = Counter(index for row in rows for index in row.numeric)
    numeric = sorted(index for index, count in counts.items() if 2 * count > max(counts.values()))
    return _Shape(width, numeric, 2 * sum(map(_is_spaced, rows)) > len(rows))


def _is_spaced(row: TextRow) -> bool:
    return row.text.split() == " ".join(row.cells).split() and "  " in row.text.strip()


def _is_marked(row: TextRow) -> bool:
    """It is written as a comment or a heading."""
    return bool(_COMMENT.match(row.text) or (HEADING.fullmatch(row.text) and len(row.numeric) < 2))


def _is_text(row: TextRow, shape: _Shape, apart: bool) -> bool:
    """A title, a comment or prose. With `apart`, an empty line is above it."""
    width, numeric, spaced = shape
    first = next(filter(None, row.cells))
    if SUMMARY.fullmatch(first) or first.startswith(STRAY_QUOTE):
        return False
    if _is_marked(row):
        return True
    if spaced and not _is_spaced(row) and row.filled > 1 and not row.numeric >= set(numeric):
        return True
    if row.filled == 1:
        padded = len(row.cells) == width
        in_numbers = row.cells.index(first) in numeric
        return (apart or not row.numeric) and (
            apart or in_numbers or not padded or "**" in row.text
        )
    if len(row.cells) == width or not numeric:
        return False
    return apart or (numeric[0] not in row.numeric and len(row.numeric) < len(numeric))


def _take_ending(block: Block, more: bool) -> list[TextRow]:
    """Removes the lines after the last row. If `more` tables follow, they may be titles."""
    width, numeric, _ = shape = _usual_shape(block.body)
    end, apart = 0, False
    commented = all(_COMMENT.match(row.text) for row in block.body)
    usual: set[RowShape] = set()  # known to be rows, unless something sets them apart
    for index, row in enumerate(block.body):
        apart = apart or (row.after_gap and index > 0)
        if row.shape in usual and not apart:
            end = index + 1
            continue
        whole = len(row.cells) == width and row.numeric >= set(numeric)
        sized = bool(numeric) and numeric[0] in row.numeric
        summary = SUMMARY.fullmatch(next(filter(None, row.cells)))
        titles = more and not whole and not summary and (apart or not sized or row.filled == 1)
        if commented or not (titles or _is_text(row, shape, apart)):
            usual.update([] if apart else [row.shape])
            end, apart = index + 1, False
    block.body, ending = block.body[:end], block.body[end:]
    # Lines that touch the table and stand apart from what follows are notes on it.
    touching = next((index for index, row in enumerate(ending) if row.after_gap), 0)
    if any(_COMMENT.match(row.text) for row in ending[:touching]):
        touching = 0
    block.notes = [row.text for row in ending[:touching]]
    return ending[touching:]


def _mark_sections(block: Block, delimiter: str) -> None:
    """Removes the text from between the rows, and gives each row the subtitle that is above it."""
    _, numeric, _ = shape = _usual_shape(block.body)
    section = Section((block.above[-1] if block.has_header else block.body[0]).line, block.titles)
    commented = all(_COMMENT.match(row.text) for row in block.body)
    rows: list[TextRow] = []
    was_text = False
    usual: set[RowShape] = set()  # known to be plain rows, unless an empty line is above them
    for row in block.body:
        if row.shape in usual and not (row.after_gap or was_text):
            rows.append(row)
            block.sections.append(section)
            continue
        is_text = not commented and _is_text(
            row, shape, row.after_gap and not _has_size(row, numeric)
        )
        alone = len(row.cells) == 1 and row is not block.body[-1]  # 7B, or a size with no time
        is_text |= alone and (not rows or section.is_heading)
        set_off = row.after_gap or delimiter in (SPACE, GAP) or not rows or alone
        if is_text or not row.numeric or (set_off and not _has_size(row, numeric)):
            above = f"{section.subtitle} " if was_text and is_text else ""
            subtitle = (above + row.text.strip())[-200:]
            section = section._replace(subtitle=subtitle, part=row.line, is_heading=is_text)
        elif row.after_gap:
            section = section._replace(block=section.block + 1)
        was_text = is_text
        if not is_text:
            usual.update([row.shape] if _has_size(row, numeric) and not row.after_gap else [])
            rows.append(row)
            block.sections.append(section)
    if not block.has_header and block.titles and any(each.is_heading for each in block.sections):
        # With no header between them, the line above the first rows is a subtitle like the others.
        *titles, first = block.titles
        block.sections = [
            each._replace(
                titles=tuple(titles),
                subtitle=each.subtitle if each.part else first,
                is_heading=each.is_heading or not each.part,
            )
            for each in block.sections
        ]
    block.body = rows


def _has_size(row: TextRow, numeric: list[int]) -> bool:
    return row.filled > 1 and bool(numeric) and numeric[0] in row.numeric
