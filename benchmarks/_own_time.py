"""Lets a workload tell `doors.py` when its own code ran.

It sends datagrams on loopback, because a trial's files are hidden and its process is killed. Time
in which the process was stopped, or ran under costtui's tracer, is not its own.
"""

import os
import socket
import struct
import sys
import time

PORT = "OWN_TIME_PORT"
SPAN = struct.Struct("dd")
EVERY = 0.02  # seconds


class Own:
    """A context manager, which adds short stretches up before it sends them."""

    def __init__(self):
        self.owed = self.sent = 0.0

    def __enter__(self):
        self.began = time.monotonic(), time.process_time()

    def __exit__(self, *failure):
        now = time.monotonic()
        if not sys.gettrace():
            self.owed += min(now - self.began[0], time.process_time() - self.began[1])
        if now - self.sent > EVERY:
            with socket.socket(type=socket.SOCK_DGRAM) as out:
                out.sendto(SPAN.pack(now - self.owed, now), ("127.0.0.1", int(os.environ[PORT])))
            self.owed, self.sent = 0.0, now


own = Own()
