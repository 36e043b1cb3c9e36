"""Variants of one case, side by side: which is faster, by how much, and from which size on."""

from collections.abc import Iterator
from itertools import combinations

from ...engine.analysis.finding import SERIOUS
from ...engine.analysis.report import Report
from ...engine.analysis.scaling.answers import crossovers
from ...engine.analysis.scaling.predict import predict
from ...engine.analysis.series import Point, Series
from ...engine.stats.estimate import Estimate, ratio
from ...engine.units import format_number
from ..text import format_amount
from .cells import UNKNOWN, Figure
from .names import approximate_size, asked_point, at_size, label

MOST_RIVALS = 4  # with more variants than this, pairs are too many to read: use the baseline
LEAST_SAMPLES = 5  # fewer agree by luck too often to call one variant faster


def moved_knobs(report: Report) -> set[int]:
    return {trial.series for tuning in report.tunings for trial in tuning.trials if trial.moved}


def _only_larger(report: Report, series: Series, other: Series) -> bool:
    """Whether it differs from the other in another size of a grid, and so is no rival to it."""
    axes = {axis for grid in report.grids if grid.case == series.case for axis in grid.axes[1:]}
    return any(series.params.get(axis) != other.params.get(axis) for axis in axes)


def beside_rivals(report: Report, lead: int) -> str | None:
    """A sentence on how the lead series' rivals do at its size. Of many, it names the fastest and
    the slowest. One whose time is in serious doubt is no rival."""
    series = report.series[lead]
    doubted = {each.series for each in report.findings if each.code in SERIOUS}
    point, timed = asked_point(report, series), list[tuple[float, str]]()
    for one in (report.series[at] for at in _rivals(report, lead) if not doubted & {at, lead}):
        theirs = _point_at(one, point) if point else None
        if point and theirs and theirs.cost and (found := _against(one, series, point)):
            amount = format_amount(theirs.cost, one.quantity)
            timed.append((theirs.cost.value, f"{label(one, report)} takes {amount} ({found[1]})"))
    said = [text for _, text in sorted(timed)]
    if len(said) >= MOST_RIVALS:
        return f"Of {len(said)} others, {said[0]} at best, and {said[-1]} at worst."
    *others, last = said or [""]
    return f"Beside it, {', '.join(others)}{', and ' * bool(others)}{last}." if said else None


def _rivals(report: Report, lead: int) -> list[int]:
    """Other variants of its case. Another tool's file marks none, so there they are the series that
    differ in one label, or only in their names if those are few."""
    series = report.series[lead]
    alike = {
        at: one
        for at, one in enumerate(report.series)
        if at != lead and (one.axis, one.unit) == (series.axis, series.unit) and not one.derived
        if one.case != series.case or not _only_larger(report, one, series)
    }
    if not report.spec.reader:
        group = lead if series.baseline is None else series.baseline
        return [at for at, one in alike.items() if group in (at, one.baseline)]
    if report.study and report.study.lead is not None:  # its series are parts of one run
        return []
    named = [at for at, one in alike.items() if one.params == series.params]
    labelled = [
        at
        for at, one in alike.items()
        if one.case == series.case and len(one.params.items() - series.params.items()) == 1
    ]
    return named if named and len(named) < MOST_RIVALS else labelled


def against_baseline(report: Report, series: Series) -> Figure:
    """Its value is this series' time ÷ the baseline's."""
    point = asked_point(report, series)
    baseline = series if series.baseline is None else report.series[series.baseline]
    if point is None or baseline is series or _only_larger(report, series, baseline):
        return UNKNOWN
    found = _against(series, baseline, point)
    return Figure(found[0], at_size(found[1], point.size)) if found else UNKNOWN


def _point_at(series: Series, like: Point) -> Point | None:
    """At the same size. It is predicted only where `like` is, and then has its series' samples."""
    point = next((each for each in reversed(series.points) if each.size == like.size), None)
    if point and (point.error or point.wrong):
        return None
    if (point and point.cost) or like.samples or not (found := predict(series, like.size or 0)):
        return point
    return Point(found.size, found.work, sum(p.samples for p in series.points), cost=found.cost)


def _against(series: Series, other: Series, like: Point) -> tuple[Estimate, str] | None:
    """The time of one ÷ that of the other, and the same in words."""
    mine, theirs = (_point_at(each.at_one_speed or each, like) for each in (series, other))
    if not (mine and mine.cost and theirs and theirs.cost):
        return None
    times = ratio(mine.cost, theirs.cost)
    if times is None or times.value <= 0:
        return None
    if times.low is None or min(mine.samples, theirs.samples) < LEAST_SAMPLES:
        return times, f"{format_number(times.value, 2)}× its time, too few samples"
    if times.high is not None and times.low <= 1 <= times.high:
        return times, "within noise"
    factor, word = (times.value, "slower") if times.value >= 1 else (1 / times.value, "faster")
    return times, f"{format_number(factor)}× {word}"


def overtakings(report: Report, only: Series | None = None) -> Iterator[str]:
    rivals: dict[int, list[Series]] = {}
    moved = moved_knobs(report)
    for at, one in enumerate(report.series):
        if one.baseline is not None and one.baseline != at and one.fit and at not in moved:
            if _only_larger(report, one, report.series[one.baseline]):
                continue
            rivals.setdefault(one.baseline, [report.series[one.baseline]]).append(one)
    for group in rivals.values():
        for first, second in combinations(group, 2):
            wanted = only is None or only is first or only is second
            if wanted and first.fit and (first is group[0] or len(group) <= MOST_RIVALS):
                steady = (one.at_one_speed or one for one in (first, second))
                for found in crossovers(*steady):
                    winner, loser = (first, second) if found.first_wins_above else (second, first)
                    mark = " (extrapolated)" if found.extrapolated else ""
                    where = approximate_size(first, found.size)
                    names = f"{label(winner, report)} overtakes {label(loser, report)}"
                    yield f"{names} at {where}{mark}."
