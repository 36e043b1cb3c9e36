"""What was run, where, and how it ended."""

from textual.strip import Strip

from ... import tables
from ..draw.grid import draw_notes, draw_table, draw_title
from ..draw.lines import stack
from ..draw.palette import PLAIN
from .scene import Scene, View


def draw(scene: Scene, width: int, height: int) -> list[Strip]:
    report = scene.report
    summary = report.study.summary if report.study else ""
    saved = f"File: {scene.path}" if scene.path else ""
    notes = [note for note in (summary, tables.status(report), saved, *report.remarks) if note]
    runs = len(report.manifest)
    return stack(
        [*draw_title(tables.title(report), width), *draw_notes(notes, width, PLAIN)],
        draw_table(tables.environment(report), width),
        scene.once(("manifest", runs, width), lambda: draw_table(tables.manifest(report), width)),
    )


VIEW = View("Info", draw, shown=lambda scene: True, evidence_for=("incomplete-input",))
