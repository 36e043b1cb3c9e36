"""Breakdowns of dissections whose shares are exact."""

import numpy as np
import pytest
from msgspec.structs import replace

from costtui.engine.analysis.analyser import analyse
from costtui.engine.analysis.breakdown import with_the_rest
from costtui.engine.analysis.lines.origins import as_timed, at_their_origins
from costtui.engine.errors import InputError
from costtui.engine.run.watch.blocks import band_of
from costtui.engine.session import schema
from costtui.engine.session.events import Dissected, Inspected, StepsDissected
from costtui.engine.session.lines import LineLook, LineSite
from costtui.engine.session.parts import WHOLE, Dissection, ModuleSite, OperatorSite, Piece
from costtui.engine.traces.correction import without_hiccups, without_looking
from costtui.engine.traces.statements import is_in_timed_loop
from tests.parts.dissecting import by_name, series_of
from tests.scaling.machine import declare
from tests.watch.marking import Marking, session_of

SIZES = (4, 8, 16, 32, 64, 128)
SITES = tuple(LineSite(file="/project/a.py", line=at + 1, function="step") for at in range(4))
MODULES = (
    ModuleSite(name="", kind="Net"),
    ModuleSite(name="attention", kind="Attention", caller=0),
    ModuleSite(name="linear", kind="Linear", caller=0),
)
OPERATORS = OperatorSite(name="softmax"), OperatorSite(name="mm", flops=1e6)


def times(size):
    """Of attention, the linear layer's two passes, and the line that calls `backward`."""
    return 1e-5 * size**2, 1e-3 + 1e-4 * size, 2e-3 + 2e-4 * size, 5e-4


