"""The formula of a grid of several size axes, over its heat map."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType

from ....engine.analysis.surfaces import Surface
from ....engine.analysis.surfaces.heat import MOST_SIZES, Cell, HeatMap, evenly, heat_map
from ...document.surfaces import evidence, heat_title, surface_terms, verdict
from ...plot.palette import FAINT, KEY, WARNING
from ...text import format_change, format_params, format_time
from ..lines import BLANK, line
from ..state import DashboardState, Select, neighbour
from ..widgets.document import Block, notes, titled
from ..widgets.heat import heat_lines
from .base import View, left_right, up_down

AROUND_MAP = 6  # rows for the heading, the formula, the sizes, the key and the chosen cell
LEAST_ROWS = 3


class SurfaceView(View):
    NAME = "Surface"
    BINDINGS: ClassVar[list[BindingType]] = [
        *up_down("step", "row", "choose a row, then the next map"),
        *left_right("size", "size", "choose a size"),
        Binding("m", "misses", "mode", tooltip="times, or the formula's misses"),
    ]
    _misses = False

    @staticmethod
    def offered(state: DashboardState) -> bool:
        return any(surface.values for surface in state.report.surfaces)

    def blocks(self, state: DashboardState) -> list[Block]:
        surface, _, heat, cell = _chosen(state)
        height = max(self.rows - AROUND_MAP, LEAST_ROWS)
        settled = surface.holds or state.report.status != "running"
        terms = replace(surface_terms(surface), title="Terms", notes=())
        return [
            titled(heat_title(surface, heat)),
            line((verdict(surface), KEY if surface.holds else WARNING if settled else FAINT)),
            partial(heat_lines, heat, surface.grid.axes, cell, self._misses, height),
            line(_about(cell)),
            BLANK,
            *notes(evidence(surface)),
            terms,
        ]

    def action_step(self, step: int) -> None:
        order = [index for surface in _shown(self.state) for index in _rows(surface)]
        self.post_message(Select(series=neighbour(order, _chosen(self.state)[1], step)))

    def action_size(self, step: int) -> None:
        surface, index, heat, cell = _chosen(self.state)
        size = neighbour(heat.columns, cell.sizes[surface.grid.axes[0]], step)
        self.post_message(Select(series=index, size=size))

    def action_misses(self) -> None:
        self._misses = not self._misses
        self.update(self.state)


def _shown(state: DashboardState) -> list[Surface]:
    return [surface for surface in state.report.surfaces if surface.values]


def _rows(surface: Surface) -> list[int]:
    """The series that have a row in one of its maps."""
    grid, down = surface.grid, surface.grid.axes[-1]
    shown = evenly(grid.values(down), MOST_SIZES)
    rows = (index for index, sizes in grid.series.items() if sizes[down] in shown)
    return sorted(rows, key=lambda index: grid.place(index, 0))


def _chosen(state: DashboardState) -> tuple[Surface, int, HeatMap, Cell]:
    """Those of the chosen series if it is part of a surface, and else the first."""
    shown = _shown(state)
    surface = next((one for one in shown if state.index in one.grid.series), shown[0])
    grid = surface.grid
    index = min(_rows(surface), key=lambda index: abs(index - state.index))
    *held, (_, row) = grid.series[index].items()
    heat = state.once(
        ("heat map", min(grid.series), *held),
        lambda: heat_map(surface, dict(held)),
    )
    wanted = state.wanted_size
    if wanted is None:
        timed = [cell for cell in heat.rows[row] if cell.seconds] or heat.rows[row]
        wanted = timed[-1].sizes[grid.axes[0]]
    cell = min(heat.rows[row], key=lambda cell: abs(cell.sizes[grid.axes[0]] - wanted))
    return surface, index, heat, cell


def _about(cell: Cell) -> str:
    where = format_params({**cell.sizes})
    if cell.seconds is None:
        return f"{where}: {'failed' if cell.source == 'failed' else 'not measured'}"
    if cell.miss is None:
        return f"{where}: {format_time(cell.seconds)}, {cell.source}"
    unseen = ", which has not seen it," * (cell.source == "check")
    off = f"the formula{unseen} is off by {format_change(cell.miss)}"
    return f"{where}: {format_time(cell.seconds)}; {off}"
