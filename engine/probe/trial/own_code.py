"""In a side of `ab`: notes which files it uses, and leads its imports to a checkout if it has one.

The notes are the engine's evidence that each side ran its own code. They come from wrappers, since
an audit hook can never be removed, and would slow calls such as `id()` in the timed code.

An editable install, PYTHONPATH or the study itself may point into the working tree. Where A has a
checkout, every such place is exchanged for the same place there.
"""

import atexit
import builtins
import importlib.machinery as machinery
import importlib.util
import io
import os
import sys
from collections.abc import Callable
from typing import Any

from ..handlers import despite, raise_if_theirs
from ..unseen import Finder, after_import, calling, makes_wrappers, replace
from .redirect import NATIVE_PATHS, change_path

_INSTALLED = {"site-packages", "dist-packages"}
_STDLIB = os.path.dirname(os.path.realpath(os.__file__))
_NO_FILES = ("/proc/", "/sys/", "/etc/")
_FRAMEWORKS = ("torch", "jax")
MOST_ALIKE = 64  # files with one folder and suffix that are noted. A data set may have millions


def _within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


def _is_installed(path: str) -> bool:
    return not _INSTALLED.isdisjoint(path.split(os.sep))


def _is_not_ours(module: str) -> bool:
    return module.partition(".")[0] not in ("costtui", "_costtui")


def mapped_files(process: int | str) -> dict[str, bool]:
    """For each, whether the process may run code in it."""
    found: dict[str, bool] = {}
    with despite(OSError), io.FileIO(f"/proc/{process}/maps") as maps:
        for line in os.fsdecode(maps.readall()).split("\n"):
            if (at := line.find(" /")) > 0:
                file = line[at + 1 :]
                found[file] = found.get(file) or "x" in line.split(maxsplit=2)[1]
    return found


def install(notes: str, wanted: str | None, tree: str | None, root: str | None) -> None:
    """The file `wanted` lists the names of changed files and modules. Without it, only frameworks
    are noted. `root` holds this side's code, where no overlay shows that at `tree`."""
    if tree and root:
        _Checkout(tree, root).install()
    _Witness(notes, wanted).install()


