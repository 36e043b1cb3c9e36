"""The system calls that isolation needs, and Python has no function for."""

import ctypes
import os
from typing import Any

libc = ctypes.CDLL(None, use_errno=True)

NEW_MOUNTS, NEW_USER = 0x20000, 0x10000000  # CLONE_NEWNS and CLONE_NEWUSER
AT_CWD = -100  # in place of a folder's descriptor


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def syscall(*arguments: Any) -> int:
    wide = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    return checked(libc.syscall(*wide))
