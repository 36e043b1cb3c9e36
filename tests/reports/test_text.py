import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from costtui.engine.stats.estimate import Estimate
from costtui.tui import text
from costtui.tui.document.blocks import Column, make_table, number
from costtui.tui.document.layout import wrap
from costtui.tui.exports.plain import as_text


@pytest.mark.parametrize(
    ("estimate", "shown"),
    [
        (Estimate(3.0123e-3, 2.97e-3, 3.0546e-3), "3.01 ± 0.04 ms"),
        (Estimate(234e-6, 187e-6, 281e-6), "230 ± 50 µs"),
        (Estimate(1.0024e-6, 0.9904e-6, 1.0144e-6), "1.002 ± 0.012 µs"),
        (Estimate(1.23456789, 1.23456788, 1.2345679), "1.235 ± 0.001 s"),
        (Estimate(-1.2e-3, -1.5e-3, -0.9e-3), "-1.2 ± 0.3 ms"),
        (Estimate(0.0, 0.0, 12e-6), "0 [0, 12] µs"),
        (Estimate(3e-3, 1e-3, 9e-3), "3.0 [1.0, 9.0] ms"),
        (Estimate(3e-3, 1e-3, math.inf), "3.0 [1.0, ∞] ms"),
        (Estimate(0.014, 5.3e-5, 3.5), "14 ms (too uncertain)"),
        (Estimate(8e-21, 0.0, 3e-7), "0 [0, 300] ns"),
        (Estimate(3.14159e-3), "3.14 ms"),
        (Estimate(math.nan), "-"),
        (None, "-"),
    ],
)
def test_a_time_shows_only_the_digits_that_its_noise_supports(estimate, shown):
    assert text.format_time(estimate) == shown


def test_rates_amounts_and_changes_carry_their_units():
    assert text.format_rate(Estimate(1 / 24e9, 1 / 24.3e9, 1 / 23.7e9), "B") == "24.0 ± 0.3 GB/s"
    assert text.format_rate(2e-6, "grad") == "500 k grads/s"
    assert text.format_rate(0.0, "grad") == "-"
    assert text.format_cost(2e-6, "grad") == "2.00 µs per grad"
    assert text.format_work(Estimate(3 << 20), "B") == "3.00 MiB"
    assert text.format_work(2.5e7, "flop") == "25.0e6 flops"
    assert text.format_change(Estimate(0.5, 0.47, 0.53)) == "+50 ± 3%"
    assert text.format_change(-0.079) == "-7.9%"
    assert text.format_share(-1e-5) == "0.0%"
    assert text.format_duration(200) == "3 min 20 s"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.floats(), st.none() | st.floats(), st.none() | st.floats())
def test_no_number_breaks_a_formatter(value, low, high):
    estimate = Estimate(value, low, high)
    shown = [text.format_time(estimate), text.format_change(estimate)]
    for unit in ("B", "x"):
        shown += [text.format_rate(estimate, unit), text.format_work(estimate, unit)]
    assert all(one and "nan" not in one and len(one) < 60 for one in shown), shown


def test_clean_text_cannot_drive_a_terminal():
    hostile = "a\x1b[31mb\x1b]0;title\x07c\nd\x9be\u202ef\udc80"
    assert text.clean(hostile) == "abc d?e?f?"
    assert text.clean("[bold]list[int] 数") == "[bold]list[int] 数"


def test_ascii_keeps_the_meaning_and_makes_no_new_quotes():
    assert text.to_ascii("3 ± 1 µs × n³, café") == "3 +/- 1 us x n^3, cafe"
    assert text.to_ascii("’＇") == "??"


def test_wrapping_counts_wide_characters_twice():
    lines = wrap("数" * 30 + " and more", 20, "  ")
    assert max(map(cell_len, lines)) <= 20
    assert "".join(lines).count("数") == 30


def table_lines(table, width):
    return as_text([table], width).splitlines()[1:]


def test_optional_columns_go_first_when_width_is_short():
    columns = [Column("name"), number("kept"), number("first", 2), number("second", 1)]
    table = make_table("t", "Title", columns, [["a", "1" * 10, "2" * 10, "3" * 10]])
    assert table_lines(table, 42)[0].split() == ["name", "kept", "first", "second"]
    assert table_lines(table, 30)[0].split() == ["name", "kept", "second"]


def test_columns_that_must_stay_go_on_below():
    columns = [number("size"), *(number(f"figure{at}") for at in range(8))]
    lines = table_lines(make_table("t", "Title", columns, [["4K", *"abcdefgh"]]), 40)
    assert max(map(len, lines)) <= 40
    assert [word for line in lines if "4K" in line for word in line.split()[1:]] == [*"abcdefgh"]


@pytest.mark.parametrize(
    ("unit", "one", "many"),
    [
        ("tokens", "token", "tokens"),
        ("query", "query", "queries"),
        ("patches", "patch", "patches"),
        ("num_layers", "layer", "layers"),
        ("batch", "sample", "samples"),
        ("bias", "bias", "bias"),
        ("n", "n", "n"),
        ("FLOP", "FLOP", "FLOP"),
    ],
)
def test_a_cost_is_per_one_thing_and_a_rate_is_of_many(unit, one, many):
    assert text.format_cost(2e-6, unit) == f"2.00 µs per {one}"
    assert text.format_rate(2e-6, unit) == f"500 k {many}/s"


def test_an_interval_that_says_nothing_is_put_in_words():
    vague = Estimate(0.24, 4.2e-8, 1.1e6)
    assert text.format_cost(vague, "B") == "240 ms per byte (too uncertain)"
    assert text.format_time(Estimate(3e-3, 1e-5, 6e-3)) == "3 ± 3 ms"
