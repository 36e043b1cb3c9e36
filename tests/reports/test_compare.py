import random
from dataclasses import replace

import pytest
from msgspec import structs

from costtui.engine.analysis.analyser import analyse
from costtui.engine.analysis.compare import compare
from costtui.engine.analysis.whatif import what_if
from costtui.engine.errors import InputError
from costtui.engine.session.events import Described, Failed, Samples
from costtui.engine.session.node import Gpu, Node
from costtui.engine.session.spec import StudySpec
from costtui.tui.document.compared import comparison, summary
from tests.reports.planted import line, one_line, rich_session, session_of, sized, unsized


def only_pair(a, b, **keywords):
    (pair,) = compare(a, b, **keywords).pairs
    return pair


def verdicts(a, b, **keywords):
    pair = only_pair(a, b, **keywords)
    return pair.fixed.verdict, pair.marginal.verdict


def test_a_change_in_fixed_cost_alone_is_reported_as_that():
    pair = only_pair(one_line(200e-6, 1e-7), one_line(240e-6, 1e-7, seed=1))
    assert (pair.fixed.verdict, pair.marginal.verdict) == ("slower", "same")
    assert pair.fixed.ratio.low < 1.2 < pair.fixed.ratio.high
    words = summary(pair).split()
    assert float(words[1]) == pytest.approx(40, abs=2)
    assert words[2:] == ["µs", "(slower),", "marginal", "unchanged"]


def test_a_lower_marginal_cost_is_faster():
    assert verdicts(one_line(2e-4, 1e-7), one_line(2e-4, 7e-8, seed=1)) == ("same", "faster")


def test_the_threshold_sets_what_counts_as_a_change():
    a, b = one_line(2e-4, 1e-7), one_line(2.3e-4, 1e-7, seed=1)
    assert verdicts(a, b)[0] == "slower"
    assert verdicts(a, b, threshold=0.25)[0] == "same"


def test_a_noisy_change_is_unclear_and_not_the_same():
    a, b = one_line(2e-4, 1e-7, noise=0.2), one_line(2.1e-4, 1e-7, noise=0.2, seed=1)
    assert verdicts(a, b) == ("unclear", "unclear")


def test_a_session_is_the_same_as_itself_however_noisy():
    report = one_line(2e-4, 1e-7, noise=0.2)
    assert verdicts(report, report) == ("same", "same")


def test_one_process_is_trusted_less_than_several():
    def fixed_ratio(processes):
        a = one_line(2e-4, 1e-7, processes=processes)
        return only_pair(a, one_line(2e-4, 1e-7, seed=1, processes=processes)).fixed.ratio

    assert fixed_ratio(1).high - fixed_ratio(1).low > 0.08
    assert fixed_ratio(9).high - fixed_ratio(9).low < 0.05


def beside_a_neighbour(fixed, share, seed):
    """A machine that runs at half speed for that share of the samples."""
    chance = random.Random(seed)
    session = session_of(
        StudySpec(name="s", series=(sized("step"),)), [line(fixed, 1e-7)], rounds=40
    )

    def slowed(event):
        speeds = [2 if chance.random() < share else 1 for _ in range(40)]
        return structs.replace(event, seconds=[chance.choice(event.seconds) * x for x in speeds])

    events = [slowed(one) if isinstance(one, Samples) else one for one in session.events]
    return analyse(replace(session, events=events))


def test_a_neighbour_that_doubles_the_median_is_not_slower_code():
    pair = only_pair(beside_a_neighbour(2e-4, 0.2, 0), beside_a_neighbour(2e-4, 0.8, 1))
    assert pair.b.fit.fixed.value > 1.8 * pair.a.fit.fixed.value
    assert (pair.fixed.verdict, pair.fixed.by_fastest) == ("same", True)


def test_the_fastest_samples_show_a_change_that_a_neighbour_hides():
    pair = only_pair(beside_a_neighbour(2e-4, 0.8, 0), beside_a_neighbour(2.4e-4, 0.2, 1))
    assert pair.b.fit.fixed.value < pair.a.fit.fixed.value
    assert pair.fixed.verdict == "slower" and "slower" not in pair.marginal.verdict
    assert pair.fixed.ratio.value == pytest.approx(1.2, abs=0.02)
    assert "fastest samples" in summary(pair)


def test_new_stalls_are_not_excused_by_the_fastest_samples():
    assert "same" not in verdicts(beside_a_neighbour(2e-4, 0, 0), beside_a_neighbour(2e-4, 0.8, 1))


def test_a_fixed_cost_that_is_nothing_in_both_is_the_same():
    assert verdicts(one_line(0, 1e-7), one_line(0, 1e-7, seed=1)) == ("same", "same")


