"""The same kinds on a pretend clock, where the truth is exact, and claims that need evidence."""

import itertools
import random

import pytest
from msgspec.structs import replace

from costtui.engine.analysis.analyser import analyse
from costtui.engine.analysis.compare import compare
from costtui.engine.analysis.scaling.findings import advice_on_exponent
from costtui.engine.analysis.scaling.predict import predict
from costtui.engine.probe.inspectors.records import BackToBack, FirstCall
from costtui.engine.session.events import Declared, Ended, Prepared, Samples
from costtui.engine.stats.estimate import Estimate
from costtui.tui.document.scaling import answers
from costtui.tui.exports.json import report_data
from costtui.tui.text import format_change
from tests.scaling.machine import FIXED, Machine, declare, drive, examine, holds, line, run


def visits(session, samples_of, rounds=12, **fields):
    """Adds rounds in which each size has the samples that `samples_of(size, round)` gives."""
    for index in range(rounds):
        for point in session.study.series[0].points:
            made = samples_of(point.size, index)
            own = made if isinstance(made, dict) else {"seconds": made}
            own = {"gauge": 1e-5, "at": index, **fields, **own}
            session.events.append(Samples(series=0, size=point.size, round=index, **own))
    return session


@pytest.mark.parametrize("every", [2, 7, 100])
def test_what_recurs_within_100_calls_is_found_at_every_size_and_predicted(every):
    series, findings = run(machine=Machine(stall=(every, every * 1e-4)), sizes=(4, 64, 1024, 4096))
    assert [point.recurring[0].every for point in series.points] == [every] * 4
    assert min(point.calls for point in series.points) >= 300
    assert holds(series.fit.fixed, FIXED + 1e-4) and "recurring-cost" in findings
    assert "noisy" not in findings
    assert predict(series, 100).cost.value == pytest.approx(line(100) + 1e-4, rel=0.03)


def test_a_size_too_slow_to_show_the_cost_borrows_it_with_a_wide_interval():
    machine = Machine(stall=(100, 0.5), call_noise=0.001, visit_noise=0.001)
    series, _ = run(lambda n: 1e-3 * n, machine, sizes=(1, 2, 400))
    slow = series.points[-1]
    assert slow.calls < 100 and slow.cost.value == pytest.approx(0.405, rel=0.002)
    assert holds(slow.cost, 0.401)
    assert series.points[0].cost.value == pytest.approx(6e-3, rel=0.02)


def test_a_comparison_and_the_json_use_the_time_of_a_long_loop():
    reports = []
    for stall in (None, (50, 1e-3)):
        drive(session := declare(), Machine(stall=stall))
        reports.append(analyse(session))
    assert compare(*reports).pairs[0].fixed.verdict == "slower"
    recurring = report_data(reports[1])["series"][0]["points"][0]["recurring"]
    assert (recurring["every"], recurring["cause"]) == (50, None)
    assert recurring["seconds"]["value"] == pytest.approx(1e-3, rel=0.02)


@pytest.mark.parametrize("hidden", [16, 64, 256, 1024])
@pytest.mark.parametrize("memoised", [True, False])
def test_a_first_call_lost_in_a_wait_for_a_core_is_no_evidence(hidden, memoised):
    sizes = 16, 64, 256, 1024
    session = declare(sizes)
    for size in sizes:
        own = 1e-4 * size if memoised else 5e-3  # a lazy start costs the same at any size
        first = FirstCall(own=0.0 if size == hidden else own, effect="cached")
        session.events.append(
            Prepared(series=0, size=size, setup=0, first_call=own, warmup=0, first=first)
        )
    _, findings = examine(visits(session, lambda size, index: [1e-7] * 30))
    assert ("vanished-work" in findings) == memoised


def test_one_hiccup_and_stalls_that_stop_are_not_recurring():
    def samples(size, index):
        slow = {5, 15, 25, 35} if size == 2 and index < 2 else {3} if index == 5 else ()
        return [1e-3 + 2e-3 * (at in slow) for at in range(40)]

    series, findings = examine(visits(declare((1, 2)), samples))
    one_off, stopped = (point.cost for point in series.points)
    assert one_off.value == pytest.approx(1e-3) and one_off.high >= 1e-3 + 2e-3 / 480
    assert stopped.value == pytest.approx(1e-3 + 9 * 2e-3 / 480) and holds(stopped, 1e-3)
    assert "recurring-cost" not in findings


