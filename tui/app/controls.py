"""Pausing, stopping, resuming and running again, for whatever kind of feed is on screen."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ...engine.errors import InputError
from ...engine.run.feed import Feed
from ...engine.run.run import Run
from .draw.keys import Hint

if TYPE_CHECKING:
    from .application import Application

# Each control takes the message now on screen and returns the next, or None to leave it.


def pause(app: Application, feed: Feed, shown: str) -> str | None:
    if isinstance(feed, Run) and feed.live:
        feed.pause(not feed.paused)
        return "Pausing after the call in progress." if feed.paused else ""
    if feed.live:
        return "Another process runs this session: it can be stopped from here, not paused."
    path = feed.path
    if path is None or feed.report().status == "complete":
        return ""
    if objection := _objection(feed, "p", shown):
        return objection
    app.start(lambda: Run.resume(path))
    return None


def stop(app: Application, feed: Feed, shown: str) -> str | None:
    if not feed.live:
        return ""
    try:
        feed.stop()
    except InputError as error:
        return str(error)
    return "Stopping. The samples so far are kept."


def rerun(app: Application, feed: Feed, shown: str) -> str | None:
    if isinstance(feed, Run):
        app.start(feed.rerun)
        return None
    if feed.live:
        return "Another process is still running this session: x stops it."
    if objection := _objection(feed, "r", shown):
        return objection
    app.start(lambda: Run(replace(feed.session.spec, created=time.time())))
    return None


def _objection(feed: Feed, key: str, shown: str) -> str | None:
    """A file can name any command, so it is shown first, and runs on a second press."""
    spec = feed.session.spec
    if spec.reader:
        return "Another tool made these measurements, so they cannot be run from here."
    command = " ".join(spec.program.argv) if spec.program else spec.target
    python = f" with {spec.options.python}" if spec.options.python else ""
    question = f"{key} again runs {command}{python} in {spec.folder or 'this folder'}"
    return None if isinstance(feed, Run) or shown == question else question


def hints(feed: Feed) -> list[Hint]:
    if feed.live:
        return [("p", "pause")] * isinstance(feed, Run) + [("x", "stop")]
    if feed.session.spec.reader:
        return []
    return [("r", "rerun") if feed.report().status == "complete" else ("p", "resume")]


CONTROLS = {"pause": pause, "stop": stop, "rerun": rerun}
