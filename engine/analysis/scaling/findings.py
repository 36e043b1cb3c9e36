"""Findings about how a series scales.

Each is raised at one threshold and withdrawn at a laxer one, so that none flickers.
"""

import math

import numpy as np

from ...session.spec import Number
from ...session.steps import PHASE_NAMES
from ...stats.arrays import SIGMA_PER_MAD, Floats, median
from ...stats.estimate import Estimate, ratio
from ...stats.shape import LEAST_DROP, largest_drop
from ...units import format_number, format_seconds, format_size
from ..finding import Finding, Said
from ..series import Fit, Series, slowing
from ..tally import Estimated, SeriesTally
from ..usage import Usage
from .answers import DOMINANT_SHARE, LATENCY_BOUND, bound_at, dominated_until, final_scaling
from .model import gather
from .predict import predict

MARGIN = 0.2  # relative: an estimate this far past a threshold needs no interval to confirm it
MOSTLY_WAIT = 0.5  # with less of the fixed cost left back to back, the wait is its cause
SETTLED_ROUNDS = 3  # a live run's shape is not judged on fewer
NEAR_EXPONENT = 0.04  # relative; caches bend a familiar law this far beyond any interval
CACHE_MISSES = 3.0  # times as long, that a unit of work can take once it leaves a cache
CLIFF_SPAN = 16  # of work; within it, linear code that leaves a cache can pass for a power law
NEAR_MEASURED = "Predict only near the sizes that were measured, or add the one that you need."
LOGARITHMS = {
    (1.0, 1.2): ("{n} log {n}", "{n} * math.log2({n})"),
    (0.0, 0.25): ("log {n}", "math.log2({n})"),
}
FAMILIAR = {0.5: "√{n}", 1.5: "{n}^1.5", 2.0: "{n}²", 3.0: "{n}³", 4.0: "{n}⁴"}

LEAST_ROUNDS = 8  # fewer cannot tell a trend from chance
NOISY = 0.1  # from round to round; ±5% then takes 16 rounds a size, and far more for a term
NOISY_ALONE = 0.3  # the same for one size among steady ones, which has more chances to pass
WILD, WILD_ROUNDS = 0.7, 3  # rounds a factor of two apart are plain even in a short run
OTHER_SPEEDS = 0.25  # between the slowest and the fastest tenth of the rounds
DRIFT = 0.05  # between the first and last third of a run: as much as the default precision
SURE = 4.0  # standard errors; the question is asked again as every run goes on
LAXER = 0.7  # of a threshold, for a finding that already stands
QUIETER = "Use a quieter node or pinned cores, or allow a longer --max-time."
RUN_AGAIN = "Measure again on a quieter node or on pinned cores, or with more repetitions."

MANY_LAUNCHES = 10  # at some 5 µs each, fewer cost no more than the call into the framework
MOST = 0.5  # of the fixed cost
MORE_WORK = "Do more work in each call, or move what does not depend on the size out of the call."


def scaling_findings(
    tally: SeriesTally, index: int, series: Series, at: Number | None, before: frozenset[str]
) -> list[Finding]:
    """`before` holds the codes that this series had at the last checkpoint."""
    found: dict[str, Said | None] = {}
    estimated, fit = tally.estimated(), series.fit
    # A script's sizes ran one after another, so a change in the machine could pass for these.
    comparable = tally.design != "steps"
    if fit is not None and fit.knots and not tally.starting(SETTLED_ROUNDS):
        found["fixed-cost-dominates"] = _fixed_cost(series, fit, at, before)
        found["not-linear"] = _not_linear(series, fit)
        if comparable and (fit.sure or tally.design == "repetitions"):
            found["non-monotonic"] = _non_monotonic(tally, series, before)
        if comparable and fit.fixed is not None and fit.sure:
            dominated = found["fixed-cost-dominates"] is not None
            found["sublinear"] = _sublinear(series, at, dominated, before)
    if estimated and comparable and not slowing(series.points):
        found |= _unsteady(estimated, before, QUIETER if tally.design == "turns" else RUN_AGAIN)
    return [
        Finding(code, series.case, said[0], said[1], index, said[2])
        for code, said in found.items()
        if said is not None
    ]


