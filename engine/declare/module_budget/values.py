"""Copies and compares what a module is given, and what it holds: tensors in any container."""

from __future__ import annotations

import copy
import dataclasses
import enum
import operator
import types
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

State = dict[tuple[str, str], Any]  # by the submodule's path and the attribute's name


def rebuild(value: Any, replace: Callable[[Tensor], Tensor] = lambda tensor: tensor) -> Any:
    """A copy of the containers and objects in `value`, around its tensors or their replacements.

    `copy.deepcopy` would copy every tensor, and the whole model if a cache refers to it.
    """
    from torch import Tensor

    copies: dict[int, Any] = {}

    def visit(item: Any) -> Any:
        if id(item) in copies:
            return copies[id(item)]
        if isinstance(item, Tensor):
            return copies.setdefault(id(item), replace(item))
        contents = _contents(item)
        if contents is None:
            return item
        if isinstance(item, tuple):
            members = [visit(member) for member in item]
            return type(item)(*members) if hasattr(item, "_fields") else type(item)(members)
        try:
            twin = copies[id(item)] = copy.copy(item)
        except (TypeError, copy.Error):  # a handle, such as a stream or a process group
            return item
        for store, key, member in contents:
            store(twin, key, visit(member))
        return twin

    return visit(value)


def fingerprint(value: Any) -> list[Any]:
    """Changes when a container or object in `value` gains, loses or reshapes something."""
    from torch import Tensor

    marks: list[Any] = []
    seen: set[int] = set()

    def visit(item: Any) -> None:
        if isinstance(item, Tensor):
            marks.append(shape(item))
        elif item is None or isinstance(item, int | str):
            marks.append(item)
        elif id(item) not in seen and (contents := _contents(item)) is not None:
            seen.add(id(item))
            marks.append(len(contents))
            for _, _, member in contents:
                visit(member)

    visit(value)
    return marks


def shape(tensor: Tensor) -> tuple[int, ...] | None:
    return None if tensor.is_nested else tuple(tensor.shape)


def version(tensor: Tensor) -> int:
    """Counts writes in place. An inference tensor has no counter, and cannot be written here."""
    return 0 if tensor.is_inference() else tensor._version


def _contents(item: Any) -> list[tuple[Callable[[Any, Any, Any], None], Any, Any]] | None:
    """Each member with its key and the way to store it. None for what is shared, not copied."""
    if isinstance(item, list | tuple | deque):
        return [(operator.setitem, index, member) for index, member in enumerate(item)]
    if isinstance(item, dict):
        return [(operator.setitem, key, member) for key, member in item.items()]
    # Modules, functions and classes are callable, and none of them is data.
    if callable(item) or isinstance(item, types.ModuleType | enum.Enum):
        return None
    if hasattr(item, "__dict__"):
        attributes = dict(vars(item))
    elif dataclasses.is_dataclass(item) or hasattr(item, "__slots__"):
        slots = [name for kind in type(item).__mro__ for name in getattr(kind, "__slots__", ())]
        attributes = {name: getattr(item, name) for name in slots if hasattr(item, name)}
    else:
        return None
    return [(object.__setattr__, name, member) for name, member in attributes.items()]


def changing_state(model: Module, run: Callable[[], object]) -> State:
    """The attributes that every pass changes, such as a growing cache, with their first values.

    They are put back to those. What only the first of two passes changes was built lazily,
    and stays.
    """
    start = rebuild(_attributes(model))
    run()
    first = {key: fingerprint(value) for key, value in _attributes(model).items()}
    run()
    changing = {
        key: start[key]
        for key, value in _attributes(model).items()
        if key in start and fingerprint(value) != first.get(key)
    }
    restore_state(model, changing)
    return changing


def save_state(model: Module, state: State) -> State:
    """The present values of the same attributes."""
    saved: State = rebuild({key: getattr(model.get_submodule(key[0]), key[1]) for key in state})
    return saved


def restore_state(model: Module, state: State) -> None:
    for (path, name), value in rebuild(state).items():
        setattr(model.get_submodule(path), name, value)


def _attributes(model: Module) -> State:
    from torch.nn import Module

    own = vars(Module())
    return {
        (path, name): value
        for path, module in model.named_modules()
        for name, value in (*vars(module).items(), *dict(module._buffers).items())
        if name not in own
    }
