"""The model of a series: its shape, its regimes, and its fixed and marginal cost."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...session.spec import Number
from ...stats.arrays import Floats, Indices, spread_over
from ...stats.estimate import Estimate, half_width, ratio
from ...stats.jackknife import Z95
from ...stats.lines import (
    LARGEST,
    SMALLEST,
    TOLERANCE,
    FitInput,
    FittedTerm,
    Line,
    cost,
    fit_lines,
    half_widths,
    terms,
)
from ...stats.shape import Growth, falls, find_growth, split
from ...units import format_size
from ..series import Fit, Holdout, Knot, Point, Regime, Shape, slowing
from ..tally import SeriesTally
from .predict import predict_from

# A term is not pinned down when it is a minor part of the time even where it counts most, and its
# interval is wide: it is then the difference of larger numbers, at the mercy of any slight bend.
MINOR_SHARE, WIDE = 0.25, 0.1
# Of the time: a term that may be off by more than this leaves room for any bend.
VAGUE = 0.5
# Of the time: a bend this slight hides in any sweep, and moves a term by as much.
UNSEEN_BEND = 0.004
BEND_ROUNDS = 3  # the fewest whose median survives a hiccup
MOST_NAMED = 4
SAME_WORK = 1e-9  # relative: closer than this, two amounts of work are the same

LEAST_LEAN = 0.5  # without repeats, noise is only a guess, and real bends pass for it
# Knots whose intervals are worked out. The rest lie between, and matter less the denser a sweep is.
MOST_EXACT, FEWEST_EXACT = 32, 3
MOST_KNOTS = 2000  # no plot shows more, and predictions between them are as good


@dataclass(frozen=True)
class Solution:
    fit: Fit
    fixed: FittedTerm | None = None
    marginal: FittedTerm | None = None


def gather(points: Iterable[Point], tally: SeriesTally | None = None) -> FitInput | None:
    """The evidence in these points, or None if they do not span two amounts of work."""
    usable = [p for p in points if p.size and p.work and p.cost and not (p.error or p.wrong)]
    costs = [p.cost for p in usable if p.cost]
    kept, amounts, times = _by_work(usable, costs)
    if len(kept) < 2:
        return None
    sizes = [usable[at].size or 0 for at in kept]
    found = tally.estimated() if tally else None
    places = [found.places.get(size, -1) for size in sizes] if found else [-1]
    if found and min(places) >= 0:
        rows, estimates, at = found.times, [found.costs[each] for each in places], np.array(places)
        times = rows.costs[at]
        replicates, repeated = rows.replicates.take(at), rows.rounds[at] > 1
        loose = np.maximum(rows.below, rows.above)[at]
        noise = np.hypot(rows.noise[at], loose / Z95)
        if repeated.mean() < 0.5:  # too few repeats to speak for the other sizes
            noise = np.where(repeated, noise, np.nan)
        loose = np.where(repeated, loose, Z95 * noise)
    else:
        estimates = [costs[at] for at in kept]
        replicates, loose = None, np.array([half_width(e) for e in estimates], dtype=float)
        noise = loose / Z95
    return FitInput(sizes, amounts, times, estimates, noise, np.nan_to_num(loose), replicates)


def _by_work(points: list[Point], costs: list[Estimate]) -> tuple[list[int], Floats, Floats]:
    """For each amount of work, ascending: the point with most rounds, its work and its cost."""
    columns = [p.size for p in points], [p.work for p in points], [each.value for each in costs]
    sizes, work, times = (np.fromiter(each, float, len(points)) for each in columns)
    # A difference of times may be negative by chance, and dropping those would bias the rest.
    amounts = np.array([sizes, work, np.abs(times)])
    at = np.flatnonzero(((amounts > SMALLEST) & (amounts < LARGEST)).all(axis=0))
    at = at[work[at].argsort(kind="stable")]
    starts = np.diff(work[at], prepend=0.0) > SAME_WORK * work[at]
    if not starts.all():
        rounds = np.array([points[each].rounds for each in at])
        at = at[np.lexsort((at, rounds, starts.cumsum()))]
        at = at[np.append(starts[1:], True)]
    return at.tolist(), work[at], times[at]


def fit_series(
    tally: SeriesTally, points: Sequence[Point], holdout: Number | None = None
) -> Fit | None:
    """The fit of a measured series. The size `holdout` is left out, and predicted."""
    unseen = next((p for p in points if p.size == holdout), None) if holdout is not None else None
    data = gather([p for p in points if p is not unseen] if unseen else points, tally)
    tally.fitted = None if unseen else data
    if data is None:
        return None
    if slowing(points):
        noun = "step" if tally.design == "steps" else "call"
        caveat = f"Each {noun} makes the next one slower, so there is no one time at a size to fit."
        return Fit("undetermined", None, None, None, caveat=caveat)
    fit = _with_evidence(data, solve(data).fit, points, tally.design != "repetitions")
    if holdout is not None and unseen and unseen.cost and not unseen.error:
        for predicted in predict_from(fit, [holdout]):
            return replace(fit, holdout=Holdout(holdout, predicted.cost, unseen.cost))
    return fit


def _with_evidence(data: FitInput, fit: Fit, points: Sequence[Point], measured: bool) -> Fit:
    """A bend is claimed only if it remains without the points that are too weak to show one."""
    if fit.shape not in ("piecewise", "nonlinear"):
        held_up = [each.size for each in points if each.contended]
        return replace(fit, sure=fit.sure and not any(each in data.sizes for each in held_up))
    known = set(data.sizes)
    fitted = [point for point in points if point.size in known]
    if measured:
        weak = [each.size for each in fitted if each.contended or each.rounds < BEND_ROUNDS]
    else:  # in another tool's file, neighbouring sizes can vouch for one another
        lone = {regime.first for regime in fit.regimes if regime.first == regime.last}
        weak = [each.size for each in fitted if each.size in lone and each.samples == 1]
    known.difference_update(weak)
    rest = gather(point for point in fitted if point.size in known) if weak else None
    if not weak or (rest and solve(rest).fit.shape in ("piecewise", "nonlinear")):
        return fit
    sizes = ", ".join(map(format_size, weak[:MOST_NAMED])) + ", ..." * (len(weak) > MOST_NAMED)
    why = "held up by other processes" if any(p.contended for p in fitted) else "too few samples"
    caveat = f"The points are not on one line, but a bend would rest on {sizes} ({why})."
    line = _one_line(data)
    return replace(
        line, shape="undetermined", caveat=caveat, knots=fit.knots, regimes=(), sure=False
    )


def fit_points(points: Sequence[Point]) -> Fit | None:
    """The fit of points whose estimates are all that is known, and are taken as independent."""
    data = gather(points)
    if data is None or data.costs.max() <= 0:
        return None
    return solve(data).fit


def fit_straight(points: Sequence[Point]) -> Fit | None:
    """The same as one line, with no search for regimes or growth. It is several times quicker."""
    data = gather(points)
    return _one_line(data) if data else None


def _one_line(data: FitInput) -> Fit:
    return _of_lines(data, fit_lines(data, data.work, [slice(0, len(data.work))])).fit


def solve(data: FitInput) -> Solution:
    x, y = data.work, data.costs
    if falls(data):
        caveat = "Time falls as the size grows, so it has no fixed and marginal cost."
        knots = knots_on_points(data, [], x)
        return Solution(Fit("nonlinear", None, None, None, caveat=caveat, knots=knots))
    regimes = split(x, y, data.sigma)
    lines = fit_lines(data, x, regimes.spans)
    growth = find_growth(data, regimes)
    if growth:
        return _of_growth(data, growth, lines)
    solution = _of_lines(data, lines)
    for spans in regimes.rivals if data.repeated else ():
        fit, rival = solution.fit, _of_lines(data, fit_lines(data, x, spans)).fit
        fixed, marginal = _reaching(fit.fixed, rival.fixed), _reaching(fit.marginal, rival.marginal)
        solution = replace(solution, fit=replace(fit, fixed=fixed, marginal=marginal))
    return solution


def _reaching(term: Estimate | None, rival: Estimate | None) -> Estimate | None:
    """Where the regimes are in doubt, a term's interval holds its value under either choice."""
    if term is None or rival is None or term.low is None or term.high is None:
        return term
    return Estimate(term.value, min(term.low, rival.value), max(term.high, rival.value))


