"""Standard output and error, which may be ASCII only, or closed at the far end."""

import contextlib
import errno
import os
import resource
import shutil
import signal
import stat
import sys
from collections.abc import Iterable
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TextIO

from ...engine.errors import InputError
from ..charset import needs_ascii
from ..exports import LOG_WIDTH

if TYPE_CHECKING:
    from ..document.blocks import Block

TEXT_WIDTHS = (40, 120)  # tables fall apart when narrower, and prose is hard to follow when wider


class Status(IntEnum):
    DONE = 0
    MATCHED = 1  # --fail-on, or --limit
    BAD_INPUT = 2  # or results that could not be written
    NOTHING_MEASURED = 3
    INTERRUPTED = 130


def leave(status: int) -> NoReturn:
    """A negative status is the signal that killed a job. costtui then dies of it too, so that a
    shell's loop stops at Ctrl+C, and a scheduler records what it would have."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # or it would replace the job's
        with contextlib.suppress(OSError):  # SIGKILL has no handler
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(128 - status if status < 0 else status)


def is_terminal(stream: TextIO | None) -> bool:
    return bool(stream and stream.isatty()) and os.environ.get("TERM", "") not in ("", "dumb")


def has_terminal() -> bool:
    """Textual reads standard input and draws on standard error. Piped output wants a report."""
    return all(map(is_terminal, (sys.stdin, sys.stdout, sys.stderr)))


def text_width() -> int:
    if not is_terminal(sys.stdout):
        return LOG_WIDTH
    return max(TEXT_WIDTHS[0], min(shutil.get_terminal_size().columns, TEXT_WIDTHS[1]))


def emit(text: str, exact: bool = False) -> None:
    """Writes a result to standard output. A reader that has left is no error.

    `exact` is for data, which stays UTF-8 in any locale.
    """
    if sys.stdout is None:
        raise InputError("cannot write to standard output: it is closed")
    if not exact and not text.isascii() and needs_ascii(sys.stdout):
        from ..text import to_ascii

        text = to_ascii(text)
    error = _write(sys.stdout, text)
    if error and not isinstance(error, BrokenPipeError):
        raise InputError(f"cannot write to standard output: {error.strerror}")


def print_tables(tables: Iterable["Block"], ascii: bool) -> None:
    from ..exports.plain import as_text

    emit(as_text(list(tables), text_width(), ascii or needs_ascii(sys.stdout)))


def tell(line: str, ascii: bool = False, start: str = "", end: str = "\n") -> None:
    """Writes one clean line to standard error, if anybody is still there."""
    from ..text import clean, to_ascii

    line = to_ascii(clean(line)) if ascii or needs_ascii(sys.stderr) else clean(line)
    _write(sys.stderr, start + line + end)


def _write(stream: TextIO | None, text: str) -> OSError | None:
    if stream is None:  # closed before we started
        return None
    rest = memoryview(text.encode(errors="replace"))
    try:
        while rest:  # with PYTHONUNBUFFERED a write may take only a part, and raise nothing
            rest = rest[stream.buffer.write(rest) or 0 :]
        stream.buffer.flush()
    except OSError as error:
        hung_up = error.errno == errno.EIO and stat.S_ISCHR(os.fstat(stream.fileno()).st_mode)
        # What is still buffered would fail again when Python exits, and change the exit status.
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        return None if hung_up else error
    return None
