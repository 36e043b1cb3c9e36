"""Knobs at one size: the best configuration, each knob's effect, and the residual grid."""

from dataclasses import replace

from textual.strip import Strip

from ....engine.analysis.knobs import Trial, Tuning
from ... import tables
from ..draw.grid import draw_notes, draw_table, draw_title, lay_out
from ..draw.lines import BLANK, beside, fit, line, stack
from ..draw.palette import BAD, BOLD, FAINT, GOOD, PLAIN, WARNING
from .scene import Focus, Scene, View, neighbour

TWO_COLUMNS = 150
BAR_WIDTH = 13  # six cells each side of the reference
FULL_BAR = 0.1  # the least change that may fill a side, so that noise stays small


def chosen_tuning(scene: Scene) -> Tuning:
    tunings = scene.report.tunings
    own = [one for one in tunings if any(trial.series == scene.index for trial in one.trials)]
    size = scene.report.spec.options.at if scene.focus.size is None else scene.focus.size
    if size is None:
        return (own or tunings)[-1]
    return min(own or tunings, key=lambda one: abs((one.size or 0) - size))


def draw(scene: Scene, width: int, height: int) -> list[Strip]:
    report, tuning = scene.report, chosen_tuning(scene)
    wide = width >= TWO_COLUMNS
    left = width * 3 // 5 if wide else width
    right = width - left - 3 if wide else width
    best = tables.best_configurations(report if wide else replace(report, tunings=(tuning,)))
    if len(report.tunings) > 1 and not wide:
        place = report.tunings.index(tuning) + 1
        best = replace(best, title=f"{best.title} ({place} of {len(report.tunings)})")
    grids = []
    for table in tables.residual_grids(report):
        raised = {one.series for one in report.interactions if one.significant}
        styles = {row: WARNING for row, series in enumerate(table.series) if series in raised}
        grids.append(draw_table(table, left, styles))
    effects = _effects(tuning, left)
    blocks = [*grids, effects] if scene.focus.code == "interaction" else [effects, *grids]
    if wide:
        return beside(stack(*blocks), left, draw_table(best, right))
    if scene.focus.code == "interaction":
        return stack(*blocks, draw_table(best, width))
    return stack(draw_table(best, width), *blocks)


def _effects(tuning: Tuning, width: int) -> list[Strip]:
    table, trials = tables.effects(tuning), tuning.trials
    styles = {row: BAD for row, trial in enumerate(trials) if trial.wrong or trial.point.error}
    styles |= {row: GOOD + BOLD for row, trial in enumerate(trials) if trial is tuning.best}
    room = BAR_WIDTH + 1 if width > 4 * BAR_WIDTH else 0
    header, rows = lay_out(table, width - room, styles)[0]
    used = max(text.cell_length for row in (header, *rows) for text in row)
    largest = max([FULL_BAR, *(min(abs(t.change.value), 1.0) for t in trials if t.change)])
    body = [
        line(fit(text, used), " ", _bar(trial, largest) if room and not place else BLANK)
        for trial, row in zip(trials, rows, strict=True)
        for place, text in enumerate(row)
    ]
    if room and header:
        header[0] = line(fit(header[0], used), (" faster│slower", FAINT))
    return [*draw_title(table.title, width), *header, *body, *draw_notes(table.notes, width)]


def _bar(trial: Trial, largest: float) -> Strip:
    side = BAR_WIDTH // 2
    change = trial.change.value if trial.change and trial.moved and not trial.wrong else 0.0
    cells = round(min(abs(change) / largest, 1.0) * side)
    faster, slower = ("█" * cells, "") if change < 0 else ("", "█" * cells)
    return line((faster.rjust(side), GOOD), ("│", FAINT), (slower, PLAIN))


def _next_tuning(scene: Scene, step: int) -> Focus:
    tuning = neighbour(scene.report.tunings, chosen_tuning(scene), step)
    return replace(scene.focus, series=tuning.trials[0].series, size=tuning.size)


VIEW = View(
    "Knobs",
    draw,
    shown=lambda scene: bool(scene.report.tunings),
    opens_first=lambda scene: True,
    horizontal=_next_tuning,
    hints=(("←→", "size"), ("y", "copy exports")),
    evidence_for=("interaction", "setting-ignored", "wrong-result"),
    sidebar=False,
)
