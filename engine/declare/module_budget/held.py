"""State that a model holds on itself and changes in every pass, such as a cache that grows."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .values import fingerprint, rebuild

if TYPE_CHECKING:
    from torch.nn import Module

Held = dict[tuple[str, str], Any]  # by the submodule's path and the attribute's name


def find_changing(model: Module, run: Callable[[], object]) -> Held:
    """The changing attributes with their present values, to which they are put back.

    It takes two passes: what only the first one changes was built lazily, and should stay.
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
    restore(model, changing)
    return changing


def save(model: Module, held: Held) -> Held:
    """The present values of the same attributes."""
    saved: Held = rebuild({key: getattr(model.get_submodule(key[0]), key[1]) for key in held})
    return saved


def restore(model: Module, held: Held) -> None:
    for (path, name), value in rebuild(held).items():
        setattr(model.get_submodule(path), name, value)


def _attributes(model: Module) -> Held:
    from torch.nn import Module

    own = vars(Module())
    return {
        (path, name): value
        for path, module in model.named_modules()
        for name, value in (*vars(module).items(), *dict(module._buffers).items())
        if name not in own
    }
