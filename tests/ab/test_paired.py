"""The verdicts of a run in turns, on planted costs."""

import csv
import json
import random
import re
import statistics
from dataclasses import replace
from types import SimpleNamespace

import pytest
from msgspec import structs

from costtui.engine.analysis.compare.lines import NOTHING, line_changes
from costtui.engine.analysis.compare.results import UNCLEAR, Change
from costtui.engine.analysis.compare.verdict import verdict_of
from costtui.engine.analysis.part_costs import LineCost, Place
from costtui.engine.run.feed import Feed
from costtui.engine.run.steering.verdicts import overwhelming, settled
from costtui.engine.session import schema
from costtui.engine.session.events import Declared, Failed, OfA, Remark, Samples
from costtui.engine.stats.estimate import Estimate
from costtui.engine.stats.jackknife import t95
from costtui.tui.cli.ending import gate_failed
from costtui.tui.cli.main import invoke
from costtui.tui.document.compared import terms
from costtui.tui.exports import render
from tests.ab.planted import SIZES, ab_report, ab_session
from tests.reports.planted import line, sized

BASE = line(2e-4, 2e-8)


def only_pair(a, b, **keywords):
    (pair,) = ab_report(a, b, **keywords).comparison.pairs
    return pair


def verdicts(pair):
    return pair.fixed.verdict, pair.marginal.verdict


@pytest.mark.parametrize("seed", range(3))
def test_the_term_that_changed_is_named_whatever_the_machines_speed(seed):
    fixed = only_pair(BASE, line(2.2e-4, 2e-8), seed=seed)
    assert verdicts(fixed) == ("slower", "same")
    assert fixed.fixed.ratio.value == pytest.approx(1.1, abs=0.01)
    assert [one.kind for one in fixed.regressions] == ["term"]
    assert verdicts(only_pair(BASE, line(2e-4, 2.2e-8), seed=seed)) == ("same", "slower")
    assert verdicts(only_pair(line(2.2e-4, 2e-8), BASE, seed=seed)) == ("faster", "same")


def test_three_percent_is_found_at_a_threshold_of_one():
    assert only_pair(BASE, line(2.06e-4, 2e-8), threshold=0.01).fixed.verdict == "slower"
    assert only_pair(BASE, line(2.06e-4, 2e-8)).fixed.verdict == "same"


@pytest.mark.parametrize("stalled, expected", [((), "same"), ("B", "unclear"), ("AB", "same")])
def test_a_few_long_stalls_of_one_side_are_not_passed_as_the_same(stalled, expected):
    """Three are too few to be named a recurring cost, and the usual calls do not show them."""
    session = ab_session(BASE, BASE)
    for event in session.events:
        side, visit = ("A", event.inner) if isinstance(event, OfA) else ("B", event)
        if side in stalled and isinstance(visit, Samples) and visit.round in (3, 12, 37):
            visit.seconds[2] += 0.04
    (pair,) = Feed(session, None).report().comparison.pairs
    assert not any(point.recurring for point in pair.b.points)
    assert {change.verdict for change in pair.times.values()} == {expected}
    assert settled(pair, 0.05, None) == (expected == "same")


def test_the_layouts_of_processes_are_not_taken_for_a_change():
    pairs = [only_pair(BASE, BASE, layout=0.03, pairs=4, seed=seed) for seed in range(30)]
    assert not any(pair.regressions for pair in pairs)
    assert sum(pair.marginal.ratio.low < 1 < pair.marginal.ratio.high for pair in pairs) >= 26


@pytest.mark.parametrize("fitful", [False, True])
def test_a_large_change_in_one_term_does_not_leak_into_the_other(fitful):
    pairs = [only_pair(line(1e-3, 2e-8), BASE, seed=seed, fitful=fitful) for seed in range(20)]
    assert {pair.fixed.verdict for pair in pairs} == {"faster"}
    assert sum(pair.marginal.ratio.low < 1 < pair.marginal.ratio.high for pair in pairs) >= 17
    assert fitful or {pair.marginal.verdict for pair in pairs} == {"same"}


def test_a_gain_at_every_size_is_not_called_worse_or_unclear():
    traded = ab_report(line(4e-3, 2e-8), line(2e-4, 3e-8))
    opening = r"## B is faster at every size measured, but has [45]\d% more marginal cost"
    assert re.match(opening, render(traded, "md"))
    assert traded.comparison.failing(["slower"])
    fitful = (ab_report(line(4e-3, 2e-8), BASE, fitful=True, seed=seed) for seed in range(3))
    blurred = next(
        each for each in fitful if each.comparison.pairs[0].marginal.verdict == "unclear"
    )
    assert render(blurred, "md").startswith("## B is faster at every size measured.")
    assert render(ab_report(line(4e-4, 2e-8), line(2e-4, 3e-8)), "md").startswith("## B is worse.")


