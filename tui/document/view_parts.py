"""What several views show alike, and the choices that the arrow keys act on."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..text import clean
from .blocks import Paragraph, Table
from .view_blocks import Choice, Listing, ViewBlock
from .view_state import ViewState

Blocks = Iterator[ViewBlock]


def text_block(id: str, text: str) -> Paragraph:
    return Paragraph(id, clean(text))


def note_block(id: str, text: str) -> Paragraph:
    return Paragraph(id, clean(text), role="note")


def _series_choice(state: ViewState, indices: Iterable[int]) -> Choice:
    return Choice("series", [{"series": at} for at in indices], {"series": state.index})


def size_choice(state: ViewState) -> Choice:
    every = state.series.points if state.series else ()
    options = [{"series": state.index, "size": point.size} for point in every]
    return Choice("size", options, {"series": state.index, "size": state.size})


def series_and_size(state: ViewState) -> tuple[Choice, ...]:
    return _series_choice(state, range(len(state.report.series))), size_choice(state)


def run_choice(state: ViewState) -> Choice:
    every = state.report.watched
    options = [{"series": run.series, "size": run.size} for run in every]
    return Choice("run", options, options[[run is state.run for run in every].index(True)])


def by_size(state: ViewState, table: Table) -> Listing:
    """For a table with a row for each point of the chosen series, under that series' name."""
    return Listing(replace(table, title=""), size_choice(state))


def by_series(state: ViewState, table: Table) -> Listing:
    """For a table with a row for each series. Words that all names share go to the header."""

    def shortened() -> Table:
        names = [str(row.cells[0]).split(" ") for row in table.rows]
        shared = [word for word in names[0] if all(word in name for name in names)]
        own = [" ".join(word for word in name if word not in shared) for name in names]
        if not (shared and all(own)):
            return replace(table, notes=())
        header = replace(table.columns[0], title=shared[0] if len(shared) == 1 else "series")
        pairs = zip(own, table.rows, strict=True)
        rows = tuple(replace(row, cells=(name, *row.cells[1:])) for name, row in pairs)
        return replace(table, columns=(header, *table.columns[1:]), rows=rows, notes=())

    shown = state.once(("by series", table.id), shortened) if table.rows else table
    return Listing(shown, _series_choice(state, table.series), scrolls=True)
