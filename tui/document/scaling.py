"""Fits, their regimes, and what follows: limits, useful sizes and which variant wins where."""

import math

from ...engine.analysis.report import Report
from ...engine.analysis.scaling.answers import growth_verdict, useful_size
from ...engine.analysis.series import Series
from ...engine.stats.estimate import Estimate
from ...engine.units import TIME, format_number, format_size
from ..text import clean, format_time, rate_of
from . import cells
from .blocks import Column, Row, Table, make_table, number
from .cells import UNKNOWN, Cell, Figure, is_empty
from .knobs import is_abridged
from .names import approximate_size, at_size, every_point, grouped_notes, is_single, label, trouble
from .rivals import against_baseline, moved_knobs, overtakings


def fits(report: Report, every_series: bool = False) -> Table:
    """One row for each series over a size axis, but of many knob settings only the references.

    `every_series` leaves none out, and adds those with a single point.
    """
    gridded = (at for each in report.surfaces if each.spared for at in each.grid.series)
    unmeasured = {at for at in gridded if not report.series[at].points}  # a surface predicts them
    hidden = unmeasured | (moved_knobs(report) if is_abridged(report) else set())
    shown = {
        at: one
        for at, one in enumerate(report.series)
        if every_series or (one.axis and not is_single(one) and at not in hidden)
    }
    moves_bytes = {one.unit for one in shown.values() if one.fit} == {"B"}
    columns = [
        Column("series"),
        number("fixed (latency)" if moves_bytes else "fixed"),
        number("marginal", priority=3 if moves_bytes else 0),
        number("bandwidth" if moves_bytes else "throughput", 0 if moves_bytes else 4, sparse=True),
        number("break-even", priority=1),
        Column("shape", priority=2),
    ]
    left_out = (UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, "see Surface")
    rows = [
        Row((label(one, report), *(left_out if at in unmeasured else _fit_cells(one))), at)
        for at, one in shown.items()
    ]
    notes = grouped_notes((label(one, report), _caveat(one)) for one in shown.values())
    names = {one.quantity.name for one in shown.values()} or {TIME.name}
    title = f"Fits: {names.pop() if len(names) == 1 else 'cost'} = fixed + marginal × work"
    return make_table("fits", title, columns, rows, notes)


def _fit_cells(series: Series) -> list[Cell]:
    fit = series.fit
    if fit is None:
        alone = series.points[0] if is_single(series) else None
        troubles = {trouble(point) for point in series.points}
        state = troubles.pop() if len(troubles) == 1 else None
        time = cells.amount(alone.cost if alone else None, series.quantity)
        shape = state or ("one point" if alone else UNKNOWN)
        return [state or time, UNKNOWN, UNKNOWN, UNKNOWN, shape]
    return [
        cells.amount(fit.fixed, series.quantity),
        *_marginal_cells(series, fit.marginal),
        cells.work(fit.break_even, series.unit),
        fit.shape,
    ]


def _marginal_cells(series: Series, marginal: Estimate | float | None) -> tuple[Figure, Figure]:
    """The cost per unit, and the throughput, which only a cost in time has."""
    unit, rate = series.unit or series.axis, rate_of(marginal) if series.quantity == TIME else None
    return cells.cost(marginal, unit, series.quantity), cells.throughput(rate, unit)


def _caveat(series: Series) -> str | None:
    fit = series.fit
    if fit and not fit.caveat and fit.shape == "nonlinear" and fit.exponent:
        return f"{series.quantity.name} grows as work^{format_number(fit.exponent.value, 2)}"
    if fit and not fit.caveat and fit.shape == "piecewise":
        return "piecewise, so fixed is from the smallest sizes and marginal from the largest."
    return fit.caveat if fit else None


