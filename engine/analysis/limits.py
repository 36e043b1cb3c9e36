"""`--limit`: a case passes only if it is shown to stay within its time."""

from collections.abc import Iterator, Sequence

from ..session.spec import Limit, Number
from ..stats.estimate import Estimate
from ..units import format_seconds, format_size
from .finding import Finding
from .scaling.predict import predict
from .series import Point, Series

CODE = "over-limit"
_UNFINISHED = "unfinished-work"
_FASTER = "Make it faster, or raise the limit."
_MEASURE = "Measure it at that size, without a failure."

_Breach = tuple[str, str, Number | None, bool]  # evidence, next step, size, and whether it is sure


def limit_findings(
    limits: Sequence[Limit], series: Sequence[Series], findings: Sequence[Finding], live: bool
) -> Iterator[Finding]:
    """While a run is live, only a time that is surely over its limit is told."""
    for limit in limits:
        named = [(at, one) for at, one in enumerate(series) if limit.case in (one.case, one.label)]
        if not named and not live:
            cases = ", ".join(dict.fromkeys(one.case for one in series)) or "none"
            message = f"There is no case {limit.case} to hold to its limit. The cases are {cases}."
            yield Finding(CODE, None, message, "Correct the name in --limit.")
        for at, one in named:
            # A script that fails has a failed run, even where the steps before that were measured.
            failed = any(
                (each.code, each.series, each.size) == ("point-failed", at, None)
                for each in findings
            )
            breach = _breach(limit, one, failed)
            if not breach and any((f.code, f.series) == (_UNFINISHED, at) for f in findings):
                message = "Its time leaves out work, so it is not shown to keep its limit."
                breach = message, f"Mend the finding {_UNFINISHED} first.", limit.size, False
            if breach and (breach[3] or not live):
                yield Finding(CODE, one.case, breach[0], breach[1], at, breach[2])


def _breach(limit: Limit, series: Series, failed: bool) -> _Breach | None:
    """Without a size, the limit holds at every size."""
    allowed = format_seconds(limit.seconds)
    points = [each for each in series.points if limit.size in (None, each.size)]
    if limit.size is not None and not points:
        found = predict(series, limit.size) if _between_good_points(series, limit.size) else None
        points = [
            Point(limit.size, None, cost=None if not found or found.extrapolated else found.cost)
        ]
    breaches: list[_Breach] = []
    for point in points or [Point(None, None)]:
        where = (
            "" if point.size is None else f" at {series.axis or 'size'}={format_size(point.size)}"
        )
        if failed or point.error or point.wrong or point.cost is None:
            what = "failed" if failed or point.error or point.wrong else "was not measured"
            message = f"It {what}{where}, so it is not shown to stay within {allowed}."
            breaches.append((message, _MEASURE, point.size, False))
        elif breach := _over(point.cost, limit.seconds, where):
            breaches.append((*breach[:2], point.size, breach[2]))
    return max(reversed(breaches), key=lambda each: each[3], default=None)


def _between_good_points(series: Series, size: Number) -> bool:
    """A fit passes over a point that failed, and sizes near that one may fail too."""
    below = [each for each in series.points if (each.size or 0) < size][-1:]
    above = [each for each in series.points if (each.size or 0) > size][:1]
    return bool(series.axis) and all(each.cost and not each.error for each in below + above)


def _over(cost: Estimate, limit: float, where: str) -> tuple[str, str, bool] | None:
    takes, allowed = f"It takes {format_seconds(cost.value)}{where}", format_seconds(limit)
    if cost.value > limit:
        return f"{takes}, over its limit of {allowed}.", _FASTER, (cost.low or 0.0) > limit
    if cost.high is not None and cost.high > limit:
        message = (
            f"{takes}, but may take up to {format_seconds(cost.high)}: its limit is {allowed}."
        )
        return message, "Measure for longer, to narrow the interval, or raise the limit.", False
    return None
