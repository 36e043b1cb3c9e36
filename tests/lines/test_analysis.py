"""From looks to lines, reports and comparisons, on exact costs."""

import json

import pytest
from msgspec.structs import replace
from pytest import approx

from costtui import InputError
from costtui.engine.analysis.analyser import analyse
from costtui.engine.analysis.compare import compare
from costtui.engine.analysis.lines.profile import shares_at
from costtui.engine.session import schema
from costtui.engine.session.events import Samples, Session
from costtui.engine.session.lines import LineLook
from costtui.tui.document.compared import comparison
from costtui.tui.exports import render
from costtui.tui.exports.json import comparison_data, report_data
from tests.lines.places import finding
from tests.lines.planting import SIZES, planted
from tests.scaling.machine import Machine, declare, drive, holds

ROWS = [("w = load()", 4e-3, 0), ("h = x @ w", 1e-4, 2e-6), ("y = act(h, '<b>[red]')", 1e-4, 1e-6)]


def test_each_line_gets_its_two_terms_with_intervals_and_they_add_up():
    (series,) = report_data(analyse(planted(ROWS)))["series"]
    lines = sorted(series["lines"], key=lambda line: line["line"])
    assert [line["source"] for line in lines] == [row[0] for row in ROWS]
    for term, at in (("fixed", 1), ("marginal", 2)):
        values = [line[term]["value"] for line in lines]
        assert values == approx([row[at] for row in ROWS], rel=0.02, abs=1e-8)
        whole = sum(values) + series["unattributed"][term]["value"]
        assert whole == approx(series["fit"][term]["value"])
    assert lines[1]["marginal"]["low"] < 2e-6 < lines[1]["marginal"]["high"]


def test_a_finding_has_its_line_in_where_and_in_its_message():
    (found, *_) = report_data(analyse(planted(ROWS)))["findings"]
    assert found["where"] == {"file": "/project/model.py", "line": 2}
    assert found["message"].endswith("model.py:2   w = load()   4.00 ms fixed")
    assert "model.py:2 costs the same at every size" in found["next_step"]


@pytest.mark.parametrize("format", ["text", "md", "html"])
def test_reports_list_the_lines_and_their_source_stays_text(format):
    text = render(analyse(planted(ROWS)), format)
    assert "model.py" in text and "load()" in text and "Unattributed" in text
    assert ("<b>[red]" in text) == (format == "text")


def test_speedscope_gets_a_graph_of_each_term():
    data = json.loads(render(analyse(planted(ROWS)), "speedscope"))
    fixed, marginal = data["profiles"]
    assert (fixed["endValue"], marginal["endValue"]) == approx((4.2e6, 3000), rel=0.02)
    heaviest = fixed["samples"][fixed["weights"].index(max(fixed["weights"]))]
    assert data["shared"]["frames"][heaviest[-1]]["line"] == 2
    with pytest.raises(InputError, match="no lines"):
        render(analyse(declare()), "speedscope")


@pytest.mark.parametrize(
    ("host", "device", "call", "expected"),
    [(1.0, 4.0, 4.0, 1.0), (4.0, 1.0, 4.0, 0.0), (1.0, 4.0, 5.0, 0.8)],
)
def test_of_host_and_device_the_shorter_counts_only_where_it_is_exposed(
    host, device, call, expected
):
    look = LineLook(size=1, method="tracer", host={0: host}, device={1: device}, hidden={0: 1.0})
    shares = shares_at([look], [0, 1], call)
    assert shares.of_line[1].value == approx(expected) and shares.device == {1: device}


def test_host_time_before_any_work_is_queued_is_never_taken_for_hidden():
    look = LineLook(size=1, method="tracer", host={0: 1.0}, device={1: 9.0})
    assert shares_at([look], [0, 1], call=8.0).of_line[0].value == approx(0.1)


def test_compare_follows_lines_through_edits_and_moves():
    after = [
        ("check(x)", 1e-3, 0),
        ROWS[2],
        ("h = x @ w.T", 1e-4, 5e-6),
        ("w = load()", 4e-3, 0),
    ]
    found = compare(
        analyse(planted([*ROWS, ("log(y)", 5e-4, 0)])), analyse(planted(after, "/b/model.py"))
    )
    (data,) = comparison_data(found)["comparisons"]
    verdicts = [
        (e["source"], e["fixed"]["verdict"], e["marginal"]["verdict"]) for e in data["lines"]
    ]
    assert verdicts[:2] == [("h = x @ w.T", "same", "slower"), ("check(x)", "slower", "same")]
    assert {each[1:] for each in verdicts[2:]} == {("same", "same")}
    assert [each["source"] for each in data["removed_lines"]] == ["log(y)"]
    assert holds(found.pairs[0].lines[0].marginal.difference, 3e-6)
    (table,) = [each for each in comparison(found) if each.id == "changed-lines"]
    assert [row.cells[-1] for row in table.rows] == ["edited", "new", "gone"]


def test_a_session_that_names_a_line_which_it_lacks_is_damaged():
    session = planted(ROWS)
    session.events[-2] = replace(session.events[-2], sites=session.events[-2].sites[:1])
    with pytest.raises(InputError, match="a line that it lacks"):
        schema.decode(schema.encode_document(session.spec, session.events))


def test_lines_too_noisy_to_show_a_cliff_take_their_marginal_cost_beyond_it_as_the_series_does():
    rows = [("a()", 1e-5, 3e-6), ("b()", 1e-5, 1e-6)]
    (series,) = report_data(analyse(planted(rows, cliff=1.6, scatter=0.6)))["series"]
    values = [line["marginal"]["value"] for line in series["lines"]]
    assert series["fit"]["shape"] == "piecewise" and values == approx([4.8e-6, 1.6e-6], rel=0.15)


def test_a_line_that_grows_faster_is_named_with_its_exponent():
    report = analyse(planted([("a()", 2e-4, 1e-6), ("square()", 0, 1e-8)], power=2))
    square = next(line for line in report.series[0].lines.lines if line.source == "square()")
    assert square.exponent.value == approx(2, abs=0.05)
    assert "square()   grows as n^" in finding(report, "not-linear").where.text


def on_a_machine(machine, **look):
    """A run of the pretend worker, in which each size has spent its time on lines 2 and 3."""
    session = declare(SIZES)
    drive(session, machine, cost=lambda size: 2e-4 + 2e-6 * size)
    return [*session.events, *planted([("a()", 2e-4, 2e-6), ("b()", 1e-6, 0)], **look).events[-3:]]


def test_the_cause_of_a_line_decides_the_next_step():
    events = on_a_machine(Machine(), causes={0: {"sleep": 3e-3}})
    idle = [replace(each, cpu=0.1) if isinstance(each, Samples) else each for each in events]
    assert "sleep" in finding(analyse(Session(declare().spec, idle)), "low-efficiency").next_step


def test_a_recurring_cost_is_billed_to_the_line_of_the_slow_call():
    events = on_a_machine(Machine(stall=(10, 0.01)), slow=(1, 0.01))
    report = analyse(Session(declare().spec, events))
    slow = next(line for line in report.series[0].lines.lines if line.source == "b()")
    assert slow.fixed.value == approx(1e-3, rel=0.2)
    assert finding(report, "recurring-cost").where.line == slow.place.line
