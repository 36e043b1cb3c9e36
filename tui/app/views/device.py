"""How each operation used its device, and for the chosen one, size by size with its kernels."""

from textual.strip import Strip

from ... import tables
from ..draw.grid import draw_notes, draw_series_list, draw_table
from ..draw.lines import stack
from ..draw.palette import CHOSEN
from .points import series_heading
from .scene import Scene, View, next_series, next_size


def draw(scene: Scene, width: int, height: int) -> list[Strip]:
    report, index, point = scene.report, scene.index, scene.point
    overview = tables.efficiency(report)
    by_size = tables.device_points(report, index)
    points = scene.series.points if scene.series else ()
    chosen = {row: CHOSEN for row, one in enumerate(points) if one is point and len(points) > 1}
    notes = [note for note in overview.notes if note not in by_size.notes]
    return stack(
        draw_series_list(overview, index, width, max(4, height // 3)),
        [*series_heading(scene, width), *draw_table(by_size, width, chosen, titled=False)],
        *(draw_table(table, width) for table in tables.traced(report, index, scene.size)),
        draw_table(tables.host_and_device(report), width),
        draw_notes(notes, width),
    )


VIEW = View(
    "Device",
    draw,
    shown=lambda scene: bool(scene.report.series) and scene.report.spec.reader is None,
    vertical=next_series,
    horizontal=next_size,
    hints=(("↑↓", "series"), ("←→", "size")),
    evidence_for=("low-efficiency", "host-sync", "transfer-bound"),
)
