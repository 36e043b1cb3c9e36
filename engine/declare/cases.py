"""Cases, and the sums of them that relations are written in."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import InputError
from .axes import Axis, Knob, Size, Value, is_number, plain


@dataclass(frozen=True)
class Summand:
    case: "Case"
    count: float = 1.0
    where: dict[str, Value] = field(default_factory=dict)


class Sum:
    """Cases with signed counts, such as `embed + 34 * (attention + ffn)`."""

    def __init__(self, summands: tuple[Summand, ...]) -> None:
        self._summands = summands

    def __add__(self, other: "Sum") -> "Sum":
        if not isinstance(other, Sum):
            return NotImplemented
        return Sum(self._summands + other._summands)

    def __radd__(self, other: int) -> "Sum":
        """For the 0 that `sum()` starts from."""
        return self if other == 0 else NotImplemented

    def __mul__(self, count: float) -> "Sum":
        if not is_number(count):
            return NotImplemented
        return Sum(tuple(replace(each, count=each.count * count) for each in self._summands))

    __rmul__ = __mul__

    def __truediv__(self, count: float) -> "Sum":
        return self * (1 / count) if is_number(count) else NotImplemented

    def __neg__(self) -> "Sum":
        return self * -1

    def __sub__(self, other: "Sum") -> "Sum":
        return self + -other if isinstance(other, Sum) else NotImplemented


class Case(Sum):
    """A set-up function and its axes. Calling the case calls the function."""

    def __init__(
        self, name: str, function: Callable[..., Any], axes: dict[str, Axis], bare: bool = False
    ) -> None:
        super().__init__((Summand(self),))
        self.name = name
        self._function, self._axes = function, axes
        self._bare = bare  # given as file.py:fn, so it may be the timed call itself
        self._receives = _received(name, function, axes)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def where(self, /, **values: Any) -> Sum:
        """This case at one choice of variants, for use in a relation."""
        for name, value in values.items():
            axis = self._axes.get(name)
            if axis is None or isinstance(axis, Size):
                raise InputError(f"{self.name} has no variant or knob named {name!r}")
            if plain(value) not in (axis._choices if isinstance(axis, Knob) else axis).by_label:
                raise InputError(f"{self.name} has no {name}={plain(value)}")
        return Sum((Summand(self, where={name: plain(value) for name, value in values.items()}),))


def _received(name: str, function: Callable[..., Any], axes: dict[str, Axis]) -> list[str]:
    """The axes that the function names. Its other parameters need defaults."""
    parameters = inspect.signature(function).parameters.values()
    for parameter in parameters:
        starred = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        if parameter.name not in axes and parameter.default is parameter.empty and not starred:
            raise InputError(
                f"{name} takes {parameter.name}, but no axis gives it values: "
                f"use --set {parameter.name}=1K..1M, or {parameter.name}=[...] in study.case"
            )
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return list(axes)
    return [parameter.name for parameter in parameters if parameter.name in axes]
