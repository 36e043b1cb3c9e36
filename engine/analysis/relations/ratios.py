"""Expected ratios between cases or variants."""

from collections.abc import Sequence

from ...session.spec import RatioSpec
from ...stats.estimate import Estimate, ratio
from ..series import Series
from .results import Ratio
from .sums import add_at, counted, excludes, leading

# In tolerances. A ratio whose interval reaches further may well be broken, so it is left unclear.
WIDEST_HOLDING = 2


def check_ratio(spec: RatioSpec, series: Sequence[Series]) -> list[Ratio]:
    """The ratio at each size of its first case that has sizes."""
    measured, against = counted(spec.measured, series), counted(spec.against, series)
    lead = leading([*measured, *against])
    axis = None if lead is None else lead.axis
    ratios = []
    for size in [None] if lead is None else [point.size for point in lead.points]:
        above, below = add_at(measured, axis, size).seconds, add_at(against, axis, size).seconds
        found = None if above is None or below is None or below.value <= 0 else ratio(above, below)
        ratios.append(Ratio(spec.name, spec.params, size, spec.ratio, found, _holds(spec, found)))
    return ratios


def _holds(spec: RatioSpec, found: Estimate | None) -> bool | None:
    if found is None or found.low is None or found.high is None:
        return None
    allowed = spec.tolerance * spec.ratio
    if abs(found.value - spec.ratio) > allowed:
        return False if excludes(found, spec.ratio) else None
    reach = max(found.high - spec.ratio, spec.ratio - found.low)
    return True if reach <= WIDEST_HOLDING * allowed else None
