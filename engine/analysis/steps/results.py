"""What analysis says about one run of a watched script. Times are seconds."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...session.course import StackGroup
from ...session.events import StepsChanged
from ...session.spec import Number, Params
from ...session.steps import Apart, StepKind, Within
from ...stats.estimate import Estimate
from ..series import Point


@dataclass(frozen=True)
class StepSlice:
    """Consecutive steps, for a chart of the run."""

    first: int  # counted from 0
    count: int
    steady: int
    seconds: tuple[float, ...]  # by phase, summed over the steady ones
    apart: frozenset[Apart] = frozenset()


def merged(slices: Sequence[StepSlice]) -> StepSlice:
    return StepSlice(
        slices[0].first,
        sum(each.count for each in slices),
        sum(each.steady for each in slices),
        tuple(map(sum, zip(*(each.seconds for each in slices), strict=True))),
        frozenset().union(*(each.apart for each in slices)),
    )


@dataclass(frozen=True)
class RankStep:
    """The mean steady step of one process."""

    rank: int | None
    steps: int
    seconds: float
    own: dict[str, float]  # by phase, without `peers`
    peers: float  # waiting for other ranks
    host: str | None = None


@dataclass(frozen=True)
class RunPart:
    name: str
    seconds: float
    times: int | None = None


@dataclass(frozen=True)
class Generation:
    first_token: Estimate | None  # from a prompt
    per_token: Estimate  # each later one
    tokens_per_second: float  # that are generated, in all rows, with the prompts' time


@dataclass(frozen=True)
class WatchedRun:
    """Of its leading process: rank 0, or else the one with the most steps."""

    series: int
    params: Params
    size: Number | None
    exit_status: int | None = None  # as a shell gives it; None unless the script ended by itself
    outcome: str = "running"
    steps: int = 0
    startup: float | None = None
    kind: StepKind | None = None
    step: str | None = None  # what was taken for one
    steady: Point | None = None  # all its steady steps, of whatever size
    parts: tuple[RunPart, ...] = ()  # of the whole run
    within: dict[Within, float] = field(default_factory=dict)  # parts of the steady step's phases
    beside: dict[Apart, float] = field(default_factory=dict)  # of some steps, spread over all
    peers: float = 0.0  # the part of a steady step that is a wait for other ranks
    shared: int = 0  # steady steps that were awaited together with other jitted calls
    generation: Generation | None = None
    samples_per_second: float | None = None
    tokens_per_second: float | None = None
    memory: int | None = None  # the latest reading
    utilisation: float | None = None  # of its GPU, by NVML
    loader: dict[str, int] = field(default_factory=dict)
    ranks: tuple[RankStep, ...] = ()  # where several processes make steps
    history: tuple[StepSlice, ...] = field(default=(), repr=False)
    changes: tuple[StepsChanged, ...] = ()  # the figures above are from after the last
    stacks: tuple[StackGroup, ...] = ()  # the latest, of a stall or on request
    stalled: bool = False
    communication: float | None = None  # of a step, that even the last rank waits
    slow_ranks: dict[int, float] = field(default_factory=dict)  # the share of steps each held up
    problem: str | None = None  # why it has no steady step
    out_of_memory: bool = False

    @property
    def overall(self) -> float | None:
        """The time for each step that the script's own progress bar shows."""
        cost = self.steady.cost if self.steady else None
        return cost.value + sum(self.beside.values()) if cost else None