def _exceeds(estimate: Estimate, threshold: float, standing: bool) -> bool:
    low = estimate.value if estimate.low is None else estimate.low
    high = estimate.value if estimate.high is None else estimate.high
    if standing:
        return high > threshold and estimate.value > threshold * (1 - MARGIN)
    return low > threshold or estimate.value > threshold * (1 + MARGIN)


def _named(series: Series, size: float) -> str:
    """`n = 4K`. A size that was computed, and not measured, keeps three digits."""
    measured = any(
        point.size is not None and math.isclose(point.size, size) for point in series.points
    )
    text = format_size(float(f"{size:.12g}")) if measured else format_number(size)
    if (
        not measured
        and 1 <= size < 100
        and all(float(p.size or 0).is_integer() for p in series.points)
    ):
        text = str(int(size))
    return f"{series.axis or 'size'} = {text}"


def _fixed_cost(series: Series, fit: Fit, at: Number | None, before: frozenset[str]) -> Said | None:
    size = at or max(knot.size for knot in fit.knots)
    call = predict(series, size)
    if fit.fixed is None or fit.fixed.low == 0 or call is None:
        return None
    share = ratio(fit.fixed, call.cost)
    if share is None or not _exceeds(share, DOMINANT_SHARE, "fixed-cost-dominates" in before):
        return None
    until = dominated_until(series)
    reach = f"up to {_named(series, until.value)}" if until else "at every size measured"
    if until and until.value > max(knot.size for knot in fit.knots):
        reach += " (extrapolated)"
    where = f"{series.axis or 'size'} = {format_size(size)}"
    part = "nearly all" if share.value > 0.99 else f"{share.value:.0%}"
    cause, remedy = explain_fixed_cost(series)
    message = (
        f"The fixed cost of {format_seconds(fit.fixed.value)} is {part} of a {series.noun} at "
        f"{where}, and dominates {reach}."
    )
    if (queued := series.back_to_back_fit) and queued.fixed:
        message += (
            " That is with a wait after each call; back to back it is "
            f"{format_seconds(queued.fixed.value)}."
        )
        if queued.fixed.value < MOSTLY_WAIT * fit.fixed.value:
            cause, remedy = None, "Queue calls without waiting for each, or give each more work."
    return f"{message} {cause}" if cause else message, remedy, size


def _not_linear(series: Series, fit: Fit) -> Said | None:
    if fit.exponent is None or _may_be_linear(fit, fit.exponent):
        return None
    name, power, size = series.axis or "n", fit.exponent.value, fit.knots[-1].size
    declared = any(not math.isclose(knot.size, knot.work) for knot in fit.knots)
    if fit.log_growth is not None:
        doubling = format_number(math.log(2) / fit.log_growth, 2)
        message = (
            f"Time grows exponentially: it doubles with every {doubling} more "
            f"{'work' if declared else name}, an exponent of {power:.1f} at the largest sizes."
        )
        base = math.exp(min(fit.log_growth, 700))
        hint = "" if declared else f", with work=lambda {name}: {base:.2g}**{name}"
        step = NEAR_MEASURED if series.noun == "step" else f"Declare that as work{hint}."
        return message, step, size
    message = f"Time above the fixed cost grows as {'work' if declared else name}^{power:.2f}"
    if fit.exponent.low is not None and fit.exponent.high is not None:
        message += f" ({fit.exponent.low:.2f} to {fit.exponent.high:.2f})"
    # The hint is a function of the size, since that is what `work=` takes.
    a, b = fit.knots[-2:]
    step = advice_on_exponent(
        fit.exponent, math.log(b.work / a.work) / math.log(b.size / a.size), name
    )
    if series.noun == "step":  # a script has nowhere to declare its work
        step = NEAR_MEASURED
    return f"{message}, so no line describes it.", step, size


def _may_be_linear(fit: Fit, exponent: Estimate) -> bool:
    """Whether linear code could give this exponent over so narrow a sweep: one below 1 as its
    kernels gain efficiency, or one above as it outgrows a cache."""
    span, least = fit.knots[-1].work / fit.knots[0].work, exponent.low or exponent.value
    return span < CLIFF_SPAN and span ** (least - 1) < CACHE_MISSES


