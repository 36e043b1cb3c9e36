"""The short report: the answer first, at most 80 lines, and nothing lost that would mislead."""

import importlib.util
import json
import os
import random
import subprocess
import sys
from dataclasses import replace

import msgspec
import pytest
from rich.cells import cell_len

from costtui.engine.analysis.analyser import analyse
from costtui.engine.analysis.finding import CODES, DOUBTS, SERIOUS, Finding, Where
from costtui.engine.run.catalogue import presets
from costtui.engine.session.spec import BudgetSpec, StudySpec, Term
from costtui.engine.stats.estimate import Estimate
from costtui.tui.document.answer import answer
from costtui.tui.document.context import status
from costtui.tui.document.findings import alerts
from costtui.tui.exports.json import report_data
from costtui.tui.exports.text import short_report, text_report
from tests.ab.planted import ab_report
from tests.lines.planting import with_lines
from tests.reports import planted
from tests.run.harness import cli
from tests.sizing import planted as sizing

# Other presets declare nothing but their cases.
PURPOSES = {
    "forward-budget": "Budget: forward",
    "llm-decode": "Largest batch",
    "nccl-tuning": "Best configuration",
    "jax-sampler": "Model: block",
    "sparse-ffn": "Derived: walk",
    "torch-audio": "Efficiency",
    "torch-collectives": "fixed (latency)",
}
DECLARE = """
import importlib, json, sys
from costtui.engine.declare.expand import describe
from costtui.engine.declare.expand import expand
found = {}
for name in sys.argv[1:]:
    study = importlib.import_module("costtui.presets." + name.replace("-", "_")).study
    found[name] = describe(study, expand(study, {}, ()))
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def declared(tmp_path_factory):
    """What each preset declares. Nothing is measured."""
    for framework in ("torch", "jax"):
        if not importlib.util.find_spec(framework):
            pytest.skip(f"needs {framework}")
    folder = tmp_path_factory.mktemp("bin")
    (folder / "all_reduce_perf").touch(0o755)
    env = os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    command = [sys.executable, "-c", DECLARE, *(entry.name for entry in presets())]
    return json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)


def fitting(report, width=80, ascii=False):
    text = short_report(report, width, ascii)
    lines = text.splitlines()
    assert len(lines) <= 80 and max(map(cell_len, lines)) <= width
    assert lines[-1].endswith("--full") and (text.isascii() or not ascii)
    return text


def opening(report):
    return {one.label: str(one.text) for one in answer(report)}


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize("name", [entry.name for entry in presets()])
def test_every_preset_fits_with_its_answer_near_the_top(declared, name):
    study = msgspec.convert(declared[name] | {"name": "renamed"}, StudySpec)
    chance = random.Random(0)
    costs = [
        planted.line(chance.uniform(1e-4, 5e-3), chance.uniform(1e-7, 1e-5)) for _ in study.series
    ]
    report = analyse(with_lines(planted.session_of(study, costs, rounds=4), "y = f(x)"))
    top = "\n".join(fitting(report).splitlines()[:16])
    assert "Cost:" in top and PURPOSES.get(name, "Fits:") in top


def test_it_opens_with_the_cost_the_line_and_the_next_step():
    study = StudySpec(name="s", series=(planted.sized("step", axis="tokens"),))
    session = planted.session_of(study, [planted.line(50e-3, 1e-6)], noise=1e-5)
    said = opening(analyse(with_lines(session, "y = f(x)")))
    assert said["Cost"].startswith("step at tokens=64K takes 115.5 ± ")
    assert ": 50.00 ± " in said["Cost"] and said["Cost"].endswith("s per token.")
    assert said["Where"].startswith("a.py:1   y = f(x)   25.0 ms fixed")
    assert said["Next"].endswith("(See fixed-cost-dominates.)") and "Caution" not in said


def test_terms_that_do_not_add_up_to_the_time_are_not_given_beside_it():
    report = planted.one_line(1e-3, 1e-6)
    slowed = planted.with_points(report, 0, lambda p: replace(p, cost=Estimate(3 * p.cost.value)))
    assert "fixed" in opening(report)["Cost"] and "fixed" not in opening(slowed)["Cost"]


@pytest.mark.parametrize("seed", range(6))
def test_any_flood_of_findings_fits_and_keeps_every_code(seed):
    chance = random.Random(seed)
    base = analyse(planted.rich_session("a long name " * chance.choice([1, 9])))
    findings = [
        Finding(code, f"case{at}", f"{at} " + "word " * chance.choice([3, 400]), "Mend it. " * seed)
        for code in chance.sample(CODES, chance.choice([3, len(CODES)]))
        for at in range(chance.choice([1, 40]))
    ]
    remarks = tuple(f"remark {at} " * 30 for at in range(chance.choice([0, 50])))
    report = replace(base, findings=tuple(findings), remarks=remarks)
    text = fitting(report, ascii=bool(seed % 2))
    assert all(f"! {alert.code}" in text for alert in alerts(report))
    assert all(f"! {one.code}" in text for one in findings if one.code in (*SERIOUS, *DOUBTS))


def test_failures_and_doubts_are_told_before_a_large_table_gets_room():
    study = StudySpec(name="s", series=tuple(planted.sized(f"case{at}") for at in range(90)))
    report = analyse(planted.session_of(study, [planted.line(1e-5, 1e-6)] * 90, rounds=3))
    failed = [Finding("point-failed", f"case{n}", f"Error {n}.", "Mend.", n) for n in range(70, 90)]
    noisy = Finding("noisy", "case3", "It varies by 80%.", "Be quiet.", 3)
    text = fitting(replace(report, findings=(noisy, *failed)))
    assert all(one.message in text for one in (noisy, *failed))
    assert text.index("point-failed, noisy") < text.index("Error 70") < text.index("Fits:")
    assert "Left out: fits" in text


def test_a_long_budget_keeps_its_largest_parts_and_its_total():
    series = tuple(planted.unsized(f"part{at}") for at in range(61))
    budget = BudgetSpec(name="all", total=0, parts=tuple(Term(series=at) for at in range(1, 61)))
    costs = [planted.line(cost, 0) for cost in (0.1, *[1e-3] * 59, 0.04)]
    study = StudySpec(name="s", series=series, budgets=(budget,))
    table = fitting(analyse(planted.session_of(study, costs))).split("Budget: all")[1]
    assert all(row in table.split("\n\n")[0] for row in ("part60", "measured total", "more."))


def test_a_row_that_is_shown_keeps_its_caveat():
    study = StudySpec(name="s", series=tuple(planted.sized(f"case{at}") for at in range(40)))
    report = analyse(planted.session_of(study, [planted.line(1e-5, 1e-6)] * 40, rounds=3))
    series = [
        replace(one, fit=replace(one.fit, caveat=f"Doubt {one.case}.")) for one in report.series
    ]
    table = fitting(replace(report, series=tuple(series))).split("Fits:")[1].split("\n\n")[0]
    shown = [one.case for one in series if f"  {one.case}  " in table]
    assert shown and shown == [one.case for one in series if f"Doubt {one.case}." in table]


def test_two_versions_open_with_the_change():
    cases = [f"case{at}" for at in range(12)]
    report = ab_report(planted.line(1e-3, 1e-6), planted.line(2e-3, 1e-6), cases=cases, pairs=3)
    lines = fitting(report).splitlines()
    assert lines[0].startswith("s: A (main) against B") and "B is worse in 12 of 12" in lines[3]


@pytest.mark.parametrize("session", [planted.trace_session, planted.knob_session])
def test_other_sessions_fit_a_narrow_terminal(session):
    assert "Cost:" in fitting(analyse(session()), width=60)


def test_findings_with_one_cause_are_told_once_and_json_keeps_them_all():
    here, there = (
        Where("a.py", 1, "a.py:1", "sleep(1)", "sleeps"),
        Where("a.py", 9, "a.py:9", "g()", "x"),
    )
    findings = (
        Finding("fixed-cost-dominates", "step", "It is fixed.", "Batch.", 0, where=here),
        Finding("low-efficiency", "step", "It idles.", "Do not sleep.", 0, where=here),
        Finding("sublinear", "step", "It is flat.", "Batch.", 0),
        Finding("not-linear", "step", "It is steep.", "Sort.", 0, where=there),
    )
    report = replace(planted.one_line(1e-3, 1e-6), findings=findings)
    assert [one.code for one in alerts(report)] == ["low-efficiency", "not-linear"]
    text = words(short_report(report))
    assert "It idles. This also raises fixed-cost-dominates, sublinear." in text
    assert text.count("Do not sleep.") == text.count("sleep(1)") == 1
    assert {one["code"] for one in report_data(report)["findings"]} == {f.code for f in findings}
    apart = replace(report, findings=(replace(findings[0], where=there), findings[1]))
    assert len(alerts(apart)) == 2


def test_the_same_words_about_several_series_come_once():
    findings = tuple(Finding("noisy", case, "The speed changed.", "Wait.") for case in "abc")
    text = text_report(replace(planted.one_line(1e-3, 1e-6), findings=findings))
    assert "a, b, c: The speed changed." in text and text.count("The speed changed.") == 1


@pytest.mark.parametrize(
    ("reason", "plain"),
    [
        ("reached ±5%, small terms aside", "complete, sure to ±5%, small terms aside"),
        (
            "reached the time limit of 8 s at ±12%, short of ±5%; sizes from 4K take too long",
            "complete at the time limit of 8 s, sure to ±12%; sizes from 4K take too long",
        ),
        (
            "reached the time limit of 8 s, short of ±5%",
            "ended at the time limit of 8 s, not yet sure to ±5%",
        ),
        (
            "reached the end of 3 processes at ±12%, short of ±5%",
            "complete after 3 processes, sure to ±12%",
        ),
        ("stopped at ±9%: f varies by 30%", "complete, sure to ±9%: f varies by 30%"),
        ("every verdict is clear", "complete: every verdict is clear"),
    ],
)
def test_the_ending_is_in_plain_words(reason, plain):
    report = replace(planted.one_line(1e-3, 1e-6), ended=reason)
    assert status(report).split(" · ")[0] == plain


def test_sizes_of_a_grid_are_not_rivals():
    report = sizing.report((1, 2, 4, 8), (16, 32), seconds=lambda n, seq: 1e-3 + 1e-5 * n * seq)
    report = replace(report, series=tuple(replace(one, baseline=0) for one in report.series))
    assert "baseline" not in text_report(report)
    variants = analyse(planted.rich_session())
    assert "vs baseline" in text_report(variants)


@pytest.mark.parametrize("ascii", [False, True])
def test_source_is_cut_once_and_never_wrapped(ascii):
    study = StudySpec(name="s", series=(planted.sized("step"),))
    session = planted.session_of(study, [planted.line(1e-5, 1e-6)])
    text = fitting(analyse(with_lines(session, "y = f(x, z) + " * 12)), ascii=ascii)
    header, *rows, note = text.split("Lines: step\n")[1].splitlines()[:4]
    assert [row.split()[0] for row in (*rows, note)] == ["a.py:1", "a.py:2", "a.py:1:"]
    assert "per n" in header and all(row.count("..." if ascii else "…") == 1 for row in rows)


def test_a_run_that_only_failed_tells_its_error_once(tmp_path):
    (tmp_path / "bad.py").write_text("def f(n): return 1 / 0")
    text = cli("run", "bad.py:f", "--set", "n=1,2", cwd=tmp_path).stdout
    assert text.count("ZeroDivisionError") == 1 and "rely on" not in text and "Fits" not in text
