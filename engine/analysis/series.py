"""What analysis says about one series: its points and the model fitted to them."""

from dataclasses import dataclass, field, replace
from typing import Literal, cast

from ..session.events import Weighed
from ..session.spec import Number, Params
from ..stats.estimate import Estimate
from ..units import TIME, Quantity
from .footprint.memory import MemoryModel, Peak
from .footprint.roofline import Rates, per_second
from .line_costs import LineProfile
from .usage import Usage

Shape = Literal["linear", "piecewise", "nonlinear", "undetermined"]


@dataclass(frozen=True)
class Spread:
    """The distribution of a point's samples."""

    median: float
    mean: float
    min: float
    max: float
    p95: float
    p99: float
    cv: float | None


@dataclass(frozen=True)
class Recurring:
    """A cost that most calls do not pay."""

    every: float  # calls
    seconds: Estimate  # of one occurrence
    per_call: Estimate
    cause: str | None
    count: int  # of occurrences; 0 where only another size has shown it
    in_step: bool  # it comes at even intervals
    distinct: bool  # it is more than the tail of the distribution
    borrowed: bool = False  # how often it comes is known only from another size


@dataclass(frozen=True)
class Accumulation:
    """What each call adds to those after it."""

    seconds: float | None
    rise: float  # the latest time over the first
    bytes: float | None
    calls: int  # over which this was seen
    confirmed: bool  # over so many visits that it needs no other point to agree


@dataclass(frozen=True)
class Stream:
    """When the items of a call that yields come."""

    items: int
    first: Estimate | None
    gap: Estimate | None
    gap_p99: float | None
    gaps_seen: int


@dataclass(frozen=True)
class Point:
    size: Number | None
    work: float | None
    samples: int = 0
    rounds: int = 0
    cost: Estimate | None = None  # what a long loop pays for each call, in the series' quantity
    spread: Spread | None = None
    marked: int = 0  # samples taken while the GPU was throttled or shared
    error: str | None = None
    skipped: str | None = None
    wrong: bool = False  # it computed a wrong result, so it is never ranked
    figures: Params = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    calls: int = 0  # that were searched for recurring costs
    recurring: tuple[Recurring, ...] = ()  # parts of `cost`, the dearest first
    accumulation: Accumulation | None = None
    back_to_back: Estimate | None = None  # per call, in a run of calls with one wait at its end
    contended: bool = False  # it may hold a wait for other processes
    phases: dict[str, Estimate] = field(default_factory=dict)  # of a watched step, which add up
    out_of_memory: bool = False  # is what its error says
    weighed: Weighed | None = field(default=None, repr=False)
    rates: Rates | None = None
    stream: Stream | None = None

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
    memory: MemoryModel | None = field(default=None, repr=False)  # of its whole grid
    phase_fits: dict[str, Fit] = field(default_factory=dict)  # of a watched step
    quantity: Quantity = TIME  # of every cost in its points and fits
    # Intervals reach every speed that the machine had. Series of one run met the same speeds, so
    # between them the narrower intervals in here apply. It is None where they are the same.
    at_one_speed: "Series | None" = field(default=None, repr=False)

    @property
    def queued(self) -> "Series":
        """With its times back to back, where it has them. Parts add up to a whole only in these."""
        points = tuple(replace(each, cost=each.back_to_back or each.cost) for each in self.points)
        return (
            replace(self, points=points, fit=self.back_to_back_fit)
            if self.timed_both_ways
            else self
        )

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
