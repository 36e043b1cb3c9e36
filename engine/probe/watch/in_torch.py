"""Marks torch's phases: loading, the outermost module, the backward pass and the optimiser."""

import functools
import inspect
import os
import sys
import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

from ..inspectors.devices import torch_identity, torch_memory
from ..inspectors.listeners import Collections, Compilations
from ..inspectors.sampler import StackSampler
from ..inspectors.torch_kernels import listen_to_dynamo
from ..inspectors.user_code import COSTTUI, hide_from_dynamo
from ..unseen import calling, replace
from . import marks
from .log import MarkLog
from .marks import BACKWARD, CHECKPOINT, DATA, FORWARD, NAMED, OPTIMIZER, OTHER, PEERS
from .windows import Dissection

# Phases nest: Lightning and L-BFGS run forward and backward inside the optimiser's step, and a
# compiled or distributed wrapper runs the whole step inside its forward.
_TOP = frozenset({OTHER, NAMED})
_AROUND_FORWARD = _TOP | {OPTIMIZER}
_AROUND_BACKWARD = _AROUND_FORWARD | {FORWARD}
_AROUND_UPDATE = _TOP | {FORWARD}
_ANY_PHASE = _AROUND_BACKWARD | {BACKWARD, DATA}
_COLLECTIVES = (
    *("all_reduce", "all_gather", "all_gather_into_tensor", "all_gather_object", "all_to_all"),
    *("all_to_all_single", "barrier", "broadcast", "reduce", "reduce_scatter_tensor", "recv"),
    "_broadcast_coalesced",
)
_LOADER_SETTINGS = ("batch_size", "num_workers", "pin_memory", "persistent_workers")
LAST_WAIT = 0.5  # seconds, for the GPU at exit; a collective that is stuck would never end
_ABANDONED: list[object] = []


def hook_torch(log: MarkLog, torch: Any) -> None:
    calls = _TorchCalls(log, torch)

    def patch(owner: Any, name: str, kind: int, within: Any, describe: Any = None) -> None:
        original, aside = getattr(owner, name), torch.compiler.is_compiling
        replace(owner, name, log.spanning(original, kind, within, describe, aside))

    # torch has global hooks for modules and optimisers, but they cannot serve: the first kind
    # breaks torch.compile's graphs, and the second is compiled away with its optimiser.
    loading = torch.utils.data.dataloader
    patch(torch.nn.Module, "__call__", FORWARD, _AROUND_FORWARD, calls.forward)
    patch(loading.DataLoader, "__iter__", DATA, _TOP, calls.loader)
    patch(loading._BaseDataLoaderIter, "__next__", DATA, _TOP)
    # These are beneath `backward`, `grad` and `save`, which TorchScript knows by their identity.
    patch(torch.autograd, "_engine_run_backward", BACKWARD, _AROUND_BACKWARD, calls.backward)
    for name in ("_save", "_legacy_save"):
        patch(torch.serialization, name, CHECKPOINT, _AROUND_UPDATE)
    # A scaler skips the update when gradients overflow, and that is still a step of the loop.
    patch(torch.amp.GradScaler, "step", OPTIMIZER, _AROUND_UPDATE, calls.scaled_update)
    for name in _COLLECTIVES:
        if hasattr(torch.distributed, name):
            patch(torch.distributed, name, PEERS, _ANY_PHASE)

    profiled = torch.optim.Optimizer.profile_hook_step  # wraps each class's `step`, once

    def profile_hook_step(step: Any) -> Any:
        log.note(marks.HAS_OPTIMIZER)
        aside = torch.compiler.is_compiling
        return log.spanning(profiled(step), OPTIMIZER, _AROUND_UPDATE, calls.update, aside)

    torch.optim.Optimizer.profile_hook_step = staticmethod(calling(profiled, profile_hook_step))
    log.is_helper = lambda: torch.utils.data.get_worker_info() is not None
    log.facts.append(calls.facts)


def hook_checkpoints(log: MarkLog, module: Any) -> None:
    for name in ("save_file", "save_model") if "safetensors" in module.__name__ else ("save",):
        if hasattr(module, name):
            replace(module, name, log.spanning(getattr(module, name), CHECKPOINT, _TOP))


