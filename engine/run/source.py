"""Where a run's events come from. The run itself only keeps them safe."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from .control import Control
from .node.sampler import Sampler
from .recorder import Recorder
from .scheduler import Scheduler


@dataclass(frozen=True)
class RunTools:
    recorder: Recorder
    control: Control
    scheduler: Scheduler
    sampler: Sampler
    cleanup: ExitStack  # unwound when the run ends, however it ends
    # Call this once there is something worth saving. Until then an old file at the path stays.
    keep_session: Callable[[], None]


class EventSource(Protocol):
    """It is made before the run starts, and raises InputError then for what it cannot measure."""

    @property
    def folder(self) -> Path | None:
        """Of the user's code, whose git commit is recorded."""

    @property
    def file(self) -> str | None:
        """The user's own file, which the session must not replace."""

    def produce(self, tools: RunTools) -> str:
        """Record events on the engine thread until done, and say why it ended."""
