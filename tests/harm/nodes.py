"""Runs a command as on a node that forbids some system calls: `python nodes.py KIND COMMAND...`.

Docker's default seccomp filter forbids `unshare` in this way.
"""

import ctypes
import errno
import os
import struct
import sys

UNSHARE, LANDLOCK = {"x86_64": 272, "aarch64": 97}[os.uname().machine], 444
FORBIDDEN = {"overlay": [], "refusal": [UNSHARE], "neither": [UNSHARE, LANDLOCK]}


def on_node(kind, python=sys.executable):
    return [python, __file__, kind]


def forbid(numbers):
    steps = [(0x20, 0, 0, 0)]
    for number in numbers:
        steps += [(0x15, 0, 1, number), (0x06, 0, 0, 0x50000 | errno.EPERM)]
    steps.append((0x06, 0, 0, 0x7FFF0000))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc, program = ctypes.CDLL(None), struct.pack("HP", len(steps), ctypes.addressof(code))
    assert libc.prctl(38, 1, 0, 0, 0) == 0 and libc.prctl(22, 2, program, 0, 0) == 0


if __name__ == "__main__":
    forbid(FORBIDDEN[sys.argv[1]])
    os.execvp(sys.argv[2], sys.argv[2:])
