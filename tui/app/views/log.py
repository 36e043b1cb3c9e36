"""The study's own prints."""

from dataclasses import replace

from textual.strip import Strip

from ..draw.lines import line, wrap
from ..draw.palette import FAINT
from .scene import Focus, Scene, View

LONGEST_LINE = 2000  # characters; a dumped tensor must not stall the screen


def tail(scene: Scene, width: int, height: int) -> list[Strip]:
    """At least the last `height` lines, if there are that many."""
    texts = scene.report.log[-height:] if height > 0 else ()
    return [row for text in texts for row in wrap(width, text[:LONGEST_LINE], indent=2)]


def draw(scene: Scene, width: int, height: int) -> list[Strip]:
    nothing = [line(("The study has printed nothing.", FAINT))]
    return tail(scene, width, scene.focus.scroll + height + 1) or nothing


def _scroll(scene: Scene, step: int) -> Focus:
    return replace(scene.focus, scroll=max(0, scene.focus.scroll - step))


VIEW = View(
    "Log",
    draw,
    shown=lambda scene: scene.report.spec.reader is None,
    opens_first=lambda scene: not scene.report.series,  # still loading, or it failed to
    vertical=_scroll,
    sidebar=False,
    from_end=True,
)
