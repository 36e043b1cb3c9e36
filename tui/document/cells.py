"""The cells of tables: plain text, or a figure that keeps the value behind its text.

Whatever sorts, ranks or colours a cell reads its value. Nothing reads the text back.
"""

import math
from dataclasses import dataclass, replace

from ...engine.session.spec import Value
from ...engine.stats.estimate import Estimate
from ...engine.units import TIME, Quantity, format_bytes, format_number, format_size
from .. import text

Amount = Estimate | float | None


@dataclass(frozen=True)
class Figure:
    value: Amount  # in base units, such as seconds and bytes; None where it is unknown
    text: str
    shade: float | None = None  # in a heat map, from 0 for the least to 1 for the most

    def __str__(self) -> str:
        return self.text

    def marked(self, before: str = "", after: str = "") -> "Figure":
        """The same value, with a sign or a few words around it."""
        return replace(self, text=f"{before}{self.text}{after}")


Cell = str | Figure
UNKNOWN = Figure(None, text.UNKNOWN)


def value_of(cell: Cell) -> float | None:
    """What orders a cell. It is None for text, and for a figure that is unknown."""
    value = cell.value if isinstance(cell, Figure) else None
    value = value.value if isinstance(value, Estimate) else value
    return value if value is not None and math.isfinite(value) else None


def is_empty(cell: Cell) -> bool:
    return value_of(cell) is None if isinstance(cell, Figure) else not cell


def bare(estimate: Estimate | None) -> float | None:
    """Without its interval, for a table that has no room for it."""
    return estimate.value if estimate else None


def amount(value: Amount, quantity: Quantity) -> Figure:
    return Figure(value, text.format_amount(value, quantity))


def time(seconds: Amount) -> Figure:
    return amount(seconds, TIME)


def added(difference: Estimate, unit: str | None = None) -> Figure:
    """A change in a time, or in a cost for each `unit`, with its sign."""
    figure = cost(difference, unit) if unit else time(difference)
    return figure.marked("+" * (difference.value > 0))


def memory(count: float | None) -> Figure:
    """An exact number of bytes."""
    return Figure(count, text.UNKNOWN if count is None else format_bytes(count))


def cost(value: Amount, unit: str | None, quantity: Quantity = TIME) -> Figure:
    """An amount for each unit of work."""
    return Figure(value, text.format_cost(value, unit, quantity))


def throughput(rate: Estimate | None, unit: str | None) -> Figure:
    return Figure(rate, text.format_throughput(rate, unit))


def decimal(rate: float | None) -> Figure:
    """With a prefix such as G, for a column whose title has the unit."""
    return Figure(rate, text.format_decimal(rate))


def work(value: Amount, unit: str | None) -> Figure:
    return Figure(value, text.format_work(value, unit))


def share(value: float | None) -> Figure:
    return Figure(value, text.format_share(value))


def change(value: Amount) -> Figure:
    """A signed relative difference."""
    return Figure(value, text.format_change(value))


def count(value: float | None) -> Figure:
    return Figure(value, text.format_count(value))


def index(value: int | None) -> Figure:
    """The number that names a device, a rank or a run."""
    return UNKNOWN if value is None else Figure(value, str(value))


def size(value: float | None) -> Figure:
    return Figure(value, format_size(value))


def plain(value: Amount) -> Figure:
    """A number with no unit."""
    if value is None or isinstance(value, Estimate):
        return Figure(value, text.format_estimate(value))
    return Figure(value, format_number(value))


def reported(value: Value | None) -> Cell:
    """A figure that the user's code gave, which may be a word."""
    if value is None:
        return UNKNOWN
    said = text.format_value(value)
    return said if isinstance(value, bool | str) else Figure(value, said)
