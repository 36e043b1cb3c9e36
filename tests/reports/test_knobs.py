import subprocess
from dataclasses import replace

import msgspec
import pytest

from costtui.engine.analysis.analyser import analyse
from costtui.engine.session.events import Failed, Samples, Session
from costtui.engine.session.spec import Options
from costtui.tui.document.knobs import (
    best_by_size,
    best_configurations,
    knob_effects,
    other_knob_effects,
    residual_grids,
)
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
    (grid,) = residual_grids(report)
    assert [row.cells[0] for row in grid.rows if "!" in str(row.cells[1])] == [
        "channels=2 buffer=a b"
    ]


def test_a_sure_but_small_miss_is_not_raised():
    report = analyse(knob_session({CORNER: 1.05}, noise=0.001))
    assert max(corner.residual.low for corner in report.interactions) > 0.04
    assert not raised(report)


def test_a_shell_reads_the_best_configuration_back_exactly():
    report = analyse(knob_session())
    assert all(tuning.beats_reference for tuning in report.tunings)
    script = "\n".join([*best_configurations(report).lines, 'echo "$CHANNELS|$BUFFER"'])
    assert "# arguments: threads=512" in script
    assert subprocess.check_output(["sh", "-c", script], text=True) == "12|a b\n"


@pytest.mark.parametrize(("at", "channels", "other"), [(None, 12, "4K"), (8192, 1, "64M")])
def test_the_size_that_matters_chooses_and_a_rival_elsewhere_is_named(at, channels, other):
    def one_channel_wins_at_4k(event):
        if not isinstance(event, Samples) or (event.series, event.size) != (8, 4096):
            return event
        return msgspec.structs.replace(event, seconds=[each / 10 for each in event.seconds])

    planted = knob_session()
    spec = msgspec.structs.replace(planted.spec, options=Options(at=at))
    report = analyse(Session(spec, list(map(one_channel_wins_at_4k, planted.events))))
    best = best_configurations(report)
    assert [line for line in best.lines if "CHANNELS" in line] == [f"export CHANNELS={channels}"]
    (note,) = map(str, best_by_size(report).notes)
    assert note.startswith(f"ring at {other}: ") and note.endswith("is faster here.")


def test_of_many_effect_tables_one_is_shown_and_none_is_lost():
    report = analyse(knob_session())
    assert len(knob_effects(report)) == 2 and not other_knob_effects(report)
    many = replace(report, tunings=tuple(replace(report.tunings[0], size=n) for n in range(1, 7)))
    (shown,) = knob_effects(many)
    assert shown.title == "Knobs: ring at 6" and "other sizes" in shown.notes[-1].text
    assert len(other_knob_effects(many)) == 5


def test_a_configuration_that_was_wrong_at_one_size_is_ranked_at_none():
    wrong = Failed(
        series=CONFIGURATIONS.index(FASTEST), size=4096, kind="wrong-result", message="x"
    )
    report = analyse(knob_session(extra=[wrong]))
    assert [tuple(tuning.best.knobs.values()) for tuning in report.tunings] == [
        (12, "a b", 128)
    ] * 2
    assert all(one.predicted is None for one in report.interactions if "buffer" in one.moved)
    assert all("wrong result" in str(table.rows) for table in knob_effects(report))


def test_a_lucky_winner_is_not_sold_as_a_gain():
    report = analyse(knob_session(effects={}, noise=0.05, seed=1))
    assert any(tuning.best.moved for tuning in report.tunings)
    assert not any(tuning.beats_reference for tuning in report.tunings)
    assert "not distinguishable from the reference" in str(best_configurations(report).lines)


def test_nothing_is_ranked_before_anything_is_measured():
    report = analyse(knob_session(rounds=0))
    assert [(tuning.best, tuning.exports) for tuning in report.tunings] == [(None, ())] * 2
