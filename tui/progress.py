"""One line of progress, kept up to date in a terminal or a notebook."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TextIO

from rich.cells import chop_cells

from ..engine.session.events import Event, Progress
from .charset import needs_ascii
from .text import clean, format_duration, to_ascii

Show = Callable[[str], None]
USUAL_COLUMNS = 80  # for a terminal that does not know its size


def latest_progress(events: Sequence[Event]) -> str | None:
    """`[ 40%] measuring, about 20 s left`."""
    progress = next((one for one in reversed(events) if isinstance(one, Progress)), None)
    if progress is None:
        return None
    done = "" if progress.fraction is None else f"[{progress.fraction:4.0%}] "
    seconds = round(progress.remaining or 0)
    left = f", about {format_duration(seconds)} left" if seconds else ""
    return f"{done}{progress.doing}{left}"


def one_row(line: str, columns: int, ascii: bool) -> str:
    """As much as a terminal shows without wrapping: a line that wrapped could not be rewritten."""
    line = to_ascii(clean(line)) if ascii else clean(line)
    return "".join(chop_cells(line, max((columns or USUAL_COLUMNS) - 1, 2))[:1])


@contextlib.contextmanager
def progress_line(
    wanted: bool = True, clock: Callable[[], float] = time.monotonic
) -> Iterator[Show]:
    """Gives a function that replaces the line's text. The line is erased at the end.

    The function does nothing where nobody is watching: in a pipe, in a log or under pytest.
    """
    draw = _choose_display() if wanted else None
    began, shown = clock(), ""

    def replace(line: str) -> None:
        nonlocal shown
        if draw and line != shown:
            shown = line
            with contextlib.suppress(OSError, ValueError):  # a lost terminal must not cost the run
                draw(line)

    def show(text: str) -> None:
        # The clock shows that a long import or compilation is no hang.
        minutes, seconds = divmod(int(clock() - began), 60)
        replace(f"costtui {minutes}:{seconds:02} {clean(text)}")

    try:
        yield show
    finally:
        replace("")


def _choose_display() -> Show | None:
    if "PYTEST_CURRENT_TEST" in os.environ:
        return None
    ipython: Any = sys.modules.get("IPython")  # a notebook has imported it already
    if ipython and getattr(ipython.get_ipython(), "kernel", None):
        return _NotebookOutput(ipython.display.display).draw
    with contextlib.suppress(AttributeError, ValueError):  # standard error is absent, or closed
        if sys.stderr.isatty() and os.environ.get("TERM", "") not in ("", "dumb"):
            return partial(_draw_on_terminal, sys.stderr)
    return None


class _NotebookOutput:
    """One output of the cell, which is replaced without touching the cell's others."""

    def __init__(self, display: Callable[..., Any]) -> None:
        self._display = display
        self._handle: Any = None

    def draw(self, line: str) -> None:
        if self._handle:
            self._handle.update({"text/plain": line}, raw=True)
        else:
            self._handle = self._display({"text/plain": line}, raw=True, display_id=True)


def _draw_on_terminal(stream: TextIO, line: str) -> None:
    with contextlib.suppress(OSError):  # only the controlling terminal has a foreground job
        if os.tcgetpgrp(stream.fileno()) != os.getpgrp():
            return  # a background job would write over the shell's prompt
    ascii = needs_ascii(stream)
    stream.write(f"\r{one_row(line, os.get_terminal_size(stream.fileno()).columns, ascii)}\x1b[K")
    stream.flush()
