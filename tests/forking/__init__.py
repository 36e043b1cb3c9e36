"""A quick start for the `costtui` command, most of whose time in a test goes on imports.

A server imports costtui once, and forks for each command. The test starts a small client in the
command's place. The fork takes over the client's arguments, environment, folder, umask and open
files, and the client ends as the fork did.

Nothing else carries over. A test of signals, terminals, limits or the start-up itself must start a
real interpreter.
"""

import atexit
import functools
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
# Python, the dynamic loader or a library reads these once, before the server forks.
READ_AT_START = ("PYTHON", "LD_", "LANG", "LC_", "TZ", "OMP_", "COSTTUI_")
SERVER_ENV = dict(os.environ)


def python(env=os.environ, wrapper=()):
    """Words that stand for `python`, before a script or `-m MODULE`, in that environment.

    A `wrapper` is a command that the server, and so each fork, runs under.
    """
    if _read_at_start(env) != _read_at_start(SERVER_ENV):
        return [*wrapper, sys.executable]
    return [sys.executable, "-IS", str(HERE / "client.py"), _start_server(*wrapper)]


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(READ_AT_START)}


@functools.cache
def _start_server(*wrapper):
    """Gives its address. It ends when its input does, and so cannot outlive the tests."""
    folder = tempfile.TemporaryDirectory(dir="/tmp")  # a socket's path must be short
    address = f"{folder.name}/socket"
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address)
        listener.listen()
        server = subprocess.Popen(
            [*wrapper, sys.executable, HERE / "server.py", str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            cwd=folder.name,
            env=SERVER_ENV,
        )
    atexit.register(folder.cleanup)
    atexit.register(server.communicate)
    return address
