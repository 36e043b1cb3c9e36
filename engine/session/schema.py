"""The session file: its two layouts, its versions and its checks.

A finished session is one JSON document. While a run is going, the same path holds a journal: a
header line, then one event a line. Both are data alone, so opening one executes nothing.
"""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import msgspec

from ..errors import InputError
from .events import AtPoint, Declared, Ended, Event, Executed, Noticed, Samples, Status, Traced
from .session import Session
from .spec import Spec, StudySpec

VERSION = 1
DOCUMENT, JOURNAL = "costtui-session", "costtui-journal"
_FIRST_KEY = rb'("format"\s*:\s*"costtui-|"events"\s*:\s*\[[^]]*?"event"\s*:)'
_START = re.compile(rb"[^{]{0,200}\{\s*" + _FIRST_KEY)


class _Identity(msgspec.Struct):
    format: str
    version: int


class Header(_Identity):
    spec: Spec


class SessionFile(Header):
    """A costtui session: what was asked for, and every event in order."""

    status: Status
    events: list[Event]


HeaderT = TypeVar("HeaderT", bound=Header)
_events = msgspec.json.Decoder(Event)


def json_schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **msgspec.json.schema(SessionFile),
    }


def _encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # a name that was not UTF-8 on the command line or the disk
        return json.dumps(msgspec.to_builtins(value), ensure_ascii=False).encode(errors="replace")


def encode_header(spec: Spec) -> bytes:
    return _encode(Header(JOURNAL, VERSION, spec)) + b"\n"


def encode_lines(events: Sequence[Event]) -> bytes:
    return b"".join(_encode(event) + b"\n" for event in events)


def encode_document(spec: Spec, events: Sequence[Event]) -> bytes:
    """One event a line, after a first line that is enough to list the session by."""
    empty = _encode(SessionFile(DOCUMENT, VERSION, spec, status_of(events), []))
    return empty.removesuffix(b"]}") + b"\n" + b",\n".join(map(_encode, events)) + b"\n]}\n"


def status_of(events: Sequence[Event]) -> Status:
    last = events[-1] if events else None
    return last.status if isinstance(last, Ended) else "running"


def is_session(start: bytes) -> bool:
    """By its first keys, in our order or sorted, as after a pass through `jq -S`.

    Stray text before them still counts, so that the error is about a session and not a table.
    """
    return _START.match(start) is not None


def is_journal(start: bytes) -> bool:
    return start.startswith(b'{"format":"%b"' % JOURNAL.encode())


def decode_first_line(line: bytes) -> Header:
    if is_journal(line):
        return _decode(line, Header)
    return _decode(line + b"]}", SessionFile)


def decode_lines(data: bytes) -> list[Event]:
    try:
        events: list[Event] = _events.decode_lines(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _damaged(error) from None
    return events


def decode(data: bytes) -> Session:
    """A journal's last line is left out if it is unfinished."""
    data = data.removeprefix(codecs.BOM_UTF8)
    if is_journal(data):
        header, _, lines = data.partition(b"\n")
        session = Session(_decode(header, Header).spec, decode_lines(lines.rpartition(b"\n")[0]))
    else:
        file = _decode(data, SessionFile)
        session = Session(file.spec, file.events)
    _check(session)
    return session


def _decode(data: bytes, kind: type[HeaderT]) -> HeaderT:
    try:
        try:
            found = msgspec.json.decode(data, type=kind)
        except msgspec.ValidationError:
            _check_identity(msgspec.json.decode(data, type=_Identity))
            raise
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _damaged(error) from None
    _check_identity(found)
    return found


def _check_identity(identity: _Identity) -> None:
    if identity.format not in (DOCUMENT, JOURNAL) or identity.version < 1:
        raise InputError("it is not a costtui session")
    if identity.version > VERSION:
        raise InputError(
            f"it is a session of format version {identity.version}, and this costtui reads up to "
            f"{VERSION}: upgrade costtui"
        )


def _damaged(error: Exception) -> InputError:
    if "truncated" in str(error):
        return InputError("the session is cut short: copy the whole file again")
    return InputError(f"the session is damaged: {error}")


def _check(session: Session) -> None:
    """What the types cannot say, and analysis relies on."""
    count = 0
    for event in session.events:
        named: list[int | None] = []
        if isinstance(event, Declared):
            if count:
                raise InputError("the session is damaged: it declares two studies")
            count, named = len(event.study.series), list(_series_named(event.study))
        elif isinstance(event, AtPoint | Executed | Noticed | Traced):
            named = [event.series]
        if any(index is not None and not 0 <= index < count for index in named):
            raise InputError("the session is damaged: it refers to a series that it lacks")
        if isinstance(event, Samples) and min(event.seconds, default=0) < 0:
            raise InputError("the session is damaged: it holds a negative time")


def _series_named(study: StudySpec) -> Iterator[int | None]:
    yield from (series.baseline for series in study.series)
    for budget in study.budgets:
        yield from (budget.total, *(term.series for term in budget.parts + budget.memos))
    for derived in study.derived:
        yield from (*derived.totals, *(term.series for term in derived.terms))
    for ratio in study.ratios:
        yield from (term.series for term in ratio.measured + ratio.against)
