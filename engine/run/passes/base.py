"""What every inspection pass is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from ...analysis.scaling.tally import Tallies
from ...session.events import AtPoint, Prepared, Samples, Traced
from ..node.sampler import Sampler
from ..recorder import Recorder
from ..rows import Key
from ..visits import WorkerRunner
from ..workers.pool import WorkerPool

AboutPoint = TypeVar("AboutPoint", bound=AtPoint | Traced)


@dataclass(frozen=True)
class PassTools:
    pool: WorkerPool  # of the worker that does the timing
    runner: WorkerRunner
    recorder: Recorder
    sampler: Sampler

    def recorded(self, kind: type[AboutPoint]) -> dict[Key, AboutPoint]:
        """The latest event of that kind at each point, also from before a resume."""
        return {
            (event.series, event.size): event
            for event in self.recorder.session.events
            if isinstance(event, kind) and event.series is not None
        }

    def tallies(self) -> Tallies:
        tallies = Tallies()
        for event in self.recorder.session.events:
            if isinstance(event, Samples | Prepared):
                tallies.add(event)
        return tallies

    def call_times(self) -> dict[Key, float]:
        """Of the points that have been timed and have not failed."""
        tallies, keys = self.tallies(), self.runner.prepared.keys() - self.runner.failed
        times = {key: tallies[key[0]].points[key[1]].level for key in keys}
        return {key: seconds for key, seconds in times.items() if seconds}

    def gpu_points(self) -> list[Key]:
        return [
            key
            for key, prepared in self.runner.prepared.items()
            if prepared.device.startswith("cuda") and key not in self.runner.failed
        ]

    def that_matter(self, keys: list[Key]) -> list[Key]:
        """In each series, the size nearest to `--at`, or else the largest."""
        at = self.recorder.session.spec.options.at
        ranked = sorted(keys, key=lambda k: (k[1] or 0) if at is None else -abs((k[1] or 0) - at))
        return list({key[0]: key for key in ranked}.values())


@dataclass(frozen=True)
class Turn:
    """One chance to inspect. There is one early in a run, and one when the timing is over."""

    process: int  # names the timing worker that is alive
    last: bool
    elapsed: float  # seconds of the run so far
    left: float  # of a time limit that the user set; infinite without one
    # Ask before each step, saying what it is and whether a finding may rest on it. This is how
    # the passes share one time budget, and how a pause or a stop reaches them.
    go_on: Callable[[str, bool], bool]
    # Has the timing end this many seconds before `--max-time`, for work that must come after it.
    reserve: Callable[[float], None]
    spent: float = 0.0  # seconds that the passes before this one have taken of this turn


class InspectionPass(Protocol):
    def run(self, turn: Turn) -> None:
        """Record events about the points that have not been looked at yet."""
