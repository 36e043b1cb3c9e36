"""Records one forward pass as a tree of calls, and makes any of those calls again."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..axes import Number
from ..timed import Timed
from .values import (
    State,
    changing_state,
    fingerprint,
    rebuild,
    restore_state,
    save_state,
    shape,
    version,
)

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass(eq=False)
class Call:
    path: str
    module: Module
    shapes: list[Any]  # of the tensors that it was given, caches aside
    children: list[Call] = field(default_factory=list)
    arguments: Arguments = field(default_factory=lambda: ((), {}))  # as they were on entry
    written: set[int] = field(default_factory=set)  # ids of its tensors that it writes in place
    mutates: bool = False

    def fresh_arguments(self) -> Arguments:
        """Arguments that the call may change without spoiling the next one."""
        if not self.mutates:
            return self.arguments
        fresh: Arguments = rebuild(
            self.arguments, lambda tensor: tensor.clone() if id(tensor) in self.written else tensor
        )
        return fresh

    def walk(self) -> Iterator[Call]:
        yield self
        for child in self.children:
            yield from child.walk()


def _as_arguments(inputs: Any) -> Arguments:
    """A tuple is positional arguments, a mapping is keywords, and `(tuple, mapping)` is both."""
    if isinstance(inputs, Mapping):
        return (), dict(inputs)
    if type(inputs) is not tuple:
        return (inputs,), {}
    if len(inputs) == 2 and type(inputs[0]) is tuple and isinstance(inputs[1], Mapping):
        return inputs[0], dict(inputs[1])
    return inputs, {}


def _outline(model: Module, arguments: Arguments) -> Call:
    """Which submodule calls which, and with what shapes."""
    return _record(model, arguments, None, None)


def _capture(model: Module, arguments: Arguments, paths: Iterable[str]) -> Call:
    """The model's call and those of the submodules at `paths`, each ready to be made again."""
    keeper = _ArgumentKeeper()
    root = _record(model, arguments, {"", *paths}, keeper)
    keeper.choose_tensors()
    return root


def _record(
    model: Module, arguments: Arguments, paths: set[str] | None, keeper: _ArgumentKeeper | None
) -> Call:
    import torch

    top = Call("", model, [])
    stack = [top]

    def watch(path: str, module: Module, hooks: ExitStack) -> None:
        def enter(_: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            call = Call(path, module, _shapes((*args, *kwargs.values())))
            stack[-1].children.append(call)
            stack.append(call)
            if keeper:
                keeper.enter(call, (args, kwargs))

        def leave(*_: Any) -> None:
            call = stack.pop()
            if keeper:
                keeper.leave(call)

        # First, so that the module's own hooks have not yet changed what it was given.
        hooks.enter_context(module.register_forward_pre_hook(enter, prepend=True, with_kwargs=True))
        hooks.enter_context(module.register_forward_hook(leave, always_call=True))

    with ExitStack() as hooks, torch.no_grad():
        for path, module in model.named_modules():
            # TorchScript takes no hooks, so its time is left to the remainder.
            if (paths is None or path in paths) and not isinstance(module, torch.jit.ScriptModule):
                watch(path, module, hooks)
        model(*arguments[0], **arguments[1])
    return top.children[0]


def _shapes(values: tuple[Any, ...]) -> list[Any]:
    from torch import Tensor

    return [
        shape(value) if isinstance(value, Tensor) else _shapes(value)
        for value in values
        if isinstance(value, Tensor | tuple)
    ]


@dataclass
class _Entry:
    live: Arguments
    before: list[Any]
    versions: dict[int, tuple[Tensor, int]]
    written: set[int] = field(default_factory=set)


class _ArgumentKeeper:
    """Keeps each call's arguments as they were on entry.

    Whether a tensor will be overwritten is known only at the end, so each is cloned on the way.
    The original is then preferred, since a clone may lose its strides and its sharing of memory.
    """

    def __init__(self) -> None:
        self._entries: dict[Call, _Entry] = {}
        self._clones: dict[tuple[int, int], Tensor] = {}

    def enter(self, call: Call, live: Arguments) -> None:
        versions: dict[int, tuple[Tensor, int]] = {}

        def keep(tensor: Tensor) -> Tensor:
            key = (id(tensor), version(tensor))
            versions[id(tensor)] = (tensor, key[1])
            if key not in self._clones:
                self._clones[key] = tensor.clone()
            return tensor

        call.arguments = rebuild(live, keep)
        self._entries[call] = _Entry(live, fingerprint(live), versions)

    def leave(self, call: Call) -> None:
        entry = self._entries[call]
        entry.written = {
            key for key, (tensor, seen) in entry.versions.items() if version(tensor) != seen
        }
        call.mutates = bool(entry.written) or fingerprint(entry.live) != entry.before

    def choose_tensors(self) -> None:
        for call, entry in self._entries.items():
            self._choose_tensors(call, entry)

    def _choose_tensors(self, call: Call, entry: _Entry) -> None:
        def on_entry(tensor: Tensor) -> Tensor:
            seen = entry.versions[id(tensor)][1]
            kept = tensor if version(tensor) == seen else self._clones[id(tensor), seen]
            if id(tensor) in entry.written:
                call.written.add(id(kept))
            return kept

        call.arguments = rebuild(call.arguments, on_entry)


@dataclass(eq=False)
class Recording:
    """One pass at one size."""

    root: Call
    state: State  # what the model held before it


class PassRecorder:
    """Runs the model once for each size, however many cases need that pass."""

    def __init__(self, model: Module, inputs: Callable[[Any], Any], probe: Number) -> None:
        self._model, self._inputs = model, inputs
        # Weak, so that the worker frees a size's tensors when it drops the last case to use them.
        self._recordings: dict[Number, weakref.ref[Recording]] = {}
        outlines: list[Call] = []
        self._initial = changing_state(
            model, lambda: outlines.append(_outline(model, self._arguments(probe)))
        )
        self.outline = outlines[0]

    def record(self, size: Number, paths: Iterable[str]) -> Recording:
        recording = self._recordings[size]() if size in self._recordings else None
        if recording is None:
            restore_state(self._model, self._initial)
            arguments = self._arguments(size)
            state = save_state(self._model, self._initial)
            recording = Recording(_capture(self._model, arguments, paths), state)
            self._recordings[size] = weakref.ref(recording)
        return recording

    def _arguments(self, size: Number) -> Arguments:
        import torch

        with torch.no_grad():
            return _as_arguments(self._inputs(size))


class _Replay:
    """It holds its recording, which `PassRecorder` keeps only for as long as some case does."""

    def __init__(self, recording: Recording, calls: Sequence[Call]) -> None:
        from torch import no_grad

        self._recording, self._calls, self._no_grad = recording, calls, no_grad
        self.prepare()

    def prepare(self) -> None:
        restore_state(self._recording.root.module, self._recording.state)
        self._prepared = [(call.module, call.fresh_arguments()) for call in self._calls]

    def run(self) -> Any:
        output = None
        with self._no_grad():
            for module, (args, kwargs) in self._prepared:
                output = module(*args, **kwargs)
        return output


def replay(recording: Recording, calls: Sequence[Call]) -> Timed:
    """The calls one after another, each on the inputs that it had in the recorded pass."""
    again = _Replay(recording, calls)
    # Without a step between calls, the worker can batch short ones.
    changes_something = recording.state or any(call.mutates for call in calls)
    return Timed(again.run, before=again.prepare if changes_something else None)
