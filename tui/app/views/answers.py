"""What follows from the fits: limits, crossovers, the holdout, regimes and caveats."""

from dataclasses import replace

from textual.strip import Strip

from ....engine.analysis.report import Report
from ... import tables
from ...table import Table
from ..draw.grid import draw_table
from ..draw.lines import line, stack
from ..draw.palette import FAINT
from .scene import Scene, View


def _tables(report: Report) -> list[Table]:
    caveats = replace(tables.fits(report), title="Limits of the fits", rows=())
    return [tables.answers(report), tables.regimes(report), caveats, tables.skipped(report)]


def draw(scene: Scene, width: int, height: int) -> list[Strip]:
    found = scene.once("answers", lambda: _tables(scene.report))
    nothing = [line(("Answers need a fit, and there is none yet.", FAINT))]
    return stack(*(draw_table(table, width) for table in found)) or nothing


VIEW = View(
    "Answers",
    draw,
    shown=lambda scene: any(series.axis for series in scene.report.series),
    hints=(("w", "what if"),),
)
