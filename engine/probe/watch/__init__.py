"""The hooks of a watched script.

They note when the script enters and leaves each phase, and decide nothing: steps are cut from
those marks in the costtui process.
"""

import functools
import importlib
import os
import sys
from typing import Any

from ..handlers import despite
from ..unseen import after_import, hurry_imports

# After the module on the left is imported, this function of that module of ours is given it.
_HOOKS = {
    "torch": ("in_torch", "hook_torch"),
    "torch._dynamo": ("in_torch", "hook_dynamo"),
    "torch.distributed.checkpoint": ("in_torch", "hook_checkpoints"),
    "safetensors.torch": ("in_torch", "hook_checkpoints"),
    "jax": ("in_jax", "hook_jax"),
}
_logs: list[Any] = []


def install(
    folder: str,
    step: tuple[int, str, str] | None,
    piped: bool,
    turns: bool,
    looks: str | None,
    trial: bool,
) -> None:
    """`step` is the line, name and file of --step's function. `piped` says that costtui passes the
    output on, which should then still come line by line."""
    if not os.path.isdir(folder):  # watching is over, or this is another node
        return
    _saw(folder, "python")
    if turns:
        from ..trial.ports import own_ports

        own_ports(folder)
        hurry_imports("torch", "torch._dynamo", "jax", "lightning", "transformers.modeling_utils")
    if looks:
        _ours("results").install(careful=looks == "careful")
    if looks == "survey":
        _ours("survey").install()
    if looks == "samples":
        _ours("samples").install(folder)
    if piped:
        with despite(AttributeError, ValueError):
            sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]

    @functools.cache
    def log() -> Any:
        return _ours("log").MarkLog(folder, turns, looks, trial)

    _logs.append(log)

    def hook(module: Any) -> None:
        _saw(folder, module.__spec__.name)
        ours, function = _HOOKS[module.__spec__.name]
        with despite(ImportError, AttributeError):  # the script hides a standard module
            try:
                getattr(_ours(ours), function)(log(), module)
            except Exception as error:
                log().fail(error)

    for name in _HOOKS:
        after_import(name, hook)
    if step:
        log().step = _ours("named").NamedStep(log(), *step)
        log().step.wait_for_call()


def as_step(function: Any) -> Any:
    """For a loop of costtui's own, around a function whose result is to be compared."""
    log, marks = _logs[0](), _ours("marks")
    log.results.of_function = True
    return log.spanning(function, marks.NAMED, {marks.OTHER})


def _ours(name: str) -> Any:
    return importlib.import_module(f"{__name__}.{name}")


def _saw(folder: str, what: str) -> None:
    with despite(OSError):
        os.close(os.open(f"{folder}/saw.{what}", os.O_CREAT | os.O_WRONLY, 0o600))
