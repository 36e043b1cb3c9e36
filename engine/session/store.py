"""Saved sessions: where they go, reading them, and listing the recent ones."""

import contextlib
import re
import secrets
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
import platformdirs

from .. import unpack
from ..errors import InputError
from . import schema
from .events import Ended, Event, Session, Started, Status
from .files import being_written
from .spec import Spec

MAX_BYTES = 2 << 30  # about 150 million samples
MOST_RECENT = 30  # sessions that are listed


@dataclass(frozen=True)
class Recent:
    path: Path
    target: str
    created: float
    status: Status


def data_folder() -> Path:
    return platformdirs.user_data_path("costtui") / "sessions"


def new_path(spec: Spec) -> Path:
    """An unused name in the data folder."""
    folder = data_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make {folder}: {error.strerror}; save with -o FILE") from None
    with contextlib.suppress(OSError):  # some file systems have no modes
        folder.chmod(0o700)
    name = spec.program.argv[0] if spec.program else spec.target
    slug = re.sub(r"[^A-Za-z0-9_]+", "-", Path(name).name.replace(".py", "")).strip("-")[:40]
    stamp = time.strftime("%Y%m%d-%H%M%S", time.localtime(spec.created))
    return folder / f"{slug or 'run'}-{stamp}-{secrets.token_hex(2)}.json"


def remember(path: Path, spec: Spec) -> None:
    """Link a session saved elsewhere into the data folder, so that it counts as recent."""
    with contextlib.suppress(OSError, InputError):
        if path.resolve().parent != data_folder().resolve():
            new_path(spec).symlink_to(path.resolve())


def request_file(path: Path, what: Literal["stop", "inspect"]) -> Path:
    """Its existence asks that of the run, which works across nodes as a signal would not."""
    path = path.resolve()
    return path.with_name(f"{path.name}.{what}")


def read_session(path: Path) -> Session:
    """A session whose run has died ends as interrupted."""
    try:
        running = is_running(path)  # asked first: a run may finish while we read
        session = schema.decode(unpack.content(path, MAX_BYTES))
    except InputError as error:
        raise InputError(f"{path}: {_other_kind(path) or error}") from None
    except MemoryError:
        raise InputError(f"{path}: there is not enough memory to read it") from None
    if not running and schema.status_of(session.events) == "running":
        session.events.append(abandoned(session))
    return session


def _other_kind(path: Path) -> str | None:
    with contextlib.suppress(InputError):
        if not (start := unpack.head(path)):
            return "it is empty"
        if not schema.is_session(start):
            return "it is not a costtui session: to view another tool's results, use `costtui open`"
    return None


def abandoned(session: Session) -> Event:
    at = session.events[-1].at if session.events else 0.0
    return Ended(at=at, status="interrupted", reason="its process died")


def is_running(path: Path) -> bool:
    try:
        with path.open("rb") if path.is_file() else contextlib.nullcontext() as file:
            if file is None or not schema.is_journal(file.readline(unpack.HEAD_BYTES)):
                return False
            starts = [line for line in file if line.startswith(b'{"event":"started"')]
        host = msgspec.json.decode(starts[-1], type=Started).node.host if starts else None
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        host = None
    return being_written(path, host)


def recent() -> list[Recent]:
    """Newest first. A file that is no longer a session is passed over."""
    changed: dict[Path, float] = {}
    for entry in data_folder().glob("*.json"):
        with contextlib.suppress(OSError, RuntimeError):
            changed[entry.resolve()] = entry.stat().st_mtime
    found: list[Recent] = []
    for path in sorted(changed, key=changed.__getitem__, reverse=True):
        with contextlib.suppress(InputError):
            header = schema.decode_first_line(unpack.head(path).partition(b"\n")[0])
            if isinstance(header, schema.SessionFile):
                status = header.status
            else:
                status = "running" if is_running(path) else "interrupted"
            found.append(Recent(path, header.spec.target, header.spec.created, status))
        if len(found) == MOST_RECENT:
            break
    return found
