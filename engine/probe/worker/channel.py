"""Messages between the engine and a worker: one JSON object a line, over a Unix socket.

A socket rather than a pipe, because `torchrun` passes no file descriptors on to its ranks. Messages
are dataclasses, checked against their annotations when they are read. msgspec does that for
sessions, but a worker has only the standard library. Bytes follow their line as they are, since
they may be a whole model.
"""

import dataclasses
import functools
import json
import select
import socket
import types
import typing
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from .protocol import Reply, Requests

Sent = TypeVar("Sent")
Received = TypeVar("Received")
Check = Callable[[Any], Any]  # gives the decoded value, or raises ProtocolError

_TAG = "type"
_BYTES = "\0"  # the key of an object that stands for so many bytes after the line


class Channel(Generic[Sent, Received]):
    """mypy checks what is sent, and what is received is checked against `expected`."""

    def __init__(self, connection: socket.socket, expected: Any) -> None:
        self._connection, self._expected = connection, expected
        self._buffer = bytearray()
        self._poll = select.poll()
        self._poll.register(connection, select.POLLIN)

    def send(self, message: Sent) -> None:
        attached: list[bytes | bytearray] = []
        for part in (encode(message, attached.append), *attached):
            self._connection.sendall(part)

    def receive(self, timeout: float | None = None) -> Received | None:
        """The next message, or None if none came in time. EOFError once the other side is gone."""
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            if not self._poll.poll(None if timeout is None else timeout * 1000):
                return None
            self._fill()
        message: Received = decode(self._take(end + 1), self._expected, self._take)
        return message

    def _take(self, count: int) -> bytearray:
        while len(self._buffer) < count:
            self._fill()
        taken, self._buffer = self._buffer, self._buffer[count:]
        del taken[count:]
        return taken

    def _fill(self) -> None:
        try:
            data = self._connection.recv(1 << 18)
        except ConnectionError:
            data = b""
        if not data:
            raise EOFError
        self._buffer += data

    def close(self) -> None:
        self._connection.close()


def to_worker(connection: socket.socket) -> Channel[Requests, Reply]:
    return Channel(connection, Reply)


def to_engine(connection: socket.socket) -> Channel[Reply, Requests]:
    return Channel(connection, Requests)


def connect(address: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    return connection


class ProtocolError(Exception):
    """A message that does not have the type that its reader expects."""


def encode(message: object, attach: Callable[[bytes | bytearray], object] = len) -> bytes:
    def plain(value: object) -> dict[str, Any]:
        if not isinstance(value, bytes | bytearray):
            return _fields(value)
        attach(value)
        return {_BYTES: len(value)}

    return json.dumps(message, default=plain).encode() + b"\n"


def decode(line: bytes | bytearray, kind: Any, take: Callable[[int], object] = int) -> Any:
    """`kind` is a dataclass, or a union of them. `take` gives the bytes that follow."""
    try:
        found = json.loads(line, object_hook=lambda o: take(o[_BYTES]) if _BYTES in o else o)
        return _check_for(kind)(found)
    except (ValueError, TypeError) as error:  # not JSON, or a field is missing
        raise ProtocolError(str(error)) from None


def _fields(message: object) -> dict[str, Any]:
    if not dataclasses.is_dataclass(message):
        raise TypeError(f"a value of type {type(message).__name__} cannot be sent to costtui")
    return {_TAG: type(message).__name__, **vars(message)}


@functools.cache
def _check_for(kind: Any) -> Check:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return lambda value: value
    if origin is list:
        item, plain = _check_for(arguments[0]), {arguments[0]}

        def check(value: Any) -> Any:
            ready = set(map(type, _expect(value, (list,)))) <= plain  # such as a visit's samples
            return value if ready else [item(each) for each in value]

        return check
    if origin is dict:
        item = _check_for(arguments[1])
        return lambda value: {key: item(each) for key, each in _expect(value, (dict,)).items()}
    if origin is typing.Literal:
        return lambda value: value if value in arguments else _refuse(value, repr(arguments))
    return _one_of(arguments if origin in (typing.Union, types.UnionType) else (kind,))


def _one_of(kinds: tuple[Any, ...]) -> Check:
    """Plain types, dataclasses, and at most one container or literal."""
    records = {kind.__name__: kind for kind in kinds if hasattr(kind, "__dataclass_fields__")}
    generic = next((kind for kind in kinds if typing.get_origin(kind)), None)
    plain = {kind for kind in kinds if kind not in (generic, *records.values())}
    if float in plain:
        plain.add(int)

    def check(value: Any) -> Any:
        if type(value) in plain:
            return value
        if isinstance(value, dict) and (record := records.get(str(value.get(_TAG)))):
            return _record(record, value)
        return _check_for(generic)(value) if generic else _refuse(value, _names(kinds))

    return check


@functools.cache
def _field_checks(record: Any) -> dict[str, Check]:
    return {name: _check_for(kind) for name, kind in typing.get_type_hints(record).items()}


def _record(record: Any, value: dict[str, Any]) -> Any:
    checks, fields = _field_checks(record), {}
    for name in value.keys() - {_TAG}:
        if name not in checks:
            raise ProtocolError(f"{record.__name__} has no field {name!r}")
        try:
            fields[name] = checks[name](value[name])
        except ProtocolError as error:
            raise ProtocolError(f"{record.__name__}.{name}: {error}") from None
    return record(**fields)


def _expect(value: Any, kinds: tuple[type, ...]) -> Any:
    return value if isinstance(value, kinds) else _refuse(value, _names(kinds))


def _names(kinds: tuple[Any, ...]) -> str:
    return " or ".join(kind.__name__ for kind in kinds)


def _refuse(value: Any, expected: str) -> Any:
    raise ProtocolError(f"expected {expected}, not {value!r:.60}")
