"""The time and the work of a grid at any sizes."""

import math
from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from ...session.spec import Number
from ...stats.estimate import Estimate
from ...units import format_size
from ..scaling.predict import predict
from ..series import Series
from .grid import Grid, Sizes
from .model import work_between
from .results import GridPrediction, Surface

SAME_WORK = 1e-6  # relative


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