def advice_on_exponent(exponent: Estimate, factor: float, name: str) -> str:
    """Names a law only if it is the one that the interval allows. `factor` turns an exponent of
    the work into one of the size."""
    if exponent.low is None or exponent.high is None:
        return "Add larger sizes, to find the law that it follows."
    power = factor * exponent.value
    low, high = sorted((factor * exponent.low, factor * exponent.high))
    laws = [
        (law, f"{{n}}**{known:g}")
        for known, law in FAMILIAR.items()
        if low - NEAR_EXPONENT * known <= known <= high + NEAR_EXPONENT * known
    ]
    laws += [law for (least, most), law in LOGARITHMS.items() if low < most and high > least]
    if len(laws) > 1 or (not laws and high - low > 4 * NEAR_EXPONENT * power):
        return (
            f"The exponent may be anything from {low:.1f} to {high:.1f}: add larger sizes, or "
            "ask for a finer --precision, before you declare it as work."
        )
    law, code = laws[0] if laws else (f"{{n}}^{power:.2f}", f"{{n}}**{power:.2f}")
    return (
        f"It looks like {law.format(n=name)}: declare that as work, with "
        f"work=lambda {name}: {code.format(n=name)}."
    )


def _non_monotonic(tally: SeriesTally, series: Series, before: frozenset[str]) -> Said | None:
    data = tally.fitted or gather(series.points, tally)
    least = LEAST_DROP * (1 - MARGIN * ("non-monotonic" in before))
    pair = largest_drop(data, least) if data else None
    if data is None or pair is None:
        return None
    (slow, fast), sizes, seconds = pair, data.sizes, data.costs.tolist()
    message = (
        f"{_named(series, sizes[fast])} takes {format_seconds(seconds[fast])}, "
        f"{1 - seconds[fast] / seconds[slow]:.0%} less than the {format_seconds(seconds[slow])} "
        f"of {_named(series, sizes[slow])}, which has less work."
    )
    if series.fit and series.fit.fixed is None:
        step = "This axis is not an amount of work: choose its best value, or make it a knob."
    elif not data.repeated:
        step = "Each size has one value: measure these two again before relying on it."
    else:
        step = f"Pad to {format_size(sizes[fast])}, or find the algorithm that changes in between."
    return message, step, sizes[slow]


def _sublinear(
    series: Series, at: Number | None, dominated: bool, before: frozenset[str]
) -> Said | None:
    scaling = final_scaling(series, at)
    # A fixed cost that dominates already explains slow growth, unless time has all but stood still.
    tests = [scaling, final_scaling(series, at, span=2.0)] if dominated else [scaling]
    if scaling is None or (dominated and dispatch_bound(series)):
        return None
    for test in tests:
        lag = test and ratio(Estimate(test.work, test.work, test.work), test.time)
        if not (lag and _exceeds(lag, 1 / LATENCY_BOUND, "sublinear" in before)):
            return None
    message = (
        f"From {_named(series, scaling.start)}, {scaling.work:.3g}× the work takes only "
        f"{scaling.time.value:.2f}× the time: it is latency-bound, not throughput-bound."
    )
    if bound_at(series, at) in ("memory", "compute"):  # as when each call reads all the weights
        return message, "More work in each call is cheap.", None
    return message, "A faster device will not help much; more work in each call is cheap.", None


