"""A study: the cases to time, and the relations between sums of them."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

from ..errors import InputError
from ..units import parse_size, parse_time
from . import context
from .axes import Axis, Knob, Number, Size, Value, classify, is_number, plain, typed

OptionT = TypeVar("OptionT", bool, int, float, str)

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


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


@dataclass(frozen=True)
class Relation:
    kind: str  # the list of StudySpec that it goes to
    name: str
    sums: dict[str, Sum]
    fields: dict[str, Any] = field(default_factory=dict)


class Study:
    """A named set of cases.

    With `ranks`, every case runs on that many torch.distributed processes. `launcher` replaces
    the `torchrun` command that starts them on this node.
    """

    def __init__(
        self,
        name: str,
        summary: str = "",
        *,
        ranks: int | None = None,
        launcher: Sequence[str] | None = None,
    ) -> None:
        self.name, self.summary, self.ranks, self.launcher = str(name), summary, ranks, launcher
        self._cases: dict[str, Case] = {}
        self._relations: list[Relation] = []
        self._options: dict[str, tuple[Value, str]] = {}
        self._module = str(sys._getframe(1).f_globals.get("__name__"))

    def case(self, /, **axes: Any) -> Callable[[Callable[..., Any]], Case]:
        """Declare a case. Its function sets up, untimed, and returns the callable to time."""

        def declare(function: Callable[..., Any]) -> Case:
            return self._add(Case(function.__name__, function, classify(axes)))

        return declare

    def option(self, name: str, default: OptionT, help: str = "") -> OptionT:
        """A setting that is not swept: `default`, unless the run has `--set name=value`."""
        text = context.current.settings.get(name)
        value = default if text is None else cast(OptionT, _read_option(name, text, default))
        self._options[name] = (value, help)
        return value

    def budget(self, name: str, *, total: Sum, parts: Sum, memo: Sum | None = None) -> None:
        """Set `parts` against the measured `total`. `memo` lines are shown but not summed."""
        _check_single(name, total)
        self._relate("budgets", name, {"total": total, "parts": parts, "memos": memo})

    def derive(
        self,
        name: str,
        expression: Sum,
        *,
        at: Iterable[Mapping[str, Number]] = (),
        total: Sum | None = None,
    ) -> Sum:
        """Name a sum or difference of cases.

        Over one size axis it is a series of its own. Over several it is a model, which is
        predicted `at` the given sizes and checked against the case `total`.
        """
        if name in self._cases:
            raise InputError(f"{name!r} already names a case")
        if total is not None:
            _check_single(name, total)
        configs = [dict(config) for config in at]
        self._relate("derived", name, {"terms": expression, "totals": total}, at=configs)
        return expression

    def expect(
        self,
        name: str,
        *,
        measured: Sum,
        against: Sum,
        ratio: float = 1.0,
        tolerance: float = 0.1,
        cache: bool = False,
    ) -> None:
        """Expect `measured` to take `ratio` times as long as `against`.

        A miss is `variant-gap`, or with `cache` (all layers in turn against one layer repeated)
        it is `cache-pressure`.
        """
        if not ratio > 0 or not tolerance >= 0:
            raise InputError(f"{name}: the ratio must be above 0, and the tolerance from 0 up")
        self._relate(
            "ratios",
            name,
            {"measured": measured, "against": against},
            ratio=float(ratio),
            tolerance=float(tolerance),
            code="cache-pressure" if cache else "variant-gap",
        )

    def plan(
        self,
        name: str,
        case: Sum,
        *,
        memory: str | float | None = None,
        latency: str | float | None = None,
    ) -> None:
        """Report the largest size of `case` within limits such as "24G" and "50ms".

        Without `memory`, the limit is the memory of the device that it runs on.
        """
        _check_single(name, case)
        self._relate(
            "plans",
            name,
            {"totals": case},
            memory=parse_size(str(memory)) if memory else None,
            latency=parse_time(str(latency)) if latency else None,
        )

    def _add(self, case: Case) -> Case:
        if case.name in self._cases:
            raise InputError(f"the study already has a case named {case.name!r}")
        self._cases[case.name] = case
        return case

    def _relate(self, kind: str, name: str, sums: dict[str, Sum | None], **fields: Any) -> None:
        given = {role: value for role, value in sums.items() if value is not None}
        for value in given.values():
            if not isinstance(value, Sum):
                raise InputError(f"{name}: {value!r} is not a case or a sum of cases")
            for summand in value._summands:
                if self._cases.get(summand.case.name) is not summand.case:
                    raise InputError(f"{name}: {summand.case.name} belongs to another study")
        self._relations.append(Relation(kind, name, given, fields))


def _check_single(name: str, total: Sum) -> None:
    if not isinstance(total, Sum) or [summand.count for summand in total._summands] != [1]:
        raise InputError(f"{name}: the total must be one measured case")


def _read_option(name: str, text: str, default: Value) -> Value:
    if isinstance(default, str):
        return text
    value = _TRUTH.get(text.lower()) if isinstance(default, bool) else typed(text)
    if type(value) is type(default):
        return value
    if isinstance(default, float) and type(value) is int:
        return float(value)
    wanted = {bool: "true or false", int: "a whole number", float: "a number"}[type(default)]
    raise InputError(f"--set {name}={text}: {name} takes {wanted}")
