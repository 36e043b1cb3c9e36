"""Drives the app over a feed that the test controls, or draws one picture without an app."""

import asyncio
import contextvars
import gc
from contextlib import asynccontextmanager

from textual import events
from textual.keys import key_to_character

from costtui.engine.errors import InputError
from costtui.engine.session.events import Session
from costtui.tui.app.application import Application
from costtui.tui.app.launch import GC_THRESHOLDS
from costtui.tui.app.pictures import PICTURES
from costtui.tui.app.styled import ASCII_ONLY
from costtui.tui.document.view_state import Selection, ViewState
from costtui.tui.document.views import offered
from costtui.tui.terminal.cells import same_width_ascii

KEY_NAMES = {"?": "question_mark", "/": "slash", " ": "space", "]": "right_square_bracket"}


class StillFeed:
    """A feed whose report changes only when the test changes it."""

    path = error = save_error = None
    is_job = False

    def __init__(self, report):
        self.current = report
        self.session = Session(report.spec)
        self.stopped = False

    @property
    def live(self):
        return self.current.status == "running"

    def report(self):
        return self.current

    def stop(self):
        self.stopped = True

    def save_as(self, path, overwrite=False):
        try:
            path.write_text("session")
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        self.save_error = None
        return path


class User:
    """Sees the cells that the terminal would be sent, and types one key at a time."""

    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def rows(self):
        return ["".join(text for text, _ in row).rstrip() for row in self.app.cells.rows]

    @property
    def sees(self):
        return "\n".join(self.rows)

    @property
    def highlighted(self):
        """The rows under a cursor, which is reverse video that reaches across the screen."""
        return [
            text
            for text, cells in zip(self.rows, self.app.cells.rows, strict=True)
            if sum(bool(style.reverse) for _, style in cells) > 40
        ]

    def row_with(self, text):
        found = [row for row in self.rows if text in row]
        assert found, f"{text!r} is not on the screen:\n{self.sees}"
        return found[0]

    async def _send(self, event):
        self.app.post_message(event)
        await self.app.caught_up()
        return self.sees

    async def press(self, *keys):
        for key in keys:
            character = key if len(key) == 1 else key_to_character(key)
            await self._send(events.Key(KEY_NAMES.get(key, key), character))
        return self.sees

    async def type(self, text):
        return await self.press(*text)

    async def paste(self, text):
        return await self._send(events.Paste(text))

    async def _mouse(self, text, *kinds):
        """On the last place where `text` shows."""
        y = max(y for y, row in enumerate(self.rows) if text in row)
        x = self.rows[y].index(text)
        for kind in kinds:
            self.app.post_message(kind(None, x, y, 0, 0, 1, False, False, False, x, y))
        await self.app.caught_up()
        return self.sees

    async def click(self, text, times=1):
        return await self._mouse(text, *[events.MouseDown, events.MouseUp] * times)

    async def wheel(self, text, notches):
        return await self._mouse(text, *[events.MouseScrollDown] * notches)

    async def resize(self, *size):
        await self.pilot.resize_terminal(*size)
        while (len(self.app.cells.rows[0]), len(self.app.cells.rows)) != size:
            await asyncio.sleep(0.01)
        await self.app.caught_up()

    async def select(self, **changes):
        self.app.screen.select(**changes)
        await self.app.caught_up()
        return self.sees

    async def every_view(self):
        for view in offered(self.app.screen.state):
            await self.select(view=view)
            yield view

    async def waits_for(self, text, seconds=60):
        for _ in range(seconds * 20):
            await self.app.caught_up()
            if text in self.sees:
                return self.sees
            await asyncio.sleep(0.05)
        raise AssertionError(f"{text!r} never showed:\n{self.sees}")


@asynccontextmanager
async def using(feed, size=(80, 24), **options):
    app, thresholds = Application(feed, **options), gc.get_threshold()
    gc.set_threshold(*GC_THRESHOLDS)  # as in the command, or collections take a third of the time
    try:
        async with app.run_test(size=size) as pilot:
            await app.caught_up()
            yield User(app, pilot)
    finally:
        gc.set_threshold(*thresholds)
        for run in app.runs:
            run.stop()
            run.wait()


def showing(report, size=(80, 24), **options):
    return using(StillFeed(report), size, **options)


def state_of(report, against=None, **selection):
    return ViewState(report, Selection(**selection), against)


def drawn(report, *ids, room=(79, 16), ascii=False, **selection):
    """The pictures with these ids, one under another, in a view of that size."""

    def draw():
        ASCII_ONLY.set(ascii)
        state, (width, rows) = state_of(report, **selection), room
        texts = [text.plain.rstrip() for id in ids for text in PICTURES[id](state, rows, width)]
        return "\n".join(map(same_width_ascii, texts) if ascii else texts)

    return contextvars.copy_context().run(draw)
