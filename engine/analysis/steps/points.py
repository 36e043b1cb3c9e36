"""A watched script's series: a point for each setting, or for each size of batch that it met."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ...session.events import Inspected, Steps, Traced
from ...session.lines import LineLook, LineSite
from ...session.parts import Dissection
from ...session.rows import Row, step_row, turn_row, without_stalls
from ...session.spec import Number, SeriesSpec
from ...session.steps import PHASES, WARM_UP
from ...stats.estimate import Estimate, half_width, weighted_sum
from ...stats.stalls import Recurring
from ..lines.profile import line_profile
from ..lines.terms import usual_cost
from ..scaling.model import fit_points, fit_series, fit_straight
from ..series import Fit, Point, Series
from ..tally import MATERIAL, PointTally, SeriesTally
from ..usage import Usage, from_trace, with_efficiency
from .roles import Roles
from .tally import LEAST_WALL, ProcessTally, RunTally, SteadySteps

# Sizes that a run met by itself are fitted if there are this many, each with this many steps, and
# the largest is this many times the smallest.
LEAST_SIZES, LEAST_STEPS, LEAST_SPAN = 3, 3, 1.8
COVERED = 0.8  # of the steps, that those sizes must hold
TICK = 1e-9  # seconds; less is left over from rounding
NONE = Estimate(0.0, 0.0, 0.0)
LEAST_EPOCH = 10  # steps; an inspection holds the starts of shorter epochs
ONCE = 0.3  # the half-width of a time that was taken once, as its share
LEAST_READINGS = 2  # of NVML
REST_ONLY = "only the rest of a step is sampled by line, so its other phases are unattributed"
UNSEEN = 1.2  # times the timed calls of the model, from which an inspection shows more than noise


def watched_series(
    spec: SeriesSpec,
    runs: Sequence[RunTally],
    sources: Mapping[str, str],
    live: bool,
    compared: bool,
) -> tuple[Series, SeriesTally, dict[Number | None, list[Dissection]]]:
    """With the dissections of each size. One that is `compared` keeps to the declared sizes."""
    by_size = _by_size(runs)
    leader = runs[-1].leader if runs and not (spec.axis or compared) else None
    axis, natural = spec.axis, _natural_sizes(leader) if leader else None
    if natural and leader:
        axis, bands = natural
        tally = SeriesTally(bands)
        roles = {id(own): leader.roles(sources, band) for band, own in leader.bands.items()}
        # Steps of one size are not consecutive, so nothing can be said to recur or grow in them.
        points = [
            replace(point, calls=0, recurring=(), accumulation=None)
            for size, own in bands.items()
            for point in [_point(tally, size, leader, roles[id(own)])]
        ]
        leaders: list[ProcessTally | None] = [leader] * len(points)
        dissected = {
            size: [one.dissection for one in leader.dissected if leader.bands.get(one.band) is own]
            for size, own in bands.items()
        }
    else:
        chosen = {each.size: by_size.get(each.size, []) for each in spec.points}
        leaders = [_inspected(own) for own in chosen.values()]
        stepping = zip(chosen.items(), leaders, strict=True)
        tally = SeriesTally({size: _steady(own, one) for (size, own), one in stepping if one})
        points = [
            _run_point(tally, size, own, sources, live, compared) for size, own in chosen.items()
        ]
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


def _by_size(runs: Sequence[RunTally]) -> dict[Number | None, list[RunTally]]:
    found: dict[Number | None, list[RunTally]] = {}
    for run in runs:
        found.setdefault(run.launched.size, []).append(run)
    return found


def _inspected(runs: Sequence[RunTally]) -> ProcessTally | None:
    """Of the trials at one size, the one that says most about the inside of a step."""
    leaders = filter(None, (run.leader for run in reversed(runs)))
    return max(leaders, key=lambda one: (bool(one.dissected), one.steady.calls), default=None)


def _pooled(runs: Sequence[RunTally], to_row: Callable[[Steps, int], Row | None]) -> PointTally:
    """The turns of several trials. Only the longest shows what recurs: a cost that each pays once,
    early on, would seem to come at the intervals at which trials start."""
    tally, least = PointTally(), None
    for run in sorted(runs, key=lambda run: -run.leader.steps if run.leader else 0):
        for event in run.leader.turns if run.leader else ():
            if row := to_row(event, run.launched.replicate or 0):
                tally.add(row if least is None else without_stalls(row, least))
        if least is None:
            least = min(
                (one.seconds.value / 2 for one in tally.recurrence().cycles), default=math.inf
            )
    return tally


def _steady(runs: Sequence[RunTally], leader: ProcessTally) -> PointTally:
    def to_row(event: Steps, process: int) -> Row | None:
        row = step_row(event, event.round or 0)
        return row and replace(row, process=process, gauge=None)

    return leader.steady if len(runs) == 1 else _pooled(runs, to_row)


def turns_of(runs: Sequence[RunTally]) -> SeriesTally:
    """For comparing a series with its other side, round by round."""
    tally = SeriesTally({size: _pooled(own, turn_row) for size, own in _by_size(runs).items()})
    tally.design = "turns"
    return tally


def _occasional(runs: Sequence[RunTally]) -> Estimate | None:
    """From the longest trial, since a short one ends before most of it is due."""
    longest = max(filter(None, (run.leader for run in runs)), key=lambda one: one.steps)
    costs = longest.occasional
    costs["restart"] = costs.get("restart", 0.0) + longest.within.get("restart", 0.0)
    steps = max(1, longest.steps - WARM_UP)
    return weighted_sum(
        (seconds / steps, Estimate(1.0, 1 - doubt, 1 + doubt))
        for kind, seconds in costs.items()
        for doubt in [ONCE / max(1, longest.times[kind]) ** 0.5]
    )


def steady_point(
    process: ProcessTally, size: Number | None, sources: Mapping[str, str] | None = None
) -> Point:
    """Of all the steady steps of one process."""
    return _point(SeriesTally({size: process.steady}), size, process, process.roles(sources or {}))


def _point(tally: SeriesTally, size: Number | None, process: ProcessTally, roles: Roles) -> Point:
    point = tally.point(size, size)
    if point.cost is None:
        return point
    # Nothing shows how a jitted call divides, so all of it is `forward`.
    unknown = ("backward", "optimizer") if process.found.kind == "jitted" else ()
    # A loop that may have waited for a core stalls at odd moments, through no cost of its own.
    had_a_core = process.wall >= LEAST_WALL and not process.contended
    stalls = (one for one in point.recurring if one.in_step or one.cause or had_a_core)
    point = replace(point, recurring=(*stalls, *_restarts(process, point)))
    phases = _by_role(point, roles)
    grown = point.accumulation
    if grown and grown.seconds and _varies(process):  # as where batches are sorted by length
        grown = replace(grown, seconds=None) if grown.bytes else None
    return replace(
        point,
        usage=_usage(process, point, phases),
        contended=process.contended,
        phases={name: each for name, each in phases.items() if name not in unknown},
        moved={name: each.value - point.phases[name].value for name, each in phases.items()},
        accumulation=grown,
    )


def _restarts(process: ProcessTally, point: Point) -> Iterator[Recurring]:
    """The waits for data at the starts of epochs are in the mean, but in no usual step."""
    seconds, count = process.within.get("restart", 0.0), process.restarts
    each, every = seconds / process.steady.calls, process.steady.calls / (count or 1)
    if count and every >= LEAST_EPOCH and point.cost and each > MATERIAL * point.cost.value:
        yield Recurring(every, Estimate(seconds / count), Estimate(each), None, count, in_step=True)


def _by_role(point: Point, roles: Roles) -> dict[str, Estimate]:
    """Moves time out of the rest, as far as the inspection shows what it is."""
    phases = {name: each if each.value > TICK else NONE for name, each in point.phases.items()}
    step, rest = usual_cost(point).value, phases["other"]
    data, forward = step * sum(roles.data.values()), step * roles.forward
    # A line may do more in the model than the call that was timed, as in `relu(self.layer(x))`. And
    # a jitted call may be waited for unseen, inside NumPy.
    if step * roles.model > UNSEEN * phases["forward"].value:
        forward += step * roles.model - phases["forward"].value
    seen = data + forward + step * sum(roles.rest.values())
    if seen > rest.value:  # the inspected steps were not quite like the others
        data, forward = data * rest.value / seen, forward * rest.value / seen
    for name, moved in (("data", data), ("forward", forward), ("other", -data - forward)):
        own = [(1.0, phases[name])] * (name != "other" and phases[name].value > 0)
        if moved:
            phases[name] = weighted_sum([*own, (max(0, (moved < 0) + moved / rest.value), rest)])
    if (data or forward) and point.cost:
        # A wait that was timed in some steps and unseen in others varies in both parts, not in all.
        name = "data" if data > forward else "forward"
        others = ((-1.0, each) for other, each in phases.items() if other != name)
        left = weighted_sum([(1.0, point.cost), *others])
        if (width := half_width(left)) is not None and width < (half_width(phases[name]) or 0):
            value = phases[name].value
            phases[name] = Estimate(value, max(0.0, value - width), value + width)
    return phases


def _run_point(
    tally: SeriesTally,
    size: Number | None,
    runs: Sequence[RunTally],
    sources: Mapping[str, str],
    live: bool,
    compared: bool,
) -> Point:
    """The steps of a single run stand, even if the script failed afterwards."""
    leader, exited = _inspected(runs), runs[-1].exited if runs else None
    point = _point(tally, size, leader, leader.roles(sources)) if leader else Point(size, size)
    if leader and compared:
        steps = max(run.leader.steps for run in runs if run.leader)
        point = replace(point, occasional=_occasional(runs), longest_run=steps)
    if exited and exited.failure and (point.cost is None or size is not None or compared):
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


def _usage(process: ProcessTally, point: Point, phases: dict[str, Estimate]) -> Usage:
    assert point.cost
    device, seconds = process.seen.device, None if _varies(process) else point.cost.value
    waits = process.waits.total() / process.counted if process.counted else None
    usage = Usage(device=device, peak_memory=process.peak_memory, host_syncs=waits)
    if device == "cpu":
        if not process.wall:
            return usage
        # Other threads' time must not hide a sleep of the loop's. They work while it waits only in
        # JAX's calls and compiler, or in code that uses no framework.
        cpu = process.own if process.own and process.found.kind != "named" else process.cpu
        share = (cpu + process.waited) / process.wall
        if process.own and process.found.kind == "jitted":
            compiling = process.within.get("compile", 0.0) / process.steady.calls
            share += (phases["forward"].value + compiling) / (point.cost.value or 1)
        return with_efficiency(usage, min(1.0, share), "cpu-time")
    if (traced := process.traced) and seconds:
        event = Traced(devices=traced.devices, operators=traced.operators, calls=traced.steps)
        # The trace also holds the waits with which it was opened and closed.
        if (found := replace(from_trace(usage, event, seconds), host_syncs=waits)).efficiency:
            return found
    if (busy := utilisation(process)) is None:
        return replace(usage, caveat="NVML needs two seconds of steady steps on end")
    caveat = "coarse: NVML counts any running kernel as a busy GPU"
    return replace(with_efficiency(usage, busy, "nvml"), caveat=caveat)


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


def over_all_sizes(
    series: Series, steady: Point | None, found: dict[Number | None, list[Dissection]]
) -> tuple[Series, dict[Number | None, list[Dissection]]]:
    """Where a script chooses its own sizes, the inspected steps seldom have enough of them for a
    part's fit. Then together they divide the mean step."""
    points = [each for each in series.points if each.size and each.samples]
    seen = [each.size or 0 for each in points if _steps_in(found.get(each.size, ())) > 1]
    wide = len(seen) >= LEAST_SIZES and max(seen) >= LEAST_SPAN * min(seen)
    if not (steady and points) or (wide and max(seen) == points[-1].size):
        return series, found
    total = sum((each.size or 0) * each.samples for each in points)
    size = round(total / sum(each.samples for each in points))
    every = [one for each in found.values() for one in each]
    return replace(series, points=(replace(steady, size=size, work=size),)), {size: every}


def _steps_in(dissections: Iterable[Dissection]) -> int:
    return sum(len(one.pieces[0].shares) for one in dissections if one.pieces)
