"""Leads Python's file functions, and libraries' savers, to the trial's shadow of the files."""

import abc
import builtins
import contextlib
import errno
import functools
import importlib.machinery
import io
import os
import stat
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ..handlers import despite
from ..unseen import after_import, calling, change_argument, replace
from .shadow import Places, Shadow, failure

# Libraries that hand a path to native code, as savers do.
# The module, the function, its argument's place and name, and the method of `_Paths` for it.
NATIVE_PATHS = (
    ("torch", "serialization._open_zipfile_writer", 0, "name_or_buffer", "written"),
    ("torch", "jit.ScriptModule.save", 1, "f", "written"),
    ("torch", "jit.RecursiveScriptModule.save", 1, "f", "written"),
    ("torch", "jit.save", 1, "f", "written"),
    ("torch", "autograd.profiler.profile.export_chrome_trace", 1, "path", "written"),
    ("torch", "jit.load", 0, "f", "read"),
    ("torch", "load", 0, "f", "read"),
    ("safetensors", "serialize_file", 1, "filename", "written"),
    ("safetensors", "safe_open", 0, "filename", "read"),
    ("tokenizers", "Tokenizer.save", 1, "path", "written"),
    ("sqlite3", "connect", 0, "database", "sqlite"),
    ("dbm.gnu", "open", 0, "filename", "database"),
    ("dbm.ndbm", "open", 0, "filename", "database"),
    ("h5py", "File.__init__", 1, "name", "hdf5"),
    (
        "orbax.checkpoint._src.serialization.tensorstore_utils",
        "build_kvstore_tspec",
        0,
        "directory",
        "folder",
    ),
    ("subprocess", "Popen._execute_child", 1, "args", "command"),
    ("subprocess", "Popen._execute_child", 6, "cwd", "read"),
)
_BESIDE_A_DATABASE = ("-wal", "-shm", "-journal", ".db", ".dir", ".pag")


def redirect(root: str, direct: Places) -> None:
    shadow = Shadow(root, direct)

    def resolved(path: Any, folder: int | None = None, follow: bool = True) -> str | None:
        if not isinstance(path, str | bytes | os.PathLike) or not (text := os.fsdecode(path)):
            return None  # a descriptor, or what the function itself will refuse
        return shadow.resolve(text, folder, follow)

    def hook(name: str, act: Callable[..., Any], follow: bool = True) -> None:
        """`act` is given the original function, the resolved path and the other arguments."""
        original = getattr(os, name)

        def call(path: Any = None, *args: Any, **kwargs: Any) -> Any:
            path = "." if path is None else path
            with _naming(path):
                follows = kwargs.get("follow_symlinks", follow)
                if (found := resolved(path, kwargs.get("dir_fd"), follows)) is None:
                    return original(path, *args, **kwargs)
                return act(original, found, *args, **kwargs)

        _install(name, call)

    def at(place: Callable[[str], str]) -> Callable[..., Any]:
        return lambda original, path, *args, **kwargs: original(place(path), *args, **kwargs)

    def open_file(original: Any, path: str, flags: int, *args: Any, **kwargs: Any) -> Any:
        return original(shadow.to_open(path, flags), flags, *args, **kwargs)

    def make_folder(original: Any, path: str, *args: Any, **kwargs: Any) -> None:
        original(shadow.to_create(path), *args, **kwargs)
        shadow.hide_within(path)

    for name in ("stat", "chdir", "statvfs", "getxattr", "listxattr"):
        hook(name, at(shadow.to_read))
    for name in ("lstat", "readlink"):
        hook(name, at(shadow.to_read), follow=False)
    for name in ("chmod", "chown", "utime", "truncate", "setxattr", "removexattr"):
        hook(name, at(shadow.to_change))
    for name in ("unlink", "remove"):
        hook(name, lambda original, path, **_: shadow.remove_file(path), follow=False)
    hook("rmdir", lambda original, path, **_: shadow.remove_folder(path), follow=False)
    hook("mkdir", make_folder, follow=False)
    hook("mkfifo", at(shadow.to_create), follow=False)
    hook("open", open_file)
    hook("access", at(shadow.to_read))
    _install("access", functools.partial(_false_on_error, os.access))
    _hook_pairs(shadow, resolved)
    _hook_listing(shadow, resolved)
    _hook_open()
    paths = _Paths(shadow, resolved)
    for *argument, method in NATIVE_PATHS:
        change_path(getattr(paths, str(method)), *argument)


