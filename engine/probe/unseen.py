"""Puts a wrapper in a function's place, so that pickles, tracebacks and warnings do not show it."""

import builtins
import functools
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, CodeType, FunctionType
from typing import Any, TypeVar

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

# The file name of a wrapper's code. When `warnings` and `logging` look for a caller, they pass over
# any frame whose file has these two words in its name.
FILE = "<hook, passed over like importlib._bootstrap>"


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
