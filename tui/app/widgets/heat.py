"""A heat map in cells of text, so that it can be read without colour too."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.style import Style
from rich.text import Text

from ....engine.analysis.surfaces.fit import WORST_MISS
from ....engine.analysis.surfaces.heat import Cell, HeatMap
from ....engine.units import format_size
from ...document.surfaces import cell_key, cell_text
from ...plot.palette import BAD, BOLD, FAINT
from ...text import format_change, format_time
from ..lines import fit, flow, line, printable

# Reversed, the text takes the background's colour, which every theme contrasts with these.
RAMP = [Style(color=hue, reverse=True) for hue in ("bright_blue", "cyan", "green", "yellow", "red")]
WIDEST_CELL, WIDEST_LABEL = 14, 20


def heat_lines(
    heat: HeatMap, axes: Sequence[str], chosen: Cell, misses: bool, height: int, width: int
) -> list[Text]:
    """At most `height` rows and as many columns as fit, around the chosen cell, and a key."""
    across, down = axes[0], axes[-1]
    labels = {size: printable(f"{down}={format_size(size)} ") for size in heat.rows}
    margin = min(max(map(cell_len, (*labels.values(), f"{printable(across)}  "))), WIDEST_LABEL)
    texts = [printable(cell_text(cell, misses)) for row in heat.rows.values() for cell in row]
    least = 2 + max(map(len, (*texts, *map(format_size, heat.columns))))
    room = width - margin - 2
    columns = _window(len(heat.columns), heat.columns.index(chosen.sizes[across]), room // least)
    each = max(least, min(WIDEST_CELL, room // len(columns)))
    sizes = list(heat.rows)
    rows = _window(len(sizes), sizes.index(chosen.sizes[down]), height)
    heads = (format_size(heat.columns[at]).rjust(each - 1) + " " for at in columns)
    before, after = "◂" if columns[0] else " ", "▸" * (columns[-1] < len(heat.columns) - 1)
    lines = [line(fit(line((across, BOLD)), margin), before, ("".join(heads), BOLD), after)]
    for at in rows:
        more = "▴" if at == rows[0] > 0 else "▾" if at == rows[-1] < len(sizes) - 1 else " "
        cells = (heat.rows[sizes[at]][column] for column in columns)
        drawn = (_cell(cell, cell == chosen, misses, each) for cell in cells)
        lines.append(line(fit(line((labels[sizes[at]], BOLD)), margin), more, *drawn))
    return lines + flow(_key(heat, misses), width)


def _window(count: int, chosen: int, room: int) -> range:
    shown = min(count, max(room, 1))
    first = min(max(chosen - shown // 2, 0), count - shown)
    return range(first, first + shown)


def _cell(cell: Cell, chosen: bool, misses: bool, width: int) -> Text:
    text, shade = printable(cell_text(cell, misses)), cell.miss_shade if misses else cell.shade
    style = BAD if cell.source == "failed" else FAINT
    if shade is not None:
        style = RAMP[min(int(shade * len(RAMP)), len(RAMP) - 1)]
    if chosen:
        return line((f"[{text}]".rjust(width), BOLD + Style(color=style.color)))
    return line((f"{text} ".rjust(width), style))


def _key(heat: HeatMap, misses: bool) -> list[Text]:
    ramp = [("  ", style) for style in RAMP]
    if misses:
        low, high = format_change(-WORST_MISS), format_change(WORST_MISS)
        return [line((f"formula against measured: {low} ", FAINT), *ramp, (f" {high}", FAINT))]
    ends = [format_time(end) for end in heat.span or ()]
    scale = [line((f"{ends[0]} ", FAINT), *ramp, (f" {ends[1]}", FAINT))] if ends else []
    return [*scale, line((cell_key(heat), FAINT))]
