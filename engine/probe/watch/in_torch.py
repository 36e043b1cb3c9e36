"""Marks torch's phases: loading, the outermost module, the backward pass and the optimiser."""

import functools
import inspect
import os
import sys
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

from ..handlers import despite
from ..inspectors.devices import torch_memory
from ..inspectors.listeners import Collections, Compilations, compiles_autograd
from ..inspectors.sampler import StackSampler
from ..inspectors.torch_kernels import listen_to_dynamo
from ..inspectors.user_code import COSTTUI, hide_from_dynamo
from ..unseen import calling, replace
from . import marks
from .device_clock import DeviceClock
from .log import MOST_NAMES, MarkLog
from .lookout import Lookout
from .marks import BACKWARD, CHECKPOINT, DATA, FORWARD, NAMED, OPTIMIZER, PEERS, TOP
from .turns import Turnstile
from .windows import Dissection, WaitCount

# Phases nest: Lightning and L-BFGS run forward and backward inside the optimiser's step, and a
# compiled or distributed wrapper runs the whole step inside its forward.
_AROUND_FORWARD = TOP | {OPTIMIZER}
_AROUND_BACKWARD = _AROUND_FORWARD | {FORWARD}
_AROUND_UPDATE = TOP | {FORWARD}
_ANY_PHASE = _AROUND_BACKWARD | {BACKWARD, DATA}
_COLLECTIVES = (
    *("all_reduce", "all_gather", "all_gather_into_tensor", "all_gather_object", "all_to_all"),
    *("all_to_all_single", "barrier", "broadcast", "reduce", "reduce_scatter_tensor", "recv"),
    *("all_gather_single", "reduce_scatter_single", "reduce_scatter", "_broadcast_coalesced"),
    *("broadcast_object_list", "gather", "gather_object", "scatter", "monitored_barrier"),
)
_LOADER_SETTINGS = ("batch_size", "num_workers", "pin_memory", "persistent_workers")
MOST_MASKS = 8  # that are kept during an inspection, to see how much of a batch is padding


def hook_torch(log: MarkLog, torch: Any) -> None:
    calls = log.torch_calls = _TorchCalls(log, torch)

    def patch(owner: Any, name: str, kind: int, within: Any, describe: Any = None) -> None:
        original, aside = getattr(owner, name), torch.compiler.is_compiling
        replace(owner, name, log.spanning(original, kind, within, describe, aside))

    # torch has global hooks for modules and optimisers, but they cannot serve: the first kind
    # breaks torch.compile's graphs, and the second is compiled away with its optimiser.
    loading = torch.utils.data.dataloader
    patch(torch.nn.Module, "__call__", FORWARD, _AROUND_FORWARD, calls.forward)
    patch(loading.DataLoader, "__iter__", DATA, TOP, calls.loader)
    patch(loading._BaseDataLoaderIter, "__next__", DATA, TOP)
    # These are beneath `backward`, `grad` and `save`, which TorchScript knows by their identity.
    patch(torch.autograd, "_engine_run_backward", BACKWARD, _AROUND_BACKWARD, calls.backward)
    for name in ("_open_zipfile_writer", "_save", "_legacy_save"):
        patch(torch.serialization, name, CHECKPOINT, _AROUND_UPDATE)
    patch(torch.serialization._open_zipfile_writer_file, "__exit__", CHECKPOINT, _AROUND_UPDATE)
    # A scaler skips the update when gradients overflow, and that is still a step of the loop.
    patch(torch.amp.GradScaler, "step", OPTIMIZER, _AROUND_UPDATE, calls.scaled_update)
    for name in _COLLECTIVES:
        if hasattr(torch.distributed, name):
            patch(torch.distributed, name, PEERS, _ANY_PHASE)

    graph = torch.cuda.CUDAGraph
    replace(graph, "capture_end", calling(graph.capture_end, calls.ending(graph.capture_end)))
    patch(graph, "replay", FORWARD, TOP, calls.replay)

    profiled = torch.optim.Optimizer.profile_hook_step  # wraps each class's `step`, once

    def profile_hook_step(step: Any) -> Any:
        log.note(marks.HAS_OPTIMIZER)
        aside = torch.compiler.is_compiling
        return log.spanning(profiled(step), OPTIMIZER, _AROUND_UPDATE, calls.update, aside)

    torch.optim.Optimizer.profile_hook_step = staticmethod(calling(profiled, profile_hook_step))
    log.is_helper = lambda: torch.utils.data.get_worker_info() is not None
    log.facts.append(calls.facts)
    log.after_window = calls.note_padding


