"""Composed models with their formulas, and expected ratios."""

from dataclasses import replace

from textual.strip import Strip

from ... import tables
from ..draw.grid import draw_notes, draw_table, draw_title
from ..draw.lines import stack
from ..draw.palette import KEY, WARNING
from .scene import Scene, View


def draw(scene: Scene, width: int, height: int) -> list[Strip]:
    report = scene.report
    models = [
        [
            *draw_title(table.title, width),
            *draw_notes(table.notes[:1], width, KEY),
            *draw_table(replace(table, notes=table.notes[1:]), width, titled=False),
        ]
        for table in tables.models(report)
    ]
    broken = {row: WARNING for row, ratio in enumerate(report.ratios) if ratio.holds is False}
    ratios = draw_table(tables.ratios(report), width, broken)
    return (
        stack(ratios, *models) if scene.focus.code in VIEW.evidence_for else stack(*models, ratios)
    )


VIEW: View = View(
    "Models",
    draw,
    shown=lambda scene: bool(scene.report.models or scene.report.ratios),
    hints=(("w", "what if"),),
    evidence_for=("variant-gap", "cache-pressure"),
)
