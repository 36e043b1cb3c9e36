"""Leads libraries that hand a path to native code, as savers do, to the trial's shadow."""

import contextlib
import functools
import os
import stat
from collections.abc import Callable
from typing import Any

from ..imports import after_import
from ..unseen import change_argument
from .shadow import Shadow

# The module, the function, its argument's place and name, and the method of `_Paths` for it.
_ARGUMENTS = (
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


def redirect_libraries(shadow: Shadow, resolved: Callable[[Any], str | None]) -> None:
    paths = _Paths(shadow, resolved)

    def hook(function: str, place: int, keyword: str, method: str, module: Any) -> None:
        *owners, name = function.split(".")
        with contextlib.suppress(AttributeError, TypeError):  # another version: the kernel refuses
            owner = functools.reduce(getattr, owners, module)
            change_argument(owner, name, place, keyword, getattr(paths, method))

    for entry in _ARGUMENTS:
        after_import(entry[0], functools.partial(hook, *entry[1:]))


class _Paths:
    """Each method takes an argument, and gives the one to pass in its place."""

    def __init__(self, shadow: Shadow, resolved: Callable[[Any], str | None]) -> None:
        self._shadow, self._resolved = shadow, resolved

    def _opened(self, given: Any, flags: int) -> Any:
        is_url = isinstance(given, str) and "://" in given
        with contextlib.suppress(OSError):  # the library says it in its own way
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
            with contextlib.suppress(OSError, ValueError, TypeError):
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
