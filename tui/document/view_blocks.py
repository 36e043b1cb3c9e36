"""The blocks that only the dashboard has: those that offer a choice, or are drawn to its size."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from ...engine.run.watch.script import Terminal
from .blocks import Paragraph, Table, Tone, Verbatim

if TYPE_CHECKING:  # it imports the modules that make these blocks
    from .view_state import ViewState

Changes = Mapping[str, Any]  # new values for fields of the Selection
PictureId = Literal[
    "series",
    "runs",
    "plot",
    "turns",
    "steps",
    "timeline",
    "cost-bar",
    "findings",
    "heat-map",
    "tree",
    "memory-plot",
    "roofline",
    "gpu-history",
    "host-history",
    "node",
]


@dataclass(frozen=True)
class Choice:
    """What a pair of arrow keys steps through. The footer shows its name."""

    name: Literal["series", "row", "part", "finding", "GPU", "open", "size", "run", "similar"]
    options: Sequence[Changes]
    chosen: Changes


@dataclass(frozen=True)
class Span:
    """A stretch of a bar, whose ends are 0 and 1."""

    start: float
    end: float
    kind: Literal["part", "rest", "excess", "whole", "axis"] = "part"
    tone: Tone = "plain"
    series: int | None = None  # whose colour it has


@dataclass(frozen=True)
class Heading:
    """A title over the blocks that follow. A table has its own."""

    id: str
    title: str


@dataclass(frozen=True)
class Listing:
    """A table with a cursor, bars or a scroll bar of its own."""

    table: Table
    rows: Choice | None = None  # with an option for each row, and the cursor on the chosen one
    choices: tuple[Choice, ...] = ()  # any others
    bars: Sequence[Sequence[Span]] = ()  # for each row
    bars_title: str = ""
    scrolls: bool = False  # it takes only part of the view, however many rows it has

    @property
    def id(self) -> str:
        return self.table.id

    def __bool__(self) -> bool:
        return bool(self.table)


@dataclass(frozen=True)
class Picture:
    """A chart or the like. Its id says what the app draws of the state."""

    id: PictureId
    state: "ViewState"
    choices: tuple[Choice, ...] = ()


@dataclass(frozen=True)
class Output:
    """What the user's code has printed, or else the terminal on which a script prints."""

    lines: tuple[str, ...]
    terminal: Terminal | None = None
    typing: bool = False  # keys go to that terminal
    id: str = field(default="output", init=False)


ViewBlock = Table | Paragraph | Verbatim | Heading | Listing | Picture | Output


def with_tones(table: Table, tones: Iterable[Tone]) -> Table:
    """One for each row."""
    rows = (replace(row, tone=tone) for row, tone in zip(table.rows, tones, strict=True))
    return replace(table, rows=tuple(rows))
