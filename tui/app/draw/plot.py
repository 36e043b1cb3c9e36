"""A plot: traces of points and curves, with axes whose labels never collide."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from rich.style import Style
from textual.strip import Strip

from ....engine.analysis.plots import PlotPoint
from ....engine.units import format_size
from .axes import Axis, drawable, size_axis, value_axis
from .canvas import Layer, Position, draw_canvas
from .lines import BLANK, fill, line, measure, printable
from .palette import CHOSEN, FAINT

SMALLEST_PLOT = (24, 5)  # columns and rows, labels included
MOST_POINTS = 400  # for each trace: more than there are columns, and plotext slows beyond it
NARROWEST_BAND = 0.4  # rows; a narrower one would only blur the curve
LABEL_WIDTH = 7  # "100 µs" and a space; a constant margin keeps the plot still


@dataclass(frozen=True)
class Trace:
    style: Style
    marker: str
    points: Sequence[PlotPoint] = ()
    curve: Sequence[PlotPoint] = ()
    intervals: bool = False  # draw the points' whiskers and the curve's band


@dataclass(frozen=True)
class Plot:
    traces: Sequence[Trace]  # the last is on top
    label: Callable[[float], str]  # of a value
    log_sizes: bool
    log_values: bool
    boundaries: Sequence[float] = ()
    cursor: PlotPoint | None = None
    reach: Sequence[PlotPoint] = ()  # more that the axes must cover


def draw_plot(plot: Plot, width: int, height: int) -> list[Strip]:
    """Exactly `height` lines."""
    points = _shown(plot, [point for trace in plot.traces for point in trace.points])
    if width < SMALLEST_PLOT[0] or height < SMALLEST_PLOT[1]:
        return fill([], height)
    if not points:
        note = "No values above zero: l shows a linear scale." if _any(plot) else "No samples yet."
        return fill([*[BLANK] * (height // 2), line((note.center(width).rstrip(), FAINT))], height)
    points += _shown(plot, plot.reach)
    x = size_axis([point.size for point in points], plot.log_sizes)
    y = value_axis([point.value for point in points], plot.log_values)
    rows = height - 2
    labels = _value_ticks(y, rows, plot.label)
    margin = max([LABEL_WIDTH - 1, *map(measure, labels.values())]) + 1
    columns = width - margin - 1
    if columns < SMALLEST_PLOT[0] // 2:
        return fill([], height)
    canvas = draw_canvas(_layers(plot, x, y, rows), columns, rows)
    body = [
        line(
            (printable(labels.get(row, "")).rjust(margin - 1) + " ", FAINT),
            ("┤" if row in labels else "│", FAINT),
            strip,
        )
        for row, strip in zip(reversed(range(rows)), fill(canvas, rows), strict=True)
    ]
    return [*body, *_size_ruler(x, sorted({point.size for point in points}), margin, columns)]


def _any(plot: Plot) -> bool:
    return any(trace.points for trace in plot.traces)


def _shown(plot: Plot, points: Iterable[PlotPoint]) -> list[PlotPoint]:
    return [
        point
        for point in points
        if drawable(point.size, plot.log_sizes) and drawable(point.value, plot.log_values)
    ]


def _layers(plot: Plot, x: Axis, y: Axis, rows: int) -> list[Layer]:
    """Regime boundaries and bands at the back, then curves, then points."""

    def place(points: Iterable[PlotPoint]) -> tuple[Position, ...]:
        return tuple((x.position(p.size), y.position(p.value)) for p in _shown(plot, points))

    middles = [(row + 0.5) / rows for row in range(rows)]
    edges = [x.position(size) for size in plot.boundaries if drawable(size, x.log)]
    back = [Layer(tuple((edge, middle) for edge in edges for middle in middles), FAINT, "┊")]
    curves, marks = [], []
    for trace in plot.traces:
        points = trace.points[:: len(trace.points) // MOST_POINTS + 1]
        if trace.intervals:
            faint = trace.style + FAINT
            band = _intervals(_shown(plot, trace.curve), x, y)
            if any((high - low) * rows > NARROWEST_BAND for _, low, high in band):
                back.append(Layer(tuple((at, low) for at, low, _ in band), faint))
                back.append(Layer(tuple((at, high) for at, _, high in band), faint))
            whiskers = [
                (at, middle)
                for at, low, high in _intervals(_shown(plot, points), x, y)
                for middle in middles
                if low <= middle <= high
            ]
            marks.append(Layer(tuple(whiskers), faint, "│"))
        curves.append(Layer(place(trace.curve), trace.style))
        marks.append(Layer(place(points), trace.style, trace.marker))
    if plot.cursor:
        top = plot.traces[-1]
        marks.append(Layer(place([plot.cursor]), top.style + CHOSEN, top.marker))
    return [layer for layer in (*back, *curves, *marks) if layer.positions]


def _intervals(points: Iterable[PlotPoint], x: Axis, y: Axis) -> list[tuple[float, float, float]]:
    """The position of each point that has an interval, and of the interval's two ends."""
    return [
        (x.position(point.size), y.position(point.low), y.position(point.high))
        for point in points
        if point.low is not None
        and point.high is not None
        and drawable(point.low, log=False)
        and drawable(point.high, log=False)
    ]


def _value_ticks(y: Axis, rows: int, label: Callable[[float], str]) -> dict[int, str]:
    """Labels by row. Tall plots get a blank row between labels."""
    for ticks in y.tick_choices():
        cells = [y.cell(tick, rows) for tick in ticks]
        if len(ticks) <= max(3, rows * 0.55) and len(set(cells)) == len(cells):
            return {cell: label(tick) for cell, tick in zip(cells, ticks, strict=True)}
    return {}


def _size_ruler(x: Axis, sizes: Sequence[float], margin: int, columns: int) -> list[Strip]:
    """The measured sizes where they all fit, else round numbers."""
    binary = sum(size % 64 == 0 for size in sizes) * 2 > len(sizes) or _doubling(sizes)
    placed: list[tuple[int, int, str]] = []
    for ticks in (sizes, *x.tick_choices(binary)):
        placed = []
        for tick in ticks[:columns]:
            text, cell = _size_label(tick), x.cell(tick, columns)
            start = min(
                max(margin + 1 + cell - len(text) // 2, 0), margin + 1 + columns - len(text)
            )
            placed.append((cell, start, text))
        if all(a[1] + len(a[2]) + 2 <= b[1] for a, b in pairwise(placed)):
            break
    cells = {cell for cell, _, _ in placed}
    rule = "".join("┬" if cell in cells else "─" for cell in range(columns))
    names = ""
    for _, start, text in placed:
        names = names.ljust(start) + text
    return [line((" " * margin + "└" + rule, FAINT)), line((names, FAINT))]


def _doubling(sizes: Sequence[float]) -> bool:
    return len(sizes) > 2 and all(size >= 1 and int(size) & (int(size) - 1) == 0 for size in sizes)


def _size_label(size: float) -> str:
    """As it would be typed: `64K`, or `1e6` for a round decimal."""
    mantissa, _, exponent = f"{size:e}".partition("e")
    decimal = f"{float(mantissa):g}e{int(exponent)}"
    usual = format_size(size)
    return (
        decimal
        if len(usual) > 5 and float(decimal) == size and len(decimal) < len(usual)
        else usual
    )
