"""The changes in one series, from the turns that its two sides took.

The usual fit says which weighted sum of the sizes' times each term is. The same weights then serve
both sides, so two fits that happen to choose different regimes cannot look like a change.
"""

import math
from dataclasses import dataclass, replace

from ...session.spec import Number
from ...stats.estimate import Estimate, half_width, weighted_sum
from ..scaling.fit_input import gather
from ..scaling.lines import FittedTerm
from ..scaling.model import MINOR_SHARE, solve
from ..scaling.replicates import Z95, t95
from ..series import Point, Series
from .quantities import RERUN_SHARE
from .recurring import recurring_part
from .results import Change
from .turns import ByPair, Ratios, SeriesTurns, at_one_speed, ratios, trimmed_mean
from .verdict import verdict_of

LEAST_PAIRS = 3  # of processes; fewer cannot show how much one pair differs from the next
AGREE = 1.3  # 95% half-widths, which makes about 99%
UNCLEAR = Change("unclear", None, None)


@dataclass(frozen=True)
class PairedChanges:
    fixed: Change
    marginal: Change
    times: dict[Number | None, Change]
    pairs: int  # of processes


@dataclass(frozen=True)
class _Size:
    point: Point  # A's
    usual: Ratios
    recurring: tuple[Estimate, Estimate]  # per call, in A and in B


def paired_changes(
    a: Series, b: Series, turns: tuple[SeriesTurns, SeriesTurns], threshold: float
) -> PairedChanges:
    sizes, others = dict[Number | None, _Size](), {point.size: point for point in b.points}
    for mine in a.points:
        theirs = others.get(mine.size)
        if theirs and all(one.cost and not one.error for one in (mine, theirs)):
            first, second = (side[mine.size] for side in turns)
            parts = (
                recurring_part(a, mine, theirs, first.longest_run),
                recurring_part(b, theirs, mine, second.longest_run),
            )
            quiet = bool(mine.recurring or theirs.recurring)
            if usual := ratios(first, second, quiet):
                sizes[mine.size] = _Size(mine, usual, parts)
    levelled = zip(sizes.items(), at_one_speed([one.usual for one in sizes.values()]), strict=True)
    sizes = {size: replace(one, usual=usual) for (size, one), usual in levelled}
    times = {size: _change([(1.0, one)], threshold) for size, one in sizes.items()}
    pairs = max((len(one.usual.typical) for one in sizes.values()), default=0)
    data = gather(_between(sizes[size].point, change) for size, change in times.items())
    if data is None:
        return PairedChanges(UNCLEAR, UNCLEAR, times, pairs)

    def term(fitted: FittedTerm | None, whole: float) -> Change:
        if fitted is None:
            return UNCLEAR
        weights = zip(fitted.gradient.tolist(), data.sizes, strict=True)
        parts = [(weight, sizes[size]) for weight, size in weights if weight]
        return _change(parts, threshold, MINOR_SHARE * float(whole))

    solution = solve(data)
    fixed = term(solution.fixed, data.costs[0])
    marginal = term(solution.marginal, data.costs[-1] / data.work[-1])
    return PairedChanges(fixed, marginal, times, pairs)


def _between(point: Point, change: Change) -> Point:
    """Halfway from A to B, so that a bend in either shows."""
    assert change.a and change.b and change.ratio
    value = math.sqrt(change.a.value * change.b.value)
    margin = value * min((half_width(change.ratio) or 0.0) / change.ratio.value / 2, 0.5)
    return replace(point, cost=Estimate(value, value - margin, value + margin))


def _change(parts: list[tuple[float, _Size]], threshold: float, least: float = 0.0) -> Change:
    """Of a weighted sum of the sizes' times. One under `least` is judged as if it were that large,
    since it is then the small difference of larger numbers."""
    scaled = [(weight * one.usual.level, one.usual) for weight, one in parts]
    typical = _difference([(part, one.typical) for part, one in scaled])
    fastest = _difference([(part, one.fastest) for part, one in scaled])
    if typical is None or fastest is None:
        return UNCLEAR
    unsure = _error_of_levels(scaled, typical.value, least)
    before = sum(weight * (one.usual.level + one.recurring[0].value) for weight, one in parts)
    recurring = [
        (sign * weight, part)
        for weight, one in parts
        for sign, part in zip((-1, 1), one.recurring, strict=True)
    ]
    by_typical, by_fastest = (
        _judged(before, weighted_sum([(1.0, usual), (1.0, unsure), *recurring]), threshold, least)
        for usual in (typical, fastest)
    )
    # The fastest calls are the sharper measure, but blind to a change in only some of the calls.
    width = half_width(typical) or 0.0
    if (half_width(fastest) or 0.0) < width and abs(fastest.value - typical.value) < AGREE * width:
        return replace(by_fastest, by_fastest=by_fastest.verdict != by_typical.verdict)
    return by_typical


def _error_of_levels(parts: list[tuple[float, Ratios]], change: float, least: float) -> Estimate:
    """Each size's ratio is scaled by A's time there, which is itself unsure. That cancels if all
    sizes change alike. If they do not, a large change in one term leaks into the other."""
    overall = change / max(sum(part for part, _ in parts), least)
    errors = (
        part * one.level_error * (trimmed_mean([by for by, _ in one.typical.values()])[0] - overall)
        for part, one in parts
    )
    width = Z95 * math.hypot(*errors)
    return Estimate(0.0, -width, width)


def _judged(before: float, difference: Estimate, threshold: float, least: float) -> Change:
    quotient, after = None, before + difference.value
    if before > (half_width(difference) or 0.0) / 2 or not least:
        quotient = weighted_sum([(1 / before, difference), (1.0, Estimate(1.0, 1.0, 1.0))])
        quotient = replace(quotient, low=quotient.low and max(quotient.low, 0.0))
    verdict = verdict_of(difference, threshold * max(min(before, after), least))
    first, second = (Estimate(max(value, 0.0)) for value in (before, after))
    return Change(verdict, first, second, quotient, difference)


def _difference(parts: list[tuple[float, ByPair]]) -> Estimate | None:
    """Each part is given by its time in A."""
    pairs = sorted(set.intersection(*(set(one) for _, one in parts))) if parts else []
    if not pairs:
        return None
    values = [sum(part * one[pair][0] for part, one in parts) for pair in pairs]
    centre, error, freedom = trimmed_mean(values)
    # A few pairs may agree by luck, but no better than their own rounds allow.
    within = [math.hypot(*(part * one[pair][1] for part, one in parts)) for pair in pairs]
    width = Z95 * trimmed_mean(within)[0] / math.sqrt(len(pairs))
    if len(pairs) >= LEAST_PAIRS:
        width = max(width, float(t95(freedom)) * error)
    else:
        layouts = RERUN_SHARE * math.sqrt(2) * math.hypot(*(part for part, _ in parts))
        width = math.hypot(width, layouts, Z95 * error)
    return Estimate(centre, centre - width, centre + width)
