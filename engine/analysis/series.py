"""What analysis says about one series: its points and the model fitted to them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, cast

from ..session.events import Failed, Weighed
from ..session.spec import Agreement, Number, Params
from ..stats.distribution import Spread
from ..stats.estimate import Estimate
from ..stats.stalls import Recurring
from ..stats.trend import PLAIN_RISE, Accumulation
from ..units import TIME, Quantity
from .memory import MemoryModel, Peak
from .part_costs import Breakdown, LineProfile
from .roofline import Rates, per_second
from .usage import Usage

UNUSED = Usage()
Shape = Literal["linear", "piecewise", "nonlinear", "undetermined"]


@dataclass(frozen=True)
class Stream:
    """When the items of a call that yields come."""

    items: int
    first: Estimate | None
    gap: Estimate | None
    gap_p99: float | None
    gaps_seen: int


# Not frozen, which would make it six times as slow to build, and a file may have 200,000 of them.
@dataclass(slots=True)
class Point:
    size: Number | None
    work: float | None
    samples: int = 0
    rounds: int = 0
    cost: Estimate | None = None  # what a long loop pays for each call, in the series' quantity
    spread: Spread | None = None
    batched: bool = False  # its samples are means of several calls, which hide the tail
    marked: int = 0  # samples taken while the GPU was throttled or shared
    error: str | None = None
    skipped: str | None = None
    cut_off: bool = False  # it was skipped only because the run's time was up
    wrong: bool = False  # it computed a wrong result, so it is never ranked
    figures: Params = field(default_factory=dict)
    usage: Usage = UNUSED
    calls: int = 0  # that were searched for recurring costs
    recurring: tuple[Recurring, ...] = ()  # parts of `cost`, the dearest first
    accumulation: Accumulation | None = None
    back_to_back: Estimate | None = None  # per call, in a run of calls with one wait at its end
    contended: bool = False  # it may hold a wait for other processes
    phases: dict[str, Estimate] = field(default_factory=dict)  # of a watched step, which add up
    moved: dict[str, float] = field(default_factory=dict)  # into each phase, by the lines' roles
    out_of_memory: bool = False  # is what its error says
    weighed: Weighed | None = field(default=None, repr=False)
    rates: Rates | None = None
    stream: Stream | None = None
    agreement: Agreement | None = None  # with side A, or with the knobs' reference
    # Of a script in turns: what only some steps pay, for each step; and its longest trial's steps.
    occasional: Estimate | None = None
    longest_run: int | None = None

    def failed_with(self, failed: Failed) -> "Point":
        if failed.kind == "skipped":
            return replace(self, skipped=failed.message)
        wrong, memory = failed.kind == "wrong-result", failed.kind == "memory"
        return replace(self, error=failed.message, wrong=wrong, out_of_memory=memory)

    @property
    def throughput(self) -> Estimate | None:
        """Work per second."""
        return per_second(self.work, self.cost)

    @property
    def efficiency(self) -> float | None:
        return self.usage.efficiency


@dataclass(frozen=True)
class Regime:
    """A span of sizes over which one line holds."""

    first: Number
    last: Number
    intercept: float
    slope: float  # cost per unit of work


@dataclass(frozen=True)
class Knot:
    """One fitted size. Predictions are drawn between knots."""

    size: Number
    work: float
    cost: Estimate  # the best estimate here
    fitted: float  # the model's own value here, against which a residual is taken
    roughness: float = 0.0  # relative half-width that the bend here adds between knots


@dataclass(frozen=True)
class Holdout:
    """The fit's prediction for a size that it had not seen, against the measurement."""

    size: Number
    predicted: Estimate
    measured: Estimate


@dataclass(frozen=True)
class Fit:
    shape: Shape
    fixed: Estimate | None
    marginal: Estimate | None  # per unit of work
    break_even: Estimate | None  # units of work
    regimes: tuple[Regime, ...] = ()
    exponent: Estimate | None = None  # of cost in work, where the shape is nonlinear
    caveat: str | None = None  # what the sizes cannot pin down, and which sizes to add
    holdout: Holdout | None = None
    knots: tuple[Knot, ...] = field(default=(), repr=False)  # by work
    log_growth: float | None = None  # of cost per unit of work, where growth is exponential
    sure: bool = True  # false where the points are too weak for any verdict on the shape


@dataclass(frozen=True)
class Series:
    case: str
    params: Params
    axis: str | None
    unit: str | None
    points: tuple[Point, ...]  # by size
    fit: Fit | None = None
    baseline: int | None = None  # index of the variant that this one is compared with
    derived: bool = False
    dispatch_fit: Fit | None = None  # of the host's time to issue the call
    device_fit: Fit | None = None  # of the device's busy time
    back_to_back_fit: Fit | None = None  # where calls were timed both ways
    lines: LineProfile | None = None
    breakdown: Breakdown | None = field(default=None, repr=False)
    memory: MemoryModel | None = field(default=None, repr=False)  # of its whole grid
    phase_fits: dict[str, Fit] = field(default_factory=dict)  # of a watched step
    quantity: Quantity = TIME  # of every cost in its points and fits
    noun: Literal["call", "step"] = "call"  # what was timed
    # Intervals allow for the machine's speed in a rerun. Series of one run met the same machine, so
    # between them the narrower intervals in here apply. It is None where they are the same.
    at_one_speed: "Series | None" = field(default=None, repr=False)

    @property
    def queued(self) -> "Series":
        """With its times back to back, where it has them. Parts add up to a whole only in these."""
        if not self.timed_both_ways:
            return self
        points = tuple(replace(each, cost=each.back_to_back or each.cost) for each in self.points)
        return replace(self, points=points, fit=self.back_to_back_fit)

    def peak_memory(self, size: Number) -> Peak | None:
        if self.memory is None:
            return None
        others = (cast(Number, self.params[axis]) for axis in self.memory.axes[1:])
        return self.memory.at(dict(zip(self.memory.axes, (size, *others), strict=True)))

    @property
    def timed_both_ways(self) -> bool:
        return any(point.back_to_back for point in self.points)

    @property
    def label(self) -> str:
        return " ".join([self.case, *(f"{name}={value}" for name, value in self.params.items())])


def point_that_matters(series: Series, at: Number | None) -> Point | None:
    """The measured point nearest to `--at`, or else the largest."""
    if at is None:
        return next((p for p in reversed(series.points) if p.cost and not p.error), None)
    measured = [point for point in series.points if point.cost and not point.error]
    return min(measured, key=lambda point: abs((point.size or 0) - at), default=None)


def slowing(points: Sequence[Point]) -> list[Point]:
    """The points whose time grows with their calls. One that grew a little among many is chance."""
    found = [each for each in points if each.accumulation and each.accumulation.seconds]
    grown = (each.accumulation for each in found)
    plain = any(each and each.confirmed and each.rise >= PLAIN_RISE for each in grown)
    most = found and 2 * len(found) >= sum(bool(each.cost) for each in points)
    return found if plain or most else []
