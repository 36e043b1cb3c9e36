"""Scripts in turns, from the policy through the marks to the verdict, on a pretend clock."""

import random

import pytest

from costtui.engine.analysis.compare.sides import ABAnalyser
from costtui.engine.probe.watch import marks
from costtui.engine.run.scheduler import in_order
from costtui.engine.run.steering.plan import Stop
from costtui.engine.run.steering.turns import ScriptPairPolicy
from costtui.engine.run.watch.process import WatchedProcess
from costtui.engine.run.watch.source import plan_runs
from costtui.engine.session import events as ev
from costtui.engine.session.spec import Baseline, Program, Spec, Watch
from tests.watch.marking import Marking


class Side:
    """`extra` is given the script and the number of the step that it has just made."""

    def __init__(self, name, whole, study, extra):
        self.name, self.whole, self.extra = name, whole, extra
        self.session, self.runs = ev.Session(whole.spec), 0
        self.record(ev.Declared(study=study))

    def record(self, event):
        self.session.events.append(event)
        self.whole.events.append(ev.OfA(inner=event) if self.name == "A" else event)

    def carry_out(self, visit, round_, speed, chance):
        """Gives the seconds that it took."""
        if visit.act == "start":
            self.runs += 1
            self.record(
                ev.Launched(run=self.runs, series=0, size=None, argv=(), replicate=round_.process)
            )
            self.process = WatchedProcess(self.runs, 0, 0, self.record, None, 10**9, in_turns=True)
            self.script, self.made = Marking(), 0
        elif visit.act != "turn":
            self.process.finish()
            self.record(ev.Exited(run=self.runs, seconds=1.0, status=None))
            return 0.0
        script, turn = self.script, visit.act == "turn"
        script.wait(1000)  # at rest
        script.note(
            marks.RESUMED, began := script.now, round_.index if turn else None, visit.lead, True
        )
        for _ in range(visit.lead + visit.steps if turn else 4):
            self.made += 1
            self.extra(script, self.made)
            script.step(
                forward=20 * speed * chance.uniform(0.99, 1.01), backward=30 * speed, other=0
            )
        script.note(marks.RESTING, script.now, False, True, 0)
        self.process.add(script.marks)
        script.marks = []
        return (script.now - began) / 1e9


def compared(b, a=lambda script, step: None, room=lambda growth: None):
    """Gives the pair, the reason for stopping, and the rounds."""
    baseline = Baseline(rev="main", threshold=0.01)
    spec = Spec(target="t", created=0, program=Program(argv=("true",)), watch=Watch(), ab=baseline)
    (study, runs), whole, chance = plan_runs(spec), ev.Session(spec), random.Random(0)
    sides = {"B": Side("B", whole, study, b), "A": Side("A", whole, study, a)}
    policy = ScriptPairPolicy(whole, {name: one.session for name, one in sides.items()}, runs, room)
    now, rounds = 0.0, []
    while not isinstance(step := policy.next_round(now), Stop):
        rounds.append(step)
        speed = chance.uniform(1, 1.2) if room(1) is None else 1
        now += sum(sides[v.side].carry_out(v, step, speed, chance) for v in in_order(step, chance))
    whole.events.append(ev.Ended(status="complete", reason=step.reason))
    return ABAnalyser(whole).pairs()[0], step.reason, rounds


def test_three_percent_is_found_in_its_phase_whatever_the_machines_speed():
    pair, reason, _ = compared(lambda script, step: script.wait(1.9))
    assert reason == "every verdict is clear after 4 pairs of trials"
    assert pair.time.verdict == "slower" and pair.time.difference.value == pytest.approx(
        0.0019, rel=0.1
    )
    assert [name for name, one in pair.phases.items() if one.verdict != "same"] == ["other"]


def test_the_same_code_passes_only_after_a_long_pair():
    pair, _, _ = compared(lambda script, step: None)
    assert pair.time.verdict == "same" and pair.b.points[0].longest_run >= 110


def test_a_cost_in_every_hundredth_step_counts():
    pair, _, _ = compared(lambda script, step: script.wait(600 * (step % 100 == 0)))
    assert "600 ms every 100 calls" in pair.regressions[0].message
    assert pair.time.difference.value == pytest.approx(0.006, rel=0.1)


def test_a_cost_that_each_trial_pays_once_does_not_recur():
    pair, _, _ = compared(lambda script, step: script.wait(600 * (step == 12)))
    assert pair.time.verdict == "same" and not pair.regressions


@pytest.mark.parametrize(("seconds", "verdict"), [(1000, "same"), (3000, "slower")])
def test_an_epoch_is_waited_for_and_its_evaluation_compared(seconds, verdict):
    def evaluating(time):
        def extra(script, step):
            if step == 1:
                script.note(marks.LOADER, {"batches": 200})
            if step % 200 == 0:
                script.forward(time, flags=marks.NO_GRAD | marks.EVAL_MODE)

        return extra

    pair, _, _ = compared(evaluating(seconds), evaluating(1000))
    assert pair.time.verdict == verdict and pair.b.points[0].longest_run > 200


def test_a_loader_with_workers_gets_steps_in_which_to_lose_its_lead():
    def loading(script, step):
        script.note(marks.LOADER, {"num_workers": 3})
        script.span(marks.DATA, 20)

    turns = {
        (v.lead, v.steps)
        for one in compared(loading, loading)[2]
        for v in one.visits
        if v.act == "turn"
    }
    assert turns == {(4, 6)}


def test_sides_that_do_not_fit_together_run_one_after_the_other():
    pair, _, rounds = compared(lambda script, step: script.wait(6), room=lambda growth: "it is so")
    acts = [(v.side, v.act == "start") for one in rounds for v in one.visits if v.act != "turn"]
    assert all(a == (b[0], True) and not b[1] for a, b in zip(acts[::2], acts[1::2], strict=True))
    assert pair.time.verdict == "slower" and any(
        "since it is so" in "".join(one.remarks) for one in rounds
    )
