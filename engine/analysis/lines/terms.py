"""A part's time at a size is its share of the timed call. From those come its own terms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...session.spec import Number
from ...stats.estimate import Estimate, half_width, weighted_sum
from ...stats.jackknife import mean_of
from ..part_costs import Terms
from ..scaling.model import fit_points, fit_straight
from ..series import Point, Series

HICCUP = 0.05  # of a call: a look this far from the others may have been disturbed
MINOR = 0.02  # a part under this share at every size gets one straight line, with no search
NEARLY_ALL = 0.8
UNSEEN = 1e-4  # of a call: what a part that was not seen at a size is taken to be below


def value_of(estimate: Estimate | None) -> float:
    return max(estimate.value, 1e-30) if estimate else 1e-30


def share_of(looks: list[float]) -> Estimate:
    if not any(looks):
        return Estimate(0.0, 0.0, 0.0)
    found = mean_of(looks, HICCUP)
    return replace(found, high=found.high and min(1.0, found.high))


def usual_cost(point: Point) -> Estimate:
    """Inspected calls are usual ones, so their shares are of the time without recurring costs."""
    assert point.cost
    if not point.recurring:
        return point.cost
    value = max(0.0, point.cost.value - sum(each.per_call.value for each in point.recurring))
    half = value / value_of(point.cost) * (half_width(point.cost) or 0.0)
    return Estimate(value, value - half, value + half)


def cost_of(point: Point, share: Estimate) -> Estimate:
    usual = usual_cost(point)
    value = share.value * usual.value
    if (own := half_width(share)) is None or (whole := half_width(usual)) is None:
        return Estimate(value)
    half = ((own * usual.value) ** 2 + (share.value * whole) ** 2) ** 0.5
    return Estimate(value, max(0.0, value - half), value + half)


class PartTerms:
    """`points` are those of the series that were inspected."""

    def __init__(self, series: Series, points: Sequence[Point]) -> None:
        self._points, fit = points, series.fit
        self._alone = len(series.points) == 1 and not fit
        self._last_regime = fit.regimes[-1] if fit and fit.shape == "piecewise" else None
        # A series with one point has no marginal cost, and all of its time counts as fixed.
        self.whole = Terms(fit.fixed, fit.marginal) if fit else Terms()
        self.whole = Terms(series.points[0].cost) if self._alone else self.whole

    def fit(self, sizes: Mapping[Number | None, Estimate], adds_up: bool = True) -> Terms:
        """Terms that must add up to the series' own exist only where those do."""
        if self._alone:
            return Terms(next(iter(sizes.values())))
        if len(sizes) == 1:
            return Terms(self._fixed_from_one_size(next(iter(sizes.values()))))
        points = [
            Point(p.size, p.work, cost=_at_least(sizes[p.size], UNSEEN * value_of(p.cost)))
            for p in self._points
        ]
        minor = all(sizes[p.size].value < MINOR * value_of(p.cost) for p in self._points)
        fit = fit_straight(points) if minor else fit_points(points)
        if fit is None:
            return Terms()
        straight = fit if fit.fixed and fit.marginal else fit_straight(points) or fit
        last = fit_straight(points[-2:]) if fit.exponent else straight
        fixed, marginal = fit.fixed or straight.fixed, fit.marginal or (last or straight).marginal
        marginal = self._marginal_in_last_regime(points, fixed) or marginal
        # A layer may be linear, though attention beside it makes the whole call grow faster.
        linear = not adds_up and fit.shape == "linear"
        marginal = marginal if self.whole.marginal or linear else None
        return Terms(self.whole.fixed and fixed, marginal, fit.exponent)

    def _marginal_in_last_regime(
        self, points: Sequence[Point], fixed: Estimate | None
    ) -> Estimate | None:
        """A part's wider intervals can hide a step that its series has, and takes its term from."""
        if (regime := self._last_regime) is None:
            return None
        inside = [p for p in points if p.size is not None and p.size >= regime.first]
        if len(inside) > 1:
            return fit.marginal if (fit := fit_straight(inside)) else None
        if regime.first != regime.last or not inside or fixed is None:
            return None
        cost, work = inside[0].cost, inside[0].work
        if cost is None or not work or cost.value < fixed.value:
            return None
        return weighted_sum([(1 / work, cost), (-1 / work, fixed)])

    def _fixed_from_one_size(self, cost: Estimate) -> Estimate | None:
        """Where there was time for one size only, and nearly all of its call is fixed cost."""
        fixed, whole = self.whole.fixed, value_of(self._points[0].cost)
        if fixed is None or fixed.value < NEARLY_ALL * whole:
            return None
        rest, value = abs(whole - fixed.value), cost.value * fixed.value / whole
        return Estimate(value, max(0.0, value - rest), value + rest)


def _at_least(cost: Estimate, floor: float) -> Estimate:
    """A fit weighs by relative error, so a part that is all but absent must not look precise."""
    if cost.low is None or cost.high is None:
        return replace(cost, value=max(cost.value, floor / 100))
    value = max(cost.value, floor / 100)
    return Estimate(value, min(cost.low, value - floor), max(cost.high, value + floor))
