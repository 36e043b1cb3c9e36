"""What each picture of a view looks like.

Each takes the state, the rows of the whole view and its own width, and gives its lines.
"""

from collections.abc import Callable, Iterator
from itertools import groupby

from rich.cells import cell_len
from rich.style import Style
from rich.text import Text

from ...engine.analysis.plots import resample
from ...engine.analysis.report import Device
from ...engine.analysis.steps.results import WatchedRun
from ...engine.analysis.surfaces.fit import WORST_MISS
from ...engine.analysis.surfaces.predict import Cell, HeatMap
from ...engine.units import format_size
from ..document import steps
from ..document.names import label
from ..document.surfaces import cell_key, cell_text, heat_title, verdict
from ..document.view_blocks import PictureId
from ..document.view_state import SurfacePlace, ViewState
from ..plot.bars import column_cell
from ..plot.palette import (
    BAD,
    BOLD,
    CHOSEN,
    FAINT,
    KEY,
    RATINGS,
    WARNING,
    series_marker,
    series_style,
)
from ..plot.stack import APART_MARKS, PHASE_MARKS, stacked_steps
from ..text import format_change, format_params, format_share, format_time
from . import banner, node, plots, tree
from .styled import first_that_fits, fit, flow, heading, line, printable, side_by_side, window, wrap

# Reversed, the text takes the background's colour, which every theme contrasts with these.
RAMP = [Style(color=hue, reverse=True) for hue in ("bright_blue", "cyan", "green", "yellow", "red")]
WIDEST_CELL, WIDEST_LABEL = 14, 20
LEAST_HEAT_ROWS = 3
AROUND_HEAT = 6  # rows for the heading, the formula, the sizes, the key and the chosen cell
STEP_ROWS = 4  # under the chart of steps, for its legend and figures
TIMELINE_MARGIN = 6  # cells
TALLEST_TIMELINE = 8  # rows
_KERNELS, _COPIES = series_style(0), series_style(1)
_APART = {
    "compile": "compiled",
    "checkpoint": "saved",
    "evaluation": "evaluated",
    "inspection": "inspected",
}


def _series_name(state: ViewState, rows: int, width: int) -> list[Text]:
    if state.series is None:
        return []
    marker = (series_marker(state.index), series_style(state.index))
    count = len(state.report.series)
    place = (f"  series {state.index + 1} of {count}" * (count > 1), FAINT)
    return wrap(width, marker, " ", (label(state.series, state.report), BOLD), place)


def _run_names(state: ViewState, rows: int, width: int) -> list[Text]:
    report = state.report
    names = (
        line((steps.run_name(report, run), CHOSEN if run is state.run else FAINT))
        for run in report.watched
    )
    return flow(names, width)


def _steps(state: ViewState, rows: int, width: int) -> list[Text]:
    """A script's step time as it goes, stacked by phase. With several sizes, beside their plot."""
    run, series = state.run, state.series
    if run is None:
        return []
    swept = series is not None and sum(bool(point.cost) for point in series.points) > 1
    # Only a swept script has a cost bar and fits under its chart.
    height = plots.chart_rows(rows - STEP_ROWS, alone=not swept)
    own = width // 2 if swept else width
    title = line(("step time", BOLD), " by phase")
    title = first_that_fits(own - 1, line(title, (f"  A step is {run.step}.", FAINT)), title)
    columns = stacked_steps(run.history, own - swept, height - 3)
    chart = [title, *(line(*one) for one in columns)]
    if swept:
        chart = side_by_side(chart, own, plots.scaling_plot(state, height, width - own))
    figures = [line(figure) for figure in steps.step_figures(run)]
    return [*chart, *flow(_phase_keys(run), width), *flow(figures, width, gap=3)]


def _phase_keys(run: WatchedRun) -> Iterator[Text]:
    if run.steady and run.steady.cost:
        whole = run.steady.cost
        yield line((f"step {format_time(whole)}", BOLD))
        for name, time in run.steady.phases.items():
            share = format_share(time.value / (whole.value or 1.0))
            named = f" {steps.phase_name(run, name)} {format_time(time.value)}"
            if time.value:
                yield line(PHASE_MARKS[name], named, (f" {share}", FAINT))
    for kind, mark in APART_MARKS.items():
        if any(kind in one.apart for one in run.history):
            yield line((f"{mark} {_APART.get(kind, 'unsteady')}", FAINT))