def _of_lines(data: FitInput, lines: list[Line]) -> Solution:
    x, sizes = data.work, data.sizes
    fixed, too_large = _fixed(data, lines[0])
    marginal, too_small = _marginal(data, lines[-1])
    caveats = [caveat for caveat in (too_large, too_small) if caveat]
    if len(x) == 2:
        middle = _tidy(math.sqrt(sizes[0] * sizes[1]), sizes)
        third = middle if min(sizes) < middle < max(sizes) else 2 * max(sizes)
        caveats.append(f"Two sizes cannot show the shape: add {format_size(third)}.")
    elif lines[-1].span.start == len(x) - 1 and not too_small:
        add = format_size(2 * sizes[-1])
        caveats.append(f"The marginal cost rests on the largest size alone: add {add}.")
    ends = (fixed, abs(data.costs[0])), (marginal, abs(data.costs[-1] / x[-1]))
    vague = len(lines) == 1 and not caveats and any(_is_vague(*end) for end in ends)
    if vague:
        caveats.append("The times are too uncertain to show the shape: measure more of them.")
    shape: Shape = "undetermined" if caveats else "linear"
    if len(lines) == 1:
        knots = knots_on_line(data, lines[0])
    else:
        knots = knots_on_points(data, lines, x)
        shape = "piecewise" if len(x) > 2 else shape
    fit = Fit(
        shape,
        fixed.estimate,
        marginal.estimate,
        _break_even(fixed, marginal),
        regimes=tuple(
            Regime(sizes[line.span.start], sizes[line.span.stop - 1], line.intercept, line.slope)
            for line in lines
        ),
        caveat=" ".join(caveats) or None,
        knots=knots,
        sure=not vague,
    )
    return Solution(fit, fixed, marginal)


