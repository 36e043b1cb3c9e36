"""What every inspection pass is given, and the course that they all take."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from ...analysis.tally import Tallies
from ...probe.worker.protocol import Failure, Request
from ...session.events import AtPoint, KnownEvent, Prepared, Samples, Traced
from ..node.sampler import Sampler
from ..recorder import Recorder
from ..steering.plan import Key
from ..workers.pool import WorkerPool
from ..workers.runner import WorkerRunner

AboutPoint = TypeVar("AboutPoint", bound=AtPoint | Traced)
Expected = TypeVar("Expected")

SLOWED = 1.5  # how much longer a call may take under an inspector
GRACE = 5.0  # seconds
OTHER_ENV = "its knobs need a process of their own: run it alone, with --set"
NO_TIME = "there was no time for it: run it alone, with --only"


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

    def gpu_points_that_matter(self) -> list[Key]:
        """In each series, the size nearest to `--at`, or else the largest."""
        at, keys = self.recorder.session.spec.options.at, self.gpu_points()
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


class WorkerPass:
    """A pass that asks a worker about some points. A subclass writes `points` and `look`.

    By default it waits for the last turn, and uses the timing worker, whose set-ups are alive.
    """

    RESERVED = 0.0  # its share of --max-time, which the timing would otherwise use up
    EARLY = False  # it also looks in early turns

    def __init__(self, tools: PassTools) -> None:
        self.tools, self.prepared = tools, tools.runner.prepared
        self.options = tools.recorder.session.spec.options
        self._to_reserve = self.RESERVED * (self.options.max_time or 0.0)

    def points(self) -> list[Key]:
        """Those that this pass has something to say about."""
        raise NotImplementedError

    def look(self, points: list[Key]) -> None:
        """Asks about them, and records events. A stop may raise from `go_on` or `ask`."""
        raise NotImplementedError

    def run(self, turn: Turn) -> None:
        self.turn = turn
        if not (points := self.points()):
            return
        if turn.last or self.EARLY:
            self.allow(turn.left)
            self.look(points)
        else:
            turn.reserve(self._to_reserve)
            self._to_reserve = 0.0

    def allow(self, seconds: float) -> None:
        """Sets `left`, within any limit of the user's."""
        self.end = time.monotonic() + min(seconds, self.turn.left)

    @property
    def left(self) -> float:
        return self.end - time.monotonic()

    @property
    def grace(self) -> float:
        """Seconds past `left`, for the looks that a report should not be without."""
        if self.options.max_time is not None:
            return 0.0
        return GRACE if self.options.quick else max(GRACE, self.turn.elapsed / 2)

    def go_on(self, doing: str, needed: bool = False) -> bool:
        return self.turn.go_on(doing, needed)

    def ask(self, request: Request, expected: type[Expected]) -> Expected | Failure:
        return self.tools.pool.ask(request, expected, self.turn.process, self.tools.runner.env)

    def record(self, event: KnownEvent) -> None:
        self.tools.recorder.record(event)

    def env_of(self, key: Key) -> dict[str, str]:
        return self.tools.runner.study.series[key[0]].env

    def in_timing_worker(self, key: Key) -> bool:
        """Another environment would need a fresh process, with every set-up made again."""
        return self.env_of(key) == self.tools.runner.env


def ends_first(keys: Iterable[Key], calls: dict[Key, float]) -> list[Key]:
    """Those with a time in `calls`. A series' smallest and largest size decide its terms, so they
    go before any other size. Otherwise, what is cheap goes first."""
    by_series: dict[int, list[Key]] = {}
    for key in sorted(calls.keys() & keys, key=lambda key: (key[0], key[1] or 0)):
        by_series.setdefault(key[0], []).append(key)
    ends, middles = list[Key](), list[Key]()
    for own in sorted(by_series.values(), key=lambda own: calls[own[-1]]):
        ends += dict.fromkeys([own[0], own[-1]])
        middles += own[1:-1]
    return ends + sorted(middles, key=calls.__getitem__)