def _install(name: str, call: Callable[..., Any]) -> None:
    original = getattr(os, name)
    replace(os, name, wrapper := calling(original, call))
    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        able.update([wrapper] if original in able else [])


def _false_on_error(access: Callable[..., bool], *args: Any, **kwargs: Any) -> bool:
    with despite(OSError):
        return access(*args, **kwargs)
    return False


@contextlib.contextmanager
def _naming(path: Any) -> Iterator[None]:
    """An error names the path as the script gave it."""
    try:
        yield
    except OSError as error:
        error.filename = os.fspath(path) if isinstance(path, os.PathLike) else path
        raise


def _hook_pairs(shadow: Shadow, resolved: Callable[..., str | None]) -> None:
    """The functions that take two paths."""
    rename, link, symlink = os.rename, os.link, os.symlink

    def move(src: Any, dst: Any, *, src_dir_fd: Any = None, dst_dir_fd: Any = None) -> None:
        with _naming(src):
            old, new = resolved(src, src_dir_fd, False), resolved(dst, dst_dir_fd, False)
            if old is None or new is None:
                rename(src, dst, src_dir_fd=src_dir_fd, dst_dir_fd=dst_dir_fd)
            elif old == new:
                os.lstat(old)
            elif shadow.is_users_folder(old):
                raise failure(errno.EXDEV)
            elif stat.S_ISDIR(shadow.mode(new)) and not stat.S_ISDIR(shadow.mode(old)):
                raise failure(errno.EISDIR)
            else:
                rename(shadow.to_change(old), shadow.to_replace(new))
                shadow.hide(old)
                shadow.hide_within(new)

    def hard_link(src: Any, dst: Any, **how: Any) -> None:
        with _naming(src):
            old = resolved(src, how.get("src_dir_fd"), how.get("follow_symlinks", True))
            new = resolved(dst, how.get("dst_dir_fd"), False)
            link(shadow.to_change(old) if old else src, shadow.to_create(new) if new else dst)

    def soft_link(src: Any, dst: Any, target_is_directory: bool = False, **how: Any) -> None:
        with _naming(dst):
            new = resolved(dst, how.get("dir_fd"), False)
            symlink(src, shadow.to_create(new) if new else dst)

    for name, call in ("rename", move), ("replace", move), ("link", hard_link):
        _install(name, call)
    _install("symlink", soft_link)


def _hook_listing(shadow: Shadow, resolved: Callable[..., str | None]) -> None:
    listdir, scandir, getcwd = os.listdir, os.scandir, os.getcwd

    def folder(path: Any) -> str | None:
        return resolved(".", path) if isinstance(path, int) else resolved(path or ".")

    def names(path: Any = ".") -> list[Any]:
        with _naming(path):
            if (found := folder(path)) is None:
                return listdir(path)
            as_bytes = isinstance(path, bytes)
            return [os.fsencode(name) if as_bytes else name for name in shadow.names(found)]

    def entries(path: Any = ".") -> Any:
        with _naming(path), despite(FileNotFoundError):
            found = folder(path)
            if found is None or not (
                shadow.has_changes(found) or shadow.as_seen(getcwd()) != getcwd()
            ):
                return scandir(path)
        base = folder(path) if isinstance(path, int) else os.fspath(path or ".")
        return _Entries(iter([_Entry(os.path.join(base, name), name) for name in names(path)]))  # type: ignore[arg-type]

    _install("listdir", names)
    _install("scandir", entries)
    _install("getcwd", lambda: shadow.as_seen(getcwd()))


class _Entry:
    """As `os.DirEntry`, which Python cannot make."""

    def __init__(self, path: Any, name: Any) -> None:
        self.path, self.name = path, name

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return os.lstat(self.path).st_ino

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) and (follow_symlinks or not self.is_symlink())

    def is_symlink(self) -> bool:
        return os.path.islink(self.path)

    def is_junction(self) -> bool:
        return False


class _Entries(contextlib.AbstractContextManager["_Entries"]):
    def __init__(self, entries: Iterator[_Entry]) -> None:
        self._entries = entries

    def __iter__(self) -> "_Entries":
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def close(self, *_: object) -> None:
        self._entries = iter(())

    __exit__ = close


def _opener(path: Any, flags: int) -> int:
    return os.open(path, flags, 0o666)


