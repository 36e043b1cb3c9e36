"""A plot: traces of points and curves, with axes whose labels never collide."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from rich.style import Style
from textual.strip import Strip

from ....engine.analysis.plots import PlotPoint
from ....engine.units import format_size
from .axes import Axis, drawable, row_axis, size_axis
from .canvas import Layer, Position, draw_canvas
from .lines import BLANK, fill, line, measure, printable
from .palette import CHOSEN, FAINT

SMALLEST_PLOT = (24, 5)  # columns and rows, labels included
OFF_CENTRE = 0.3  # rows: how far from the middle of its row a labelled value may lie
FINE_ROW = 0.09  # decades: in a row this thin, a label is within a tenth of the truth anyway
ROOMY = 16  # rows; in fewer, the sizes are written on their axis, which frees one
MOST_POINTS = 400  # for each trace: more than there are columns, and plotext slows beyond it
NARROWEST_BAND = 1.25  # rows; a narrower one would only blur the curve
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
    compact = height < ROOMY
    rows = height - (1 if compact else 2)
    y = row_axis([point.value for point in points], plot.log_values, rows)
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
    ticks = _size_ticks(x, sorted({point.size for point in points}), columns)
    return [*body, *_ruler(ticks, margin, columns, compact)]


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
            band = _intervals(_shown(plot, trace.curve[:: 1 if rows > ROOMY else 2]), x, y)
            wide = [(at, ends) for at, *ends in band if (ends[1] - ends[0]) * rows > NARROWEST_BAND]
            back.append(Layer(tuple((at, end) for at, ends in wide for end in ends), faint))
            whiskers = [
                (at, middle)
                for at, low, high in _intervals(_shown(plot, points), x, y)
                for middle in middles
                if low <= middle <= high
            ]
            marks.append(Layer(tuple(whiskers), faint, "│"))
        curves.append(Layer(place(trace.curve), trace.style, joined=True))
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
    """Labels by row: round values with a row between them, or else some rows' own values."""
    for ticks in y.tick_choices():
        cells = [y.cell(tick, rows) for tick in ticks]
        exact = all(abs(y.position(tick) * rows % 1 - 0.5) < OFF_CENTRE for tick in ticks)
        fine = y.log and math.log10(y.high / y.low) / rows < FINE_ROW
        if 2 <= len(set(cells)) == len(cells) <= max(3, rows // 2 + 1) and (exact or fine):
            return {cell: label(tick) for cell, tick in zip(cells, ticks, strict=True)}
    middles = {row: y.value((row + 0.5) / rows) for row in (0, rows // 2, rows - 1)}
    return {row: label(float(f"{value:.2g}")) for row, value in middles.items()}


def _size_ticks(x: Axis, sizes: Sequence[float], columns: int) -> list[tuple[int, int, str]]:
    """The cell, and the label's start and text: of the sizes if all fit, else of round numbers."""
    binary = sum(size % 64 == 0 for size in sizes) * 2 > len(sizes) or _doubling(sizes)
    for ticks in (sizes, *x.tick_choices(binary)):
        labels = [(x.cell(tick, columns), _size_label(tick)) for tick in ticks[:columns]]
        placed = [
            (cell, min(max(cell - len(text) // 2, 0), columns - len(text)), text)
            for cell, text in labels
        ]
        if all(a[1] + len(a[2]) + 2 <= b[1] for a, b in pairwise(placed)):
            return placed
    return []


def _ruler(
    ticks: Sequence[tuple[int, int, str]], margin: int, columns: int, compact: bool
) -> list[Strip]:
    names = ""
    for _, start, text in ticks:
        names = names.ljust(start) + text
    if compact:
        gaps = re.sub(r"(?<!\S) (?!\S)", "─", names.ljust(columns))
        return [line((" " * margin + "└" + gaps, FAINT))]
    cells = {cell for cell, _, _ in ticks}
    rule = "".join("┬" if cell in cells else "─" for cell in range(columns))
    return [line((" " * margin + "└" + rule, FAINT)), line((" " * (margin + 1) + names, FAINT))]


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
