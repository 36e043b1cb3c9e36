"""Sessions from earlier and from later releases."""

import json
from pathlib import Path

import pytest

import costtui as ct
from costtui.engine.analysis.analyser import analyse
from costtui.engine.session import schema

RELEASED = Path(__file__).parent / "versions" / "1-cb709cf.json"


def as_document(saved):
    return json.dumps(saved).encode()


def as_journal(saved):
    header = {"format": schema.JOURNAL, "version": saved["version"], "spec": saved["spec"]}
    lines = [json.dumps(each, separators=(",", ":")) for each in [header, *saved["events"]]]
    return ("\n".join(lines) + "\n").encode()


LAYOUTS = pytest.mark.parametrize("layout", [as_document, as_journal])


def test_a_session_saved_by_the_first_release_gives_its_planted_costs():
    report = ct.load(RELEASED)
    for series, factor in zip(report.series, (1, 2), strict=True):
        assert series.fit.fixed.value == pytest.approx(factor * 2e-3, rel=0.01)
        assert series.fit.marginal.value == pytest.approx(factor * 2e-5, rel=0.01)
    assert sum(point.samples for series in report.series for point in series.points) == 381
    assert [each.code for each in report.findings][:2] == ["point-failed", "fixed-cost-dominates"]


@LAYOUTS
def test_an_event_of_a_later_release_is_noted_and_kept(layout):
    saved, future = json.loads(RELEASED.read_text()), {"event": "hologram", "depth": [1, {"a": 2}]}
    saved["events"].insert(-1, future)
    session = schema.decode(layout(saved))
    report = analyse(session)
    assert report.series == analyse(schema.decode(RELEASED.read_bytes())).series
    assert "'hologram' are kept but not shown" in report.remarks[-1]
    assert json.loads(schema.encode_document(session.spec, session.events))["events"][-2] == future
