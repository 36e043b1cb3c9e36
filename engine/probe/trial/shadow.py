"""A copy-on-write view of the file system, for a trial that cannot have an overlay.

What the trial writes at /a/b is kept at ROOT/a/b. What it removes becomes a link there that leads
nowhere. All the state is in that tree, so every process of the trial has the same view.
"""

import errno
import os
import stat
from collections import deque
from collections.abc import Iterable

# The functions that `redirect` replaces, as they were.
from os import getcwd, link, listdir, lstat, mkdir, readlink, rmdir, symlink, unlink

from ..handlers import despite, raise_if_theirs

SHARED_MEMORY = "/dev/shm"
REMOVED = "/dev/null/removed"  # where such a link leads
MOST_LINKS = 40  # as in Linux


class Places:
    """Where a trial may write as usual.

    That is in any of `folders`, which are real paths, and in shared memory, where a DataLoader's
    workers make and remove files. The file `staged` lists what was there already, and is
    the user's.
    """

    def __init__(self, folders: Iterable[str], staged: str) -> None:
        self._folders = tuple(f"{folder}/" for folder in folders)
        with open(staged, "rb") as file:
            self._staged = set(os.fsdecode(file.read()).split("\0")) | {""}  # and the folder itself

    def __contains__(self, path: str) -> bool:
        path += "/"
        if path.startswith(self._folders):
            return True
        return path.startswith(f"{SHARED_MEMORY}/") and path.split("/")[3] not in self._staged


