"""The search, on an arena whose gains are planted."""

import math
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

from costtui.engine.analysis.compare import gain
from costtui.engine.analysis.compare.gain import Gain
from costtui.engine.probe.watch.samples import Batch
from costtui.engine.remedies.option import Option, Stage
from costtui.engine.run.control import Halted
from costtui.engine.run.tune.arena import Arena, Outcome
from costtui.engine.run.tune.checks import same_samples
from costtui.engine.run.tune.search import Search
from costtui.engine.session.events import Chosen, Tried
from costtui.engine.session.spec import Agreement, Tune
from costtui.engine.stats.estimate import Estimate


def option(name, stage=Stage.SETTINGS, most=1.0, **more):
    return Option(name, stage, most, remedy=name, **{"slot": name} | more)


def search(options, step, confirming=None, stop_at=math.inf, seconds=1e9, asked=None, **planted):
    """`step` gives the seconds with a set of names. Gives the last choice, and each last trial."""
    events, scheduler = [], SimpleNamespace(elapsed=0.0)

    def names(config):
        return {each.remedy for each in config}

    def outcome(reference, config, own):
        factor = own(names(reference)) / own(names(config))
        found = Gain(Estimate(factor, factor * 0.98, factor * 1.02), own(set()), own(names(config)))
        failure = "it crashed" if planted.get("crashes") in names(config) else None
        peak = 200 if planted.get("large") in names(config) else 100
        return Outcome(found, failure, peak, start=90.0 * any(each.compiles for each in config))

    def race(reference, rivals, plan, pairs=1, long=False, switches=False):
        scheduler.elapsed += 10
        if scheduler.elapsed > stop_at:
            raise Halted("stopped", "by the user")
        own = confirming if pairs > 1 and confirming else step
        outcomes = {each: outcome(reference, each, own) for each in (reference, *rivals)}
        crowded = planted.get("crowded", 0) * bool(reference)
        return {key: replace(each, start=each.start + crowded) for key, each in outcomes.items()}

    def agreement(config, thorough):
        if planted.get("unknown"):
            return Agreement(verdict="unchecked", reason="it does not repeat")
        wrong = planted.get("wrong") in names(config)
        return Agreement(verdict="different" if wrong else "close", reason="why" if wrong else None)

    arena = SimpleNamespace(race=race, start=2.0, tools=SimpleNamespace(scheduler=scheduler))
    checks = SimpleNamespace(agreement=agreement)
    try:
        Search(arena, checks, asked or Tune(), step(set()), seconds, events.append).run(options)
    except Halted:
        assert stop_at < math.inf
    chosen = [Chosen(), *(each for each in events if isinstance(each, Chosen))][-1]
    return chosen, {each.label: each for each in events if isinstance(each, Tried)}


def kept(chosen):
    return {each.remedy for each in chosen.kept}


def halving(*useful):
    return lambda names: 0.5 ** len(names & {*useful})


def test_gains_are_joined_and_the_rest_is_told():
    options = [*map(option, "abc"), option("small", most=0.01)]
    chosen, tried = search(options, halving("a", "b"))
    assert kept(chosen) == {"a", "b"} and chosen.confirmed.value == 4
    assert (tried["c"].verdict, tried["small"].verdict) == ("same", "skipped")
    assert "at most 4%" in tried["small"].reason


def test_a_small_cost_is_tried_once_a_gain_has_made_it_matter():
    """On an H100, GPT-2's optimiser is 1.6% of a step in float32, and 9% in bfloat16."""
    options = [option("bf16"), option("fused", most=0.016), option("tiny", most=0.003)]
    chosen, tried = search(options, lambda n: 1 - 0.834 * ("bf16" in n) - 0.012 * ("fused" in n))
    assert kept(chosen) == {"bf16", "fused"} and "at most 2%" in tried["tiny"].reason


def test_waste_that_other_waste_hides_is_found_and_an_idle_member_is_dropped():
    options = [option(name, Stage.WASTE) for name in ("anomaly", "loader", "idle")]
    chosen, tried = search(
        options, lambda n: 0.01 + 0.01 * ("loader" not in n) + ("anomaly" not in n)
    )
    assert kept(chosen) == {"anomaly", "loader"} and tried["idle"].verdict == "same"
    assert {each.remedy: round(each.gain.value) for each in chosen.kept} == {
        "anomaly": 101,
        "loader": 2,
    }


def test_remedies_that_gain_only_together_are_found_with_their_pay_back():
    options = [option("bf16"), option("compile", Stage.COMPILERS, partner="bf16", compiles=True)]
    chosen, _ = search(options, lambda names: 0.1 if len(names) == 2 else 1.0)
    assert kept(chosen) == {"bf16", "compile"} and chosen.pays_back_after == 100


def test_a_remedy_that_came_in_as_a_partner_does_not_race_against_itself():
    options = [option("workers", Stage.WASTE, partner="threads"), option("threads")]
    chosen, tried = search(options, lambda names: 0.5 if len(names) == 2 else 1.0)
    assert kept(chosen) == {"workers", "threads"} and "" not in tried


