"""Whether one quantity changed by more than a rerun would change it."""

import math

from ..estimate import Estimate, ratio, weighted_sum
from ..series import Point
from .results import Change, Verdict

# An interval from one process cannot see what stays the same for that whole process: its memory
# layout, its core, the clock speed. These two are 95% half-widths, for one process.
RERUN_FLOOR = 0.03  # of the term itself, however steady its samples were
RERUN_PER_SPREAD = 1.0  # of the distance from a point's fastest sample to its median


def allow_for_reruns(
    estimate: Estimate | None, point: Point | None, work: float, processes: int
) -> Estimate | None:
    """Widens a term by how far a rerun may move it.

    `point` is the one that bears most on the term, and `work` is how often it holds the term.
    Code whose samples lie far above their fastest is code that the machine's state moves.
    """
    if estimate is None:
        return None
    spread = point.spread.median - point.spread.min if point and point.spread else 0.0
    margin = math.hypot(RERUN_FLOOR * estimate.value, RERUN_PER_SPREAD * spread / work)
    margin /= math.sqrt(max(processes, 1))
    return weighted_sum([(1, estimate), (1, Estimate(0.0, -margin, margin))])


def judge(a: Estimate | None, b: Estimate | None, threshold: float, negligible: float) -> Change:
    """The verdict follows the estimate, if its interval overshoots by at most one threshold.

    So "slower" rules out no change at all, and "same" rules out twice the threshold. A term that
    is surely under `negligible` in both is the same, whatever its ratio.
    """
    if a is None or b is None:
        return Change("unclear", a, b)
    difference = weighted_sum([(1, b), (-1, a)])
    quotient = ratio(b, a)
    verdict: Verdict = "unclear"
    if difference.low is not None and difference.high is not None:
        practical = threshold * min(abs(a.value), abs(b.value))
        if max(_reach(a), _reach(b)) < negligible:
            verdict = "same"
        elif abs(difference.value) > practical:
            if difference.low > 0 or difference.high < 0:
                verdict = "slower" if difference.value > 0 else "faster"
        elif _reach(difference) <= 2 * threshold * abs(a.value):
            verdict = "same"
    return Change(verdict, a, b, quotient, difference)


def _reach(estimate: Estimate) -> float:
    """How far from zero it may be."""
    if estimate.low is None or estimate.high is None:
        return math.inf
    return max(abs(estimate.low), abs(estimate.high))
