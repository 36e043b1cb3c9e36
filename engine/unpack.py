"""Reading a file that anyone may have made: gzipped or not, and within a limit."""

import contextlib
import gzip
import zlib
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path

from .errors import InputError
from .units import format_bytes

HEAD_BYTES = 1 << 16
# Under a higher limit, a file is first unpacked without keeping it, to see whether it is too large.
UNPACKED_ONCE = 256 << 20

_GZIP = b"\x1f\x8b"


def head(path: Path) -> bytes:
    """The start of the content, which is enough to tell what kind of file it is."""
    with _opened(path) as file:
        return file.read(HEAD_BYTES)


def content(path: Path, limit: int) -> bytes:
    """All of the content. More than `limit` bytes of it are refused."""
    with _opened(path) as file:
        packed = isinstance(file, gzip.GzipFile)
        if packed and limit <= UNPACKED_ONCE:
            data: bytes | None = file.read(limit + 1)
        else:
            file.seek(limit)
            data = None if file.read(1) or file.seek(0) else file.read()
        if data is None or len(data) > limit:
            raise InputError(
                f"it {'unpacks to' if packed else 'holds'} more than "
                f"{format_bytes(limit)}, the limit for its kind of file: export a shorter part"
            )
        return data


def is_packed(path: Path) -> bool:
    with _opened(path) as file:
        return isinstance(file, gzip.GzipFile)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[BufferedIOBase]:
    try:
        if not path.is_file():
            # Pipes and devices are refused too: they can block, or never end.
            raise InputError("it is not a regular file" if path.exists() else "no such file")
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP) else file
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError("its gzip data is cut short or damaged: copy the file again") from None
    except OSError as error:
        raise InputError(error.strerror or str(error)) from None
