"""Builds one series, with its points and fits, from the digest."""

import statistics
from collections.abc import Callable
from dataclasses import replace

from ..session.spec import Number, SeriesSpec
from ..stats.estimate import Estimate
from .device.efficiency import usage_of
from .device.history import History
from .digest import SessionDigest
from .footprint.roofline import rates
from .scaling.accumulation import slowing
from .scaling.model import fit_points, fit_series
from .scaling.split import split_at
from .series import Fit, Point, Series
from .sizing.streams import stream_of

CUT_OFF = "not measured, because the run reached its time limit (--max-time)"


def build_series(digest: SessionDigest, index: int, spec: SeriesSpec) -> Series:
    histories = digest.histories[index]
    sizes = sorted(histories, key=lambda size: size or 0)
    if spec.size_range and digest.ended:  # the planner may pass over a range's first guesses
        sizes = [size for size in sizes if histories[size].visits or histories[size].failed]
    points = tuple(_point(digest, index, size, histories[size]) for size in sizes)
    series = Series(
        case=spec.case,
        params=spec.params,
        axis=spec.axis,
        unit=spec.unit,
        points=points,
        fit=_fit(digest, index, points),
        baseline=spec.baseline,
        dispatch_fit=_fit_of(points, lambda point: _dispatch(histories[point.size])),
        device_fit=_fit_of(points, _busy),
        back_to_back_fit=_fit_of(points, _queued) if any(p.back_to_back for p in points) else None,
        memory=digest.memory.of(index) if digest.memory else None,
    )
    rated = (_with_rates(series, point, histories[point.size]) for point in points)
    return replace(series, points=tuple(rated))


def _with_rates(series: Series, point: Point, history: History) -> Point:
    """By the time back to back, which leaves out the waits that only the timing needs."""
    if not (point.weighed and (seconds := _queued(point)) and history.latest):
        return point
    split = None if point.size is None else split_at(series.queued, point.size)
    overhead = split.fixed_share if split else 0.0
    if point.usage.method == "kernel-trace" and point.efficiency is not None:
        overhead = max(overhead, 1 - point.efficiency)
    jax = history.latest.framework == "jax"
    return replace(point, rates=rates(point.weighed, seconds, overhead, jax))


def _fit(digest: SessionDigest, index: int, points: tuple[Point, ...]) -> Fit | None:
    fit = fit_series(digest.tallies[index], points, digest.holdouts.get(index))
    if fit and slowing(points):
        caveat = "Each call makes the next one slower, so there is no one time at a size to fit."
        return Fit("undetermined", None, None, None, caveat=caveat)
    return fit


def _point(digest: SessionDigest, index: int, size: Number | None, history: History) -> Point:
    point, failed = digest.tallies[index].point(size, history.work), history.failed
    ran_out = (
        digest.ended and digest.ended.status == "complete" and "time limit" in digest.ended.reason
    )
    cut_off = CUT_OFF if ran_out and not failed and point.cost is None else None
    return replace(
        point,
        error=failed.message if failed and failed.kind != "skipped" else None,
        skipped=failed.message if failed and failed.kind == "skipped" else cut_off,
        wrong=failed is not None and failed.kind == "wrong-result",
        out_of_memory=failed is not None and failed.kind == "memory",
        weighed=history.weighed,
        stream=stream_of(history.streamed) if history.streamed else None,
        figures=history.typical_figures(),
        usage=usage_of(history, wall.value if (wall := point.back_to_back or point.cost) else None),
    )


def _dispatch(history: History) -> Estimate | None:
    return Estimate(statistics.median(history.dispatch)) if history.dispatch else None


def _queued(point: Point) -> Estimate | None:
    return point.back_to_back or point.cost


def _busy(point: Point) -> Estimate | None:
    return Estimate(point.usage.busy) if point.usage.busy else None


def _fit_of(points: tuple[Point, ...], part: Callable[[Point], Estimate | None]) -> Fit | None:
    """The fit of one part of the time. Its intervals come from the scatter around the line."""
    parts = [
        Point(point.size, point.work, cost=seconds)
        for point in points
        if not point.error and (seconds := part(point))
    ]
    return fit_points(parts) if len(parts) > 1 else None
