"""The blocks of a document. The dashboard and the report formats only lay them out.

A block's `id` says what kind of thing it shows, such as "fits" or "budget". Code chooses blocks by
it, never by a title. Several blocks may share one. Text in a block holds no markup and no control
characters.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from ...engine.analysis.finding import SERIOUS
from ...engine.session.spec import Number
from ..text import clean
from .cells import Cell, is_empty

if TYPE_CHECKING:  # it brings NumPy, which the picker and `list` do without
    from ...engine.analysis.plots import PlotData, PlotPoint

Tone = Literal["plain", "good", "warning", "bad"]


@dataclass(frozen=True)
class Column:
    title: str
    numeric: bool = False  # aligned right, and never wrapped
    priority: int = 0  # where width is short, columns go from the highest number down; 0 stays
    sparse: bool = False  # left out when no row has a value
    code: bool = False  # cut where it does not fit, since wrapped code cannot be read
    ranks: bool = False  # a table that is cut short keeps the rows with the largest figures here
    drawn: bool = False  # the rows' bars in characters: left out where real bars can be drawn


def number(title: str, priority: int = 0, sparse: bool = False, ranks: bool = False) -> Column:
    return Column(title, numeric=True, priority=priority, sparse=sparse, ranks=ranks)


@dataclass(frozen=True)
class Row:
    cells: tuple[Cell, ...]
    series: int | None = None  # the one that it is about, as an index into Report.series
    # A total or a remainder gives the items their meaning. A memo is outside their sum. A detail
    # belongs under the row above it, so that its table cannot be sorted.
    role: Literal["item", "total", "remainder", "memo", "detail"] = "item"
    tone: Tone = "plain"
    bar: tuple[float, ...] = ()  # the lengths of its parts, in any unit that the rows share


@dataclass(frozen=True)
class Note:
    text: str
    rows: tuple[int, ...] = ()  # those that it is about; none if it is about the whole table

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Table:
    """Without rows, it is a title over its notes. With neither, it is false."""

    id: str
    title: str
    columns: tuple[Column, ...] = ()
    rows: tuple[Row, ...] = ()
    notes: tuple[Note, ...] = ()
    bar_parts: tuple[str, ...] = ()  # their names, where the rows' bars have several

    def __bool__(self) -> bool:
        return bool(self.rows or self.notes)

    @property
    def series(self) -> tuple[int, ...]:
        """Of each row, in a table whose rows are about series."""
        return tuple(row.series for row in self.rows if row.series is not None)

    def with_columns(self, kept: Sequence[int]) -> Table:
        rows = (replace(row, cells=tuple(row.cells[at] for at in kept)) for row in self.rows)
        return replace(self, columns=tuple(self.columns[at] for at in kept), rows=tuple(rows))

    def with_text(self, convert: Callable[[str], str]) -> Table:
        """Converts the titles of its columns and the text of its cells."""

        def converted(cell: Cell) -> Cell:
            if isinstance(cell, str):
                return convert(cell)
            return replace(cell, text=convert(cell.text))

        columns = tuple(replace(one, title=convert(one.title)) for one in self.columns)
        rows = tuple(replace(row, cells=tuple(map(converted, row.cells))) for row in self.rows)
        return replace(self, columns=columns, rows=rows)


def make_table(
    id: str,
    title: str,
    columns: Sequence[Column] = (),
    rows: Iterable[Row | Sequence[Cell]] = (),
    notes: Iterable[Note | str] = (),
    bar_parts: tuple[str, ...] = (),
) -> Table:
    """Cleans all the text, and leaves out repeated notes and sparse columns that are empty."""
    given = [row if isinstance(row, Row) else Row(tuple(row)) for row in rows]
    kept = [
        at
        for at, column in enumerate(columns)
        if not (column.sparse and all(is_empty(row.cells[at]) for row in given))
    ]
    said = (note if isinstance(note, Note) else Note(note) for note in notes)
    return Table(
        id,
        clean(title),
        tuple(replace(columns[at], title=clean(columns[at].title)) for at in kept),
        tuple(replace(row, cells=tuple(_cleaned(row.cells[at]) for at in kept)) for row in given),
        tuple(dict.fromkeys(replace(note, text=clean(note.text)) for note in said)),
        bar_parts,
    )


def _cleaned(cell: Cell) -> Cell:
    if isinstance(cell, str):
        return clean(cell)
    return cell if cell.text.isprintable() else replace(cell, text=clean(cell.text))


@dataclass(frozen=True)
class SourceLine:
    """A line of the user's, and what is said of it. Its source is cut, and never wrapped."""

    place: str
    source: str
    said: str

    def __str__(self) -> str:
        return "   ".join(filter(None, (self.place, self.source, self.said)))


