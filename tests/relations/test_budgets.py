import random
from dataclasses import replace

import pytest
from pytest import approx

from costtui.engine.session.spec import BudgetSpec, Term
from costtui.engine.stats.estimate import Estimate
from tests.relations.planted import (
    SIZES,
    constant,
    curve,
    line,
    related,
    terms,
    unmeasured,
    with_point,
)


def budget(total, *parts, counts=None, memos=(), at=None):
    spec = BudgetSpec(
        name="forward",
        total=0,
        parts=terms(*(counts or [1] * len(parts)), first=1),
        memos=terms(*[3] * len(memos), first=1 + len(parts)),
    )
    return related([total, *parts, *memos], at, budgets=spec)


def test_a_hidden_quarter_is_the_remainder():
    found = budget(constant("all", 8e-3), constant("a", 1e-3), constant("b", 2e-3), counts=[4, 1])
    (only,) = found.budgets
    assert [(part.case, part.count, part.seconds.value) for part in only.parts] == [
        ("a", 4, approx(4e-3)),
        ("b", 1, approx(2e-3)),
    ]
    assert only.remainder_share == approx(0.25)
    (finding,) = found.findings
    assert (finding.code, finding.case, finding.series) == ("unexplained-time", "forward", 0)
    assert finding.message == "The parts leave 2.00 ms of the measured 8.00 ms unexplained (25%)."
    assert found.budget_terms == ()


def test_parts_that_exceed_the_total_leave_a_negative_remainder():
    found = budget(constant("all", 4e-3), constant("a", 5e-3))
    assert found.budgets[0].remainder.high < 0
    assert found.budgets[0].remainder_share == approx(-0.25)
    assert "exceed the measured 4.00 ms by 1.00 ms" in found.findings[0].message


@pytest.mark.parametrize(
    ("part", "noise"), [(1.0, 0.01), (0.91, 0.001), (0.7, 0.5)], ids=["closes", "small", "noisy"]
)
def test_a_remainder_must_be_both_sure_and_large_to_be_a_finding(part, noise):
    found = budget(constant("all", 1.0, noise), constant("a", part, noise))
    assert found.budgets[0].remainder.value == approx(1 - part)
    assert found.findings == ()


def test_times_without_intervals_give_a_remainder_but_no_finding():
    part = with_point(constant("a", 0.5), None, cost=Estimate(0.5))
    found = budget(constant("all", 1.0), part)
    assert found.budgets[0].remainder == Estimate(0.5)
    assert found.findings == ()


def test_a_fixed_cost_that_the_largest_size_hides_is_found_at_the_smallest():
    found = budget(line("all", 1.1e-3, 1e-5), line("a", 1e-4, 1e-5))
    assert [each.unexplained for each in found.budgets] == [True, True, True, True, False]
    (finding,) = found.findings
    assert finding.size == 100
    assert "4 of 5 sizes" in finding.message
    assert finding.message.endswith("The gap is 1.00 ms fixed.")


def test_the_finding_is_at_the_size_that_matters_if_the_budget_fails_there():
    series = line("all", 1.1e-3, 1e-5), line("a", 1e-4, 1e-5)
    assert budget(*series, at=400).findings[0].size == 400
    assert budget(*series, at=1600).findings[0].size == 100


def test_every_line_gets_a_fixed_and_a_marginal_term_and_the_remainders_are_signed():
    found = budget(
        line("all", 1e-3, 9e-6), line("a", 4e-4, 2e-6), constant("b", 5e-4), counts=[3, 2]
    )
    lines = {name: (f.fixed.value, f.marginal.value) for name, f in found.budget_terms[0].lines}
    assert lines == {
        "total": approx((1e-3, 9e-6)),
        "3 × a": approx((1.2e-3, 6e-6)),
        "2 × b": approx((1e-3, 0)),
        "remainder": approx((-1.2e-3, 3e-6)),
    }


def test_a_part_with_its_own_work_is_restated_per_unit_of_the_totals():
    part = line("a", 1e-3, 1e-7, work=lambda n: 32.0 * n, unit="grad")
    found = budget(line("all", 1e-3, 8e-6, unit="step"), part)
    assert dict(found.budget_terms[0].lines)["a"].marginal.value == approx(3.2e-6)
    assert found.findings[0].message.endswith("The gap is 4.80 µs per step.")