class _Witness:
    def __init__(self, notes: str, wanted: str | None) -> None:
        self._notes, self._open, self._has_revision = notes, os.open, bool(wanted)
        self._seen: set[object] = set()
        self._alike: dict[tuple[str, str], int] = {}
        self._wanted: set[str] = set()
        if wanted:
            with open(wanted, "rb") as file:
                self._wanted = set(os.fsdecode(file.read()).split("\0"))

    def install(self) -> None:
        self._note("started", sys.executable, str(os.getpid()))
        wants = _is_not_ours if self._has_revision else _FRAMEWORKS.__contains__
        sys.meta_path.insert(0, Finder(wants, self._imported))
        if not self._has_revision:
            return
        self._note("python", sys.base_prefix)
        self._opened(sys.argv[0] if sys.argv else "")
        _before(io, "open", self._opened)
        _before(io, "open_code", self._opened)
        builtins.open = io.open
        _before(os, "open", self._opened)
        _before(os, "system", lambda command="", **_: self._started(["sh", "-c", command]))
        for name in ("execv", "execve", "posix_spawn", "posix_spawnp"):
            _before(os, name, lambda path, argv, *_, **__: self._started([path, *argv[1:]]))
        after_import("subprocess", lambda m: _before(m.Popen, "_execute_child", self._popen))
        for *argument, does in NATIVE_PATHS:
            if does in ("read", "database", "sqlite", "hdf5") and argument[0] != "subprocess":
                change_path(self._handed_over, *argument)
        atexit.register(self._note_libraries)

    def _imported(self, spec: machinery.ModuleSpec) -> machinery.ModuleSpec:
        if spec.name in _FRAMEWORKS:
            self._note("framework", "", spec.name)
        if self._has_revision and spec.origin and spec.has_location:
            native = spec.origin.endswith(".so")
            if native or spec.name in self._wanted or self._is_of_interest(spec.origin):
                self._note("library" if native else "import", spec.origin, spec.name)
        return spec

    def _is_of_interest(self, path: str) -> bool:
        if _is_installed(path):
            return os.path.basename(path) in self._wanted
        return not (path.startswith(_NO_FILES) or _within(path, _STDLIB))

    def _opened(self, file: Any = None, mode: Any = "r", *_: Any, **how: Any) -> None:
        """This comes before every `open`, so a file that is known costs one look-up."""
        if file in self._seen or isinstance(file, int) or how.get("dir_fd") is not None:
            return
        path = os.fsdecode(file)
        if path.endswith(".pyc") or not self._is_of_interest(path):
            return
        folder, name = os.path.split(path)
        if name not in self._wanted and not name.endswith(".py"):
            kind = folder, os.path.splitext(name)[1]
            self._alike[kind] = self._alike.get(kind, 0) + 1
            if self._alike[kind] > MOST_ALIKE:
                return
        self._seen.add(file)
        if how.get("flags", mode) & os.O_WRONLY if isinstance(mode, int) else {*"wxa"} & {*mode}:
            return
        self._note("read", path)

    def _handed_over(self, path: Any, *_: object) -> Any:
        """To a library that opens it in native code."""
        with despite(TypeError, ValueError, OSError):
            self._opened(path)
        return path

    def _popen(self, _: Any, words: Any, program: Any, *rest: Any) -> None:
        """The arguments are those of `Popen._execute_child`."""
        words = [words] if isinstance(words, str | bytes | os.PathLike) else [*words[:]]
        words = ["sh", "-c", *words] if rest[7] else [program or words[0], *words[1:]]
        self._started(words, os.fsdecode(rest[3] or ""), rest[4])

    def _started(self, given: list[Any], folder: str = "", env: Any = None) -> None:
        """What a program opens is not seen, so the files that its command line names are noted."""
        program, *words = map(os.fsdecode, given)
        for word in (each for whole in words for each in {whole, *whole.split()[:MOST_ALIKE]}):
            path = os.path.join(folder, word.rpartition("=")[2].strip("'\";"))
            if ("named", path) not in self._seen and os.path.isfile(path):
                self._seen.add(("named", path))
                self._note("named", path)
        if words[:1] == ["-c"] and os.path.basename(program).endswith("sh"):
            for word in words[1].split()[:MOST_ALIKE]:
                self._note_program(word, folder, env)
        self._note_program(program, folder, env)

    def _note_program(self, program: str, folder: str, env: Any) -> None:
        if (key := (folder, program)) not in self._seen:
            self._seen.add(key)
            folders = [folder] if os.sep in program else os.get_exec_path(env)
            paths = (os.path.join(each, program) for each in folders)
            if found := next((e for e in paths if os.path.isfile(e) and os.access(e, os.X_OK)), ""):
                self._note("program", found, program)

    def _note_libraries(self) -> None:
        for file, runs in mapped_files("self").items():
            if runs and not _within(file, _STDLIB):
                self._note("library", file)

    def _note(self, kind: str, path: str, name: str = "") -> None:
        """The file's time tells later whether it was the user's, or one that this side had made."""
        path, modified = os.path.join(os.getcwd(), path), 0
        with despite(OSError):
            modified = os.stat(path).st_mtime_ns
        note = kind, name, os.path.normpath(path), os.path.realpath(path), modified
        with despite(OSError):
            descriptor = self._open(self._notes, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                os.write(descriptor, f"{note!a}\n".encode())
            finally:
                os.close(descriptor)


@makes_wrappers
def _before(owner: Any, name: str, see: Callable[..., None]) -> None:
    """Has `see` look at the arguments of each call. The function itself says what is wrong."""
    original = getattr(owner, name)

    def call(*args: Any, **kwargs: Any) -> Any:
        try:  # `despite` would cost more than all the rest
            see(*args, **kwargs)
        except Exception as error:
            raise_if_theirs(error)
        return original(*args, **kwargs)

    replace(owner, name, wrapper := calling(original, call))
    if original in os.supports_dir_fd:  # shutil.rmtree asks
        os.supports_dir_fd.add(wrapper)


class _Checkout:
    """For B, `root` is `tree`, and this only keeps bytecode out of the working tree."""

    def __init__(self, tree: str, root: str) -> None:
        self._tree, self._root = tree, root
        outer = self

        class Loader(machinery.SourceFileLoader):
            def set_data(self, path: str, data: Any, **options: Any) -> None:
                if outer._place_in_tree(path) is None:
                    super().set_data(path, data, **options)

        self._loader = Loader

    def install(self) -> None:
        sys.meta_path.insert(0, Finder(_is_not_ours, self._exchange))
        sys.path_hooks.insert(0, self._finder_of_folder)
        sys.path_importer_cache.clear()

    def _place_in_tree(self, path: str) -> str | None:
        """Relative to the working tree. An environment that lies inside it is no part of it."""
        if not _is_installed(path):
            real = os.path.realpath(path)
            elsewhere = self._root != self._tree and _within(real, self._root)
            if _within(real, self._tree) and not (elsewhere or _within(real, _STDLIB)):
                return os.path.relpath(real, self._tree)
        return None

    def _finder_of_folder(self, folder: str) -> machinery.FileFinder:
        place = self._place_in_tree(folder)
        if place is None or os.path.isfile(folder):
            raise ImportError("not a folder of the working tree")
        return machinery.FileFinder(
            os.path.normpath(os.path.join(self._root, place)),
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (self._loader, machinery.SOURCE_SUFFIXES),
            (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
        )

    def _exchange(self, spec: machinery.ModuleSpec) -> machinery.ModuleSpec:
        """Some editable installs have a finder of their own, so every finder's answer is seen."""
        if not (spec.origin and spec.has_location and (place := self._place_in_tree(spec.origin))):
            return spec
        if not os.path.exists(file := os.path.join(self._root, place)):
            raise ModuleNotFoundError(f"No module named {spec.name!r}", name=spec.name)
        loader = self._loader(spec.name, file) if file.endswith(".py") else None
        return importlib.util.spec_from_file_location(spec.name, file, loader=loader) or spec