def hook_dynamo(log: MarkLog, dynamo: Any) -> None:
    """A compiled function is a forward pass. No frame of ours may become a graph of its own."""
    torch, frames = sys.modules["torch"], dynamo.eval_frame
    _hide_our_frames(log)
    listen_to_dynamo()
    made, applied = frames.OptimizeContext.__init__, frames.OptimizeContext.__call__
    of_step: weakref.WeakSet[Any] = weakref.WeakSet()  # contexts that compile --step's function

    def __init__(context: Any, *args: Any, **kwargs: Any) -> None:
        made(context, *args, **kwargs)
        log.inspection.compiles = True
        log.inspection.stop_counting()
        key, step, this = id(context), log.step, weakref.ref(context)

        def describe(args: Any, kwargs: Any) -> tuple[Any, ...]:
            return key, marks.NO_GRAD * (not torch.is_grad_enabled()), 0, 0

        def enter() -> Callable[[], object]:
            if step:
                step.enter_compiled()
            named = bool(step) and this() in of_step and log.inside != NAMED and log.enter(NAMED)
            spans = named + (log.inside in _TOP and log.enter(FORWARD, describe))

            def leave() -> None:
                for _ in range(spans):
                    log.leave()
                if step:
                    step.leave_compiled()

            return leave

        getattr(context, "enter_exit_hooks", []).append(enter)

    def __call__(context: Any, compiled: Any) -> Any:
        if log.step:
            function = type(compiled).forward if isinstance(compiled, torch.nn.Module) else compiled
            if log.step.is_named(getattr(inspect.unwrap(function), "__code__", None)):
                of_step.add(context)
        return applied(context, compiled)

    frames.OptimizeContext.__init__ = calling(made, __init__)
    frames.OptimizeContext.__call__ = calling(applied, __call__)
    if log.step and (capture := getattr(dynamo.convert_frame, "fullgraph_capture", None)):
        replace(dynamo.convert_frame, "fullgraph_capture", log.step.around_export(capture))
    log.compilations.on_fallback = lambda: log.note(marks.FACTS, {"eager_fallback": True})
    log.compilations.join_dynamo()
    log.compilations.around_dynamo(lambda: log.enter(marks.COMPILE), log.leave)


def _hide_our_frames(log: MarkLog) -> None:
    hooks = (MarkLog, DeviceClock, Dissection, type(log.inspection), type(log.step), _TorchCalls)
    ours = (*hooks, Collections, Compilations, StackSampler)
    methods = (each for one in ours for each in vars(one).values() if hasattr(each, "__code__"))
    # The code of a decorated method is its decorator's, which the script may use too.
    codes = [each.__code__ for each in methods if each.__code__.co_filename.startswith(COSTTUI)]
    # These call the script's own functions, which must still be compiled.
    wrappers = [
        inner
        for code in (*codes, calling.__code__)
        for inner in code.co_consts
        if hasattr(inner, "co_code")
    ]
    hide_from_dynamo(*wrappers)
    hide_from_dynamo(*codes, with_callees=True)