def hook_checkpoints(log: MarkLog, module: Any) -> None:
    for name in ("save_file", "save_model") if "safetensors" in module.__name__ else ("save",):
        if hasattr(module, name):
            replace(module, name, log.spanning(getattr(module, name), CHECKPOINT, TOP))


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
        if isinstance(log.inspection.window, WaitCount):
            log.inspection.window.close("the code is compiled")
        key, step, this = id(context), log.step, weakref.ref(context)

        def describe(args: Any, kwargs: Any) -> tuple[Any, ...]:
            log.torch_calls.notice_cuda()
            return key, marks.NO_GRAD * (not torch.is_grad_enabled()), 0, 0

        def enter() -> Callable[[], object]:
            if step:
                step.enter_compiled()
            named = bool(step) and this() in of_step and log.inside != NAMED and log.enter(NAMED)
            spans = named + (log.inside in TOP and log.enter(FORWARD, describe))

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

    def compiled() -> None:
        log.inspection.note_compilation()
        log.leave()

    log.compilations.around_dynamo(lambda: log.enter(marks.COMPILE), compiled)


def _hide_our_frames(log: MarkLog) -> None:
    hooks = (MarkLog, DeviceClock, Dissection, type(log.inspection), type(log.step), _TorchCalls)
    ours = (*hooks, Turnstile, Lookout, Collections, Compilations, StackSampler)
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
        self._called: set[tuple[int, int]] = set()  # modules, with their flags
        self._anomaly = False
        self._masks: deque[Any] = deque(maxlen=MOST_MASKS)
        self._captured: int | None = None  # the optimiser in the graph that is being captured
        self._updates: dict[int, int | None] = {}  # that in each CUDA graph

    def forward(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        module, torch, log = args[0], self._torch, self._log
        flags = marks.NO_GRAD * (not torch.is_grad_enabled())
        flags |= marks.EVAL_MODE * (not getattr(module, "training", True))
        if (id(module), flags) not in self._called:
            self._first_call(module, flags)
        if log.inside == OPTIMIZER and isinstance(module, torch.fx.GraphModule):
            flags |= marks.GRAPH
        rows = elements = 0
        ids = kwargs.get("input_ids", kwargs.get("decoder_input_ids")) if kwargs else None
        batch = self._first_tensor((ids, *args[1:], *kwargs.values()), 2)
        if batch is not None:
            self._notice_device(batch)
            if not batch.is_nested and (axes := batch.dim()) and type(n := batch.numel()) is int:
                rows, elements = batch.shape[0], n
                tokens = axes == 2 and batch.dtype in (torch.int64, torch.int32)
                # torch's recurrent and attention layers take the sequence first.
                unsure = batch is not ids and (tokens or axes in (1, 3))
                flags |= marks.TOKENS * tokens | marks.UNSURE * unsure
        if kwargs:
            flags |= marks.CACHED * (kwargs.get("past_key_values") is not None)
            if isinstance(log.inspection.window, Dissection) and not flags & marks.NO_GRAD:
                mask: Any = kwargs.get("attention_mask")
                if type(mask) is torch.Tensor and mask.dim() == 2 and not mask.is_floating_point():
                    self._masks.append(mask)
        return id(module), flags, rows, elements

    def _first_call(self, module: Any, flags: int) -> None:
        log = self._log
        log.note_name(id(module), type(module).__name__)
        if len(self._called) < MOST_NAMES:
            if not self._called:
                log.inspection.note_intent()
            self._called.add((id(module), flags))
            weights = self._torch.nn.Module.parameters(module)
            if not flags & marks.NO_GRAD and any(each.requires_grad for each in weights):
                log.note(marks.TRACKED, id(module), flags, *log.inspection.line())

    def note_padding(self) -> None:
        """The only values that are read, and only where an inspection has just been waited for."""
        masks = [each for each in self._masks if not each.is_meta and each.numel()]
        self._masks.clear()
        if masks and not (self._log.device and self._log.device.capturing()):
            padding = sum(row.count(0) for each in masks for row in each.tolist())
            self._log.note(marks.FACTS, {"padding": padding / sum(m.numel() for m in masks)})

    def ending(self, capture_end: Any) -> Callable[..., Any]:
        def end(graph: Any, *args: Any, **kwargs: Any) -> Any:
            self._updates[id(graph)], self._captured = self._captured, None
            return capture_end(graph, *args, **kwargs)

        return end

    def replay(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """A graph that holds an update is marked as an update, followed by a forward pass."""
        log, key = self._log, id(args[0])
        self.notice_cuda()
        log.note_name(key, "a CUDA graph")
        if (update := self._updates.get(key)) and log.enter(OPTIMIZER, lambda *_: (update,)):
            log.leave()
        return key, marks.GRAPH, 0, 0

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
            self._log.note_name(id(args[0]), type(args[0]).__name__)
        if self._log.device and self._log.device.capturing():
            self._captured = id(args[0])
        return (id(args[0]),)

    def scaled_update(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        return self.update((args[1] if len(args) > 1 else kwargs.get("optimizer"),), {})

    def loader(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        settings = {name: getattr(args[0], name, None) for name in _LOADER_SETTINGS}
        if settings["batch_size"] is None:
            settings["batch_size"] = getattr(args[0].batch_sampler, "batch_size", None)
        if self._log.turns:
            with despite(TypeError, NotImplementedError):  # it is a stream
                settings["batches"] = len(args[0])
        self._log.note(marks.LOADER, {k: v for k, v in settings.items() if isinstance(v, int)})
        return ()

    def notice_cuda(self) -> None:
        """For a call whose arguments are not seen."""
        cuda = self._torch.cuda
        if self._log.device is None and cuda.is_initialized() and cuda.memory_allocated():
            self._use(self._torch.device("cuda", cuda.current_device()))

    def _use(self, device: Any) -> None:
        if not self._torch.cuda.is_current_stream_capturing():
            self._log.device = DeviceClock(self._torch, device)
            self._log.memory = functools.partial(torch_memory, device)

    def _notice_device(self, tensor: Any) -> None:
        if self._log.device is not None:
            return
        if tensor.is_cuda:
            self._use(tensor.device)
        elif not (tensor.is_cpu or tensor.is_meta):
            self._device = str(tensor.device)

    def backward(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """DistributedDataParallel waits for the other ranks in a callback at the end of the
        backward pass. One that is queued before it marks where that wait starts."""
        log, torch = self._log, self._torch

        def queue(gradient: Any) -> None:
            hook.remove()
            torch.autograd.Variable._execution_engine.queue_callback(log.wait_for_peers)

        self._anomaly = torch.is_anomaly_enabled()
        if self._ranks > 1 and not compiles_autograd():
            loss = self._first_tensor(args[:1], 1)
            if type(loss) is torch.Tensor and loss.grad_fn:
                hook = loss.grad_fn.register_prehook(queue)
        return ()

    def facts(self) -> dict[str, Any]:
        torch, group = self._torch, self._torch.distributed
        facts: dict[str, Any] = {
            "torch": str(torch.__version__),
            "threads": torch.get_num_threads(),
        }
        facts["torch_modes"] = ["anomaly detection"] * self._anomaly
        if self._log.device and os.environ.get("CUDA_LAUNCH_BLOCKING") == "1":
            facts["torch_modes"].append("CUDA_LAUNCH_BLOCKING")
        if group.is_available() and group.is_initialized():
            facts["rank"], self._ranks = group.get_rank(), group.get_world_size()
        if self._log.device:
            facts.update(self._log.device.facts)
            if self._log.turns:
                facts["reserved"] = torch.cuda.max_memory_reserved()
        elif self._device:
            facts["device"] = self._device
        return facts
