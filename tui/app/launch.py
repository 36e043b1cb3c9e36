"""Runs the app on the terminal."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...engine.analysis.report import Report
    from ...engine.run.feed import Feed


@dataclass(frozen=True)
class Outcome:
    feed: Feed | None
    interrupted: bool


def launch(
    feed: Feed | None,
    *,
    ascii: bool = False,
    against: Report | None = None,
    stop_on_hangup: bool = False,
) -> Outcome:
    """Show `feed`, or the picker if there is none, until the user quits."""
    from textual.app import App

    App().run()
    return Outcome(feed, interrupted=False)