def _timelines(state: ViewState, rows: int, width: int) -> list[Text]:
    """When each device of a trace file was busy, and with what."""
    traced = [device for device in state.report.devices if device.activity.timeline]
    each = min(max((rows - 4) // max(len(traced), 1) - 3, 1), TALLEST_TIMELINE)
    each -= each % 2 * (each > 3)  # so that one row ends at 50%
    return [text for device in traced for text in _timeline(device, each, width)]


def _timeline(device: Device, rows: int, width: int) -> list[Text]:
    activity, columns = device.activity, max(width - TIMELINE_MARGIN, 1)
    busy = resample(activity.timeline, columns)
    kernels = resample(activity.kernel_timeline, columns) if activity.kernel_timeline else busy
    share = (f"busy {format_share(device.efficiency)}", RATINGS[device.rating] + BOLD)
    key = [line((f"device {activity.device} ", BOLD), share), line(("█", _KERNELS), " kernels")]
    key += [line(("▒", _COPIES), " copies and memsets"), line(("blank: idle", FAINT))]
    lines = flow(key, width, gap=3)
    for row in reversed(range(rows)):
        cells = [_busy_cell(*shares, row, rows) for shares in zip(busy, kernels, strict=True)]
        runs = groupby(cells, key=lambda cell: _COPIES if cell == "▒" else _KERNELS)
        tick = {rows: "100% ┤", rows / 2: " 50% ┤"}.get(row + 1, "     │")  # of a row's top
        lines.append(line((tick, FAINT), *(("".join(run), style) for style, run in runs)))
    start, end = "  0% └ 0 ", f" {format_time(activity.span)}"
    return [*lines, line((start + "─" * (width - len(start) - len(end)) + end, FAINT))]


def _busy_cell(busy: float, kernels: float, row: int, rows: int) -> str:
    """Kernels from the bottom up, and above them whatever else kept the device busy."""
    whole, part = (min(max(share * rows - row, 0.0), 1.0) for share in (busy, kernels))
    return "▒" if whole - part > max(part, 0.25) else column_cell(busy, row, rows)


def _surface(state: ViewState, rows: int, width: int) -> list[Text]:
    """The formula of a grid of several size axes, over its heat map."""
    if (place := state.surface) is None:
        return []
    surface, height = place.surface, max(rows - AROUND_HEAT, LEAST_HEAT_ROWS)
    settled = surface.holds or state.report.status != "running"
    style = KEY if surface.holds else WARNING if settled else FAINT
    return [
        *heading(f"Surface of {heat_title(surface, place.heat)}", width),
        *wrap(width, (verdict(surface), style), indent=2),
        *_heat_map(place, state.selection.misses, height, width),
        *wrap(width, _about_cell(place.cell), indent=2),
    ]


def _about_cell(cell: Cell) -> str:
    where = format_params({**cell.sizes})
    if cell.seconds is None:
        return f"{where}: {'failed' if cell.source == 'failed' else 'not measured'}"
    if cell.miss is None:
        return f"{where}: {format_time(cell.seconds)}, {cell.source}"
    unseen = ", which has not seen it," * (cell.source == "check")
    off = f"the formula{unseen} is off by {format_change(cell.miss)}"
    return f"{where}: {format_time(cell.seconds)}; {off}"


def _heat_map(place: SurfacePlace, misses: bool, height: int, width: int) -> list[Text]:
    """The cells around the chosen one, as text so that they can be read without colour too."""
    heat, axes, chosen = place.heat, place.surface.grid.axes, place.cell
    across, down = axes[0], axes[-1]
    labels = {size: printable(f"{down}={format_size(size)} ") for size in heat.rows}
    margin = min(max(map(cell_len, (*labels.values(), f"{printable(across)}  "))), WIDEST_LABEL)
    texts = [printable(cell_text(cell, misses)) for row in heat.rows.values() for cell in row]
    least = 2 + max(map(len, (*texts, *map(format_size, heat.columns))))
    room = width - margin - 2
    columns = window(len(heat.columns), heat.columns.index(chosen.sizes[across]), room // least)
    each = max(least, min(WIDEST_CELL, room // len(columns)))
    sizes = list(heat.rows)
    rows = window(len(sizes), sizes.index(chosen.sizes[down]), height)
    heads = (format_size(heat.columns[at]).rjust(each - 1) + " " for at in columns)
    before, after = "◂" if columns[0] else " ", "▸" * (columns[-1] < len(heat.columns) - 1)
    lines = [line(fit(line((across, BOLD)), margin), before, ("".join(heads), BOLD), after)]
    for at in rows:
        more = "▴" if at == rows[0] > 0 else "▾" if at == rows[-1] < len(sizes) - 1 else " "
        cells = (heat.rows[sizes[at]][column] for column in columns)
        drawn = (_heat_cell(cell, cell == chosen, misses, each) for cell in cells)
        lines.append(line(fit(line((labels[sizes[at]], BOLD)), margin), more, *drawn))
    return lines + flow(_heat_key(heat, misses), width)


def _heat_cell(cell: Cell, chosen: bool, misses: bool, width: int) -> Text:
    text, shade = printable(cell_text(cell, misses)), cell.miss_shade if misses else cell.shade
    style = BAD if cell.source == "failed" else FAINT
    if shade is not None:
        style = RAMP[min(int(shade * len(RAMP)), len(RAMP) - 1)]
    if chosen:
        return line((f"[{text}]".rjust(width), BOLD + Style(color=style.color)))
    return line((f"{text} ".rjust(width), style))


def _heat_key(heat: HeatMap, misses: bool) -> list[Text]:
    ramp = [("  ", style) for style in RAMP]
    if misses:
        low, high = format_change(-WORST_MISS), format_change(WORST_MISS)
        return [line((f"formula against measured: {low} ", FAINT), *ramp, (f" {high}", FAINT))]
    ends = [format_time(end) for end in heat.span or ()]
    scale = [line((f"{ends[0]} ", FAINT), *ramp, (f" {ends[1]}", FAINT))] if ends else []
    return [*scale, line((cell_key(heat), FAINT))]


PICTURES: dict[PictureId, Callable[[ViewState, int, int], list[Text]]] = {
    "series": _series_name,
    "runs": _run_names,
    "plot": plots.plot,
    "turns": plots.turns,
    "steps": _steps,
    "timeline": _timelines,
    "cost-bar": plots.cost_bar,
    "findings": banner.findings,
    "heat-map": _surface,
    "tree": tree.tree,
    "memory-plot": plots.peak_memory,
    "roofline": plots.under_roof,
    "gpu-history": node.gpu_history,
    "host-history": node.host_history,
    "node": node.node_panel,
}
