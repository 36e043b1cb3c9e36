"""The three kinds of axis: the size, variants and knobs."""

import copy
import math
import numbers
from collections.abc import Callable, Iterable
from typing import Any

from ..errors import InputError
from ..units import parse_size

Number = int | float
Value = str | int | float | bool

RANGE_POINTS = 8  # in a range's first guess; the planner adds more where the curve bends


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def plain(value: Any) -> Value:
    """What a session stores for a value: itself if JSON can hold it, else its name."""
    if isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return float(value)
    return str(getattr(value, "__name__", value))


def typical(values: list[Any]) -> Value:
    """Of a figure reported several times: the median of numbers, or the last of anything else."""
    chosen: Value = sorted(values)[len(values) // 2] if all(map(is_number, values)) else values[-1]
    return chosen


def _listed(values: Any) -> list[Any]:
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )


def _first_guess(low: Number, high: Number) -> list[Number]:
    """Sizes that double, or grow by a higher power of two, with both ends included."""
    doublings = math.log2(high / low)
    if doublings < 3:
        sizes = [low * (high / low) ** (step / 4) for step in range(4)]
    else:
        stride = math.ceil(doublings / RANGE_POINTS)
        sizes = [low * 2**step for step in range(0, round(doublings), stride)]
    if isinstance(low, int) and isinstance(high, int):
        sizes = [round(size) for size in sizes]
    return sorted({*sizes, high})


class Size:
    """The axis that cost is fitted against.

    `values` is a list of numbers, which is never added to, or a range such as "1K..1M", within
    which costtui chooses. `work` maps a size to the amount of work, counted in `unit`.
    """

    def __init__(
        self,
        values: Iterable[Number] | str,
        work: Callable[[Any], float] | None = None,
        unit: str | None = None,
    ) -> None:
        self.work, self.unit = work, unit
        self._range: tuple[Number, Number] | None = None
        if isinstance(values, str) and ".." in values:
            low, high = (parse_size(end) for end in values.split("..", 1))
            if not 0 < low < high:
                raise InputError(f"the range {values!r} must rise from above 0, as 1K..1M does")
            self._range = (low, high)
            values = _first_guess(low, high)
        elif isinstance(values, str):
            values = [parse_size(text) for text in values.split(",")]
        sizes = _listed(values)
        if not sizes:
            raise InputError("a size axis needs at least one size")
        for size in sizes:
            if not is_number(size) or not 0 <= size < math.inf:
                raise InputError(f"{size!r} is not a size: sizes are numbers from 0 up")
        self.values: list[Number] = sorted(
            {int(size) if isinstance(size, numbers.Integral) else float(size) for size in sizes}
        )

    def _work_at(self, size: Number) -> float:
        work = size if self.work is None else self.work(size)
        if not is_number(work) or not 0 <= work < math.inf:
            raise InputError(f"work at size {size} is {work!r}; it must be a number from 0 up")
        return float(work)

    def _set(self, text: str) -> "Size":
        return Size(text, self.work, self.unit)


class Variants:
    """Alternatives, each with a series of its own. The first is the baseline."""

    def __init__(self, values: Any) -> None:
        listed = _listed(values)
        self.by_label = {plain(value): value for value in listed}
        if not listed:
            raise InputError("an axis needs at least one value")
        if len(self.by_label) < len(listed):
            raise InputError(f"the values {[plain(value) for value in listed]} need distinct names")

    def _set(self, text: str) -> "Variants":
        if ".." in text and all(map(is_number, self.by_label.values())):
            return Variants(Size(text).values)
        return Variants([self._read(word.strip()) for word in text.split(",")])

    def _read(self, word: str) -> Any:
        for label, value in self.by_label.items():
            if str(label) == word:
                return value
        if all(is_number(value) for value in self.by_label.values()):
            return typed(word, strict=True)
        if all(isinstance(value, str) for value in self.by_label.values()):
            return word
        raise InputError(f"{word!r} is not one of {', '.join(map(str, self.by_label))}")


class Knob:
    """A setting to tune. Knobs move one at a time around their `reference`.

    The `cross` values and the references form the corners at which interactions are tested.
    With `env`, the value is exported under each of those names, in a fresh process.
    Every value must give the reference's result, unless the knob `changes_result`.
    """

    def __init__(
        self,
        values: Iterable[Any],
        reference: Any = None,
        cross: Iterable[Any] = (),
        env: str | Iterable[str] = (),
        changes_result: bool = False,
    ) -> None:
        self.changes_result = bool(changes_result)
        self._choices = Variants(values)
        labels = list(self._choices.by_label)
        self.reference = labels[0] if reference is None else plain(reference)
        self.cross = [plain(value) for value in _listed(cross)]
        self.env: list[str] = _listed(env)
        for value in (self.reference, *self.cross):
            if value not in labels:
                raise InputError(
                    f"the knob's reference or cross value {value!r} is not in {labels}"
                )

    def _set(self, text: str) -> "Knob":
        """The reference stays, since every effect is measured against it."""
        chosen = self._choices._set(text).by_label
        chosen.setdefault(self.reference, self._choices.by_label[self.reference])
        knob = copy.copy(self)
        knob._choices = Variants(chosen.values())
        knob.cross = [value for value in self.cross if value in chosen]
        return knob


Axis = Size | Variants | Knob


def typed(word: str, strict: bool = False) -> Value:
    """A word from the command line as the number that it spells, or else as it is."""
    try:
        return -parse_size(word[1:]) if word.startswith("-") else parse_size(word)
    except InputError:
        if strict:
            raise
        return {"True": True, "False": False}.get(word, word)


def classify(keywords: dict[str, Any]) -> dict[str, Axis]:
    """A series runs along one size: the `Size` that has work, else the first `Size`, else the first
    list of several numbers. Further sizes become variants, and a surface is fitted over them."""
    given = {
        name: value if isinstance(value, Axis) else _listed(value)
        for name, value in keywords.items()
    }
    sizes = [name for name, value in given.items() if isinstance(value, Size)]
    worked = [name for name, value in given.items() if isinstance(value, Size) and value.work]
    if len(worked) > 1:
        raise InputError(f"only one size axis may have work=, but {' and '.join(worked)} do")
    numeric = [
        name
        for name, value in given.items()
        if isinstance(value, list) and value and all(map(is_number, value))
    ]
    numeric.sort(key=lambda name: len(_listed(given[name])) == 1)
    size = next(iter(worked + sizes + numeric), None)
    axes: dict[str, Axis] = {}
    for name, value in given.items():
        if isinstance(value, list):
            axes[name] = Size(value) if name == size else Variants(value)
        elif isinstance(value, Size) and name != size:
            axes[name] = Variants(value.values)
        else:
            axes[name] = value
    return axes