def test_stalls_too_short_and_irregular_for_a_name_are_in_the_time_all_the_same():
    chance = random.Random(0)

    def samples(size, index):
        return [1e-3 + 2e-3 * (chance.random() < 0.1) for _ in range(200)]

    series, findings = examine(visits(declare((1,)), samples))
    assert series.points[0].cost.value == pytest.approx(series.points[0].spread.mean, rel=1e-3)
    assert holds(series.points[0].cost, 1.2e-3) and "recurring-cost" not in findings


@pytest.mark.parametrize(("gaps", "named"), [((28,), True), ((26, 29, 27, 28, 30), False)])
def test_short_stalls_that_are_only_nearly_in_step_are_the_kernels_timer(gaps, named):
    slow = set(itertools.accumulate(gaps * 20))

    def samples(size, index):
        return [3e-4 + 8e-4 * (40 * index + at in slow) for at in range(40)]

    assert ("recurring-cost" in examine(visits(declare((1,)), samples))[1]) == named


def test_a_stall_in_visits_of_one_call_is_not_taken_for_a_neighbour():
    chance = random.Random(0)
    session = visits(declare((1,)), lambda *_: [0.1 + 0.05 * (chance.random() < 0.2)], rounds=100)
    point = examine(session)[0].points[0]
    assert point.cost.value == pytest.approx(point.spread.mean, rel=1e-3)


def test_the_turns_of_another_process_are_not_a_recurring_cost():
    def samples(size, index):
        seconds = [1e-3 * size + 3e-3 * (at % 3 == 2) for at in range(30)]
        lost = dict.fromkeys(range(2, 30, 3), 0.003)
        return {"seconds": seconds, **({"lost": lost} if size == 1 else {"waited": 0.03})}

    session = visits(declare((1, 2)), samples, crowded=True)
    series, findings = examine(session)
    assert [point.cost.value for point in series.points] == pytest.approx([1e-3, 2e-3])
    assert "recurring-cost" not in findings
    assert "contended" in [each.code for each in analyse(session).findings]


def test_no_sample_is_corrected_to_less_than_undisturbed_ones_take():
    def samples(size, index):
        return {"seconds": [5e-3], "lost": {0: 3e-3} if index % 3 else {}}

    assert examine(visits(declare((1,)), samples))[0].points[0].cost.value == pytest.approx(5e-3)


def test_a_usual_call_that_lost_its_core_is_not_taken_for_a_stall():
    def samples(size, index):
        seconds = [3e-4 + 2e-3 * (at % 5 == 4) + 4e-3 * (at == 17) for at in range(40)]
        return {"seconds": seconds, "lost": {17: 4e-3}}

    point = examine(visits(declare((1,)), samples))[0].points[0]
    assert (point.recurring[0].every, point.recurring[0].count) == (5, 12 * 8)


def test_a_stall_during_which_no_thread_waited_counts_on_a_busy_node():
    def samples(size, index):
        seconds = [1e-3 + 0.02 * (at % 10 == 9) + 4e-3 * (at % 10 == 3) for at in range(40)]
        return {"seconds": seconds, "causes": dict.fromkeys(range(9, 40, 10), "unknown")}

    (cost,) = examine(visits(declare((1,)), samples, waited=0.016))[0].points[0].recurring
    assert (cost.every, cost.seconds.value, cost.cause) == (10, pytest.approx(0.02), None)


def test_a_wait_that_cannot_be_taken_out_makes_no_regime_and_widens_the_interval():
    def samples(size, index):
        held = size >= 4096
        return {"seconds": [line(size) * (1 + 2 * held)], "waited": 2 * line(size) * held}

    series, findings = examine(visits(declare(), samples, crowded=True))
    assert series.fit.shape != "piecewise" and not findings.keys() & {"not-linear", "sublinear"}
    assert series.points[-1].cost.low <= 1.01 * line(series.points[-1].size)


@pytest.mark.parametrize(("gauge_follows", "code"), [(False, "growing-state"), (True, "drift")])
def test_time_that_grows_is_the_codes_unless_the_machine_slowed_too(gauge_follows, code):
    def samples(size, index):
        factor = 1 + 0.04 * index
        return {"seconds": [line(size) * factor] * 5, "gauge": 1e-5 * factor**gauge_follows}

    assert examine(visits(declare(), samples))[1].keys() & {"growing-state", "drift"} == {code}


@pytest.mark.parametrize(
    ("rounds", "rising", "grows"), [(6, (64,), False), (10, (64,), True), (6, (4, 16, 64), True)]
)
def test_a_few_rising_visits_at_one_size_of_many_are_chance(rounds, rising, grows):
    def samples(size, index):
        return [line(size) * (1 + 0.3 * index * (size in rising))] * 5

    session = visits(declare((4, 16, 64, 256, 1024)), samples, rounds)
    assert ("growing-state" in examine(session)[1]) == grows


