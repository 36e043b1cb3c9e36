"""A report's table as a `DataTable` that fits its width, sorts, and keeps its place on updates."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from rich.console import Console, ConsoleOptions
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.binding import Binding, BindingType
from textual.coordinate import Coordinate
from textual.events import Click
from textual.message import Message
from textual.widgets import DataTable

from ...document.blocks import Table
from ...document.layout import GAP, cell_lines, column_widths, fit_width, pad
from ...plot.palette import PLAIN, series_marker, series_style
from ...terminal.table import UnmeasuredTable
from ..lines import BLANK, line, printable
from ..state import Select
from .sorting import can_be_sorted, sorted_rows

_NOT_REVERSED = Style(reverse=False)  # markers and bars keep their colour under the cursor


@dataclass(frozen=True)
class RowChoice:
    """Each row stands for a value of one field of the selection, and the cursor is on `chosen`."""

    field: str
    values: Sequence[object]
    chosen: object


@dataclass(frozen=True)
class BarColumn:
    """A last column, drawn in whatever width the others leave."""

    draw: Callable[[int], Sequence[Text]]  # a line for each row
    least: int  # cells
    title: str = ""


@dataclass(frozen=True)
class Section:
    """A table, and how the dashboard shows it."""

    table: Table
    styles: Mapping[int, Style] = field(default_factory=dict)  # by row
    choice: RowChoice | None = None
    bars: BarColumn | None = None
    most_rows: int | None = None  # with the header; any more scroll inside the table


def series_section(table: Table, chosen: int, most_rows: int) -> Section:
    """For a table with a row for each series. Words that all names share go to the header."""
    names = [str(row.cells[0]).split(" ") for row in table.rows]
    shared = [word for word in names[0] if all(word in name for name in names)] if names else []
    own = [" ".join(word for word in name if word not in shared) for name in names]
    if shared and all(own):
        header = replace(table.columns[0], title=shared[0] if len(shared) == 1 else "series")
        rows = tuple(
            replace(row, cells=(name, *row.cells[1:]))
            for name, row in zip(own, table.rows, strict=True)
        )
        table = replace(table, columns=(header, *table.columns[1:]), rows=rows)
    choice = RowChoice("series", table.series, chosen)
    return Section(replace(table, title="", notes=()), choice=choice, most_rows=most_rows)


@dataclass(frozen=True)
class _Cell:
    """Lines that are already padded. `DataTable` renders these far faster than `Text`."""

    lines: Sequence[str]
    style: Style

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        for text in self.lines:
            yield from (Segment(text, self.style), Segment.line())


class ReportTable(UnmeasuredTable[_Cell | Text], inherit_bindings=False):
    """The arrow keys are left to the view, where they choose a series and a size."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("o", "sort_next", show=False, tooltip="sort by the next column"),
        Binding("O", "sort_reverse", show=False, tooltip="reverse the order"),
        Binding("shift+left", "page_left", show=False, tooltip="scroll a table sideways"),
        Binding("shift+right", "page_right", show=False, tooltip="scroll a table sideways"),
    ]

    @dataclass
    class CursorMoved(Message):
        """For a table as tall as its rows, which the view around it has to scroll."""

        screen_y: int

    def __init__(self, id: str | None = None) -> None:
        super().__init__(
            id=id, cursor_type="row", cell_padding=0, cursor_foreground_priority="renderable"
        )
        self._section = Section(Table("", ""))
        self._shown = self._section.table  # without the columns that do not fit
        self._sort: tuple[int, bool] | None = None  # a column of those, and whether descending
        self._order: list[int] = []
        self._filled: object = None

    def choices(self, field: str) -> list[Any]:
        """The values of that field of the selection that the rows stand for, from the top down."""
        choice = self._section.choice
        if not (choice and choice.field == field and self._filled):
            return []
        return [choice.values[at] for at in self._order]

    def show(self, section: Section) -> None:
        if section.table.columns != self._section.table.columns:
            self._sort = None
        self._section = section
        self.display = bool(section.table.rows)
        self.styles.max_height = section.most_rows
        self._update()

    def on_resize(self) -> None:
        self._update(resized=True)

    def _update(self, resized: bool = False) -> None:
        section, width = self._section, self.outer_size.width
        if not (width and section.table.rows):
            self._filled = None
            return
        wanted = section.table, section.styles, width, self._sort
        choice, before = section.choice, self.cursor_row
        if wanted != self._filled or section.bars:  # bars depend on more than the table holds
            scroll, self._filled = (self.scroll_x, self.scroll_y), wanted
            self._fill(width)
            self.scroll_to(*scroll, animate=False, immediate=True, force=True)
        values = self.choices(choice.field) if choice else []
        self.show_cursor = bool(choice and choice.chosen in values and len(values) > 1)
        row = values.index(choice.chosen) if choice and self.show_cursor else 0
        if row == before and not resized:  # the table stays where the user has scrolled it
            self.set_reactive(DataTable.cursor_coordinate, Coordinate(row, 0))
        elif self.show_cursor:
            self.move_cursor(row=row)
            if not (resized or section.most_rows):
                above = self.header_height + sum(one.height for one in self.ordered_rows[:row])
                self.post_message(self.CursorMoved(self.region.y + above))

    def _fill(self, width: int) -> None:
        section, bars = self._section, self._section.bars
        marked = bool(section.choice and section.choice.field == "series")
        scrolls = section.most_rows is not None  # and so needs a cell for its scroll bar
        room = width - 1 - 2 * marked - scrolls  # one cell is for the last column's sort arrow
        table = replace(
            section.table,
            columns=tuple(replace(c, title=printable(c.title)) for c in section.table.columns),
            rows=tuple(
                replace(row, cells=tuple(printable(str(c)) for c in row.cells))
                for row in section.table.rows
            ),
        )
        text_room = room - (bars.least + 1 if bars else 0)
        table = fit_width(table, text_room)
        widths = column_widths(table, text_room)
        if table.columns != self._shown.columns:
            self._sort = None
        self._shown, self._order = table, list(range(len(table.rows)))
        if self._sort and can_be_sorted(table):
            self._order = sorted_rows(table, *self._sort)
        left = room - sum(widths) - len(GAP) * len(widths) + 1
        drawn = bars.draw(left) if bars and left >= bars.least else []

        self.clear(columns=True)
        self.show_header = any(column.title for column in table.columns)
        if marked:
            self.add_column(BLANK, width=2)
        for at, (column, cells) in enumerate(zip(table.columns, widths, strict=True)):
            arrow = "▴▾"[self._sort[1]] if self._sort and self._sort[0] == at else ""
            title = pad(column.title, cells, True) if column.numeric else column.title
            gap = len(GAP) if drawn or at < len(widths) - 1 else 1
            self.add_column(line(title, arrow), width=cells + gap, key=str(at))
        if bars and drawn:
            self.add_column(line(bars.title), width=left)
        for at in self._order:
            style = section.styles.get(at, PLAIN)
            texts = [
                _Cell([pad(text, cells, column.numeric) + GAP for text in wrapped], style)
                for place, (column, cells) in enumerate(zip(table.columns, widths, strict=True))
                for wrapped in [cell_lines(str(table.rows[at].cells[place]), cells, place == 0)]
            ]
            row: list[_Cell | Text] = [*texts]
            if marked:
                series = table.series[at]
                marker = series_marker(series) + " "
                row.insert(0, _Cell([marker], series_style(series) + _NOT_REVERSED))
            if drawn:
                row.append(Text("", _NOT_REVERSED) + (drawn[at] if at < len(drawn) else BLANK))
            self.add_row(*row, height=max(len(cell.lines) for cell in texts))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action.startswith("sort"):
            return can_be_sorted(self._section.table)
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
        """Whoever sorts series or lines wants to see the one that comes first, so it is chosen."""
        self._sort = sort
        self._update()
        if series := self.choices("series"):
            self.post_message(Select(series=series[0]))
        elif lines := self.choices("line"):
            self.post_message(Select(line=lines[0]))

    def on_data_table_header_selected(self, event: DataTable.HeaderSelected) -> None:
        if event.column_key.value and can_be_sorted(self._section.table):
            column = int(event.column_key.value)
            if self._sort and self._sort[0] == column:
                self.action_sort_reverse()
            else:
                self._sort_by(column)

    def on_click(self, event: Click) -> None:
        """A row can be chosen even while the cursor is hidden, which `DataTable` would ignore."""
        row, choice = event.style.meta.get("row", -1), self._section.choice
        if choice and 0 <= row < len(values := self.choices(choice.field)):
            self.post_message(Select(**{choice.field: values[row]}))
