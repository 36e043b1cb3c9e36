import subprocess

import pytest

from costtui.engine.analysis.analyser import analyse
from costtui.engine.session.events import Failed
from costtui.tui import tables
from tests.reports.planted import CONFIGURATIONS, knob_session

CORNER = (2, "a b", 512)
FASTEST = (12, "a b", 512)


def raised(report):
    return [finding for finding in report.findings if finding.code == "interaction"]


def test_each_configuration_is_set_against_the_reference():
    tuning = analyse(knob_session()).tunings[0]
    reference, *others = tuning.trials
    assert (tuning.size, reference.moved, reference.change) == (4096, {}, None)
    changes = {str(trial.moved): trial.change.value for trial in others}
    assert changes["{'channels': 1}"] == pytest.approx(2.0, abs=0.03)
    assert changes["{'buffer': 'a b'}"] == pytest.approx(-0.3, abs=0.01)


def test_knobs_that_multiply_raise_no_interaction():
    report = analyse(knob_session())
    assert len(report.interactions) == 4 * 2
    assert all(abs(corner.residual.value) < 0.02 for corner in report.interactions)
    assert not raised(report)


def test_noise_alone_seldom_raises_an_interaction():
    alarms = [raised(analyse(knob_session(noise=0.12, rounds=4, seed=seed))) for seed in range(20)]
    assert sum(map(bool, alarms)) <= 1


def test_a_slow_corner_alone_is_raised():
    report = analyse(knob_session({CORNER: 1.5}, noise=0.01))
    (finding,) = raised(report)
    assert tuple(report.series[finding.series].params.values()) == CORNER
    assert "channels and buffer" in finding.message and "slower" in finding.message
    for corner in report.interactions:
        planted = 0.5 if corner.series == finding.series else 0.0
        assert corner.residual.value == pytest.approx(planted, abs=0.05)
        assert corner.significant == bool(planted)
    (grid,) = tables.residual_grids(report)
    assert [row[0] for row in grid.rows if "!" in row[1]] == ["channels=2 buffer=a b"]


def test_a_sure_but_small_miss_is_not_raised():
    report = analyse(knob_session({CORNER: 1.05}, noise=0.001))
    assert max(corner.residual.low for corner in report.interactions) > 0.04
    assert not raised(report)


def test_a_shell_reads_the_best_configuration_back_exactly():
    report = analyse(knob_session())
    assert all(tuning.beats_reference for tuning in report.tunings)
    script = "\n".join([*tables.best_configurations(report).lines, 'echo "$CHANNELS|$BUFFER"'])
    assert "# arguments: threads=512" in script
    assert subprocess.check_output(["sh", "-c", script], text=True) == "12|a b\n"


def test_a_configuration_that_was_wrong_at_one_size_is_ranked_at_none():
    wrong = Failed(
        series=CONFIGURATIONS.index(FASTEST), size=4096, kind="wrong-result", message="x"
    )
    report = analyse(knob_session(extra=[wrong]))
    assert [tuple(tuning.best.knobs.values()) for tuning in report.tunings] == [
        (12, "a b", 128)
    ] * 2
    assert all(one.predicted is None for one in report.interactions if "buffer" in one.moved)
    assert all("wrong result" in str(table.rows) for table in tables.knob_effects(report))


def test_a_lucky_winner_is_not_sold_as_a_gain():
    report = analyse(knob_session(effects={}, noise=0.05, seed=1))
    assert any(tuning.best.moved for tuning in report.tunings)
    assert not any(tuning.beats_reference for tuning in report.tunings)
    assert "not distinguishable from the reference" in str(tables.best_configurations(report).lines)


def test_nothing_is_ranked_before_anything_is_measured():
    report = analyse(knob_session(rounds=0))
    assert [(tuning.best, tuning.exports) for tuning in report.tunings] == [(None, ())] * 2
