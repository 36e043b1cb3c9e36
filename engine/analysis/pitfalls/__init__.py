"""Findings that a plain time would hide: the call does not do what its author means to time."""

from collections.abc import Iterator

from ..device.findings import Histories
from ..finding import Finding
from ..series import Series
from ..sizing.findings import above_peak
from .growing import growing_state
from .recurring import recurring_cost
from .unfinished import unfinished_work
from .vanished import vanished_work


def pitfall_findings(index: int, series: Series, histories: Histories) -> Iterator[Finding]:
    said = {
        "unfinished-work": unfinished_work(series, histories),
        "vanished-work": vanished_work(series, histories) or above_peak(series),
        "growing-state": growing_state(series),
        "recurring-cost": recurring_cost(series),
    }
    for code, found in said.items():
        if found:
            yield Finding(code, series.case, found[0], found[1], index, found[2])
