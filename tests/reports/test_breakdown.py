"""What reports say of modules and operators."""

import json
from dataclasses import replace
from functools import cache

import pytest

from costtui.engine.analysis.analyser import analyse
from costtui.engine.session.activity import KernelTotal, OperatorTotal
from costtui.tui.cli.main import invoke
from costtui.tui.document.breakdown import inside
from costtui.tui.exports import render
from costtui.tui.exports.text import short_report
from tests.reports import dissected, planted
from tests.watch.marking import Marking, report_of

divided = cache(dissected.divided)


def words(text):
    return " ".join(text.split())


def with_parts(**changes):
    (series,) = divided().series
    series = replace(series, breakdown=replace(series.breakdown, **changes))
    return replace(divided(), series=(series,), findings=())


def test_a_report_opens_with_three_targets_each_with_its_own_terms():
    text = short_report(divided())
    first, second, third = words(text.split("Next:")[0]).split("Then:")
    assert "62% of the call, so the most to gain is 2.66×" in first
    assert "100% is aten::softmax" in first and "grows as n^2.0" in first
    assert "Linear modules take 27.6" in second and "model.py:3 y = self.mlp(y)" in second
    assert "It is 2.00" in second and "ms fixed, plus 50.0" in second
    assert "model.py:5 takes 4.00" in third
    assert len(text.splitlines()) <= 80 and max(map(len, text.splitlines())) <= 80


def test_a_healthy_call_gets_its_targets_and_no_bare_verdict():
    for text in short_report(with_parts()), *(render(with_parts(), f) for f in ("md", "html")):
        assert "Linear modules" in text and "What is left to gain" in text
        assert "start with that line" not in text


@pytest.mark.parametrize(("peak", "said"), [(1e11, "37% of the peak."), (2e10, "186% of the peak")])
def test_a_rate_over_the_peak_is_explained(peak, said):
    for text in short_report(report := with_parts(peak_flop_rate=peak)), render(report, "text"):
        assert said in words(text)
        assert ("only a measurement too" in words(text)) == (peak < 3e10)


def test_what_limits_a_breakdown_is_said_at_the_top():
    opening = words(short_report(with_parts(problem="a profiler ran", caveat="it is rough"))[:1500])
    assert "not known: a profiler ran. In the breakdown, it is rough." in opening


def test_the_tables_fold_repeats_and_give_both_passes_shapes_and_lines():
    modules, operators = ([list(map(str, r.cells)) for r in t.rows] for t in inside(divided(), 0))
    names = ["Model", "· blocks.* (Block) ×3", "· · mlp (Linear) ×3"]
    assert [row[0] for row in modules] == names
    assert modules[2][1:8] == [
        "27.6 ms",
        "33%",
        "13.8 ms",
        "13.8 ms",
        "3.00 MiB",
        "2.00 ms",
        "50.0 µs",
    ]
    assert {"aten::mm", "6", "37.1 G", "model.py:3", "512×8 8×8"} <= set(operators[1])
    assert "512×8 8×8" in render(divided(), "text")


def test_flame_graphs_go_from_lines_through_modules_to_operators():
    data = json.loads(render(divided(), "speedscope"))
    graph, frames = data["profiles"][0], [one["name"] for one in data["shared"]["frames"]]
    stacks = [[frames[at].split()[0] for at in stack] for stack in graph["samples"]]
    lines, modules = ["model.py:4", "model.py:3"], ["Model", "blocks.0", "blocks.0.mlp"]
    assert ["backward", *lines, *modules, "aten::mm"] in stacks
    assert graph["endValue"] == pytest.approx(84.03e6, rel=0.01)
    assert 'title="blocks.0.mlp (Linear): 4.60 ms"' in render(divided(), "html")


def test_a_class_name_stays_text():
    report = divided(kind="<b>\x1b[2J")
    assert "<b>\x1b" not in (page := render(report, "html")) and "&lt;b&gt;" in page
    assert "\x1b" not in short_report(report) + render(report, "md") + page


def test_report_answers_at_a_size_between_the_inspected_ones(tmp_path, capsys):
    path = planted.save(dissected.session_of(inspected=(16, 512)), tmp_path / "s.json")
    assert invoke(["report", str(path), "--at", "128", "--format", "json"]) == 0
    parts = json.loads(capsys.readouterr().out)["series"][0]["breakdown"]
    assert parts["size"] == 128 and "interpolated" in parts["caveat"]
    assert parts["seconds"]["value"] == pytest.approx(15.68e-3, rel=0.05)
    assert invoke(["report", str(path), "--at", "soon"]) == 2


@pytest.mark.parametrize("on_gpu", [False, True])
def test_a_trace_file_has_its_operators(on_gpu):
    kernels = (KernelTotal(name="void gemm", count=4, seconds=3e-3),)
    device = {"device": 3e-3, "gaps": 1e-3, "kernels": kernels} if on_gpu else {}
    operators = (OperatorTotal(name="aten::mm", calls=4, host=2e-3, shapes=((8, 4),), **device),)
    report = replace(analyse(planted.trace_session()), operators=operators, findings=())
    report = report if on_gpu else replace(report, devices=())
    text = words(render(report, "text"))
    assert f"aten::mm ({2 + on_gpu}.00 ms, 100%)" in text and "Nothing was measured" not in text
    assert ("· gemm 4 3.00 ms" in text) == on_gpu and "8×4" in short_report(report)
    assert json.loads(render(report, "json"))["operators"][0]["host"] == 2e-3


def test_a_phase_with_no_time_has_no_interval():
    marking = Marking()
    for forward in range(10, 40):
        marking.steps(1, data=0, forward=10 + forward % 3)
    point = report_of(marking).watched[0].steady
    assert point.phases["forward"].high > point.phases["forward"].value
    assert point.phases["data"].high == 0
