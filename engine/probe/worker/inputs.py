"""Sees what a call did to the objects that it can reach, without running any of the user's code."""

import contextlib
import functools
import itertools
import operator
import sys
import types
from collections import deque
from collections.abc import Iterator
from typing import Any

from .protocol import FirstCallEffect

MOST_OBJECTS, DEPTH = 300, 4
SAMPLED = 32  # items of a container that stand for its contents
LEAST_ITEMS = 100  # a smaller container is some object's bookkeeping, and not the call's input
_MEMOISED = type(functools.cache(int))


class Inputs:
    """The state of a callable's closure, globals and bound arguments at one moment."""

    def __init__(self, call: Any) -> None:
        self.objects = _reachable(call)
        self._states = self._read()

    def effect(self) -> FirstCallEffect | None:
        """What has been done to them since the last look. Only those it was done to are kept."""
        pairs = zip(self.objects, self._states, self._read(), strict=True)
        effects = [(each, _effect(each, old, new)) for each, old, new in pairs if old != new]
        self.objects = [each for each, effect in effects if effect]
        self._states, found = self._read(), {effect for _, effect in effects}
        order: tuple[FirstCallEffect, ...] = ("exhausted", "cached", "changed")
        return next((effect for effect in order if effect in found), None)

    def _read(self) -> list[Any]:
        return [_state(each) for each in self.objects]


def _effect(value: Any, old: Any, new: Any) -> FirstCallEffect | None:
    if isinstance(value, _MEMOISED):
        return "cached"
    if isinstance(value, Iterator):
        return "exhausted" if new == 0 else None
    # A container that grew was being filled, as a lazy start does.
    return "changed" if old and new and new[0] <= old[0] and old[0] >= LEAST_ITEMS else None


def _state(value: Any) -> Any:
    """For an iterator, what is left of it. For a container, its length and a sample."""
    if isinstance(value, _MEMOISED):
        return value.cache_info().misses
    if isinstance(value, types.GeneratorType):
        return int(value.gi_frame is not None)
    if isinstance(value, Iterator):
        return operator.length_hint(value, -1) if type(value).__module__ == "builtins" else None
    if type(value) is list:
        return len(value), [id(item) for item in value[:: len(value) // SAMPLED + 1]]
    if type(value) in (dict, set, deque):
        return len(value), None
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    with contextlib.suppress(Exception):  # an unusual layout or type
        if torch and type(value) is torch.Tensor and value.device.type == "cpu":
            flat = value.detach().view(-1)
            return len(flat), repr(flat[:: len(flat) // SAMPLED + 1].tolist())
        if numpy and type(value) is numpy.ndarray:
            return value.size, value.flat[:: value.size // SAMPLED + 1].tobytes()
    return None


def _reachable(call: Any) -> list[Any]:
    found, level = {id(call): call}, [call]
    for _ in range(DEPTH):
        nearest = (each for value in level for each in _references(value) if id(each) not in found)
        level = list({id(each): each for each in itertools.islice(nearest, MOST_OBJECTS)}.values())
        found |= {id(each): each for each in level}
    return [each for each in found.values() if not isinstance(each, int | float | str | bytes)]


def _references(value: Any) -> Iterator[Any]:
    if isinstance(value, types.FunctionType):
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # not assigned yet
                yield cell.cell_contents
        yield from value.__defaults__ or ()
        names = value.__code__.co_names
        yield from (value.__globals__[name] for name in names if name in value.__globals__)
    elif isinstance(value, functools.partial):
        yield from (value.func, *value.args, *value.keywords.values())
    elif isinstance(value, types.MethodType):
        yield from (value.__self__, value.__func__)
    elif isinstance(value, types.BuiltinMethodType):
        yield value.__self__
    elif type(value) in (list, tuple, dict):
        yield from itertools.islice(value.values() if type(value) is dict else value, SAMPLED)
    elif not isinstance(value, type | types.ModuleType):
        with contextlib.suppress(AttributeError, TypeError):
            yield from itertools.islice(
                object.__getattribute__(value, "__dict__").values(), SAMPLED
            )
