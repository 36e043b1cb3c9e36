"""The plots of the HTML report: times, two versions, steps, memory and the roofline."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...engine.analysis.compare import Comparison
from ...engine.analysis.plots import PlotData, PlotPoint, plot_data
from ...engine.analysis.report import Report
from ...engine.analysis.sizing.capacity import memory_plot, room
from ...engine.analysis.sizing.roof import Roofline, roofline
from ...engine.session.steps import PHASES
from ...engine.units import Quantity, format_bytes
from ..document import label
from ..document.memory import memory
from ..document.roofline import decimal, distance
from ..document.steps import headline_run, phase_name, run_name
from ..text import format_params
from .svg import MOST_DRAWN, Level, figure, stacked_figure

Named = tuple[str, PlotData]


def time_figures(report: Report, lead: int | None = None) -> list[str]:
    """One for each case, the lead's first; several where it has more series than styles."""
    cases: dict[tuple[str, str, Quantity], list[Named]] = {}
    for series in report.series:
        if series.axis and (data := plot_data(series, "time")).points:
            named = format_params(series.params), data
            cases.setdefault((series.case, series.axis, data.quantity), []).append(named)
    first = None if lead is None else report.series[lead].case
    return [
        figure(f"{quantity.name.capitalize()} of {case}", axis, some)
        for (case, axis, quantity), group in sorted(cases.items(), key=lambda c: c[0][0] != first)
        for some in _in_figures(group)
    ]


def _in_figures(group: Sequence[Named]) -> Iterator[Sequence[Named]]:
    return (group[at : at + MOST_DRAWN] for at in range(0, len(group), MOST_DRAWN))


def side_figures(report: Report, changes: Comparison) -> Iterator[str]:
    names = [report.spec.ab.name_of(side) if report.spec.ab else side for side in "AB"]
    for pair in changes.pairs:
        sides = [plot_data(one, "time") for one in (pair.a, pair.b)]
        if pair.b.axis and all(data.points for data in sides):
            drawn = list(zip(names, sides, strict=True))
            yield figure(f"Time of {label(pair.b)}", pair.b.axis, drawn)


def step_figures(report: Report) -> Iterator[str]:
    """The mean steady step through the run. Warm-up, compiling and the like leave gaps."""
    for index in range(len(report.series) if report.watched else 0):
        run = headline_run(report, index)
        columns = {
            range(one.first, one.first + one.count): [each / one.steady for each in one.seconds]
            for one in (run.history if run else ())
            if one.steady
        }
        if run and columns:
            caption = f"Steady steps, by phase {run_name(report, run)}".rstrip()
            yield stacked_figure(caption, "step", [phase_name(run, p) for p in PHASES], columns)


def memory_figures(report: Report) -> Iterator[str]:
    for series in (report.series[index] for index in memory(report).series):
        (data, needed), found = memory_plot(series), room(series)
        if not (series.axis and data.points):
            continue
        whose = "free" if series.points[0].usage.device == "cpu" else "on the device"
        level = Level(f"{format_bytes(found.capacity)} {whose}", found.capacity) if found else None
        drawn = replace(data, device=needed) if level else replace(data, curve=_within(data))
        yield figure(
            f"Peak memory of {label(series, report)}",
            series.axis,
            [("", drawn)],
            dashed="with the allocator's reserve and the context",
            level=level,
        )


def _within(data: PlotData) -> tuple[PlotPoint, ...]:
    return tuple(point for point in data.curve if point.size <= data.points[-1].size)


def roofline_figures(report: Report) -> Iterator[str]:
    """Series that have the same roof share a figure."""
    roofs: dict[tuple[str | None, str], list[tuple[str, Roofline]]] = {}
    for series in (report.series[index] for index in distance(report).series):
        if found := roofline(series):
            first, last = found.roof[0], found.roof[-1]
            peaks = f"{decimal(last.value, 'FLOP/s')}, {decimal(first.value / first.size, 'B/s')}"
            under = roofs.setdefault((series.points[0].usage.device, peaks), [])
            under.append((label(series, report), found))
    for (device, peaks), group in roofs.items():
        roof = sorted((p for _, one in group for p in one.roof), key=lambda point: point.size)
        named = [(name, PlotData("time", tuple(one.points.values()))) for name, one in group]
        for some in _in_figures(named):
            caption = f"FLOP/s under the peaks of {device or 'the device'}: {peaks}"
            yield figure(caption, "FLOPs per byte", some, roof=roof, label=decimal)
