"""Looks at what a trial's first steps compute, for the check that two sides agree.

It only reads. Each look is a line in the file NAME.looks.
"""

import json
import math
import sys
import weakref
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from ..handlers import raise_if_theirs
from ..inspectors import seeds
from ..inspectors.jax_counter import formats_in
from ..inspectors.records import Look, Value
from ..inspectors.values import fingerprint, is_array, sampled, values_of
from ..unseen import after_import, change_argument
from . import marks

if TYPE_CHECKING:
    from .log import MarkLog

UPDATES = 3  # a schedule may begin with a learning rate of zero
CALLS, PASSES = 8, 2  # without gradients; and with them, before each update
FUNCTIONS = 12  # jitted ones
OF_A_WEIGHT = 1 << 16  # elements
MOST_BYTES = 1 << 30  # of a jitted call's arrays, since each is copied whole from its device
optimisers: list["weakref.ref[Any]"] = []


def install(careful: bool) -> None:
    """Before the script starts. A `careful` look changes what it computes, and how fast."""

    def hook(torch: Any) -> None:
        def noted(group: Any, args: Any, kwargs: Any) -> Any:
            optimisers.append(weakref.ref(args[0]))
            return group

        change_argument(torch.optim.Optimizer, "add_param_group", 1, "param_group", noted)

    seeds.seed_on_import()
    seeds.note_autocasts()
    after_import("torch", hook)
    if careful:
        seeds.without_dropout()


class Results:
    def __init__(self, log: "MarkLog", file: Path) -> None:
        self._log, self._file = log, file
        self._torch, self._jax = _TorchResults(self._write), _JaxResults(self._write)
        self._of_step = _JaxResults(self._write)  # which need not be jitted
        self.of_function, self._stream, self._calls = False, "", 0

    def entered(self, kind: int, args: Any, kwargs: Any) -> None:
        if kind == marks.NAMED:
            self._guarded(self._step_entered, args or (), kwargs or {})
        elif kind != marks.JITTED:
            self._guarded(self._torch.entered, kind, args or (), kwargs or {})

    def left(self, kind: int, result: Any) -> None:
        own = {marks.JITTED: self._jax.left, marks.NAMED: self._step_left}
        self._guarded(own.get(kind, self._torch.left), kind, result)

    def _step_entered(self, args: Any, kwargs: Any) -> None:
        self._calls += 1
        if self.of_function:
            self._stream = seeds.stream() if self._calls == 1 else ""
        elif "jax" in sys.modules:
            self._of_step.entered(SimpleNamespace(__name__="the step"), args, kwargs)

    def _step_left(self, kind: int, result: Any) -> None:
        if self._stream:
            outputs, drew = values_of(result, "the result"), seeds.stream() != self._stream
            self._write(Look("its call", outputs=outputs, formats=seeds.torch_formats(), drew=drew))
        elif result is not None:  # which it is for the first call, that a trace function sees
            self._of_step.left(kind, result)

    def before_call(self, jitted: Any, args: Any, kwargs: Any) -> None:
        self._guarded(self._jax.entered, jitted, args, kwargs)

    def _guarded(self, look: Callable[..., None], *given: Any) -> None:
        log = self._log
        if log.device and log.device.capturing():
            return
        inside, log.inside = log.inside, marks.OFF  # our own calls are none of the script's
        try:
            look(*given)
        except Exception as error:  # it looks into values of any kind
            raise_if_theirs(error)
            self._write(Look("", f"its values could not be read ({type(error).__name__}: {error})"))
            log.results = None
        finally:
            log.inside = inside
        if self._torch.never_updates:
            self._torch.never_updates = False
            log.note(marks.NO_UPDATE)

    def _write(self, look: Look) -> None:
        with self._file.open("a") as file:
            file.write(json.dumps(look, default=vars) + "\n")


