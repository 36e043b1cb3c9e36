import math
import re
from dataclasses import replace
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from costtui.engine.analysis.plots import MODES, PlotPoint, plot_data, resample
from costtui.engine.analysis.scaling.predict import break_even_size, split_at
from costtui.engine.analysis.series import Fit, Point, Series
from costtui.engine.stats.estimate import Estimate
from costtui.engine.units import format_seconds, parse_size
from costtui.tui.app.styled import wrap
from costtui.tui.document.charts import time_charts
from costtui.tui.exports.svg import figures
from costtui.tui.plot.chart import BAND, BREAK_EVEN, Chart, Plotted, draw_chart
from costtui.tui.plot.palette import PLAIN
from tests.screen import reports
from tests.screen.driving import drawn
from tests.watch.marking import Marking, report_of

QUICK = settings(max_examples=60, deadline=None, derandomize=True, database=None)
ANY = st.floats() | st.sampled_from([0.0, 1.0, 1e-300, 1e300, 5e-324, -1.0])
POINTS = st.lists(st.builds(PlotPoint, ANY, ANY, st.none() | ANY, st.none() | ANY), max_size=5)


def test_each_mode_rescales_the_value_and_its_interval():
    series = Series("a", {}, "n", "n", (Point(4, 8.0, cost=Estimate(2.0, 1.0, 4.0)),))
    assert plot_data(series, "time").points == (PlotPoint(4, 2.0, 1.0, 4.0),)
    assert plot_data(series, "per-unit").points == (PlotPoint(4, 0.25, 0.125, 0.5),)
    assert plot_data(series, "throughput").points == (PlotPoint(4, 4.0, 2.0, 8.0),)


def test_residuals_are_against_the_models_own_value():
    data = plot_data(reports.with_cliff().series[0], "residuals")
    assert [point.value for point in data.points] == pytest.approx(([-0.01, 0, 0.01] * 4)[:11])
    assert data.boundaries == (pytest.approx(2 * 4**8),)


def test_a_wrong_result_is_not_plotted():
    series = Series("a", {}, "n", "n", (Point(4, 4, cost=Estimate(2.0), wrong=True),))
    assert plot_data(series, "time").points == ()


@pytest.mark.parametrize("count", [1, 7, 120, 194])
def test_resampling_a_timeline_keeps_its_busy_share(count):
    timeline = reports.ACTIVITY.timeline
    assert sum(resample(timeline, count)) / count == pytest.approx(sum(timeline) / len(timeline))


@QUICK
@given(POINTS, POINTS, st.booleans(), st.integers(0, 90), st.integers(0, 20))
def test_no_data_can_crash_a_plot(points, curve, log, width, height):
    boundaries = [point.size for point in curve]
    break_even = (boundaries[0], "break-even") if boundaries else None
    series = [Plotted(PLAIN, "●", points, curve, True)]
    chart = Chart(series, format_seconds, log, log, width % 2, boundaries, break_even, crowd=curve)
    lines = draw_chart(chart, width, height)
    assert len(lines) <= height
    assert not any("●" in row.plain and row.cell_len > width for row in lines)


@pytest.mark.parametrize(
    "pairs",
    [
        [(1, math.nan), (2, math.inf)],
        [(0, 0.0), (1, 0.0)],
        [(8, 1e-3)],
        [(8, 1e-3), (8, 1e-3)],
        [(1e-9, 1e-18), (1e18, 1e12)],
        [(1, -1e-3), (2, 2e-3)],
    ],
)
def test_awkward_series_are_drawn_in_every_mode(pairs):
    points = tuple(Point(size, size, 1, 1, Estimate(seconds)) for size, seconds in pairs)
    report = reports.report_of(Series("a", {}, "n", "n", points))
    for mode, log in product(MODES, (True, False)):
        assert "against n" in chart_of(report, mode=mode, log=log)


def test_a_negative_difference_is_not_hidden_by_the_log_scale():
    points = tuple(Point(n, n, 1, 1, Estimate(t)) for n, t in [(1, -1e-3), (2, 1e-3), (4, 3e-3)])
    text = chart_of(reports.report_of(Series("a", {}, "n", "n", points)))
    assert sum(row.count("●") for row in text.splitlines() if re.search("[│┤]", row)) == 3


