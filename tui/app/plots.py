"""The dashboard's charts against size, and the bar that splits a call's cost.

Each takes the state, the rows of the whole view and its own width, and gives its lines.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from rich.text import Text

from ...engine.analysis.capacity import memory_plot
from ...engine.analysis.knobs import as_change
from ...engine.analysis.plots import Mode, PlotData, PlotPoint, plot_data, predicted_point, roofline
from ...engine.analysis.scaling.predict import CostSplit, break_even_size, split_at
from ...engine.analysis.series import Series
from ...engine.nouns import plural
from ...engine.stats.estimate import Estimate
from ...engine.units import MEMORY, TIME, format_bytes
from ..document.names import approximate_size, at_size, label
from ..document.view_state import ViewState
from ..plot.bars import bar
from ..plot.chart import BAND, CEILING, REGIME, Chart, Plotted, draw_chart
from ..plot.palette import BOLD, FAINT, FIXED, MARGINAL, PLAIN, WARNING, series_marker, series_style
from ..text import format_amount, format_share, format_tick, per
from .styled import fill, first_that_fits, fit, flow, line, printable, shorten, side_by_side, wrap

MOST_TOGETHER = 6  # more curves than this cannot be told apart in terminal cells
MOST_NAMED = 12  # with every series plotted; the rest are faint dots
ROWS_PER_CURVE = 3
SYNCHRONOUS = 0.9  # dispatch above this share of wall time is wall time, and is not drawn twice
UNSEEN = 1e-9  # a marginal share below this is rounding error, or negative
CHART_ROWS = (8, 30)  # the fewest that can be read, and the most that help
UNDER_CHART = 6  # rows that stay in sight with it: the cost bar and a few fits
CHART_SHARE = 0.7  # of a tall view


def chart_rows(rows: int, alone: bool = False) -> int:
    """It depends only on the view's height, so that a chart holds still while a run goes on."""
    wanted = rows if alone else min(rows - UNDER_CHART, int(rows * CHART_SHARE))
    return min(max(wanted, CHART_ROWS[0]), CHART_ROWS[1])


def plot(state: ViewState, rows: int, width: int) -> list[Text]:
    return scaling_plot(state, chart_rows(rows), width)


def turns(state: ViewState, rows: int, width: int) -> list[Text]:
    """Both sides of a run in turns, beside their ratio at each size."""
    height, half = chart_rows(rows), width // 2
    if ratios := _ratio_plot(state, height, width - half - 1):
        return side_by_side(scaling_plot(state, height, half), half + 1, ratios)
    return scaling_plot(state, height, width)


def scaling_plot(state: ViewState, height: int, width: int) -> list[Text]:
    """The chosen series among the others, under a legend that names every mark."""
    series = state.series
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
    lines = _under_legend(keys, chart, height, width)
    if any(BAND in row.plain for row in lines):
        band = line((BAND, series_style(state.index)), (" 95% band", FAINT))
        return _under_legend([*keys, band], chart, height, width)
    return lines


def _under_legend(keys: list[Text], chart: Chart, height: int, width: int) -> list[Text]:
    legend = flow(keys, width)
    return fill([*legend, *draw_chart(chart, width, height - len(legend))], height)


def _data(state: ViewState, index: int) -> PlotData:
    mode = state.selection.mode
    return state.once(("plot", index, mode), lambda: plot_data(state.report.series[index], mode))


def _chart(state: ViewState, series: Series, named: list[int], unnamed: list[int]) -> Chart:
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


def _points(state: ViewState, index: int) -> tuple[PlotPoint, ...]:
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


def _log_values(state: ViewState) -> bool:
    """A derived difference can be negative, and a log scale would hide it."""
    positive = all(point.value > 0 for point in _data(state, state.index).points)
    return state.selection.log and state.selection.mode != "residuals" and positive


