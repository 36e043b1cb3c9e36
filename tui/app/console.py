"""What the user's code prints, and a script's own terminal: its prompts, and keys for it."""

import re
from collections import deque
from functools import partial

import pyte
from rich.style import Style
from rich.text import Text
from textual import events
from textual.widget import Widget

from ...engine.run.watch.script import Terminal
from ..document.view_blocks import Output
from ..plot.palette import BOLD, KEY, WARNING
from ..text import clean
from .styled import fit, line
from .widgets import Drawing

HISTORY = 500  # lines
MOST_FED = 1 << 15  # bytes at a time: the emulator takes 30 ms for these, so a flood is skipped
LONGEST_LINE = 2000  # characters; a dumped tensor must not stall the screen
QUIET_SECONDS = 0.5
ECHO_SECONDS = 0.05  # between looks at the terminal, while the user types
ECHOES_PER_LOOK = 10  # otherwise
_NEW_LINE = re.compile(rb"\n|\x1b\[K\r")  # on a resize, readline erases its prompt and repeats it
_SEQUENCES = {
    "enter": "\r",
    "backspace": "\x7f",
    "tab": "\t",
    "delete": "\x1b[3~",
    "up": "\x1b[A",
    "down": "\x1b[B",
    "right": "\x1b[C",
    "left": "\x1b[D",
    "home": "\x1b[H",
    "end": "\x1b[F",
}


def as_typed(event: events.Key) -> bytes:
    """What a terminal would send for this key."""
    control, _, letter = event.key.partition("+")
    if control == "ctrl" and len(letter) == 1:
        return bytes([ord(letter) & 0x1F])
    return (_SEQUENCES.get(event.key) or event.character or "").encode()


class Console(pyte.Screen):
    """Draws progress bars and line editors as a terminal would, without their colours."""

    def __init__(self, terminal: Terminal) -> None:
        rows, columns = terminal.size
        super().__init__(columns, rows)
        self._terminal, self._stream, self._fed = terminal, pyte.ByteStream(self), 0
        self._history: deque[Text] = deque(maxlen=HISTORY)

    def index(self) -> None:
        if self.cursor.y == self.lines - 1:
            self._history.append(line(self._row(0).rstrip()))
        super().index()

    def _row(self, y: int) -> str:
        row = self.buffer[y]
        return "".join(row[x].data for x in range(max(row, default=-1) + 1))

    def catch_up(self) -> bool:
        """Says whether there was anything new."""
        (count, last), fed = self._terminal.written, self._fed
        if self._terminal.size[1] != self.columns:
            self.resize(self.lines, self._terminal.size[1])
        if count > fed:
            self._fed = count
            try:
                self._stream.feed(last[-min(count - fed, MOST_FED) :])
            except Exception:  # pyte raises on some sequences that it does not know
                self._stream = pyte.ByteStream(self)
        return count > fed

    def rows(self, with_cursor: bool) -> list[Text]:
        shown = [self._row(y).rstrip() for y in range(self.lines)]
        used = max([self.cursor.y, *(y for y, row in enumerate(shown) if row)]) + 1
        rows = [line(row) for row in shown[:used]]
        if with_cursor:
            row, x = shown[self.cursor.y].ljust(self.cursor.x + 1), self.cursor.x
            rows[self.cursor.y] = line(row[:x], (row[x], Style(reverse=True)), row[x + 1 :])
        return [*self._history, *rows]


class OutputDrawing(Drawing):
    """Its view follows its end, unless the user has scrolled back."""

    _output = Output(())
    _emulator: Console | None = None
    _ticks = 0

    def on_mount(self) -> None:
        if self._output.terminal:
            self.set_interval(ECHO_SECONDS, self._tick)
        self._scroll_to_end()

    def follow(self, output: Output) -> None:
        self._output = output
        if output.terminal:
            self._emulator = self._emulator or Console(output.terminal)
            self._emulator.catch_up()
            rows = self._emulator.rows(output.typing)
            self.show(lambda width: [fit(row, width) for row in rows])
        else:
            self.show(*(line(text[:LONGEST_LINE]) for text in output.lines))
        if isinstance(self.parent, Widget) and (
            self.parent.is_vertical_scroll_end or output.typing
        ):
            self._scroll_to_end()

    def _scroll_to_end(self) -> None:
        if isinstance(self.parent, Widget):
            self.app.after_layout(partial(self.parent.scroll_end, animate=False, immediate=True))

    def _tick(self) -> None:
        self._ticks += 1
        due = self._output.typing or not self._ticks % ECHOES_PER_LOOK
        shown = self.display and self.parent and self.parent.display
        if due and shown and self._emulator and self._emulator.catch_up():
            self.follow(self._output)


class Question(Drawing):
    """Shows a prompt: an unfinished line that has stayed as it is, and is no progress bar."""

    def __init__(self, terminal: Terminal) -> None:
        super().__init__()
        self._terminal, self._count, self._asked = terminal, 0, ""

    def on_mount(self) -> None:
        self.set_interval(QUIET_SECONDS, self._look)

    def _look(self) -> None:
        (count, last), before = self._terminal.written, self._count
        self._count, unfinished = count, _NEW_LINE.split(last[-1000:])[-1].decode(errors="replace")
        waits = (
            self._terminal.in_use
            and count == before
            and "\r" not in unfinished
            and not getattr(self.screen, "typing", False)
        )
        asked = clean(unfinished).strip() if waits and unfinished.endswith((*" :?>",)) else ""
        if asked != self._asked:
            self._asked = asked
            said = line(("i", KEY), " answers the script: ", (asked, WARNING + BOLD))
            self.show(lambda width: [fit(said, width)] if asked else [])
