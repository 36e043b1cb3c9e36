"""The charts of a report: times, two versions, steps, memory and the roofline."""

from collections.abc import Iterator
from dataclasses import replace

from ...engine.analysis.capacity import memory_plot, room
from ...engine.analysis.compare import Comparison
from ...engine.analysis.plots import PlotData, Roofline, plot_data, roofline
from ...engine.analysis.report import Report
from ...engine.session.steps import PHASES
from ...engine.units import Quantity, format_bytes
from ..text import clean, format_decimal, format_params
from .blocks import Chart, Level, StackedChart
from .device import distance
from .memory import memory
from .names import label
from .steps import headline_run, phase_name, run_name


def time_charts(report: Report, lead: int | None = None) -> list[Chart]:
    """One for each case, the lead's first."""
    cases: dict[tuple[str, str, Quantity], list[tuple[str, PlotData]]] = {}
    for series in report.series:
        if series.axis and (data := plot_data(series, "time")).points:
            named = format_params(series.params), data
            cases.setdefault((series.case, series.axis, data.quantity), []).append(named)
    first = None if lead is None else report.series[lead].case
    return [
        Chart("time", f"{quantity.name.capitalize()} of {clean(case)}", clean(axis), tuple(plots))
        for (case, axis, quantity), plots in sorted(cases.items(), key=lambda c: c[0][0] != first)
    ]


def side_charts(report: Report, changes: Comparison) -> Iterator[Chart]:
    names = [clean(report.spec.ab.name_of(side)) if report.spec.ab else side for side in "AB"]
    for pair in changes.pairs:
        sides = [plot_data(one, "time") for one in (pair.a, pair.b)]
        if pair.b.axis and all(data.points for data in sides):
            plots = tuple(zip(names, sides, strict=True))
            yield Chart("sides", f"Time of {label(pair.b)}", clean(pair.b.axis), plots)


def step_charts(report: Report) -> Iterator[StackedChart]:
    """The mean steady step through the run. Warm-up, compiling and the like leave gaps."""
    for index in range(len(report.series) if report.watched else 0):
        run = headline_run(report, index)
        columns = tuple(
            (range(one.first, one.first + one.count), tuple(t / one.steady for t in one.seconds))
            for one in (run.history if run else ())
            if one.steady
        )
        if run and columns:
            title = clean(f"Steady steps, by phase {run_name(report, run)}").rstrip()
            parts = tuple(phase_name(run, phase) for phase in PHASES)
            yield StackedChart("steps", title, "step", parts, columns)


def memory_charts(report: Report) -> Iterator[Chart]:
    """Up to the device's capacity where that is known, and else over the measured sizes."""
    for series in (report.series[index] for index in memory(report).series):
        (data, needed), found = memory_plot(series), room(series)
        if not (series.axis and data.points):
            continue
        whose = "free" if series.points[0].usage.device == "cpu" else "on the device"
        level = Level(f"{format_bytes(found.capacity)} {whose}", found.capacity) if found else None
        measured = tuple(point for point in data.curve if point.size <= data.points[-1].size)
        yield Chart(
            "memory",
            f"Peak memory of {label(series, report)}",
            clean(series.axis),
            (("", replace(data, device=needed) if level else replace(data, curve=measured)),),
            dashed="with all else that it needs",
            level=level,
        )


def roofline_charts(report: Report) -> Iterator[Chart]:
    """Series that have the same roof share a chart."""
    roofs: dict[tuple[str | None, str], list[tuple[str, Roofline]]] = {}
    for series in (report.series[index] for index in distance(report).series):
        if found := roofline(series):
            flops, bandwidth = found.roof[-1].value, found.roof[0].value / found.roof[0].size
            peaks = f"{format_decimal(flops, 'FLOP/s')}, {format_decimal(bandwidth, 'B/s')}"
            under = roofs.setdefault((series.points[0].usage.device, peaks), [])
            under.append((label(series, report), found))
    for (device, peaks), group in roofs.items():
        roof = sorted((p for _, one in group for p in one.roof), key=lambda point: point.size)
        plots = tuple((name, PlotData("time", tuple(one.points.values()))) for name, one in group)
        title = clean(f"FLOP/s under the peaks of {device or 'the device'}: {peaks}")
        yield Chart("roofline", title, "FLOPs per byte", plots, roof=tuple(roof))
