"""Notes where a trial makes and calls its loaders, models and optimisers, for remedies to patch.

It only reads. Each finding is a line in the file NAME.survey.
"""

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

from ..inspectors.user_code import Line, UserCode, frames_of, variables_of
from ..unseen import FILE, after_import, calling
from . import marks

MOST_SITES, MOST_ATTRIBUTES = 64, 200
_OURS = ("costtui", "_costtui")

_user_code = UserCode(included=())
_made: dict[int, Line] = {}  # the line that has made each loader and optimiser


@dataclass(frozen=True)
class Site:
    """A kind of span, as it is reached by one way through the user's code."""

    kind: int
    stack: list[Line]  # outermost first
    names: list[str | None]  # for each of those lines, an expression for the model that is called
    entry: int  # the line that first hands over to a library
    library: str
    made: Line | None
    facts: dict[str, Any]
    process: dict[str, Any]  # as things then stood


def install() -> None:
    def noting(made: Any) -> Any:
        def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
            made(self, *args, **kwargs)
            if frames := _own_frames():
                _made[id(self)] = _line(frames[-1])

        return calling(made, __init__)

    def hook(torch: Any) -> None:
        for kind in (torch.utils.data.DataLoader, torch.optim.Optimizer):
            kind.__init__ = noting(kind.__init__)

    after_import("torch", hook)


class Survey:
    def __init__(self, file: Path) -> None:
        self._file, self._seen = file, set[object]()

    def entered(self, kind: int, args: Any, kwargs: Any) -> None:
        subject = args[0] if args and kind in (marks.DATA, marks.FORWARD, marks.OPTIMIZER) else None
        torch, frames = sys.modules.get("torch"), _own_frames()
        if torch and isinstance(subject, torch.amp.GradScaler):
            subject = args[-1]
        if kind == marks.DATA and not hasattr(subject, "dataset"):  # it is the loader's iterator
            return
        stack = [_line(each) for each in frames]
        key = kind, id(subject), torch and torch.is_grad_enabled(), *stack
        if key in self._seen or len(self._seen) >= MOST_SITES:
            return
        self._seen.add(key)
        names = [_name_in(each, subject) if kind == marks.FORWARD else None for each in frames]
        facts = _FACTS[kind](torch, subject) if subject is not None else {}
        facts["cached"] = kwargs.get("use_cache") is not False
        entry, library = _entry()
        site = Site(kind, stack, names, entry, library, _made.get(id(subject)), facts, _process())
        with self._file.open("a") as file:
            file.write(json.dumps(vars(site), default=str) + "\n")


def _own_frames() -> list[FrameType]:
    frames = frames_of(sys._getframe(2))
    return [each for each in frames if each.f_code.co_filename in _user_code][::-1]


def _line(frame: FrameType) -> Line:
    return os.path.realpath(frame.f_code.co_filename), frame.f_lineno, frame.f_code.co_name


def _entry() -> tuple[int, str]:
    own = -1
    for frame in reversed(list(frames_of(sys._getframe(1)))):
        file, package = frame.f_code.co_filename, frame.f_globals.get("__name__", "").split(".")[0]
        if file in _user_code:
            own += 1
        elif own >= 0 and file != FILE and package not in (*_OURS, "torch", "contextlib"):
            return own, package
    return own, ""


def _name_in(frame: FrameType, model: object) -> str | None:
    """The shortest, such as `model` or `self.net`."""
    known = [*variables_of(frame).items(), *frame.f_globals.items()]
    for _ in range(3):
        if found := next((name for name, value in known if value is model), None):
            return found
        known = [each for name, value in known for each in _attributes(name, value)]
    return None


def _attributes(name: str, value: object) -> Iterator[tuple[str, object]]:
    if name.startswith("__") or issubclass(type(value), type | type(sys)):
        return
    try:
        own = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return
    for key, each in [*own.get("_modules", {}).items(), *own.items()][:MOST_ATTRIBUTES]:
        if str(key).isidentifier() and not key.startswith("_"):
            yield f"{name}.{key}", each


