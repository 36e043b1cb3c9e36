"""Has the kernel refuse a trial's writes outside some folders, and notes which it refused.

Landlock does the refusing. It names no file, and lets a mode or a time be changed. So a seccomp
filter also shows each such call to a small process, which notes the path and refuses those too.
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import select
import socket
import stat
import struct
from pathlib import Path
from typing import NamedTuple

from ...probe.trial.shadow import SHARED_MEMORY, Places, is_special
from .linux import AT_CWD, checked, libc, syscall

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _REMOVE_AND_MAKE, _REFER, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
_NO_NEW_PRIVILEGES, _SET_PTRACER = 38, 0x59616D61
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_LONGEST_PATH = 4096


class _Call(NamedTuple):
    numbers: tuple[int, int | None]  # on x86-64, and on 64-bit Arm
    paths: tuple[int, ...]  # places among its arguments
    does: str  # "open", "change" (through a link), "remove", "create" or "move"
    at: bool = False  # a folder's descriptor comes before each path


_CALLS = (
    _Call((2, None), (0,), "open"),
    _Call((257, 56), (1,), "open", at=True),
    *(_Call((number, None), (0,), "change") for number in (90, 92, 132, 235)),  # chmod to utimes
    _Call((76, 45), (0,), "change"),  # truncate
    *(_Call(n, (1,), "change", at=True) for n in ((268, 53), (452, 452), (260, 54), (280, 88))),
    *(_Call((number, None), (0,), "remove") for number in (84, 87, 94)),  # rmdir, unlink, lchown
    _Call((263, 35), (1,), "remove", at=True),
    _Call((82, None), (0, 1), "move"),
    *(_Call(numbers, (1, 3), "move", at=True) for numbers in ((264, 38), (316, 276))),
    _Call((85, None), (0,), "move"),  # creat
    _Call((83, None), (0,), "create"),
    _Call((258, 34), (1,), "create", at=True),
    *(_Call((number, None), (1,), "create") for number in (86, 88)),  # link, symlink
    _Call((265, 37), (3,), "create", at=True),
    _Call((266, 36), (2,), "create", at=True),
)
# The place in `numbers`, the audit number of the architecture, and the number of `seccomp`.
_MACHINES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}


def landlock_version() -> int:
    """0 if the kernel has none."""
    try:
        return syscall(_CREATE_RULESET, 0, 0, 1)
    except OSError:
        return 0


def refuse_writes(direct: list[str], staged: str, notes: str) -> None:
    """For this process and all that it starts. Refused paths are added to the file `notes`."""
    checked(libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0))
    with contextlib.suppress(OSError, KeyError):  # a container may have a listener of its own
        _show_calls(Places(direct, staged), notes)
    version = landlock_version()
    of_files = _WRITE_FILE | _TRUNCATE * (version >= 3)
    every = of_files | _REMOVE_AND_MAKE | _REFER * (version >= 2)
    rules = syscall(_CREATE_RULESET, struct.pack("Q", every), 8, 0)
    allowed = dict.fromkeys([*direct, SHARED_MEMORY], every) | dict.fromkeys(
        ("/dev", "/proc", "/sys"), of_files
    )
    for inherited in Path("/proc/self/fd").iterdir():  # which /dev/stdout and /dev/fd/3 open anew
        with contextlib.suppress(OSError):
            if fcntl.fcntl(int(inherited.name), fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR):
                allowed[str(inherited)] = of_files
    for path, rights in allowed.items():
        with contextlib.suppress(OSError):  # it is a pipe, or is gone
            descriptor = os.open(path, os.O_PATH)
            syscall(_ADD_RULE, rules, 1, struct.pack("=Qi", rights, descriptor), 0)
    syscall(_RESTRICT_SELF, rules, 0)


def _show_calls(direct: Places, notes: str) -> None:
    machine, architecture, seccomp = _MACHINES[os.uname().machine]
    calls = {each.numbers[machine]: each for each in _CALLS if each.numbers[machine] is not None}
    ours, theirs = socket.socketpair()
    if not (child := os.fork()):
        try:
            if not os.fork():  # twice, so that the trial's own `os.wait` never meets it
                ours.close()
                os.closerange(0, 3)
                theirs.send(struct.pack("i", os.getpid()))
                _answer(socket.recv_fds(theirs, 1, 1)[1][0], calls, direct, notes)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    with ours, theirs:
        # Under Yama, only this process lets it read a path. Its children are left to Landlock.
        libc.prctl(_SET_PTRACER, ctypes.c_ulong(*struct.unpack("i", ours.recv(4))), 0, 0, 0)
        code = ctypes.create_string_buffer(program := _filter(architecture, calls))
        listener = syscall(
            seccomp, 1, 8, struct.pack("HP", len(program) // 8, ctypes.addressof(code))
        )
        socket.send_fds(ours, [b"."], [listener])


def _filter(architecture: int, calls: dict[int | None, _Call]) -> bytes:
    """A BPF program. Of the calls that open a file, it shows only those that may write."""
    load, if_equal, if_any, give = 0x20, 0x15, 0x45, 0x06
    allow, show = (give, 0, 0, 0x7FFF0000), (give, 0, 0, 0x7FC00000)
    steps = [(load, 0, 0, 4), (if_equal, 1, 0, architecture), allow, (load, 0, 0, 0)]
    for number, call in calls.items():
        flags = (load, 0, 0, 16 + 8 * (call.paths[0] + 1))
        then = [flags, (if_any, 0, 1, _WRITING), show, allow] if call.does == "open" else [show]
        steps += [(if_equal, 0, len(then), number or 0), *then]
    return b"".join(struct.pack("HBBI", *step) for step in [*steps, allow])


def _answer(listener: int, calls: dict[int | None, _Call], direct: Places, notes: str) -> None:
    """Until the last process with the filter has ended."""
    waiting, noted = select.poll(), set[str]()
    waiting.register(listener, select.POLLIN)
    while waiting.poll()[0][1] & select.POLLIN:
        with contextlib.suppress(OSError):  # the caller has been killed
            request = fcntl.ioctl(listener, _RECEIVE, bytes(80))
            key, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", request)
            path = _refused(pid, calls[number], arguments, direct)
            if path and path not in noted:
                noted.add(path)
                with Path(notes).open("ab") as file:
                    file.write(os.fsencode(path) + b"\0")
            reply = (-errno.EACCES, 0) if path else (0, _CONTINUE)
            fcntl.ioctl(listener, _SEND, struct.pack("QqiI", key, 0, *reply))


def _refused(pid: int, call: _Call, arguments: list[int], direct: Places) -> str | None:
    """A call that would fail anyway, as `mkdir` of a folder that exists does, is left to do so."""
    for place in call.paths:
        try:
            folder = ctypes.c_int(arguments[place - 1]).value if call.at else AT_CWD
            path = _path(pid, folder, arguments[place])
        except (OSError, OverflowError):
            continue
        if not path or is_special(os.path.normpath(path)):
            continue
        parent, name = os.path.split(path.rstrip("/"))
        follows = call.does in ("open", "change")
        path = os.path.realpath(path) if follows else f"{os.path.realpath(parent)}/{name}"
        if path in direct or is_special(path):
            continue
        try:
            mode = Path(path).lstat().st_mode
        except OSError:
            creates = call.does == "open" and arguments[place + 1] & os.O_CREAT
            if (creates or call.does in ("create", "move")) and Path(path).parent.is_dir():
                return path
        else:
            if call.does != "create" and not (call.does == "open" and stat.S_ISDIR(mode)):
                return path
    return None


def _path(pid: int, folder: int, address: int) -> str:
    """An empty one stays so. CUDA unlinks one as it starts, and gives up if that is refused."""
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        given = os.pread(memory.fileno(), _LONGEST_PATH, address).partition(b"\0")[0]
    base = f"/proc/{pid}/cwd" if folder == AT_CWD else f"/proc/{pid}/fd/{folder}"
    return (
        os.fsdecode(given)
        if given[:1] in (b"/", b"")
        else f"{Path(base).readlink()}/{os.fsdecode(given)}"
    )
