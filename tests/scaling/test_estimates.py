import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from costtui.engine.stats.estimate import Estimate, half_width, product, ratio, weighted_sum
from costtui.engine.stats.jackknife import t95


def test_errors_of_a_sum_add_in_quadrature():
    total = weighted_sum([(1, Estimate(10, 7, 13)), (2, Estimate(5, 3, 7))])
    assert total == Estimate(20, 15, 25)


def test_subtracting_a_lopsided_estimate_swaps_its_sides():
    assert weighted_sum([(-1, Estimate(5, 4, 8))]) == Estimate(-5, -8, -4)


def test_one_operand_without_bounds_leaves_the_result_without():
    known, bare = Estimate(2, 1.9, 2.1), Estimate(4)
    assert weighted_sum([(1, known), (1, bare)]) == Estimate(6)
    assert ratio(bare, known) == Estimate(2)
    assert product([known, bare]) == Estimate(8)
    assert half_width(bare) is None


def test_a_ratio_to_an_exact_number_just_scales():
    found = ratio(Estimate(-1, -5, 2), Estimate(2, 2, 2))
    assert (found.value, found.low, found.high) == pytest.approx((-0.5, -2.5, 1))


def test_a_ratio_to_what_may_be_zero_has_no_bounds_and_to_zero_no_value():
    assert ratio(Estimate(1, 0.9, 1.1), Estimate(2, 0, 4)) == Estimate(0.5)
    assert ratio(Estimate(1, 0.9, 1.1), Estimate(0, 0, 1)) is None


def test_relative_errors_of_a_product_add_in_quadrature():
    found = product([Estimate(2, 2 / math.e**3, 2 * math.e**3), Estimate(1, math.e**-4, math.e**4)])
    assert (found.low, found.high) == pytest.approx((2 / math.e**5, 2 * math.e**5))


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.floats(-5, 5), st.floats(0, 5), st.floats(0, 5), st.floats(0, 0.9), st.floats(0, 5))
def test_a_ratio_is_no_wider_than_its_worst_corners(a, down, up, b_down, b_up):
    found = ratio(Estimate(a, a - down, a + up), Estimate(1, 1 - b_down, 1 + b_up))
    corners = [x / y for x in (a - down, a + up) for y in (1 - b_down, 1 + b_up)]
    assert min(corners) - 1e-9 <= found.low <= a <= found.high <= max(corners) + 1e-9


def test_the_t_table_agrees_with_scipy():
    for freedom in (1, 2, 2.7, 3, 7, 12, 25, 100, 1000):
        assert t95(freedom) == pytest.approx(special.stdtrit(freedom, 0.975), rel=0.005)