def regimes(report: Report) -> Table:
    """The spans of size over which one line holds, for series that have several."""
    columns = [
        Column("series"),
        number("sizes"),
        number("intercept", priority=2),
        number("marginal"),
        number("throughput", priority=1),
    ]
    rows = [
        Row(
            (
                "" if later else label(one, report),
                cells.size(regime.first).marked(after=f"..{format_size(regime.last)}"),
                cells.amount(regime.intercept, one.quantity),
                *_marginal_cells(one, regime.slope),
            ),
            at,
            "detail" if later else "item",
        )
        for at, one in enumerate(report.series)
        if one.fit and len(one.fit.regimes) > 1
        for later, regime in enumerate(one.fit.regimes)
    ]
    return make_table("regimes", "Regimes", columns, rows)


def host_and_device(report: Report) -> Table:
    """Separate fits of the host's time to issue a call and of the device's time to run it."""
    columns = [Column("series"), Column("side"), number("fixed"), number("marginal")]
    rows = []
    for at, one in enumerate(report.series):
        sides = {
            "back to back": one.back_to_back_fit,
            "host dispatch": one.dispatch_fit,
            "device busy": one.device_fit,
        }
        for side, fit in sides.items():
            if fit and (fit.fixed or fit.marginal):
                terms = cells.time(fit.fixed), cells.cost(fit.marginal, one.unit or one.axis)
                rows.append(Row((label(one, report), side, *terms), at))
    waits = [p.usage.empty_wait for p in every_point(report) if p.usage.empty_wait]
    wait = format_time(min(waits, default=None))
    notes = [f"Each timed call ends in a wait. An empty wait takes {wait}."] * bool(waits)
    return make_table("host-and-device", "Host and device", columns, rows, notes)


def answers(report: Report) -> Table:
    """What limits each series, where it becomes efficient, and which variant wins where."""
    columns = [
        Column("series"),
        Column("limit", sparse=True),
        number("90% useful from", sparse=True),
        number("vs baseline", sparse=True),
    ]
    moved, rows = moved_knobs(report), []
    for at, one in enumerate(report.series):
        if at in moved:
            continue
        useful = _useful_size(one)
        said = (
            (growth_verdict(one, report.spec.options.at) if one.fit else None) or UNKNOWN,
            Figure(useful, approximate_size(one, useful)),
            against_baseline(report, one),
        )
        if not all(map(is_empty, said)):
            rows.append(Row((label(one, report), *said), at))
    notes = [*overtakings(report), *filter(None, (_holdout(report, one) for one in report.series))]
    return make_table("what-follows", "What follows", columns, rows, notes)


def about_series(report: Report, index: int) -> list[str]:
    """The same for one series, as short sentences, the most useful first."""
    series = report.series[index]
    fit, against = series.fit, against_baseline(report, series)
    verdict = growth_verdict(series, report.spec.options.at) if fit else None
    judged = (
        min(report.spec.options.at or math.inf, fit.knots[-1].size) if fit and verdict else None
    )
    useful = _useful_size(series)
    bends = [format_size(regime.first) for regime in fit.regimes[1:]] if fit else []
    sentences = [
        fit.caveat if fit else None,
        None if is_empty(against) else f"Against the baseline: {against}.",
        f"{at_size(f'It is {verdict}', judged)}." if verdict else None,
        f"A call is 90% useful work from {approximate_size(series, useful)}." if useful else None,
        *overtakings(report, series),
        f"{len(bends) + 1} regimes, changing by {', '.join(bends)}." if bends else None,
        _holdout(report, series),
    ]
    return [clean(sentence) for sentence in sentences if sentence]


def _useful_size(series: Series) -> Estimate | None:
    """It is shown without its interval, so it is left out until it has one."""
    size = useful_size(series) if series.fit else None
    return size if size and size.high is not None else None


def _holdout(report: Report, series: Series) -> str | None:
    held = series.fit.holdout if series.fit else None
    if held is None:
        return None
    return (
        f"{at_size(label(series, report), held.size, series.axis)}, unseen by the fit: predicted "
        f"{format_time(held.predicted)}, measured {format_time(held.measured)}."
    )
