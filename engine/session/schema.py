"""The session file: its two layouts, its versions and its checks.

A finished session is one JSON document. While a run is going, the same path holds a journal: a
header line, then one event a line. Both are data alone, so opening one executes nothing.
"""

import codecs
import contextlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, get_args

import msgspec

from ..errors import InputError
from .events import (
    AtPoint,
    Declared,
    Dissected,
    Ended,
    Event,
    Executed,
    Foreseen,
    Inspected,
    KnownEvent,
    Launched,
    Noticed,
    OfA,
    OfRun,
    Sampled,
    Samples,
    Session,
    Stacks,
    Status,
    Steps,
    StepsChanged,
    StepsDissected,
    Traced,
    Unrecognised,
)
from .parts import callers_come_first
from .spec import Spec, StudySpec

VERSION = 2  # 2 adds events and fields to 1
DOCUMENT, JOURNAL = "costtui-session", "costtui-journal"
_FIRST_KEY = rb'("format"\s*:\s*"costtui-|"events"\s*:\s*\[[^]]*?"event"\s*:)'
_START = re.compile(rb"[^{]{0,200}\{\s*" + _FIRST_KEY)


class SessionHeader(msgspec.Struct):
    format: str
    version: int
    spec: Spec


class SessionFile(SessionHeader):
    """A costtui session: what was asked for, and every event in order."""

    status: Status
    events: list[KnownEvent]


class _Unread(msgspec.Struct):
    """A session or a journal's first line, whose version is checked before its records."""

    format: str
    version: int
    spec: msgspec.Raw = msgspec.Raw(b"null")
    events: list[msgspec.Raw] = []


_events = msgspec.json.Decoder(KnownEvent)
_KINDS = frozenset(kind.__struct_config__.tag for kind in get_args(KnownEvent))


def json_schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **msgspec.json.schema(SessionFile),
    }


def _encode(value: object) -> bytes:
    if isinstance(value, Unrecognised):
        value = value.original
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # a name that was not UTF-8 on the command line or the disk
        return json.dumps(msgspec.to_builtins(value), ensure_ascii=False).encode(errors="replace")


def encode_header(spec: Spec) -> bytes:
    return _encode(SessionHeader(JOURNAL, VERSION, spec)) + b"\n"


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


def decode_first_line(line: bytes) -> SessionHeader:
    """A document's first line gives a `SessionFile` with no events."""
    data, kind = (line, SessionHeader) if is_journal(line) else (line + b"]}", SessionFile)
    with _reading():
        return msgspec.json.decode(data, type=kind)


def decode_lines(data: bytes) -> list[Event]:
    """The events of a journal."""
    with _reading():
        return _decode_events(filter(bytes.strip, data.splitlines()))


def decode(data: bytes) -> Session:
    """A journal's last line is left out if it is unfinished."""
    data = data.removeprefix(codecs.BOM_UTF8)
    first, _, lines = data.partition(b"\n") if is_journal(data) else (data, b"", b"")
    with _reading():
        file = msgspec.json.decode(first, type=_Unread)
        _check_identity(file)
        events = _decode_events(file.events) + decode_lines(lines.rpartition(b"\n")[0])
        session = Session(msgspec.json.decode(file.spec, type=Spec), events)
    _check(session)
    return session


def _decode_events(records: Iterable[bytes | msgspec.Raw]) -> list[Event]:
    """One of a kind that a later release added is kept as it came."""
    events: list[Event] = []
    for record in records:
        try:
            events.append(_events.decode(record))
        except msgspec.ValidationError:
            original = msgspec.json.decode(record, type=dict[str, Any])
            inner = original.get("inner") if original.get("event") == "of-a" else None
            kind = (inner if isinstance(inner, dict) else original).get("event")
            if not isinstance(kind, str) or kind in _KINDS:
                raise
            events.append(Unrecognised(at=events[-1].at if events else 0.0, original=original))
    return events


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _damaged(error) from None


def _check_identity(identity: _Unread) -> None:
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
    if of_a := [event.inner for event in session.events if isinstance(event, OfA)]:
        _check(Session(session.spec, list(of_a)))
    count, runs = 0, set()
    for event in session.events:
        named: list[int | None] = []
        if isinstance(event, Declared):
            if count:
                raise InputError("the session is damaged: it declares two studies")
            count, named = len(event.study.series), list(_series_named(event.study))
        elif isinstance(
            event, AtPoint | Executed | Foreseen | Inspected | Launched | Noticed | Traced
        ):
            named = [event.series]
        if any(index is not None and not 0 <= index < count for index in named):
            raise InputError("the session is damaged: it refers to a series that it lacks")
        if isinstance(event, Samples) and min(event.seconds, default=0) < 0:
            raise InputError("the session is damaged: it holds a negative time")
        if isinstance(event, Launched):
            runs.add(event.run)
        if isinstance(event, OfRun) and event.run not in runs:
            raise InputError("the session is damaged: it refers to a run that it lacks")
        if isinstance(event, Steps) and not _steps_add_up(event):
            raise InputError("the session is damaged: it holds impossible counts or times of steps")
        if isinstance(event, Stacks | Sampled) and not all(
            (each.own is None or 0 <= each.own < len(each.lines))
            and each.count > 0
            and (each.lines or isinstance(event, Stacks))
            for each in event.stacks
        ):
            raise InputError("the session is damaged: it refers to a line that a stack lacks")
        if isinstance(event, StepsChanged) and not min(event.before.value, event.after.value) > 0:
            raise InputError("the session is damaged: it holds a step that took no time")
        if isinstance(event, Inspected) and not _sites_exist(event):
            raise InputError("the session is damaged: it refers to a line that it lacks")
        if isinstance(event, Dissected | StepsDissected) and not event.dissection.is_whole():
            raise InputError("the session is damaged: it refers to a part of a step that it lacks")


def _steps_add_up(event: Steps) -> bool:
    times = [time for group in event.groups for time in (*group.seconds, *group.some)]
    times += [*event.apart.values(), *event.between.values(), *event.within.values()]
    counts = [group.count for group in event.groups]
    possible = all(0 <= time < 1e30 for time in (*times, *event.first_tokens))
    return possible and min(counts, default=1) > 0 and sum(counts) <= event.count


def _sites_exist(event: Inspected) -> bool:
    return callers_come_first(event.sites) and all(
        0 <= at < len(event.sites)
        for look in event.looks
        for at in (
            *look.host,
            *look.device,
            *look.hits,
            *look.launches,
            *look.causes,
            *look.details,
            *(look.slow or ())[:1],
        )
    )


def _series_named(study: StudySpec) -> Iterator[int | None]:
    yield from (series.baseline for series in study.series)
    for budget in study.budgets:
        yield from (budget.total, *(term.series for term in budget.parts + budget.memos))
    for derived in study.derived:
        yield from (*derived.totals, *(term.series for term in derived.terms))
    for ratio in study.ratios:
        yield from (term.series for term in ratio.measured + ratio.against)
