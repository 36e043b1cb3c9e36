import math
from collections import Counter

import numpy as np
import pytest
from msgspec.structs import replace

from costtui.engine.run.steering.plan import Stop
from costtui.engine.run.steering.sizes import SizePolicy
from costtui.engine.session.events import Added, Declared, Progress, Samples
from costtui.engine.session.spec import BudgetSpec, Term
from costtui.engine.stats.estimate import half_width
from tests.scaling.machine import FIXED, SIZES, Machine, declare, drive, examine, holds, line

RANGE = {"sizes": SIZES, "is_range": True}


def plan(cost=line, machine=None, **declared):
    session, machine = declare(**declared), machine or Machine()
    stop, rounds = drive(session, machine, cost)
    return session, stop.reason, rounds, machine.now


def visits(session):
    return Counter(event.size for event in session.events if isinstance(event, Samples))


def added(session):
    return [event for event in session.events if isinstance(event, Added)]


def test_a_quiet_machine_is_done_in_about_a_second_and_not_in_a_moment():
    session, reason, _, seconds = plan(machine=Machine(call_noise=0.001, visit_noise=0.001))
    assert reason == "reached ±5%" and 0.7 <= seconds < 1.0
    assert min(visits(session).values()) >= 8


def test_the_first_pass_is_quick_and_ascending_and_later_rounds_are_shuffled():
    _, _, rounds, _ = plan(series=2)
    first = [visit for each in rounds if each.index == 0 for visit in each.visits]
    assert [visit.size for visit in first] == sorted(SIZES * 2)
    assert sum(visit.seconds for visit in first) < 0.05
    assert not any(each.shuffled for each in rounds if each.index == 0)
    later = [each for each in rounds if 0 < each.index < 6]
    assert [(each.shuffled, len(each.visits)) for each in later] == [(True, 16)] * 5
    assert all(visit.group == visit.series for each in later for visit in each.visits)


def test_progress_follows_the_time_limit_when_the_precision_is_out_of_reach():
    _, _, rounds, _ = plan(precision=1e-5, max_time=10)
    late = [each for each in rounds if each.fraction and each.index > 20]
    assert all(each.fraction == pytest.approx(1 - each.remaining / 10) for each in late)
    assert late[0].fraction < 0.2 and late[-1].fraction > 0.9


def test_the_default_limit_bounds_wall_time_when_one_slow_run_serves_every_size():
    session, now = declare(quick=True, precision=0.05), 0.0
    planner = SizePolicy(session, [0])
    while not isinstance(step := planner.next_round(now), Stop):
        now += 0.04
        for size in sorted(SIZES, key=lambda size: hash((size, step.index))):
            seconds = [1e-9 * size * (1 + step.index**3 % 17)]
            session.events.append(
                Samples(series=0, size=size, round=step.index, at=now, seconds=seconds)
            )
    assert now < 3.2 and "time limit" in step.reason


def test_a_pause_does_not_use_up_the_default_limit():
    session, machine = declare(), Machine()
    drive(session, machine, most_rounds=10)
    session.events.append(Progress(doing="paused", paused=True, at=machine.now))
    session.events.append(Progress(doing="round 3", at=machine.now + 100))
    session.events.append(Samples(series=0, size=4, round=3, at=machine.now + 100, seconds=[FIXED]))
    assert not isinstance(SizePolicy(session, [0]).next_round(machine.now), Stop)


def test_a_finer_precision_takes_longer_and_is_met():
    session, reason, _, seconds = plan(precision=0.005, max_time=60)
    fit = examine(session)[0].fit
    assert reason.startswith("reached ±0.5%") and 2 < seconds < 60
    assert half_width(fit.fixed) <= 0.005 * fit.fixed.value


def test_the_time_limit_is_kept_and_named():
    _, reason, _, seconds = plan(machine=Machine(visit_noise=0.2), precision=0.001, max_time=2)
    assert reason.startswith("reached the time limit of 2 s at ±") and 1.9 < seconds < 2.05


def test_an_explicit_limit_leaves_slow_points_unmeasured_but_the_default_never_does():
    session, reason, _, seconds = plan(lambda n: 0.01 * n, max_time=5)
    assert (
        "f0 n=4K and 2 more unmeasured" in reason
        and seconds <= 5
        and SIZES[-1] not in visits(session)
    )
    assert set(visits(plan(lambda n: 0.01 * n, quick=True)[0])) == set(SIZES)


def test_a_quick_run_of_many_noisy_series_stays_short():
    assert plan(machine=Machine(visit_noise=0.3), series=12, quick=True)[3] < 8


@pytest.mark.parametrize("cost", [lambda n: FIXED, lambda n: 1e-8 * n])
def test_a_term_that_is_zero_does_not_keep_a_run_going(cost):
    _, reason, _, seconds = plan(cost, Machine(visit_noise=0.005))
    assert reason.startswith("reached ±5%") and seconds < 2


def test_a_slow_size_that_adds_little_is_visited_less():
    machines = (Machine(seed, visit_noise=0.1) for seed in range(4))
    made = sum(
        (visits(plan(machine=one, sizes=(*SIZES, 1 << 24))[0]) for one in machines), Counter()
    )
    assert made[1 << 24] < 0.5 * made[4]