def _companions(state: ViewState, series: Series, height: int) -> list[int]:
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
    def labelled(value: float) -> str:
        if value == 0:
            return "0"
        if mode == "residuals":
            return f"{100 * value:+.4g}%"
        if mode == "throughput":
            return format_tick(value, "B/s" * (series.unit == "B" and series.quantity == TIME))
        return format_tick(value, series.quantity)

    return labelled


def _legend(state: ViewState, series: Series, named: list[int], unnamed: int) -> list[Text]:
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
        name = label(state.report.series[at], state.report)
        style = BOLD if at == state.index else PLAIN
        keys.append(line((series_marker(at), series_style(at)), " ", (name, style)))
    own = series_style(state.index) + BOLD
    keys += [line((marker, own), f" {name}") for marker, name, _ in _host_and_device(data)]
    keys += [line(("○", FAINT), " A, the other session" if state.against else " A")] * bool(
        state.pair
    )
    keys += [line((f"⠂ {unnamed} more series", FAINT))] * bool(unnamed)
    return keys + [line((f"{REGIME} regime", FAINT))] * bool(data.boundaries)


def _single_points(state: ViewState, series: Series, width: int, height: int) -> list[Text]:
    """Series without a size axis have nothing to plot against, and are drawn as bars."""
    costs = {
        at: one.points[0].cost
        for at, one in enumerate(state.report.series)
        if one.axis is None and one.points and one.quantity == series.quantity
    }
    longest = max((cost.value for cost in costs.values() if cost), default=0.0)
    place = list(costs).index(state.index) if state.index in costs else 0
    shown = list(costs)[max(min(place - height // 2, len(costs) - height + 1), 0) :][:height]
    names = {at: line(label(state.report.series[at], state.report)) for at in shown}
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


def cost_bar(state: ViewState, rows: int, width: int) -> list[Text]:
    """One call at the chosen size, split into fixed and marginal cost."""
    series, sizes = state.series, (state.selection.what_if, state.size, state.wanted_size)
    if state.selection.size is None:  # `--at` is shown as given, as the findings do
        sizes = sizes[0], sizes[2], sizes[1]
    size = next((one for one in sizes if one is not None), None)
    if series is None or size is None:
        return []
    where = at_size("", size, series.axis).strip()
    split = split_at(series, size)
    if split is None:
        return fill(shorten(_no_split(state, series, where, width), 2, width), 2)
    return [_labels(split, series, where, width), _bar(split, width)]


def _no_split(state: ViewState, series: Series, where: str, width: int) -> list[Text]:
    point = state.point if state.selection.what_if is None else None
    measured = ""
    if point and point.cost:
        at = at_size("", point.size, series.axis)
        measured = f"{format_amount(point.cost, series.quantity)}{at}. "
    why = (series.fit.caveat or "the fit gives no fixed cost") if series.fit else "there is no fit"
    unknown = f"No split into fixed and marginal{'' if measured else ' ' + where}: {why}"
    return wrap(width, (measured, BOLD), (unknown, FAINT))


def _labels(split: CostSplit, series: Series, where: str, width: int) -> Text:
    """Each part over its own end of the bar, and the total between them."""

    def labels(name: str, cost: Estimate | float, share: float, detail: int) -> str:
        amount = cost.value if isinstance(cost, Estimate) and detail < 2 else cost
        if detail == 0:
            return f"{name} {format_share(share)}"
        return f"{name} {format_amount(amount, series.quantity)} ({format_share(share)})"

    forms = []
    for detail in (2, 1, 0):  # with intervals, with amounts, or with shares alone
        fixed = labels("fixed", split.fixed, split.fixed_share, detail)
        marginal = labels("marginal", split.marginal, split.marginal_share, detail)
        if split.marginal_share < UNSEEN:  # a flat fit, or a cost that falls as the size grows
            fixed = f"fixed {format_amount(split.fixed, series.quantity)}"
            marginal = "marginal not seen"
        left, right = line((fixed, FIXED + BOLD)), line((marginal, MARGINAL + BOLD))
        total = format_amount(split.total if detail == 2 else split.total.value, series.quantity)
        middle = line((total, BOLD), f" {where}", (", extrapolated" * split.extrapolated, WARNING))
        spare = max(width - left.cell_len - middle.cell_len - right.cell_len, 4)
        forms.append(line(left, " " * (spare // 2), middle, " " * (spare - spare // 2), right))
    return first_that_fits(width, *forms, middle)


def _bar(split: CostSplit, width: int) -> Text:
    """The two parts differ in texture too, for terminals without colour."""
    cells = round(min(split.fixed_share, 1.0) * width)
    return line(("█" * cells, FIXED), ("▒" * (width - cells), MARGINAL))


def _ratio_plot(state: ViewState, height: int, width: int) -> list[Text]:
    found, times = state.comparison, state.pair.times if state.pair else {}
    points = [
        PlotPoint(size, relative.value, relative.low, relative.high)
        for size, change in times.items()
        if size is not None and (relative := as_change(change.ratio))
    ]
    if not (found and points):
        return []
    keys = [line(("B ÷ A − 1", BOLD)), line((f"⠒ ±{format_share(found.threshold)}", FAINT))]
    limits = [
        [PlotPoint(each.size, sign * found.threshold) for each in (points[0], points[-1])]
        for sign in (-1, 1)
    ]
    own = Plotted(series_style(state.index), series_marker(state.index), points, intervals=True)
    chart = Chart(
        [*(Plotted(FAINT, " ", curve=each) for each in limits), own],
        lambda change: f"{100 * change:+.4g}%" if change else "0",
        log_sizes=state.selection.log,
        log_values=False,
        reach=[replace(point, value=1.2 * point.value) for each in limits for point in each],
    )
    return _under_legend(keys, chart, height, width)


def peak_memory(state: ViewState, rows: int, width: int) -> list[Text]:
    """Against size, under the device's capacity."""
    if (series := state.series) is None:
        return []
    data, needed = state.once(("memory plot", state.index), lambda: memory_plot(series))
    style, marker = series_style(state.index), series_marker(state.index)
    capacity = series.memory.device.capacity if series.memory else None
    keys = [
        line(("peak memory", BOLD), f" against {series.axis}"),
        line((marker, style), " measured"),
    ]
    keys += [line(("⠒", FAINT), " with all else that it needs")] * bool(needed)
    reach = [*data.curve, *needed]
    if capacity and data.curve:
        keys.append(line((CEILING, WARNING), f" capacity {format_bytes(capacity)}"))
        reach.append(PlotPoint(data.curve[-1].size, capacity))
    chart = Chart(
        [Plotted(FAINT, " ", curve=needed), Plotted(style, marker, data.points, data.curve, True)],
        lambda value: format_tick(value, MEMORY),
        log_sizes=state.selection.log,
        log_values=state.selection.log,
        binary_values=True,
        cursor=next((one for one in data.points if one.size == state.size), None),
        reach=reach,
        ceiling=capacity,
    )
    return _under_legend(keys, chart, chart_rows(rows - 2), width)


def under_roof(state: ViewState, rows: int, width: int) -> list[Text]:
    """A series' rates, under the roof of its device's peak and bandwidth."""
    found = roofline(state.series) if state.series else None
    if found is None:
        return []
    style, marker = series_style(state.index), series_marker(state.index)
    keys = [
        line(("FLOP/s", BOLD), " against FLOPs per byte"),
        line((marker, style), " sizes"),
        line(("⠒", WARNING), " the device's peak"),
    ]
    chart = Chart(
        [Plotted(WARNING, " ", curve=found.roof), Plotted(style, marker, [*found.points.values()])],
        format_tick,
        log_sizes=True,
        log_values=True,
        cursor=found.points.get(state.size),
        reach=found.roof,
    )
    return _under_legend(keys, chart, chart_rows(rows * 2 // 3), width)
