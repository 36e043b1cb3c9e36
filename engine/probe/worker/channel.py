"""Messages between the engine and a worker: one JSON object a line, over a Unix socket.

A socket rather than a pipe, because `torchrun` passes no file descriptors on to its ranks.
"""

import select
import socket
from collections import deque
from typing import Any, Generic, TypeVar

from . import codec
from .protocol import Reply, Requests

Sent = TypeVar("Sent")
Received = TypeVar("Received")


class Channel(Generic[Sent, Received]):
    """mypy checks what is sent, and what is received is checked against `expected`."""

    def __init__(self, connection: socket.socket, expected: Any) -> None:
        self._connection, self._expected = connection, expected
        self._lines: deque[bytes] = deque()
        self._partial = bytearray()
        self._poll = select.poll()
        self._poll.register(connection, select.POLLIN)

    def send(self, message: Sent) -> None:
        self._connection.sendall(codec.encode(message))

    def receive(self, timeout: float | None = None) -> Received | None:
        """The next message, or None if none came in time. EOFError once the other side is gone."""
        while not self._lines:
            if not self._poll.poll(None if timeout is None else timeout * 1000):
                return None
            try:
                data = self._connection.recv(1 << 18)
            except ConnectionError:
                data = b""
            if not data:
                raise EOFError
            self._partial += data
            if b"\n" in data:
                *lines, rest = bytes(self._partial).split(b"\n")
                self._lines.extend(lines)
                self._partial = bytearray(rest)
        message: Received = codec.decode(self._lines.popleft(), self._expected)
        return message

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
