"""A number with its uncertainty, and arithmetic on independent ones.

Intervals are combined side by side, so lopsided ones stay lopsided (the "method of variance
estimates recovery"). A result has bounds only if every operand has them.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Estimate:
    """A value and its 95% interval. The bounds are None where the data cannot give them."""

    value: float
    low: float | None = None
    high: float | None = None


def half_width(estimate: Estimate) -> float | None:
    if estimate.low is None or estimate.high is None:
        return None
    return (estimate.high - estimate.low) / 2


def weighted_sum(terms: Iterable[tuple[float, Estimate]]) -> Estimate:
    """The sum of weight × estimate. Weights, and so the result, may be negative."""
    value = below = above = 0.0
    bounded = True
    for weight, term in terms:
        value += weight * term.value
        if term.low is None or term.high is None:
            bounded = bounded and weight == 0
            continue
        down, up = term.value - term.low, term.high - term.value
        if weight < 0:
            down, up = up, down
        below, above = math.hypot(below, weight * down), math.hypot(above, weight * up)
    return Estimate(value, value - below, value + above) if bounded else Estimate(value)


def ratio(a: Estimate, b: Estimate) -> Estimate | None:
    """a ÷ b. None unless b is positive, and without bounds if b may be zero."""
    if not b.value > 0:
        return None
    value = a.value / b.value
    if a.low is None or a.high is None or b.low is None or b.high is None:
        return Estimate(value)
    # Relative to b, so that squares of very small or very large times stay in range.
    b_down, b_up = 1 - b.low / b.value, b.high / b.value - 1
    a_down, a_up = (a.value - a.low) / b.value, (a.high - a.value) / b.value
    if b_down >= 1:
        return Estimate(value)
    low = _lowest_ratio(value, a_down, b_down, b_up)
    high = -_lowest_ratio(-value, a_up, b_down, b_up)
    return Estimate(value, min(low, value), max(high, value))


def _lowest_ratio(a: float, a_down: float, b_down: float, b_up: float) -> float:
    """The r at which the interval of a − r × b, with b = 1, just reaches down to zero."""
    b_error = b_up if a > a_down else b_down
    root = math.sqrt(max(0.0, (a * b_error) ** 2 + a_down**2 * (1 - b_error**2)))
    if a > a_down:
        return (a - a_down) * (a + a_down) / (a + root)
    return (a - root) / (1 - b_error**2)


def product(estimates: Iterable[Estimate]) -> Estimate:
    """The product of positive estimates."""
    factors = list(estimates)
    value = math.prod(factor.value for factor in factors)
    below = above = 0.0
    for factor in factors:
        if factor.low is None or factor.high is None or factor.value <= 0:
            return Estimate(value)
        down = math.log(factor.value / factor.low) if factor.low > 0 else math.inf
        below = math.hypot(below, down)
        above = math.hypot(above, math.log(factor.high / factor.value))
    return Estimate(value, value * math.exp(-below), value * math.exp(above))