def test_a_change_in_only_some_calls_is_not_hidden_by_the_fastest_ones():
    chance = random.Random(0)
    pair = only_pair(BASE, lambda size: BASE(size) * chance.choice([1, 1, 1.5]))
    assert verdicts(pair) == ("slower", "slower")


def test_one_slower_size_is_a_regression_and_moves_neither_term():
    pair = only_pair(BASE, lambda size: BASE(size) * (3.5 if size == 4096 else 1))
    assert verdicts(pair) == ("same", "same")
    assert [(one.kind, one.size) for one in pair.regressions] == [("size", 4096)]


def test_a_term_that_is_next_to_nothing_is_the_same_until_it_appears():
    assert verdicts(only_pair(line(0, 2e-8), line(0, 2e-8))) == ("same", "same")
    assert only_pair(line(0, 2e-8), line(1e-4, 2e-8)).fixed.verdict == "slower"


def test_a_run_goes_on_until_enough_pairs_agree():
    def done(b, pairs, precision=None):
        return settled(only_pair(BASE, b, pairs=pairs), 0.05, precision)

    assert [done(BASE, pairs) for pairs in (2, 3)] == [False, True]
    assert [done(line(2.4e-4, 2e-8), pairs) for pairs in (3, 4)] == [False, True]
    assert not done(BASE, 3, precision=1e-4)


def test_a_point_that_failed_in_a_is_named_and_is_no_regression():
    failed = Failed(series=0, size=65536, kind="error", message="ValueError: no")
    found = ab_report(BASE, BASE, extra=[OfA(inner=failed)]).comparison
    assert not found.failing(["slower"]) and 65536 not in found.pairs[0].times
    assert any("at 64K, as A has no time: ValueError" in caution for caution in found.cautions)


def test_a_saved_session_has_the_verdicts_that_were_shown_live():
    whole = ab_session(BASE, line(2.2e-4, 2e-8))
    live = Feed(replace(whole, events=[]), None)
    for start in range(0, len(whole.events), 37):
        live.session.events += whole.events[start : start + 37]
        live.report()
    saved = schema.decode(schema.encode_document(whole.spec, whole.events))
    assert Feed(saved, None).report().comparison == live.report().comparison


def test_every_report_of_a_saved_session_has_the_comparison(tmp_path, capfd):
    session, path = ab_session(BASE, line(2.2e-4, 2e-8)), tmp_path / "ab.json"
    path.write_bytes(schema.encode_document(session.spec, session.events))
    for format in ("text", "md", "html"):
        assert invoke(["report", str(path), "--format", format]) == 0
        assert "(slower), marginal unchanged" in capfd.readouterr().out
    assert invoke(["report", str(path), "--format", "json"]) == 0
    assert json.loads(capfd.readouterr().out)["comparisons"][0]["fixed"]["verdict"] == "slower"
    assert invoke(["resume", str(path), "--max-time", "1"]) == 2
    assert "cannot be resumed" in capfd.readouterr().err


def test_damage_to_an_event_of_a_is_refused():
    stray = OfA(inner=Samples(series=7, size=1, round=0, seconds=[1.0]))
    session = ab_session(BASE, BASE, pairs=1, extra=[stray])
    with pytest.raises(Exception, match="a series that it lacks"):
        schema.decode(schema.encode_document(session.spec, session.events))


def test_the_markdown_of_a_large_study_fits_in_a_comment():
    cases = [f"case_{at}" for at in range(30)]
    failed = Failed(series=29, size=16, kind="error", message="@team <b>" + "x" * 5000)
    text = render(ab_report(BASE, BASE, cases=cases, pairs=3, extra=[failed]), "md")
    in_sight = text.partition("<details>")[0].splitlines()
    assert in_sight[0] == "## B is worse in 1 of 30 series."
    assert in_sight[4].startswith("- case_29") and "18 more series" in text
    assert len(in_sight) < 25 and len(text) < 6000
    assert "@team" not in text and "<b>" not in text


def with_cases_in_b(session, *cases):
    def declared(event):
        series = tuple(sized(case, SIZES) for case in cases)
        return structs.replace(event, study=structs.replace(event.study, series=series))

    kept = (e for e in session.events if not (isinstance(e, Samples) and e.series >= len(cases)))
    return replace(session, events=[declared(e) if isinstance(e, Declared) else e for e in kept])


def test_a_renamed_case_is_compared_and_one_that_is_lost_passes_no_gate(capfd):
    def gated(b, *cases):
        session = with_cases_in_b(ab_session(BASE, b, cases=("kept", "old"), pairs=4), *cases)
        found = Feed(session, None).report().comparison
        assert not gate_failed(found, [])
        return gate_failed(found, ["slower"]), capfd.readouterr().err

    failed, said = gated(lambda n: 5 * BASE(n), "kept", "new")
    assert failed and "old, which has" in said
    assert gated(BASE, "kept", "new") == (False, "")
    failed, said = gated(BASE, "kept")
    assert failed and "A's old" in said and "--only" in said


