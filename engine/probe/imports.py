"""Hooks a module once the program has imported it. Until then that costs nothing."""

import sys
from _thread import get_ident
from collections.abc import Callable
from typing import Any

from .unseen import calling, makes_wrappers

_hooks: dict[str, list[Callable[[Any], object]]] = {}


def after_import(name: str, hook: Callable[[Any], object]) -> None:
    if name in sys.modules:
        hook(sys.modules[name])
        return
    if not _hooks:
        sys.meta_path.insert(0, Finder(_hooks.__contains__, _with_hooked_loader))
    _hooks.setdefault(name, []).append(hook)


class Finder:
    """Goes first on `sys.meta_path`, to see what the other finders find for some modules."""

    def __init__(self, wants: Callable[[str], bool], change: Callable[[Any], Any]) -> None:
        """`change` is given the spec of a module that it `wants`, and gives the one to use."""
        self._wants, self._change = wants, change
        self._finding: set[tuple[int, str]] = set()  # another finder may ask all in turn, as we do

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if not self._wants(name) or (key := (get_ident(), name)) in self._finding:
            return None
        self._finding.add(key)
        try:
            finders = [each for each in sys.meta_path if hasattr(each, "find_spec")]
            spec = next(filter(None, (one.find_spec(name, path, target) for one in finders)), None)
        finally:
            self._finding.discard(key)
        return spec and self._change(spec)

    def invalidate_caches(self) -> None:
        pass


def _with_hooked_loader(spec: Any) -> Any:
    if hasattr(spec.loader, "exec_module") and hasattr(spec.loader, "__dict__"):
        _hook_loader(spec.loader)
    return spec


@makes_wrappers
def _hook_loader(loader: Any) -> None:
    """The loader keeps its type. One that serves many modules, as a zip's does, stays hooked."""
    execute = loader.exec_module

    def exec_module(module: Any) -> None:
        name = module.__spec__.name
        if getattr(loader, "name", None) == name:
            del loader.exec_module
        execute(module)
        for hook in _hooks.get(name, ()):
            hook(module)

    if "exec_module" not in vars(loader):
        loader.exec_module = calling(execute, exec_module)
