"""A live profiler that fits T = fixed + marginal × work.

Importing this package needs only the standard library, so a study loads in any environment.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .engine.declare.axes import Knob, Size
from .engine.declare.context import device, quick, refuse_nested_run
from .engine.declare.module_budget import module_budget
from .engine.declare.study import Study
from .engine.declare.timed import Command, Row, Skip, Timed
from .engine.errors import InputError

if TYPE_CHECKING:
    from .ab_api import ab
    from .api import load, run
    from .engine.readers.nccl_log import nccl_rows
    from .tune_api import tune

__version__ = "0.1.0"
__all__ = [
    "Command",
    "InputError",
    "Knob",
    "Row",
    "Size",
    "Skip",
    "Study",
    "Timed",
    "ab",
    "device",
    "load",
    "module_budget",
    "nccl_rows",
    "quick",
    "run",
    "tune",
]


def __getattr__(name: str) -> Any:
    """These bring in our dependencies, which a worker's environment may lack."""
    if name == "nccl_rows":
        from .engine.readers.nccl_log import nccl_rows

        return nccl_rows
    if name not in ("run", "ab", "tune", "load"):
        raise AttributeError(f"module 'costtui' has no attribute {name!r}")
    from .engine.declare.context import current

    if current.in_worker and name != "load":
        return lambda *args, **kwargs: refuse_nested_run()
    return getattr(
        import_module(f".{name}_api" if name in ("ab", "tune") else ".api", __name__), name
    )