def _is_vague(term: FittedTerm, whole: float) -> bool:
    """By its upper end, since the lower one stops at zero."""
    estimate = term.estimate
    return estimate.high is not None and estimate.high - estimate.value > VAGUE * whole


def _of_growth(data: FitInput, growth: Growth, lines: list[Line]) -> Solution:
    """Against work raised to its exponent the curve is straight, which gives the fixed cost."""
    marginal = terms(data, lines[-1])[1] if growth.mild else None
    x = data.work / data.work[-1]
    straightened = x**growth.exponent.value
    if growth.log_growth is not None:
        straightened = np.exp(growth.log_growth * (data.work - data.work[-1]))
    x = np.maximum(straightened, 1e-40 * x)  # keeps the smallest sizes apart
    lines = fit_lines(data, x, split(x, data.costs, data.sigma).spans)
    fixed, too_large = _fixed(data, lines[0])
    note = "holds only near the largest size" if marginal else "is not constant"
    fit = Fit(
        "nonlinear",
        fixed.estimate,
        marginal.estimate if marginal else None,
        _break_even(fixed, marginal) if marginal else None,
        exponent=growth.exponent,
        caveat=f"The marginal cost {note}. {too_large or ''}".strip(),
        knots=knots_on_points(data, lines, x, by_law=True),
        log_growth=growth.log_growth,
    )
    return Solution(fit, fixed, marginal)


def _break_even(fixed: FittedTerm, marginal: FittedTerm) -> Estimate | None:
    found = None if marginal.estimate.low == 0 else ratio(fixed.estimate, marginal.estimate)
    return found and replace(found, low=found.low and max(0.0, found.low))


def _fixed(data: FitInput, line: Line) -> tuple[FittedTerm, str | None]:
    """The fixed cost, and what to do if the sizes start too high to show it."""
    term, time = terms(data, line)[0], abs(float(data.costs[0]))
    estimate, smallest = term.estimate, data.sizes[0]
    if line.span.stop == 1 and estimate.high is not None:  # its slope was only borrowed
        borrowed = time - estimate.value
        low = max(0.0, (estimate.low or 0.0) - borrowed)
        estimate = replace(estimate, low=low, high=estimate.high + borrowed)
    if _pinned(estimate, time):
        return replace(term, estimate=estimate), None
    if estimate.high is not None:
        estimate = replace(estimate, low=0.0, high=estimate.high + TOLERANCE * time)
    smaller = {_tidy(smallest / step, data.sizes) for step in (16, 256, 4096)}
    add = ", ".join(format_size(size) for size in sorted(smaller) if size < smallest)
    problem = (
        f"The fixed cost is uncertain, since the work hides it even at {format_size(smallest)}."
    )
    return replace(term, estimate=estimate), problem + f" Add smaller sizes: {add}." * bool(add)


