import math
from dataclasses import replace
from itertools import pairwise

import pytest

from costtui.engine.analysis.analyser import Analyser
from costtui.engine.analysis.scaling.findings import explain_fixed_cost
from costtui.engine.analysis.series import Fit
from costtui.engine.analysis.severity import worst_first
from costtui.engine.analysis.usage import Usage
from costtui.engine.session.events import Samples
from costtui.engine.stats.estimate import Estimate
from tests.scaling.machine import FIXED, SIZES, Machine, declare, drive, examine, line, run, table

DOMINATES = "fixed-cost-dominates"


def spin(size):
    return 3e-3 + 1e-6 * size


def measured(cost=line, machine=None, **declared):
    session = declare(**declared)
    drive(session, machine or Machine(), cost)
    return session


def test_fixed_cost_dominates_up_to_three_times_the_break_even():
    _, findings = table([1, 32, 1024], [spin(n) for n in (1, 32, 1024)])
    assert "is 75% of a call at n = 1K" in findings[DOMINATES].message
    assert "up to n = 9,000 (extrapolated)" in findings[DOMINATES].message


def test_it_is_judged_at_the_largest_size_unless_another_matters():
    session = measured(spin)
    assert examine(session)[1] == {}
    assert examine(session, at=2000)[1][DOMINATES].size == 2000


def test_a_share_near_the_threshold_does_not_flicker():
    for seed in range(3):
        events = measured(
            machine=Machine(seed, visit_noise=0.06), sizes=(75, 300, 1200, 4800)
        ).events
        session, shown = declare((75, 300, 1200, 4800)), []
        analyser = Analyser(session)
        for end in range(5, min(len(events), 120), 4):
            session.events += events[len(session.events) : end]
            shown.append(DOMINATES in [each.code for each in analyser.report().findings])
        assert sum(a != b for a, b in pairwise(shown)) <= 2


def test_nothing_is_said_of_the_shape_before_the_large_sizes_are_in():
    session = declare()
    drive(session, Machine(), most_rounds=4)
    assert Analyser(session).report().findings == ()


def test_of_like_findings_the_one_with_most_time_at_stake_leads():
    session = declare((1, 4, 16), series=3)
    for series, fixed in enumerate((1e-3, 2.0, 5e-2)):
        session.events += [
            Samples(series=series, size=n, round=0, seconds=[fixed + 1e-6 * n]) for n in (1, 4, 16)
        ]
    ordered = worst_first(Analyser(session).report())
    assert [each.case for each in ordered if each.code == DOMINATES] == ["f1", "f2", "f0"]


@pytest.mark.parametrize(
    ("usage", "device", "cause", "remedy"),
    [
        (Usage(device="cuda:0", launches=200), 0.1, "launches 200 kernels", "CUDA graph"),
        (Usage(device="cuda:0", launches=200, host_syncs=100), 0.1, "waits for the device", "once"),
        (Usage(device="cuda:0", launches=2), 0.9, "device is busy", "larger batch"),
        (Usage(device="cuda:0", launches=2), 0.1, "The host takes", "Compile"),
    ],
)
def test_the_cause_of_a_fixed_cost_is_named_with_its_remedy(usage, device, cause, remedy):
    series, _ = table(SIZES, [line(n) for n in SIZES])
    fits = [Fit("linear", Estimate(share * FIXED), None, None) for share in (0.9, device)]
    points = tuple(replace(point, usage=usage) for point in series.points)
    said = explain_fixed_cost(
        replace(series, points=points, dispatch_fit=fits[0], device_fit=fits[1])
    )
    assert cause in said[0] and remedy in said[1]
    assert explain_fixed_cost(series)[0] is None