def _unsteady(found: Estimated, before: frozenset[str], quieter: str) -> dict[str, Said]:
    """`drift` or `noisy`, where the machine limits what can be said. One of them says enough."""
    times = found.times
    if message := _drift(times.slowness, LAXER if "drift" in before else 1.0):
        step = "Check for a neighbour, heat, or state that builds up between calls, and run again."
        return {"drift": (message, step, None)}
    lax = LAXER if "noisy" in before else 1.0
    if len(times.slowness) >= LEAST_ROUNDS:
        ordered, tenth = np.sort(times.slowness), max(1, len(times.slowness) // 10)
        if (speeds := math.exp(ordered[-1 - tenth] - ordered[tenth])) > 1 + OTHER_SPEEDS * lax:
            message = f"The machine's speed changed by {speeds:.1f}× during the run."
            return {"noisy": (f"{message} The intervals allow for that.", quieter, None)}
    sure = (times.rounds >= LEAST_ROUNDS) | ((times.rounds >= WILD_ROUNDS) & (times.jitter > WILD))
    jitter = np.where(sure, times.jitter, 0.0)
    worst = int(jitter.argmax())
    if sure.mean() >= 0.5 and (typical := median(jitter[sure])) > NOISY * lax:
        message = f"The same call varies by {math.expm1(typical):.0%} from round to round."
        return {"noisy": (message, quieter, None)}
    if jitter[worst] > NOISY_ALONE * lax:
        size, varies = format_size(list(found.places)[worst]), math.expm1(jitter[worst])
        message = f"At {size} the same call varies by {varies:.0%} from round to round."
        step = "Use a quieter node, or reuse its buffers: an allocator can do this too."
        return {"noisy": (message, step, None)}
    return {}


def _drift(slowness: Floats, lax: float) -> str | None:
    third = round(len(slowness) / 3)
    if len(slowness) < LEAST_ROUNDS:
        return None
    first, middle, last = map(median, (slowness[:third], slowness[third:-third], slowness[-third:]))
    # Steps between neighbouring rounds show the noise without the trend.
    error = SIGMA_PER_MAD * median(np.abs(np.diff(slowness))) * math.sqrt(math.pi / 2 / third)
    steady = abs(middle - (first + last) / 2) < abs(last - first) / 4 + 2 * error  # and no step
    if not steady or abs(last - first) <= lax * max(SURE * error, DRIFT):
        return None
    change = math.expm1(last - first)
    how = f"{change:.0%} more" if change > 0 else f"{-change:.0%} less"
    return f"Calls took {how} time at the end of the run than at its start."


def _fixed(fit: Fit | None) -> float | None:
    return fit.fixed.value if fit and fit.fixed and fit.fixed.low != 0 else None


def _smallest_usage(series: Series) -> Usage:
    """Of the smallest traced size, where a call is nearest to being all fixed cost."""
    return next(
        (p.usage for p in series.points if p.size and p.usage.launches is not None), Usage()
    )


def dispatch_bound(series: Series) -> bool:
    """Whether the device sits idle for most of the fixed cost."""
    fixed, device = _fixed(series.fit), _fixed(series.device_fit)
    return fixed is not None and device is not None and device < MOST * fixed


def explain_fixed_cost(series: Series) -> tuple[str | None, str]:
    """A sentence of evidence, if there is any, and the remedy."""
    fixed, usage = _fixed(series.fit), _smallest_usage(series)
    dispatch, device = _fixed(series.dispatch_fit), _fixed(series.device_fit)
    if phases := {name: fit.fixed.value for name, fit in series.phase_fits.items() if fit.fixed}:
        name = max(phases, key=phases.__getitem__)
        return (
            f"Its largest part is {PHASE_NAMES[name]}, at {format_seconds(phases[name])}.",
            "Use a larger batch, or make that phase cheaper.",
        )
    if fixed is None:
        return None, MORE_WORK
    if usage.host_syncs and usage.host_syncs >= max(2, (usage.launches or 0) / MANY_LAUNCHES):
        return (
            f"Each call waits for the device {usage.host_syncs:,.0f} times.",
            "Keep values on the device, and fetch them once at the end of the call.",
        )
    if usage.launches and usage.launches >= MANY_LAUNCHES:
        return (
            f"Each call launches {usage.launches:,.0f} kernels, one for every "
            f"{format_seconds(fixed / usage.launches)} of it.",
            "Launch fewer: batch the operations, fuse them (torch.compile, jax.jit) or replay "
            "them as a CUDA graph.",
        )
    if device is not None and device >= MOST * fixed:
        return (
            f"The device is busy for {format_seconds(device)} of it, on little work.",
            "Give each kernel more work: a larger batch costs little more.",
        )
    # On a CPU, and in any call that waits for its own result, dispatch is simply the whole call.
    on_gpu = any((point.usage.device or "cpu") != "cpu" for point in series.points)
    if on_gpu and dispatch is not None and dispatch >= MOST * fixed:
        return (
            f"The host takes {format_seconds(dispatch)} of it before the call returns.",
            "Compile the whole call (jax.jit, torch.compile), or do more work in each.",
        )
    return None, MORE_WORK
