"""The numbers that a plot of one series shows, whatever draws them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from ..session.spec import Number
from ..stats.estimate import Estimate
from ..units import TIME, Quantity
from .scaling.predict import curve, predict
from .series import Point, Series

Mode = Literal["time", "per-unit", "throughput", "residuals"]
MODES: tuple[Mode, ...] = ("time", "per-unit", "throughput", "residuals")

CURVE_POINTS = 48  # smooth at 200 columns, where a segment is about four cells long

MARGIN = 4  # times, on either side of the points and of the roof's corner


@dataclass(frozen=True)
class PlotPoint:
    """All finite. The bounds are None where they are unknown or unbounded."""

    size: float
    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class PlotData:
    """By mode: a cost, a cost per unit of work, its inverse, or measured ÷ fitted − 1."""

    mode: Mode
    points: tuple[PlotPoint, ...] = ()
    curve: tuple[PlotPoint, ...] = ()  # the fit; its bounds are the 95% band
    boundaries: tuple[float, ...] = ()  # sizes between one regime and the next
    dispatch: tuple[PlotPoint, ...] = ()  # the host's time to issue the call
    device: tuple[PlotPoint, ...] = ()  # the device's busy time
    quantity: Quantity = TIME


def plot_data(series: Series, mode: Mode) -> PlotData:
    sized = [point for point in series.points if point.size is not None and not point.wrong]
    regimes = series.fit.regimes if series.fit else ()
    boundaries = tuple(_between(a.last, b.first) for a, b in pairwise(regimes))
    if mode == "residuals":
        fitted = {knot.size: knot.fitted for knot in series.fit.knots} if series.fit else {}
        points = _finite(_residual(point, fitted.get(point.size or 0)) for point in sized)
        zero = tuple(PlotPoint(point.size, 0.0) for point in points[:1] + points[-1:])
        return PlotData(mode, points, zero, boundaries, quantity=series.quantity)

    def part(seconds: float | None, point: Point) -> PlotPoint | None:
        return None if seconds is None else _scaled(mode, point.size, point.work, Estimate(seconds))

    predicted = curve(series, CURVE_POINTS) if series.fit else []
    return PlotData(
        mode,
        points=_finite(_scaled(mode, p.size, p.work, p.cost) for p in sized),
        curve=_finite(_scaled(mode, p.size, p.work, p.cost) for p in predicted),
        boundaries=boundaries,
        dispatch=_finite(part(point.usage.dispatch, point) for point in sized),
        device=_finite(part(point.usage.busy, point) for point in sized),
        quantity=series.quantity,
    )


def predicted_point(series: Series, mode: Mode, size: float) -> tuple[PlotPoint, ...]:
    """The prediction at `size`, if there is one that this mode can show."""
    found = predict(series, size) if series.fit and mode != "residuals" else None
    return _finite([_scaled(mode, size, found.work, found.cost)]) if found else ()


def resample(shares: Sequence[float], count: int) -> list[float]:
    """A timeline in `count` equal slices, each the mean of what it covers."""
    step = len(shares) / count

    def mean(start: float, end: float) -> float:
        covered = range(int(start), min(math.ceil(end), len(shares)))
        return sum(shares[at] * (min(end, at + 1) - max(start, at)) for at in covered) / step

    return [mean(at * step, (at + 1) * step) for at in range(count)]


def _between(below: float, above: float) -> float:
    return math.sqrt(below) * math.sqrt(above) if below > 0 and above > 0 else (below + above) / 2


def _scaled(
    mode: Mode, size: float | None, work: float | None, seconds: Estimate | None
) -> PlotPoint | None:
    if size is None or seconds is None:
        return None
    if mode == "time":
        return PlotPoint(size, seconds.value, seconds.low, seconds.high)
    if not work:
        return None
    if mode == "per-unit":
        low, high = (None if x is None else x / work for x in (seconds.low, seconds.high))
        return PlotPoint(size, seconds.value / work, low, high)
    if seconds.value <= 0:
        return None
    low, high = (work / x if x and x > 0 else None for x in (seconds.high, seconds.low))
    return PlotPoint(size, work / seconds.value, low, high)


def _residual(point: Point, fitted: float | None) -> PlotPoint | None:
    seconds = point.cost
    if point.size is None or seconds is None or not fitted:
        return None
    low, high = (None if x is None else x / fitted - 1 for x in (seconds.low, seconds.high))
    return PlotPoint(point.size, seconds.value / fitted - 1, low, high)


def _finite(points: Iterable[PlotPoint | None]) -> tuple[PlotPoint, ...]:
    def bound(x: float | None) -> float | None:
        return x if x is not None and math.isfinite(x) else None

    return tuple(
        PlotPoint(point.size, point.value, bound(point.low), bound(point.high))
        for point in points
        if point and math.isfinite(point.size) and math.isfinite(point.value)
    )


@dataclass(frozen=True)
class Roofline:
    points: dict[Number | None, PlotPoint]  # by size
    roof: tuple[PlotPoint, ...]


def roofline(series: Series) -> Roofline | None:
    """The roof is that of the last point's mix of data types."""
    points, peak, bandwidth = {}, None, None
    for point in series.points:
        if (rates := point.rates) and rates.intensity and rates.flop_rate:
            points[point.size] = PlotPoint(rates.intensity, rates.flop_rate.value)
            peak, bandwidth = rates.peak_flop_rate, rates.bandwidth
    if not (peak and bandwidth):
        return None
    spanned = [peak / bandwidth, *(each.size for each in points.values())]
    steps = np.geomspace(min(spanned) / MARGIN, max(spanned) * MARGIN, CURVE_POINTS).tolist()
    roof = (PlotPoint(at, min(peak, at * bandwidth)) for at in sorted([*steps, spanned[0]]))
    return Roofline(points, tuple(roof))
