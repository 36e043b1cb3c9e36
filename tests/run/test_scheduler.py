"""The scheduler and its policies, on a pretend clock and with pretend runners."""

import random
import threading
from collections import Counter
from itertools import groupby

import pytest
from msgspec.structs import replace

from costtui.engine.run.control import Control, Halted
from costtui.engine.run.recorder import Recorder
from costtui.engine.run.scheduler import Scheduler, in_order
from costtui.engine.run.steering.knobs import KnobPolicy
from costtui.engine.run.steering.plan import ONLY_SIDE, Round, Stop, Visit
from costtui.engine.run.steering.scripts import ScriptPolicy, ScriptRun
from costtui.engine.run.steering.sizes import SizePolicy
from costtui.engine.run.steering.turns import SettingsPolicy
from costtui.engine.session.events import Declared, Exited, Launched, Progress, Remark, Samples
from costtui.engine.session.spec import KnobSpec, PointSpec, SeriesSpec
from tests.run.harness import until
from tests.scaling.machine import declare, line


class Pretend(Recorder):
    """The recorder, its clock and a runner in one. `during` is called within each visit."""

    def __init__(self, session, sides=(ONLY_SIDE,), passes=(), during=lambda visit: None):
        super().__init__(session)
        self.time, self.made, self.log, self.during = 0.0, [], [], during
        self.control, self.chance = Control(), random.Random(0)
        self.scheduler = Scheduler(self, self.control, seed=0)
        self.scheduler.begin(dict.fromkeys(sides, self), dict.fromkeys(sides, passes))

    def now(self):
        return self.time

    def carry_out(self, visits, round_, go_on):
        for visit in visits:
            if not go_on():
                return
            self.time += visit.seconds
            self.during(visit)
            self.control.check()
            self.made.append((round_.process, visit))
            seconds = line(visit.size or 1) * self.chance.lognormvariate(0, 0.01)
            place = {"series": visit.series, "size": visit.size, "process": round_.process}
            self.record(Samples(**place, round=round_.index, seconds=[seconds]))

    def start(self, visit, process):
        self.log.append(f"start {visit.side}")

    def close(self):
        self.log.append("close")

    def events(self, kind):
        return [event for event in self.session.events if isinstance(event, kind)]


class Listed:
    """A policy with these rounds."""

    def __init__(self, *rounds):
        self._rounds, self.told = iter(rounds), []

    def next_round(self, elapsed, reserved=0.0):
        self.told.append((elapsed, reserved))
        return next(self._rounds, Stop("done"))


class Pass:
    def __init__(self, reserves=0.0):
        self._reserves, self.turns = reserves, []

    def run(self, turn):
        self.turns.append(turn)
        turn.reserve(0.0 if turn.last else self._reserves)


def second(index=0, sides=(ONLY_SIDE,), **flags):
    """A round in which each side makes a visit of a second."""
    return Round(index, 0, tuple(Visit(0, 4, 1.0, side) for side in sides), "working", **flags)


def test_a_shuffled_round_keeps_each_group_together_and_favours_no_order():
    visits = tuple(Visit(0, size, 1, side, size) for size in range(3) for side in "AB")
    shuffler, firsts = random.Random(0), Counter()
    for _ in range(600):
        order = in_order(Round(0, 0, visits, "", shuffled=True), shuffler)
        assert set(order) == set(visits) and len([*groupby(order, lambda v: v.group)]) == 3
        firsts[order[0]] += 1
    assert len(firsts) == 6 and min(firsts.values()) > 70


def test_progress_never_goes_backwards_within_a_policy_or_from_one_to_the_next():
    run = Pretend(declare())
    run.scheduler.follow(Listed(*(second(fraction=each) for each in (0.6, 0.2, None, 0.8))), 0.5)
    run.scheduler.follow(Listed(second(), second(fraction=0.0), second(fraction=0.5)), 0.5)
    progress = run.events(Progress)
    assert [each.fraction for each in progress] == [0.3, 0.3, 0.3, 0.4, 0.4, 0.5, 0.75]
    assert [each.elapsed for each in progress] == [*range(7)]


