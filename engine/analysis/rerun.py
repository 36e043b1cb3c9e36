"""Widens intervals by how far a rerun may differ: in the machine's speed, or in its page faults."""

import math
from dataclasses import replace

from ..session.spec import Number
from ..stats.estimate import Estimate
from ..units import format_size
from .part_costs import LineCost, Terms
from .series import Fit, Point, Series
from .tally import SeriesTally

MUCH_PAGING = 0.2  # of a call, from which the fit says why its intervals are wide


class Allowance:
    """A ratio for each size and for each term. A part of a call gets that of the whole."""

    def __init__(self, series: Series, tally: SeriesTally) -> None:
        found = tally.estimated() if tally.design == "turns" else None
        self._wander = found.times.wander if found else 0.0
        paging = {size: tally.points[size].unsettled for size in found.places} if found else {}
        self._paging = {p.size: _share(paging.get(p.size, 0.0), p.cost) for p in series.points}
        self._fixed = self._marginal = 0.0
        if (fit := series.fit) and fit.knots:
            # The fixed term rests on the least work, and the marginal on the step to the most.
            least, before, last = fit.knots[0], *fit.knots[-2:]
            step = max(last.work - before.work, last.work / 2)
            self._fixed = _share(paging.get(least.size, 0.0), fit.fixed)
            self._marginal = _share(paging.get(last.size, 0.0) / step, fit.marginal)

    def __bool__(self) -> bool:
        return bool(self._wander or any(self._paging.values()))

    def at(self, size: Number | None, cost: Estimate) -> Estimate:
        return self._widened(cost, self._paging.get(size, 0.0))

    def on_terms(self, terms: Terms) -> Terms:
        fixed, marginal, exponent = terms
        return Terms(
            fixed and self._widened(fixed, self._fixed),
            marginal and self._widened(marginal, self._marginal),
            exponent,
        )

    def remark(self, size: Number | None) -> str | None:
        if size is None or self._paging.get(size, 0.0) <= MUCH_PAGING:
            return None
        return f"Page faults come and go at {format_size(size)}, so a rerun may differ."

    def _widened(self, estimate: Estimate, paging: float) -> Estimate:
        value, low, high = estimate.value, estimate.low, estimate.high
        if low is None or high is None:
            return estimate
        ratio = max(math.exp(self._wander), 1 + paging)
        down, up = max(value - low, value - value / ratio), max(high - value, value * (ratio - 1))
        # A cost that was surely above zero is so at any speed.
        return Estimate(value, max(value - down, low / ratio), value + up)


def _share(seconds: float, whole: Estimate | None) -> float:
    return seconds / whole.value if whole and whole.value > 0 else 0.0


def for_a_rerun(series: Series, tally: SeriesTally) -> Series:
    """The series as it was stays in `at_one_speed`. Its breakdown has the allowance already."""
    if not (allowance := Allowance(series, tally)):
        return series

    def of_point(point: Point) -> Point:
        cost, queued = (c and allowance.at(point.size, c) for c in (point.cost, point.back_to_back))
        return replace(point, cost=cost, back_to_back=queued)

    def of_line(line: LineCost) -> LineCost:
        fixed, marginal, _ = allowance.on_terms(Terms(line.fixed, line.marginal))
        return replace(line, fixed=fixed, marginal=marginal)

    def of_fit(fit: Fit) -> Fit:
        fixed, marginal, _ = allowance.on_terms(Terms(fit.fixed, fit.marginal))
        knots = tuple(replace(knot, cost=allowance.at(knot.size, knot.cost)) for knot in fit.knots)
        caveat = " ".join(filter(None, [fit.caveat, allowance.remark(knots[-1].size)])) or None
        return replace(fit, fixed=fixed, marginal=marginal, knots=knots, caveat=caveat)

    lines = series.lines
    return replace(
        series,
        points=tuple(map(of_point, series.points)),
        fit=of_fit(series.fit) if series.fit and series.fit.knots else series.fit,
        lines=lines and replace(lines, lines=tuple(map(of_line, lines.lines))),
        at_one_speed=series,
    )
