"""Charts as inline SVG."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import accumulate, pairwise

from ...engine.analysis.plots import PlotData, PlotPoint
from ...engine.units import MEMORY, TIME, Quantity, format_size
from ..document.blocks import Chart, StackedChart
from ..plot.axes import Axis, drawable, size_axis, value_axis
from ..text import format_tick

WIDTH, HEIGHT = 520, 310
LEFT, RIGHT, TOP, BOTTOM = 62, 498, 10, 268  # the edges of the plotting area
INSET = 10  # keeps the first and last markers off those edges
MOST_TICKS = 7
# Okabe and Ito's palette for colour-blind readers, less its yellow and black. Each colour has
# its own marker too, centred on the point.
STYLES = (
    ("#0072b2", "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0"),
    ("#d55e00", "m-3.5-3.5h7v7h-7z"),
    ("#009e73", "m0-5l4.5 8h-9z"),
    ("#cc79a7", "m0-5l5 5l-5 5l-5-5z"),
    ("#e69f00", "m0 5l4.5-8h-9z"),
    ("#56b4e9", "m-1.5-5h3v3.5h3.5v3h-3.5v3.5h-3v-3.5h-3.5v-3h3.5z"),
)


@dataclass(frozen=True)
class _Scale:
    """An axis laid between two pixels. What lies beyond its limits is drawn on them."""

    axis: Axis
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = min(max(self.axis.position(value), 0.0), 1.0)
        return round(self.start + share * (self.end - self.start), 1)


def figures(chart: Chart) -> Iterator[str]:
    """Several, where it has more plots than there are styles."""
    for at in range(0, len(chart.plots), len(STYLES)):
        yield _figure(chart, chart.plots[at : at + len(STYLES)])


def _figure(chart: Chart, drawn: Sequence[tuple[str, PlotData]]) -> str:
    """Axes span the points, and with a level or a roof also the curves that lead up to it."""
    level, roof = chart.level, chart.roof
    points = [point for _, data in drawn for point in data.points]
    beyond = [*roof, *(point for _, data in drawn if level for point in data.curve)]
    extra = [p.value for _, data in drawn for p in data.device if drawable(p.value, True)]
    costs = [p.value for p in (*points, *beyond) if drawable(p.value, False)] + extra or [0.0]
    sizes = sorted({point.size for point in points if drawable(point.size, False)})
    # Size zero is drawn at the left edge, so that it does not force a linear axis.
    positive = [size for size in (*sizes, *(p.size for p in beyond)) if drawable(size, True)]
    x = _Scale(size_axis(positive or [1.0], log=True), LEFT + INSET, RIGHT - INSET)
    log = drawable(min(costs), True)
    y = _Scale(value_axis(costs + ([level.value] if level else []), log=log), BOTTOM, TOP)
    ticks = _ticks(x.axis, binary=not roof) if beyond else sizes
    unit = "" if roof else drawn[0][1].quantity
    shapes, keys = list(_axes(x, y, ticks, chart.across, unit)), []
    if roof:
        path = " ".join(f"{x(point.size)},{y(point.value)}" for point in roof)
        shapes.append(f'<polyline class="limit" points="{path}"/>')
    if level:
        shapes.append(f'<path class="limit" d="M{LEFT} {y(level.value)}H{RIGHT}"/>')
        shapes.append(_text(LEFT + 6, y(level.value) + 15, "start", level.name))
    for (name, data), (colour, marker) in zip(drawn, STYLES, strict=False):
        shapes.append(
            f'<g fill="{colour}" stroke="{colour}">{"".join(_marks(data, x, y, marker))}</g>'
        )
        if name:
            keys.append(key(name, colour, marker))
    if extra:
        keys.append(f'<span class="key note">dashed: {escape(chart.dashed)}</span>')
    return _framed(chart.title, shapes, keys)


def stacked_figure(chart: StackedChart) -> str:
    columns = dict(chart.columns)
    x = _Scale(Axis(0, max(span.stop for span in columns), log=False), LEFT, RIGHT)
    y = _Scale(value_axis([sum(parts) for parts in columns.values()], log=False), BOTTOM, TOP)
    ticks = [tick for tick in _ticks(x.axis, binary=False) if float(tick).is_integer()]
    shapes = list(_axes(x, y, ticks, chart.across, TIME))
    for span, parts in columns.items():
        edges = pairwise(accumulate(parts, initial=0.0))
        shapes += [
            f'<path fill="{colour}" shape-rendering="crispEdges" '
            f'd="M{x(span.start)} {y(low)}H{x(span.stop)}V{y(high)}H{x(span.start)}z"/>'
            for (low, high), (colour, _) in zip(edges, STYLES, strict=False)
        ]
    keys = [key(name, colour) for name, (colour, _) in zip(chart.parts, STYLES, strict=False)]
    return _framed(chart.title, shapes, keys)


def _framed(caption: str, shapes: Iterable[str], keys: Iterable[str]) -> str:
    return (
        f"<figure><figcaption>{escape(caption)}</figcaption>"
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{escape(caption)}">'
        f"{''.join(shapes)}</svg>{' '.join(keys)}</figure>"
    )


def key(name: str, colour: str, marker: str = STYLES[1][1]) -> str:
    icon = f'<svg width="14" height="11"><path d="M6 6{marker}" fill="{colour}"/></svg>'
    return f'<span class="key">{icon}{escape(name)}</span>'


def _ticks(axis: Axis, binary: bool) -> list[float]:
    return next((ticks for ticks in axis.tick_choices(binary) if len(ticks) <= MOST_TICKS), [])


def _axes(
    x: _Scale, y: _Scale, sizes: Sequence[float], axis: str, unit: Quantity | str
) -> Iterator[str]:
    for cost in _ticks(y.axis, binary=unit == MEMORY):
        yield f'<path class="grid" d="M{LEFT} {y(cost)}H{RIGHT}"/>'
        yield _text(LEFT - 6, y(cost) + 4, "end", format_tick(cost, unit))
    free_from = -math.inf
    for size in sizes:
        half_label = 3.5 * len(format_size(size)) + 8
        if x(size) - half_label >= free_from:
            free_from = x(size) + half_label
            yield f'<path class="grid" d="M{x(size)} {TOP}V{BOTTOM}"/>'
            yield _text(x(size), BOTTOM + 16, "middle", format_size(size))
    yield _text((LEFT + RIGHT) / 2, BOTTOM + 34, "middle", axis)


def _text(x: float, y: float, anchor: str, text: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(text)}</text>'


def _marks(data: PlotData, x: _Scale, y: _Scale, marker: str) -> Iterator[str]:
    def trace(points: Iterable[PlotPoint], height: Callable[[PlotPoint], float | None]) -> str:
        known = ((point.size, height(point)) for point in points)
        return " ".join(f"{x(size)},{y(value)}" for size, value in known if value is not None)

    band = trace(data.curve, lambda p: p.high) + " " + trace(data.curve[::-1], lambda p: p.low)
    if all(point.low is not None and point.high is not None for point in data.curve):
        yield f'<polygon points="{band}" stroke="none" opacity="0.15"/>'
    for points, style in (
        (data.curve, 'stroke-width="1.6"'),
        (data.device, 'stroke-dasharray="5"'),
    ):
        if points:
            yield f'<polyline points="{trace(points, lambda p: p.value)}" fill="none" {style}/>'
    for size in data.boundaries:
        yield f'<path d="M{x(size)} {TOP}V{BOTTOM}" stroke-dasharray="2 4" opacity="0.6"/>'
    for point in data.points:
        if point.low is not None and point.high is not None:
            yield f'<path d="M{x(point.size)} {y(point.low)}V{y(point.high)}"/>'
        yield f'<path d="M{x(point.size)} {y(point.value)}{marker}" stroke="none"/>'
