"""Tables hold only text, so sorting has to read back whatever the formatters write."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from costtui.engine.stats.estimate import Estimate
from costtui.engine.units import format_bytes, format_size
from costtui.tui import text
from costtui.tui.app.widgets.sorting import amount, can_be_sorted, sorted_rows
from costtui.tui.document.blocks import Column, Row, make_table, number


def about(value):
    return Estimate(value, value * 0.99, value * 1.01)


FORMATS = {
    "time": lambda x: (text.format_time(about(x * 1e-12)), x * 1e-12),
    "ascii": lambda x: (text.to_ascii(text.format_time(about(x * 1e-9))), x * 1e-9),
    "cost": lambda x: (text.format_cost(about(x * 1e-12), "n"), x * 1e-12),
    "bandwidth": lambda x: (text.format_rate(about(1 / x), "B"), x),
    "throughput": lambda x: (text.format_rate(about(1 / x), "token"), x),
    "work": lambda x: (text.format_work(about(x), "n"), x),
    "bytes": lambda x: (format_bytes(round(x)), round(x)),
    "size": lambda x: (format_size(round(x) << 10), round(x) << 10),
    "change": lambda x: (text.format_change(Estimate(-1 / (2 + x % 3))), -100 / (2 + x % 3)),
}


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.floats(0, 12))
def test_a_formatted_number_is_read_back(name, exponent):
    cell, value = FORMATS[name](10**exponent)
    assert amount(cell) == pytest.approx(value, rel=0.03, abs=0), cell


def test_unknowns_come_last_either_way_and_names_sort_by_their_numbers():
    rows = [["n=4K", "-"], ["n=512", "2.0 ms"], ["n=64", "30 µs"]]
    table = make_table("", "", [Column("name"), number("time")], rows)
    assert sorted_rows(table, 1, descending=False) == [2, 1, 0]
    assert sorted_rows(table, 1, descending=True) == [1, 2, 0]
    assert sorted_rows(table, 0, descending=False) == [2, 1, 0]


def test_rows_that_belong_under_another_are_not_sorted():
    assert not can_be_sorted(
        make_table("", "", [Column("")], [["sum"], Row(("fixed",), role="detail")])
    )
