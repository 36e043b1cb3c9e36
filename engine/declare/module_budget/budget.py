"""Chooses and names the submodules that a budget is made of, and declares a case for each."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from ...errors import InputError
from ..axes import Number, Size, classify
from ..study import Case, Study, Sum
from ..timed import Skip, Timed
from .recording import Call, PassRecorder, replay

if TYPE_CHECKING:
    from torch.nn import Module

Select = Callable[[Call], Sequence[Call]]  # from the model's recorded call, the calls to time

MAX_PARTS = 16  # a submodule stays whole if opening it would give more lines than a screen holds


@dataclass(frozen=True)
class ModulePart:
    """Submodules that do the same work on the same shapes, so that the first stands for all."""

    paths: tuple[str, ...]
    kind: str
    weights: int  # parameters of them all
    divisible: bool


def module_budget(
    model: Module, inputs: Callable[[Any], Any], /, *, study: Study | None = None, **size: Any
) -> Study:
    """A study that sets the model's forward pass against its submodules, at each size.

        study = ct.module_budget(model, lambda batch: torch.rand(batch, 3, 64, 64), batch=[1, 8])

    `inputs(size)` gives the model's argument, a tuple of them, a mapping of keywords, or
    `(tuple, mapping)`. The model runs as it is, on its own device, without gradients. With
    `study`, the cases join that study.
    """
    _check_model(model, inputs)
    axis, sizes = _size_axis(size)
    if study is None:
        study = Study(type(model).__name__, "A forward pass against the model's submodules")
        study._module = str(sys._getframe(1).f_globals.get("__name__"))
    recorder = PassRecorder(model, inputs, probe=sizes.values[0])
    parts = _choose_parts(recorder.outline)
    if not parts:
        raise InputError(f"{type(model).__name__} calls no submodule, so it has no parts to time")
    _Declaration(study, recorder, axis, sizes).declare(parts)
    return study


def _check_model(model: Module, inputs: Callable[[Any], Any]) -> None:
    import torch

    if not isinstance(model, torch.nn.Module):
        raise InputError(f"module_budget needs a torch.nn.Module, not a {type(model).__name__}")
    if isinstance(model, torch.jit.ScriptModule) or hasattr(model, "_orig_mod"):
        raise InputError("a compiled or scripted model hides its parts: pass the original module")
    if not callable(inputs):
        raise InputError("module_budget needs a function from a size to the model's inputs")


def _size_axis(keywords: dict[str, Any]) -> tuple[str, Size]:
    axes = classify({k: Size(v) if isinstance(v, str) else v for k, v in keywords.items()})
    name, sizes = next(iter(axes.items()), ("", None))
    if len(axes) != 1 or not isinstance(sizes, Size):
        raise InputError("module_budget takes one size axis, such as tokens=[16, 64, 256]")
    return name, sizes


class _Declaration:
    def __init__(self, study: Study, recorder: PassRecorder, axis: str, sizes: Size) -> None:
        self._study, self._recorder, self._axis, self._sizes = study, recorder, axis, sizes
        self._paths: set[str] = set()  # whose inputs a recording keeps

    def declare(self, parts: Sequence[ModulePart]) -> None:
        whole = self._case("whole", lambda root: [root])
        in_sequence = self._case("in_sequence", lambda root: root.children)
        cases, total = self._part_cases(parts, _name_parts(parts), lambda root: root.children)
        self._study.budget("forward", total=whole, parts=total, memo=in_sequence)
        stacks = [part for part in parts if len(part.paths) > 1 and part.weights]
        if stacks:
            stack = max(stacks, key=lambda part: part.weights)
            self._declare_stack(stack, cases[parts.index(stack)])

    def _declare_stack(self, stack: ModulePart, alone: Case) -> None:
        """For the heaviest repeated layer: its cache pressure, and a budget of its own."""
        first, count = stack.paths[0], len(stack.paths)

        def layer(root: Call) -> list[Call]:
            return [call for call in root.children if call.path == first]

        # Both are one timed call, so that on a GPU neither waits for the device more often.
        in_turn = self._case(
            "layers_in_turn", lambda root: [c for c in root.children if c.path in stack.paths]
        )
        repeated = self._case("layer_repeated", lambda root: layer(root) * count)
        self._study.expect("cache", measured=in_turn, against=repeated, cache=True)

        inner = _divide(self._recorder.outline, first)
        if len(inner) > 1:
            _, total = self._part_cases(
                inner,
                [f"{alone.name}.{part.paths[0].removeprefix(first + '.')}" for part in inner],
                lambda root: [child for call in layer(root) for child in call.children],
            )
            self._study.budget("layer", total=alone, parts=total)

    def _part_cases(
        self, parts: Sequence[ModulePart], names: Sequence[str], among: Select
    ) -> tuple[list[Case], Sum]:
        """A case for each part, and their sum with counts."""
        cases, total = [], Sum(())
        for part, name in zip(parts, names, strict=True):
            self._paths.update(part.paths)
            cases.append(self._case(name, partial(_first_member, part, among)))
            total += len(part.paths) * cases[-1]
        return cases, total

    def _case(self, name: str, select: Select) -> Case:
        def set_up(**size: Number) -> Timed:
            recording = self._recorder.record(size[self._axis], self._paths)
            return replay(recording, select(recording.root))

        while name in self._study._cases:
            name += "_"
        return self._study._add(Case(name, set_up, {self._axis: self._sizes}))


def _first_member(part: ModulePart, among: Select, root: Call) -> list[Call]:
    """Every call of the part's first submodule, provided that it still stands for the others."""
    made = [[call for call in among(root) if call.path == path] for path in part.paths]
    shapes = [[call.shapes for call in calls] for calls in made]
    if any(each != shapes[0] for each in shapes):
        raise Skip("these layers get different inputs at this size, so none stands for them all")
    return made[0]


