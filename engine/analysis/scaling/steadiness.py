"""Whether the machine, and not the code, limits what can be said."""

import math

import numpy as np

from ...units import format_size
from .arrays import SIGMA_PER_MAD, median
from .panel import Panel
from .speeds import Speeds

LEAST_ROUNDS = 8  # fewer cannot tell a trend from chance
NOISY = 0.1  # from round to round; ±5% then takes 16 rounds a size, and far more for a term
NOISY_ALONE = 0.3  # the same for one size among steady ones, which has more chances to pass
WILD, WILD_ROUNDS = 0.7, 3  # rounds a factor of two apart are plain even in a short run
DISTURBED_SHARE = 0.25  # of rounds; fewer are left out at no real cost to the answer
DRIFT = 0.05  # between the first and last third of a run: as much as the default precision
SURE = 4.0  # standard errors; the question is asked again as every run goes on
LAXER = 0.7  # of a threshold, for a finding that already stands

QUIETER = "Use a quieter node or pinned cores, or allow a longer --max-time."


def machine_finding(panel: Panel, before: frozenset[str]) -> tuple[str, str, str] | None:
    """The code, evidence and next step of `drift` or `noisy`. One of them says enough."""
    if message := _drift(panel.speeds, LAXER if "drift" in before else 1.0):
        step = "Check for a neighbour, heat, or state that builds up between calls, and run again."
        return "drift", message, step
    lax = LAXER if "noisy" in before else 1.0
    if message := _two_speeds(panel.speeds, lax):
        return "noisy", message, QUIETER
    counts = panel.replicates.counts
    sure = (counts >= LEAST_ROUNDS) | ((counts >= WILD_ROUNDS) & (panel.jitter > WILD))
    jitter = np.where(sure, panel.jitter, np.nan)
    if np.isnan(jitter).all():
        return None
    if sure.mean() >= 0.5 and (typical := median(jitter[sure])) > NOISY * lax:
        return (
            "noisy",
            f"The same call varies by {math.expm1(typical):.0%} from round to round.",
            QUIETER,
        )
    worst = int(np.nanargmax(jitter))
    if jitter[worst] > NOISY_ALONE * lax:
        size = format_size(list(panel.columns)[worst])
        varies = math.expm1(jitter[worst])
        message = f"At {size} the same call varies by {varies:.0%} from round to round."
        return (
            "noisy",
            message,
            "Use a quieter node, or reuse its buffers: an allocator can do this too.",
        )
    return None


def _drift(speeds: Speeds, lax: float) -> str | None:
    slowness, third = speeds.slowness, round(len(speeds.slowness) / 3)
    if len(slowness) < LEAST_ROUNDS:
        return None
    if np.count_nonzero(np.diff(speeds.disturbed | speeds.brief)) > 1:
        return None  # speed that comes and goes is no trend
    first, middle, last = map(median, (slowness[:third], slowness[third:-third], slowness[-third:]))
    # Steps between neighbouring rounds show the noise without the trend.
    error = SIGMA_PER_MAD * median(np.abs(np.diff(slowness))) * math.sqrt(math.pi / 2 / third)
    steady = min(first, last) - 2 * error <= middle <= max(first, last) + 2 * error
    if not steady or abs(last - first) <= lax * max(SURE * error, DRIFT):
        return None
    change = math.expm1(last - first)
    how = f"{change:.0%} more" if change > 0 else f"{-change:.0%} less"
    message = f"Calls took {how} time at the end of the run than at its start."
    return message + " The slow rounds are left out." * bool(speeds.disturbed.any())


def _two_speeds(speeds: Speeds, lax: float) -> str | None:
    rounds, slow, brief = len(speeds.brief), int(speeds.disturbed.sum()), int(speeds.brief.sum())
    if slow >= max(2, DISTURBED_SHARE * lax * rounds):
        factor = math.exp(median(speeds.slowness[speeds.disturbed]))
        return (
            f"{slow} of {rounds} rounds ran {factor:.1f}× slower than the rest, as when something "
            "else has the machine. They are left out."
        )
    if brief:
        factor = math.exp(-median(speeds.slowness[speeds.brief]))
        return (
            f"{brief} of {rounds} rounds ran {factor:.1f}× faster than the rest, so something else "
            "may have had the machine for most of the run. The intervals cover both speeds."
        )
    return None
