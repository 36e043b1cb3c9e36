"""Keeps a running session on disk, and turns it into one JSON document at the end."""

import contextlib
import fcntl
import os
import time
from pathlib import Path

from ..errors import InputError
from . import schema
from .events import Session
from .files import publish, try_lock, write_all, write_atomically
from .store import is_running, request_file

SYNC_EVERY = 1.0  # seconds; other nodes see only what has been synced


class Journal:
    """A failed write is tried again at the next flush. The events stay in memory either way."""

    def __init__(self, path: Path, session: Session, overwrite: bool) -> None:
        self._path, self._session = path.absolute(), session
        self._written = len(session.events)
        self._synced = time.monotonic()
        self.error: str | None = None
        start = schema.encode_header(session.spec)
        start += schema.encode_lines(session.events[: self._written])
        with contextlib.ExitStack() as held:
            if overwrite and path.is_file():
                _take_over(path, held)
            self._file = publish(path, start, overwrite)
        self._length = len(start)
        self._clear_requests()

    def flush(self) -> None:
        events = self._session.events[self._written :]
        data = schema.encode_lines(events)
        try:
            self._file.seek(self._length)  # over whatever a failed write left, which it repeats
            write_all(self._file, data)
            if time.monotonic() - self._synced > SYNC_EVERY:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()
        except OSError as error:
            self.error = f"cannot write {self._path}: {error.strerror}"
        else:
            self._written += len(events)
            self._length += len(data)
            self.error = None

    def stop_requested(self) -> bool:
        return os.path.lexists(request_file(self._path, "stop"))

    def inspection_requested(self) -> bool:
        with contextlib.suppress(OSError):
            request_file(self._path, "inspect").unlink()
            return True
        return False

    def finish(self) -> None:
        """If there is no room for the document, a whole journal serves as well."""
        self.flush()
        document = schema.encode_document(self._session.spec, self._session.events)
        try:
            write_atomically(self._path, document, overwrite=True)
        except InputError as error:
            if not self._path.exists():
                self.error = str(error)
        else:
            self.error = None
        self._close()

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()
        self._close()

    def _close(self) -> None:
        self._clear_requests()
        with contextlib.suppress(OSError):
            self._file.close()

    def _clear_requests(self) -> None:
        self.inspection_requested()
        with contextlib.suppress(OSError):
            request_file(self._path, "stop").unlink()


def refuse_if_running(path: Path) -> None:
    if is_running(path):
        raise _in_use(path)


def _take_over(path: Path, held: contextlib.ExitStack) -> None:
    """Lock the old file while it is replaced, so that of two runs that want it only one wins."""
    refuse_if_running(path)
    try:
        old = held.enter_context(path.open("r+b"))
        for _ in range(10):  # a viewer takes the lock for an instant
            if try_lock(old, fcntl.LOCK_EX) is not False:
                if os.path.samestat(os.fstat(old.fileno()), path.stat()):
                    return
                break
            time.sleep(0.02)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    raise _in_use(path)


def _in_use(path: Path) -> InputError:
    return InputError(f"another run is writing {path}: watch or stop it with `costtui open`")
