"""Values as text: users' names made safe, and numbers with the digits that the noise supports."""

import math
import re
import unicodedata
from collections.abc import Mapping

from ..engine.nouns import plural, singular
from ..engine.session.spec import Number, Params, Value
from ..engine.stats.estimate import Estimate
from ..engine.units import TIME, Quantity, byte_unit, format_number, format_size

UNKNOWN = "-"
MOST_DIGITS = 4  # no timing repeats to better than a part in 10,000
LOPSIDED = 1.5  # where one side of an interval is this much longer, ± would mislead
VAGUE = 10  # an interval that reaches this factor to both sides says nothing of the value
TOO_UNCERTAIN = " (too uncertain)"
HUGE_SHARE = 1e4  # from here, a percentage needs an exponent

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))")
_BREAK = re.compile(r"[\t\n\r\v\f\x85\u2028\u2029]+")
# Controls, the overrides that reorder text, and surrogates, which no stream can encode.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ASCII = str.maketrans("µμ×÷−–—─│·•°▁▂▃▄▅▆▇█░▒▓", "uux/----|**o_.:-=+*#.:*")
_SPELLED = str.maketrans(
    dict(zip("±≤≥≈→∞²³…", ["+/-", "<=", ">=", "~", "->", "inf", "^2", "^3", "..."], strict=True))
)
_DECIMAL_PREFIXES = ((1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, ""))


def clean(text: str) -> str:
    """One line that cannot move the cursor, set a colour or reorder what follows it."""
    return _UNPRINTABLE.sub("?", _BREAK.sub(" ", _ESCAPE_SEQUENCE.sub("", text)))


def to_ascii(text: str) -> str:
    """The nearest ASCII, for a stream or terminal that does not take UTF-8."""
    letters = unicodedata.normalize("NFD", text.translate(_ASCII).translate(_SPELLED))
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return plain.encode("ascii", "replace").decode()


def format_estimate(estimate: Estimate | None, scale: float = 1.0, unit: str = "") -> str:
    """`3.01 ± 0.04 ms`, or `3.0 [1.0, 9.0] ms` for a lopsided interval, in units of `scale`."""
    if estimate is None or not math.isfinite(estimate.value / scale):
        return UNKNOWN
    return f"{_digits(estimate, scale)} {unit}".rstrip() + TOO_UNCERTAIN * _is_vague(estimate)


def _is_vague(estimate: Estimate) -> bool:
    low, high = _bounds(estimate) or (0.0, 0.0)
    return low > 0 and VAGUE * estimate.value <= high < math.inf and high >= VAGUE**2 * low


def _digits(estimate: Estimate, scale: float) -> str:
    value, bounds = estimate.value / scale, _bounds(estimate)
    low, high = (bounds[0] / scale, bounds[1] / scale) if bounds else (value, value)
    shorter, longer = sorted((value - low, high - value))
    if longer == 0:
        return format_number(value)
    if _is_vague(estimate):
        return format_number(value, 2)
    if longer == math.inf or longer > max(LOPSIDED * shorter, 0.1 * abs(value)):
        if low <= 0 <= high and abs(value) < 0.01 * longer < math.inf:
            value = 0.0  # its digits would be rounding error
        return f"{format_number(value, 2)} [{_bound(low)}, {_bound(high)}]"
    places = _places(value, longer)
    if not -8 <= places <= 6:
        return f"{value:.3g} ± {longer:.1g}"
    margin = max(longer, 10.0**-places)
    return f"{_rounded(value, places)} ± {_rounded(margin, places)}"


def _bounds(estimate: Estimate) -> tuple[float, float] | None:
    """None where they are unknown, which NaN is too."""
    low, high = estimate.low, estimate.high
    if low is None or high is None or math.isnan(low) or math.isnan(high):
        return None
    return min(low, estimate.value), max(high, estimate.value)


def _bound(value: float) -> str:
    return format_number(value, 2).replace("inf", "∞")


def _places(value: float, margin: float) -> int:
    """Decimal places that keep one digit of the margin, or two where the first is a 1."""
    places = -math.floor(math.log10(margin) - math.log10(2))
    if value:
        places = min(places, MOST_DIGITS - 1 - math.floor(math.log10(abs(value))))
    return places


def _rounded(value: float, places: int) -> str:
    return f"{round(value, places) + 0.0:,.{max(places, 0)}f}"


def _magnitude(estimate: Estimate) -> float:
    """What picks the unit: the value, or the margin where the value may be zero."""
    low, high = _bounds(estimate) or (0.0, 0.0)
    margin = (high - low) / 2 if low <= 0 <= high and high - low < math.inf else 0.0
    return max(abs(estimate.value), margin)


def format_amount(amount: Estimate | float | None, quantity: Quantity, after: str = "") -> str:
    """`3.01 ± 0.04 ms` or `1.50 GiB`. `after` follows the unit."""
    if isinstance(amount, Estimate):
        scale, unit = quantity.unit_for(_magnitude(amount))
        return format_estimate(amount, scale, unit + after)
    return UNKNOWN if amount is None or math.isnan(amount) else quantity.format(amount) + after


def format_tick(amount: float, unit: Quantity | str = "") -> str:
    """A round value on an axis, without trailing zeros: `1.5 GiB` or `20 GB/s`."""
    scale, name = _decimal_unit(amount, unit) if isinstance(unit, str) else unit.unit_for(amount)
    return f"{float(f'{amount / scale:.3g}'):,g} {name}".rstrip()


def format_time(seconds: Estimate | float | None) -> str:
    return format_amount(seconds, TIME)


