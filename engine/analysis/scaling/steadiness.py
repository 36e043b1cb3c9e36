"""Whether the machine, and not the code, limits what can be said."""

import math

import numpy as np

from .arrays import median
from .panel import Panel

LEAST_ROUNDS = 8  # fewer cannot tell a trend from chance
NOISY = 0.1  # from round to round; ±5% then takes 16 rounds a size, and far more for a term
DISTURBED_SHARE = 0.1  # of rounds
DRIFT = 0.05  # between the first and last third of a run: as much as the default precision
SURE = 4.0  # standard errors; the question is asked again as every run goes on
LAXER = 0.7  # of a threshold, for a finding that already stands

QUIETER = "Use a quieter node or pinned cores, or allow a longer --max-time."


def trend(panel: Panel, sure: float = SURE) -> float:
    """The log of the last third's slowness over the first's, or 0 if it is not a steady change."""
    slowness = panel.slowness
    if len(slowness) < LEAST_ROUNDS:
        return 0.0
    third = round(len(slowness) / 3)
    parts = slowness[:third], slowness[third:-third], slowness[-third:]
    first, middle, last = map(median, parts)
    # Steps between neighbouring rounds show the noise without the trend.
    error = 1.4826 * median(np.abs(np.diff(slowness))) * math.sqrt(math.pi / 2 / third)
    steady = min(first, last) - 2 * error <= middle <= max(first, last) + 2 * error
    return last - first if steady and abs(last - first) > sure * error else 0.0


def machine_finding(panel: Panel, before: frozenset[str]) -> tuple[str, str, str] | None:
    """The code, evidence and next step of `drift` or `noisy`. One of them says enough."""
    lax = LAXER if "drift" in before else 1.0
    change = trend(panel, SURE * lax)
    rounds, slow = len(panel.disturbed), int(panel.disturbed.sum())
    if abs(change) > DRIFT * lax:
        how = (
            f"{math.expm1(change):.0%} slower"
            if change > 0
            else f"{-math.expm1(change):.0%} faster"
        )
        message = f"Calls were {how} at the end of the run than at its start."
        if slow:
            message += " The slow rounds are left out."
        step = "Check for a neighbour, heat, or state that builds up between calls, and run again."
        return "drift", message, step
    if rounds < LEAST_ROUNDS:
        return None
    lax = LAXER if "noisy" in before else 1.0
    if slow >= max(2, DISTURBED_SHARE * lax * rounds):
        factor = math.exp(median(panel.slowness[panel.disturbed]))
        message = (
            f"{slow} of {rounds} rounds ran {factor:.1f}× slower than the rest, as when something "
            "else has the machine. They are left out."
        )
        return "noisy", message, QUIETER
    if panel.jitter is not None and panel.jitter > NOISY * lax:
        return "noisy", f"The same call varies by {panel.jitter:.0%} from round to round.", QUIETER
    return None
