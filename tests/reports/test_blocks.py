"""Blocks are chosen by id, cut short by value, and laid out alike whatever they are about."""

from dataclasses import replace

import pytest

from costtui.engine.analysis.analyser import analyse
from costtui.engine.stats.estimate import Estimate
from costtui.tui.document import cells
from costtui.tui.document.blocks import Column, Group, Note, Row, Table, make_table, number
from costtui.tui.document.reports import page
from costtui.tui.document.short import abridged
from costtui.tui.exports.markdown import as_markdown
from costtui.tui.exports.plain import as_text
from tests.lines.planting import with_lines
from tests.reports import planted
from tests.sizing.planted import on_a_gpu


def tables_in(document):
    for block in document:
        if isinstance(block, Group):
            yield from tables_in(block.blocks)
        elif isinstance(block, Table):
            yield block


def test_a_figure_keeps_its_value_behind_its_text():
    time = cells.time(Estimate(3.0123e-3, 2.97e-3, 3.0546e-3)).marked("~")
    assert (str(time), cells.value_of(time)) == ("~3.01 ± 0.04 ms", 3.0123e-3)
    unknown = [cells.share(float("nan")), cells.memory(None), cells.UNKNOWN]
    assert {(str(cell), cells.value_of(cell)) for cell in unknown} == {("-", None)}
    assert cells.value_of("3 ms") is None


@pytest.mark.parametrize(
    "build",
    [
        lambda: analyse(with_lines(planted.rich_session(), "f(x)")),
        lambda: analyse(planted.knob_session()),
        lambda: analyse(planted.trace_session()),
        on_a_gpu,
    ],
)
def test_no_number_in_a_table_is_only_text(build):
    tables = list(tables_in(page(build())))
    assert tables and all(table.id for table in tables)
    for table in tables:
        for row in table.rows:
            for column, cell in zip(table.columns, row.cells, strict=True):
                if column.numeric and isinstance(cell, str):
                    assert not any(map(str.isdigit, cell)), (table.id, column.title)


def test_a_short_table_keeps_rows_by_their_role_and_value_and_notes_by_their_row():
    rows = [
        Row(("measured total", cells.share(0.101))),
        Row(("a, b: c", cells.share(0.104))),
        Row(("aside", cells.share(0.9)), role="memo"),
        Row(("all", ""), role="total"),
    ]
    notes = [Note("Goes.", (0,)), Note("Stays.", (0, 1)), "measured total: stays too."]
    table = make_table("t", "T", [Column("name"), number("part", ranks=True)], rows, notes)
    short = abridged(table, 2)
    assert [row.cells[0] for row in short.rows] == ["a, b: c", "all"]
    assert [*map(str, short.notes)] == ["… and 2 more.", "Stays.", "measured total: stays too."]


def test_text_is_not_taken_for_markup_and_an_id_is_never_shown():
    table = make_table("secret", "T", [Column("[red]x")], [["[/bold] :smile: list[int]"]])
    assert as_text([table]).splitlines() == ["T", "  [red]x", "  [/bold] :smile: list[int]"]
    assert as_markdown([table]) == as_markdown([replace(table, id="other")])
