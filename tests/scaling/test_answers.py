from dataclasses import replace

import pytest

from costtui.engine.analysis.scaling.answers import (
    crossovers,
    dominated_until,
    growth_verdict,
    useful_size,
)
from costtui.engine.analysis.scaling.model import fit_points
from costtui.engine.analysis.scaling.predict import curve, predict
from costtui.engine.analysis.series import Fit, Point, Series
from costtui.engine.stats.estimate import Estimate, half_width
from tests.scaling.machine import FIXED, MARGINAL, SIZES, Machine, holds, line, run, table


@pytest.fixture(scope="module")
def straight():
    return run()[0]


def with_work(work, sizes):
    points = tuple(Point(n, work(n), cost=Estimate(line(work(n)))) for n in sizes)
    return Series("f", {}, "n", None, points, fit_points(points))


@pytest.mark.parametrize(("size", "outside"), [(0, True), (4, False), (3000, False), (1e7, True)])
def test_a_prediction_holds_the_truth_and_says_if_it_is_extrapolated(straight, size, outside):
    found = predict(straight, size)
    assert holds(found.cost, line(size)) and found.extrapolated is outside
    assert half_width(found.cost) < 0.05 * line(size)


def test_the_curve_spans_the_fitted_sizes(straight):
    found = curve(straight, 20)
    assert (found[0].size, found[-1].size, len(found)) == (SIZES[0], SIZES[-1], 20)
    assert not any(each.extrapolated for each in found)


@pytest.mark.parametrize(
    "work", [lambda n: 32 * n, lambda n: n**3, lambda n: 500 * n + 7, lambda n: 2**n]
)
def test_a_size_is_turned_into_work_by_the_law_that_the_points_follow(work):
    series = with_work(work, [2, 4, 8, 16])
    for size in (3, 12, 20):
        assert predict(series, size).cost.value == pytest.approx(line(work(size)))
    assert work(useful_size(series).value) == pytest.approx(9 * FIXED / MARGINAL)


def test_across_a_cliff_the_interval_covers_both_sides():
    series, _ = run(lambda n: line(n) * (2 if n >= 4096 else 1), precision=0.01)
    for size in (1100, 2000, 4000):
        found = predict(series, size).cost
        assert holds(found, line(size)) and holds(found, 2 * line(size))


def test_powers_and_exponentials_are_predicted_by_their_own_law():
    for cost, size in ((lambda n: FIXED + 1e-6 * n**3, 40), (lambda n: FIXED + 1e-7 * 2**n, 22)):
        sizes = range(2, 21, 2)
        series, _ = table(sizes, [cost(n) for n in sizes])
        for at in (15, size):
            assert predict(series, at).cost.value == pytest.approx(cost(at), rel=0.05)


def test_a_falling_curve_is_interpolated_and_never_extrapolated():
    series, _ = table([1, 2, 4, 8], [8.0, 4.0, 2.0, 1.0])
    assert holds(predict(series, 3).cost, 8 / 3)
    assert predict(series, 16) is None and useful_size(series) is None


def test_a_fit_without_knots_answers_nothing(straight):
    bare = replace(
        straight, at_one_speed=None, fit=Fit("linear", Estimate(-1.0), Estimate(1.0), None)
    )
    assert (predict(bare, 8), useful_size(bare), growth_verdict(bare)) == (None, None, None)
    assert curve(bare, 5) == crossovers(bare, straight) == []


def test_useful_work_starts_at_nine_times_the_break_even(straight):
    assert holds(useful_size(straight), 9 * FIXED / MARGINAL)
    assert holds(dominated_until(straight), 3 * FIXED / MARGINAL)


def test_with_regimes_useful_work_is_read_off_the_curve():
    series, _ = run(lambda n: line(n) if n < 65536 else 3 * line(n), sizes=(*SIZES, 1 << 18))
    assert useful_size(series).value == pytest.approx(9 * FIXED / MARGINAL, rel=0.05)


@pytest.mark.parametrize(("fixed", "outside"), [(5 * FIXED, False), (100 * FIXED, True)])
def test_a_variant_that_costs_more_to_start_overtakes_where_the_lines_cross(
    straight, fixed, outside
):
    other, _ = run(lambda n: fixed + MARGINAL / 2 * n, Machine(seed=1, visit_noise=0.005))
    (found,) = crossovers(straight, other)
    assert holds(found.size, (fixed - FIXED) / (MARGINAL / 2))
    assert (found.first_wins_above, found.extrapolated) == (False, outside)


def test_reruns_of_one_line_never_overtake_each_other(straight):
    assert not any(crossovers(straight, run(machine=Machine(seed))[0]) for seed in range(1, 6))


def test_the_verdict_is_for_the_size_that_matters(straight):
    assert growth_verdict(straight) == "throughput-bound"
    assert growth_verdict(straight, at=256) == "latency-bound"
    assert growth_verdict(table([100, 110], [1.0, 1.01])[0]) is None