def test_a_fixed_cost_that_appears_is_slower():
    assert verdicts(one_line(0, 1e-7), one_line(1e-4, 1e-7, seed=1))[0] == "slower"


def test_the_size_at_which_the_winner_changes_is_given():
    pair = only_pair(one_line(2e-4, 2e-7), one_line(6e-4, 1e-7, seed=1))
    (crossing,) = pair.crossovers
    assert crossing.size.value == pytest.approx(4000, rel=0.05)
    assert "B wins from n≈" in summary(pair)


def test_lines_that_differ_only_by_noise_have_no_crossover():
    for seed in range(1, 6):
        assert not only_pair(one_line(2e-4, 1e-7), one_line(2.4e-4, 1e-7, seed=seed)).crossovers


def test_a_case_with_no_size_is_compared_by_its_time():
    study = StudySpec(name="s", series=(unsized("embed"),))
    a, b = (analyse(session_of(study, [line(time, 0)])) for time in (1e-3, 1.3e-3))
    assert only_pair(a, b).verdicts == {"slower"}


def test_a_slowdown_between_the_ends_of_a_curve_is_shown():
    study = StudySpec(name="s", series=(sized("step", [4**power for power in range(12)]),))
    cost = line(1e-5, 1e-9)
    a = analyse(session_of(study, [cost]))
    b = analyse(session_of(study, [lambda n: cost(n) * (2 if 4000 < n < 70000 else 1)], seed=1))
    rows = comparison(compare(a, b))
    assert "time at 16K" in str(rows)


def test_what_else_differs_is_listed():
    node = Node(host="node1", system="Linux", cpu="Test CPU", gpus=(Gpu(index=0, name="G2"),))
    a = one_line(2e-4, 1e-7, source="x = 1\ny = 2", extra=[Described(facts={"torch": "2.4"})])
    b = one_line(2e-4, 1e-7, source="x = 1\ny = 3", node=node, settings={"batch": "8"})
    found = {(one.topic, one.name): (one.a, one.b) for one in compare(a, b).differences}
    assert found == {
        ("hardware", "GPU"): ("1 × G1", "1 × G2"),
        ("versions", "torch"): ("2.4", None),
        ("settings", "batch"): (None, "8"),
        ("source", "study"): ("y = 2", "y = 3"),
    }


def test_hot_against_cold_is_flagged():
    cautions = compare(one_line(2e-4, 1e-7), one_line(2e-4, 1e-7, cold=True)).cautions
    assert any("hot" in caution and "cold" in caution for caution in cautions)


def test_unlike_units_are_flagged_and_get_no_verdict():
    found = compare(one_line(2e-4, 1e-7, unit="B"), one_line(2e-4, 4e-7, unit="float"))
    assert any("B in A and float in B" in caution for caution in found.cautions)
    assert (found.pairs[0].marginal.verdict, found.pairs[0].marginal.ratio) == ("unclear", None)


def test_a_point_that_newly_fails_is_flagged():
    failed = Failed(series=0, size=65536, kind="memory", message="out of memory")
    cautions = compare(one_line(2e-4, 1e-7), one_line(2e-4, 1e-7, extra=[failed])).cautions
    assert any("failed or wrong in B at 64K" in caution for caution in cautions)


def test_series_on_one_side_only_are_named_and_none_in_common_is_an_error():
    whole = analyse(rich_session())
    found = compare(whole, replace(whole, series=whole.series[:3]))
    assert len(found.pairs) == 3
    assert any(caution.startswith("Only in A") and "embed" in caution for caution in found.cautions)
    with pytest.raises(InputError, match="nothing to compare"):
        compare(whole, one_line(2e-4, 1e-7))


def test_a_bare_size_is_predicted_for_every_series():
    answers = what_if(one_line(2e-4, 1e-7), ["2K", "1e6"])
    assert [one.seconds.value for one in answers] == pytest.approx([4.048e-4, 0.1002], rel=0.02)
    assert [one.extrapolated for one in answers] == [False, True]


def test_named_sizes_are_predicted_for_a_composed_model():
    first = what_if(analyse(rich_session()), ["n=1000", "part=10000"])[0]
    assert (first.case, first.sizes) == ("block", {"n": 1000, "part": 10000})
    assert first.seconds.value == pytest.approx(2e-3 + 4e-4, rel=0.02)


@pytest.mark.parametrize(
    ("word", "cause"), [("m=4", "no size axis 'm'"), ("big", "not a size"), ("1,000", "comma")]
)
def test_a_bad_size_is_refused_with_its_cause(word, cause):
    with pytest.raises(InputError, match=cause):
        what_if(one_line(2e-4, 1e-7), [word])
