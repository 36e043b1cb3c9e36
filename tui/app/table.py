"""A table block as a `DataTable` that fits its width, sorts, and keeps its place on updates."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.console import Console, ConsoleOptions
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.binding import Binding, BindingType
from textual.coordinate import Coordinate
from textual.events import Click
from textual.widgets import DataTable

from ..document.blocks import Column, Row, Table
from ..document.cells import value_of
from ..document.layout import GAP, cell_lines, column_widths, cut, fit_width, pad
from ..document.view_blocks import Changes, Listing, Span
from ..plot.palette import BOLD, FAINT, PLAIN, series_marker, series_style
from ..terminal.table import UnmeasuredTable
from .styled import BLANK, TONES, in_ascii, line, printable
from .widgets import Select

BAR_CELLS = (13, 61)  # the fewest and the most; odd, so that a bar has a middle
_MARKS = {"part": "█", "rest": "░", "excess": "−", "whole": "━", "axis": "│"}
_ROLES = {"total": BOLD, "memo": FAINT}
_NOT_REVERSED = Style(reverse=False)  # markers and bars keep their colour under the cursor


def can_be_sorted(table: Table) -> bool:
    return len(table.rows) > 1 and all(row.role != "detail" for row in table.rows)


def sorted_rows(table: Table, column: int, descending: bool) -> list[int]:
    """Indices of the rows. Totals, and rows with no value in a column of figures, come last."""
    cells = {at: row.cells[column] for at, row in enumerate(table.rows) if row.role == "item"}
    values = {at: value for at, cell in cells.items() if (value := value_of(cell)) is not None}
    if values:
        order = sorted(values, key=values.__getitem__, reverse=descending)
    else:
        order = sorted(cells, key=lambda at: _name_order(str(cells[at])), reverse=descending)
    return order + sorted(set(range(len(table.rows))) - set(order))


def _name_order(name: str) -> list[str]:
    """Puts `layer2` before `layer10`."""
    return [one.zfill(20) if one.isdigit() else one for one in re.split(r"(\d+)", name.casefold())]


def _wrapped(text: str, column: Column, width: int, first: bool) -> list[str]:
    return [cut(text, width, printable("…"))] if column.code else cell_lines(text, width, first)


def _bar(spans: Sequence[Span], width: int) -> Text:
    cells = [(" ", PLAIN)] * width
    for span in spans:
        style = TONES[span.tone] if span.series is None else series_style(span.series)
        if span.kind in ("rest", "excess", "axis") and span.tone == "plain":
            style = FAINT
        first = width // 2 if span.kind == "axis" else min(round(span.start * width), width - 1)
        count = 1 if span.kind == "axis" else round(span.end * width) - first
        marks = _MARKS[span.kind] * count or "▏" * (span.end > span.start)
        cells[first : first + len(marks)] = [(mark, style) for mark in marks]
    return Text("", _NOT_REVERSED) + line(*cells)


@dataclass(frozen=True)
class _Cell:
    """Lines that are already padded. `DataTable` renders these far faster than `Text`."""

    lines: Sequence[str]
    style: Style

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        for text in self.lines:
            yield from (Segment(text, self.style), Segment.line())


class ReportTable(UnmeasuredTable[_Cell | Text], inherit_bindings=False):
    """The arrow keys are left to the view, where they change the selection."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("o", "sort_next", show=False, tooltip="sort by the next column"),
        Binding("O", "sort_reverse", show=False, tooltip="reverse the order"),
        Binding("shift+left", "page_left", show=False, tooltip="scroll a table sideways"),
        Binding("shift+right", "page_right", show=False, tooltip="scroll a table sideways"),
    ]

    def __init__(self) -> None:
        super().__init__(cursor_type="row", cell_padding=0, cursor_foreground_priority="renderable")
        self._listing = Listing(Table("", ""))
        self._shown = self._listing.table  # without the columns that do not fit
        self._sort: tuple[int, bool] | None = None  # a column of those, and whether descending
        self._order: list[int] = []
        self._filled: object = None

    @property
    def options(self) -> list[Changes]:
        """What the rows stand for, from the top down."""
        options = self._listing.rows.options if self._listing.rows else ()
        return [options[at] for at in self._order] if self._filled and options else list(options)

    @property
    def cursor_rows(self) -> range:
        """The lines of the screen, from the table's top, that the view should keep in sight."""
        if self._listing.scrolls:
            return range(self.outer_size.height)
        above = self.header_height + sum(one.height for one in self.ordered_rows[: self.cursor_row])
        return range(above - 1, above + 1)

    def show(self, listing: Listing, most_rows: int) -> None:
        if listing.table.columns != self._listing.table.columns:
            self._sort = None
        self._listing = listing
        self.styles.max_height = most_rows if listing.scrolls else None
        if not self._filled:
            self.styles.height = len(listing.table.rows) + 1  # until its width is known
        self._update()

    def on_resize(self) -> None:
        self._update(resized=True)

    def _update(self, resized: bool = False) -> None:
        listing, width = self._listing, self.outer_size.width
        if not width:
            self._filled = None
            return
        wanted, before = (listing.table, listing.bars, width, self._sort), self.cursor_row
        if wanted != self._filled:
            scroll, self._filled = (self.scroll_x, self.scroll_y), wanted
            self._fill(width)
            self.scroll_to(*scroll, animate=False, immediate=True, force=True)
        options, chosen = self.options, listing.rows.chosen if listing.rows else None
        self.show_cursor = chosen in options and len(options) > 1
        row = options.index(chosen) if chosen and self.show_cursor else 0
        if row == before and not resized:  # the table stays where the user has scrolled it
            self.set_reactive(DataTable.cursor_coordinate, Coordinate(row, 0))
        elif self.show_cursor:
            self.move_cursor(row=row)

    def _fill(self, width: int) -> None:
        listing, table = self._listing, self._listing.table
        marked = bool(listing.rows and listing.rows.name == "series")
        room = width - 1 - 2 * marked - listing.scrolls  # less a sort arrow and a scroll bar
        text_room = room - (BAR_CELLS[0] + 1 if listing.bars else 0)
        table = table.with_columns([at for at, one in enumerate(table.columns) if not one.drawn])
        table = fit_width(in_ascii(table), text_room)
        widths = column_widths(table, text_room)
        if table.columns != self._shown.columns:
            self._sort = None
        self._shown, self._order = table, list(range(len(table.rows)))
        if self._sort and can_be_sorted(table):
            self._order = sorted_rows(table, *self._sort)
        left = min(room - sum(widths) - len(GAP) * len(widths) + 1, BAR_CELLS[1])
        bar_cells = left - 1 + left % 2 if listing.bars and left >= BAR_CELLS[0] else 0

        self.clear(columns=True)
        self.show_header = any(column.title for column in table.columns)
        if marked:
            self.add_column(BLANK, width=2)
        for at, (column, cells) in enumerate(zip(table.columns, widths, strict=True)):
            arrow = "▴▾"[self._sort[1]] if self._sort and self._sort[0] == at else ""
            title = pad(column.title, cells, True) if column.numeric else column.title
            gap = len(GAP) if bar_cells or at < len(widths) - 1 else 1
            self.add_column(line(title, arrow), width=cells + gap, key=str(at))
        if bar_cells:
            centred = any(span.kind == "axis" for span in listing.bars[0])
            self.add_column(line(listing.bars_title.center(bar_cells * centred)), width=bar_cells)
        for at in self._order:
            row = table.rows[at]
            texts = self._cells(row, widths)
            drawn: list[_Cell | Text] = [*texts]
            if marked and row.series is not None:
                style = series_style(row.series) + _NOT_REVERSED
                drawn.insert(0, _Cell([series_marker(row.series) + " "], style))
            if bar_cells:
                drawn.append(_bar(listing.bars[at] if at < len(listing.bars) else (), bar_cells))
            self.add_row(*drawn, height=max(len(cell.lines) for cell in texts))
        # An automatic height would take another pass of layout, and Textual can cache it too early.
        too_wide = sum(column.width for column in self.ordered_columns) > width
        self.styles.height = self.show_header + sum(r.height for r in self.rows.values()) + too_wide

    def _cells(self, row: Row, widths: Sequence[int]) -> list[_Cell]:
        style = TONES[row.tone] + _ROLES.get(row.role, PLAIN)
        return [
            _Cell([pad(text, cells, column.numeric) + GAP for text in wrapped], style)
            for at, (column, cells) in enumerate(zip(self._shown.columns, widths, strict=True))
            for wrapped in [_wrapped(str(row.cells[at]), column, cells, at == 0)]
        ]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action.startswith("sort"):
            return can_be_sorted(self._listing.table)
        return self.max_scroll_x > 0

    def action_sort_next(self) -> None:
        """After the last column, the rows return to the report's order."""
        column = self._sort[0] + 1 if self._sort else 0
        self._sort_by(column if column < len(self._shown.columns) else None)

    def action_sort_reverse(self) -> None:
        column, descending = self._sort or (0, False)
        self._reorder((column, not descending))

    def _sort_by(self, column: int | None) -> None:
        """Numbers start with the largest, except in the first column, which names the rows."""
        numeric = column is not None and column > 0 and self._shown.columns[column].numeric
        self._reorder(None if column is None else (column, numeric))

    def _reorder(self, sort: tuple[int, bool] | None) -> None:
        """Whoever sorts series wants to see the one that comes first, so it is chosen."""
        self._sort = sort
        self._update()
        if self._listing.rows and self._listing.rows.name == "series":
            self.post_message(Select(**self.options[0]))

    def on_data_table_header_selected(self, event: DataTable.HeaderSelected) -> None:
        if event.column_key.value and can_be_sorted(self._listing.table):
            column = int(event.column_key.value)
            if self._sort and self._sort[0] == column:
                self.action_sort_reverse()
            else:
                self._sort_by(column)

    def on_click(self, event: Click) -> None:
        """A row can be chosen even while the cursor is hidden, which `DataTable` would ignore."""
        if 0 <= (row := event.style.meta.get("row", -1)) < len(self.options):
            self.post_message(Select(**self.options[row]))
