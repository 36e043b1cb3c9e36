"""Blocks as plain text of a given width."""

import math
from collections.abc import Iterator, Sequence
from functools import cache

from rich import table as rich_table
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.text import Text

from ..document.blocks import Alert, Block, Document, Group, Paragraph, SourceLine, Table, Verbatim
from ..document.layout import GAP, cell_lines, column_widths, cut, fit_width, split_columns, wrap
from ..text import to_ascii
from . import LOG_WIDTH

INDENT = "  "
LABEL_WIDTH = len("Caution: ")
SHORTEST_SOURCE = 30  # cells; with less room, what is said of a line goes below it


def as_text(document: Document, width: int = LOG_WIDTH, ascii: bool = False) -> str:
    return Layout(width, ascii).text(list(_ungrouped(document)))


def _ungrouped(document: Document) -> Iterator[Block]:
    for block in document:
        yield from _ungrouped(block.blocks) if isinstance(block, Group) else [block]


def _run(block: Block) -> str | None:
    """Neighbours that are of the same run have no blank line between them."""
    if isinstance(block, Paragraph):
        return {"title": "note", "text": block.id}.get(block.role, block.role)
    return "summaries" if isinstance(block, Alert) and not block.paragraphs else None


class Layout:
    """Some characters become several in ASCII, so text is converted before it is measured."""

    def __init__(self, width: int, ascii: bool, longest: int | None = None) -> None:
        self._width, self._longest = width, longest
        self._spell = to_ascii if ascii else str
        self._mark = self._spell("…")
        self._cached = cache(self._block)  # the short report measures the same blocks many times

    def text(self, blocks: Sequence[Block]) -> str:
        return "\n".join(self._lines(blocks)) + "\n"

    def height(self, blocks: Sequence[Block]) -> int:
        """A line to be copied is never wrapped here, but the terminal wraps it."""
        return sum(math.ceil(cell_len(line) / self._width) or 1 for line in self._lines(blocks))

    def _lines(self, blocks: Sequence[Block]) -> Iterator[str]:
        for at, block in enumerate(blocks):
            if at and (_run(block) is None or _run(block) != _run(blocks[at - 1])):
                yield ""
            yield from self._cached(block)

    def _block(self, block: Block) -> list[str]:
        room = self._width - len(INDENT)
        match block:
            case Paragraph(role="answer"):
                first, *rest = self._said(block.text, self._width - LABEL_WIDTH, "")
                label = (f"{block.label}:" if block.label else "").ljust(LABEL_WIDTH)
                return [label + first, *(" " * LABEL_WIDTH + line for line in rest)]
            case Paragraph():
                return self._paragraph(block, self._width)
            case Alert(paragraphs=()):
                return [
                    cut(self._spell(f"! {block.code}: {block.summary}"), self._width, self._mark)
                ]
            case Alert():
                title = f"! {block.code}"
                body = [line for one in block.paragraphs for line in self._paragraph(one, room)]
            case Table() | Verbatim():
                title = block.title
                if isinstance(block, Table):
                    body = self._rows(block, room)
                else:
                    body = list(map(self._spell, block.lines))
                body += [line for n in block.notes for line in wrap(self._spell(n.text), room, GAP)]
            case _:
                return []  # a chart
        heading = wrap(self._spell(title), self._width, INDENT)
        return [*heading, *((INDENT + line).rstrip() for line in body)]

    def _paragraph(self, one: Paragraph, width: int) -> list[str]:
        return self._said(f"{one.label}: {one.text}" if one.label else one.text, width, INDENT)

    def _said(self, text: str | SourceLine, width: int, indent: str) -> list[str]:
        if isinstance(text, SourceLine) and text.source:
            lines = self._source(text, width)
        else:
            lines = wrap(self._spell(str(text)), width, indent)
        if self._longest is None or len(lines) <= self._longest:
            return lines
        *kept, last = lines[: self._longest]
        return [*kept, cut(last + " " * width, width, self._mark)]

    def _source(self, line: SourceLine, width: int) -> list[str]:
        place, source, said = map(self._spell, (line.place, line.source, line.said))
        room = width - cell_len(f"{place}      {said}")
        if not said:
            return [cut(f"{place}   {source}", width, self._mark)]
        if room >= min(cell_len(source), SHORTEST_SOURCE):
            return [f"{place}   {cut(source, room, self._mark)}   {said}"]
        below = (INDENT + each for each in wrap(said, width - len(INDENT)))
        return [cut(f"{place}   {source}", width, self._mark), *below]

    def _rows(self, table: Table, width: int) -> list[str]:
        if not table.rows:
            return []
        table = fit_width(table.with_text(self._spell), width)
        grids = (self._grid(part, width) for part in split_columns(table, width))
        return [line for grid in grids for line in ("", *grid)][1:]

    def _grid(self, table: Table, width: int) -> list[str]:
        widths = [max(each, 1) for each in column_widths(table, width)]
        titled = any(column.title for column in table.columns)
        grid = rich_table.Table(box=None, padding=(0, 1), pad_edge=False, show_header=titled)
        for column, cells in zip(table.columns, widths, strict=True):
            justify: JustifyMethod = "right" if column.numeric else "left"
            grid.add_column(Text(column.title), width=cells, justify=justify, overflow="fold")
        for row in table.rows:
            texts = [
                cut(str(cell), cells, self._mark) if column.code else str(cell)
                for cell, column, cells in zip(row.cells, table.columns, widths, strict=True)
            ]
            texts[0] = "\n".join(cell_lines(texts[0], widths[0], first_column=True))
            grid.add_row(*map(Text, texts))
        console = Console(width=sum(widths) + len(GAP) * len(widths), force_jupyter=False)
        lines = console.render_lines(grid, pad=False)
        return ["".join(segment.text for segment in line) for line in lines]