def test_progress_thins_out_in_a_run_of_hours():
    run = Pretend(declare())
    run.scheduler.follow(Listed(*[second()] * 10_000))
    assert 1000 < len(run.events(Progress)) < 2500


@pytest.mark.parametrize(("max_time", "elapsed"), [(None, 1.25), (100, 3)])
def test_only_a_limit_that_the_user_set_counts_everything(max_time, elapsed):
    run = Pretend(declare(max_time=max_time))
    run.scheduler.follow(Listed(second(counted=0.0), second(counted=0.25), second()))
    assert run.scheduler.elapsed == elapsed


@pytest.mark.parametrize("max_time", [None, 5])
def test_a_pause_is_recorded_and_never_counts(max_time):
    run = Pretend(declare(max_time=max_time), during=lambda visit: run.control.pause(True))

    def wait():
        run.time += 100
        run.control.check()
        run.control.pause(False)

    run.control.wait_while_paused = wait
    assert run.scheduler.follow(Listed(second(), second())) == "done"
    assert [each.paused for each in run.events(Progress)] == [False, True, False]
    assert run.scheduler.elapsed == 2


def test_no_visit_starts_after_the_limit_and_one_that_runs_far_past_it_is_cut_off():
    run = Pretend(declare(max_time=2.5))
    assert run.scheduler.follow(Listed(*[second()] * 9)) == "reached the time limit"
    assert len(run.made) == 3
    with pytest.raises(Halted, match="time limit") as halt:
        Pretend(declare(max_time=2)).scheduler.follow(Listed(Round(0, 0, (Visit(0, 4, 9),), "")))
    assert halt.value.status == "complete"


def test_a_resumed_run_has_only_what_is_left_of_its_limit():
    session = declare(max_time=10)
    session.events.append(Progress(doing="working", elapsed=8.0))
    run = Pretend(session)
    run.scheduler.follow(Listed(*[second()] * 9))
    assert len(run.made) == 2


def test_passes_get_a_turn_after_the_first_visits_and_may_reserve_only_so_much():
    passes = Pass(reserves=6.0), Pass(reserves=2.0)
    run, policy = Pretend(declare(max_time=10), passes=passes), Listed(*map(second, (0, 0, 1, 2)))
    run.scheduler.follow(policy)
    run.scheduler.finish()
    assert [reserved for _, reserved in policy.told] == [0, 0, 0, 4, 4]
    assert [(turn.last, turn.elapsed) for turn in passes[0].turns] == [(False, 2), (True, 4)]
    assert [each.turns[-1].left for each in passes] == [5, 6]


def test_sides_start_together_and_share_one_last_turn():
    look = Pass()
    run = Pretend(declare(max_time=10), "AB", [look])
    policy = Listed(second(0, "AB", sets_up=True), second(1, "AB"))
    run.scheduler.follow(policy)
    run.scheduler.finish()
    assert sorted(run.log[:2]) == ["start A", "start B"] and run.log[2:] == ["close"] * 2
    assert policy.told[0] == (0, 2)
    assert [(turn.last, turn.left) for turn in look.turns] == [(True, 3), (True, 6)]


def test_the_policy_for_sizes_runs_to_its_precision():
    run = Pretend(declare(series=2))
    assert run.scheduler.follow(SizePolicy(run.session, [0, 1])).startswith("reached ±5%")
    fractions = [each.fraction for each in run.events(Progress) if each.fraction]
    assert fractions == sorted(fractions) and 0 < fractions[-1] <= 1


def test_the_progress_bar_does_not_run_ahead_before_there_is_a_fit():
    run = Pretend(declare(precision=1e-9, max_time=5), passes=[Pass(reserves=2.0)])
    run.scheduler.follow(SizePolicy(run.session, [0]))
    for each in run.events(Progress)[1:]:
        assert each.fraction <= each.elapsed / 5 + 0.01


def test_a_policy_that_the_limit_overtakes_as_it_plans_still_gives_its_own_reason():
    class Slow(Listed):
        def next_round(self, elapsed, reserved=0.0):
            run.time += 5
            return super().next_round(elapsed)

    run = Pretend(declare(max_time=10))
    assert run.scheduler.follow(Slow(second(), second())) == "done" and len(run.made) == 1


