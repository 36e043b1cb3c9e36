"""Whether a series needs another pair of processes."""

from ...analysis.compare import Change, Pair
from ...analysis.compare.gate import surely_changed
from ...analysis.compare.paired import LEAST_PAIRS
from ...stats.estimate import half_width

# The verdicts are looked at after every pair, and each look is a chance to stop on luck. So a
# change must also outlast one more pair, and its whole interval must be beyond the threshold.
TO_CONFIRM = LEAST_PAIRS + 1
# A ratio, and seconds. Where threads settle can change a call of a millisecond several times over.
OVERWHELMING, LEAST_OVERWHELMING = 1.5, 0.01
TO_GIVE_UP = 5  # with fewer, Student's t alone leaves most verdicts unclear


def settled(pair: Pair, threshold: float, precision: float | None) -> bool:
    terms = [term for term in (pair.fixed, pair.marginal) if term.difference]
    changes = [*terms, *pair.times.values()]
    changed = any(each.verdict in ("slower", "faster") for each in changes)
    if not changes or (pair.process_pairs or 0) < (TO_CONFIRM if changed else LEAST_PAIRS):
        return False
    widths = (half_width(each.ratio) or 0.0 for each in terms or changes if each.ratio)
    if precision is not None and max(widths, default=0.0) > precision:
        return False
    if any(one.kind == "recurring" for one in pair.regressions):
        return True  # it blurs the terms, and is the answer
    explained = {term.verdict for term in terms} - {"same"}
    sizes = [] if explained else pair.times.values()
    return all(_clear(each, threshold) for each in (*terms, *sizes))


def _clear(change: Change, threshold: float) -> bool:
    if change.verdict in ("slower", "faster") and change.ratio:
        return surely_changed(change, threshold, share=1.0)
    return change.verdict != "unclear"


def overwhelming(pair: Pair) -> bool:
    """Whether it has changed at every size by more than one process differs from the next."""

    changes = pair.times.values()
    ratios = [
        one.ratio.value
        for one in changes
        if one.ratio and one.difference and abs(one.difference.value) > LEAST_OVERWHELMING
    ]
    if not ratios or len(ratios) < len(changes):
        return False
    sure = sum(one.verdict in ("slower", "faster") for one in changes)
    return 2 * sure > len(changes) and (
        min(ratios) > OVERWHELMING or max(ratios) < 1 / OVERWHELMING
    )
