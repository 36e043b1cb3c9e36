"""Has Python run a patched text of some of the user's files, which stay as they are on the disk."""

import importlib.machinery as machinery
import importlib.util
import io
import linecache
import os
import runpy
import sys
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from .unseen import FILE, calling

# A checksum of the file, and the ranges of its lines that other text replaces, in order.
Change = tuple[int, Sequence[tuple[int, int, str]]]
# Python runs what a path hook finds as a module, which a script can tell by these names.
_AS_A_SCRIPT = (
    "__spec__ = __package__ = __cached__ = None; exec(globals().pop('__loader__').code())"
)


def install(changes: Mapping[str, Change]) -> None:
    """By real path. A file that has been edited since runs as it is."""
    names = {os.path.basename(each) for each in changes}

    def code_of(path: str) -> Any:
        if os.path.basename(path) not in names and not os.path.islink(path):
            return None
        if not (change := changes.get(os.path.realpath(path))):
            return None
        with io.FileIO(path) as file:
            data = file.readall()
        if zlib.crc32(data) != change[0]:
            return None
        lines = data.splitlines(keepends=True)
        for first, last, text in reversed(change[1]):
            lines[first:last] = [text.encode()]
        text = importlib.util.decode_source(b"".join(lines))
        # Without a time, the entry is never read again. Tracebacks and compilers go by it.
        linecache.cache[path] = len(text), None, io.StringIO(text).readlines(), path
        return compile(text, path, "exec", dont_inherit=True)

    # This also keeps the patched code out of the user's __pycache__.
    loader, usual = machinery.SourceFileLoader, machinery.SourceFileLoader.get_code
    loader.get_code = calling(  # type: ignore[method-assign]
        usual, lambda self, name: code_of(self.path) or usual(self, name)
    )

    read = runpy._get_code_from_file  # type: ignore[attr-defined]

    def read_patched(*args: Any) -> Any:
        """By this, a spawned child loads the main script."""
        found, code = read(*args), code_of(os.path.abspath(args[-1]))
        return found if not code else (code, found[1]) if type(found) is tuple else code

    runpy._get_code_from_file = read_patched  # type: ignore[attr-defined]
    script = os.path.abspath(sys.argv[0]) if sys.argv else ""
    if code := code_of(script):
        sys.path_hooks.insert(0, _MainScript(script, code).finder_for)


class _MainScript:
    """Python first asks the path hooks about its script, in case that is an archive."""

    def __init__(self, path: str, code: Any) -> None:
        self._path, self._code = path, code

    def finder_for(self, entry: str) -> "_MainScript":
        if os.path.abspath(entry) != self._path:
            raise ImportError("not the script")
        sys.path_hooks.remove(self.finder_for)
        self._entry = entry
        return self

    def find_spec(self, name: str, target: Any = None) -> Any:
        if name != "__main__":
            return None
        sys.path_importer_cache.pop(self._entry, None)
        folder = os.path.dirname(os.path.realpath(self._path))
        sys.path[:1] = [] if getattr(sys.flags, "safe_path", False) else [folder]
        return machinery.ModuleSpec(name, self, origin=self._path)  # type: ignore[arg-type]

    def get_code(self, name: str) -> Any:
        return compile(_AS_A_SCRIPT, FILE, "exec")

    def code(self) -> Any:
        loader = machinery.SourceFileLoader("__main__", self._path)
        sys.modules["__main__"].__loader__ = loader
        return self._code
