"""Hooks imports and functions, so that pickles, tracebacks and warnings do not show it."""

import builtins
import functools
import gc
import sys
from _thread import get_ident
from collections.abc import Callable
from types import BuiltinFunctionType, CodeType, FunctionType
from typing import Any, TypeVar

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

# The file name of a wrapper's code. When `warnings` and `logging` look for a caller, they pass over
# any frame whose file has these two words in its name.
FILE = "<hook, passed over like importlib._bootstrap>"

_hooks: dict[str, list[Callable[[Any], object]]] = {}
_hurried: set[str] = set()


def makes_wrappers(factory: FunctionT) -> FunctionT:
    """The functions that are defined inside `factory` get FILE as their file."""
    constants = (
        each.replace(co_filename=FILE) if isinstance(each, CodeType) else each
        for each in factory.__code__.co_consts
    )
    factory.__code__ = factory.__code__.replace(co_consts=tuple(constants))
    return factory


def standing_for(original: Any, wrapper: Any) -> Any:
    """`wrapper` may use no global. cloudpickle would save our module's name along with it."""
    bare = FunctionType(
        wrapper.__code__, {"__builtins__": builtins}, None, None, wrapper.__closure__
    )
    known = [name for name in functools.WRAPPER_ASSIGNMENTS if getattr(original, name, None)]
    functools.update_wrapper(bare, original, known)  # a native method may lack some
    return _Builtin(bare) if isinstance(original, BuiltinFunctionType | _Builtin) else bare


class _Builtin(staticmethod):  # type: ignore[type-arg]
    """Like a built-in function, it does not become a method when a class holds it."""

    def __reduce__(self) -> str:
        return self.__name__


def replace(owner: Any, name: str, wrapper: Any) -> None:
    """Pickle finds a function by its name, in the module that defines it, and checks that it is the
    same object. So the wrapper also goes there, and wherever that package has imported it."""
    original, module = getattr(owner, name), getattr(wrapper, "__module__", None) or ""
    *classes, defined = getattr(original, "__qualname__", name).split(".")
    home = functools.reduce(lambda a, b: getattr(a, b, None), classes, sys.modules.get(module))
    package = module.partition(".")[0]
    others = [] if classes else [m for n, m in list(sys.modules.items()) if n.startswith(package)]
    setattr(owner, name, wrapper)
    for holder in (home, *others):
        if getattr(holder, "__dict__", {}).get(defined) is original:
            setattr(holder, defined, wrapper)


@makes_wrappers
def calling(original: Any, call: Callable[..., Any]) -> Any:
    """Stands for `original`, and has `call` do its work."""
    ours = __file__.rpartition("/")[0], FILE

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            return call(*args, **kwargs)
        except BaseException as error:
            trace = error.__traceback__
            while trace and trace.tb_frame.f_code.co_filename.startswith(ours):
                trace = trace.tb_next
            error.__traceback__ = trace
            raise

    return standing_for(original, wrapper)


@makes_wrappers
def change_argument(
    owner: Any, name: str, place: int, keyword: str, change: Callable[..., Any]
) -> None:
    """`change` is given that argument, if the call has it, and then `args` and `kwargs`."""
    original = getattr(owner, name)

    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) > place:
            args = (*args[:place], change(args[place], args, kwargs), *args[place + 1 :])
        elif keyword in kwargs:
            kwargs[keyword] = change(kwargs[keyword], args, kwargs)
        return original(*args, **kwargs)

    replace(owner, name, calling(original, call))


def after_import(name: str, hook: Callable[[Any], object]) -> None:
    """Hooks a module once the program has imported it. Until then that costs nothing."""
    if module := sys.modules.get(name):  # None stands for one that must not be imported
        hook(module)
        return
    if not _hooks:
        sys.meta_path.insert(0, Finder(_hooks.__contains__, _with_hooked_loader))
    _hooks.setdefault(name, []).append(hook)


def hurry_imports(*names: str) -> None:
    """Collecting garbage is a third of the time that these take. Only a trial is spared it."""
    _hurried.update(names)
    for name in names:
        after_import(name, id)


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
        hurries = name in _hurried and gc.isenabled()
        if hurries:
            gc.disable()
        try:
            execute(module)
        finally:
            if hurries:
                gc.enable()
        for hook in _hooks.get(name, ()):
            hook(module)

    if "exec_module" not in vars(loader):
        loader.exec_module = calling(execute, exec_module)
