"""Lays a view's blocks out, and turns keys into changes of the selection."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.geometry import Region
from textual.widget import Widget

from ..document import views
from ..document.blocks import Paragraph, Table, Verbatim
from ..document.view_blocks import Choice, Heading, Listing, Output, Picture, ViewBlock
from ..document.view_overview import sidebar
from ..document.view_state import ViewState, neighbour
from ..plot.palette import BOLD, FAINT, PLAIN
from ..terminal.app import RemoteApp
from .console import OutputDrawing
from .pictures import PICTURES
from .styled import TONES, heading, line
from .table import ReportTable
from .widgets import Drawing, Select

Piece = Heading | Listing | Paragraph | Verbatim | Picture | Output  # each is one widget
UP_DOWN = ("series", "row", "part", "finding", "GPU")  # the choices that these keys make
LEFT_RIGHT = ("open", "run", "size", "similar")
PAGE = 10  # options that PgUp and PgDn move by, where there is nothing to scroll
SIDEBAR_FROM = 150  # columns: what is left still holds every column of the fits
WITH_SIDEBAR = ("Overview", "Memory")  # the others are mostly wide tables
_SERIES = "choose a series"
_TOOLTIPS = {"similar": "a similar finding", "open": "close or open a part"}
_LOCAL = ("open", "similar")  # choices that only the focused block makes


def _pieces(blocks: Iterable[ViewBlock]) -> Iterator[Piece]:
    """A title and notes become paragraphs of their own."""
    for block in blocks:
        listing = Listing(block) if isinstance(block, Table) else block
        titled = listing.table if isinstance(listing, Listing) else listing
        if not isinstance(titled, Table | Verbatim):
            yield listing
            continue
        if titled.title:
            yield Heading(titled.id, titled.title)
        if isinstance(titled, Verbatim) or titled.rows:
            yield listing
            yield from (Paragraph(titled.id, note.text, role="note") for note in titled.notes)
        else:
            yield from (
                Paragraph(titled.id, note.text, role="text" if titled.title else "note")
                for note in titled.notes
            )


def _is_heading(piece: Piece) -> bool:
    return isinstance(piece, Heading) or (isinstance(piece, Picture) and piece.id == "series")


def _paragraph(paragraph: Paragraph) -> Text:
    style = FAINT if paragraph.role == "note" else TONES[paragraph.tone]
    label = f"{paragraph.label}: " if paragraph.label else ""
    return line((label, BOLD), (str(paragraph.text), style))


class View(VerticalScroll, inherit_bindings=False):
    """Blocks, one under another. Each keeps its widget from one update to the next, by its id."""

    FOCUS_ON_CLICK = False  # or a click on a chart would take the keys from its table

    def __init__(self, id: str | None = None, can_focus: bool = True) -> None:
        super().__init__(id=id, can_focus=can_focus)
        self.pieces: dict[Widget, Piece] = {}  # those that are shown, from the top down
        self._kept: dict[object, Widget] = {}
        self._rows = 0

    def show(self, blocks: Iterable[ViewBlock], rows: int) -> None:
        """Charts and long tables take their height from `rows`."""
        if not self.is_attached:  # the app is closing
            return
        before, resized, seen = self.pieces, rows != self._rows, Counter[object]()
        self.pieces, self._rows, added = {}, rows, []
        for piece in _pieces(blocks):
            kind = piece.id, type(piece)
            seen[kind] += 1
            if (widget := self._kept.get((kind, seen[kind]))) is None:
                widget = self._kept[kind, seen[kind]] = self._widget_for(piece)
                added.append(widget)
            widget.styles.margin = (int(bool(self.pieces) and _is_heading(piece)), 0, 0, 0)
            if resized or piece != before.get(widget):
                self._fill(widget, piece)
            self.pieces[widget] = piece
        if list(before) != list(self.pieces):
            self.mount_all(added)
            places = {widget: at for at, widget in enumerate(self.pieces)}
            for widget in self._kept.values():
                widget.display = widget in places
            self.sort_children(key=lambda widget: places.get(widget, -1))
        if before and list(before)[:1] != list(self.pieces)[:1]:  # as when a plot replaces the log
            self.scroll_home(animate=False, immediate=True)

    def _widget_for(self, piece: Piece) -> Widget:
        if isinstance(piece, Listing):
            table = ReportTable()
            table.can_focus = self.can_focus
            return table
        widget = OutputDrawing() if isinstance(piece, Output) else Drawing()
        widget.can_focus = isinstance(piece, Picture) and piece.id in ("findings", "tree")
        return widget

    def _fill(self, widget: Widget, piece: Piece) -> None:
        match widget, piece:
            case ReportTable(), Listing():
                widget.show(piece, max(self._rows // 4, 4))
            case OutputDrawing(), Output():
                widget.follow(piece)
            case Drawing(), Picture():
                widget.show(partial(PICTURES[piece.id], piece.state, self._rows))
            case Drawing(), Verbatim():
                widget.show(*(line((t, FAINT if t[:1] == "#" else PLAIN)) for t in piece.lines))
            case Drawing(), Heading():
                widget.show(partial(heading, piece.title))
            case Drawing(), Paragraph():
                widget.show(_paragraph(piece))

    def choices(self, widget: Widget | None) -> list[Choice]:
        """Those that the widget offers. A table's rows count in the order that it shows them."""
        piece = self.pieces.get(widget) if widget else None
        if isinstance(piece, Listing) and isinstance(widget, ReportTable):
            rows = [replace(piece.rows, options=widget.options)] if piece.rows else []
            return [*rows, *piece.choices]
        return list(piece.choices) if isinstance(piece, Picture) else []

    def reveal(self, widget: Widget) -> None:
        """Unless it is in sight, scrolls to the heading that it stands under, and then to it."""
        every = list(self.pieces)
        if widget not in every or self.can_view_entire(widget):
            return
        above = [one for one in every[: every.index(widget) + 1] if _is_heading(self.pieces[one])]
        top = above[-1].virtual_region.y if above else 0
        region, rows = widget.virtual_region, self.size.height
        bottom = region.bottom if region.height < rows else region.y + rows // 2  # must be in sight
        self.scroll_to(y=max(top, bottom - rows), animate=False, immediate=True)

    def reveal_rows(self, widget: Widget, rows: range) -> None:
        top, height = widget.virtual_region.y + rows.start, min(len(rows), self.size.height)
        self.scroll_to_region(Region(0, top, 1, height), animate=False, immediate=True)


