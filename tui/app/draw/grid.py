"""Tables as styled lines."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rich.style import Style
from textual.strip import Strip

from ... import tables
from ...table import Table
from .lines import BLANK, fit, heading, in_sight, line, printable, wrap
from .palette import CHOSEN, FAINT, PLAIN, on_click, series_marker, series_style

Block = list[Strip]  # one row, which may take several lines


def lay_out(
    table: Table, width: int, styles: Mapping[int, Style] | None = None
) -> list[tuple[Block, list[Block]]]:
    """The header and rows of each group of columns. There is one group if all fit the width."""
    if not table.rows:
        return []
    columns = tuple(replace(column, title=printable(column.title)) for column in table.columns)
    cells = tuple(tuple(map(printable, row)) for row in table.rows)
    styles = styles or {}
    return [
        (
            [line((text, FAINT)) for text in header],
            [[line((text, styles.get(at, PLAIN))) for text in row] for at, row in enumerate(rows)],
        )
        for header, *rows in tables.table_blocks(replace(table, columns=columns, rows=cells), width)
    ]


def draw_table(
    table: Table, width: int, styles: Mapping[int, Style] | None = None, titled: bool = True
) -> list[Strip]:
    """The title, rows, verbatim lines and notes. `styles` are by row."""
    if not table:
        return []
    body: list[Strip] = []
    for header, rows in lay_out(table, width, styles):
        body += [*[BLANK] * bool(body), *header, *(text for row in rows for text in row)]
    for text in table.lines:
        body += wrap(width, (text, FAINT if text.startswith("#") else PLAIN), indent=2)
    notes = draw_notes(table.notes, width, FAINT if body else PLAIN)
    return [*draw_title(table.title * titled, width), *body, *notes]


def draw_title(title: str, width: int) -> list[Strip]:
    return [heading(row.text, width) for row in wrap(width, title)] if title else []


def draw_notes(notes: Sequence[str], width: int, style: Style = FAINT) -> list[Strip]:
    return [row for note in notes for row in wrap(width, (note, style), indent=2)]


def draw_series_list(table: Table, chosen: int, width: int, height: int) -> list[Strip]:
    """A table with a row for each series, which also serves as the plot's legend."""
    if not table.rows:
        return []
    table = _without_shared_words(table)
    place = table.series.index(chosen) if chosen in table.series else 0
    header, rows = lay_out(table, width - 3)[0]
    if len(header) + sum(map(len, rows)) > height:
        first = table.columns[0]
        count = f"{place + 1:{len(str(len(rows)))}}/{len(rows)}"
        columns = (replace(first, title=f"{first.title} {count}"), *table.columns[1:])
        header, rows = lay_out(replace(table, columns=columns), width - 3)[0]
    lines = [line("   ", row) for row in header]
    for at in in_sight(rows, place, height - len(header)):
        lines += _marked(rows[at], table.series[at], table.series[at] == chosen, width)
    return lines[: max(height, 0)]


def _without_shared_words(table: Table) -> Table:
    """What every row's name holds is said once, in the header."""
    names = [row[0].split(" ") for row in table.rows]
    shared = [word for word in names[0] if all(word in name for name in names)] if names else []
    own = [" ".join(word for word in name if word not in shared) for name in names]
    if not (shared and all(own)):
        return table
    header = replace(table.columns[0], title=shared[0] if len(shared) == 1 else "series")
    rows = tuple((name, *row[1:]) for name, row in zip(own, table.rows, strict=True))
    return replace(table, columns=(header, *table.columns[1:]), rows=rows)


def _marked(row: Block, series: int, chosen: bool, width: int) -> Block:
    mark = line("▸" if chosen else " ", (series_marker(series), series_style(series)), " ")
    style = on_click(f"choose_series({series})")
    body = [fit(text, width - 3).apply_style(CHOSEN) if chosen else text for text in row]
    return [line("   " if at else mark, text).apply_style(style) for at, text in enumerate(body)]
