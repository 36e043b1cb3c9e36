"""What analysis says about a grid of several axes."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...session.spec import Number
from ...stats.arrays import Floats
from ...stats.estimate import Estimate
from .grid import Grid, Sizes
from .model import SurfaceModel


@dataclass(frozen=True)
class SurfaceTerm:
    powers: dict[str, int]  # by axis, or by the name of the first axis' work; empty for a constant
    coefficient: Estimate  # seconds for each unit of that product
    share: float  # of the formula's time at the slowest measured point


@dataclass(frozen=True)
class SurfaceCheck:
    """The formula's prediction for a point that it had not seen, against the measurement."""

    sizes: dict[str, Number]
    predicted: Estimate
    measured: Estimate
    error: float  # predicted ÷ measured − 1
    passed: bool


@dataclass(frozen=True)
class Surface:
    grid: Grid
    values: tuple[Sizes, ...]  # of each axis, ascending, whether measured or not
    declared: Sizes  # those of the first axis that the study gave, without any that a range gained
    measured: dict[Sizes, Estimate]
    failed: frozenset[Sizes]
    points: int  # in the whole grid
    spared: int  # of those, left unmeasured by steering
    terms: tuple[SurfaceTerm, ...] = ()
    floor: Estimate | None = None  # where there is one, the time is never less
    formula: str | None = None
    error: float | None = None  # typical relative miss of a point that the fit leaves out
    excess: float | None = None  # the part of it that the points' own noise does not explain
    checks: tuple[SurfaceCheck, ...] = ()
    strain: float = 0.0  # its worst miss, as a share of what is allowed
    problem: str | None = None  # why the formula is not used, as a clause
    model: SurfaceModel | None = field(default=None, repr=False, compare=False)

    @property
    def holds(self) -> bool:
        return self.problem is None

    @cached_property
    def places(self) -> Floats:
        """A row of sizes for each measured point."""
        return np.array(list(self.measured), dtype=float).reshape(-1, len(self.grid.axes))


@dataclass(frozen=True)
class GridPrediction:
    seconds: Estimate | None
    work: float | None  # as the grid's series count it
    extrapolated: bool
    caveat: str | None = None  # a clause: why there is no time, or why it is not the formula's
