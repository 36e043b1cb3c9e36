"""Messages between the engine and a worker: one JSON object a line, over a Unix socket.

A socket rather than a pipe, because `torchrun` passes no file descriptors on to its ranks.
"""

import json
import select
import socket
from collections import deque
from typing import Any

Message = dict[str, Any]


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._lines: deque[bytes] = deque()
        self._partial = bytearray()
        self._poll = select.poll()
        self._poll.register(connection, select.POLLIN)

    def send(self, message: Message) -> None:
        self._connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self, timeout: float | None = None) -> Message | None:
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
        message: Message = json.loads(self._lines.popleft())
        return message

    def close(self) -> None:
        self._connection.close()


def connect(address: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    return connection