def is_special(path: str) -> bool:
    """A device, a descriptor or a setting of the kernel, and so no file of the user's."""
    return path.startswith(("/proc/", "/sys/", "/dev/")) and not path.startswith(SHARED_MEMORY)


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def _mode(path: str) -> int:
    """0 if there is no such file."""
    try:
        return lstat(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return 0


def _target(path: str) -> str | None:
    """Empty for a file that is no link, and None if there is no such file."""
    try:
        return readlink(path)
    except OSError as error:
        raise_if_theirs(error)
        return "" if error.errno == errno.EINVAL else None


class Shadow:
    """Its methods take a path as `resolve` gives it, and give the place of that file on disk."""

    def __init__(self, root: str, direct: Places) -> None:
        self._root, self._direct = root, direct

    def as_seen(self, place: str) -> str:
        return (
            place[len(self._root) :] or "/" if f"{place}/".startswith(f"{self._root}/") else place
        )

    def resolve(self, path: str, folder: int | None, follow: bool) -> str | None:
        """Absolute, and without links. None for what is no file of the user's."""
        if not path.startswith("/"):
            base = getcwd() if folder is None else readlink(f"/proc/self/fd/{folder}")
            path = f"{base}/{path}"
        parts, done, links = deque(self.as_seen(path).split("/")), "", 0
        while parts:
            part = parts.popleft()
            if part in ("", ".", ".."):
                done = done.rpartition("/")[0] if part == ".." else done
                continue
            done += f"/{part}"
            if is_special(done):
                return None
            target = _target(self._root + done)
            if target == REMOVED and any(parts):
                raise failure(errno.ENOENT)
            target = _target(done) if target is None else target
            if target and target != REMOVED and (parts or follow):
                if (links := links + 1) > MOST_LINKS:
                    raise failure(errno.ELOOP)
                done = "" if target.startswith("/") else done.rpartition("/")[0]
                parts.extendleft(reversed(self.as_seen(target).split("/")))
        return done or "/"

    def to_read(self, path: str) -> str:
        try:
            mode = 0 if path in self._direct else lstat(own := self._root + path).st_mode
        except FileNotFoundError:
            return path
        if stat.S_ISLNK(mode) and readlink(own) == REMOVED:
            raise failure(errno.ENOENT)
        in_both = stat.S_ISDIR(mode) and stat.S_ISDIR(_mode(path))
        return own if mode and not in_both else path

    def mode(self, path: str) -> int:
        try:
            return _mode(self.to_read(path))
        except (FileNotFoundError, NotADirectoryError):
            return 0

    def to_open(self, path: str, flags: int) -> str:
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            return self.to_change(path)
        if flags & os.O_CREAT and (flags & os.O_EXCL or not self.mode(path)):
            return self.to_create(path)
        if flags & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC):
            return self.to_change(path, content=not flags & os.O_TRUNC)
        return self.to_read(path)

    def to_create(self, path: str) -> str:
        if path in self._direct:
            return path
        if self.mode(path):
            raise failure(errno.EEXIST)
        own = self._with_parent(path)
        if _target(own) == REMOVED:
            with despite(FileNotFoundError):
                unlink(own)
        return own

    def to_replace(self, path: str) -> str:
        """For a rename, which needs none of what is there."""
        if path in self._direct or not (mode := self.mode(path)):
            return self.to_create(path)
        if stat.S_ISDIR(mode):
            self.remove_folder(path)
            return self.to_create(path)
        return self._with_parent(path)

    def to_change(self, path: str, content: bool = True) -> str:
        """Copies the user's file, or without `content` makes an empty one like it."""
        if path in self._direct:
            return path
        if not (mode := self.mode(path)):
            raise failure(errno.ENOENT)
        own = self._with_parent(path)
        if _mode(own):
            return own
        with despite(FileExistsError):  # another process was quicker
            if stat.S_ISDIR(mode):
                mkdir(own)
            elif stat.S_ISLNK(mode):
                symlink(readlink(path), own)
            elif stat.S_ISREG(mode):
                self._copy(path, own, content)
            else:
                return path  # a pipe or a socket holds nothing
        return own

    def _copy(self, path: str, own: str, content: bool) -> None:
        """It appears whole, since another rank may be reading it."""
        import shutil

        partial = f"{self._root}.work/{os.urandom(8).hex()}"
        if content:
            shutil.copy2(path, partial)
        else:
            os.close(os.open(partial, os.O_CREAT | os.O_WRONLY, stat.S_IMODE(_mode(path))))
        try:
            link(partial, own)
        finally:
            unlink(partial)

    def _with_parent(self, path: str) -> str:
        parent = os.path.dirname(path)
        if not stat.S_ISDIR(mode := self.mode(parent)):
            raise failure(errno.ENOTDIR if mode else errno.ENOENT)
        if not _mode(self._root + parent):
            self.to_change(parent)
        return self._root + path

    def names(self, path: str) -> list[str]:
        listed, own = listdir(self.to_read(path)), self._root + path
        if not self.has_changes(path):
            return listed
        every = dict.fromkeys([*listed, *listdir(own)])
        return [name for name in every if _target(f"{own}/{name}") != REMOVED]

    def has_changes(self, path: str) -> bool:
        return path not in self._direct and _mode(self._root + path) != 0

    def remove_file(self, path: str) -> None:
        if not (mode := self.mode(path)) or stat.S_ISDIR(mode):
            raise failure(errno.EISDIR if mode else errno.ENOENT)
        if path in self._direct or self.has_changes(path):
            unlink(self.to_read(path))
        self.hide(path)

    def remove_folder(self, path: str) -> None:
        if path in self._direct:
            return rmdir(path)
        if self.names(path):
            raise failure(errno.ENOTEMPTY)
        if self.has_changes(path):
            for name in listdir(own := self._root + path):
                unlink(f"{own}/{name}")
            rmdir(own)
        return self.hide(path)

    def hide(self, path: str) -> None:
        """The user's file at this path, if there is one."""
        if path not in self._direct and _mode(path):
            symlink(REMOVED, self._with_parent(path))

    def hide_within(self, path: str) -> None:
        """A new folder has taken the place of one of the user's, whose files must not show."""
        own = self._root + path
        if path not in self._direct and stat.S_ISDIR(_mode(own)) and stat.S_ISDIR(_mode(path)):
            for name in listdir(path):
                if _mode(f"{own}/{name}"):
                    self.hide_within(f"{path}/{name}")
                else:
                    symlink(REMOVED, f"{own}/{name}")

    def is_users_folder(self, path: str) -> bool:
        return path not in self._direct and stat.S_ISDIR(self.mode(path) & _mode(path))
