"""The chosen series against size, among the others, under a legend that names every mark."""

import math
from collections.abc import Callable
from dataclasses import replace

from rich.text import Text

from ....engine.analysis.plots import Mode, PlotData, PlotPoint, plot_data, predicted_point
from ....engine.analysis.scaling.split import break_even_size
from ....engine.analysis.series import Series
from ....engine.nouns import plural
from ....engine.units import TIME
from ... import document as tables
from ...document.names import approximate_size
from ...plot.bars import bar
from ...plot.chart import BAND, REGIME, Chart, Plotted, draw_chart, short_label
from ...plot.palette import BOLD, FAINT, PLAIN, series_marker, series_style
from ...text import format_amount, format_rate, per
from ..lines import fit, flow, line, printable, wrap
from ..state import DashboardState
from .drawing import Drawing

MOST_TOGETHER = 6  # more curves than this cannot be told apart in terminal cells
MOST_NAMED = 12  # with every series plotted; the rest are faint dots
ROWS_PER_CURVE = 3
SYNCHRONOUS = 0.9  # dispatch above this share of wall time is wall time, and is not drawn twice


class ScalingPlot(Drawing[DashboardState]):
    def draw(self, value: DashboardState, width: int, height: int) -> list[Text]:
        state, series = value, value.series
        if series is None:
            return []
        if series.axis is None:
            return _single_points(state, series, width, height)
        others = _companions(state, series, height)
        named = others[:MOST_NAMED]
        while True:
            # A series that the legend has no room to name is not drawn with a marker of its own.
            unnamed = others[len(named) :] if state.selection.scope == "all" else []
            keys = _legend(state, series, named, len(unnamed))
            if not named or len(flow(keys, width)) <= max(2, height // 6):
                break
            named.pop()
        chart = _chart(state, series, named, unnamed)
        legend = flow(keys, width)
        body = draw_chart(chart, width, height - len(legend))
        if any(BAND in row.plain for row in body):
            legend = flow(
                [*keys, line((BAND, series_style(state.index)), (" 95% band", FAINT))], width
            )
            body = draw_chart(chart, width, height - len(legend))
        return [*legend, *body]


def _data(state: DashboardState, index: int) -> PlotData:
    mode = state.selection.mode
    return state.once(("plot", index, mode), lambda: plot_data(state.report.series[index], mode))


def _chart(state: DashboardState, series: Series, named: list[int], unnamed: list[int]) -> Chart:
    selection, style, data = state.selection, series_style(state.index), _data(state, state.index)
    mode = selection.mode
    plotted = [
        Plotted(series_style(at), series_marker(at), other.points, other.curve)
        for at in named
        for other in [_data(state, at)]
    ]
    if state.pair:
        before = plot_data(state.pair.a, mode)
        plotted.append(Plotted(FAINT, "○", before.points, before.curve))
    for marker, _, points in _host_and_device(data):
        plotted += [
            Plotted(style + FAINT, marker, curve=points),
            Plotted(style + BOLD, marker, points),
        ]
    plotted.append(Plotted(style, series_marker(state.index), data.points, data.curve, True))
    asked = () if selection.what_if is None else predicted_point(series, mode, selection.what_if)
    if asked:
        plotted.append(Plotted(style + BOLD, "?", asked, intervals=True))
    chosen = (
        point for point in data.points if selection.size is not None and point.size == state.size
    )
    return Chart(
        plotted,
        _labeller(mode, series),
        log_sizes=selection.log,
        log_values=_log_values(state),
        binary_values=series.quantity.base_unit == "B" and mode in ("time", "per-unit"),
        boundaries=data.boundaries,
        break_even=_break_even(series),
        cursor=asked[0] if asked else next(chosen, None),
        crowd=[point for at in unnamed for point in _points(state, at)],
        reach=[PlotPoint(point.size, 0.0) for point in data.points[:1] if mode == "residuals"],
    )


def _points(state: DashboardState, index: int) -> tuple[PlotPoint, ...]:
    """Without the fit, whose curve is most of the work, unless residuals need it."""
    series, mode = state.report.series[index], state.selection.mode
    bare = series if mode == "residuals" else replace(series, fit=None)
    return state.once(("points", index, mode), lambda: plot_data(bare, mode).points)


def _break_even(series: Series) -> tuple[float, str] | None:
    size = break_even_size(series)
    if size is None:
        return None
    # Where it may be zero, the text gives its upper bound, so the line is drawn there too.
    bounded = size.low is not None and size.low <= 0 and size.high is not None
    at = size.high if bounded and size.high and size.high < math.inf else size.value
    return at, printable(f"break-even {approximate_size(series, size)}")


def _log_values(state: DashboardState) -> bool:
    """A derived difference can be negative, and a log scale would hide it."""
    positive = all(point.value > 0 for point in _data(state, state.index).points)
    return state.selection.log and state.selection.mode != "residuals" and positive


def _companions(state: DashboardState, series: Series, height: int) -> list[int]:
    """The other series to draw: on the same axes, and few enough to tell apart."""
    every, selection = state.report.series, state.selection
    others = [
        at
        for at, one in enumerate(every)
        if at != state.index
        and (one.axis, one.quantity) == (series.axis, series.quantity)
        and (selection.mode in ("time", "residuals") or one.unit == series.unit)
    ]
    if selection.scope != "related":
        return others if selection.scope == "all" else []
    if selection.mode == "residuals" or state.pair:
        return []
    most = min(max(height // ROWS_PER_CURVE, 2), MOST_TOGETHER)
    if len(others) >= most or any(point.usage.busy for point in series.points):
        others = [at for at in others if every[at].case == series.case]
    if len(others) > most:
        others = [at for at in others if at == series.baseline]
    return others


def _host_and_device(data: PlotData) -> list[tuple[str, str, tuple[PlotPoint, ...]]]:
    wall = {point.size: point.value for point in data.points}
    apart = any(
        not SYNCHRONOUS < point.value / wall[point.size] < 1 / SYNCHRONOUS
        for point in data.dispatch
        if wall.get(point.size)
    )
    sides = [
        ("h", "host", data.dispatch if apart or data.device else ()),
        ("d", "device", data.device),
    ]
    return [side for side in sides if side[2]]


def _labeller(mode: Mode, series: Series) -> Callable[[float], str]:
    def label(value: float) -> str:
        if value == 0:
            return "0"
        if mode == "residuals":
            return f"{100 * value:+.4g}%"
        text = series.quantity.format(value)
        if mode == "throughput":  # format_rate takes a cost, and its "B/s" suits only bytes
            text = format_rate(math.nextafter(1 / value, 0), "B")
            text = text if series.unit == "B" and series.quantity == TIME else text[:-3]
        return short_label(text)

    return label


def _legend(state: DashboardState, series: Series, named: list[int], unnamed: int) -> list[Text]:
    unit = plural(series.unit or series.axis or "unit")
    quantity, data = series.quantity, _data(state, state.index)
    rate = f"{unit} per {'second' if quantity == TIME else quantity.base_unit}"
    what = {
        "time": quantity.name,
        "per-unit": f"{quantity.name} {per(series.unit or series.axis)}",
        "throughput": "throughput" if series.unit == "B" and quantity == TIME else rate,
        "residuals": "measured ÷ fit − 1",
    }[state.selection.mode]
    log_sizes = f"log {series.axis}" if state.selection.log else "linear"
    scale = "log-log" if _log_values(state) else log_sizes
    keys = [line((what, BOLD), f" against {series.axis}", (f", {scale} ", FAINT))]
    for at in (state.index, *named):
        name = tables.label(state.report.series[at], state.report)
        style = BOLD if at == state.index else PLAIN
        keys.append(line((series_marker(at), series_style(at)), " ", (name, style)))
    own = series_style(state.index) + BOLD
    keys += [line((marker, own), f" {name}") for marker, name, _ in _host_and_device(data)]
    keys += [line(("○", FAINT), " A, the other session" if state.against else " A")] * bool(
        state.pair
    )
    keys += [line((f"⠂ {unnamed} more series", FAINT))] * bool(unnamed)
    return keys + [line((f"{REGIME} regime", FAINT))] * bool(data.boundaries)


def _single_points(state: DashboardState, series: Series, width: int, height: int) -> list[Text]:
    """Series without a size axis have nothing to plot against, and are drawn as bars."""
    costs = {
        at: one.points[0].cost
        for at, one in enumerate(state.report.series)
        if one.axis is None and one.points and one.quantity == series.quantity
    }
    longest = max((cost.value for cost in costs.values() if cost), default=0.0)
    place = list(costs).index(state.index) if state.index in costs else 0
    shown = list(costs)[max(min(place - height // 2, len(costs) - height + 1), 0) :][:height]
    names = {at: line(tables.label(state.report.series[at], state.report)) for at in shown}
    name_width = min(max((name.cell_len for name in names.values()), default=0), width // 3)
    lines, end = [], 0
    for at in shown:
        cost = costs[at]
        names[at].stylize(BOLD if at == state.index else PLAIN)
        first, *rest = wrap(name_width, names[at], indent=1)
        share = cost.value / longest if cost and longest > 0 else 0.0
        drawn = (bar(share, width - name_width - 15).rstrip(), series_style(at))
        marker = (series_marker(at), series_style(at))
        amount = format_amount(cost.value if cost else None, series.quantity).rjust(10)
        lines += [line(marker, " ", fit(first, name_width), amount, "  ", drawn)]
        lines += [line("  ", text) for text in rest]
        end = len(lines) if at == state.index else end
    caption = line((series.quantity.name, BOLD), " of the cases that have no size")
    return [caption, *lines[max(end - height + 1, 0) :]]
