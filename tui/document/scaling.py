"""Fits and their regimes."""

from ...engine.analysis.report import Report
from ...engine.analysis.series import Fit, Series
from ...engine.stats.estimate import Estimate
from ...engine.units import TIME, format_number, format_size
from ..text import UNKNOWN, format_amount, format_cost, format_rate, format_time, format_work
from .knobs import is_abridged
from .names import grouped_notes, label, trouble
from .text_table import Column, Table, make_table, number


def fits(report: Report, every_series: bool = False) -> Table:
    """One row for each series over a size axis, but of many knob settings only the references.

    `every_series` leaves none out, and adds those with a single point.
    """
    shown = {at: one for at, one in enumerate(report.series) if every_series or one.axis}
    if is_abridged(report) and not every_series:
        moved = {trial.series for each in report.tunings for trial in each.trials if trial.moved}
        shown = {at: one for at, one in shown.items() if at not in moved}
    spared = {at for each in report.surfaces if each.spared for at in each.grid.series}
    spared = {at for at in spared if not report.series[at].points}  # a surface stands in for them
    if not every_series:
        shown = {at: one for at, one in shown.items() if at not in spared}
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
    notes = grouped_notes((label(one, report), _caveat(one)) for one in shown.values())
    left_out = [UNKNOWN] * 4 + ["see Surface"]
    rows = [
        [label(one, report), *(left_out if at in spared else _fit_cells(one))]
        for at, one in shown.items()
    ]
    names = {one.quantity.name for one in shown.values()} or {TIME.name}
    title = f"Fits: {names.pop() if len(names) == 1 else 'cost'} = fixed + marginal × work"
    return make_table(title, columns, rows, notes, series=shown)


def _fit_cells(series: Series) -> list[str]:
    fit = series.fit
    if fit is None:
        alone = series.points[0] if series.axis is None and series.points else None
        troubles = {trouble(point) for point in series.points}
        state = troubles.pop() if len(troubles) == 1 else None
        time = format_amount(alone.cost, series.quantity) if alone and not state else UNKNOWN
        shape = state or ("one point" if alone else UNKNOWN)
        return [state or time, UNKNOWN, UNKNOWN, UNKNOWN, shape]
    return [
        format_amount(fit.fixed, series.quantity),
        format_cost(fit.marginal, series.unit or series.axis, series.quantity),
        _throughput(series, fit.marginal),
        format_work(fit.break_even, series.unit),
        fit.shape,
    ]


def _throughput(series: Series, marginal: Estimate | float | None) -> str:
    """Only a cost in time has one."""
    return format_rate(marginal if series.quantity == TIME else None, series.unit or series.axis)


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
    found = [
        (at, one, regime)
        for at, one in enumerate(report.series)
        if one.fit and len(one.fit.regimes) > 1
        for regime in one.fit.regimes
    ]
    rows = [
        [
            label(one, report) if one.fit and regime is one.fit.regimes[0] else "",
            f"{format_size(regime.first)}..{format_size(regime.last)}",
            format_amount(regime.intercept, one.quantity),
            format_cost(regime.slope, one.unit or one.axis, one.quantity),
            _throughput(one, regime.slope),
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
        for side, fit in (
            ("back to back", one.back_to_back_fit),
            ("host dispatch", one.dispatch_fit),
            ("device busy", one.device_fit),
        )
        if fit and (fit.fixed or fit.marginal)
    ]
    rows = [
        [
            label(one, report),
            side,
            format_time(fit.fixed),
            format_cost(fit.marginal, one.unit or one.axis),
        ]
        for _, one, side, fit in sides
    ]
    waits = [p.usage.empty_wait for one in report.series for p in one.points if p.usage.empty_wait]
    notes = (
        [f"Each timed call ends in a wait. An empty wait takes {format_time(min(waits))}."]
        if waits
        else []
    )
    return make_table("Host and device", columns, rows, notes, series=[side[0] for side in sides])