def format_cost(cost: Estimate | float | None, unit: str | None, quantity: Quantity = TIME) -> str:
    """An amount per unit of work: `1.002 ± 0.004 µs per grad`."""
    return format_amount(cost, quantity, f" {per(unit)}")


def per(unit: str | None) -> str:
    return f"per {clean(singular(unit or 'unit'))}"


def format_rate(cost: Estimate | float | None, unit: str | None) -> str:
    """The throughput that a cost in seconds per unit stands for: `24.1 ± 0.3 GB/s`."""
    return format_throughput(rate_of(cost), unit)


def rate_of(cost: Estimate | float | None) -> Estimate | None:
    cost = cost if isinstance(cost, Estimate) else Estimate(cost or 0.0)
    if not cost.value > 0:
        return None
    if bounds := _bounds(cost):
        return Estimate(1 / cost.value, 1 / bounds[1], 1 / bounds[0] if bounds[0] > 0 else math.inf)
    return Estimate(1 / cost.value)


def format_throughput(rate: Estimate | None, unit: str | None) -> str:
    """Work per second."""
    if rate is None:
        return UNKNOWN
    scale, prefix = next((p for p in _DECIMAL_PREFIXES if rate.value >= p[0]), (1.0, ""))
    name = clean(unit or "unit")
    return format_estimate(
        rate, scale, f"{prefix}B/s" if name == "B" else f"{prefix} {plural(name)}/s".strip()
    )


def format_decimal(amount: float | None, unit: str = "") -> str:
    """`1.52 GFLOP/s`."""
    if amount is None:
        return UNKNOWN
    scale, name = _decimal_unit(amount, unit)
    return f"{format_number(amount / scale)} {name}".rstrip()


def _decimal_unit(amount: float, unit: str) -> tuple[float, str]:
    scale, prefix = next((p for p in _DECIMAL_PREFIXES if float(f"{amount:.3g}") >= p[0]), (1, ""))
    return scale, prefix + unit


def format_work(work: Estimate | float | None, unit: str | None = None) -> str:
    """An amount of work that was computed, not typed, and so has no exact short form."""
    if work is None:
        return UNKNOWN
    if not isinstance(work, Estimate):
        work = Estimate(work)
    if unit == "B" and math.isfinite(work.value):
        return format_estimate(work, *byte_unit(work.value))
    # K and M are powers of 1024 in sizes, so large counts get an exponent instead.
    if 1e6 <= work.value < math.inf:
        exponent = 3 * (math.floor(math.log10(work.value)) // 3)
        digits, doubt = _digits(work, 10.0**exponent), TOO_UNCERTAIN * _is_vague(work)
        digits = f"({digits})" if " " in digits else digits
        return f"{digits}e{exponent} {clean(plural(unit or ''))}".rstrip() + doubt
    return format_estimate(work, unit=clean(plural(unit or "")))


def format_share(share: float | None) -> str:
    """`7.9%` or `64%`."""
    if share is None or not math.isfinite(share):
        return UNKNOWN
    if abs(share) >= HUGE_SHARE:
        return f"{100 * share:.2g}%"
    return f"{share:z.1%}" if abs(share) < 0.0995 else f"{share:,.0%}"


def format_change(change: Estimate | float | None) -> str:
    """A signed relative difference: `+12 ± 3%`."""
    if change is None:
        return UNKNOWN
    if not isinstance(change, Estimate):
        change = Estimate(change)
    if not math.isfinite(change.value):
        return UNKNOWN
    bounds = _bounds(change)
    if bounds is None or abs(change.value) >= HUGE_SHARE:
        return f"{'+' if change.value >= 0 else '-'}{format_share(abs(change.value))}"
    shorter, longer = sorted((change.value - bounds[0], bounds[1] - change.value))
    # ± gives the longer side, which must not make a sure change look as if it might be none.
    misleads = bounds[0] * bounds[1] > 0 and round(longer, 2) >= round(abs(change.value), 2) > 0
    if longer > max(LOPSIDED * shorter, 0.1) or longer >= HUGE_SHARE or misleads:
        low, high = (
            f"{100 * x:+,.{int(abs(x) < 0.01)}f}"
            if abs(x) < HUGE_SHARE
            else f"{100 * x:+.0e}".replace("inf", "∞")
            for x in bounds
        )
        return f"{100 * change.value:+,.0f} [{low}, {high}]%"
    places = 1 if longer < 0.02 else 0
    value = round(100 * change.value, places) + 0.0
    return f"{value:+,.{places}f} ± {max(100 * longer, 0.1):,.{places}f}%"


def format_count(count: float | None) -> str:
    if count is None or not math.isfinite(count):
        return UNKNOWN
    return f"{count:,.0f}" if float(count).is_integer() else format_number(count)


def format_duration(seconds: float) -> str:
    """A wait, as roughly as it is known: `40 s`, `3 min 20 s`, `2 h 05 min`."""
    minutes, whole = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes:02} min"
    return f"{minutes} min {whole:02} s" if minutes else f"{whole} s"


def format_value(value: Value) -> str:
    """A variant, knob or figure. Multiples of 1024 are shown as they are usually typed."""
    if isinstance(value, bool | str):
        return clean(str(value))
    return f"{value:.6g}" if isinstance(value, float) else format_size(value)


def format_params(params: Params) -> str:
    return " ".join(f"{clean(name)}={format_value(value)}" for name, value in params.items())


def format_sizes(sizes: Mapping[str, Number]) -> str:
    return " ".join(f"{axis}={format_size(size)}" for axis, size in sizes.items())


def format_label(name: str, params: Params) -> str:
    """A case or relation with its variants: `init mode=jit`."""
    return f"{clean(name)} {format_params(params)}".rstrip()