def _of_loader(torch: Any, loader: Any) -> dict[str, Any]:
    data, inner = torch.utils.data, loader.dataset
    while type(inner) is data.Subset:
        inner = inner.dataset
    try:
        batches = len(loader)
    except (TypeError, NotImplementedError):
        batches = None
    return {
        "num_workers": loader.num_workers,
        "pin_memory": loader.pin_memory,
        "persistent_workers": loader.persistent_workers,
        "batches": batches,
        "stream": isinstance(loader.dataset, data.IterableDataset),
        "tensors": type(inner) is data.TensorDataset and loader.collate_fn is data.default_collate,
        "on_device": any(each.is_cuda for each in getattr(inner, "tensors", ())),
    }


def _of_model(torch: Any, model: Any) -> dict[str, Any]:
    if not isinstance(model, torch.nn.Module):  # a CUDA graph that is replayed
        return {}
    weights = list(model.parameters())
    images = [each for each in weights if each.dim() == 4]
    wrappers = [type(each).__name__ for each in model.modules()][:2]
    config = getattr(getattr(model, "module", model), "config", None)
    device = weights[0].device.type if weights else "cpu"
    return {
        "weights": sum(each.numel() for each in weights),
        "formats": sorted({str(each.dtype).removeprefix("torch.") for each in weights}),
        "autocast": torch.is_autocast_enabled(device)  # which may be to float32, on a GPU
        and torch.get_autocast_dtype(device) != torch.float32,
        "gradients": torch.is_grad_enabled() and any(each.requires_grad for each in weights),
        "training": model.training,
        "channels_first": any(
            not each.is_contiguous(memory_format=torch.channels_last) for each in images
        ),
        "compiled": "OptimizedModule" in wrappers or bool(model._compiled_call_impl),
        "distributed": "DistributedDataParallel" in wrappers,
        "attention": getattr(config, "_attn_implementation", None),
    }


def _of_optimizer(torch: Any, optimizer: Any) -> dict[str, Any]:
    while hasattr(optimizer, "optimizer"):  # a library's wrapper
        optimizer = optimizer.optimizer
    defaults = getattr(optimizer, "defaults", {})
    return {
        "class": type(optimizer).__name__,
        "fusable": "fused" in defaults and type(optimizer).__module__.startswith("torch."),
        "fused": bool(defaults.get("fused")),
    }


_FACTS = {marks.DATA: _of_loader, marks.FORWARD: _of_model, marks.OPTIMIZER: _of_optimizer}


def _process() -> dict[str, Any]:
    modules = (object.__getattribute__(each, "__dict__") for each in _modules())
    files = {file for each in modules if isinstance(file := each.get("__file__"), str)}
    own = (os.path.realpath(each) for each in files if each.endswith(".py") and each in _user_code)
    prefixes = ("MALLOC_", "PYTORCH_", "XLA_", "JAX_", "LD_PRELOAD", "GLIBC_")
    facts: dict[str, Any] = {
        "files": sorted(filter(os.path.isfile, own)),
        "env": {name: value for name, value in os.environ.items() if name.startswith(prefixes)},
    }
    if torch := sys.modules.get("torch"):
        on_gpu, cpu = torch.cuda.is_initialized(), torch.cpu
        tests = ("_is_avx512_bf16_supported", "_is_amx_tile_supported")
        facts |= {
            "capability": torch.cuda.get_device_capability()[0] if on_gpu else None,
            "cpu_bf16": any(getattr(cpu, name, bool)() for name in tests),
            "tf32": getattr(torch.backends.cuda.matmul, "fp32_precision", "") == "tf32"
            or torch.backends.cuda.matmul.allow_tf32,
            "cudnn_benchmark": torch.backends.cudnn.benchmark,
            "deterministic": torch.are_deterministic_algorithms_enabled()
            or torch.backends.cudnn.deterministic,
        }
    if jax := sys.modules.get("jax"):
        facts["jax_cache"] = bool(jax.config.jax_compilation_cache_dir)
        facts["jax_precision"] = jax.config.jax_default_matmul_precision
    return facts


def _modules() -> list[Any]:
    return [each for each in list(sys.modules.values()) if issubclass(type(each), type(sys))]