class _TorchResults:
    def __init__(self, write: Callable[[Look], None]) -> None:
        self._write = write
        self.never_updates = False
        self._weights: dict[int, tuple[Any, Value]] = {}  # each as it was after the last update
        self._names: dict[int, str] = {}
        self._updates, self._calls = 0, Counter[tuple[int, bool]]()
        self._open: Look | None = None
        self._first: Look | None = None  # the first pass towards this update
        self._latest: Look | None = None
        self._gradients: list[Value] = []
        self._stream: str | None = None  # before that pass
        self._drew, self._passes = False, 0

    def entered(self, kind: int, args: Any, kwargs: Any) -> None:
        if self._updates >= UPDATES or not (torch := sys.modules.get("torch")):
            return
        trains = torch.is_grad_enabled()
        module = args[0] if args and isinstance(args[0], torch.nn.Module) else None
        is_module = module is not None  # asking a compiled one for its truth raises
        if kind == marks.FORWARD and is_module and next(args[0].parameters(), None) is None:
            return  # a loss or a transform
        if kind == marks.OPTIMIZER:
            self._add_weights(None)
            self._take_gradients(args)
        elif kind in (marks.FORWARD, marks.BACKWARD):
            self._add_weights(module)
            self._notice_update(kind == marks.BACKWARD)
        if kind != marks.FORWARD:
            return
        self._stream = self._stream or (seeds.stream() if trains else None)
        self._calls[self._updates, trains] += is_module
        count, most = self._calls[self._updates, trains], PASSES if trains else CALLS
        if is_module and count <= most and (trains or not self._updates):
            name = f"pass {count} of step {self._updates + 1}" if trains else f"call {count}"
            batch = values_of(args[1:], "argument") + values_of(kwargs, "argument")
            arrays = [each for each in batch if each.shape and each.kind != "text"]
            self._open = Look(name, weights=self._state(), batch=arrays, stream=seeds.stream())
            if trains:
                self._first, self._latest = self._first or self._open, self._open

    def left(self, kind: int, result: Any) -> None:
        if kind == marks.FORWARD and (look := self._open):
            outputs, drew = values_of(result, "output"), seeds.stream() != look.stream
            self._write(replace(look, outputs=outputs, drew=drew, formats=seeds.torch_formats()))
            self._open = None
        elif kind == marks.BACKWARD and self._updates < UPDATES:
            self._passes += 1
            self._drew |= self._stream is not None and seeds.stream() != self._stream
            self._take_gradients(())
        elif kind == marks.OPTIMIZER and self._updates < UPDATES:
            self._updated()

    def _add_weights(self, module: Any) -> None:
        """An optimiser knows those that no module's call shows, as in a compiled function."""
        named = {} if module is None else dict(module.named_parameters())
        for name, weight in named.items():
            parts = (part for part in name.split(".") if part not in ("_orig_mod", "module"))
            self._names.setdefault(id(weight), ".".join(parts))
        groups = (group for ref in optimisers for group in getattr(ref(), "param_groups", ()))
        for weight in (*(each for group in groups for each in group["params"]), *named.values()):
            if id(weight) not in self._weights:
                self._weights[id(weight)] = weight, sampled(weight, "")

    def _named(self) -> list[tuple[str, Any, Value]]:
        every = enumerate(self._weights.items(), 1)
        return [(self._names.get(key, f"weight {at}"), *own) for at, (key, own) in every]

    def _state(self) -> list[Value]:
        elements = [each for _, value in self._weights.values() for each in value.sketch]
        kinds = sorted({value.kind for _, value in self._weights.values()})
        return [replace(fingerprint(elements, "weights"), kind=kinds[0])] if elements else []

    def _take_gradients(self, args: Any) -> None:
        """A scaler's factor is taken out, if the script has not yet had that done."""
        scale = 1.0
        if len(args) > 1 and hasattr(scaler := args[0], "get_scale") and scaler.is_enabled():
            stage = scaler._per_optimizer_states.get(id(args[1]), {}).get("stage")
            scale = 1.0 if getattr(stage, "name", "") == "UNSCALED" else scaler.get_scale()
        found = [
            replace(value, sketch=[each / scale for each in value.sketch])
            for name, weight, _ in self._named()
            if weight.grad is not None
            for value in [fingerprint(weight.grad, name, OF_A_WEIGHT)]
        ]
        if scale != 1 and any(each.odd for each in found):  # the scaler skips this update
            self._updates, self._gradients = UPDATES, []
        else:
            self._gradients = found or self._gradients

    def _notice_update(self, before_backward: bool) -> None:
        """One that no optimiser made, or gradients that were cleared without any."""
        if not self._gradients:
            return
        own = self._weights.values()
        if any(sampled(weight, "").digest != value.digest for weight, value in own):
            self._updated()
        elif self._passes >= marks.MOST_PASSES or not any(
            weight.grad is not None and weight.grad.any() for weight, _ in own
        ):
            self.never_updates, latest = True, self._latest
            self._updated()
            if before_backward:  # the next step's first pass has been made already
                self._first, self._calls[self._updates, True] = latest, 1

    def _updated(self) -> None:
        first, weights = self._first or Look(""), self._state()
        now = [
            (weight, replace(sampled(weight, name), before=before.sketch))
            for name, weight, before in self._named()
        ]
        self._updates += 1
        self._write(
            Look(
                f"step {self._updates}",
                weights=weights,
                batch=first.batch,
                gradients=self._gradients,
                updates=[value for weight, value in now if weight.requires_grad],
                formats=seeds.torch_formats(),
                stream=first.stream,
                drew=self._drew,
            )
        )
        self._weights = {id(weight): (weight, value) for weight, value in now}
        self._first, self._gradients, self._stream, self._passes = None, [], None, 0


