"""Drives the app over a feed that the test controls."""

from contextlib import asynccontextmanager

from textual.events import Paste

from costtui.engine.errors import InputError
from costtui.engine.session.session import Session
from costtui.tui.app.application import Application
from costtui.tui.app.surface import Surface
from tests.screen.drawing import text_of


class StillFeed:
    """A feed whose report changes only when the test changes it."""

    path = error = save_error = None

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
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def sees(self):
        return "\n".join(text_of(surface.lines) for surface in self.app.screen.query(Surface))

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.app.workers.wait_for_complete()
        await self.pilot.pause(0)
        return self.sees

    async def type(self, text):
        """Pastes, which is much quicker than a key at a time."""
        self.app.post_message(Paste(text))
        await self.pilot.pause()
        return self.sees

    async def waits_for(self, text, seconds=30):
        for _ in range(seconds * 20):
            if text in self.sees:
                return self.sees
            await self.pilot.pause(0.05)
        raise AssertionError(f"{text!r} never showed:\n{self.sees}")


@asynccontextmanager
async def using(feed, size=(80, 24), **options):
    app = Application(feed, **options)
    try:
        async with app.run_test(size=size) as pilot:
            await pilot.pause()
            yield User(app, pilot)
    finally:
        for run in app.runs:
            run.stop()
            run.wait()
