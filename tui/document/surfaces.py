"""Surfaces: the formula, its terms, how far to trust it, and the grid of times."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ...engine.analysis.report import Report
from ...engine.analysis.surfaces import Surface
from ...engine.analysis.surfaces.fit import term_name
from ...engine.analysis.surfaces.predict import Cell, HeatMap, evenly, heat_map, slices
from ...engine.units import format_size
from ..text import format_change, format_label, format_params, format_share, format_time
from . import cells
from .blocks import Column, Table, make_table, number
from .cells import UNKNOWN, Figure, bare

MARKS = {"check": "*", "predicted": "~", "extrapolated": "?"}
_MEANINGS = {
    "check": "held out as a check",
    "predicted": "predicted",
    "extrapolated": "extrapolated",
}
MOST_SLICES = 6  # of one surface in a report; the dashboard reaches them all


def surfaces(report: Report) -> list[Table]:
    """Those with enough points for a formula to have been tried."""
    return [surface_terms(one) for one in report.surfaces if one.formula]


def surface_title(surface: Surface) -> str:
    grid = surface.grid
    return f"{format_label(grid.case, grid.params)} over {' × '.join(grid.axes)}"


def surface_terms(surface: Surface) -> Table:
    """The coefficients of a formula that does not hold would only mislead."""
    if not surface.holds:
        title = f"Surface of {surface_title(surface)}"
        return make_table("surface", title, notes=[verdict(surface), *evidence(surface)])
    title = f"Surface of {format_label(surface.grid.case, surface.grid.params)}: {verdict(surface)}"
    columns = [Column("term"), number("time for each"), number("share at the slowest point", 1)]
    rows = [
        (term_name(term.powers) or "call", cells.time(term.coefficient), cells.share(term.share))
        for term in surface.terms
    ]
    if surface.floor:
        rows.insert(0, ("call, at the least", cells.time(surface.floor), UNKNOWN))
    return make_table("surface", title, columns, rows, evidence(surface))


def verdict(surface: Surface) -> str:
    if surface.holds:
        return f"time = {surface.formula}"
    if surface.formula is None:
        return f"No formula: {surface.problem}."
    return f"No formula holds: {surface.problem}. Predictions rest on the nearest series."


def evidence(surface: Surface) -> Iterator[str]:
    counted = f"Measured {len(surface.measured)} of {surface.points} points."
    if surface.holds:
        counted += (
            f" A point left out of the fit is typically missed by {format_share(surface.error)}."
        )
    yield counted
    for check in surface.checks:
        predicted, measured = format_time(check.predicted.value), format_time(check.measured.value)
        yield (
            f"Check at {format_params({**check.sizes})}: predicted {predicted}, measured {measured}"
            f" ({format_change(check.error)})."
        )


def cell_text(cell: Cell, misses: bool = False) -> str:
    return str(heat_cell(cell, misses))


def heat_cell(cell: Cell, misses: bool = False) -> Figure | str:
    """Its time, or with `misses` how far the formula is from it."""
    if cell.source == "failed":
        return "failed"
    figure = cells.change(cell.miss) if misses else cells.time(bare(cell.seconds))
    if figure.value is None:
        return UNKNOWN
    return replace(figure.marked(MARKS.get(cell.source, "")), shade=cell.shade)


def cell_key(heat: HeatMap) -> str:
    shown = {cell.source for row in heat.rows.values() for cell in row}
    return ", ".join(f"{MARKS[kind]} {text}" for kind, text in _MEANINGS.items() if kind in shown)


def heat_title(surface: Surface, heat: HeatMap) -> str:
    return surface_title(surface) + f", at {format_params({**heat.held})}" * bool(heat.held)


def surface_times(surfaces: Iterable[Surface]) -> list[Table]:
    """Grids of times, measured and predicted, with a shade for each."""
    return [
        _times(surface, heat_map(surface, held))
        for surface in surfaces
        if surface.formula
        for held in evenly(slices(surface), MOST_SLICES)
    ]


def _times(surface: Surface, heat: HeatMap) -> Table:
    """The first axis runs down, since it is the one that may have many sizes."""
    across, down = surface.grid.axes[-1], surface.grid.axes[0]
    ends = min(heat.rows), max(heat.rows)
    heads = (number(f"{across}={format_size(size)}", int(size not in ends)) for size in heat.rows)
    rows = [
        [cells.size(size), *(heat_cell(row[at]) for row in heat.rows.values())]
        for at, size in enumerate(heat.columns)
    ]
    title, notes = f"Times: {heat_title(surface, heat)}", filter(None, [cell_key(heat)])
    return make_table("surface-times", title, [number(down), *heads], rows, notes)