def test_a_tiny_part_of_a_budget_need_not_be_precise():
    session = declare(sizes=(None,), series=2)
    budget = BudgetSpec(name="b", total=0, parts=(Term(series=1, count=2),))
    session.events[0] = Declared(study=replace(session.study, budgets=(budget,)))
    for index in range(8):
        for series, seconds in enumerate((1.0, 1e-5 * (1 + index % 3))):
            visit = Samples(series=series, size=None, round=index, at=index, seconds=[seconds])
            session.events.append(visit)
    assert SizePolicy(session, [0, 1]).next_round(8.0) == Stop("reached ±5%, small terms aside")
    assert not isinstance(SizePolicy(session, [1]).next_round(8.0), Stop)


def test_scatter_that_no_round_can_narrow_is_given_as_the_reason():
    _, reason, _, seconds = plan(lambda n: line(n) * (1 + 0.04 * math.sin(n)), precision=0.02)
    assert reason.startswith("stopped at ±") and "on a line" in reason and seconds < 5


def test_visits_lengthen_when_every_one_needs_a_new_set_up():
    _, _, rounds, _ = plan(machine=Machine(setup=0.5, evicts=True), sizes=SIZES[-3:])
    assert np.median([visit.seconds for each in rounds[-3:] for visit in each.visits]) > 0.1


@pytest.mark.parametrize("processes", [1, 3])
def test_slow_compilation_does_not_use_up_the_default_limit(processes):
    _, reason, rounds, _ = plan(machine=Machine(setup=30.0), processes=processes)
    assert (reason, rounds[-1].process) == ("reached ±5%", processes - 1)


def test_an_explicit_list_is_never_added_to():
    session, *_ = plan(lambda n: line(n) * (2 if n > 3000 else 1))
    assert set(visits(session)) == set(SIZES)


def test_a_range_is_bisected_towards_its_cliff_in_whole_numbers():
    session, *_ = plan(lambda n: line(n) * (2 if n > 3000 else 1), **RANGE)
    below, above = examine(session)[0].fit.regimes
    assert below.last <= 3000 < above.first <= 1.1 * below.last
    assert all(isinstance(event.size, int) for event in added(session))


def test_a_range_of_fractions_gets_fractions():
    session, *_ = plan(lambda n: line(n * 1e4), sizes=(0.01, 0.1, 0.5, 2.5), is_range=True)
    assert [0.01 < event.size < 2.5 for event in added(session)] == [True]


def test_a_range_ends_on_a_size_that_the_fit_has_not_seen():
    session, _, rounds, _ = plan(**RANGE)
    (event,) = added(session)
    fit = examine(session)[0].fit
    assert event.holdout and any(visit.holdout for visit in rounds[-1].visits)
    assert fit.holdout.size == event.size not in [knot.size for knot in fit.knots]
    assert holds(fit.holdout.predicted, line(event.size))
    assert fit.holdout.measured.value == pytest.approx(line(event.size), rel=0.03)


@pytest.mark.parametrize(
    ("cost", "sizes"),
    [(lambda n: 1e-9 * n**3, SIZES), (lambda n: 1e-6 * 2.0**n, (2, 4, 8, 16, 32, 64))],
)
@pytest.mark.parametrize(("options", "longest"), [({"max_time": 30}, 5), ({"timeout": 1}, 1)])
def test_a_range_stops_growing_before_a_call_is_too_long(cost, sizes, options, longest):
    session, reason, _, _ = plan(cost, sizes=sizes, is_range=True, **options)
    assert longest / 100 < cost(max(visits(session))) < longest
    assert "would take too long" in reason


def test_a_range_stops_growing_at_the_first_size_that_runs_out_of_memory():
    tried = []

    def cost(size):
        tried.append(size)
        if size > 1000:
            raise MemoryError
        return line(size)

    plan(cost, **RANGE)
    assert [size for size in tried if size > 1000] == [1024]


def test_marked_visits_are_made_again_but_not_for_ever():
    counts = []
    for until in (0, 0.5, 1e9):
        session = declare()
        drive(
            session,
            Machine(visit_noise=0.001),
            marks=lambda now, until=until: ("throttled",) * (now < until),
        )
        counts.append(visits(session)[4])
    assert counts[0] < counts[1] < counts[2] <= 26


def test_rounds_are_spread_evenly_over_the_processes():
    _, _, rounds, _ = plan(machine=Machine(process_noise=0.002), processes=3)
    counts = Counter(process for process, _ in {(each.process, each.index) for each in rounds})
    assert sorted(counts) == [0, 1, 2] and max(counts.values()) - min(counts.values()) <= 1


def test_processes_that_disagree_are_given_as_the_reason():
    _, reason, _, _ = plan(machine=Machine(process_noise=0.2), processes=3)
    assert reason.startswith("reached the end of 3 processes at ±")


def test_a_resumed_run_measures_only_what_is_missing():
    whole, session, machine = visits(plan()[0]).total(), declare(), Machine()
    _, earlier = drive(session, machine, most_rounds=13)
    stop, later = drive(session, machine)
    assert (later[0].process, later[0].index > earlier[-1].index) == (1, True)
    assert stop.reason.startswith("reached ±5%") and visits(session).total() <= 1.3 * whole


def test_a_series_with_no_size_is_measured_to_the_precision():
    session, reason, _, _ = plan(lambda n: 1e-3, Machine(visit_noise=0.1), sizes=(None,))
    seconds = examine(session)[0].at_one_speed.points[0].cost
    assert (
        reason.startswith("reached ±5% within this run, and ±")
        and half_width(seconds) <= 0.0505 * seconds.value
    )


def test_a_run_ends_when_its_points_fail_or_never_answer():
    def fail(size):
        raise MemoryError

    assert plan(fail)[1] == "had no point left to measure"
    planner = SizePolicy(declare(), [0])
    assert any(isinstance(planner.next_round(0.0), Stop) for _ in range(100))