class FileIO(io.FileIO, metaclass=abc.ABCMeta):
    """Stands in for `io.FileIO`, which opens a path without `os.open`."""

    def __init__(self, file: Any, mode: str = "r", closefd: bool = True, opener: Any = None):
        super().__init__(file, mode, closefd, opener or _opener)

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        """The raw files that `open` makes are instances too."""
        return (cls is FileIO and issubclass(other, sys.modules["_io"].FileIO)) or NotImplemented


def _hook_open() -> None:
    """With an opener, a file keeps the name that the script gave it."""
    original, native = io.open, sys.modules["_io"]

    def open_file(file: Any, *args: Any, **kwargs: Any) -> Any:
        if len(args) < 7 and kwargs.get("opener") is None:
            kwargs["opener"] = _opener
        return original(file, *args, **kwargs)

    wrapper = calling(original, open_file)
    io.FileIO = FileIO  # type: ignore[misc]
    for module in (io, builtins, native):
        module.open = wrapper  # type: ignore[attr-defined]
    # `import` reads through these, and so finds a module that the trial has written.
    importing = sys.modules[importlib.machinery.SourceFileLoader.__module__]
    importing._io = type(sys)("_io")  # type: ignore[attr-defined]
    vars(importing._io).update(vars(native), open_code=FileIO, FileIO=FileIO)


def change_path(change: Callable[..., Any], *argument: Any) -> None:
    """`argument` is a row of NATIVE_PATHS without its method. It may not fit another version."""
    module, function, place, keyword = argument
    *owners, name = function.split(".")

    def hook(loaded: Any) -> None:
        with despite(AttributeError, TypeError):
            change_argument(functools.reduce(getattr, owners, loaded), name, place, keyword, change)

    after_import(module, hook)


class _Paths:
    """Each method takes an argument, and gives the one to pass in its place."""

    def __init__(self, shadow: Shadow, resolved: Callable[[Any], str | None]) -> None:
        self._shadow, self._resolved = shadow, resolved

    def _opened(self, given: Any, flags: int) -> Any:
        is_url = isinstance(given, str) and "://" in given
        with despite(OSError):  # the library says it in its own way
            if not is_url and (path := self._resolved(given)):
                return self._shadow.to_open(path, flags)
        return given

    def read(self, given: Any, *_: object) -> Any:
        return self._opened(given, os.O_RDONLY)

    def written(self, given: Any, *_: object) -> Any:
        return self._opened(given, os.O_CREAT | os.O_TRUNC)

    def folder(self, given: Any, *_: object) -> Any:
        return self._opened(given, os.O_CREAT)

    def hdf5(self, given: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        mode = args[2] if len(args) > 2 else kwargs.get("mode", "r")
        flags = {"r": os.O_RDONLY, "w": os.O_CREAT | os.O_TRUNC}.get(mode, os.O_CREAT | os.O_RDWR)
        return self._opened(given, flags)

    def database(self, given: Any, *_: object) -> Any:
        for suffix in _BESIDE_A_DATABASE:
            self._opened(os.fsdecode(given) + suffix, os.O_RDWR)
        return self._opened(given, os.O_CREAT | os.O_RDWR)

    def sqlite(self, given: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        from urllib.parse import quote, unquote, urlsplit

        name = os.fsdecode(given)
        if not name or ":memory:" in name or "mode=memory" in name:
            return given
        if not (kwargs.get("uri") and name.startswith("file:")):
            return self.database(given)
        parts = urlsplit(name)
        path = unquote(parts.path)
        only_read = "mode=ro" in parts.query and not os.path.exists(f"{path}-wal")
        return f"file:{quote(self.read(path) if only_read else self.database(path))}?{parts.query}"

    def command(self, words: Any, args: tuple[Any, ...], _: object) -> Any:
        """Lets a child program read a file that the trial has written."""

        def word(given: Any) -> Any:
            with despite(OSError, ValueError, TypeError):
                path = self._resolved(os.path.join(args[6] or "", given))
                if (
                    path
                    and self._shadow.has_changes(path)
                    and stat.S_ISREG(self._shadow.mode(path))
                ):
                    return self._shadow.to_read(path)
            return given

        if not (words and isinstance(words, list | tuple)):
            return words
        return [word(each) if at or "/" in str(each) else each for at, each in enumerate(words)]
