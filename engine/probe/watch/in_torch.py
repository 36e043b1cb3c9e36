"""Marks torch's phases: loading, the outermost module, the backward pass and the optimiser."""

import inspect
import logging
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any

from ..unseen import calling, replace
from . import marks
from .device import DeviceClock
from .log import MarkLog
from .marks import BACKWARD, CHECKPOINT, DATA, FORWARD, NAMED, OPTIMIZER, OTHER, PEERS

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
    _hide_from(frames, log)
    made, applied = frames.OptimizeContext.__init__, frames.OptimizeContext.__call__
    of_step: weakref.WeakSet[Any] = weakref.WeakSet()  # contexts that compile --step's function

    def __init__(context: Any, *args: Any, **kwargs: Any) -> None:
        made(context, *args, **kwargs)
        log.windows.compiles = True
        log.windows.stop_counting()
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
    # Registered callbacks would be lost at `torch.compiler.reset()`.
    handler, entered = dynamo.callback.callback_handler, []
    starts, ends = handler.run_start_callbacks, handler.run_end_callbacks

    def run_start_callbacks(*args: Any) -> None:
        entered.append(log.enter(marks.COMPILE))
        starts(*args)

    def run_end_callbacks(*args: Any) -> None:
        if entered and entered.pop():
            log.leave()
        ends(*args)

    def on_log(record: logging.LogRecord) -> bool:
        if str(record.msg).startswith("torch._dynamo hit config."):
            log.note(marks.FACTS, {"eager_fallback": True})
        return True

    handler.run_start_callbacks, handler.run_end_callbacks = run_start_callbacks, run_end_callbacks
    logging.getLogger("torch._dynamo.convert_frame").addFilter(on_log)


def _hide_from(frames: Any, log: MarkLog) -> None:
    ours = (MarkLog, DeviceClock, type(log.windows), type(log.step), _TorchCalls)
    codes = [
        each.__code__ for one in ours for each in vars(one).values() if hasattr(each, "__code__")
    ]
    # These call the script's own functions, which must still be compiled.
    wrappers = [
        inner
        for code in (*codes, calling.__code__)
        for inner in code.co_consts
        if hasattr(inner, "co_code")
    ]
    for code in (*codes, *wrappers):
        frames.skip_code(code)
    if hasattr(frames, "FrameExecStrategy"):
        with_callees = frames.FrameExecStrategy(frames.FrameAction.SKIP, frames.FrameAction.SKIP)
        for code in codes:
            frames.set_code_exec_strategy(code, with_callees)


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
            self._log.memory = self._log.device.memory
        elif not (tensor.is_cpu or tensor.is_meta or tensor.is_cuda):
            self._device = str(tensor.device)

    def backward(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """DistributedDataParallel waits for the other ranks in a callback at the end of the
        backward pass. One that is queued before it marks where that wait starts."""
        log, torch = self._log, self._torch

        def queue(gradient: Any) -> None:
            hook.remove()
            torch.autograd.Variable._execution_engine.queue_callback(log.wait_for_peers)

        if self._ranks > 1 and not log.windows.compiles:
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