def test_a_start_that_a_crowded_race_has_slowed_is_nothing_to_pay_back():
    chosen, _ = search([option("a", Stage.WASTE), option("b")], halving("a", "b"), crowded=5)
    assert kept(chosen) == {"a", "b"} and chosen.pays_back_after == 0


def test_a_remedy_that_a_later_one_makes_useless_is_dropped():
    options = [option("tf32"), option("bf16", Stage.COMPILERS)]
    chosen, _ = search(options, lambda names: 0.2 if "bf16" in names else 0.5 if names else 1.0)
    assert kept(chosen) == {"bf16"}


@pytest.mark.parametrize("stage", [Stage.WASTE, Stage.SETTINGS])
@pytest.mark.parametrize(
    "fault, verdict, reason",
    [
        ("crashes", "failed", "crashed"),
        ("wrong", "rejected", "why"),
        ("large", "rejected", "33% more"),
    ],
)
def test_a_bad_remedy_fails_alone(stage, fault, verdict, reason):
    options = [option("bad", stage), option("good", stage)]
    chosen, tried = search(
        options, halving("bad", "good"), asked=Tune(memory=150), **{fault: "bad"}
    )
    assert kept(chosen) == {"good"}
    assert tried["bad"].verdict == verdict and reason in tried["bad"].reason


def test_a_spare_is_tried_only_in_place_of_one_that_is_rejected():
    options = [option("first", slot="s"), option("spare", slot="s", spare=True)]
    assert "spare" not in search(options, halving("first", "spare"))[1]
    assert kept(search(options, halving("first", "spare"), wrong="first")[0]) == {"spare"}


def test_where_results_cannot_be_compared_only_the_harmless_are_kept():
    options = [option("gc", Stage.WASTE, check="harmless"), option("bf16")]
    chosen, tried = search(options, halving("gc", "bf16"), unknown=True)
    assert kept(chosen) == {"gc"} and "cannot be checked" in tried["bf16"].reason


def test_luck_is_not_claimed():
    chosen, tried = search([option("a")], halving("a"), confirming=halving())
    assert not chosen.kept and tried["a"].verdict == "unclear"


def test_a_stop_leaves_the_best_so_far_and_a_time_limit_leaves_room_to_confirm():
    options = [option("a", Stage.WASTE), option("b", Stage.COMPILERS)]
    chosen, _ = search(options, halving("a", "b"), stop_at=15)
    assert kept(chosen) == {"a"} and chosen.confirmed is None
    chosen, tried = search(options, halving("a", "b"), seconds=30)
    assert kept(chosen) == {"a"} and chosen.confirmed and "no time" in tried["b"].reason


def epochs(*texts, stream):
    """Each letter is a sample, and a full stop ends the epoch."""
    return [
        Batch(0, epoch, stream, None if letter == "." else [letter])
        for epoch, text in enumerate(texts, 1)
        for letter in text
    ]


@pytest.mark.parametrize(
    "reference, candidate, stream, verdict",
    [
        (["abcd.", "dc"], ["abcd.", "dcb"], False, "identical"),
        (["abcd.", "efgh"], ["abcd.", "abcd"], False, "different"),
        (["abcd."], ["acbd."], True, "close"),
        (["abcd."], ["aabbccdd."], True, "different"),
        (["abcdefgh"], ["aabbccdd"], True, "different"),
        (["abcd."], ["abc."], True, "different"),
        (["abcdefgh"], ["aebfcgdh"], True, "unchecked"),
        (["ab"], [], False, "unchecked"),
    ],
)
def test_the_same_samples_must_come_as_often(reference, candidate, stream, verdict):
    found = same_samples(epochs(*reference, stream=stream), epochs(*candidate, stream=stream))
    assert found.verdict == verdict


def test_what_only_one_side_has_met_between_steps_counts_alike_in_both():
    def run(steps, times):
        turn = SimpleNamespace(times=times, between={"evaluation": 5.0}, within={})
        own = {"occasional": dict(times), "times": Counter(times), "turns": [turn]}
        return SimpleNamespace(leader=SimpleNamespace(steps=steps, **own))

    before, after = gain._between_steps([run(100, {"evaluation": 1})], [run(20, {})], step=0.1)
    assert before == after and before.value == pytest.approx(0.05)


def test_a_rival_races_again_alone_if_the_reference_was_crowded_in_its_wave():
    first, second, waves = (option("a"),), (option("b"),), []

    def wave(configs, *_, **__):
        waves.append(configs)
        return {each: SimpleNamespace(crowded=len(waves) == 1 and not each) for each in configs}

    arena = SimpleNamespace(script=True, room=1, _has_much_between=False, _wave=wave)
    Arena.race(arena, (), [first, second], plan=None)
    assert waves == [[(), first], [(), second], [(), first]]
