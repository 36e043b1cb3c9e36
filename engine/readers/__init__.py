"""Other tools' files, recognised by content and turned into sessions."""

from pathlib import Path
from typing import TYPE_CHECKING

from .options import ReadOptions

if TYPE_CHECKING:
    from ..session.session import Session

__all__ = ["ReadOptions", "read_file"]


def read_file(path: Path | str, options: ReadOptions | None = None) -> "Session":
    """The measurements or the trace in a file. Raises InputError where there are none."""
    # Late: `--help` and the worker import this package, and neither may pay for the readers.
    from .recognise import read

    return read(Path(path), options or ReadOptions())
