import pytest
from pytest import approx

from costtui.engine.session.spec import RatioSpec, Term
from tests.relations.planted import constant, line, related, unmeasured


def expect(measured, against, ratio=1.0, count=1, code="variant-gap"):
    spec = RatioSpec(
        name="same",
        measured=(Term(series=0),),
        against=(Term(series=1, count=count),),
        ratio=ratio,
        tolerance=0.1,
        code=code,
    )
    return related([measured, against], ratios=spec)


@pytest.mark.parametrize(
    ("seconds", "noise", "holds"),
    [
        (2.1, 0.001, True),
        (2.4, 0.01, False),
        (1.6, 0.01, False),
        (2.4, 0.3, None),
        (2.0, 0.3, None),
    ],
)
def test_a_ratio_holds_or_is_broken_only_where_the_noise_allows_a_verdict(seconds, noise, holds):
    found = expect(constant("a", seconds, noise), constant("b", 1.0, noise), ratio=2)
    assert (found.ratios[0].measured.value, found.ratios[0].holds) == (approx(seconds), holds)
    assert [finding.code for finding in found.findings] == ["variant-gap"] * (holds is False)


def test_one_finding_names_the_worst_size_and_the_slower_side():
    eager = line("local", 2e-3, 1e-5, params={"init": "eager"})
    found = expect(eager, line("local", 1e-3, 1e-5, params={"init": "jit"}))
    assert [ratio.holds for ratio in found.ratios] == [False, False, False, False, True]
    (finding,) = found.findings
    assert finding.message.startswith("local init=eager takes 1.50× the time of local init=jit")
    assert finding.message.endswith("n=100; 4 of 5 sizes are off. The gap is 1.00 ms fixed.")
    assert "local init=eager" in finding.next_step


def test_layers_that_are_slower_in_turn_are_cache_pressure():
    found = expect(constant("stack", 6.0), constant("layer", 1.0), count=4, code="cache-pressure")
    assert found.findings[0].code == "cache-pressure"
    assert "1.50× the time of 4 × layer" in found.findings[0].message


def test_layers_that_are_faster_in_turn_are_not_blamed_on_the_cache():
    found = expect(constant("stack", 3.0), constant("layer", 1.0), count=4, code="cache-pressure")
    assert found.findings[0].code == "variant-gap"


def test_a_ratio_is_unknown_until_both_sides_are_measured():
    found = expect(constant("a", 1.0), unmeasured(line("b", 1e-3, 1e-6)))
    assert {(ratio.measured, ratio.holds) for ratio in found.ratios} == {(None, None)}
