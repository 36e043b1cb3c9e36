"""A helper process that makes a mount namespace in which every write goes to a scratch folder.

Each folder gets an overlay, whose upper layer is at the same path under the scratch folder. Without
privilege, a folder with a mount beneath it cannot be a lower layer. Its subfolders are overlaid
one by one instead, and it becomes read-only, like everything else that has no overlay.
"""

import contextlib
import os
import re
import resource
import stat
import struct
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...probe.trial.shadow import SHARED_MEMORY
from .linux import AT_CWD, NEW_MOUNTS, NEW_USER, checked, libc, syscall

_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000
_MOUNT_SETATTR, _AT_RECURSIVE, _READ_ONLY = 442, 0x8000, 1
_KERNELS = ("/proc", "/sys", "/dev")  # these hold none of the user's files, apart from /dev/shm


def main(files: str, direct: list[str], needed: list[str], likely: list[str]) -> None:
    """Prints "whole" if the folders in `needed` can be written as they can outside, and else
    "partial". It then waits for its input to end, since the namespace must not end before costtui
    has opened it. `likely` are other folders that the trial may write in."""
    for folder in (*needed, *likely, *direct):  # an automounter cannot reach into the namespace
        os.access(f"{folder}/.", os.F_OK)
    ours = all(map(_is_ours, needed))
    privileged = _unshare()
    _mount(None, "/", None, _RECURSIVE | _PRIVATE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    covered = [*_coverable("/", _mounts())]
    sockets = [each for each in _sockets() if _within(each, covered) and not _within(each, direct)]
    opened = {path: os.open(path, os.O_PATH) for path in (*direct, *sockets)}
    for folder in (each for each in (*needed, *likely) if _within(each, covered)):
        mirror(Path(folder), Path(files))
    layers = {folder: _layers(folder, files, number) for number, folder in enumerate(covered)}
    memory = _memory_layers(Path(direct[0]) / "shm")
    writable = [folder for folder, options in layers.items() if _overlay(folder, options)]
    if not writable or not _overlay(SHARED_MEMORY, memory):
        sys.exit("no overlay could be mounted")
    whole = (privileged or ours) and all(
        _within(each, [*writable, SHARED_MEMORY]) for each in needed
    )
    for path, descriptor in opened.items():
        with contextlib.suppress(OSError):
            _mount(f"/proc/self/fd/{descriptor}", path, None, _BIND | _RECURSIVE)
            writable.append(path)
    _set_read_only("/", True, _AT_RECURSIVE)
    for path in (*writable, SHARED_MEMORY, *_KERNELS, "/dev/pts", "/dev/mqueue"):
        with contextlib.suppress(OSError):
            _set_read_only(path, False)
    print("whole" if whole else "partial", flush=True)
    sys.stdin.read()


def _unshare() -> bool:
    """Says whether it had the privilege to do without a user namespace. The user keeps their id."""
    if libc.unshare(NEW_MOUNTS) == 0:
        return True
    user, group = os.geteuid(), os.getegid()
    checked(libc.unshare(NEW_USER | NEW_MOUNTS))
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    return False


def _mounts() -> dict[str, bool]:
    """Whether each is writable."""
    found = {}
    for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
        path, options = line.split()[4:6]
        path = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), path)
        found[os.fsdecode(path)] = options.startswith(b"rw")
    return found


def _coverable(folder: str, mounts: dict[str, bool]) -> Iterator[str]:
    """/run stays read-only, since a socket cannot be reached through an overlay."""
    if folder in (*_KERNELS, "/run"):
        return
    if not any(path != folder and _within(path, [folder]) for path in mounts):
        if mounts.get(max((p for p in mounts if _within(folder, [p])), key=len, default="")):
            yield folder
        return
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for inner in [each.path for each in entries if each.is_dir(follow_symlinks=False)]:
            yield from _coverable(inner, mounts)


def _within(path: str, folders: Sequence[str]) -> bool:
    return f"{path}/".startswith(tuple(f"{folder.rstrip('/')}/" for folder in folders))


def _sockets() -> set[str]:
    lines = os.fsdecode(Path("/proc/net/unix").read_bytes()).splitlines()
    paths = {line[line.index(" /") + 1 :] for line in lines if " /" in line}
    return {os.path.realpath(path) for path in paths if os.access(path, os.W_OK)}


def mirror(folder: Path, files: Path) -> None:
    """Makes the folder in the upper layer. The kernel would do so at the first write, but in a user
    namespace it cannot if another user owns any folder on the way, as root does /scratch/users."""
    for each in (*reversed(folder.parents), folder):
        with contextlib.suppress(OSError):
            mode, mirrored = stat.S_IMODE(each.stat().st_mode), files / each.relative_to("/")
            mirrored.mkdir()
            mirrored.chmod(mode | 0o700)


def _is_ours(folder: str) -> bool:
    """Nor can it copy a file of another owner or group, as those in a project's shared folder are.
    In a folder like /tmp, the others' files are not the trial's to change anyway."""
    about = Path(folder).stat()
    ours = (about.st_uid, about.st_gid) == (os.geteuid(), os.getegid())
    return ours or bool(about.st_mode & stat.S_ISVTX)


def _layers(folder: str, files: str, number: int) -> str | None:
    try:
        mirror(Path(folder), Path(files))
        (work := Path(f"{files}.work/{number}")).mkdir()
        return _by_descriptor(lowerdir=folder, upperdir=files + folder, workdir=work)
    except OSError:
        return None


def _overlay(folder: str, layers: str | None) -> bool:
    """`volatile` spares the scratch folder's whole disk a sync when the trial ends."""
    with contextlib.suppress(OSError):
        if layers:
            _mount("overlay", folder, "overlay", 0, f"{layers},userxattr,volatile")
            return True
    return False


def _memory_layers(memory: Path) -> str:
    """Those of /dev/shm are in memory, since a DataLoader sends each batch through it."""
    memory.mkdir()
    _mount("tmpfs", str(memory), "tmpfs", 0)
    for name in ("upper", "work"):
        (memory / name).mkdir()
    return _by_descriptor(
        lowerdir=SHARED_MEMORY, upperdir=memory / "upper", workdir=memory / "work"
    )


def _by_descriptor(**paths: str | Path) -> str:
    """The scratch folder's own path is about to be covered."""
    return ",".join(f"{name}=/proc/self/fd/{os.open(at, os.O_PATH)}" for name, at in paths.items())


def _mount(source: str | None, path: str, kind: str | None, flags: int, options: str = "") -> None:
    words = [each and os.fsencode(each) for each in (source, path, kind)]
    checked(libc.mount(*words, flags, options.encode()))


def _set_read_only(path: str, on: bool, flags: int = 0) -> None:
    change = struct.pack("4Q", _READ_ONLY * on, _READ_ONLY * (not on), 0, 0)
    syscall(_MOUNT_SETATTR, AT_CWD, os.fsencode(path), flags, change, len(change))