def test_memos_are_shown_and_not_summed():
    found = budget(constant("all", 1.0), constant("a", 1.0), memos=[constant("alloc", 0.1)])
    assert found.budgets[0].memos[0].share == approx(0.3)
    assert found.budgets[0].remainder.value == 0


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"cost": None, "error": "out of memory"}, "a failed"),
        ({"cost": None, "skipped": "needs a GPU"}, "a was skipped"),
        ({"cost": None}, "a is not measured yet"),
        ({"wrong": True}, "a computed a wrong result"),
    ],
)
def test_a_part_without_a_time_makes_the_remainder_unknown_not_large(changes, reason):
    found = budget(line("all", 1e-3, 1e-6), with_point(line("a", 1e-3, 1e-6), 400, **changes))
    assert [each.remainder is None for each in found.budgets] == [size == 400 for size in SIZES]
    assert found.budgets[2].note == reason
    assert found.findings == ()


def test_a_part_at_other_sizes_is_interpolated_but_never_extrapolated():
    found = budget(line("all", 1e-3, 1e-6), line("a", 1e-3, 1e-6, sizes=(150, 300, 600, 1000)))
    smallest, middle, largest = found.budgets[::2]
    assert middle.parts[0].note == "interpolated"
    assert middle.remainder_share == approx(0, abs=0.01)
    assert smallest.remainder is largest.remainder is None
    assert largest.note == "a is not measured at or around n=1600"


def test_a_part_on_another_axis_is_unknown_unless_it_has_one_size():
    total = line("all", 1e-3, 1e-6)
    assert budget(total, line("a", 1e-3, 1e-6, axis="m")).budgets[0].note == (
        "a is swept over m instead"
    )
    single = line("a", 1e-3, 0, axis="m", sizes=[7])
    assert budget(total, single).budgets[0].remainder.value == approx(1e-4)


def test_a_budget_has_its_lines_before_anything_is_measured():
    found = budget(unmeasured(line("all", 1, 1)), unmeasured(line("a", 1, 1)))
    assert [(each.total, each.parts[0].seconds) for each in found.budgets] == [(None, None)] * 5
    assert found.budget_terms[0].lines == (("total", None), ("a", None), ("remainder", None))


def test_a_curved_part_still_balances_at_each_size():
    found = budget(curve("all", lambda n: 4e-9 * n * n), curve("a", lambda n: 3e-9 * n * n))
    assert [each.remainder_share for each in found.budgets] == approx([0.25] * 5)
    assert found.findings[0].message.endswith("every size is off.")


def test_the_remainder_of_curved_cases_has_terms_if_it_is_itself_a_line():
    total = curve("all", lambda n: 1e-3 + 2e-6 * n + 1e-8 * n * n, noise=0.001)
    found = budget(total, curve("a", lambda n: 1e-8 * n * n, noise=0.001))
    remainder = dict(found.budget_terms[0].lines)["remainder"]
    assert (remainder.fixed.value, remainder.marginal.value) == approx((1e-3, 2e-6))
    assert remainder.marginal.low < 2e-6 < remainder.marginal.high


@pytest.mark.parametrize(("held_up", "code"), [(False, "unexplained-time"), (True, "contended")])
@pytest.mark.parametrize(("total", "part"), [(2.0, 1.0), (1.0, 2.0)])
def test_a_remainder_between_times_that_others_held_up_is_no_verdict(total, part, held_up, code):
    slower = with_point(constant("all" if total > part else "a", 2.0), None, contended=held_up)
    series = (slower, constant("a", part)) if total > part else (constant("all", total), slower)
    assert [finding.code for finding in budget(*series).findings] == [code]


def test_the_shape_of_a_minor_part_is_not_worth_a_finding_but_its_failure_is():
    series = line("all", 1e-3, 1e-5), line("a", 7e-4, 1e-5), line("tiny", 3e-4, 0)
    muted = budget(*series).muted
    assert {index for index, _ in muted} == {2}
    assert (2, "fixed-cost-dominates") in muted
    assert (2, "point-failed") not in muted
    assert not budget(*series, at=100).muted


def test_a_case_named_twice_has_twice_the_error():
    series = [constant("all", 2.0, noise=0), constant("a", 1.0, noise=0.1)]
    spec = BudgetSpec(name="b", total=0, parts=(Term(series=1), Term(series=1)))
    assert related(series, budgets=spec).budgets[0].remainder.high == approx(0.2)


def test_the_remainders_interval_holds_the_truth_95_times_in_100():
    draw = random.Random(0)

    def measured(case, truth):
        value, half = draw.gauss(truth, 0.03 * truth), 1.96 * 0.03 * truth
        series = constant(case, truth)
        point = replace(series.points[0], cost=Estimate(value, value - half, value + half))
        return replace(series, points=(point,))

    remainders = [
        budget(measured("all", 10), measured("a", 1), measured("b", 2), counts=[6, 1])
        .budgets[0]
        .remainder
        for _ in range(1000)
    ]
    assert 930 <= sum(each.low <= 2 <= each.high for each in remainders) <= 970
