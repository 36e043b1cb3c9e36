"""A widget that shows drawn lines, and sends the terminal only the cells that changed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from .draw.lines import BLANK, ascii_only, fill, fit

if TYPE_CHECKING:
    from .application import Application

Drawing = Callable[[int, int], Sequence[Strip]]  # from width and height

JOIN_GAP = 12  # cells: resending this many costs about as much as moving the cursor over them


class Surface(Widget):
    app: Application
    DEFAULT_CSS = "Surface { height: 1fr; }"
    ALLOW_SELECT = False

    def __init__(self, drawing: Drawing, id: str | None = None) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self._drawing = drawing
        self.lines: list[Strip] = []

    def on_resize(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        width, height = self.size
        if not (width and height):
            return
        with ascii_only(self.app.ascii):
            drawn = [fit(row, width) for row in fill(self._drawing(width, height), height)]
        before, self.lines = fill(self.lines, height), drawn
        regions = [
            Region(start, y, end - start, 1)
            for y, (old, new) in enumerate(zip(before, drawn, strict=True))
            for start, end in changed_spans(old, new)
        ]
        if regions:
            self.refresh(*regions)

    def render_line(self, y: int) -> Strip:
        row = self.lines[y] if y < len(self.lines) else BLANK
        return row.adjust_cell_length(self.size.width).apply_style(self.rich_style).simplify()


def changed_spans(old: Strip, new: Strip) -> Iterator[tuple[int, int]]:
    if old == new:
        return
    before, after = ([(c, part.style) for part in row for c in part.text] for row in (old, new))
    one_cell_each = all(map(str.isprintable, (old.text, new.text))) and (
        len(before) == len(after) == old.cell_length == new.cell_length
    )
    if not one_cell_each:
        yield 0, new.cell_length
        return
    start = end = None
    for x, (a, b) in enumerate(zip(before, after, strict=True)):
        if a != b:
            if start is not None and end is not None and x - end > JOIN_GAP:
                yield start, end
                start = None
            start, end = x if start is None else start, x + 1
    if start is not None and end is not None:
        yield start, end
