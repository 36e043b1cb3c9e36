"""A script's own terminal: what it shows, whether it is asking something, and keys for it."""

from collections import deque

import pyte
from rich.style import Style
from rich.text import Text
from textual import events

from ....engine.run.watch.script import Terminal
from ...plot.palette import BOLD, KEY, WARNING
from ...text import clean
from ..lines import fit, line
from .drawing import Prose

HISTORY = 500  # lines
MOST_FED = 1 << 15  # bytes at a time: the emulator takes 30 ms for these, so a flood is skipped
QUIET_SECONDS = 0.5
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


class Question(Prose):
    """Shows a prompt: an unfinished line that has stayed as it is, and is no progress bar."""

    def __init__(self, terminal: Terminal) -> None:
        super().__init__()
        self._terminal, self._count, self._asked = terminal, 0, ""

    def on_mount(self) -> None:
        self.set_interval(QUIET_SECONDS, self._look)

    def _look(self) -> None:
        (count, last), before = self._terminal.written, self._count
        self._count, unfinished = count, last[-1000:].rpartition(b"\n")[2].decode(errors="replace")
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
            self.show([lambda width: [fit(said, width)]] if asked else [])
