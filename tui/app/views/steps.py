"""A watched script: its step time as it goes, stacked by phase."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType

from ....engine.analysis.steps.results import WatchedRun
from ...document import steps
from ...plot.palette import BOLD, CHOSEN, FAINT
from ...plot.stack import APART_MARKS, PHASE_MARKS, stacked_steps
from ...text import format_share, format_time
from ..lines import flow, line
from ..state import DashboardState, Select, neighbour
from ..widgets.document import Block
from .base import View, left_right

TALLEST, LOWEST = 14, 3
AROUND_CHART = 9  # rows of text that should stay in sight with it
_APART = {"compile": "compiled", "checkpoint": "saved", "evaluation": "evaluated"}


class StepsView(View):
    NAME = "Steps"
    EVIDENCE_FOR = ("input-bound", "slow-rank", "recompiles", "recurring-cost", "growing-state")
    BINDINGS: ClassVar[list[BindingType]] = left_right("choose", "run", "choose a run")

    @staticmethod
    def offered(state: DashboardState) -> bool:
        return state.report.spec.watch is not None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "choose":
            return len(self.state.report.watched) > 1
        return super().check_action(action, parameters)

    def blocks(self, state: DashboardState) -> Iterator[Block]:
        report, run = state.report, _chosen(state)
        if run and len(report.watched) > 1:
            names = [
                line((steps.run_name(report, one), CHOSEN if one is run else FAINT))
                for one in report.watched
            ]
            yield partial(flow, names)
        if run is None or not run.history:
            waiting = "No step yet. The Log view has the script's output."
            yield line(
                (run.problem or run.outcome) if run and run.outcome != "running" else waiting
            )
            return
        yield line(("A step is ", FAINT), (f"{run.step}", BOLD), (".", FAINT))
        rows = min(max(self.rows - AROUND_CHART, LOWEST), TALLEST)
        yield lambda width: [line(*one) for one in stacked_steps(run.history, width, rows)]
        yield partial(flow, list(_legend(run)))
        yield partial(flow, [line(figure) for figure in steps.step_figures(run)], gap=3)
        yield from map(line, filter(None, [run.problem]))
        series = report.series[run.series]
        yield from (steps.ranks(report, run), steps.phase_fits(report, series, run))
        yield steps.run_parts(report, run)
        yield from (replace(steps.phases(report, run), notes=()), steps.script_runs(report))

    def action_choose(self, step: int) -> None:
        if run := _chosen(self.state):
            run = neighbour(self.state.report.watched, run, step)
            self.post_message(Select(series=run.series, size=run.size))


def _chosen(state: DashboardState) -> WatchedRun | None:
    """Until one is chosen, a live sweep shows the run in progress."""
    report, selection = state.report, state.selection
    if not report.watched:
        return None
    if report.status == "running" and selection.size is None and selection.series is None:
        return report.watched[-1]
    runs = [one for one in report.watched if one.series == state.index] or [report.watched[-1]]
    return next((one for one in runs if one.size == state.size), runs[-1])


def _legend(run: WatchedRun) -> Iterator[Text]:
    if run.steady and run.steady.cost:
        whole = run.steady.cost
        yield line((f"step {format_time(whole)}", BOLD))
        for name, time in run.steady.phases.items():
            share = format_share(time.value / (whole.value or 1.0))
            label = f" {steps.phase_name(run, name)} {format_time(time.value)}"
            if time.value:
                yield line(PHASE_MARKS[name], label, (f" {share}", FAINT))
    for kind, mark in APART_MARKS.items():
        if any(kind in one.apart for one in run.history):
            yield line((f"{mark} {_APART.get(kind, 'unsteady')}", FAINT))
