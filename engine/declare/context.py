"""What a study can ask about the run that it is part of."""

import sys
from dataclasses import dataclass, field

from .cuda import device_count


@dataclass
class Context:
    """Filled by the worker before it imports the study. Elsewhere the defaults hold."""

    in_worker: bool = False
    quick: bool = False
    device: str | None = None
    settings: dict[str, str] = field(default_factory=dict)


current = Context()


class NestedRun(BaseException):
    """Ends the import of a script at its own `ct.run`: the study is complete by then."""


def refuse_nested_run() -> None:
    if current.in_worker:
        raise NestedRun


def quick() -> bool:
    """Whether the run has `--quick`, so that a study can choose smaller sizes."""
    return current.quick


def device() -> str:
    """Where to put tensors: "cpu" or "cuda". It follows `--device`, and else prefers a GPU."""
    return current.device or best_device()


def best_device() -> str:
    if torch := sys.modules.get("torch"):
        return "cuda" if torch.cuda.is_available() else "cpu"
    if jax := sys.modules.get("jax"):
        return "cuda" if jax.default_backend() == "gpu" else "cpu"
    return "cuda" if device_count() else "cpu"
