"""Whether a relative difference is beyond noise, when it is one of many that were looked at."""

import math
from statistics import NormalDist

from ...stats.estimate import Estimate, ratio

FALSE_ALARMS = 0.05  # the chance of any false alarm among all the differences looked at
# Below this a gain is not worth a changed setting, however sure it is.
WORTHWHILE_GAIN = 0.01


def as_change(times: Estimate | None) -> Estimate | None:
    """A ratio as a relative difference: 1.2 becomes 0.2."""
    if times is None:
        return None
    if times.low is None or times.high is None:
        return Estimate(times.value - 1)
    return Estimate(times.value - 1, times.low - 1, times.high - 1)


def time_change(seconds: Estimate | None, base: Estimate | None) -> Estimate | None:
    return as_change(ratio(seconds, base)) if seconds and base else None


def is_gain(change: Estimate | None, among: int) -> bool:
    """The fastest of many looks faster than it is, so `among` counts all its rivals."""
    return change is not None and change.value <= -WORTHWHILE_GAIN and beyond_noise(change, among)


def beyond_noise(change: Estimate | None, among: int) -> bool:
    """A 95% interval misses zero once in 20 by chance, so widen it by Bonferroni's rule."""
    if change is None or change.low is None or change.high is None:
        return False
    towards_zero = change.low if change.value > 0 else change.high
    if min(change.value, towards_zero) <= -1:
        return False
    quantile = NormalDist().inv_cdf
    widening = quantile(1 - FALSE_ALARMS / 2 / max(among, 1)) / quantile(1 - FALSE_ALARMS / 2)
    effect = math.log1p(change.value)
    return abs(effect) > widening * abs(effect - math.log1p(towards_zero))