def with_knob(**options):
    """Three configurations of two sizes, each of which needs a process of its own."""
    session, points = declare(**options), tuple(PointSpec(size=n, work=n) for n in (1, 2))
    series = tuple(
        SeriesSpec(case="f", params={"k": k}, axis="n", points=points, env={"K": str(k)})
        for k in range(3)
    )
    knob = KnobSpec(case="f", name="k", values=(0, 1, 2), reference=0)
    session.events[0] = Declared(study=replace(session.study, series=series, knobs=(knob,)))
    return session


def tune(run):
    return run.scheduler.follow(KnobPolicy(run.session, range(3)))


def test_every_second_replicate_of_the_knobs_runs_backwards():
    run = Pretend(with_knob())
    assert tune(run) == "ran every knob configuration"
    first, then = ([v.key for process, v in run.made if process == at] for at in (0, 1))
    assert then == first[::-1] and len(first) == 18 and run.made[-1][0] == 7
    assert "24 runs, about" in run.events(Remark)[1].text


def test_knobs_get_fewer_replicates_in_less_time_and_say_if_some_never_ran():
    run = Pretend(with_knob(max_time=1))
    assert tune(run) == "ran every knob configuration" and run.made[-1][0] == 1
    assert "before every knob configuration had run" in tune(Pretend(with_knob(max_time=0.2)))


def test_resumed_knobs_make_only_the_visits_that_are_missing():
    def stop(visit):
        if len(first.made) == 22:
            first.control.halt("stopped", "by the test")

    first = Pretend(with_knob(), during=stop)
    with pytest.raises(Halted):
        tune(first)
    remarks = first.events(Remark)
    tune(then := Pretend(first.session))
    assert set(Counter(first.made + then.made).values()) == {3}
    assert then.events(Remark) == remarks


@pytest.mark.parametrize(
    ("steps", "exited", "reason"),
    [
        (None, {"status": 0}, "the script exited with status 0"),
        (None, {"status": None}, "stopped the script"),
        (5, {"status": None}, "ended the script after 5 steady steps"),
        (5, {"status": 0, "no_steps": "no"}, "no step was found"),
    ],
)
def test_a_script_runs_once_and_its_ending_is_the_reason(steps, exited, reason):
    policy = ScriptPolicy(session := declare(), ScriptRun(0, None, ("true",), ""), steps)
    assert [each.steps for each in policy.next_round(0.0).visits] == [steps]
    session.events.append(Exited(run=0, seconds=1.0, **exited))
    assert policy.next_round(0.0) == Stop(reason)


@pytest.mark.parametrize(
    ("exited", "started", "reason"),
    [
        ({"status": 1, "failure": ("error", "")}, [1, 2, 3], "ran the script with 3 settings"),
        ({"status": None, "crowded": True}, [1, 1, 2, 2, 3, 3], "ran the script with 3 settings"),
        ({"status": 0, "no_steps": "no"}, [1], "no step was found"),
    ],
)
def test_a_setting_fails_alone_or_is_tried_again_without_the_others(exited, started, reason):
    session, runs = declare(), [ScriptRun(0, n, ("true",), "") for n in (1, 2, 3)]
    policy, sizes = SettingsPolicy(session, runs, 5, lambda growth: None), []
    while not isinstance(step := policy.next_round(0.0), Stop):
        for size in (each.size for each in step.visits if each.act == "start"):
            sizes.append(size)
            session.events.append(
                Launched(run=len(sizes), series=0, size=size, argv=(), replicate=0)
            )
            session.events.append(Exited(run=len(sizes), seconds=1.0, **exited))
    assert (sizes, step.reason) == (started, reason)


def test_the_clock_goes_on_after_visits_that_paused_together():
    run = Pretend(declare(max_time=5))
    run.scheduler.follow(Listed(second()))
    run.control.pause(True)
    threads = [threading.Thread(target=run.scheduler.report, args=("",)) for _ in range(8)]
    for each in threads:
        each.start()
    until(lambda: any(each.paused for each in run.events(Progress)))
    run.control.pause(False)
    for each in threads:
        each.join()
    run.time += 1
    assert run.scheduler.elapsed == 2