def dissection(size):
    places = (0, 0, 1, 0, False), (1, 1, 2, 1, False), (1, 2, 2, 1, True), (2, 2, None, None, False)
    pieces = []
    for (site, ran_at, module, operator, backward), time in zip(places, times(size), strict=True):
        share = round(WHOLE * time / sum(times(size)))
        where = {"site": site, "ran_at": ran_at, "module": module, "operator": operator}
        shares = (share - share // 500, share, share + share // 500)
        pieces.append(Piece(**where, backward=backward, calls=1, shares=shares))
    return Dissection(sites=SITES, modules=MODULES, operators=OPERATORS, pieces=tuple(pieces))


def breakdown(**how):
    found = {size: dissection(size) for size in SIZES}
    return series_of(found, lambda size: sum(times(size)), **how).breakdown


def test_each_part_has_its_own_terms_and_growth():
    modules = by_name(breakdown().modules)
    fixed, marginal, exponent = modules["linear"].cost.terms
    assert (fixed.value, marginal.value) == pytest.approx((3e-3, 3e-4), rel=0.02) and not exponent
    assert modules["attention"].cost.terms.exponent.value == pytest.approx(2, abs=0.05)


def test_the_parts_are_those_at_the_size_that_matters():
    found = breakdown(at=12)
    linear = by_name(found.modules)["linear"].cost
    assert found.size == 12 and breakdown().size == 128
    assert (linear.forward.value, linear.backward.value) == pytest.approx(times(12)[1:3], rel=0.04)


def test_targets_do_not_overlap_and_say_the_most_that_each_could_gain():
    first, second = breakdown().targets  # the rest is too small to name
    assert (first.name, second.name) == ("Attention", "Linear")
    whole = sum(times(128))
    assert first.most_gain == pytest.approx(whole / (whole - times(128)[0]), rel=0.01)
    assert second.flop_rate == pytest.approx(2e6 / sum(times(128)[1:3]), rel=0.01)


def test_what_lies_between_steps_competes_and_lowers_the_others_gain():
    parts = breakdown()
    step = parts.seconds.value
    first, second, _ = with_the_rest(parts, 4 * step, {"evaluation": 3 * step}).targets
    assert (first.kind, first.name, first.most_gain) == ("between", "evaluation", pytest.approx(4))
    assert second.share == pytest.approx(parts.targets[0].share / 4)


def test_a_script_whose_batches_vary_has_its_mean_step_divided_where_few_sizes_were_seen():
    script = Marking()
    for rows in (8, 16, 32, 64) * 8:
        script.step(forward=rows, rows=rows)
    session = session_of(script)
    found = StepsDissected(
        run=0, process=0, number=1, band=band_of(4 * 8), dissection=dissection(8)
    )
    session.events.insert(-1, found)
    report = analyse(session)
    (series,), mean = report.series, report.watched[0].steady.cost.value
    assert len(series.points) == 4 and series.breakdown.seconds.value == pytest.approx(mean)
    assert not any(each.cost.terms.marginal for each in series.breakdown.modules)


def test_a_timed_backward_line_is_divided_as_the_dissection_says():
    look = LineLook(size=8, method="tracer", host={0: 1.0, 1: 2.0, 2: 8.2})
    timed = Inspected(series=0, sites=SITES, looks=(look,))
    moved = at_their_origins(timed, {8: [dissection(8)]})
    assert moved.sites[4] == replace(SITES[1], backward=True)
    assert moved.looks[0].host == pytest.approx({0: 1.0, 1: 2.0, 2: 1.0, 4: 7.2}, rel=0.01)


def test_the_pieces_of_a_line_are_scaled_to_its_timed_share():
    look = LineLook(size=8, method="tracer", host={0: 1.0, 1: 2.0, 2: 4.1, 3: 2.9})
    timed = Inspected(series=0, sites=SITES, looks=(look,))
    (scaled,) = as_timed(timed, {8: [dissection(8)]}, {8: 10.0})[8]
    shares = [each.shares[1] / WHOLE for each in scaled.pieces if any(each.shares)]
    assert shares == pytest.approx([0.1, 0.2, 0.36, 0.05, 0.29], rel=0.01)


@pytest.mark.parametrize("damage", [{"site": 9}, {"module": -1}, {"shares": ()}, {"shares": (1,)}])
def test_a_damaged_dissection_is_refused(damage):
    whole, session = dissection(8), declare((8,))
    pieces = (*whole.pieces, replace(whole.pieces[0], **damage))
    session.events.append(Dissected(series=0, size=8, dissection=replace(whole, pieces=pieces)))
    with pytest.raises(InputError, match="part of a step"):
        schema.decode(schema.encode_document(session.spec, session.events))


LOOP = np.array([True, False])


def column(*values):
    return np.array(values, dtype=float)[:, None]


def test_looking_is_taken_from_where_it_was_done():
    """A loop of 1 ms that a tracer has slowed to 21, beside a long operator."""
    for estimate in (17.0, 20.0, 30.0):
        left = without_looking(column(21, 10), column(estimate, 0.002), LOOP, usual=11)
        assert left[:, 0] == pytest.approx([1, 10], rel=0.02)


def test_a_loop_that_polls_keeps_its_time():
    left = without_looking(column(10, 11.5), column(8, 1), LOOP, usual=20)
    assert left[:, 0] == pytest.approx([10, 10], rel=0.02)


@pytest.mark.parametrize(
    ("source", "is_timed"),
    [
        ("while time.perf_counter() - start < 1:\n    pass", True),
        ("for _ in rows:\n    while monotonic_ns() < end: pass", True),
        ("while time() < end:\n    for _ in rows: pass", False),
        ("while time() < end:\n    [row for row in rows]", False),
        ("while rows:\n    rows.pop(time())", False),
    ],
)
def test_a_loop_that_reads_a_clock_is_known_to_poll(source, is_timed):
    assert is_in_timed_loop(source, 2) == is_timed


def test_operators_that_the_host_covers_keep_their_own_rate():
    def rate(overlap):
        found = {8: replace(dissection(8), overlap=overlap)}
        return by_name(series_of(found).breakdown.operators)["mm"].flop_rate

    assert rate(4.0) == pytest.approx(rate(1.0) / 4)


def test_a_wait_in_one_step_is_not_billed_to_the_piece_that_met_it():
    times = np.array([[1.0, 30.0, 1.2], [10.0, 11.0, 9.0]])
    assert without_hiccups(times).tolist() == [[1.0, 1.2, 1.2], [10.0, 11.0, 9.0]]


def test_a_slow_moment_is_not_taken_for_looking():
    left = without_looking(column(60, 60), column(0.1, 0.0), LOOP, usual=100)
    assert left[:, 0] == pytest.approx([60, 60], rel=0.02)
