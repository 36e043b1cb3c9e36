"""What analysis says about the lines, modules and operators of a series. Times are seconds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import Literal, NamedTuple

from ..probe.inspectors.recording import Shapes
from ..session.activity import OperatorTotal
from ..session.spec import Number
from ..stats.estimate import Estimate


@dataclass(frozen=True)
class Place:
    file: str
    line: int
    function: str

    def __str__(self) -> str:
        return f"{PurePath(self.file).name}:{self.line}"


class Terms(NamedTuple):
    fixed: Estimate | None = None
    marginal: Estimate | None = None
    exponent: Estimate | None = None  # where it grows faster or slower than the work


@dataclass(frozen=True)
class LineAtSize:
    cost: Estimate  # its part of the call
    host: float
    device: float | None  # of the work that it queued; None where nothing is asynchronous
    hits: float | None  # the times that it ran
    launches: float | None
    backward: Estimate | None = None  # the part of `cost` in the backward pass
    inclusive: Estimate | None = None  # with the lines that it calls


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
    library: str | None = None  # that compiles on this line, where the user's code does not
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


@dataclass(frozen=True)
class Cost:
    """Of one part of a call, at the size that matters."""

    seconds: Estimate
    share: float  # of the call
    forward: Estimate  # all that is outside the backward pass
    backward: Estimate
    fit: Callable[[], Terms] = field(compare=False, repr=False)

    @cached_property
    def terms(self) -> Terms:
        """A large model has thousands of parts, so each is fitted only when it is shown."""
        return self.fit()


@dataclass(frozen=True)
class ModuleCost:
    """With its children's."""

    name: str  # empty for the model itself. Where repeats are folded, "*" stands for their numbers
    kind: str | None  # its class
    names: tuple[str, ...]  # of all that are folded in it
    cost: Cost
    saved_bytes: int | None  # of the activations that it keeps for the backward pass
    place: Place | None  # its costliest line
    children: tuple["ModuleCost", ...] = ()  # in the tree, the largest first


@dataclass(frozen=True)
class OperatorUse:
    """An operator's calls with one set of shapes, from one module and line."""

    shapes: Shapes
    module: str | None  # as it is named in the tree
    place: Place | None
    calls: float
    seconds: float
    flop_rate: float | None


@dataclass(frozen=True)
class OperatorCost:
    """Without that of the operators that it calls."""

    name: str
    calls: float
    cost: Cost
    module: str | None  # in which it spends the most
    places: tuple[Place, ...]  # all its lines, the costliest first
    uses: tuple[OperatorUse, ...]  # the costliest few
    flop_rate: float | None
    traced: OperatorTotal | None  # with its kernels, where a GPU's were traced


@dataclass(frozen=True)
class Target:
    """Something worth attacking: the modules of one class, a line, an operator, or what a script
    does between its steps."""

    kind: Literal["module", "line", "operator", "between"]
    name: str
    cost: Cost
    place: Place | None  # its costliest line
    source: str | None  # of that line
    module: str | None  # the costliest, as it is named in the tree
    operators: tuple[tuple[str, float], ...]  # the largest few, with their shares of it
    flop_rate: float | None
    partial: bool = False  # some of its name's time is left out, so that targets do not overlap
    whole: float | None = None  # seconds for each step, with what is no part of a usual one

    @property
    def share(self) -> float:
        return self.cost.seconds.value / self.whole if self.whole else self.cost.share

    @property
    def most_gain(self) -> float | None:
        """How many times faster the call would be if this cost nothing. None if it is all of it."""
        return 1 / (1 - self.share) if self.share < 0.99 else None


@dataclass(frozen=True)
class Slice:
    """The time that has one stack of lines, one of modules, and one operator. They add up."""

    lines: tuple[Place, ...]  # outermost first
    modules: tuple[str, ...]
    operator: str | None
    backward: bool
    seconds: float


@dataclass(frozen=True)
class Breakdown:
    """One call or step, by module and by operator. With a problem, it may have nothing else."""

    size: Number | None = None  # `--at` if that lies among the inspected sizes, else the nearest
    seconds: Estimate | None = None  # of the call that is divided, without any recurring cost
    inspected: int = 0  # calls or steps
    modules: tuple[ModuleCost, ...] = ()  # every one, by name
    tree: tuple[ModuleCost, ...] = ()  # the outermost ones, with repeats folded
    operators: tuple[OperatorCost, ...] = ()  # the largest first
    targets: tuple[Target, ...] = ()
    slices: tuple[Slice, ...] = field(default=(), repr=False)
    in_modules: float = 0.0  # shares of the call
    in_operators: float = 0.0
    flop_rate: Estimate | None = None  # of matrix products, convolutions and attention
    peak_flop_rate: float | None = None
    problem: str | None = None  # why it has no operators, or nothing at all
    caveat: str | None = None
