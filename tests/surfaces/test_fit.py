import math

import numpy as np
import pytest
from msgspec.structs import replace

from costtui.engine.analysis.surfaces import grids
from costtui.engine.analysis.whatif import what_if
from costtui.engine.errors import InputError
from costtui.engine.session.spec import KnobSpec, SeriesSpec, StudySpec
from tests.scaling.machine import Machine, holds
from tests.surfaces.planting import (
    BATCH,
    SEQ,
    at,
    attention,
    cliff,
    declare,
    ended,
    from_file,
    launch_bound,
    run,
    sweep,
)


def study_of(*params, **more):
    return StudySpec(
        name="s", series=tuple(SeriesSpec(case="f", axis="n", params=p) for p in params), **more
    )


def test_a_grid_is_one_choice_of_the_variants_that_are_not_numbers():
    params = [{"mode": mode, "seq": seq, "heads": 8} for seq in (64, 128) for mode in ("a", "b")]
    first, second = grids(study_of(*params))
    assert (first.axes, first.params) == (("n", "seq"), {"mode": "a", "heads": 8})
    assert second.series == {1: {"seq": 64}, 3: {"seq": 128}}


@pytest.mark.parametrize("values", [(True, False), (0, 1), (-1, 2), (64, "auto")])
def test_switches_and_names_are_no_size_axis(values):
    assert [grid.axes for grid in grids(study_of(*({"x": v} for v in values)))] == [("n",)] * 2


def test_a_knob_is_no_size_axis():
    knob = KnobSpec(case="f", name="x", values=(2, 4), reference=2)
    assert len(grids(study_of({"x": 2}, {"x": 4}, knobs=(knob,)))) == 2


@pytest.mark.parametrize(
    ("cost", "formula"),
    [
        (attention, "300 µs + 200 ns × batch × seq + 150 ps × batch × seq²"),
        (lambda batch, seq: 1e-4 * batch + 2e-6 * seq, "100 µs × batch + 2.00 µs × seq"),
        (lambda batch, seq: 1e-3 + 1e-5 * batch**2, "1.00 ms + 10.0 µs × batch²"),
        (lambda batch, seq: 5e-3, "5.00 ms"),
        (launch_bound, "max(2.00 ms, 400 ns × batch × seq)"),
    ],
)
def test_the_formula_has_the_planted_terms_and_no_others(cost, formula):
    surface = from_file(cost).surfaces[0]
    assert (surface.formula, surface.holds) == (formula, True)


def test_declared_work_is_the_first_variable():
    report = from_file(lambda batch, seq: 1e-3 + 1e-9 * batch**3 * seq, work=lambda n: n**3)
    assert report.surfaces[0].formula == "1.00 ms + 1.00 ns × work × seq"
    found = at(report, batch=12, seq=96)
    assert (found.work, found.seconds.value) == pytest.approx((12**3, 1e-3 + 1e-9 * 12**3 * 96))


def test_work_that_a_file_gives_as_a_product_is_followed():
    session = declare(reader="table")
    series = tuple(
        replace(s, points=tuple(replace(p, work=p.size * s.params["seq"]) for p in s.points))
        for s in session.study.series
    )
    session.events[0] = replace(session.events[0], study=replace(session.study, series=series))
    sweep(session, machine=Machine(call_noise=0.001, visit_noise=0.001))
    assert at(ended(session), batch=3, seq=100).work == pytest.approx(300)


def test_intervals_hold_the_truth_within_and_beyond_the_grid():
    held, widths = [], []
    for seed in range(6):
        report = run(machine=Machine(seed=seed, drift=0.03))
        for batch, seq in [(3, 96), (24, 1500), (1, 700), (128, 2048), (8, 8192)]:
            found = at(report, batch=batch, seq=seq)
            assert found.extrapolated == (batch > 32 or seq > 2048)
            held.append(holds(found.seconds, attention(batch, seq)))
            widths += [found.seconds.high / found.seconds.value - 1] * (not found.extrapolated)
    assert np.mean(held) >= 0.95 and np.median(widths) < 0.12


def test_two_values_of_an_axis_leave_its_shape_open():
    def cost(batch, seq):
        return 1e-3 + 1e-9 * batch * seq**2 + 1e-4 * batch

    report = from_file(cost, axes={"batch": BATCH, "seq": (256, 1024)})
    for seq in (512, 4096):
        seconds = at(report, batch=16, seq=seq).seconds
        assert seconds.low <= cost(16, seq) * 1.001 and seconds.high >= cost(16, seq) * 0.999


def test_the_check_is_not_seen_by_the_fit_and_a_miss_there_rejects_the_formula():
    checked = from_file().surfaces[0].checks[0].sizes
    report = from_file(lambda **sizes: attention(**sizes) * (1.5 if sizes == checked else 1))
    surface = report.surfaces[0]
    assert surface.error < 1e-6 and surface.checks[0].error == pytest.approx(-1 / 3)
    assert not surface.holds and "misses its check" in surface.problem


def test_without_a_formula_times_lie_between_the_series_and_are_refused_beyond_them():
    report = from_file(cliff)
    (answer,) = what_if(report, ["batch=8", "seq=900"])
    assert holds(answer.seconds, cliff(8, 900)) and "interpolated" in answer.caveat
    assert at(report, batch=32, seq=512).seconds.value == pytest.approx(cliff(32, 512), rel=0.03)
    with pytest.raises(InputError, match=r"f cannot be predicted at batch=8 seq=4K: the .*misses"):
        what_if(report, ["batch=8", "seq=4096"])


def test_both_axes_named_give_one_answer_for_each_pair():
    answers = what_if(from_file(), ["batch=8", "seq=96,4K"])
    assert [(one.sizes, one.extrapolated) for one in answers] == [
        ({"batch": 8, "seq": 96}, False),
        ({"batch": 8, "seq": 4096}, True),
    ]
    assert answers[0].seconds.value == pytest.approx(attention(8, 96))
    assert what_if(from_file(), ["8", "seq=96"]) == answers[:1]


def test_the_first_axis_alone_answers_for_each_series():
    answers = what_if(run(), ["batch=6"])
    assert [one.params for one in answers] == [{"seq": seq} for seq in SEQ]
    expected = [attention(6, seq) for seq in SEQ]
    assert [one.seconds.value for one in answers] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    ("axes", "words", "cause"),
    [
        (None, "seq=96", "f also depends on batch: add batch=SIZE"),
        (None, "batch=8 len=96", "no size axis 'len'; the axes are batch, seq"),
        (None, "batch=1e200 seq=1e200", "out of range"),
        ({"batch": BATCH, "seq": (128,)}, "batch=8 seq=96", "seq was measured only at 128"),
        ({"batch": (8,), "seq": SEQ}, "batch=4 seq=96", "batch was measured only at 8"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused_with_its_cause(axes, words, cause):
    with pytest.raises(InputError, match=cause):
        what_if(from_file(axes=axes), words.split())


def test_any_times_give_a_surface_or_a_reason():
    random = np.random.default_rng(0)
    for _ in range(40):
        sizes = [sorted({*random.choice([0, 0.5, 1, 2, 7, 1e3, 1e12], 4).tolist()}) for _ in "abc"]
        axes = dict(zip("abc"[: random.integers(2, 4)], sizes, strict=False))
        spread = random.choice([0, 0.1, 10])
        report = from_file(lambda s=spread, **_: math.exp(s * random.normal()), axes=axes)
        for surface in report.surfaces:
            assert surface.formula or surface.problem
            found = at(report, **dict.fromkeys(axes, 1.5))
            assert found.seconds.value > 0 if found.seconds else found.caveat