class _JaxResults:
    """A result that has the shape of an argument is taken as an update of the nearest such one."""

    def __init__(self, write: Callable[[Look], None]) -> None:
        self._write, self._calls = write, Counter[str]()
        self._open: Look | None = None
        self._given: list[Value] = []

    def entered(self, jitted: Any, args: Any, kwargs: Any) -> None:
        name, self._open = str(getattr(jitted, "__name__", "")), None
        if hasattr(jitted, "trace") and not hasattr(jitted, "_fun"):
            return  # one that JAX has made for an operation outside jit
        if self._calls[name] >= UPDATES or (
            name not in self._calls and len(self._calls) >= FUNCTIONS
        ):
            return
        jax, arrays = sys.modules["jax"], _arrays((args, kwargs), "argument")
        if any(isinstance(each, jax.core.Tracer) for _, each in arrays):
            return
        self._calls[name] += 1
        self._given = [sampled(each, path) for path, each in arrays]
        batch = [fingerprint(each, path, OF_A_WEIGHT) for path, each in arrays]
        traced = jitted.trace(*args, **kwargs).jaxpr if hasattr(jitted, "trace") else None
        formats = formats_in([traced])
        look = Look(f"call {self._calls[name]} of {name}", batch=batch, formats=formats)
        self._open = replace(look, stream=seeds.stream())

    def left(self, kind: int, result: Any) -> None:
        if not (look := self._open):
            return
        self._open, outputs, updates = None, [], []
        for path, array in _arrays(result, "output"):
            after = sampled(array, path)
            alike = [
                one.sketch
                for one in self._given
                if (one.shape, one.kind) == (after.shape, after.kind)
            ]
            if alike and after.shape and after.kind != "integer":
                nearest = min(alike, key=lambda one: math.dist(one, after.sketch))
                updates.append(replace(after, before=nearest))
            else:
                outputs.append(fingerprint(array, path))
        self._write(replace(look, outputs=outputs, updates=updates))


def _arrays(tree: Any, name: str) -> list[tuple[str, Any]]:
    trees, found, total = sys.modules["jax"].tree_util, [], 0
    for path, leaf in trees.tree_leaves_with_path(tree):
        if is_array(leaf) and (total := total + 4 * leaf.size) <= MOST_BYTES:
            found.append((name + trees.keystr(path), leaf))
    return found
