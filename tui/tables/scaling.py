"""Fits, and the answers that follow from them."""

from collections.abc import Iterator
from itertools import combinations

from ...engine.analysis.estimate import ratio
from ...engine.analysis.report import Report
from ...engine.analysis.scaling.answers import crossovers, growth_verdict, useful_size
from ...engine.analysis.series import Fit, Series
from ...engine.units import format_number, format_size
from ..table import Column, Table, make_table, number
from ..text import UNKNOWN, format_cost, format_rate, format_time, format_work
from .names import approximate_size, at_size, grouped_notes, headline_point, label, trouble

MOST_RIVALS = 4  # with more variants than this, pairs are too many to read: use the baseline


def fits(report: Report, every_series: bool = False) -> Table:
    """One row for each series over a size axis. `every_series` adds those with a single point."""
    shown = {at: one for at, one in enumerate(report.series) if every_series or one.axis}
    units = {one.unit for one in shown.values() if one.fit}
    moves_bytes = units == {"B"}
    columns = [
        Column("series"),
        number("fixed (latency)" if moves_bytes else "fixed"),
        number("marginal", priority=3 if moves_bytes else 0),
        number("bandwidth" if moves_bytes else "throughput", 0 if moves_bytes else 4, sparse=True),
        number("break-even", priority=1),
        Column("shape", priority=2),
    ]
    notes = grouped_notes((label(one), _caveat(one)) for one in shown.values())
    rows = [_fit_row(one) for one in shown.values()]
    return make_table("Fits: time = fixed + marginal × work", columns, rows, notes, series=shown)


def _fit_row(series: Series) -> list[str]:
    fit = series.fit
    if fit is None:
        alone = series.points[0] if series.axis is None and series.points else None
        troubles = {trouble(point) for point in series.points}
        state = troubles.pop() if len(troubles) == 1 else None
        time = format_time(alone.seconds) if alone and not state else UNKNOWN
        shape = state or ("one point" if alone else UNKNOWN)
        return [label(series), state or time, UNKNOWN, UNKNOWN, UNKNOWN, shape]
    return [
        label(series),
        format_time(fit.fixed),
        format_cost(fit.marginal, series.unit or series.axis),
        format_rate(fit.marginal, series.unit or series.axis),
        format_work(fit.break_even, series.unit),
        fit.shape,
    ]


def _caveat(series: Series) -> str | None:
    fit = series.fit
    if fit and not fit.caveat and fit.shape == "nonlinear" and fit.exponent:
        return f"time grows as work^{format_number(fit.exponent.value, 2)}"
    return fit.caveat if fit else None


def answers(report: Report) -> Table:
    """What limits each series, where it becomes efficient, and which variant wins where."""
    columns = [
        Column("series"),
        Column("at large sizes", sparse=True),
        number("90% useful from", sparse=True),
        number("vs baseline", sparse=True),
    ]
    rows = {
        at: [
            label(one),
            (growth_verdict(one) if one.fit else None) or UNKNOWN,
            approximate_size(one, useful_size(one) if one.fit else None),
            _against_baseline(report, one),
        ]
        for at, one in enumerate(report.series)
        if at not in _moved_knobs(report)
    }
    rows = {at: row for at, row in rows.items() if set(row[1:]) != {UNKNOWN}}
    notes = [*_overtakings(report), *_holdouts(report)]
    return make_table("What follows", columns, rows.values(), notes, series=rows)


def _moved_knobs(report: Report) -> set[int]:
    return {trial.series for tuning in report.tunings for trial in tuning.trials if trial.moved}


def _against_baseline(report: Report, series: Series) -> str:
    mine = headline_point(report, series)
    if series.baseline is None or report.series[series.baseline] is series or mine is None:
        return UNKNOWN
    points = report.series[series.baseline].points
    theirs = next((p.seconds for p in points if p.size == mine.size and not p.wrong), None)
    times = ratio(mine.seconds, theirs) if mine.seconds and theirs else None
    if times is None or times.value <= 0:
        return UNKNOWN
    if times.low is not None and times.high is not None and times.low <= 1 <= times.high:
        return at_size("within noise", mine.size)
    factor, word = (times.value, "slower") if times.value >= 1 else (1 / times.value, "faster")
    return at_size(f"{format_number(factor)}× {word}", mine.size)


def _overtakings(report: Report) -> Iterator[str]:
    rivals: dict[int, list[Series]] = {}
    moved = _moved_knobs(report)
    for at, one in enumerate(report.series):
        if one.baseline not in (None, at) and one.fit and at not in moved:
            assert one.baseline is not None
            rivals.setdefault(one.baseline, [report.series[one.baseline]]).append(one)
    for group in rivals.values():
        for first, second in combinations(group, 2):
            if first.fit and (first is group[0] or len(group) <= MOST_RIVALS):
                for found in crossovers(first, second):
                    winner, loser = (first, second) if found.first_wins_above else (second, first)
                    mark = " (extrapolated)" if found.extrapolated else ""
                    where = approximate_size(first, found.size)
                    yield f"{label(winner)} overtakes {label(loser)} at {where}{mark}."


def _holdouts(report: Report) -> Iterator[str]:
    for one in report.series:
        if one.fit and (held := one.fit.holdout):
            yield (
                f"{at_size(label(one), held.size, one.axis)}, unseen by the fit: predicted "
                f"{format_time(held.predicted)}, measured {format_time(held.measured)}."
            )


def regimes(report: Report) -> Table:
    """The spans of size over which one line holds, for series that have several."""
    columns = [
        Column("series"),
        number("sizes"),
        number("intercept", priority=2),
        number("marginal"),
        number("throughput", priority=1),
    ]
    found = [
        (at, one, regime)
        for at, one in enumerate(report.series)
        if one.fit and len(one.fit.regimes) > 1
        for regime in one.fit.regimes
    ]
    rows = [
        [
            label(one) if one.fit and regime is one.fit.regimes[0] else "",
            f"{format_size(regime.first)}..{format_size(regime.last)}",
            format_time(regime.intercept),
            format_cost(regime.slope, one.unit or one.axis),
            format_rate(regime.slope, one.unit or one.axis),
        ]
        for _, one, regime in found
    ]
    return make_table("Regimes", columns, rows, series=[at for at, _, _ in found])


def host_and_device(report: Report) -> Table:
    """Separate fits of the host's time to issue a call and of the device's time to run it."""
    columns = [Column("series"), Column("side"), number("fixed"), number("marginal")]
    sides: list[tuple[int, Series, str, Fit]] = [
        (at, one, side, fit)
        for at, one in enumerate(report.series)
        for side, fit in (("host dispatch", one.dispatch_fit), ("device busy", one.device_fit))
        if fit and (fit.fixed or fit.marginal)
    ]
    rows = [
        [label(one), side, format_time(fit.fixed), format_cost(fit.marginal, one.unit or one.axis)]
        for _, one, side, fit in sides
    ]
    return make_table("Host and device", columns, rows, series=[side[0] for side in sides])
