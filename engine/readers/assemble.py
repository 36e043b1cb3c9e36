"""From a reader's measurements to a study and its events."""

import ast
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import InputError
from ..nouns import counted
from ..session.events import Declared, Event, Failed, Samples
from ..session.spec import Number, Params, PointSpec, SeriesSpec, StudySpec
from . import ReadOptions
from .reading import Measurement, Reading, conditions, listing, match_name, stands_for

MAX_SERIES = 2000  # each is fitted and listed; more than this means that a label is really an id
# Wide enough for any real time or amount, and narrow enough that a fit's squares stay finite.
SMALLEST, LARGEST = 1e-30, 1e30

_NOTHING: dict[Any, Any] = {}  # shared, since empty ones of their own would double an event's size
_LONGEST_FORMULA = 200  # keeps the parser's recursion shallow
_OPERATORS: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
}
_FUNCTIONS: dict[str, Callable[[float], float]] = {
    "log": math.log,
    "log2": math.log2,
    "sqrt": math.sqrt,
}


class _Formula:
    """`--work`: arithmetic on a size, evaluated without running any code."""

    def __init__(self, text: str) -> None:
        self._text = text
        try:
            if len(text) > _LONGEST_FORMULA:
                raise ValueError(text)
            self._tree = ast.parse(text.strip().replace("^", "**").replace("×", "*"), mode="eval")
        except (SyntaxError, ValueError):
            raise self._error("write arithmetic such as 4*n*n or 2**n") from None

    def work(self, values: Mapping[str, float]) -> float:
        """`values` are by name in lower case, and hold "size"."""
        try:
            work = self._value(self._tree.body, values)
        except (ArithmeticError, ValueError):
            work = math.nan
        if not 0 <= work < math.inf:
            raise self._error(f"it gives no amount of work at size {values['size']:g}")
        return work

    def _value(self, node: ast.expr, values: Mapping[str, float]) -> float:
        match node:
            case ast.Constant(value=int() | float() as number):
                return float(number)
            case ast.Name(id=name) if name.lower() in values:
                return values[name.lower()]
            case ast.Name(id=name):
                names = listing((each for each in values if each.isidentifier()), 8)
                raise self._error(f"{name} is not known here, only {names}")
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self._value(left, values), self._value(right, values))
            case ast.UnaryOp(ast.USub(), operand):
                return -self._value(operand, values)
            case ast.Call(ast.Name(id=name), [argument], []) if name in _FUNCTIONS:
                return _FUNCTIONS[name](self._value(argument, values))
        raise self._error(f"use numbers, names, + - * / ** and {', '.join(_FUNCTIONS)}")

    def _error(self, reason: str) -> InputError:
        return InputError(f"--work {listing([self._text])}: {reason}")


@dataclass
class _Series:
    index: int
    case: str
    params: Params
    axis: str | None
    unit: str | None
    work: dict[Number | None, float | None] = field(default_factory=dict)  # by size
    rounds: dict[Number | None, int] = field(default_factory=dict)  # the last of each size


def assemble(name: str, reading: Reading, options: ReadOptions) -> list[Event]:
    """The study and its samples. What is left out is added to the reading's remarks."""
    measurements = _select(reading, options.where)
    axes = _axes(measurements, reading, options.size_column)
    formula = _Formula(text) if (text := options.work or reading.work) else None
    found: dict[object, _Series] = {}
    by_labels: dict[object, _Series] = {}  # the same, found without comparing parameters
    events: list[Event] = []
    unusable: list[str] = []
    lead = None
    for each in measurements:
        axis = each.axis if each.axis and not options.size_column else axes[each.case]
        size = _numbers(each).get(axis) if axis and each.size is None else each.size
        axis, work = (None, None) if size is None else (axis, float(size))
        if formula and axis and size is not None:
            work = _work(_numbers(each) | {axis: size}, size, formula)
        scale = (work or 0.0) if each.per_work else float(not size or SMALLEST < size < LARGEST)
        seconds = each.seconds
        if scale != 1 or len(seconds) != 1 or not SMALLEST < seconds[0] < LARGEST:
            seconds = [time * scale for time in seconds if SMALLEST < time * scale < LARGEST]
            unusable += [each.case] * (len(each.seconds) - len(seconds))
            if not seconds and not each.failure:
                continue
        # A formula's work is in a unit that only its writer knows, unless a rate names it.
        unit = (each.unit or reading.unit) if axis and (each.per_work or not formula) else None
        if not (series := by_labels.get(labels := (each.case, axis, unit, id(each.params)))):
            series = by_labels[labels] = _series_of(each, axis, unit, found)
        series.work[size] = work if each.fitted else None
        lead = series.index if each.leads else lead
        if seconds:
            series.rounds[size] = round_ = series.rounds.get(size, -1) + 1
            events.append(
                Samples(
                    series=series.index,
                    size=size,
                    round=round_,
                    seconds=seconds,
                    figures=each.figures,
                    lost=_NOTHING,
                    causes=_NOTHING,
                )
            )
        if each.failure:
            kind, message = each.failure
            events.append(Failed(series=series.index, size=size, kind=kind, message=message))
    if unusable:
        reading.remarks.append(
            f"Left out {counted(len(unusable), 'time')} of zero, or out of any range, "
            f"in {listing(unusable)}."
        )
    if not found:
        reasons = [*(notice.message for notice in reading.notices), *reading.remarks]
        raise InputError(f"this {reading.format} holds no times. {' '.join(reasons[:2])}".strip())
    specs = tuple(map(_spec, found.values()))
    return [Declared(study=StudySpec(name=name, series=specs, lead=lead)), *events]


