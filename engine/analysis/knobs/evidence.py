"""Whether a relative difference is beyond noise, when it is one of many that were looked at."""

import math
from statistics import NormalDist

from ..estimate import Estimate

FALSE_ALARMS = 0.05  # the chance of any false alarm among all the differences looked at


def as_change(ratio: Estimate | None) -> Estimate | None:
    """A ratio as a relative difference: 1.2 becomes 0.2."""
    if ratio is None:
        return None
    if ratio.low is None or ratio.high is None:
        return Estimate(ratio.value - 1)
    return Estimate(ratio.value - 1, ratio.low - 1, ratio.high - 1)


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