def _choose_parts(root: Call) -> list[ModulePart]:
    """The model's children, with wrappers opened until the repeated layers show."""
    calls = root.children
    while True:
        parts = _group(calls)
        openings = (_open(calls, part) for part in parts if _is_wrapper(part, parts, calls))
        opened = next((each for each in openings if len(_group(each)) <= MAX_PARTS), None)
        if opened is None:
            return parts
        calls = opened


def _divide(root: Call, path: str) -> list[ModulePart]:
    """The parts of one submodule. A `Sequential` is only a list, so its members are taken."""
    from torch.nn import Sequential

    calls = [child for call in root.walk() if call.path == path for child in call.children]
    for part in _group(calls):
        listed = isinstance(root.module.get_submodule(part.paths[0]), Sequential)
        if listed and len(_group(opened := _open(calls, part))) <= MAX_PARTS:
            calls = opened
    return _group(calls)


def _group(calls: Iterable[Call]) -> list[ModulePart]:
    """Numbered siblings of one structure are one part, as are all the calls of one submodule."""
    by_path: dict[str, list[Call]] = {}
    for call in calls:
        by_path.setdefault(call.path, []).append(call)
    groups: dict[Any, list[Call]] = {}
    for path, made in by_path.items():
        parent, _, name = path.rpartition(".")
        shapes = repr([call.shapes for call in made])
        key = (parent, _structure(made[0].module), shapes) if name.isdigit() else path
        groups.setdefault(key, []).append(made[0])
    return [
        ModulePart(
            tuple(call.path for call in members),
            type(members[0].module).__name__,
            sum(weight.numel() for call in members for weight in call.module.parameters()),
            bool(members[0].children),
        )
        for members in groups.values()
    ]


def _structure(module: Module) -> tuple[Any, ...]:
    """What decides a layer's cost: classes, weights, switches, and tuples such as strides.

    Numbers and strings are left out, since layers often hold their own index or name.
    """
    return tuple(
        (
            type(each),
            tuple((weight.shape, weight.dtype) for weight in each.parameters(recurse=False)),
            repr([value for value in vars(each).values() if _is_setting(value)]),
        )
        for each in module.modules()
    )


def _is_setting(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(isinstance(number, int) for number in value)
    return isinstance(value, bool)


def _is_wrapper(part: ModulePart, parts: Sequence[ModulePart], calls: Sequence[Call]) -> bool:
    if len(part.paths) > 1 or not part.divisible:
        return False
    call = next(call for call in calls if call.path == part.paths[0])
    inside = (inner for each in call.walk() for inner in _group(each.children))
    # Repeats without weights, such as a block's two activations, do not make it a stack of layers.
    return len(parts) == 1 or any(len(inner.paths) > 1 and inner.weights for inner in inside)


def _open(calls: Sequence[Call], part: ModulePart) -> list[Call]:
    return [
        each for call in calls for each in (call.children if call.path in part.paths else [call])
    ]


def _name_parts(parts: Sequence[ModulePart]) -> list[str]:
    """The shortest unambiguous end of each part's first path: `lm_head`, `h.0`."""
    pieces = [part.paths[0].split(".") for part in parts]
    names = []
    for part, own in zip(parts, pieces, strict=True):
        starts = (index for index in reversed(range(len(own))) if not own[index].isdigit())
        start = next((index for index in starts if _is_distinct(own, index, pieces)), 0)
        name = ".".join(own[start:])
        names.append(f"{part.kind}.{name}" if name[0].isdigit() else name)
    return names


def _is_distinct(own: list[str], start: int, pieces: Sequence[list[str]]) -> bool:
    """Whether no other path has a submodule of that name, in another place."""
    return all(
        other[: start + 1] == own[: start + 1] or own[start] not in other for other in pieces
    )
