"""A watched script's series: a point for each setting, or for each size of batch that it met."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...probe.worker.programs import describe_exit
from ...session.events import Inspected, Traced
from ...session.lines import LineLook, LineSite
from ...session.parts import Dissection
from ...session.spec import Number, Params, SeriesSpec
from ...session.steps import PHASES, Apart
from ..lines.profile import line_profile
from ..scaling.model import fit_points, fit_series, fit_straight
from ..series import Fit, Point, Series
from ..tally import SeriesTally
from ..usage import Usage, from_trace, rate
from .results import RankStep, RunPart, WatchedRun
from .tally import ProcessTally, RunTally, SteadySteps

# Sizes that a run met by itself are fitted if there are this many, each with this many steps, and
# the largest is this many times the smallest.
LEAST_SIZES, LEAST_STEPS, LEAST_SPAN = 3, 3, 1.8
COVERED = 0.8  # of the steps, that those sizes must hold
LEAST_READINGS = 2  # of NVML
REST_ONLY = "only the rest of a step is sampled by line, so its other phases are unattributed"

_NAMES: dict[Apart, str] = {
    "compile": "compilation",
    "evaluation": "evaluation",
    "checkpoint": "checkpoints",
    "unsteady": "unsteady steps",
    "inspection": "inspected steps",
}
KILLED = 128  # plus the signal, as a shell gives it


def watched_series(
    spec: SeriesSpec, runs: Sequence[RunTally], sources: Mapping[str, str], live: bool
) -> tuple[Series, SeriesTally, dict[Number | None, list[Dissection]]]:
    """With the dissections of each size."""
    by_size = {run.launched.size: run for run in runs}
    leader = runs[-1].leader if runs else None
    axis, natural = spec.axis, _natural_sizes(leader) if leader and not spec.axis else None
    if natural and leader:
        axis, bands = natural
        tally = SeriesTally(bands)
        # Steps of one size are not consecutive, so nothing can be said to recur or grow in them.
        points = [
            replace(_point(tally, size, leader), calls=0, recurring=(), accumulation=None)
            for size in bands
        ]
        leaders: list[ProcessTally | None] = [leader] * len(points)
        dissected = {
            size: [one.dissection for one in leader.dissected if leader.bands.get(one.band) is own]
            for size, own in bands.items()
        }
    else:
        chosen = {each.size: by_size.get(each.size) for each in spec.points}
        leaders = [run.leader if run else None for run in chosen.values()]
        stepping = zip(chosen, leaders, strict=True)
        tally = SeriesTally({size: one.steady for size, one in stepping if one})
        points = [_run_point(tally, size, run, live) for size, run in chosen.items()]
        dissected = {
            size: [each.dissection for each in one.dissected]
            for size, one in zip(chosen, leaders, strict=True)
            if one
        }
    fit = fit_series(tally, points)
    series = Series(
        spec.case, spec.params, axis, spec.unit, tuple(points), fit, spec.baseline, noun="step"
    )
    series = replace(series, phase_fits=_phase_fits(points, fit) if fit and fit.knots else {})
    return _with_lines(series, leaders, sources), tally, dissected


def steady_point(process: ProcessTally, size: Number | None) -> Point:
    """Of all the steady steps of one process."""
    return _point(SeriesTally({size: process.steady}), size, process)


def _point(tally: SeriesTally, size: Number | None, process: ProcessTally) -> Point:
    point = tally.point(size, size)
    if point.cost is None:
        return point
    # Nothing shows how a jitted call divides, so all of it is `forward`.
    unknown = ("backward", "optimizer") if process.found.kind == "jitted" else ()
    grown = point.accumulation
    if grown and grown.seconds and _varies(process):  # as where batches are sorted by length
        grown = replace(grown, seconds=None) if grown.bytes else None
    return replace(
        point,
        usage=_usage(process, None if _varies(process) else point.cost.value),
        contended=process.contended,
        phases={name: each for name, each in point.phases.items() if name not in unknown},
        accumulation=grown,
        # A loop that waits for a core stalls at odd moments, through no cost of its own.
        recurring=tuple(
            one for one in point.recurring if one.in_step or one.cause or not process.contended
        ),
    )


def _run_point(tally: SeriesTally, size: Number | None, run: RunTally | None, live: bool) -> Point:
    """Steps that were measured stand, even if the script failed afterwards."""
    leader, exited = run and run.leader, run and run.exited
    point = _point(tally, size, leader) if leader else Point(size, size)
    if exited and exited.failure and (point.cost is None or size is not None):
        return Point(
            size, size, error=exited.failure[1], out_of_memory=exited.failure[0] == "memory"
        )
    if exited and point.cost is None:
        return replace(point, skipped="no steady step was seen")
    if point.cost is None and not live:
        return replace(point, skipped="not run, because watching ended before it")
    return point


def _varies(process: ProcessTally) -> bool:
    return sum(band.calls > 0.05 * process.steady.calls for band in process.bands.values()) > 1


def _natural_sizes(process: ProcessTally) -> tuple[str, dict[Number | None, SteadySteps]] | None:
    """The axis and the steps at each size, if the batches varied enough for a fit."""
    bands = {
        at: one for at, one in sorted(process.bands.items()) if at and one.calls >= LEAST_STEPS
    }
    held = sum(one.calls for one in bands.values())
    if len(bands) < LEAST_SIZES or held < COVERED * process.steady.calls:
        return None
    if not all(one.rows and one.elements for one in bands.values()):
        return None
    alike = len({round(one.elements / one.rows) for one in bands.values()}) == 1
    by_rows = alike and not process.seen.tokens

    def size(steps: SteadySteps) -> Number:
        mean = round((steps.rows if by_rows else steps.elements) / steps.calls, 1)
        return round(mean) if mean.is_integer() or mean >= 100 else mean

    sizes = {at: size(one) for at, one in bands.items()}
    if max(sizes.values()) < LEAST_SPAN * min(sizes.values()):
        return None
    axis = "samples" if by_rows else "tokens" if process.seen.tokens else "elements"
    return axis, {size: bands[at] for at, size in sizes.items()}


def utilisation(process: ProcessTally) -> float | None:
    total, readings = process.utilisation
    return total / readings if readings >= LEAST_READINGS else None


def _usage(process: ProcessTally, seconds: float | None) -> Usage:
    device = process.seen.device
    waits = process.waits.total() / process.counted if process.counted else None
    usage = Usage(device=device, peak_memory=process.peak_memory, host_syncs=waits)
    if device == "cpu":
        if not process.wall:
            return usage
        share = min(1.0, (process.cpu + process.waited) / process.wall)
        return replace(usage, efficiency=share, method="cpu-time", rating=rate(share))
    if (traced := process.traced) and seconds:
        event = Traced(devices=traced.devices, operators=traced.operators, calls=traced.steps)
        # The trace also holds the waits with which it was opened and closed.
        if (found := replace(from_trace(usage, event, seconds), host_syncs=waits)).efficiency:
            return found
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
    """Where a step could not be followed, sampled lines share out what is in no other phase."""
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


def watched_run(run: RunTally, params: Params, live: bool) -> WatchedRun:
    launched, exited, leader = run.launched, run.exited, run.leader
    status = exited.status if exited else None
    found = WatchedRun(
        launched.series,
        params,
        launched.size,
        exit_status=status if status is None or status >= 0 else KILLED - status,
        outcome=_outcome(run, live),
        problem=exited.no_steps if exited else None,
        out_of_memory=bool(exited and exited.failure and exited.failure[0] == "memory"),
    )
    if leader is None:
        return found
    steady, totals = steady_point(leader, launched.size), leader.steady
    seconds = steady.cost.value * totals.calls if steady.cost else 0.0
    if exited and not steady.cost:
        problem = (
            f"None of its {leader.steps:,} steps was steady: the first two are the warm-up, and "
            "so is any that compiles. Let it run for longer."
        )
        found = replace(found, problem=problem)
    tokens = leader.seen.tokens
    return replace(
        found,
        steps=leader.steps,
        startup=leader.found.startup,
        kind=leader.found.kind,
        step=leader.found.step,
        steady=steady if steady.cost else None,
        parts=tuple(_parts(run, leader)),
        samples_per_second=totals.rows / seconds if seconds and totals.rows else None,
        tokens_per_second=totals.elements / seconds if seconds and tokens else None,
        memory=leader.memory,
        utilisation=utilisation(leader),
        loader=leader.seen.loader,
        ranks=_ranks(run),
        history=tuple(leader.history),
    )


def _outcome(run: RunTally, live: bool) -> str:
    if run.exited is None:
        return "running" if live else "no longer watched"
    if run.exited.status is None:
        return "left running" if run.exited.left_running else "ended by costtui"
    return describe_exit(run.exited.status)


def _parts(run: RunTally, leader: ProcessTally) -> Iterator[RunPart]:
    stalls = [one.excess for one in leader.steady.stalls.one_offs()]
    yield RunPart("start-up", leader.found.startup)
    yield RunPart("steady steps", leader.steady.seconds - sum(stalls), leader.steady.calls)
    for kind, name in _NAMES.items():
        if seconds := leader.apart.get(kind):
            yield RunPart(name, seconds, None if kind == "compile" else leader.times[kind] or None)
    if stalls:
        yield RunPart("one-off stalls", sum(stalls), len(stalls))
    if run.exited and run.exited.status is not None:
        counted = leader.found.startup + leader.steady.seconds + sum(leader.apart.values())
        yield RunPart("after the last step", max(0.0, run.exited.seconds - counted))


def _ranks(run: RunTally) -> tuple[RankStep, ...]:
    stepping = [each for each in run.processes.values() if each.steady.calls]
    found = []
    for one in sorted(stepping, key=lambda one: (one.seen.rank is None, one.seen.rank)):
        point, steps = steady_point(one, None), one.steady
        peers = dict(zip(PHASES, (each / steps.calls for each in steps.peers), strict=True))
        own = dict.fromkeys(PHASES, 0.0)
        own |= {name: max(0.0, each.value - peers[name]) for name, each in point.phases.items()}
        whole = point.cost.value if point.cost else 0.0
        found.append(RankStep(one.seen.rank, one.steps, whole, own, sum(peers.values())))
    return tuple(found) if len(found) > 1 else ()