def _arrows(back: str, forward: str, shown: str, names: Iterable[str]) -> Iterator[Binding]:
    """Of a key's bindings, the first that `check_action` allows acts, and is listed."""
    for name in names:
        tooltip = _TOOLTIPS.get(name, f"choose a {name}")
        yield Binding(back, f"choose({name!r}, -1)", show=False, tooltip=tooltip)
        yield Binding(forward, f"choose({name!r}, 1)", name, key_display=shown, tooltip=tooltip)


class Views(Horizontal):
    """The chosen view and the sidebar. A view is built when it is first shown."""

    app: RemoteApp
    BINDINGS: ClassVar[list[BindingType]] = [
        *_arrows("up,k", "down,j", "↑↓", UP_DOWN),
        Binding("up,k", "scroll(-1)", show=False, tooltip="scroll"),
        Binding("down,j", "scroll(1)", "scroll", key_display="↑↓", tooltip="scroll"),
        *_arrows("left", "right", "←→", LEFT_RIGHT),
        Binding("enter", "evidence", "evidence", tooltip="the finding's evidence"),
        Binding("f", "next_stop('findings')", "findings", tooltip="go to the findings"),
        Binding("f", "next_stop('table')", "next table", tooltip="go to the next table"),
        Binding("f", "next_stop('top')", "top", tooltip="go back to the top"),
        Binding("left_square_bracket", "series(-1)", show=False, tooltip=_SERIES),
        Binding("right_square_bracket", "next_series", "series", True, "[ ]", tooltip=_SERIES),
        Binding("right_square_bracket", "series(1)", show=False, tooltip=_SERIES),
        Binding("g", "group", "group by", tooltip="by module, operator, line or function"),
        Binding("m", "misses", "mode", tooltip="times, or the formula's misses"),
        Binding("m", "mode", "mode", tooltip="time, per unit, throughput or residuals"),
        Binding("y", "copy", "copy exports", tooltip="copy the best knobs"),
        Binding("pageup", "page(-1)", show=False, tooltip="a page at a time"),
        Binding("pagedown", "page(1)", show=False, tooltip="a page at a time"),
        Binding("home", "end(False)", show=False, tooltip="the top, or the end"),
        Binding("end", "end(True)", show=False, tooltip="the top, or the end"),
    ]

    def __init__(self, state: ViewState) -> None:
        super().__init__()
        self._state, self.sidebar = state, View("sidebar", can_focus=False)
        self._view_name, self.view = state.selection.view, View()
        self._views = {self._view_name: self.view}
        self._last_stops: dict[View, Widget] = {}  # the focus of each view, for when it returns

    def compose(self) -> ComposeResult:
        yield from (self.view, self.sidebar)

    def on_resize(self) -> None:
        self.show(self._state, self._view_name)

    def show(self, state: ViewState, name: str) -> None:
        if not self.is_attached:  # the app is closing
            return
        self._state, self._view_name = state, name
        if name not in self._views:
            self._views[name] = View()
            self.mount(self._views[name], before=self.sidebar)
        if (focused := self.screen.focused) in self._stops[1:]:
            self._last_stops[self.view] = focused
        else:
            self._last_stops.pop(self.view, None)
        self.view = self._views[name]
        for view in self._views.values():
            view.display = view is self.view
        wide = self.app.size.width >= SIDEBAR_FROM and name in WITH_SIDEBAR
        beside = list(sidebar(state)) if wide else []
        self.sidebar.display = bool(beside)
        self.sidebar.show(beside, self.size.height)
        moved = "findings" if beside else None  # the sidebar has them
        blocks = [block for block in views.blocks_of(name, state) if block.id != moved]
        above = [one.table for one in blocks if isinstance(one, Listing) and one.id == "targets"]
        self.view.show(blocks, self.size.height - sum(len(one.rows) + 1 for one in above))
        last, stops = self._last_stops.get(self.view), self._stops
        self.screen.set_focus(last if last in stops else stops[0], scroll_visible=False)

    @property
    def _stops(self) -> list[Widget]:
        """What `f` moves through. The first stands for the view's top, and has the focus."""
        pieces = self.view.pieces.items()
        tables = [one for one, piece in pieces if isinstance(piece, Listing) or piece.id == "tree"]
        return [*(tables or [self.view]), *self._findings]

    @property
    def _findings(self) -> list[Widget]:
        every = {**self.view.pieces, **self.sidebar.pieces}
        return [one for one, piece in every.items() if piece.id == "findings" and one.can_focus]

    def _holder(self, widget: Widget | None) -> View:
        return self.sidebar if widget in self.sidebar.pieces else self.view

    def _choice(self, names: tuple[str, ...]) -> Choice | None:
        """Of the focused block, else of the view. Any block may offer the view a size or a run."""
        focused, every = self.screen.focused, list(self.view.pieces)
        found = [one for one in self._holder(focused).choices(focused) if one.name in names]
        if names == LEFT_RIGHT:
            found += (
                one for at in every for one in self.view.choices(at) if one.name not in _LOCAL
            )
            found.sort(key=lambda one: one.name == "size")  # runs first: each sets a size too
        elif not found and every and focused not in self._stops[1:]:
            found = self.view.choices(every[0])
        return next((one for one in found if one.name in names and len(one.options) > 1), None)

    def _has(self, id: str) -> bool:
        return any(piece.id == id for piece in self.view.pieces.values())

    def _stop_after(self) -> Widget:
        stops, focused = self._stops, self.screen.focused
        return stops[(stops.index(focused) + 1) % len(stops) if focused in stops else 0]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        state = self._state
        if state.selection.typing:
            return False
        match action:
            case "choose":
                choice = self._choice(UP_DOWN if parameters[0] in UP_DOWN else LEFT_RIGHT)
                return choice is not None and choice.name == parameters[0]
            case "next_stop":
                after = self._stop_after()
                kind = "findings" if after in self._findings else "table"
                kind = "top" if after is self._stops[0] else kind
                return len(self._stops) > 1 and kind == parameters[0]
            case "evidence":
                return self.screen.focused in self._findings
            case "group":
                return self._has("tree") and len(state.groupings) > 1
            case "series":
                return len(state.report.series) > 1
            case "next_series":  # where the arrows have another job, the footer lists these keys
                choice = self._choice(UP_DOWN)
                taken = choice is None or choice.name != "series"
                return taken and self._has("series") and len(state.report.series) > 1
            case "mode":
                return self._has("cost-bar") or self._has("turns")
        needs = {"misses": "heat-map", "copy": "best"}
        return action not in needs or self._has(needs[action])

    def go_to(self, id: str | None) -> None:
        """Shows and focuses the block with that id, or the top of the view."""
        own = [widget for widget, piece in self.view.pieces.items() if piece.id == id]
        own += (widget for widget, piece in self.sidebar.pieces.items() if piece.id == id)
        target = next((one for one in own if one in self._stops), own[0] if own else None)
        self.screen.set_focus(target if target in self._stops else self._stops[0], False)
        if target:
            self.app.after_layout(partial(self._holder(target).reveal, target))
        else:
            self.view.scroll_home(animate=False, immediate=True)

    def action_next_stop(self, kind: str) -> None:
        after = self._stop_after()
        self.screen.set_focus(after, scroll_visible=False)
        if kind == "top":
            self.view.scroll_home(animate=False, immediate=True)
        else:
            self.app.after_layout(partial(self._holder(after).reveal, after))

    def action_choose(self, name: str, step: int) -> None:
        if choice := self._choice(UP_DOWN if name in UP_DOWN else LEFT_RIGHT):
            self.post_message(Select(**neighbour(choice.options, choice.chosen, step)))
            self.app.after_layout(partial(self._follow_cursor, choice.name))

    def _follow_cursor(self, name: str) -> None:
        """Keeps the chosen row in sight, if the focused widget is what it was chosen from."""
        focused = self.screen.focused
        view = self._holder(focused)
        own = any(choice.name == name for choice in view.choices(focused))
        if own and isinstance(focused, ReportTable | Drawing):
            view.reveal_rows(focused, focused.cursor_rows)

    def action_series(self, step: int) -> None:
        every = range(len(self._state.report.series))
        self.post_message(Select(series=neighbour(every, self._state.index, step)))

    def action_next_series(self) -> None:
        self.action_series(1)

    def action_group(self) -> None:
        if place := self._state.tree:
            every = self._state.groupings
            self.post_message(Select(part=(every[(every.index(place.tree.by) + 1) % len(every)],)))

    def action_misses(self) -> None:
        self.post_message(Select(misses=not self._state.selection.misses))

    # The dashboard has these keys in every view. They are bound here to be listed in the footer.
    async def action_mode(self) -> None:
        await self.run_action("screen.mode")

    async def action_copy(self) -> None:
        await self.run_action("screen.copy")

    async def action_evidence(self) -> None:
        await self.run_action("screen.show_evidence")

    def action_scroll(self, rows: int) -> None:
        self._holder(self.screen.focused).scroll_relative(y=rows, animate=False, immediate=True)

    def action_page(self, step: int) -> None:
        choice = self._choice(UP_DOWN)
        ends = choice and neighbour(choice.options, choice.chosen, step) == choice.chosen
        in_tree = choice and choice.name == "part" and not (ends or self.view.scroll_y)
        if self._holder(self.screen.focused).max_scroll_y and not in_tree:
            self.action_scroll(step * max(self.size.height - 2, 1))
        elif choice:
            self.action_choose(choice.name, step * PAGE)

    def action_end(self, last: bool) -> None:
        if last:
            self._holder(self.screen.focused).scroll_end(animate=False)
        else:
            self.go_to(None)
