"""A number with its uncertainty."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. The bounds are None where the data cannot give them."""

    value: float
    low: float | None = None
    high: float | None = None
