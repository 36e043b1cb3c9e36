"""What analysis says about the lines of one series. Times are seconds per call."""

from dataclasses import dataclass, field
from pathlib import PurePath

from ..session.spec import Number
from ..stats.estimate import Estimate


@dataclass(frozen=True)
class Place:
    file: str
    line: int
    function: str

    def __str__(self) -> str:
        return f"{PurePath(self.file).name}:{self.line}"


@dataclass(frozen=True)
class LineAtSize:
    cost: Estimate  # its part of the call
    host: float
    device: float | None  # of the work that it queued; None where nothing is asynchronous
    hits: float | None  # the times that it ran
    launches: float | None


@dataclass(frozen=True)
class Route:
    """One chain of calls that leads to a line, and its part of that line's two terms."""

    callers: tuple[Place, ...]  # outermost first
    of_fixed: float
    of_marginal: float


@dataclass(frozen=True)
class LineCost:
    place: Place
    source: str | None
    fixed: Estimate | None
    marginal: Estimate | None
    exponent: Estimate | None = None  # where it grows faster or slower than the work
    cause: str | None = None
    detail: str | None = None  # of the cause
    waits: float = 0.0  # for which it holds the host until the device is done
    recurring: bool = False  # the series' recurring cost is on this line
    sizes: dict[Number | None, LineAtSize] = field(default_factory=dict, repr=False)  # ascending
    routes: tuple[Route, ...] = field(default=(), repr=False)

    def nearest(self, size: Number | None) -> LineAtSize:
        """At the inspected size nearest to this one. None stands for the largest."""
        if size is None:
            return next(reversed(self.sizes.values()))
        return self.sizes[min(self.sizes, key=lambda each: abs((each or 0) - size))]


@dataclass(frozen=True)
class LineProfile:
    """The lines and the unattributed terms add up to the series' own."""

    lines: tuple[LineCost, ...] = ()  # those that matter most first
    unattributed_fixed: Estimate | None = None
    unattributed_marginal: Estimate | None = None
    explained: float | None = None  # the share of a call that is on some line, at the largest size
    methods: tuple[str, ...] = ()
    caveat: str | None = None  # what limits them, or why there are none