def test_the_csv_has_both_sides_and_no_report_has_a_note_twice():
    session = ab_session(BASE, lambda n: 2 * BASE(n), pairs=3, extra=[Remark(text="Only once.")])
    report = Feed(session, None).report()
    for format in ("csv", "csv-summary"):
        rows = list(csv.DictReader(render(report, format, session).splitlines()))
        a, b = ([float(e["seconds"]) for e in rows if e["side"] == side] for side in "AB")
        assert len(a) == len(b) and sum(b) / sum(a) == pytest.approx(2, rel=0.05)
    assert all(render(report, each).count("Only once.") == 1 for each in ("text", "md", "html"))


def test_a_term_that_is_too_small_to_matter_fails_no_gate():
    pair = only_pair(line(1e-9, 2e-8), line(11e-9, 2e-8), layout=0.0005)
    assert pair.fixed.difference.low > 0 and verdicts(pair) == ("same", "same")
    assert not pair.regressions


def test_a_change_is_beyond_doubt_only_if_it_is_large_at_every_size():
    slow = line(0.1, 2e-8)
    assert overwhelming(only_pair(slow, BASE, pairs=1))
    assert not overwhelming(only_pair(slow, line(0.08, 2e-8), pairs=1))
    assert not overwhelming(only_pair(line(2e-3, 2e-8), line(2e-4, 1e-9), pairs=1))


def test_a_series_with_no_time_has_no_terms_and_no_advice_to_wait():
    session = ab_session(BASE, BASE, pairs=0)
    text = render(Feed(session, None).report(), "text")
    assert "Nothing could be compared" in text
    assert "Terms" not in text and "--max-time" not in text


def test_the_same_code_seldom_fails_a_gate_that_is_looked_at_after_every_pair():
    """Processes differ by 2%, as nanoGPT's do on a shared machine, and the threshold is 1%."""

    def fails(seed):
        chance, changes = random.Random(seed), []
        for pairs in range(1, 13):
            changes.append(chance.gauss(0, 0.02))
            if pairs < 3:
                continue
            mean, width = statistics.fmean(changes), statistics.stdev(changes) / pairs**0.5
            width *= float(t95(pairs - 1))
            ratio, gap = (Estimate(at, at - width, at + width) for at in (1 + mean, mean))
            time = Change(verdict_of(gap, 0.01), Estimate(1.0), Estimate(1 + mean), ratio, gap)
            pair = replace(blank, times={None: time}, process_pairs=pairs)
            if settled(pair, 0.01, None):
                break
        return time.verdict == "slower"

    blank = replace(only_pair(BASE, BASE), fixed=UNCLEAR, marginal=UNCLEAR)
    assert sum(map(fails, range(2000))) <= 20


@pytest.mark.parametrize(
    "after, first, verdict", [((120, 100), "one()", "slower"), ((190, 30), "new()", "unclear")]
)
def test_an_unedited_line_is_not_blamed_for_more_than_the_whole_change(after, first, verdict):
    """The fixed cost goes from 200 to 221 µs, and a new line has a little of that."""

    def with_lines(series, microseconds):
        lines = tuple(
            LineCost(Place("s.py", at, "f"), source, Estimate(*[cost * 1e-6] * 3), NOTHING)
            for at, (source, cost) in enumerate(microseconds.items(), 1)
        )
        return replace(series, lines=SimpleNamespace(lines=lines))

    pair = only_pair(BASE, line(2.21e-4, 2e-8))
    a = with_lines(pair.a, {"one()": 100, "two()": 100})
    b = with_lines(pair.b, {"one()": after[0], "two()": after[1], "new()": 0.8})
    found = line_changes(replace(pair, a=a, b=b), ({}, {}), 0.01)
    assert found[0].b.source == first
    assert {one.b.source: one.fixed.verdict for one in found}["one()"] == verdict


def test_a_part_that_a_hardly_had_changes_by_a_time_and_not_by_a_percentage():
    (pair,) = (found := ab_report(line(2e-4, 2e-8), line(2.4e-4, 2e-8)).comparison).pairs
    added, ratio = Estimate(2e-4, -1e-4, 5e-4), Estimate(80, 0, 2e4)
    rest = Change("unclear", Estimate(3e-6), Estimate(2e-4), ratio, added)
    table = terms(replace(found, pairs=(replace(pair, phases={"other": rest}),)))
    assert [row.cells[3].value for row in table.rows if "the rest" in row.cells[0]] == [added]
