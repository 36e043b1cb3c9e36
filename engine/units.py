"""Sizes as users type them, and quantities as findings and views print them."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from .errors import InputError

_POWERS_OF_1024 = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}
_SIZE = re.compile(r"(\d[\d_]*\.?\d*|\.\d+)(e[+-]?\d+)?\s*(?:([kmgt])i?)?b?", re.IGNORECASE)
PARAMETER = "param"  # the unit of a model's size
COUNT_EXPONENTS = {"K": 3, "M": 6, "G": 9, "B": 9, "T": 12}
SECONDS_PER = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9}
_TIME_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"), (1e-12, "ps"), (1e-15, "fs"))


def parse_size(text: str) -> int | float:
    """Read `4096`, `4K` or `1e6`. K, M, G and T are powers of 1024, as in nccl-tests."""
    match = _SIZE.fullmatch(text.strip())
    if match:
        digits, exponent, suffix = match.groups(default="")
        if not exponent and len(digits) < 100 and "." not in digits:  # a float would round a seed
            return int(digits.replace("_", "")) * _POWERS_OF_1024[suffix.upper()]
        value = float(digits.replace("_", "") + exponent) * _POWERS_OF_1024[suffix.upper()]
        if math.isfinite(value):
            return int(value) if value.is_integer() else value
    raise InputError(f"{text!r} is not a size: write a number such as 4096, 4K or 1e6")


def parse_count(text: str) -> int | float:
    """Read a number of parameters, such as `350M` or `7B`. These suffixes are powers of 1000."""
    match = re.fullmatch(r"(\d+\.?\d*)\s*([kmgbt])", text.strip(), re.IGNORECASE)
    if not match:
        return parse_size(text)
    return parse_size(f"{match[1]}e{COUNT_EXPONENTS[match[2].upper()]}")


def parse_time(text: str) -> float:
    """Read `50ms` or `1.5 s` as seconds, which a bare number is too."""
    match = re.fullmatch(r"((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*(\S*)", text.strip())
    if match and (match[2] or "s") in SECONDS_PER:
        return float(match[1]) * SECONDS_PER[match[2] or "s"]
    raise InputError(f"{text!r} is not a time: write a number in s, ms, us or ns, such as 50ms")


def format_size(size: float | None) -> str:
    """A size exactly as `parse_size` would read it back, in its shortest usual form."""
    if size is None:
        return "-"
    if not float(size).is_integer() or abs(size) >= 1e15:
        return f"{size:.6g}"
    whole = int(size)
    for suffix, power in reversed(_POWERS_OF_1024.items()):
        if suffix and whole >= power and whole % power == 0 and whole // power < 1024:
            return f"{whole // power}{suffix}"
    return str(whole)


def time_unit(seconds: float) -> tuple[float, str]:
    """The unit, and its length in seconds, that shows `seconds` with one to three whole digits."""
    if seconds == 0 or not math.isfinite(seconds):
        return _TIME_UNITS[0]
    rounded = float(f"{abs(seconds):.3g}")
    return next((unit for unit in _TIME_UNITS if rounded >= unit[0]), _TIME_UNITS[-1])


def format_number(value: float, digits: int = 3) -> str:
    """`value` to that many significant digits, with an exponent only where it is extreme."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    rounded = float(f"{value:.{digits}g}")
    if not 1e-4 <= abs(rounded) < 1e9:
        return f"{rounded:.{digits}g}"
    return f"{rounded:,.{max(0, digits - 1 - math.floor(math.log10(abs(rounded))))}f}"


def format_seconds(seconds: float, digits: int = 3) -> str:
    return TIME.format(seconds, digits)


def byte_unit(count: float) -> tuple[float, str]:
    """The largest binary unit that `count` bytes fill, and its length in bytes."""
    for suffix, power in reversed(_POWERS_OF_1024.items()):
        if suffix and power <= abs(count) < math.inf:
            return float(power), f"{suffix}iB"
    return 1.0, "B"


def format_bytes(count: float) -> str:
    scale, unit = byte_unit(count)
    return f"{format_number(count / scale)} {unit}" if scale > 1 else f"{count:.0f} B"


@dataclass(frozen=True)
class Quantity:
    """What a series' costs are amounts of. They are stored in its base unit."""

    name: str  # as a column's title
    base_unit: str
    unit_for: Callable[[float], tuple[float, str]]  # the unit to show an amount in, and its length

    def format(self, amount: float, digits: int = 3) -> str:
        scale, unit = self.unit_for(amount)
        return f"{format_number(amount / scale, digits)} {unit}"


TIME = Quantity("time", "s", time_unit)
MEMORY = Quantity("memory", "B", byte_unit)
