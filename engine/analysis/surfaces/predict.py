"""The time and the work of a grid at any sizes, and a table of them over two of its axes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, TypeVar

import numpy as np

from ...session.spec import Number
from ...stats.estimate import Estimate
from ...units import format_size
from ..scaling.predict import predict
from ..series import Series
from .fit import WORST_MISS
from .grid import Grid, Sizes
from .model import GridPrediction, Surface, work_between

SAME_WORK = 1e-6  # relative

MOST_SIZES = 48  # along each side of a map
T = TypeVar("T")
Source = Literal["measured", "check", "predicted", "extrapolated", "failed", "unknown"]


def on_series(series: Series, size: Number) -> GridPrediction:
    if found := predict(series, size):
        return GridPrediction(found.cost, found.work, found.extrapolated)
    sizes = [point.size for point in series.points if point.cost and point.size is not None]
    return GridPrediction(None, None, not (sizes and sizes[0] <= size <= sizes[-1]))


def on_surface(
    surface: Surface, series: Sequence[Series], sizes: Mapping[str, Number]
) -> GridPrediction:
    """The measurement if there is one, else the formula if it holds, else the nearest series."""
    grid = surface.grid
    place = tuple(sizes[axis] for axis in grid.axes)
    work, outside = _work(grid, series, place), extrapolated(surface, place)
    if not surface.measured:
        return GridPrediction(None, work, True, "no point has been measured")
    if measured := surface.measured.get(place):
        return GridPrediction(measured, work, False)
    if why := unswept(surface, sizes):
        return GridPrediction(None, work, True, why)
    if surface.model and surface.holds:
        seconds = surface.model.at(place)
        return GridPrediction(seconds, work, outside, None if seconds else "it is out of range")
    around = _neighbours(grid, sizes)
    found = {index: on_series(series[index], place[0]) for index in around}
    times = {index: each.seconds for index, each in found.items() if each.seconds}
    if not around or len(times) < len(around):
        why = f"{surface.problem}, and no measured series lie on both sides of these sizes"
        return GridPrediction(None, work, outside, why)
    outside = any(each.extrapolated for each in found.values())
    if len(around) == 1:
        sparse = f"{surface.problem}, and the run ended with part of the grid unmeasured"
        return GridPrediction(times.popitem()[1], work, outside, sparse if surface.spared else None)
    # With no law to go by, all that is known is that the time lies between its neighbours'.
    value = sum(weight * times[index].value for index, weight in around.items())
    low = min(each.value if each.low is None else each.low for each in times.values())
    high = max(each.value if each.high is None else each.high for each in times.values())
    why = f"{surface.problem}, so times are interpolated between the nearest series"
    return GridPrediction(Estimate(value, low, high), work, outside, why)


def unswept(surface: Surface, sizes: Mapping[str, Number]) -> str | None:
    """Why nothing is known of these sizes, if one is on an axis that was never varied."""
    for axis, measured in zip(surface.grid.axes, surface.places.T, strict=True):
        if measured.min() == measured.max() != sizes[axis]:
            return f"{axis} was measured only at {format_size(float(measured[0]))}"
    return None


def extrapolated(surface: Surface, place: Sizes) -> bool:
    """Unless one measured point is as large on every axis, and one as small."""
    gaps = surface.places - np.array(place, dtype=float)
    return not ((gaps >= 0).all(axis=1).any() and (gaps <= 0).all(axis=1).any())


def _neighbours(grid: Grid, sizes: Mapping[str, Number]) -> dict[int, float]:
    """The series at the corners of the cell around these sizes, with their weights, or none."""
    sides: list[dict[Number, float]] = []
    for axis in grid.axes[1:]:
        size, values = sizes[axis], grid.values(axis)
        if not values[0] <= size <= values[-1]:
            return {}
        below, above = max(v for v in values if v <= size), min(v for v in values if v >= size)
        share = (size - below) / (above - below) if above > below else 1.0
        sides.append({below: 1 - share, above: share})
    around = {}
    for corner in product(*sides):
        index = grid.series_at(dict(zip(grid.axes[1:], corner, strict=True)))
        if index is None:
            return {}
        around[index] = math.prod(side[size] for side, size in zip(sides, corner, strict=True))
    return around


def _work(grid: Grid, series: Sequence[Series], place: Sizes) -> float | None:
    """A study's work depends on the first axis alone. In a file it may be a product of several."""
    known = {
        grid.place(index, point.size): point.work
        for index in grid.series
        for point in series[index].points
        if point.size and point.work
    }
    if place in known or not known:
        return known.get(place)
    by_size = {sizes[0]: work for sizes, work in known.items()}
    if all(by_size[sizes[0]] == work for sizes, work in known.items()):
        usable = len(by_size) > 1 or place[0] in by_size
        return work_between(by_size, place[0]) if usable else None
    if min(*place, *map(min, known)) <= 0:
        return None
    rows = np.log(np.array([(math.e, *sizes) for sizes in (place, *known)], dtype=float))
    logs = np.log(list(known.values()))
    powers = np.linalg.lstsq(rows[1:], logs, rcond=None)[0]
    with np.errstate(over="ignore"):
        work = float(np.exp(rows[0] @ powers))
    exact = np.abs(rows[1:] @ powers - logs).max() < SAME_WORK
    return work if exact and math.isfinite(work) else None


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