@dataclass(frozen=True)
class Paragraph:
    id: str
    text: str | SourceLine
    label: str = ""  # as in "Cost:" or "Next:", without the colon
    role: Literal["title", "answer", "text", "note", "item"] = "text"
    tone: Tone = "plain"


@dataclass(frozen=True)
class Verbatim:
    """Lines in fixed width that are never wrapped: a picture, or commands to be copied."""

    id: str
    title: str
    groups: tuple[tuple[str, ...], ...]  # of lines that belong together
    notes: tuple[Note, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.groups)

    @property
    def lines(self) -> list[str]:
        """With a blank one between groups."""
        return [line for group in self.groups for line in ("", *group)][1:]


@dataclass(frozen=True)
class Evidence:
    """One finding, and where to see it."""

    subject: str  # the series or relation; empty for the run as a whole
    message: str
    next_step: str
    series: int | None
    size: Number | None
    place: tuple[str, int] | None = None  # the file and line that it blames
    line: SourceLine | None = None  # that line's part in it, unless the message tells it

    @property
    def text(self) -> str:
        return f"{self.subject}: {self.message}" if self.subject else self.message


@dataclass(frozen=True)
class Alert:
    """The findings that have one code, but for those that a worse one explains."""

    code: str
    evidence: tuple[Evidence, ...]
    summary: str = ""  # a few words, for where there is room for one line
    paragraphs: tuple[Paragraph, ...] = ()  # as a report tells it, with repeats left out

    @property
    def id(self) -> str:
        return self.code

    @property
    def tone(self) -> Tone:
        return "bad" if self.code in SERIOUS else "warning"


@dataclass(frozen=True)
class Level:
    """A limit, drawn across a chart."""

    name: str
    value: float


@dataclass(frozen=True)
class Chart:
    """Points and curves of one quantity."""

    id: str
    title: str
    across: str  # the name of the horizontal axis
    plots: tuple[tuple[str, PlotData], ...]  # each with its name
    dashed: str = "device busy time"  # what the `device` points of the plots stand for
    level: Level | None = None
    roof: tuple[PlotPoint, ...] = ()  # with a roof, the values are FLOP/s


@dataclass(frozen=True)
class StackedChart:
    """Times, stacked over each span of the horizontal axis."""

    id: str
    title: str
    across: str
    parts: tuple[str, ...]
    columns: tuple[tuple[range, tuple[float, ...]], ...]  # a span, and the time of each part


@dataclass(frozen=True)
class Flame:
    """Seconds, by stacks of names with the outermost first."""

    id: str
    title: str
    stacks: tuple[tuple[tuple[str, ...], float], ...]

    def __bool__(self) -> bool:
        return bool(self.stacks)


Block = Table | Paragraph | Verbatim | Alert | Chart | StackedChart | Flame


@dataclass(frozen=True)
class Group:
    """Blocks under one title. Plain text has neither headings nor folds, and shows them alone."""

    id: str
    title: str
    blocks: tuple[Block | Group, ...]
    folded: bool = False  # shown only on a click


Document = Sequence[Block | Group]
