"""Leaves most of a large grid unmeasured, unless its surface turns out not to hold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from ...analysis.series import Series
from ...analysis.surfaces import Grid, grids
from ...analysis.surfaces.fit import fit_surface
from ...analysis.surfaces.grid import Sampling, sampling
from ...session.events import Session
from ...session.spec import StudySpec
from .run_state import RunState
from .series_state import SeriesState

# Further rounds move a surface a little. One that only just holds might fail once the run is over.
MOST_STRAIN = 0.8
JUDGE_AGAIN = 1.5  # times the time that had been spent when it was last judged


@dataclass(eq=False)
class SparseGrid:
    study: StudySpec
    grid: Grid
    plan: Sampling
    members: list[SeriesState]
    judged_at: float = 0.0

    def fails(self, run: RunState) -> bool:
        """Whether its points have had their rounds, and its formula cannot replace the rest."""
        if run.spent < JUDGE_AGAIN * self.judged_at:
            return False
        if any(run.owed(series, size) for series in self.members for size in series.live()):
            return False
        self.judged_at = run.spent
        measured = {series.index: _as_series(series) for series in self.members}
        surface = fit_surface(self.study, self.grid, measured, self.plan)
        rough = (surface.excess or 0.0) > (run.options.precision or math.inf)
        return not surface.holds or surface.strain > MOST_STRAIN or rough


def sparse_grids(session: Session, run: RunState) -> Iterator[SparseGrid]:
    """Marks the points to leave out. A resumed run keeps those that it has measured."""
    study, steered = session.study, {series.index for series in run.series_states}
    for grid in grids(study) if study else ():
        if study and steered >= {*grid.series} and (plan := sampling(session.spec, study, grid)):
            for index, size in plan.spared:
                run.series(index).spare(size)
            yield SparseGrid(study, grid, plan, [run.series(index) for index in grid.series])


def _as_series(state: SeriesState) -> Series:
    spec, live = state.spec, state.live().items()
    points = tuple(state.tally.point(size, point.work) for size, point in live)
    return Series(spec.case, spec.params, spec.axis, spec.unit, points)
