"""Findings about how a series scales."""

from ...session.spec import Number
from ..finding import Finding
from ..series import Series
from .answers import dominated_until
from .tally import Tallies


def scaling_findings(
    tallies: Tallies, index: int, series: Series, at: Number | None, before: frozenset[str]
) -> list[Finding]:
    until = dominated_until(series)
    size = at or max((p.size for p in series.points if p.size and p.seconds), default=None)
    if until is None or size is None or size > until.value:
        return []
    message = f"Fixed cost dominates up to {series.axis} = {until.value:,.0f}."
    step = "Do more work in each call."
    return [Finding("fixed-cost-dominates", series.case, message, step, index, size)]
