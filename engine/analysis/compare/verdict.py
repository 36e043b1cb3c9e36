"""Whether one quantity changed by more than a rerun would change it."""

import math
from dataclasses import replace

from ...stats.estimate import Estimate, ratio, weighted_sum
from ..series import Spread
from .quantities import ComparedCost
from .results import Change, Verdict


def judge(a: ComparedCost, b: ComparedCost, threshold: float) -> Change:
    negligible = threshold * min(a.whole, b.whole)
    typical = weigh(a.typical_on_rerun(), b.typical_on_rerun(), threshold, negligible)
    first, second = (one.point.spread if one.point else None for one in (a, b))
    recurring = any(one.point and one.point.recurring for one in (a, b))  # no fast sample has it
    if typical.verdict == "unclear" and typical.difference and first and second and not recurring:
        fastest = weigh(a.fastest_on_rerun(), b.fastest_on_rerun(), threshold, negligible)
        settled = fastest.verdict == "same" or _borne_out(fastest, first, second, threshold)
        if settled and _disturbed_alike(first, second, threshold):
            return replace(fastest, a=a.fastest, b=b.fastest, by_fastest=True)
    return replace(typical, a=a.typical, b=b.typical)


def weigh(a: Estimate | None, b: Estimate | None, threshold: float, negligible: float) -> Change:
    """The verdict follows the estimate, if its interval overshoots by at most one threshold.

    So "slower" rules out no change at all, and "same" rules out twice the threshold. A term that
    is surely under `negligible` in both is the same, whatever its ratio.
    """
    if a is None or b is None:
        return Change("unclear", a, b)
    difference = weighted_sum([(1, b), (-1, a)])
    verdict: Verdict = "unclear"
    if difference.low is not None and difference.high is not None:
        if max(_reach(a), _reach(b)) < negligible:
            verdict = "same"
        elif abs(difference.value) > threshold * min(abs(a.value), abs(b.value)):
            if (difference.low > 0 or difference.high < 0) and not _may_be_one(ratio(b, a)):
                verdict = "slower" if difference.value > 0 else "faster"
        elif _reach(difference) <= 2 * threshold * abs(a.value):
            verdict = "same"
    return Change(verdict, a, b, ratio(b, a), difference)


def verdict_of(difference: Estimate, matters: float) -> Verdict:
    """By the same rule, where the difference itself was measured. `matters` is the threshold."""
    if abs(difference.value) <= matters:
        return "same" if _reach(difference) <= 2 * matters else "unclear"
    if (difference.low or 0.0) > 0:
        return "slower"
    return "faster" if (difference.high or 0.0) < 0 else "unclear"


def _may_be_one(quotient: Estimate | None) -> bool:
    if quotient is None or quotient.low is None or quotient.high is None:
        return False
    return quotient.low <= 1 <= quotient.high


def _reach(estimate: Estimate) -> float:
    """How far from zero it may be."""
    if estimate.low is None or estimate.high is None:
        return math.inf
    return max(abs(estimate.low), abs(estimate.high))


def _borne_out(change: Change, a: Spread, b: Spread, threshold: float) -> bool:
    """One lucky sample must not make a verdict: the slow samples have to have moved as well."""
    quotient = change.ratio
    if change.verdict == "unclear" or not quotient or quotient.low is None or quotient.high is None:
        return False
    if change.verdict == "slower":
        return quotient.low > 1 + threshold and b.p95 - a.p95 > max(b.min - a.min, 0) / 2
    return quotient.high < 1 / (1 + threshold) and a.p95 - b.p95 > max(a.min - b.min, 0) / 2


def _disturbed_alike(a: Spread, b: Spread, threshold: float) -> bool:
    """Whether each was often as far above its fastest sample as the other typically is.

    If not, the code may have gained stalls, or one session may never have run undisturbed.
    """
    return all(
        one.median * other.min <= (1 + threshold) * other.p95 * one.min
        for one, other in ((a, b), (b, a))
    )
