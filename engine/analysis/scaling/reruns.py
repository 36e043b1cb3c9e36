"""Widens a series' intervals to the speeds that the machine had during the run."""

import math
from dataclasses import replace

from ...stats.estimate import Estimate
from ..line_costs import LineCost
from ..series import Fit, Point, Series


def across_speeds(series: Series, below: float, above: float) -> Series:
    """`below` and `above` are logarithms. The series as it was stays in `at_one_speed`."""
    if not (below or above):
        return series

    def widen(estimate: Estimate) -> Estimate:
        value, low, high = estimate.value, estimate.low, estimate.high
        if low is None or high is None:
            return estimate
        down = math.hypot(value - low, value * -math.expm1(-below))
        up = math.hypot(high - value, value * math.expm1(above))
        # A cost that was surely above zero is so at any speed.
        return Estimate(value, max(value - down, low * math.exp(-below)), value + up)

    def widen_point(point: Point) -> Point:
        cost, queued = point.cost, point.back_to_back
        return replace(point, cost=cost and widen(cost), back_to_back=queued and widen(queued))

    def widen_line(line: LineCost) -> LineCost:
        fixed, marginal = line.fixed, line.marginal
        return replace(line, fixed=fixed and widen(fixed), marginal=marginal and widen(marginal))

    def widen_fit(fit: Fit) -> Fit:
        return replace(
            fit,
            fixed=fit.fixed and widen(fit.fixed),
            marginal=fit.marginal and widen(fit.marginal),
            knots=tuple(replace(knot, cost=widen(knot.cost)) for knot in fit.knots),
        )

    return replace(
        series,
        points=tuple(map(widen_point, series.points)),
        fit=series.fit and widen_fit(series.fit),
        lines=series.lines
        and replace(series.lines, lines=tuple(map(widen_line, series.lines.lines))),
        at_one_speed=series,
    )
