"""One series, size by size."""

from textual.strip import Strip

from ... import tables
from ..draw.grid import draw_table
from ..draw.lines import line, stack, wrap
from ..draw.palette import BAD, BOLD, CHOSEN, FAINT, series_marker, series_style
from .scene import Scene, View, next_series, next_size


def series_heading(scene: Scene, width: int) -> list[Strip]:
    """For views that show one series at a time."""
    if scene.series is None:
        return []
    marker = (series_marker(scene.index), series_style(scene.index))
    place = (f"  series {scene.index + 1} of {len(scene.report.series)}", FAINT)
    return wrap(
        width, line(marker, " ", (tables.label(scene.series, scene.report), BOLD), place), indent=2
    )


def draw(scene: Scene, width: int, height: int) -> list[Strip]:
    if scene.series is None:
        return []
    styles = {
        row: CHOSEN if point is scene.point and scene.focus.size is not None else BAD
        for row, point in enumerate(scene.series.points)
        if point.error or point.wrong or (point is scene.point and scene.focus.size is not None)
    }
    table = tables.points(scene.report, scene.index)
    kernels = tables.traced(scene.report, scene.index, scene.size)
    return stack(
        [*series_heading(scene, width), *draw_table(table, width, styles, titled=False)],
        *(draw_table(table, width) for table in kernels),
    )


VIEW = View(
    "Points",
    draw,
    shown=lambda scene: bool(scene.report.series),
    vertical=next_series,
    horizontal=next_size,
    hints=(("↑↓", "series"), ("←→", "size")),
    evidence_for=("point-failed", "wrong-result", "recompiles", "noisy", "drift"),
)