@pytest.mark.parametrize("width", [30, 61, 80, 200])
def test_points_lie_over_their_own_ticks_and_labels_never_touch(width):
    sizes = [4**power for power in range(2, 14)]
    trace = Plotted(PLAIN, "●", [PlotPoint(size, 1e-3) for size in sizes])
    *rows, rule, labels = draw_chart(Chart([trace], format_seconds, True, True), width, 17)
    marks = next(row.plain for row in rows if "●" in row.plain)
    ticks = [at for at, char in enumerate(rule.plain) if char == "┬"]
    named = [parse_size(label) for label in labels.plain.split()]
    assert len(named) == len(ticks) >= 2
    columns = [at for at, char in enumerate(marks) if char == "●"]
    for size, tick in zip(named, ticks, strict=True):
        assert size not in sizes or columns[sizes.index(size)] == tick
    assert marks.lstrip().startswith("1.00 ms")


@QUICK
@given(st.floats(1e-9, 1), st.floats(1, 1e6), st.booleans(), st.integers(8, 50))
def test_a_value_is_drawn_on_the_row_of_its_label(low, factor, log, height):
    def rows(*values):
        trace = Plotted(PLAIN, "●", [PlotPoint(2**at, value) for at, value in enumerate(values)])
        return [row.plain for row in draw_chart(Chart([trace], repr, log, log), 80, height)]

    labelled = [float(row.partition("┤")[0]) for row in rows(low, low * factor) if "┤" in row]
    inside = [value for value in labelled if low <= value <= low * factor]
    assert len(labelled) >= 2
    for row in rows(low, low * factor, *inside):
        assert "●" in row or "┤" not in row or float(row.partition("┤")[0]) not in inside


@QUICK
@given(st.text("ab 名", max_size=60), st.integers(6, 30))
def test_wrapping_loses_no_character(text, width):
    rows = wrap(width, text, indent=2)
    assert "".join(row.plain for row in rows).replace(" ", "") == text.replace(" ", "")
    assert all(row.cell_len <= width for row in rows)


def test_a_number_stays_on_one_line_with_its_interval_and_unit():
    rows = wrap(24, "the fixed cost is 300 ± 6 µs here")
    assert [row.plain for row in rows] == ["the fixed cost is", "300 ± 6 µs here"]


def chart_of(report, **options):
    return drawn(report, "plot", "cost-bar", **options)


SNAPSHOTS = {
    "live": (reports.running, {"series": 1}),
    "throughput": (reports.with_cliff, {"mode": "throughput"}),
    "residuals": (reports.with_cliff, {"mode": "residuals"}),
    "host-and-device": (reports.on_gpus, {}),
    "band": (reports.uncertain, {}),
    "ascii": (reports.uncertain, {"ascii": True}),
    "bytes": (reports.in_bytes, {}),
}


@pytest.mark.parametrize("name", SNAPSHOTS)
def test_the_plot_looks_as_it_did(name, snapshot):
    """`pytest tests/screen --snapshot-update` accepts a deliberate change."""
    build, options = SNAPSHOTS[name]
    assert chart_of(build(), **options) == snapshot


def test_a_plot_of_bytes_has_no_time_in_it():
    report = reports.in_bytes()
    chart = chart_of(report)
    assert "memory against batch" in chart
    assert {"4 GiB", "1 GiB", "256 MiB"} <= set(re.findall(r"(\S+ \S+) ┤", chart))
    assert "fixed 512 ± 10 MiB (5.9%)" in chart
    for mode in MODES:
        assert not re.search(r"time|second|\d [mµn]?s\b", chart_of(report, mode=mode))
    (figure,) = figures(*time_charts(reports.in_bytes()))
    assert "Memory of train" in figure
    assert ">2 GiB<" in figure


def test_the_bar_splits_the_chosen_size_in_proportion():
    report = reports.report_of(reports.series("a", 1024e-6, 1e-6))
    for size, name, cells in ((4096, "4K", 16), (1024, "1K", 40)):
        labels, bar = drawn(report, "cost-bar", room=(80, 16), size=size).splitlines()
        assert labels.startswith(f"fixed 1.02 ± 0.02 ms ({cells / 80:.0%})")
        assert f"ms at n={name}" in labels
        assert bar == "█" * cells + "▒" * (80 - cells)


def test_the_bar_claims_no_split_where_the_fit_has_no_fixed_cost():
    one = reports.series("a", 1e-4, 1e-6)
    fit = replace(one.fit, fixed=None, break_even=None, caveat="add smaller sizes")
    text = chart_of(reports.report_of(replace(one, fit=fit)))
    assert "No split into fixed and marginal: add smaller sizes" in " ".join(text.split())
    assert not {"▒", BREAK_EVEN} & set(text)


