"""A chart of points and curves against size, with axes whose labels never collide.

plotext draws the inside. It aborts the process on a NaN and exhausts memory on a line far outside
its limits, so it is only ever given finite positions from 0 to 1.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import plotext
from rich.cells import cell_len
from rich.style import Style
from rich.text import Text

from ...engine.analysis.plots import PlotPoint
from ...engine.units import format_size
from .axes import Axis, cell_at, drawable, row_axis, size_axis
from .palette import CHOSEN, FAINT, FIXED, PLAIN, WARNING

BAND, REGIME, BREAK_EVEN, CEILING = "░", "┊", "╏", "─"
SMALLEST_CHART = (24, 5)  # columns and rows, labels included
OFF_CENTRE = 0.3  # rows: how far from the middle of its row a labelled value may lie
FINE_ROW = 0.09  # decades: any value in a row this thin is within 10% of the row's label
ROOMY = 16  # rows; in fewer, the sizes are written on their axis, which frees a row
MOST_POINTS = 400  # for each curve: more than there are columns, and plotext slows beyond it
NARROWEST_BAND = 1.25  # rows; a narrower one would only blur the curve
LABEL_WIDTH = 7  # "100 µs" and a space; a constant margin keeps the chart still

Position = tuple[float, float]

_FIRST_COLOUR = 16  # layers are told apart by a 256-colour index, then given their real styles
MOST_LAYERS = 256 - _FIRST_COLOUR
_RUN = re.compile(r"(?:\x1b\[38;5;(\d+)m)?([^\x1b]+)")


@dataclass(frozen=True)
class Plotted:
    """One series on a chart."""

    style: Style
    marker: str
    points: Sequence[PlotPoint] = ()
    curve: Sequence[PlotPoint] = ()
    intervals: bool = False  # draw the points' whiskers and the curve's band


@dataclass(frozen=True)
class Chart:
    series: Sequence[Plotted]  # the last is on top
    label: Callable[[float], str]  # of a value
    log_sizes: bool
    log_values: bool
    binary_values: bool = False  # ticks at powers of two
    boundaries: Sequence[float] = ()  # between regimes
    break_even: tuple[float, str] | None = None  # a size, and the text beside its line
    cursor: PlotPoint | None = None
    crowd: Sequence[PlotPoint] = ()  # of series too many to tell apart, as faint dots
    reach: Sequence[PlotPoint] = ()  # more that the axes must cover
    ceiling: float | None = None  # a value to rule across, such as a device's capacity


@dataclass(frozen=True)
class Marks:
    """One layer of the canvas: points, or a line through them, in one style."""

    positions: tuple[Position, ...]
    style: Style
    marker: str | None = None  # None is a braille dot
    joined: bool = False


def draw_chart(chart: Chart, width: int, height: int) -> list[Text]:
    """At most `height` lines, and none where there is too little room."""
    every = [*(point for series in chart.series for point in series.points), *chart.crowd]
    points = _shown(chart, every)
    if width < SMALLEST_CHART[0] or height < SMALLEST_CHART[1]:
        return []
    if not points:
        note = "No values above zero: l shows a linear scale." if every else "No samples yet."
        return [*[Text()] * (height // 2), Text.assemble((note.center(width).rstrip(), FAINT))]
    points += _shown(chart, chart.reach)
    x = size_axis([point.size for point in points], chart.log_sizes)
    compact = height < ROOMY
    rows = height - (1 if compact else 2)
    y = row_axis([point.value for point in points], chart.log_values, rows, chart.binary_values)
    labels = _value_ticks(chart, y, rows)
    margin = max([LABEL_WIDTH - 1, *map(cell_len, labels.values())]) + 1
    columns = width - margin - 1
    if columns < SMALLEST_CHART[0] // 2:
        return []
    canvas = _draw_canvas(_layers(chart, x, y, columns, rows), columns, rows)
    if chart.break_even:
        canvas = _annotated(canvas, x, *chart.break_even, columns)
    body = [
        Text.assemble(
            (labels.get(row, "").rjust(margin - 1) + (" ┤" if row in labels else " │"), FAINT), text
        )
        for row, text in zip(reversed(range(rows)), canvas, strict=False)
    ]
    ticks = _size_ticks(x, sorted({point.size for point in points}), columns)
    return [*body, *_ruler(ticks, margin, columns, compact)]


def _shown(chart: Chart, points: Iterable[PlotPoint]) -> list[PlotPoint]:
    return [
        point
        for point in points
        if drawable(point.size, chart.log_sizes) and drawable(point.value, chart.log_values)
    ]


def _layers(chart: Chart, x: Axis, y: Axis, columns: int, rows: int) -> list[Marks]:
    """Bands and upright lines at the back, then curves, then points."""
    middles = [(row + 0.5) / rows for row in range(rows)]

    def place(points: Iterable[PlotPoint]) -> tuple[Position, ...]:
        return tuple((x.position(p.size), y.position(p.value)) for p in _shown(chart, points))

    def upright(spans: Iterable[tuple[float, float, float]]) -> tuple[Position, ...]:
        return tuple((at, row) for at, low, high in spans for row in middles if low <= row <= high)

    def rules(sizes: Iterable[float]) -> tuple[Position, ...]:
        return upright((x.position(size), 0, 1) for size in sizes if drawable(size, x.log))

    bands, curves, marks = [], [Marks(place(chart.crowd), FAINT)], []
    for series in chart.series:
        points = series.points[:: len(series.points) // MOST_POINTS + 1]
        if series.intervals:
            faint = series.style + FAINT
            band = _by_column(_intervals(_shown(chart, series.curve), x, y), columns)
            wide = (span for span in band if (span[2] - span[1]) * rows > NARROWEST_BAND)
            bands.append(Marks(upright(wide), faint, BAND))
            marks.append(Marks(upright(_intervals(_shown(chart, points), x, y)), faint, "│"))
        curves.append(Marks(place(series.curve), series.style, joined=True))
        marks.append(Marks(place(points), series.style, series.marker))
    bands.append(Marks(rules(chart.boundaries), FAINT, REGIME))
    if chart.ceiling:
        across = (((at + 0.5) / columns, y.position(chart.ceiling)) for at in range(columns))
        bands.append(Marks(tuple(across), WARNING, CEILING))
    if chart.break_even:
        bands.append(Marks(rules(chart.break_even[:1]), FIXED, BREAK_EVEN))
    if chart.cursor:
        top = chart.series[-1]
        marks.append(Marks(place([chart.cursor]), top.style + CHOSEN, top.marker))
    return [layer for layer in (*bands, *curves, *marks) if layer.positions]


def _by_column(
    band: Sequence[tuple[float, float, float]], columns: int
) -> Iterable[tuple[float, float, float]]:
    """The band at the middle of every column that it crosses."""
    for (left, *before), (right, *after) in pairwise(band):
        for at in ((column + 0.5) / columns for column in range(columns)):
            if left <= at < right:
                share = (at - left) / (right - left)
                low, high = (a + share * (b - a) for a, b in zip(before, after, strict=True))
                yield at, low, high


def _annotated(canvas: list[Text], x: Axis, size: float, text: str, columns: int) -> list[Text]:
    """Writes `text` beside the line at `size`, or at the edge that it lies beyond.

    Of the places there, it takes the one that covers the fewest marks.
    """
    cell = x.cell(size, columns) if drawable(size, x.log) else -1
    text = f"◂ {text}" if cell < 0 else f"{text} ▸" if cell >= columns else text
    length = cell_len(text)
    starts = [0] if cell < 0 else [columns - length]
    if 0 <= cell < columns:
        starts = [cell + 2, cell - 1 - length]
    places = [
        (row, start)
        for row in reversed(range(len(canvas)))
        for start in starts
        if 0 <= start <= columns - length
    ]
    if not places:
        return canvas

    def covered(place: tuple[int, int]) -> int:
        row, start = place
        under = canvas[row].plain[max(start - 1, 0) : start + length + 1]
        return sum(0 if char == " " else 1 if char in (BAND, REGIME) else length for char in under)

    row, start = min(places, key=covered)
    written = Text.assemble(canvas[row][:start], (text, FIXED), canvas[row][start + length :])
    return [*canvas[:row], written, *canvas[row + 1 :]]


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


def _value_ticks(chart: Chart, y: Axis, rows: int) -> dict[int, str]:
    """Labels by row: round values with a row between them, or else some rows' own values."""
    for ticks in y.tick_choices(chart.binary_values):
        cells = [y.cell(tick, rows) for tick in ticks]
        exact = all(abs(y.position(tick) * rows % 1 - 0.5) < OFF_CENTRE for tick in ticks)
        fine = y.log and math.log10(y.high / y.low) / rows < FINE_ROW
        if 2 <= len(set(cells)) == len(cells) <= max(3, rows // 2 + 1) and (exact or fine):
            return {cell: chart.label(tick) for cell, tick in zip(cells, ticks, strict=True)}
    middles = {row: y.value((row + 0.5) / rows) for row in (0, rows // 2, rows - 1)}
    return {row: chart.label(float(f"{value:.2g}")) for row, value in middles.items()}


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
) -> list[Text]:
    names = ""
    for _, start, text in ticks:
        names = names.ljust(start) + text
    if compact:
        gaps = re.sub(r"(?<!\S) (?!\S)", "─", names.ljust(columns))
        return [Text.assemble((" " * margin + "└" + gaps, FAINT))]
    cells = {cell for cell, _, _ in ticks}
    rule = "".join("┬" if cell in cells else "─" for cell in range(columns))
    return [
        Text.assemble((" " * margin + "└" + rule, FAINT)),
        Text.assemble((" " * (margin + 1) + names, FAINT)),
    ]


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


def _draw_canvas(layers: Sequence[Marks], width: int, height: int) -> list[Text]:
    """Later layers cover earlier ones."""
    snapped = tuple(_snapped(layer, width, height) for layer in layers[-MOST_LAYERS:])
    return _draw(snapped, width, height)


def _snapped(layer: Marks, width: int, height: int) -> Marks:
    """Rounds positions to braille dots, so that a change too small to see still hits the cache."""

    def snap(position: float, dots: int) -> float:
        return (cell_at(position, dots) + 0.5) / dots

    positions = ((snap(x, 2 * width), snap(y, 4 * height)) for x, y in layer.positions)
    return replace(layer, positions=tuple(dict.fromkeys(positions)))


@lru_cache(maxsize=4)
def _draw(layers: tuple[Marks, ...], width: int, height: int) -> list[Text]:
    plotext.terminal.limit(False, False)
    figure = plotext.figure.clear().theme("simple").plot_size(width, height)
    figure.axes(False)
    for axis in "xy":
        figure.ruler(axis).lim(0, 1).alignment(lim="edge").frequency(0)
    for number, layer in enumerate(layers):
        marker = plotext.marker(layer.marker or "braille", plotext.pixel(_FIRST_COLOUR + number))
        inside = [position for position in layer.positions if _within(position)]
        for run in _clipped(layer.positions) if layer.joined else [inside]:
            if run:
                signal = figure.signal([x for x, _ in run], [y for _, y in run], marker=marker)
                figure.draw(signal.lines() if layer.joined else signal)
    return [_restyled(row, layers) for row in figure.build().string().split("\n")[:height]]


def _restyled(row: str, layers: Sequence[Marks]) -> Text:
    runs = (run for piece in row.split("\x1b[0m") for run in _RUN.findall(piece))
    return Text.assemble(
        *((text, layers[int(n) - _FIRST_COLOUR].style if n else PLAIN) for n, text in runs)
    )


def _within(position: Position) -> bool:
    return 0 <= position[0] <= 1 and 0 <= position[1] <= 1


def _clipped(positions: Sequence[Position]) -> Iterator[list[Position]]:
    """The stretches of a line that lie inside the plot."""
    run: list[Position] = []
    for start, end in pairwise(positions):
        enter, leave = 0.0, 1.0
        for a, b in zip(start, end, strict=True):
            if a != b:
                near, far = sorted(((0.001 - a) / (b - a), (0.999 - a) / (b - a)))
                enter, leave = max(enter, near), min(leave, far)
            elif not 0 <= a <= 1:
                leave = -1.0
        if enter <= leave:
            run += [_along(start, end, share) for share in ([leave] if run else [enter, leave])]
        if run and (enter > leave or not _within(end)):
            yield run
            run = []
    yield run


def _along(start: Position, end: Position, share: float) -> Position:
    return start[0] + share * (end[0] - start[0]), start[1] + share * (end[1] - start[1])
