"""All the ways in which B can be worse than A. `--fail-on slower` fails on any of them."""

from collections.abc import Iterator, Sequence

from ...session.spec import Number
from ...stats.estimate import Estimate, weighted_sum
from ...stats.stalls import FEW
from ...units import format_seconds, format_size
from ..series import Point, Series
from .results import Change, Pair, Regression
from .verdict import SURE

MOST_SIZES = 4  # that a message lists


def regressions(pair: Pair, threshold: float, live: bool) -> tuple[Regression, ...]:
    """The gravest first. While B is `live`, a point with no time yet is no failure."""
    return (
        *_failures(pair, live),
        *_new_recurring_cost(pair, threshold),
        *_slower(pair, threshold),
    )


def surely_changed(change: Change, threshold: float, share: float = SURE) -> bool:
    quotient, least = change.ratio, 1 + share * threshold
    if quotient is None or quotient.low is None or quotient.high is None:
        return False
    if change.verdict == "slower":
        return quotient.low > least
    return change.verdict == "faster" and quotient.high < 1 / least


def _failures(pair: Pair, live: bool) -> Iterator[Regression]:
    lost = [
        point
        for point in pair.b.points
        if _worked(pair.a, point.size)
        and (point.error or point.wrong or not (point.cost or live))
        and (point.cut_off or not point.skipped)
    ]
    if broken := [point for point in lost if point.error or point.wrong]:
        what = "is wrong" if all(point.wrong for point in broken) else "fails"
        cause = f": {broken[0].error}" if broken[0].error else ""
        message = f"{what} in B{_at(pair.b, [point.size for point in broken])}{cause}"
        yield Regression("failure", broken[0].size, message)
    if missing := [point.size for point in lost if not (point.error or point.wrong)]:
        message = f"gave no time in B{_at(pair.b, missing)} before the run ended"
        yield Regression("failure", missing[0], message)


def _worked(series: Series, size: Number | None) -> bool:
    """At this size, or at a larger one where a range chose other sizes."""
    own = [point for point in series.points if point.size == size and (point.cost or point.error)]
    larger = [point for point in series.points if (point.size or 0) > (size or 0)]
    return any(point.cost and not (point.error or point.wrong) for point in own or larger)


def _new_recurring_cost(pair: Pair, threshold: float) -> Iterator[Regression]:
    before = {point.size: point for point in pair.a.points}
    found: list[tuple[float, Point]] = []
    for point in pair.b.points:
        old = before.get(point.size)
        if old and old.cost and any(each.count for each in point.recurring):
            gain = weighted_sum([(1.0, _recurring(point, old)), (-1.0, _recurring(old, point))])
            if gain.value > threshold * old.cost.value and (gain.low or 0.0) > 0:
                found.append((gain.value / old.cost.value, point))
    if found:
        point = max(found, key=lambda each: each[0])[1]
        cost, how = point.recurring[0], "larger" if before[point.size].recurring else "new"
        message = (
            f"has a {how} recurring cost{_at(pair.b, [point.size])}: "
            f"{format_seconds(cost.seconds.value)} every {cost.every:,.0f} calls"
        )
        yield Regression("recurring", point.size, message + f" ({cost.cause})" * bool(cost.cause))


def _recurring(point: Point, other: Point) -> Estimate:
    """What recurring costs add to a call. A point may have had too few stalls for them to be
    named, so where the other side has named some, it is credited with its slow calls."""
    if point.recurring or not (other.recurring and point.spread):
        return weighted_sum((1.0, each.per_call) for each in point.recurring)
    most = sum(each.per_call.value for each in other.recurring)
    if max(point.calls, point.samples) < FEW * other.recurring[0].every:  # too few to tell
        return Estimate(most, 0.0, 2 * most)
    seen = min(max(0.0, point.spread.mean - point.spread.median), most)
    return Estimate(seen, 0.0, 2 * seen)


def _slower(pair: Pair, threshold: float) -> Iterator[Regression]:
    terms = {"fixed": pair.fixed, "marginal": pair.marginal}
    slower = {name: term for name, term in terms.items() if term.verdict == "slower"}
    for name, term in slower.items():
        yield Regression("term", None, f"has {_more(term.ratio)} {name} cost")
    decides = not all(term.difference for term in terms.values())  # the largest size then does
    sizes = {
        size: change.ratio
        for size, change in pair.times.items()
        if change.verdict == "slower" and change.ratio
        if surely_changed(change, threshold) or (decides and size == pair.size)
    }
    if sizes:
        size = max(sizes, key=lambda size: sizes[size].value)
        explained = (term.ratio.value if term.ratio else float("inf") for term in slower.values())
        if sizes[size].value > max(explained, default=0.0) * (1 + threshold):
            yield Regression("size", size, f"takes {_more(sizes[size])} time{_at(pair.b, [size])}")


def _more(quotient: Estimate | None) -> str:
    if quotient is None:
        return "more"
    gain = quotient.value - 1
    return f"{gain:,.{int(gain < 0.095)}%} more"


def _at(series: Series, sizes: Sequence[Number | None]) -> str:
    named = [format_size(size) for size in sizes if size is not None]
    listed = ", ".join(named[:MOST_SIZES]) + ", ..." * (len(named) > MOST_SIZES)
    return f" at {series.axis or 'size'}={listed}" if named else ""