def _select(reading: Reading, where: tuple[str, ...]) -> list[Measurement]:
    if not where or not reading.measurements:
        return reading.measurements
    names = dict.fromkeys(name for each in reading.measurements for name in each.params)
    wanted = conditions(where, ["case", *names, "section"])
    kept = [
        each
        for each in reading.measurements
        if all(
            any(stands_for(value, _labels(each).get(name)) for value in values)
            for name, values in wanted.items()
        )
    ]
    if not kept:
        raise InputError(f"nothing matches --where {listing(where)}")
    return kept


def _labels(each: Measurement) -> Params:
    return {"case": each.case, "section": "".join(each.section.titles[-1:]), **each.params}


def _numbers(each: Measurement) -> dict[str, Number]:
    return {
        name: value
        for name, value in (each.counters | each.params).items()
        if not isinstance(value, str | bool) and (value == 0 or SMALLEST < value < LARGEST)
    }


def _axes(
    measurements: list[Measurement], reading: Reading, chosen: str | None
) -> dict[str, str | None]:
    """By case: the user's choice, the format's, or else the parameter with the most values."""
    values: dict[str, dict[str, set[Number]]] = defaultdict(lambda: defaultdict(set))
    names: dict[str, None] = {}
    for each in [each for each in measurements if chosen or not each.axis]:
        by_name = values[each.case]
        for name, value in _numbers(each).items():
            names[name] = None
            if name in each.params and not each.axis:
                by_name[name].add(value)
    if chosen and measurements:
        return dict.fromkeys(values, match_name(chosen, names, "--size-column"))
    axes: dict[str, str | None] = {}
    passed_over: list[str] = []
    for case, by_name in values.items():
        amounts = [name for name in by_name if by_name[name] != {0, 1}]  # 0 and 1 is a switch
        if len(amounts) < len(by_name):  # beside a switch, a constant is no size either
            amounts = [name for name in amounts if len(by_name[name]) > 1]
        ranked = sorted(amounts, key=lambda name: len(by_name[name]))  # ties go to the last
        axes[case] = reading.axis
        if reading.axis is None and ranked:
            axes[case] = ranked[-1]
            passed_over += [name for name in ranked[:-1] if len(by_name[name]) > 1]
    if passed_over:
        sizes = listing(filter(None, axes.values()))
        reading.remarks.append(
            f"The size is the parameter with the most values: {sizes}. "
            f"--size-column chooses another, such as {listing(passed_over)}."
        )
    return axes


def _work(numbers: dict[str, Number], size: Number, formula: _Formula) -> float:
    values = {name.lower(): float(value) for name, value in numbers.items()}
    work = formula.work({"n": size} | values | {"size": size})
    if work and not SMALLEST < work < LARGEST:
        raise InputError(f"--work gives 1e{math.log10(work):.0f} at size {size:g}: scale it")
    return work


def _series_of(
    each: Measurement, axis: str | None, unit: str | None, found: dict[object, _Series]
) -> _Series:
    params = {name: value for name, value in each.params.items() if name != axis}
    key = (each.case, axis, unit, frozenset(params.items()))
    if key not in found:
        found[key] = _Series(len(found), each.case, params, axis, unit)
    if len(found) > MAX_SERIES:
        raise InputError(f"it holds more than {MAX_SERIES:,} series: choose some with --where")
    return found[key]


def _spec(series: _Series) -> SeriesSpec:
    sizes = sorted(series.work, key=lambda size: size or 0)
    return SeriesSpec(
        case=series.case,
        params=series.params,
        axis=series.axis,
        unit=series.unit,
        points=tuple([PointSpec(size=size, work=series.work[size]) for size in sizes]),
    )
