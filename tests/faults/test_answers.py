"""A report answers the question that was asked, and does not contradict itself."""

import pytest
from msgspec.structs import replace

from costtui.engine.analysis.analyser import analyse
from costtui.engine.session.events import Failed, Prepared
from costtui.engine.session.spec import StudySpec
from costtui.tui.document import device, scaling
from costtui.tui.document.answer import answer
from tests.reports.planted import line, session_of, sized
from tests.scaling.machine import Machine, declare, drive, table
from tests.sizing import planted

PEAKS = {"float32": 1e11, "bandwidth": 1e10}


def cost(session):
    return answer(analyse(session))[0].text.replace("\xa0", " ")


def variants(*costs, **options):
    series = tuple(
        sized("f", params={"mode": name}, baseline=0 if at else None)
        for at, name in enumerate("abcdef"[: len(costs)])
    )
    return session_of(StudySpec(name="s", series=series), costs, noise=1e-5, **options)


@pytest.mark.parametrize(("is_range", "at", "measured"), [(1, 12, 1), (1, 64, 0), (0, 12, 0)])
def test_a_range_measures_the_size_that_matters_and_a_list_is_left_alone(is_range, at, measured):
    drive(session := declare((2, 8, 32), is_range=is_range, at=at), Machine())
    assert (at in [point.size for point in analyse(session).series[0].points]) == measured
    assert cost(session).startswith(f"f0 at n={at} takes")


@pytest.mark.parametrize(
    ("at", "seconds", "how"), [(12_000, "13.0", "interpolated"), (99_000, "100", "extrapolated")]
)
def test_a_size_that_was_not_measured_is_predicted_for_every_variant(at, seconds, how):
    said = cost(variants(line(1e-3, 1e-6), line(0.5e-3, 0.5e-6), at=at))
    assert f" takes {seconds}" in said and f"({how})" in said and "(2.00× faster)" in said


def test_the_headline_of_a_curve_has_its_fixed_cost_and_its_law():
    said = cost(variants(lambda n: 2e-3 + 1e-9 * n * n))
    assert ": 2.00" in said and "ms fixed, and the rest grows as n^2.00." in said


def test_the_headline_compares_variants_but_not_one_that_is_wrong():
    costs = [line(0, each * 1e-6) for each in (4, 8, 2, 1)]
    wrong = Failed(series=3, size=65536, kind="wrong-result", message="zeros")
    said = cost(variants(*costs[:3]))
    assert said.startswith("f mode=b") and said.index("mode=c") < said.index("mode=a")
    assert "(4.00× faster)" in said and "(2.00× faster)" in said
    assert "faster" not in cost(variants(*costs, extra=[wrong]))
    assert "Of 5 others, f mode=d" in cost(variants(*costs, costs[0], costs[0]))


def test_a_very_uncertain_fit_is_not_called_linear():
    sizes = (1, 2, 4, 8)
    shapes = [
        table(sizes, [[(2 + n) * factor for factor in (1 / k, 1, k)] for n in sizes])[0].fit.shape
        for k in (1.02, 2.5)
    ]
    assert shapes == ["linear", "undetermined"]


def weighed(**per_item):
    return planted.session(
        (1, 2, 4, 8),
        seconds=lambda n: 1e-3 * n,
        lines={1: lambda n: n << 20},
        work=lambda n: planted.work(**{name: n * amount for name, amount in per_item.items()}),
        ceilings=PEAKS,
    )


def test_bound_by_memory_stands_beside_the_traffic_that_binds():
    found = device.distance(analyse(weighed(least=1.5e5, traffic=6e6)))
    assert [str(cell) for cell in found.rows[0].cells[-2:]] == ["60%", "memory, unfused"]
    assert any("1.5%" in note.text for note in found.notes)


def test_what_is_bound_by_overhead_is_not_also_throughput_bound():
    def said(**work):
        return " ".join(scaling.about_series(analyse(weighed(**work)), 0))

    assert "throughput-bound" in said(flops=8e7, least=1e4)
    assert "throughput-bound" not in said(flops=1e3, least=1e3, operations=200)


@pytest.mark.parametrize(("framework", "vanished"), [("torch", False), ("jax", True)])
def test_eager_operations_that_beat_the_measured_peak_have_not_vanished(framework, vanished):
    session = weighed(flops=6e8, least=1e4)
    session.events[:] = [
        replace(each, framework=framework) if isinstance(each, Prepared) else each
        for each in session.events
    ]
    assert ("vanished-work" in [each.code for each in analyse(session).findings]) == vanished
