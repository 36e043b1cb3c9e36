"""A watched script's series: a point for each setting, or for each size of batch that it met."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...session.events import Inspected
from ...session.lines import LineLook, LineSite
from ...session.spec import Number, SeriesSpec
from ...session.steps import PHASES
from ..lines.profile import line_profile
from ..scaling.accumulation import slowing
from ..scaling.model import fit_points, fit_series, fit_straight
from ..scaling.speeds import RunSpeed
from ..scaling.tally import MATERIAL, SeriesTally
from ..series import Fit, Point, Series
from ..usage import Usage, rate
from .tally import ProcessTally, RunTally
from .totals import BATCHES, StepTotals

# Sizes that a run met by itself are fitted if there are this many, each with this many steps, and
# the largest is this many times the smallest.
LEAST_SIZES, LEAST_STEPS, LEAST_SPAN = 3, 3, 1.8
COVERED = 0.8  # of the steps, that those sizes must hold
LEAST_READINGS = 2  # of NVML
REST_ONLY = "only the rest of a step is sampled by line, so its other phases are unattributed"


def watched_series(
    spec: SeriesSpec, runs: Sequence[RunTally], sources: Mapping[str, str]
) -> Series:
    by_size = {run.launched.size: run for run in runs}
    leader = runs[-1].leader if runs else None
    axis, natural = spec.axis, _natural_points(leader) if leader and not spec.axis else None
    if natural and leader:
        axis, points = natural
        leaders: list[ProcessTally | None] = [leader] * len(points)
    else:
        chosen = [by_size.get(each.size) for each in spec.points]
        points = [_run_point(each.size, run) for each, run in zip(spec.points, chosen, strict=True)]
        leaders = [run.leader if run else None for run in chosen]
    fit = _fit(points)
    if fit and slowing(points):
        caveat = "Each step makes the next one slower, so there is no one time at a size to fit."
        fit = Fit("undetermined", None, None, None, caveat=caveat)
    series = Series(spec.case, spec.params, axis, spec.unit, tuple(points), fit, spec.baseline)
    series = replace(series, phase_fits=_phase_fits(points, fit) if fit and fit.knots else {})
    return _with_lines(series, leaders, sources)


def _fit(points: Sequence[Point]) -> Fit | None:
    """As for a sweep, no bend may rest on points that other processes held up."""
    no_rounds = SeriesTally(RunSpeed())  # the points bring their own intervals
    no_rounds.table.timed = True
    return fit_series(no_rounds, points)


def steady_point(process: ProcessTally, size: Number | None, band: int | None = None) -> Point:
    """Of all the steady steps, or of one band of sizes."""
    totals = process.totals if band is None else process.bands[band]
    if not totals.count:
        return Point(size, size)
    stalls = [(at, one.excess) for at, one in process.one_offs() if band in (None, one.band)]
    *phases, cost = totals.means(stalls)
    # Nothing shows how a jitted call divides, so all of it is `forward`.
    unknown = ("backward", "optimizer") if process.found.kind == "jitted" else ()
    point = Point(
        size,
        size,
        samples=totals.count,
        rounds=min(totals.count, BATCHES),
        cost=cost,
        spread=totals.spread(cost.value),
        usage=_usage(process),
        contended=process.contended,
        phases={
            name: each for name, each in zip(PHASES, phases, strict=True) if name not in unknown
        },
    )
    if band is not None:
        return point
    recurring = process.stalls.recurrence().costs
    grown = process.trend.accumulation()
    if grown and grown.seconds and _varies(process):  # as where batches are sorted by length
        grown = replace(grown, seconds=None) if grown.bytes else None
    return replace(
        point,
        calls=process.stalls.calls,
        recurring=tuple(
            one for one in recurring if one.distinct and one.per_call.value >= MATERIAL * cost.value
        ),
        accumulation=grown,
    )


def _run_point(size: Number | None, run: RunTally | None) -> Point:
    """Steps that were measured stand, even if the script failed afterwards."""
    leader, exited = run and run.leader, run and run.exited
    point = steady_point(leader, size) if leader else Point(size, size)
    if exited and exited.failure and (point.cost is None or size is not None):
        return Point(size, size, error=exited.failure[1])
    if exited and point.cost is None:
        return replace(point, skipped="no steady step was seen")
    return point


def _varies(process: ProcessTally) -> bool:
    return sum(band.count > 0.05 * process.totals.count for band in process.bands.values()) > 1


def _natural_points(process: ProcessTally) -> tuple[str, list[Point]] | None:
    bands = {
        at: one for at, one in sorted(process.bands.items()) if at and one.count >= LEAST_STEPS
    }
    held = sum(one.count for one in bands.values())
    if len(bands) < LEAST_SIZES or held < COVERED * process.totals.count:
        return None
    if not all(one.rows and one.elements for one in bands.values()):
        return None
    alike = len({round(one.elements / one.rows) for one in bands.values()}) == 1
    by_rows = alike and not process.seen.tokens

    def size(totals: StepTotals) -> Number:
        mean = round((totals.rows if by_rows else totals.elements) / totals.count, 1)
        return round(mean) if mean.is_integer() or mean >= 100 else mean

    sizes = {at: size(one) for at, one in bands.items()}
    if max(sizes.values()) < LEAST_SPAN * min(sizes.values()):
        return None
    axis = "samples" if by_rows else "tokens" if process.seen.tokens else "elements"
    return axis, [steady_point(process, size, at) for at, size in sizes.items()]


def utilisation(process: ProcessTally) -> float | None:
    total, readings = process.utilisation
    return total / readings if readings >= LEAST_READINGS else None


def _usage(process: ProcessTally) -> Usage:
    device = process.seen.device
    waits = process.waits.total() / process.counted if process.counted else None
    usage = Usage(device=device, peak_memory=process.peak_memory, host_syncs=waits)
    if device == "cpu":
        if not process.wall:
            return usage
        share = min(1.0, (process.cpu + process.waited) / process.wall)
        return replace(usage, efficiency=share, method="cpu-time", rating=rate(share))
    if (busy := utilisation(process)) is None:
        return replace(usage, caveat="NVML needs two seconds of steady steps on end")
    caveat = "coarse: NVML counts any running kernel as a busy GPU"
    return replace(usage, efficiency=busy, method="nvml", rating=rate(busy), caveat=caveat)


def _phase_fits(points: Sequence[Point], whole: Fit) -> dict[str, Fit]:
    """Straight lines where the step's own is one, so that they add up to about it."""
    fitter = fit_straight if whole.shape in ("linear", "undetermined") else fit_points
    fits = {}
    for name in PHASES:
        parts = [Point(p.size, p.work, cost=p.phases[name]) for p in points if name in p.phases]
        if not all(each.cost and each.cost.value > 0 for each in parts):
            continue
        fit = fitter(parts)
        if fit := fit if fit and fit.fixed else fit_straight(parts):  # as where it falls by chance
            fits[name] = fit
    return fits


def _with_lines(
    series: Series, leaders: Sequence[ProcessTally | None], sources: Mapping[str, str]
) -> Series:
    """The sampled lines share out the rest of a step, and go through the fit of any other lines."""
    sites: dict[tuple[str, int, str], int] = {}
    looks = []
    for point, leader in zip(series.points, leaders, strict=True):
        if leader and leader.lines and point.cost:
            rest, sampled = point.phases["other"].value, sum(leader.lines.values())
            host = {
                sites.setdefault(place, len(sites)): rest * seconds / sampled
                for place, seconds in leader.lines.items()
            }
            outside = point.cost.value - rest
            looks.append(LineLook(size=point.size, method="sampler", host=host, outside=outside))
    if not looks:
        return series
    places = tuple(LineSite(file=file, line=line, function=name) for file, line, name in sites)
    inspected = Inspected(series=0, sites=places, looks=tuple(looks), problem=REST_ONLY)
    means = replace(series, points=tuple(replace(each, recurring=()) for each in series.points))
    return replace(series, lines=line_profile(means, inspected, sources))