@pytest.mark.parametrize(
    ("growth", "hint"),
    [
        (lambda n: n**3 / 1e4, "looks like n³: declare that as work, with work=lambda n: n**3"),
        (lambda n: n * n / 100, "n²"),
        (lambda n: 10 * n * math.log2(n), "n log n"),
        (lambda n: 1000 * n**0.5, "√n"),
    ],
)
def test_growth_that_is_not_linear_comes_with_a_hint(growth, hint):
    _, findings = table(SIZES, [1e-6 + 1e-8 * growth(n) for n in SIZES])
    assert hint in findings["not-linear"].next_step


def test_a_bend_whose_exponent_may_be_near_one_is_no_law():
    def codes(scatter):
        factors = [1 + scatter * each for each in (-1, 1, 0, -1, 1)]
        sizes = (1, 4, 16, 64)
        return table(sizes, [[(1 + n**0.5) * 1e-3 * each for each in factors] for n in sizes])[1]

    assert "not-linear" in codes(0.001) and "not-linear" not in codes(0.2)


@pytest.mark.parametrize(("per_unit", "named"), [((5, 7, 10, 13), False), ((5, 10, 20, 40), True)])
def test_over_a_narrow_sweep_outgrowing_a_cache_is_no_law(per_unit, named):
    sizes = (30, 60, 120, 240)
    times = [1e-6 * size * each for size, each in zip(sizes, per_unit, strict=True)]
    assert ("not-linear" in table(sizes, times)[1]) == named


def test_a_narrow_sweep_cannot_show_a_law_that_is_slower_than_linear():
    sizes = (16, 32, 64, 128)
    assert "not-linear" not in table(sizes, [1e-4 * n**0.5 for n in sizes])[1]
    assert "not-linear" in table(sizes, [1e-4 * n**2 for n in sizes])[1]


def test_exponential_growth_is_called_that():
    _, findings = table(range(4, 20), [1e-6 + 1e-9 * 2**n for n in range(4, 20)])
    assert "exponentially" in findings["not-linear"].message
    assert "work=lambda n: 2**n" in findings["not-linear"].next_step


def test_a_larger_size_that_is_really_faster_is_named():
    _, findings = run(lambda n: line(n) * (3 if n == 256 else 1))
    assert list(findings) == ["non-monotonic"] and findings["non-monotonic"].size == 256
    assert "Pad to 1K" in findings["non-monotonic"].next_step


def test_a_spike_in_unrepeated_values_makes_no_regime_and_asks_for_a_repeat():
    sizes, times = [0, *SIZES], [[1e-7, 2e-7]] + [line(n) * (1 + (n == 64)) for n in SIZES]
    series, findings = table(sizes, times)
    assert series.fit.shape == "linear" and "again" in findings["non-monotonic"].next_step


def test_a_flat_curve_is_latency_bound_but_a_line_with_some_fixed_cost_gets_one_warning():
    assert set(run(sizes=(4, 16, 64, 256))[1]) == {DOMINATES, "sublinear"}
    assert set(run(sizes=(40, 160, 640, 2560))[1]) == {DOMINATES}


def test_a_machine_that_slows_as_it_goes_drifts():
    _, findings = run(machine=Machine(ramp=0.2))
    assert list(findings) == ["drift"] and "more time at the end" in findings["drift"].message


def test_jitter_and_a_neighbour_are_both_noisy():
    assert "varies by" in run(machine=Machine(visit_noise=0.2))[1]["noisy"].message
    _, findings = run(machine=Machine(neighbour=True, silent=True), precision=1e-4, max_time=20)
    assert "changed by 2.0×" in findings["noisy"].message and list(findings) == ["noisy"]


def test_wild_rounds_are_noisy_even_in_a_short_run():
    assert "noisy" in table([1, 2], [[1e-5, 1e-5, 7e-3, 8e-3]] * 2)[1]


def test_one_size_that_varies_is_named():
    repeats = [[line(n) * (1 + (n == 4096) * (turn % 3)) for turn in range(12)] for n in SIZES]
    assert "At 4K" in table(SIZES, repeats)[1]["noisy"].message
