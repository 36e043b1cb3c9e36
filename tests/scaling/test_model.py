import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from costtui.engine.analysis.scaling import answers
from costtui.engine.analysis.scaling.model import fit_points
from costtui.engine.analysis.scaling.predict import curve, predict
from costtui.engine.analysis.series import Point
from costtui.engine.stats.estimate import Estimate
from tests.scaling.machine import FIXED, MARGINAL, SIZES, Machine, holds, line, run, table

QUIET = {"call_noise": 0.001, "visit_noise": 0.0005}


def exact(cost, sizes=SIZES):
    return table(sizes, [cost(size) for size in sizes])


@pytest.mark.parametrize("largest", [1024, 65536])
def test_three_milliseconds_and_a_microsecond_each_are_recovered(largest):
    sizes = tuple(largest // 4**power for power in reversed(range(5)))
    series, _ = run(lambda n: 3e-3 + 1e-6 * n, Machine(**QUIET), sizes=sizes)
    assert series.fit.shape == "linear"
    assert series.fit.fixed.value == pytest.approx(3e-3, rel=0.01)
    assert series.fit.marginal.value == pytest.approx(1e-6, rel=0.01)
    assert series.fit.break_even.value == pytest.approx(3000, rel=0.01)


def test_fixed_comes_from_the_first_regime_and_marginal_from_the_last():
    fit = run(lambda n: line(n) if n < 4096 else 200e-6 + 3 * MARGINAL * n)[0].fit
    assert fit.shape == "piecewise"
    assert [(regime.first, regime.last) for regime in fit.regimes] == [(4, 1024), (4096, 65536)]
    assert (fit.fixed.value, fit.marginal.value) == pytest.approx((FIXED, 3 * MARGINAL), rel=0.03)


def test_a_floor_that_hides_the_work_is_still_the_fixed_cost():
    fit = exact(lambda n: max(FIXED, MARGINAL * n), [2**power for power in range(4, 18)])[0].fit
    assert (fit.fixed.value, fit.marginal.value) == pytest.approx((FIXED, MARGINAL), rel=0.03)


def test_a_cliff_at_the_largest_size_asks_for_a_larger_one():
    fit = run(lambda n: line(n) * (2 if n == SIZES[-1] else 1))[0].fit
    assert fit.shape == "piecewise" and "add 128K" in fit.caveat


def test_a_tiny_but_sure_deviation_is_still_a_line():
    series, findings = run(lambda n: line(n) * (1 + 0.03 * math.sin(n)), Machine(**QUIET))
    assert series.fit.shape == "linear" and not findings
    assert holds(series.fit.fixed, FIXED) and holds(series.fit.marginal, MARGINAL)


def test_a_cliff_in_a_dense_sweep_is_placed_exactly():
    sizes = list(range(100, 50_100, 100))
    times = [line(n) * (2 if n >= 31_700 else 1) for n in sizes]
    fit = table(sizes, times * np.random.default_rng(0).lognormal(0, 0.02, len(sizes)))[0].fit
    assert [regime.first for regime in fit.regimes] == [100, 31_700]


@pytest.mark.parametrize("power", [0.5, 1.5, 2, 3])
def test_a_power_law_gets_its_exponent_and_no_marginal_cost(power):
    sizes = tuple(2**step for step in range(2, 11))
    fit = run(lambda n: FIXED * (1 + (n / 32) ** power), sizes=sizes)[0].fit
    assert (fit.shape, fit.marginal, fit.break_even) == ("nonlinear", None, None)
    assert fit.exponent.value == pytest.approx(power, abs=0.06)
    assert fit.fixed.value == pytest.approx(FIXED, rel=0.1)


def test_a_cube_whose_efficiency_varies_is_still_a_cube():
    costs = {32: 3.0, 64: 1.5, 128: 1.6, 256: 1.0, 512: 1.25, 1024: 1.1, 1100: 0.9}
    fit = exact(lambda n: 5e-6 + 1e-10 * n**3 * costs[n], list(costs))[0].fit
    assert fit.exponent.value == pytest.approx(3, abs=0.25)


def test_sizes_that_start_too_high_leave_the_fixed_cost_open_and_name_smaller_ones():
    fit = run(sizes=(1 << 18, 1 << 19, 1 << 20, 1 << 21))[0].fit
    assert fit.shape == "undetermined" and fit.fixed.low == 0 and holds(fit.fixed, FIXED)
    assert "Add smaller sizes: 64, 1K, 16K" in fit.caveat


def test_sizes_that_end_too_low_leave_the_marginal_cost_open_and_name_larger_ones():
    fit = run(sizes=(1, 2, 4, 8))[0].fit
    assert fit.shape == "undetermined" and fit.break_even is None
    assert holds(fit.fixed, FIXED) and "Add larger sizes: 128, 2K" in fit.caveat


def test_one_value_for_each_size_gets_intervals_from_scatter():
    random, held, warned = np.random.default_rng(0), [], 0
    for _ in range(200):
        fit = table(SIZES, [line(n) * random.lognormal(0, 0.04) for n in SIZES])[0].fit
        held += [holds(fit.fixed, FIXED), holds(fit.marginal, MARGINAL)]
        warned += fit.shape != "linear"
    assert 0.9 <= np.mean(held) <= 0.99 and warned <= 10


def test_two_single_values_give_a_line_and_no_bounds():
    fit = exact(line, [100, 10_000])[0].fit
    assert fit.shape == "undetermined" and fit.fixed.low is None and "add 1000" in fit.caveat


def test_two_sizes_that_no_line_joins_give_the_cost_per_unit_at_the_larger():
    fit = run(lambda n: 53e-6 if n == 4096 else 2.32e-3, sizes=(4096, 65536))[0].fit
    assert fit.shape == "undetermined" and holds(fit.marginal, 2.32e-3 / 65536)


def test_one_slow_size_at_the_end_is_no_power_law():
    sizes, times = [8, 16, 32, 64], [1.0, 1.1, 1.45, 2.9]
    fit = table(sizes, [[0.999 * time, time, 1.001 * time] for time in times])[0].fit
    assert fit.shape == "piecewise" and fit.marginal is not None
    fit = table(sizes, times)[0].fit
    assert (fit.shape, fit.exponent) == ("undetermined", None) and "rest on 64" in fit.caveat


def test_size_zero_and_failed_points_stay_out_of_the_fit():
    points = exact(line)[0].points
    extra = [
        Point(0, 0, cost=Estimate(1e-7)),
        Point(2, None, cost=Estimate(1e-7)),
        Point(7, 7, cost=Estimate(9.0), error="crashed"),
        Point(9, 9, cost=Estimate(1e-9), wrong=True),
    ]
    assert fit_points([*extra, *points]) == fit_points(points)


def test_one_amount_of_work_or_no_time_gives_no_fit():
    points = exact(line)[0].points
    assert fit_points(points[:1]) is None
    assert fit_points([replace(point, work=5) for point in points]) is None
    assert exact(lambda n: 0.0)[0].fit is None


def test_a_difference_is_weighted_by_its_intervals_and_may_dip_below_zero():
    values = {1: -0.5, 10: 0.6, 100: 0.8, 1000: 10.0, 10_000: 100.0}
    fit = fit_points([Point(n, n, cost=Estimate(t, t - 1, t + 1)) for n, t in values.items()])
    assert len(fit.regimes) == 1 and fit.fixed.low == 0
    assert fit.marginal.value == pytest.approx(0.01, rel=0.02)


TIMES = st.one_of(
    st.floats(0, 1e4), st.floats(1e-6, 2e-6), st.sampled_from([0.0, 1e-3, 1e-300, 1e25])
)
SWEEPS = st.dictionaries(
    st.one_of(st.integers(0, 40), st.integers(0, 1 << 62), st.floats(-1, 1e300)),
    st.lists(TIMES, min_size=1, max_size=3),
    min_size=1,
    max_size=9,
)


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, max_examples=200, deadline=None)
@given(SWEEPS)
def test_no_data_gives_a_crash_or_a_negative_or_infinite_cost(sweep):
    series, _ = table(sorted(sweep), [sweep[size] for size in sorted(sweep)])
    found = [*curve(series, 5), *(predict(series, size) for size in (0, 3, 1e12))]
    estimates = [each.cost for each in found if each] + [answers.useful_size(series)]
    estimates += [crossover.size for crossover in answers.crossovers(series, exact(line)[0])]
    if fit := series.fit:
        estimates += [fit.fixed, fit.marginal, fit.break_even]
    for estimate in filter(None, estimates):
        assert 0 <= estimate.value < math.inf
        if estimate.low is not None:
            assert 0 <= estimate.low <= estimate.value <= estimate.high < math.inf
