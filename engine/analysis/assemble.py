"""Builds one series, with its points and fits, from the digest."""

import statistics
from collections.abc import Callable
from dataclasses import replace

from ..session.events import Streamed
from ..session.spec import Number, SeriesSpec
from ..stats.estimate import Estimate
from ..stats.jackknife import mean_of
from .digest import SessionDigest
from .memory import measured_peak
from .roofline import rates
from .scaling.model import fit_points, fit_series
from .scaling.predict import split_at
from .series import Fit, Point, Series, Stream
from .usage import PointFacts, usage_of

CUT_OFF = "not measured, because the run reached its time limit (--max-time)"

ENOUGH_FOR_P99 = 100  # gaps; of fewer, the p99 is only the longest one


def build_series(digest: SessionDigest, index: int, spec: SeriesSpec, timed: bool) -> Series:
    """`timed` says that the run had a time limit."""
    histories = digest.histories[index]
    sizes = sorted(histories, key=lambda size: size or 0)
    if spec.size_range and digest.ended:  # the planner may pass over a range's first guesses
        sizes = [size for size in sizes if histories[size].visits or histories[size].failed]
    points = tuple(_point(digest, index, size, histories[size], timed) for size in sizes)
    series = Series(
        case=spec.case,
        params=spec.params,
        axis=spec.axis,
        unit=spec.unit,
        points=points,
        fit=fit_series(digest.tallies[index], points, digest.holdouts.get(index)),
        baseline=spec.baseline,
        dispatch_fit=_fit_of(points, lambda point: _dispatch(histories[point.size])),
        device_fit=_fit_of(points, _busy),
        back_to_back_fit=_fit_of(points, _queued) if any(p.back_to_back for p in points) else None,
        memory=digest.memory.of(index) if digest.memory else None,
    )
    jax = {size for size, one in histories.items() if one.latest and one.latest.framework == "jax"}
    return replace(series, points=tuple(_with_rates(series, p, p.size in jax) for p in points))


def with_weights(digest: SessionDigest, index: int, series: Series, jax: bool) -> Series:
    """A script's series, with what its trials have found of memory, FLOPs and results."""
    points = []
    for point in series.points:
        history = digest.histories[index].get(point.size)
        point = replace(point, agreement=history.agreement) if history else point
        if history and history.weighed:
            peak = point.usage.peak_memory or measured_peak(history.weighed)
            usage = replace(point.usage, peak_memory=peak)
            point = _with_rates(series, replace(point, weighed=history.weighed, usage=usage), jax)
        points.append(point)
    memory = digest.memory.of(index) if digest.memory else None
    return replace(series, points=tuple(points), memory=memory)


def _with_rates(series: Series, point: Point, jax: bool) -> Point:
    """By the time back to back, which leaves out the waits that only the timing needs."""
    if not (point.weighed and (seconds := _queued(point))):
        return point
    split = None if point.size is None else split_at(series.queued, point.size)
    overhead = split.fixed_share if split else 0.0
    if point.usage.method == "kernel-trace" and point.efficiency is not None:
        overhead = max(overhead, 1 - point.efficiency)
    return replace(point, rates=rates(point.weighed, seconds, overhead, jax))


def _point(
    digest: SessionDigest, index: int, size: Number | None, history: PointFacts, timed: bool
) -> Point:
    point, failed = digest.tallies[index].point(size, history.work), history.failed
    # A run that completes has measured every size that it had the time for.
    complete = digest.ended is not None and digest.ended.status == "complete"
    cut_off = complete and timed and not (failed or history.visits)
    point = replace(point, skipped=CUT_OFF if cut_off else None)
    return replace(
        point.failed_with(failed) if failed else point,
        cut_off=cut_off,
        weighed=history.weighed,
        agreement=history.agreement,
        stream=stream_of(history.streamed) if history.streamed else None,
        figures=history.typical_figures(),
        usage=usage_of(history, wall.value if (wall := point.back_to_back or point.cost) else None),
    )


def _dispatch(history: PointFacts) -> Estimate | None:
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


def stream_of(event: Streamed) -> Stream:
    first, gap = (mean_of(each) if each else None for each in (event.firsts, event.gaps))
    return Stream(event.items, first, gap, event.gap_p99, event.gaps_seen)