def _marginal(data: FitInput, line: Line) -> tuple[FittedTerm, str | None]:
    """The marginal cost, and what to do if the sizes end too low to show it."""
    term, largest = terms(data, line)[1], data.sizes[-1]
    if _pinned(term.estimate, abs(float(data.costs[-1] / data.work[-1]))):
        return term, None
    at, *add = (format_size(step * largest) for step in (1, 16, 256))
    problem = f"The marginal cost is uncertain, since the fixed cost hides it even at {at}."
    return term, f"{problem} Add larger sizes: {', '.join(add)}."


def _pinned(estimate: Estimate, whole: float) -> bool:
    if estimate.value >= MINOR_SHARE * whole:
        return True
    width = half_width(estimate)
    return width is not None and width + UNSEEN_BEND * whole < WIDE * estimate.value


def _tidy(size: float, like: list[Number]) -> Number:
    """A size to suggest: whole if the measured ones are."""
    if all(float(other).is_integer() for other in like):
        return max(1, round(size))
    return float(f"{size:.2g}")


def knots_on_line(data: FitInput, line: Line) -> tuple[Knot, ...]:
    """Each interval is for one size's time, so it includes the scatter about the line."""
    x = data.work
    fitted = line.intercept + line.slope * x
    # Each knot leans towards its measurement by the share of the residuals that is not noise.
    residuals = data.costs - fitted
    seen, noise = (float(np.mean((r / data.sigma) ** 2)) for r in (residuals, data.error))
    lean = 1 - noise / seen if seen > noise else 0.0
    best = np.maximum(fitted + residuals * max(lean, 0 if data.repeated else LEAST_LEAN), 0)
    count = min(MOST_EXACT, max(FEWEST_EXACT, MOST_EXACT * MOST_KNOTS // len(x)))
    picked = np.unique(np.linspace(0, len(x) - 1, count).round().astype(int))
    gradients = line.gradients @ np.array([np.ones(len(picked)), x[picked]])
    exact = half_widths(data, line, gradients)
    at = _knotted(data, [line])
    widths: list[float] | list[None] = [None] * len(at)
    if exact is not None:
        scatter = (line.scatter or 0) * fitted[at]
        widths = np.hypot(np.interp(x[at], x[picked], exact), scatter).tolist()
    columns = at.tolist(), x[at].tolist(), best[at].tolist(), widths, fitted[at].tolist()
    return tuple(
        Knot(data.sizes[place], work, cost(time, width), model)
        for place, work, time, width, model in zip(*columns, strict=True)
    )


def _knotted(data: FitInput, lines: list[Line]) -> Indices:
    """The points that become knots: all, or in a very dense sweep some, with each regime's ends."""
    ends = [end for line in lines for end in (line.span.start, line.span.stop - 1)]
    return np.union1d(spread_over(data.work, MOST_KNOTS), np.array(ends, dtype=np.intp))


def knots_on_points(
    data: FitInput, lines: list[Line], x: Floats, *, by_law: bool = False
) -> tuple[Knot, ...]:
    """Where no one line holds, the nearest measurements predict better than any regime's line.

    A point's bend is its distance from a chord across two gaps. The curve may be as far from the
    chord across one, since a step between two sizes gives both the same.
    """
    inner = data.bends if by_law else data.chord_bends
    bends = np.pad(inner, 1, mode="edge") if len(inner) else np.zeros(2)
    fitted = np.concatenate([k.intercept + k.slope * x[k.span] for k in lines] or [data.costs])
    scatter, at = data.scatter_width, _knotted(data, lines)
    columns = (each.tolist() for each in (at, data.work[at], fitted[at], bends[at]))
    return tuple(
        Knot(data.sizes[place], work, _bounded(data.estimates[place], scatter), model, bend)
        for place, work, model, bend in zip(*columns, strict=True)
    )


def _bounded(seconds: Estimate, scatter: float | None) -> Estimate:
    value = max(0.0, seconds.value)
    if seconds.low is None or seconds.high is None:
        return cost(value, scatter and scatter * value)
    return Estimate(value, max(0.0, seconds.low), max(0.0, seconds.high))
