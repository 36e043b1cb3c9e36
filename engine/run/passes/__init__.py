"""Inspection passes: looks at a study's calls that are never part of their timing."""

from collections.abc import Callable

from .base import InspectionPass, PassTools, Turn
from .footprints import Footprints
from .kernels import KernelTraces, NvmlWindows
from .lines import Lines
from .processes import ProcessMemory
from .streams import Streams

__all__ = ["PASSES", "PassTools", "Turn"]

# In the order that they run. A pass may read the events of those before it.
PASSES: tuple[Callable[[PassTools], InspectionPass], ...] = (
    Streams,
    Footprints,
    Lines,
    KernelTraces,
    NvmlWindows,
    ProcessMemory,
)
