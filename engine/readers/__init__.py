"""Other tools' files, recognised by content and turned into sessions."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..session.events import Session


@dataclass(frozen=True)
class ReadOptions:
    """What a user can say about a file. Names are a table's columns or a tool's parameters."""

    size_column: str | None = None
    time_columns: tuple[str, ...] = ()
    unit: str | None = None  # a time such as "ms", or a rate such as "GB/s"
    work: str | None = None  # a formula in the size, such as "2*4096*N*4"
    where: tuple[str, ...] = ()  # each NAME=VALUE
    decimal: str | None = None  # a table's decimal mark, "." or ","


def read_file(path: Path | str, options: ReadOptions | None = None) -> "Session":
    """The measurements or the trace in a file. Raises InputError where there are none."""
    # Imported late, since the worker imports this package for `nccl_rows`, and has no msgspec.
    from .recognise import read

    return read(Path(path), options or ReadOptions())
