"""Surfaces in the JSON report, and their heat maps in the HTML one."""

from html import escape

from ...engine.analysis.report import Report
from ...engine.analysis.surfaces import Surface
from ...engine.analysis.surfaces.heat import Cell, HeatMap
from ...engine.units import format_size
from ..document.surfaces import cell_key, cell_text, heat_maps, heat_title
from ..text import clean, format_time
from .json_values import Json, each, pick

# From pale yellow to deep red, darker all the way, so that the order survives without colour.
_RAMP = ((255, 248, 214), (252, 196, 110), (226, 96, 60), (122, 20, 52))
_WHITE_FROM = 0.7  # of the ramp, from where dark text is the harder to read
_CELL = "padding:6px 10px;border:0;text-align:right;white-space:nowrap"


def surfaces_data(report: Report) -> list[Json]:
    return [
        {
            **pick(one.grid, "case params axes"),
            **pick(one, "holds problem formula floor error points"),
            "measured": len(one.measured),
            "terms": each(one.terms, "powers coefficient share"),
            "checks": each(one.checks, "sizes predicted measured error passed"),
        }
        for one in report.surfaces
    ]


def heat_figures(report: Report) -> list[str]:
    figures = [_figure(surface, heat) for surface, heat in heat_maps(report.surfaces)]
    return ["<h2>Heat maps</h2>", *figures] if figures else []


def _figure(surface: Surface, heat: HeatMap) -> str:
    def head(axis: str, size: float) -> str:
        return f'<th style="{_CELL}">{escape(clean(axis))}={format_size(size)}</th>'

    across, down = surface.grid.axes[0], surface.grid.axes[-1]
    rows = [f'<td style="{_CELL}"></td>' + "".join(head(across, size) for size in heat.columns)]
    rows += [head(down, size) + "".join(map(_cell, row)) for size, row in heat.rows.items()]
    key = "; ".join(filter(None, ["Darker is slower, on a log scale", cell_key(heat)]))
    return (
        f"<figure><figcaption>{escape(clean(heat_title(surface, heat)))}</figcaption>\n"
        '<div class="scroll"><table>\n'
        + "".join(f"<tr>{row}</tr>\n" for row in rows)
        + f'</table></div><p class="note">{key}.</p></figure>'
    )


def _cell(cell: Cell) -> str:
    style = _CELL
    if cell.shade is not None:
        ink = "#fff" if cell.shade >= _WHITE_FROM else "#14181f"
        style += f";background:{_colour(cell.shade)};color:{ink}"
    if cell.source in ("predicted", "extrapolated"):
        style += ";font-style:italic"
    title = f' title="{format_time(cell.seconds)}"' if cell.seconds else ""
    return f'<td style="{style}"{title}>{cell_text(cell)}</td>'


def _colour(shade: float) -> str:
    place = shade * (len(_RAMP) - 1)
    step = min(int(place), len(_RAMP) - 2)
    pairs = zip(_RAMP[step], _RAMP[step + 1], strict=True)
    return "#" + bytes(round(a + (b - a) * (place - step)) for a, b in pairs).hex()
