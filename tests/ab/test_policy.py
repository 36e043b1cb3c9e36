"""The turns that the policies of `ab` plan, on a pretend clock."""

import random
from collections import Counter

from costtui.engine.run.scheduler import in_order
from costtui.engine.run.steering.pairs import FirstVisitPolicy, Match, PairPolicy
from costtui.engine.run.steering.plan import Stop
from costtui.engine.session.events import Failed, OfA, Remark, Samples, Session
from costtui.engine.session.spec import Baseline, Options, Spec
from tests.scaling.machine import declare, line

SIZES = (16, 4096, 65536)


def take_turns(b=line, together=lambda: True, fails=None, stall_in=None, **options):
    """Gives the reason, the rounds and the time. A's cost is `line`. `fails` is a side and size.
    In the round `stall_in`, each of B's turns holds nothing but one long stall."""
    spec = Spec(
        target="s", created=0.0, options=Options(**options), ab=Baseline(rev="main", threshold=0.05)
    )
    sides = {name: declare(SIZES) for name in "AB"}
    whole = Session(spec, [*sides["B"].events, OfA(inner=sides["A"].events[0])])
    policy = PairPolicy(whole, sides, [Match(0, 0, n) for n in SIZES], together, 0.0)
    now, rounds, chance = 0.0, [], random.Random(0)
    while not isinstance(step := policy.next_round(now), Stop):
        rounds.append(step)
        for visit in in_order(step, chance):
            call = (line if visit.side == "A" else b)(visit.size)
            call *= random.Random(f"{visit.side}{step.process}").lognormvariate(0, 0.002)
            now += 4 * max(visit.seconds, call)
            place = {"series": 0, "size": visit.size, "at": now}
            seconds = [call * chance.lognormvariate(0, 0.002) for _ in range(5)]
            seconds = [0.05] if (visit.side, step.index) == ("B", stall_in) else seconds
            event = Samples(**place, round=step.index, process=step.process, seconds=seconds)
            if fails == (visit.side, visit.size):
                event = Failed(**place, kind="error", message="planted")
            sides[visit.side].events.append(event)
            whole.events.append(OfA(inner=event) if visit.side == "A" else event)
    return step.reason, rounds, now


def test_the_same_code_takes_three_pairs_and_a_change_must_outlast_a_fourth():
    reason, rounds, _ = take_turns()
    assert reason == "every verdict is clear after 3 pairs of processes"
    assert [each.process for each in rounds if each.sets_up] == [0, 1, 2]
    for each in rounds:
        groups = Counter((visit.group, visit.size) for visit in each.visits)
        assert each.shuffled and set(groups.values()) == {2}
    assert take_turns(lambda n: 2 * line(n))[0] == reason.replace("3", "4")
    assert take_turns(processes=6)[0] == reason.replace("3", "6")


def first_looks(rounds):
    return [each for each in rounds if each.doing.startswith("looking for costs")]


def test_a_stall_in_the_last_turn_does_not_call_off_the_look_for_stalls():
    def slow(n):
        return 1e-3 + line(n)

    looks = first_looks(take_turns(slow)[1])
    stalled = first_looks(take_turns(slow, stall_in=looks[0].index - 1)[1])
    assert [each.visits[0].size for each in stalled] == [65536, 16]


def test_the_look_for_stalls_is_made_up_for_if_the_first_pair_breaks_off():
    answers = iter([True])
    _, rounds, _ = take_turns(lambda n: 1e-3 + line(n), together=lambda: next(answers, False))
    assert [each.process for each in first_looks(rounds)] == [1] * 4


def test_a_precision_that_is_out_of_reach_ends_with_the_time():
    reason, _, seconds = take_turns(precision=1e-9, max_time=3)
    assert reason.startswith("used its time on") and 2 < seconds <= 3


def test_sides_that_do_not_fit_together_make_the_same_rounds_in_alternating_order():
    rounds = [each for each in take_turns(together=lambda: False)[1] if each.process in (1, 2)]
    assert all(len({visit.side for visit in each.visits}) == 1 for each in rounds)
    assert "".join(each.visits[0].side for each in rounds if each.sets_up) == "BAAB"
    assert set(Counter(each.index for each in rounds if not each.sets_up).values()) == {2}


def test_b_goes_on_where_a_has_failed_but_not_the_other_way_round():
    for side, others in (("A", {"B"}), ("B", set())):
        _, rounds, _ = take_turns(fails=(side, 4096))
        assert {v.side for each in rounds[1:] for v in each.visits if v.size == 4096} == others


def test_a_range_grows_only_while_its_calls_are_short_and_says_so():
    session = declare(is_range=True)
    policy = FirstVisitPolicy("B", session)
    while not isinstance(step := policy.next_round(0.0), Stop):
        session.events += [Remark(text=text) for text in step.remarks]
        for size in (visit.size for visit in step.visits):
            session.events.append(Samples(series=0, size=size, round=0, seconds=[1e-3 * size]))
    assert 256 <= policy.visited[-1][1] <= 1000
    assert "too slow to take turns" in session.events[-1].text
