"""A surface as a table of cells over two of its axes, each with a shade."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from ...session.spec import Number
from ...stats.estimate import Estimate
from .fit import WORST_MISS
from .grid import Sizes
from .predict import extrapolated, unswept
from .results import Surface

MOST_SIZES = 48  # along each side of a map
T = TypeVar("T")
Source = Literal["measured", "check", "predicted", "extrapolated", "failed", "unknown"]


@dataclass(frozen=True)
class Cell:
    sizes: dict[str, Number]
    source: Source
    seconds: Estimate | None = None
    miss: float | None = None  # formula ÷ measured − 1
    shade: float | None = None  # from 0 for the shortest time to 1 for the longest, in logarithms

    @property
    def miss_shade(self) -> float | None:
        """From 0 where the formula is far too low to 1 where it is far too high."""
        return None if self.miss is None else min(max(0.5 + self.miss / WORST_MISS / 2, 0.0), 1.0)


@dataclass(frozen=True)
class HeatMap:
    """The grid's first axis runs across, and its last one down."""

    held: dict[str, Number]  # the sizes on the axes between those
    columns: Sizes
    rows: dict[Number, list[Cell]]
    span: tuple[float, float] | None  # the shortest time and the longest


def slices(surface: Surface) -> list[dict[str, Number]]:
    """Each choice of sizes on the axes that a heat map does not show."""
    axes = surface.grid.axes[1:-1]
    found = {tuple(own[axis] for axis in axes) for own in surface.grid.series.values()}
    return [dict(zip(axes, sizes, strict=True)) for sizes in sorted(found)]


def evenly(items: Sequence[T], most: int) -> tuple[T, ...]:
    """At most so many, from the first to the last."""
    count = min(len(items), most)
    return tuple(items[round(at * (len(items) - 1) / max(1, count - 1))] for at in range(count))


def heat_map(surface: Surface, held: Mapping[str, Number]) -> HeatMap:
    grid = surface.grid
    across, down = grid.axes[0], grid.axes[-1]
    # A size that one series' range gained is not worth a column that is empty in all the others.
    columns = evenly(surface.declared or surface.values[0], MOST_SIZES)
    rows = {
        row: [_cell(surface, {across: size, **held, down: row}) for size in columns]
        for row in evenly(grid.values(down), MOST_SIZES)
    }
    times = [cell.seconds.value for row in rows.values() for cell in row if cell.seconds]
    if not times or min(times) <= 0:
        return HeatMap(dict(held), columns, rows, None)
    low, high = min(times), max(times)
    # Times that differ by little more than noise should not run through all the colours.
    width = max(math.log(high / low), math.log(2))
    shaded = {
        size: [
            replace(cell, shade=math.log(cell.seconds.value / low) / width)
            if cell.seconds
            else cell
            for cell in row
        ]
        for size, row in rows.items()
    }
    return HeatMap(dict(held), columns, shaded, (low, low * math.exp(width)))


def _cell(surface: Surface, sizes: dict[str, Number]) -> Cell:
    place = tuple(sizes[axis] for axis in surface.grid.axes)
    if place in surface.failed:
        return Cell(sizes, "failed")
    if seconds := surface.measured.get(place):
        fitted = surface.model.value(place) if surface.model else None
        checked = any(check.sizes == sizes for check in surface.checks)
        miss = fitted / seconds.value - 1 if fitted else None
        return Cell(sizes, "check" if checked else "measured", seconds, miss)
    seconds = surface.model.at(place) if surface.model and surface.holds else None
    if seconds is None or unswept(surface, sizes):
        return Cell(sizes, "unknown")
    return Cell(sizes, "extrapolated" if extrapolated(surface, place) else "predicted", seconds)
