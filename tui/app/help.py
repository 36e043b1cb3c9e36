"""The keys, and how to read the screen."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.strip import Strip

from .draw.keys import draw_hints
from .draw.lines import beside, fill, fit, heading, line, measure, stack, wrap
from .draw.palette import KEY
from .surface import Surface

SECTIONS = {
    "Look": (
        ("tab, 1-9", "next view, or that one"),
        ("↑↓", "series, finding or GPU"),
        ("←→", "size"),
        ("PgUp PgDn", "scroll"),
        ("n", "next finding"),
        ("enter", "the finding's evidence"),
        ("m", "time, per unit, throughput or residuals"),
        ("l", "log or linear scale"),
        ("a", "related series, one or all"),
        ("t", "theme"),
    ),
    "Ask": (("w", "what if: any size"), ("c", "compare with a session")),
    "Run": (
        ("p, space", "pause, go on or resume"),
        ("x", "stop, keeping the samples"),
        ("r", "run again"),
        ("b, esc", "back to the picker"),
        ("q, ctrl+c", "stop, save and quit"),
    ),
    "Keep": (
        ("s", "save the session as"),
        ("e", "export a report"),
        ("y", "copy the best knobs"),
    ),
    "Read": (
        ("fixed", "time as work goes to zero"),
        ("marginal", "time per unit of work"),
        ("break-even", "the work at which they match"),
        ("± and [ ]", "95% intervals"),
        ("h and d", "host and device time"),
    ),
}
TWO_COLUMNS = 76


def draw_help(width: int) -> list[Strip]:
    column = min((width - 3) // 2, 60) if width >= TWO_COLUMNS else width
    keys = max(measure(key) for rows in SECTIONS.values() for key, _ in rows) + 1
    blocks = [
        [
            heading(title, column),
            *(
                row
                for key, does in rows
                for row in wrap(column, fit(line((key, KEY)), keys), does, indent=keys)
            ),
        ]
        for title, rows in SECTIONS.items()
    ]
    if width < TWO_COLUMNS:
        return stack(*blocks)
    return beside(stack(*blocks[:2]), column, stack(*blocks[2:]))


class Help(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,question_mark,enter", "dismiss"),
        Binding("up,pageup", "move(-4)"),
        Binding("down,pagedown", "move(4)"),
    ]
    _start = 0

    def compose(self) -> ComposeResult:
        yield Surface(self._draw)

    def _draw(self, width: int, height: int) -> list[Strip]:
        lines = draw_help(width)
        self._start = max(min(self._start, len(lines) - height + 1), 0)
        hints = draw_hints([("↑↓", "scroll")] * (len(lines) >= height), width, [("esc", "close")])
        return [*fill(lines[self._start :], height - 1), hints]

    def action_move(self, step: int) -> None:
        self._start += step
        self.query_one(Surface).redraw()
