"""Writing files so that nothing is lost, and telling whether a run is writing one."""

import contextlib
import errno
import fcntl
import os
import secrets
import socket
import stat
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from ..errors import InputError

# A live journal grows twice a second. NFS may show another node a stale time for a while.
SILENCE = 60.0
PRIVATE, SHAREABLE = 0o600, 0o666  # of a new session and of a new export, before the umask


def check_writable(path: Path, overwrite: bool) -> None:
    """Refuse now what would fail, or destroy something, after the measuring."""
    with _explained(path):
        _refuse_irregular(path)
        if path.exists() and not overwrite:
            raise _exists(path)
        with _temporary(path):
            pass


def write_atomically(path: Path, data: bytes, overwrite: bool = False, mode: int = PRIVATE) -> None:
    publish(path, data, overwrite, mode).close()


def publish(path: Path, data: bytes, overwrite: bool, mode: int = PRIVATE) -> BinaryIO:
    """Make `path` hold all of `data` in one step. The file comes back open and locked.

    `mode` is for a new file. One that is replaced keeps its own.
    """
    with _explained(path):
        _refuse_irregular(path)
        target = path.resolve()
        replacing = overwrite and target.exists()
        with _temporary(target, PRIVATE if replacing else mode) as (temporary, file):
            if replacing:
                _keep_access(target, temporary)
            try_lock(file, fcntl.LOCK_EX)
            write_all(file, data)
            os.fsync(file.fileno())
            if overwrite:
                temporary.replace(target)
            else:
                _link(temporary, target)
            return os.fdopen(os.dup(file.fileno()), "r+b", buffering=0)


def _keep_access(old: Path, new: Path) -> None:
    """If the group cannot be kept, the file stays private, since that mode was for other people."""
    with contextlib.suppress(OSError):  # some file systems have no modes
        before = old.stat()
        if before.st_gid != new.stat().st_gid:
            os.chown(new, -1, before.st_gid)
        new.chmod(stat.S_IMODE(before.st_mode))


def write_all(file: BinaryIO, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def _refuse_irregular(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")


def _link(temporary: Path, path: Path) -> None:
    try:
        os.link(temporary, path)
    except FileExistsError:
        raise
    except OSError:  # a file system without hard links
        path.touch(exist_ok=False)
        temporary.replace(path)


@contextlib.contextmanager
def _temporary(path: Path, mode: int = PRIVATE) -> Iterator[tuple[Path, BinaryIO]]:
    temporary = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.tmp")
    with open(temporary, "x+b", buffering=0, opener=partial(os.open, mode=mode)) as file:
        try:
            yield temporary, file
        finally:
            temporary.unlink(missing_ok=True)


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        raise _exists(path) from None
    except FileNotFoundError:
        raise InputError(f"cannot write {path}: there is no such folder") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


def _exists(path: Path) -> InputError:
    return InputError(f"{path} exists: choose another name, or replace it with --overwrite")


def try_lock(file: BinaryIO, kind: int) -> bool | None:
    """Whether the lock was free. None where the file system has no locks."""
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except OSError as error:
        return False if error.errno in (errno.EAGAIN, errno.EACCES) else None
    return True


def being_written(path: Path, host: str | None) -> bool:
    """Whether a run on `host` still writes this journal. Locks may not reach other nodes."""
    try:
        with path.open("rb") as file:
            free = try_lock(file, fcntl.LOCK_SH)
            if free is False or (free and host in (None, socket.gethostname())):
                return not free
            return time.time() - os.fstat(file.fileno()).st_mtime < SILENCE
    except OSError:
        return False
