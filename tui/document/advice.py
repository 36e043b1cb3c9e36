"""What follows from the fits: limits, useful sizes and which variant wins where."""

import math
from collections.abc import Iterator
from itertools import combinations

from ...engine.analysis.report import Report
from ...engine.analysis.scaling.answers import crossovers, growth_verdict, useful_size
from ...engine.analysis.series import Series
from ...engine.stats.estimate import Estimate, ratio
from ...engine.units import format_number, format_size
from ..text import UNKNOWN, clean, format_time
from .names import approximate_size, at_size, headline_point, label
from .text_table import Column, Table, make_table, number

MOST_RIVALS = 4  # with more variants than this, pairs are too many to read: use the baseline
LEAST_SAMPLES = 5  # fewer agree by luck too often to call one variant faster


def answers(report: Report) -> Table:
    """What limits each series, where it becomes efficient, and which variant wins where."""
    columns = [
        Column("series"),
        Column("limit", sparse=True),
        number("90% useful from", sparse=True),
        number("vs baseline", sparse=True),
    ]
    moved = _moved_knobs(report)
    rows = {
        at: [
            label(one, report),
            (growth_verdict(one, report.spec.options.at) if one.fit else None) or UNKNOWN,
            approximate_size(one, _useful_size(one)),
            _against_baseline(report, one),
        ]
        for at, one in enumerate(report.series)
        if at not in moved
    }
    rows = {at: row for at, row in rows.items() if set(row[1:]) != {UNKNOWN}}
    notes = [*_overtakings(report), *filter(None, (_holdout(report, one) for one in report.series))]
    return make_table("What follows", columns, rows.values(), notes, series=rows)


def about_series(report: Report, index: int) -> list[str]:
    """The same for one series, as short sentences, the most useful first."""
    series = report.series[index]
    fit, against = series.fit, _against_baseline(report, series)
    verdict = growth_verdict(series, report.spec.options.at) if fit else None
    judged = (
        min(report.spec.options.at or math.inf, fit.knots[-1].size) if fit and verdict else None
    )
    useful = _useful_size(series)
    bends = [format_size(regime.first) for regime in fit.regimes[1:]] if fit else []
    sentences = [
        fit.caveat if fit else None,
        f"Against the baseline: {against}." if against != UNKNOWN else None,
        f"{at_size(f'It is {verdict}', judged)}." if verdict else None,
        f"A call is 90% useful work from {approximate_size(series, useful)}." if useful else None,
        *_overtakings(report, series),
        f"{len(bends) + 1} regimes, changing by {', '.join(bends)}." if bends else None,
        _holdout(report, series),
    ]
    return [clean(sentence) for sentence in sentences if sentence]


def _useful_size(series: Series) -> Estimate | None:
    """It is shown without its interval, so it is left out until it has one."""
    size = useful_size(series) if series.fit else None
    return size if size and size.high is not None else None


def _moved_knobs(report: Report) -> set[int]:
    return {trial.series for tuning in report.tunings for trial in tuning.trials if trial.moved}


def _only_larger(report: Report, series: Series) -> bool:
    """Whether it differs from its baseline in another size of a grid, and so is no rival to it."""
    theirs = report.series[series.baseline or 0].params
    axes = {axis for grid in report.grids if grid.case == series.case for axis in grid.axes[1:]}
    return any(series.params.get(axis) != theirs.get(axis) for axis in axes)


def _against_baseline(report: Report, series: Series) -> str:
    mine = headline_point(report, series.at_one_speed or series)
    if series.baseline is None or report.series[series.baseline] is series or mine is None:
        return UNKNOWN
    if _only_larger(report, series):
        return UNKNOWN
    baseline = report.series[series.baseline]
    points = (baseline.at_one_speed or baseline).points
    theirs = next((p for p in points if p.size == mine.size and not p.wrong), None)
    times = ratio(mine.cost, theirs.cost) if mine.cost and theirs and theirs.cost else None
    if times is None or theirs is None or times.value <= 0:
        return UNKNOWN
    if times.low is None or min(mine.samples, theirs.samples) < LEAST_SAMPLES:
        return (
            at_size(f"{format_number(times.value, 2)}× its time", mine.size) + ", too few samples"
        )
    if times.low is not None and times.high is not None and times.low <= 1 <= times.high:
        return at_size("within noise", mine.size)
    factor, word = (times.value, "slower") if times.value >= 1 else (1 / times.value, "faster")
    return at_size(f"{format_number(factor)}× {word}", mine.size)


def _overtakings(report: Report, only: Series | None = None) -> Iterator[str]:
    rivals: dict[int, list[Series]] = {}
    moved = _moved_knobs(report)
    for at, one in enumerate(report.series):
        if one.baseline is not None and one.baseline != at and one.fit and at not in moved:
            if _only_larger(report, one):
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


def _holdout(report: Report, series: Series) -> str | None:
    held = series.fit.holdout if series.fit else None
    if held is None:
        return None
    return (
        f"{at_size(label(series, report), held.size, series.axis)}, unseen by the fit: predicted "
        f"{format_time(held.predicted)}, measured {format_time(held.measured)}."
    )