def test_a_recurring_cost_is_told_at_a_size_that_has_shown_it_itself():
    def samples(size, index):
        if size == 4:
            return [1e-3] * 2 if index != 5 else [1e-3, 1e-3 + 0.02]
        return [2e-3] * 24 + [2e-3 + 0.02] + [2e-3] * 25

    series, findings = examine(visits(declare((4, 64)), samples))
    assert series.points[0].recurring[0].borrowed
    assert "every 50 calls (seen 12 times in 600 calls)" in findings["recurring-cost"].message


@pytest.mark.parametrize(("until", "leaks"), [(12, True), (4, False)])
def test_memory_is_a_leak_only_if_it_goes_on_growing(until, leaks):
    def samples(size, index):
        return {"seconds": [1e-3] * 8, "grew": (8 << 20) * (index < until)}

    assert ("growing-state" in examine(visits(declare((1,)), samples))[1]) == leaks


def test_a_bend_that_rests_on_single_samples_is_not_claimed():
    session = visits(declare(), lambda size, index: [line(size) * (1 + (size > 4096))], rounds=2)
    series, _ = examine(session)
    assert series.fit.shape == "undetermined" and "too few samples" in series.fit.caveat


@pytest.mark.parametrize(("rounds", "words"), [(3, "too few samples"), (8, "× faster")])
def test_a_variant_is_called_faster_only_on_enough_samples(rounds, words):
    session = declare((1,), series=2)
    first, second = session.study.series
    study = replace(session.study, series=(first, replace(second, baseline=0)))
    session.events[0] = Declared(study=study)
    for index in range(rounds):
        for series, seconds in enumerate((1.0, 0.9)):
            jittered = [seconds + 1e-3 * index]
            session.events.append(Samples(series=series, size=1, round=index, seconds=jittered))
    assert words in str(answers(analyse(session)).rows[0].cells[-1])


def test_a_sure_change_is_never_printed_with_a_margin_that_includes_none():
    assert format_change(Estimate(0.10, 0.01, 0.21)) == "+10 [+1, +21]%"
    assert format_change(Estimate(0.10, 0.05, 0.15)) == "+10 ± 5%"


@pytest.mark.parametrize(
    ("exponent", "words"),
    [
        (Estimate(2.02, 1.95, 2.09), "looks like n²"),
        (Estimate(1.8, 1.4, 2.2), "anything from 1.4 to 2.2"),
        (Estimate(1.78, 1.76, 1.80), "n**1.78"),
        (Estimate(2.0), "Add larger sizes"),
    ],
)
def test_advice_on_an_exponent_follows_its_interval(exponent, words):
    assert words in advice_on_exponent(exponent, 1.0, "n")


def test_a_point_that_the_time_limit_cut_off_says_so():
    session = declare(max_time=5)
    stop, _ = drive(session, Machine(), lambda n: 0.01 * n)
    session.events.append(Ended(status="complete", reason=stop.reason))
    points = analyse(session).series[0].points
    assert "--max-time" in points[-1].skipped and points[0].skipped is None


def test_a_run_that_cannot_reach_the_default_precision_stops_soon_and_says_why():
    machine = Machine(visit_noise=0.3)
    stop, _ = drive(declare(), machine)
    assert machine.now < 2 and "varies by" in stop.reason and "would take about" in stop.reason


def test_a_lone_run_back_to_back_does_not_stand_for_a_point_with_many_visits():
    def samples(size, index):
        seen = size == 1 or index == 0
        return {"seconds": [2e-5] * 20, "back_to_back": BackToBack(50, 8e-6) if seen else None}

    series, _ = examine(visits(declare((1, 2)), samples))
    assert series.points[0].back_to_back.value == pytest.approx(8e-6)
    assert series.points[1].back_to_back is None


@pytest.mark.parametrize("paging, wide", [((0.0, 0.2, 0.4), True), ((0.4, 0.4, 0.4), False)])
def test_an_interval_allows_for_page_faults_that_come_and_go(paging, wide):
    def samples(size, index):
        return {"seconds": [1e-3] * 8, "paging": paging[index % 3]}

    cost = examine(visits(declare((1,)), samples))[0].points[0].cost
    assert cost.value == pytest.approx(1e-3) and holds(cost, 1.3e-3) == holds(cost, 0.75e-3) == wide