class _TorchCalls:
    """Describes calls by their shapes alone. It never reads a tensor's values."""

    def __init__(self, log: MarkLog, torch: Any) -> None:
        self._log, self._torch = log, torch
        self._device: str | None = None
        self._ranks = 1

    def forward(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        module = args[0]
        flags = marks.NO_GRAD * (not self._torch.is_grad_enabled())
        flags |= marks.EVAL_MODE * (not getattr(module, "training", True))
        rows = elements = 0
        batch = self._first_tensor((kwargs.get("input_ids"), *args[1:], *kwargs.values()), 2)
        if batch is not None:
            self._notice_device(batch)
            if not batch.is_nested and batch.dim() and type(batch.numel()) is int:
                rows, elements = batch.shape[0], batch.numel()
                if batch.dim() <= 2 and batch.dtype in (self._torch.int64, self._torch.int32):
                    flags |= marks.TOKENS
        return self._key(module), flags, rows, elements

    def _first_tensor(self, values: Any, depth: int) -> Any:
        for value in values:
            if isinstance(value, self._torch.Tensor):
                return value
            if depth and type(value) in (tuple, list, dict):
                inner = value.values() if type(value) is dict else value[:4]
                if (found := self._first_tensor(inner, depth - 1)) is not None:
                    return found
        return None

    def update(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        if id(args[0]) not in self._log.named:
            for group in getattr(args[0], "param_groups", ())[:1]:
                for parameter in group["params"][:1]:
                    self._notice_device(parameter)
        return (self._key(args[0]),)

    def scaled_update(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        return self.update((args[1] if len(args) > 1 else kwargs.get("optimizer"),), {})

    def loader(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        settings = {name: getattr(args[0], name, None) for name in _LOADER_SETTINGS}
        if settings["batch_size"] is None:
            settings["batch_size"] = getattr(args[0].batch_sampler, "batch_size", None)
        self._log.note(marks.LOADER, {k: v for k, v in settings.items() if isinstance(v, int)})
        return ()

    def _key(self, one: object) -> int:
        self._log.note_name(id(one), type(one).__name__)
        return id(one)

    def _notice_device(self, tensor: Any) -> None:
        if self._log.device is not None:
            return
        if tensor.is_cuda and not self._torch.cuda.is_current_stream_capturing():
            self._log.device = DeviceClock(self._torch, tensor.device)
            self._log.memory = functools.partial(torch_memory, tensor.device)
        elif not (tensor.is_cpu or tensor.is_meta or tensor.is_cuda):
            self._device = str(tensor.device)

    def backward(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """DistributedDataParallel waits for the other ranks in a callback at the end of the
        backward pass. One that is queued before it marks where that wait starts."""
        log, torch = self._log, self._torch

        def queue(gradient: Any) -> None:
            hook.remove()
            torch.autograd.Variable._execution_engine.queue_callback(log.wait_for_peers)

        if self._ranks > 1 and not log.inspection.compiles:
            loss = self._first_tensor(args[:1], 1)
            if type(loss) is torch.Tensor and loss.grad_fn:
                hook = loss.grad_fn.register_prehook(queue)
        return ()

    def facts(self) -> dict[str, Any]:
        torch, group = self._torch, self._torch.distributed
        facts = {"torch": str(torch.__version__), "threads": torch.get_num_threads()}
        if group.is_available() and group.is_initialized():
            facts["rank"], self._ranks = group.get_rank(), group.get_world_size()
        elif os.environ.get("RANK", "").isdigit():
            facts["rank"] = int(os.environ["RANK"])
        if self._log.device:
            facts.update(self._log.device.facts)
        elif self._device:
            facts["device"] = self._device
        return facts


class DeviceClock:
    """Moves marks to the time at which a CUDA device reached them, without ever waiting for it.

    An event recorded at a mark completes when all the work queued before it has. So the time
    between two marks becomes what that phase adds to the step: its kernels where the device is
    behind, and the host's time where the device has nothing to do.
    """

    def __init__(self, torch: Any, device: Any) -> None:
        self._cuda = torch.cuda
        self._stream = torch.cuda.default_stream(device)
        self.capturing = torch.cuda.is_current_stream_capturing  # of a graph: no event may be read
        self._pending: deque[tuple[int, Any, list[Any]]] = deque()  # a place, an event and its mark
        self._spare: list[Any] = []
        self._last: tuple[Any, int] | None = None  # the latest event that was read, and its time
        self._taken = 0  # marks that have left the list
        name, uuid = torch_identity("cuda", device.index or 0)
        self.facts = {"device": name, "gpu_uuid": uuid}

    def record(self, mark: list[Any], place: int) -> None:
        if not self.capturing():
            event = self._spare.pop() if self._spare else self._cuda.Event(enable_timing=True)
            event.record(self._stream)
            self._pending.append((self._taken + place, event, mark))

    def settle(self, held: int, last: bool) -> int:
        """Corrects the marks that the device has passed, and says how many the caller must take."""
        pending = self._pending
        deadline = time.monotonic() + LAST_WAIT * last
        while pending and time.monotonic() < deadline and not pending[-1][1].query():
            time.sleep(0.001)
        all_done = bool(pending) and pending[-1][1].query()
        while pending and (all_done or pending[0][1].query()):
            _, event, mark = pending.popleft()
            if self._last:
                mark[1] = self._last[1] + round(self._last[0].elapsed_time(event) * 1e6)
                self._spare.append(self._last[0])
            self._last = event, mark[1]
        done = pending[0][0] - self._taken if pending else held
        self._taken += done
        return done

    def abandon(self) -> None:
        """In a forked child, even destroying an event would be a call to CUDA."""
        _ABANDONED.append(self)