def test_a_flat_fit_is_not_said_to_have_a_marginal_cost_of_zero():
    one = reports.series("a", 1e-4, 1e-30)
    text = chart_of(reports.report_of(replace(one, fit=replace(one.fit, break_even=None))))
    assert "marginal not seen" in text
    assert "█" * 79 in text


def per_step(fixed):
    """Each step is 32 units of work."""
    one = reports.series("a", fixed, 32e-6, axis="steps")
    points = tuple(replace(point, work=32 * point.size) for point in one.points)
    terms = {"marginal": reports.about(1e-6), "break_even": reports.about(fixed / 1e-6)}
    fit = replace(one.fit, knots=reports.knots(points), **terms)
    return reports.report_of(replace(one, unit="grad", points=points, fit=fit))


def test_break_even_is_marked_at_its_size_and_not_at_its_work():
    rows = chart_of(per_step(256 * 32e-6), room=(100, 32)).splitlines()
    rule = next(at for at, row in enumerate(rows) if "┬" in row)
    (column,) = {row.index(BREAK_EVEN) for row in rows if BREAK_EVEN in row}
    assert rows[rule][column] == "┬"
    assert rows[rule + 1][column - 1 : column + 2] == "256"
    assert any("break-even steps≈256" in row for row in rows[:rule])


@pytest.mark.parametrize(("steps", "label"), [(2, "◂ break-even steps≈2"), (5e5, "500,000 ▸")])
def test_a_break_even_beyond_the_sizes_is_pointed_to(steps, label):
    text = chart_of(per_step(steps * 32e-6))
    assert label in text
    assert BREAK_EVEN not in text


@pytest.mark.parametrize("build", [reports.running, reports.crowded, reports.tuned])
def test_at_80_by_24_the_legend_names_every_marker_on_the_plot(build):
    report = build()
    for scope, index in product(("related", "alone", "all"), (0, len(report.series) - 1)):
        legend, _, body = re.split(
            "([│┤])", chart_of(report, scope=scope, series=index), maxsplit=1
        )
        marks = set(re.findall("[●■▲◆▼★✚]", body))
        assert marks
        assert marks <= set(re.findall("([●■▲◆▼★✚]) [a-z]", legend))


@pytest.mark.parametrize(("ascii", "shade"), [(False, BAND), (True, "/")])
def test_the_band_is_a_shade_that_the_legend_explains(ascii, shade):
    legend, _, body = chart_of(reports.uncertain(), ascii=ascii).partition("\n")
    assert f"{shade} 95% band" in legend
    assert shade * 8 in body
    assert "band" not in chart_of(reports.running(), ascii=ascii)


def test_cases_without_a_size_are_bars_in_proportion():
    rows = drawn(reports.sizeless(), "plot").splitlines()
    short, long = (next(row for row in rows if name in row) for name in ("attention", "logits"))
    assert short.count("█") == long.count("█") // 3


@pytest.mark.parametrize("steps", [12, 100, 700])
def test_a_chart_of_steps_takes_its_whole_width(steps):
    rows = drawn(report_of(Marking().steps(steps, data=10)), "steps", room=(150, 30)).splitlines()
    lowest = [row for row in rows if row[8:9] in ("│", "┤")][-1]
    assert len(lowest) == 150


SERIES = reports.series("a", 1e-3, 1e-6)


def test_the_parts_of_a_call_add_up_at_any_size():
    for size, extrapolated in ((3000, False), (999_000, True)):
        split = split_at(SERIES, size)
        assert (split.fixed.value, split.marginal) == pytest.approx((1e-3, size * 1e-6))
        assert split.fixed_share == pytest.approx(1000 / (1000 + size))
        assert split.extrapolated is extrapolated


def test_a_call_that_is_quicker_than_the_fixed_cost_is_not_clamped():
    split = split_at(replace(SERIES, fit=replace(SERIES.fit, fixed=reports.about(2e-3))), 16)
    assert split.marginal < 0 < split.fixed_share - 1


def test_nothing_is_split_without_a_fixed_cost():
    for fit in None, Fit("undetermined", None, None, None):
        assert split_at(replace(SERIES, fit=fit), 16) is None
        assert break_even_size(replace(SERIES, fit=fit)) is None


def test_break_even_follows_the_declared_work_back_to_a_size():
    squares = tuple(replace(knot, work=knot.size**2) for knot in SERIES.fit.knots)
    fit = replace(SERIES.fit, knots=squares, break_even=reports.about(10_000, 0.19))
    size = break_even_size(replace(SERIES, fit=fit))
    assert (size.value, size.low) == pytest.approx((100, 90))
