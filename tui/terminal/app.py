"""Bases for an app and its screens, for a terminal at the end of a slow link.

They differ from Textual's in two ways, which hold for every widget, stock or not:

- The screen is drawn once its widgets have finished updating and the terminal has taken the frame
  before, and then only the cells that changed are sent.
- Each key takes effect before the next is delivered. A slow link brings keys in bursts, and
  Textual would give them all to the widget that had the focus when the burst arrived.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from rich.console import COLOR_SYSTEMS, Console, RenderableType
from rich.terminal_theme import TerminalTheme
from textual import events
from textual._compositor import ChopsUpdate, CompositorMap, CompositorUpdate, LayoutUpdate
from textual.app import App
from textual.geometry import Region, Size
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget
from textual.worker import WorkerFailed

from .cells import CellBuffer
from .driver import OutputQueue, RemoteDriver

R = TypeVar("R")

HOLDS_INPUT = "holds-input"  # a group of workers: keys typed while one runs wait for it
LONGEST_FRAME_WAIT = 0.25  # seconds; then a frame is sent even if widgets are still updating
LONGEST_KEY_WAIT = 5.0  # seconds; then the next key is delivered even if they are
QUIET_TURNS = 4  # of the event loop: a handler that awaits a mount resumes a few turns after it
POLL_SECONDS = 0.002
SLOW_POLL_SECONDS = 0.02


class _ChangedCells(CompositorUpdate):
    def __init__(self, cells: CellBuffer) -> None:
        self._cells = cells

    def render_segments(self, console: Console) -> str:
        return self._cells.take_changes()


class RemoteApp(App[None]):
    """Widgets draw in the 16 ANSI colours. `paint` translates those on their way out."""

    def __init__(self, ascii: bool = False) -> None:
        super().__init__(driver_class=RemoteDriver, ansi_color=True)
        self.theme = "ansi-dark"
        self.animation_level = "none"  # every step of an animation would be a frame
        self.cells = CellBuffer(ascii, COLOR_SYSTEMS[self.console.color_system or "truecolor"])
        self._frame: asyncio.Task[None] | None = None
        self._input: deque[events.Event] = deque()  # the first is being delivered
        self._after_layout = 0  # callbacks that wait for it

    @property
    def output(self) -> OutputQueue | None:
        """None when there is no terminal, as in a test."""
        return self._driver.output if isinstance(self._driver, RemoteDriver) else None

    @property
    def bytes_sent(self) -> int:
        return self.output.sent if self.output else 0

    @property
    def behind(self) -> bool:
        """The terminal has not taken the last frame, so another would only queue."""
        return self.output is not None and self.output.behind

    @property
    def failure(self) -> BaseException | None:
        error = self._exception
        return error.error if isinstance(error, WorkerFailed) else error

    def paint(self, colours: TerminalTheme | None) -> None:
        """None leaves the colours to the terminal. A Textual theme would restyle every widget."""
        self.cells.colours = colours
        self.request_frame()

    def after_layout(self, callback: Callable[[], object]) -> None:
        """Calls it once every widget has its place. `call_after_refresh` can come before that."""

        async def wait() -> None:
            await self._settled()
            if self.is_running:
                callback()
            await self._settled()  # so that the next frame shows its effect
            self._after_layout -= 1

        self._after_layout += 1
        self.run_worker(wait())

    async def caught_up(self) -> None:
        """Waits until all input so far has taken effect, and the screen shows it."""
        await self._settled()
        while self.is_running and (self._input or self._held or self._frame or self._after_layout):
            await asyncio.sleep(POLL_SECONDS)
            await self._settled()

    async def _settled(self, laid_out: bool = True, timeout: float = LONGEST_KEY_WAIT) -> None:
        deadline, quiet = time.monotonic() + timeout, 0
        while quiet < QUIET_TURNS and time.monotonic() < deadline and self.is_running:
            handling = self._handling_messages()
            waiting = laid_out and not handling and self._waiting_for_layout()
            quiet = 0 if handling or waiting else quiet + 1
            await asyncio.sleep(POLL_SECONDS if waiting else 0)

    def _handling_messages(self) -> bool:
        return bool(self.message_queue_size) or any(
            node.message_queue_size if node.is_running else not node._is_mounted
            for node in self._registry
        )

    def _waiting_for_layout(self) -> bool:
        waiting = [
            screen
            for screen in self.screen_stack[1:]  # the first is Textual's default, and never drawn
            if screen.is_current
            if screen._layout_required
            or screen._scroll_required
            or screen._dirty_widgets
            or (screen.is_active and (screen._repaint_required or screen._callbacks))
        ]
        for screen in waiting:
            screen.check_idle()  # one that asked for layout while a dialog opened has to ask again
        return bool(waiting)

    @property
    def _held(self) -> bool:
        return any(one.group == HOLDS_INPUT and not one.is_finished for one in self.workers)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.AppBlur | events.AppFocus):
            return  # Textual would restyle every widget whenever the user changes window
        if isinstance(event, events.Resize | RemoteDriver.SignalResume):
            self.cells.forget()
            self.request_frame()
        typed = isinstance(event, events.InputEvent | events.Paste) and not event.is_forwarded
        if not typed or (isinstance(event, events.Key) and event.key == "ctrl+c"):
            await super().on_event(event)
            return
        self._input.append(event)
        if len(self._input) == 1:
            self.run_worker(self._deliver_input())

    async def _deliver_input(self) -> None:
        await self._settled(laid_out=False)
        while self._input:
            while self._held:
                await asyncio.sleep(SLOW_POLL_SECONDS)
                await self._settled(laid_out=False)
            await super().on_event(self._input[0])
            await self._settled(laid_out=False)
            self._input.popleft()

    def request_frame(self) -> None:
        if self._frame is None and self.is_running:
            self._frame = asyncio.create_task(self._send_frame())

    async def _send_frame(self) -> None:
        deadline = time.monotonic() + LONGEST_FRAME_WAIT
        await self._settled(timeout=LONGEST_FRAME_WAIT)
        while self._after_layout and self.is_running and time.monotonic() < deadline:
            await self._settled(timeout=deadline - time.monotonic())
        while self.is_running and (self.behind or self._batch_count):
            await asyncio.sleep(SLOW_POLL_SECONDS)
        self._frame = None
        if not (self.is_running and self.screen_stack):
            return
        try:
            Screen._compositor_refresh(self.screen)
        except Exception as error:  # this task is not one that Textual watches
            self._handle_exception(error)

    def _display(self, screen: Screen[Any], renderable: RenderableType | None) -> None:
        if not isinstance(screen, RemoteScreen):
            return
        self.cells.resize(*screen._compositor.size)
        if isinstance(renderable, LayoutUpdate):
            for y, strips in enumerate(renderable.strips):
                x = 0
                for strip in strips:
                    self.cells.put(x, y, strip)
                    x += strip.cell_length
        elif isinstance(renderable, ChopsUpdate):
            for y, start, end in renderable.spans:
                for x, piece in renderable.chops[y].items():
                    if piece is not None and x < end and x + piece.cell_length > start:
                        self.cells.put(x, y, piece)
        if self.cells.differs:
            super()._display(screen, _ChangedCells(self.cells))  # type: ignore[arg-type]

    def _fatal_error(self) -> None:
        """Textual's own would print local variables, which hold the user's data."""
        self._close_messages_no_wait()


class RemoteScreen(Screen[R], Generic[R]):
    app: RemoteApp
    _last_places: "CompositorMap | None" = None

    def _refresh_layout(self, size: Size | None = None, scroll: bool = False) -> None:
        """Compares every widget's place with the one that it had after the last pass.

        Textual also places widgets between passes, when one is asked for its region. Such a widget
        would not count as new or resized in the next pass, and would never get its `Resize`.
        """
        self._compositor._full_map = self._last_places or {}
        super()._refresh_layout(size)
        self._last_places = self._compositor._full_map

    def _compositor_refresh(self) -> None:
        """Textual draws after every pass of layout, and a new view takes three or four."""
        if self.is_active:
            self._dirty_widgets.clear()  # the compositor has kept their regions
            self.app.request_frame()
        else:
            super()._compositor_refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        """A transparent screen shows the one beneath. Textual would render it again, in Rich."""
        if self.styles.background.a > 0 or not self.is_active:
            return super().render_lines(crop)
        beneath = self.app.screen_stack[-2]._compositor.render_strips()
        return [strip.crop(crop.x, crop.right) for strip in beneath[crop.y : crop.bottom]]


class RemoteWidget(Widget):
    app: RemoteApp

    def refresh_height(self) -> None:
        """`refresh(layout=True)` keeps a cached height if an earlier request is still pending."""
        self._layout_updates += 1
        self.refresh(layout=True)
