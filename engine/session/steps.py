"""What a session keeps of a watched script's steps. Times are seconds, and totals are exact."""

from typing import Literal

from ..probe.inspectors.records import Cause
from .spec import Record

PHASES = ("data", "forward", "backward", "optimizer", "other")
PHASE_NAMES = dict(
    zip(PHASES, ("data", "forward", "backward", "the optimiser", "the rest"), strict=True)
)
Phases = tuple[float, float, float, float, float]  # in that order
NO_TIME: Phases = (0.0, 0.0, 0.0, 0.0, 0.0)
WARM_UP = 2  # steps; the first makes the optimiser's state, and the second first works beside it

StepKind = Literal["forward", "jitted", "backward", "optimizer", "named"]
# "unsteady" is the warm-up, and the usual part of each step that one of the others fell into.
# "restart" is the wait for data as an epoch ends and the next begins.
Apart = Literal[
    "compile", "evaluation", "checkpoint", "prefill", "restart", "unsteady", "inspection"
]
# Parts of the phases of steady steps.
Within = Literal["compile", "evaluation", "checkpoint", "gc", "restart"]
SourceLine = tuple[str, int]  # a file and a line


class StepGroup(Record, frozen=True, kw_only=True):
    """Steady steps whose batches were of about one size. All but `some` are sums over them."""

    band: int = 0  # of sizes; 0 where no batch was seen
    count: int
    seconds: Phases
    peers: Phases = NO_TIME  # the part of each phase that was a wait for other ranks
    rows: int = 0  # of the batches
    elements: int = 0
    some: tuple[float, ...] = ()  # the times of single steps: all, or a random few
    extremes: tuple[float, float] | None = None  # the least and the most, where `some` is not all


class SlowStep(Record, frozen=True, kw_only=True):
    """A steady step that took much longer than those of its size before it."""

    place: int  # among the steady steps of its event
    band: int = 0
    usual: float
    excess: Phases
    cause: Cause | None = None


class LineTotal(Record, frozen=True, kw_only=True):
    file: str
    line: int
    function: str = ""
    seconds: float = 0.0  # sampled on it, outside every phase
    waits: int = 0  # for the device


class SpanOrigin(Record, frozen=True, kw_only=True):
    """The user's lines, outermost first, that lead to some of the work that the hooks time."""

    work: Literal["model", "update", "checkpoint", "other"]
    lines: tuple[SourceLine, ...]


class Recompiled(Record, frozen=True, kw_only=True):
    line: SourceLine
    function: str
    why: str
    times: int = 1  # since the first step
    library: str | None = None  # that compiles a function of its own


class CpuUse(Record, frozen=True, kw_only=True):
    """Over stretches that held only steady steps."""

    wall: float
    cpu: float  # of the whole process
    own: float | None = None  # the CPU time of the thread of the loop
    waited: float | None = None  # for a core, by the thread of the loop
    gauge: float | None = None  # the time of a fixed loop, which shows the core's speed
