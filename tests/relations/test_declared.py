"""Relations between cases of known cost, from the study's declaration to the report.

The session is built, not measured. benchmarks/relations.py does the same on a real clock.
"""

import msgspec
import pytest
from pytest import approx

import costtui as ct
from costtui.engine.declare.expand import describe, expand
from costtui.engine.session.spec import StudySpec
from tests.reports import planted

SIZES = [20, 40, 70, 100]
study = ct.Study("known")  # in place of a call, each case gives its cost in microseconds


@study.case(n=SIZES)
def total(n):
    return 240 + 4 * n


@study.case(n=SIZES)
def layer(n):
    return 30 + n


@study.case()
def head():
    return 30


@study.case(m=SIZES)
def other(m):
    return 60 + 2 * m


@study.case(n=[30], m=[50])
def both(n, m):
    return 300 + 4 * n + 2 * m


study.budget("hides", total=total, parts=3 * (layer + head))
study.budget("closes", total=total, parts=4 * (layer + head), memo=9 * head)
study.budget("exceeds", total=total, parts=5 * (layer + head))
study.derive("rest", total - 2 * layer)
study.derive("sum", total + other, total=both)
study.expect("double", measured=total, against=layer, ratio=2)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    series = expand(study, {}, ())
    costs = [lambda size, one=one: 1e-6 * one.case(**one.arguments(size)) for one in series]
    session = planted.session_of(msgspec.convert(describe(study, series), StudySpec), costs)
    return ct.load(planted.save(session, tmp_path_factory.mktemp("known") / "session.json"))


@pytest.mark.parametrize(("name", "share"), [("hides", 0.25), ("closes", 0), ("exceeds", -0.25)])
def test_a_planted_remainder_is_reported_within_three_points(report, name, share):
    budgets = [budget for budget in report.budgets if budget.name == name]
    found = [budget.remainder.value / budget.total.value for budget in budgets]
    assert found == approx([share] * 4, abs=0.03)


def test_only_the_relations_that_fail_are_findings(report):
    codes = ("unexplained-time", "variant-gap", "cache-pressure")
    assert {(each.case, each.code) for each in report.findings if each.code in codes} == {
        ("hides", "unexplained-time"),
        ("exceeds", "unexplained-time"),
        ("double", "variant-gap"),
    }


def test_a_derived_stage_has_the_planted_terms(report):
    (rest,) = (series for series in report.series if series.case == "rest")
    assert (rest.fit.fixed.value, rest.fit.marginal.value) == approx((180e-6, 2e-6), rel=0.1)


def test_a_composed_model_predicts_its_measured_total(report):
    (check,) = report.models[0].checks
    assert check.sizes == {"n": 30, "m": 50}
    assert check.error.value == approx(0, abs=0.03)


def test_the_text_report_shows_every_relation(report):
    text = report.to_text(full=True)
    assert all(name in text for name in ("hides", "closes", "exceeds", "rest", "sum = ", "double"))
