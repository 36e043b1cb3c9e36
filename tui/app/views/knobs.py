"""Knobs at one size: the best configuration, each knob's effect, and the residual grid."""

from dataclasses import replace
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType

from ....engine.analysis.knobs import Trial, Tuning
from ....engine.analysis.report import Report
from ... import document as tables
from ...plot.palette import BAD, BOLD, FAINT, GOOD, PLAIN, WARNING
from ..lines import line
from ..state import DashboardState, Select, neighbour
from ..widgets.document import Block
from ..widgets.table import BarColumn, Section
from .base import View, left_right

SIDE = 6  # cells of bar each side of the reference
BEFORE_BARS = 4  # columns that matter more than the bars; the rest give way to them
FULL_BAR = 0.1  # the least change that may fill a side, so that noise stays small


def _chosen_tuning(state: DashboardState) -> Tuning:
    tunings, size = state.report.tunings, state.wanted_size
    own = [one for one in tunings if any(trial.series == state.index for trial in one.trials)]
    if size is None:
        return (own or tunings)[-1]
    return min(own or tunings, key=lambda one: abs((one.size or 0) - size))


class KnobsView(View):
    NAME = "Knobs"
    EVIDENCE_FOR = ("interaction", "setting-ignored", "wrong-result")
    SIDEBAR = False
    BINDINGS: ClassVar[list[BindingType]] = [
        *left_right("size", "size", "choose a size"),
        Binding("y", "screen.copy", "copy exports", tooltip="copy the best knobs"),
    ]

    @staticmethod
    def offered(state: DashboardState) -> bool:
        return bool(state.report.tunings)

    @staticmethod
    def opens_first(state: DashboardState) -> bool:
        return True

    def blocks(self, state: DashboardState) -> list[Block]:
        report, tuning = state.report, _chosen_tuning(state)
        exports, standings = tables.best_configurations(report), tables.best_by_size(report)
        raised = {one.series for one in report.interactions if one.significant}
        grids = [
            Section(grid, {row: WARNING for row, at in enumerate(grid.series) if at in raised})
            for grid in tables.residual_grids(report)
        ]
        if state.selection.code == "interaction":
            return [*grids, _effects(report, tuning), exports, standings]
        return [exports, _effects(report, tuning), *grids, standings]

    def action_size(self, step: int) -> None:
        tuning = neighbour(self.state.report.tunings, _chosen_tuning(self.state), step)
        self.post_message(Select(series=tuning.trials[0].series, size=tuning.size))


def _effects(report: Report, tuning: Tuning) -> Section:
    trials = tuning.trials
    styles = {row: BAD for row, trial in enumerate(trials) if trial.wrong or trial.point.error}
    styles |= {row: GOOD + BOLD for row, trial in enumerate(trials) if trial is tuning.best}
    largest = max([FULL_BAR, *(min(abs(t.change.value), 1.0) for t in trials if t.change)])
    bars = [_bar(trial, largest) for trial in trials]
    column = BarColumn(lambda width: bars, 2 * SIDE + 1, "faster│slower")
    table = tables.effects(tuning)
    if len(report.tunings) > 1:
        place = next(at for at, one in enumerate(report.tunings, 1) if one is tuning)
        table = replace(table, title=f"{table.title} ({place} of {len(report.tunings)})")
    lesser = (replace(one, priority=one.priority or 1) for one in table.columns[BEFORE_BARS:])
    table = replace(table, columns=(*table.columns[:BEFORE_BARS], *lesser))
    return Section(table, styles, bars=column)


def _bar(trial: Trial, largest: float) -> Text:
    change = trial.change.value if trial.change and trial.moved and not trial.wrong else 0.0
    cells = round(min(abs(change) / largest, 1.0) * SIDE)
    faster, slower = ("█" * cells, "") if change < 0 else ("", "█" * cells)
    return line((faster.rjust(SIDE), GOOD), ("│", FAINT), (slower, PLAIN))
