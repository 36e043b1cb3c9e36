"""`client.py ADDRESS ARGUMENTS...` has the server run `python ARGUMENTS...` in its place."""

import contextlib
import marshal
import os
import signal
import socket
import sys


def inherited_descriptors():
    for number in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):  # the listing's own is closed by now
            os.fstat(number)
            yield number


numbers = list(inherited_descriptors())
request = marshal.dumps((sys.argv[2:], dict(os.environ), os.getcwd(), os.umask(0), numbers))
with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
    server.connect(sys.argv[1])
    socket.send_fds(server, [request], numbers)
    status = int(server.recv(16))
if status < 0:
    with contextlib.suppress(OSError):  # SIGKILL has no handler
        signal.signal(-status, signal.SIG_DFL)
    signal.raise_signal(-status)
os._exit(status)
