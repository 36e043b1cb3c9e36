"""Makes a worker of `ab`, and every Python that it starts, import the code of its own side.

An editable install, PYTHONPATH or the study itself may point into the working tree. For side A,
every such place is exchanged for the same place in the checkout. Neither side writes bytecode
into the working tree. Where the project's modules came from is noted in a file, for the engine.
"""

import contextlib
import importlib.machinery as machinery
import importlib.util
import json
import os
import sys
from typing import Any

from ..unseen import Finder

_INSTALLED = {"site-packages", "dist-packages"}


def _within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


def _is_not_ours(module: str) -> bool:
    return module.partition(".")[0] not in ("costtui", "_costtui")


class OwnCode:
    def __init__(self, tree: str, root: str, packages: list[str], notes: str) -> None:
        """`root` holds this side's code. `packages` are the project's top-level names."""
        self._tree, self._root, self._packages, self._notes = tree, root, set(packages), notes
        self._stdlib = os.path.dirname(os.path.realpath(os.__file__))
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
        self._note("started", "", "")

    def _place_in_tree(self, path: str) -> str | None:
        """Relative to the working tree. An environment that lies inside it is no part of it."""
        if _INSTALLED.isdisjoint(path.split(os.sep)):
            real = os.path.realpath(path)
            elsewhere = self._root != self._tree and _within(real, self._root)
            if _within(real, self._tree) and not (elsewhere or _within(real, self._stdlib)):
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
        name = spec.name
        if not spec.origin or not spec.has_location:
            return spec
        if place := self._place_in_tree(spec.origin):
            spec = self._own(spec, os.path.join(self._root, place))
        origin = str(spec.origin)
        if _within(origin, self._root) and _INSTALLED.isdisjoint(origin.split(os.sep)):
            self._note("own", name, os.path.relpath(origin, self._root))
        elif name in self._packages and not _within(os.path.realpath(origin), self._stdlib):
            self._note("foreign", name, origin)
        return spec

    def _own(self, spec: machinery.ModuleSpec, file: str) -> machinery.ModuleSpec:
        if not os.path.exists(file):
            raise ModuleNotFoundError(f"No module named {spec.name!r}", name=spec.name)
        loader = self._loader(spec.name, file) if file.endswith(".py") else None
        return importlib.util.spec_from_file_location(spec.name, file, loader=loader) or spec

    def _note(self, *words: str) -> None:
        with contextlib.suppress(OSError), open(self._notes, "a") as file:
            file.write(json.dumps(words) + "\n")
