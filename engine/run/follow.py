"""Opens any file as a feed, and follows a session that another process is still writing."""

import contextlib
import threading
import time
from pathlib import Path
from typing import Literal

from .. import unpack
from ..errors import InputError
from ..readers import ReadOptions, read_file
from ..session import schema, store
from ..session.events import Session, Started
from ..session.files import being_written
from ..session.masking import without_secrets
from .feed import Feed

POLL = 0.25


def open_feed(path: Path, read_options: ReadOptions | None = None) -> Feed:
    try:
        ours = schema.is_session(unpack.head(path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not ours:
        return Feed(read_file(path, read_options or ReadOptions()), path)
    session = store.read_session(path)
    if schema.status_of(session.events) == "running":
        return Follower(session, path)
    return Feed(without_secrets(session), path)


class Follower(Feed):
    path: Path

    def __init__(self, session: Session, path: Path) -> None:
        super().__init__(session, path)
        self._offset: int | None = None  # of the first line not read yet
        threading.Thread(target=self._follow, name="follower", daemon=True).start()

    @property
    def live(self) -> bool:
        return schema.status_of(self.session.events) == "running"

    def stop(self) -> None:
        if self.live:
            self._ask("stop")

    def inspect(self) -> None:
        super().inspect()
        self._ask("inspect")

    def _ask(self, what: Literal["stop", "inspect"]) -> None:
        try:
            store.request_file(self.path, what).touch()
        except OSError as error:
            raise InputError(f"cannot ask the run to {what}: {error.strerror}") from None

    def _follow(self) -> None:
        events = self.session.events
        hosts = [event.node.host for event in events if isinstance(event, Started)]
        while self.live:
            time.sleep(POLL)
            alive = being_written(self.path, hosts[-1] if hosts else None)
            with contextlib.suppress(OSError, InputError):
                self._read_on()
            if not alive and self.live:
                events.append(store.abandoned(self.session))

    def _read_on(self) -> None:
        """The file is opened anew each time: NFS shows new data only then."""
        events = self.session.events
        with self.path.open("rb") as file:
            if not schema.is_journal(file.readline()):
                events.extend(store.read_session(self.path).events[len(events) :])
                return
            if self._offset is None:
                for _ in events:
                    file.readline()
                self._offset = file.tell()
            file.seek(self._offset)
            lines, newline, _ = file.read().rpartition(b"\n")
        events.extend(schema.decode_lines(lines))
        self._offset += len(lines + newline)
