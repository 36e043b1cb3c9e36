"""From marks to a report, on planted times."""

import contextlib
import io
import json
import random
from pathlib import Path

import jsonschema
import pytest
from msgspec.structs import replace

from costtui.engine.analysis.analyser import analyse
from costtui.engine.analysis.compare import compare
from costtui.engine.analysis.steps.points import utilisation
from costtui.engine.analysis.steps.tally import RunTallies
from costtui.engine.analysis.whatif import what_if
from costtui.engine.errors import InputError
from costtui.engine.probe.watch import marks
from costtui.engine.run.watch.folder import MarkFolder
from costtui.engine.session import events as ev
from costtui.engine.session import schema
from costtui.engine.session.node import Gpu, GpuReading
from costtui.tui.exports import FORMATS, render
from costtui.tui.exports.json import report_data
from tests.run.harness import codes
from tests.watch.marking import MS, Marking, parts_of, phases_of, report_of, session_of

USUAL = {"data": 1, "forward": 8, "backward": 12, "optimizer": 6, "other": 3}
EVALUATING = marks.NO_GRAD | marks.EVAL_MODE


def message(report, code):
    return next(each.message for each in report.findings if each.code == code)


def test_phases_and_parts_are_exact_and_add_up_to_the_run():
    script = Marking().steps(20)
    report = report_of(script)
    (run,) = report.watched
    assert (run.steps, run.startup, run.exit_status, phases_of(run)) == (20, 1.0, 0, USUAL)
    assert sum(parts_of(run).values()) == pytest.approx(script.now / MS)
    assert run.samples_per_second == pytest.approx(8 / 0.030)
    assert not report.findings


def test_forward_and_backward_inside_the_update_are_not_the_optimisers():
    script = Marking()
    for _ in range(10):
        with script.inside(marks.OPTIMIZER, 9):
            for _ in range(3):
                script.forward(2)
                script.span(marks.BACKWARD, 4)
            script.wait(5)
    (run,) = report_of(script).watched
    assert run.steps == 10
    assert phases_of(run) == {"data": 0, "forward": 6, "backward": 12, "optimizer": 5, "other": 0}


def test_evaluation_checkpoints_and_compilation_stay_out_of_the_step():
    script = Marking()
    for _ in range(4):
        script.steps(10)
        for _ in range(5):
            script.span(marks.DATA, 2)
            script.forward(8, flags=EVALUATING)
        script.span(marks.CHECKPOINT, 70)
    with script.inside(marks.FORWARD, 1, 0, 8, 32):
        script.span(marks.COMPILE, 900)
    (run,) = report_of(script.steps(5)).watched
    parts = parts_of(run)
    assert (run.steps, phases_of(run)) == (45, USUAL)
    assert (parts["evaluation"], parts["checkpoints"], parts["compilation"]) == (200, 280, 900)


def test_a_teacher_and_a_checkpoint_in_every_step_are_part_of_it():
    script = Marking()
    for _ in range(12):
        script.forward(20, module=2, flags=EVALUATING)
        script.step().span(marks.CHECKPOINT, 50)
    (run,) = report_of(script).watched
    assert phases_of(run) == USUAL | {"forward": 28, "other": 53}
    assert "evaluation" not in parts_of(run) and run.within == {"checkpoint": pytest.approx(0.05)}


def test_training_after_a_long_evaluation_is_counted_from_its_first_update():
    script = Marking()
    for _ in range(300):
        script.forward(8, flags=EVALUATING)
    (run,) = report_of(script.steps(15)).watched
    assert (run.kind, run.steps, phases_of(run)) == ("optimizer", 15, USUAL)
    assert parts_of(run)["evaluation"] == 2400


@pytest.mark.parametrize("how", ["plainly", "donating its results", "named"])
@pytest.mark.parametrize("every", [1, 10, 1000])
def test_queued_jitted_calls_do_not_look_free(every, how):
    """The device takes 10 ms a call, and the host blocks only once 32 are queued."""
    script, ends = Marking(), []
    for at in range(1, 101):
        unfinished = sum(end > script.now for end in ends)
        if unfinished and how == "donating its results":  # only the last one can be asked
            unfinished = min((at - 1) % every, marks.DEEPEST_QUEUE)
        around = script.inside(marks.NAMED) if how == "named" else contextlib.nullcontext()
        with around, script.inside(marks.JITTED, 1, 0, 8, 32, unfinished):
            script.wait(0.05)
            script.now = max([script.now, *ends[-32:-31]])
            ends.append(max([script.now, *ends[-1:]]) + 10 * MS)
        if at % every == 0 or at == 100:
            script.span(marks.RESULT, (ends[-1] - script.now) / MS)
    (run,) = report_of(script, named="train.py:step" if how == "named" else None).watched
    assert run.steps == 100 and run.steady.cost.value == pytest.approx(0.010, rel=0.015)
    assert "backward" not in run.steady.phases


def test_a_sweep_fits_the_step_and_each_phase_and_serves_every_command():
    def sweep(optimizer):
        sizes = (8, 16, 32, 64)
        runs = [
            Marking().steps(30, forward=2 + 0.3 * n, backward=5 + 0.6 * n, optimizer=optimizer)
            for n in sizes
        ]
        return session_of(*runs, settings={"batch": "8,16,32,64"})

    session = sweep(30)
    report = analyse(session)
    (series,) = report.series
    assert series.fit.fixed.value == pytest.approx(0.041)
    assert series.fit.marginal.value == pytest.approx(0.0009)
    assert series.phase_fits["optimizer"].fixed.value == pytest.approx(0.030)
    assert "the optimiser, at 30.0 ms" in message(report, "fixed-cost-dominates")
    assert what_if(report, ["48"])[0].seconds.value == pytest.approx(0.041 + 48 * 0.0009)
    assert compare(report, analyse(sweep(60))).pairs[0].fixed.verdict == "slower"
    data = report_data(report)
    assert [(each["size"], each["steps"]) for each in data["watched"]][::3] == [(8, 30), (64, 30)]
    assert data["series"][0]["points"][0]["phases"]["forward"]["value"] == pytest.approx(0.0044)
    for name in FORMATS.keys() - {"speedscope", "csv-interactions"}:
        assert "step" in render(report, name, session)
    saved = schema.encode_document(session.spec, session.events)
    jsonschema.validate(json.loads(saved), schema.json_schema())
    assert report_data(analyse(schema.decode(saved))) == data
    with pytest.raises(InputError, match="impossible counts"):
        schema.decode(saved.replace(b'{"band":21,"count":1', b'{"band":21,"count":0', 1))


@pytest.mark.parametrize(("waiting", "shape"), [(0, "piecewise"), (0.5, "undetermined")])
def test_no_bend_rests_on_runs_that_waited_for_a_core(waiting, shape):
    runs = [Marking() for _ in range(5)]
    for script, forward in zip(runs, (50, 50, 50, 150, 350), strict=True):
        for _ in range(20):
            now = script.step(forward=forward).now
            script.note(marks.READING, now, now, round(waiting * now), 1000, None, None)
    assert report_of(*runs, settings={"n": "1,2,4,8,16"}).series[0].fit.shape == shape


@pytest.mark.parametrize(("waiting", "named"), [(0, True), (0.5, False)])
def test_odd_stalls_are_no_cost_of_a_loop_that_waits_for_a_core(waiting, named):
    script, chance = Marking(), random.Random(0)
    for _ in range(150):
        now = script.step(backward=12 + 60 * (chance.random() < 0.1)).now
        script.note(marks.READING, now, now, round(waiting * now), 1000, None, None)
    assert ("recurring-cost" in [each.code for each in report_of(script).findings]) == named


def test_sizes_that_a_run_meets_are_fitted_only_if_they_vary_enough():
    def fit(least):
        script, chance = Marking(), random.Random(1)
        for _ in range(300):
            tokens = chance.randint(least, 2048)
            script.step(forward=2 + 0.01 * tokens, flags=marks.TOKENS, elements=tokens)
        return report_of(script).series[0]

    series = fit(128)
    assert series.axis == "tokens"
    assert series.fit.fixed.value == pytest.approx(0.024, rel=0.01)
    assert series.fit.marginal.value == pytest.approx(1e-5, rel=0.01)
    assert fit(1900).axis is None


def test_a_loader_that_delivers_in_bursts_is_input_bound_and_not_a_stall():
    script = Marking()
    script.note(marks.LOADER, {"num_workers": 4})
    for at in range(42):
        script.step(data=120 * (at % 4 == 0))
    report = report_of(script)
    assert phases_of(report.watched[0])["data"] == 30
    assert codes(report) == {"input-bound"}
    assert "num_workers=4" in message(report, "input-bound")
    assert "29.0 ms, 2.03× as fast" in message(report, "input-bound")


def test_a_stall_counts_if_it_recurs_and_is_shown_apart_if_it_does_not():
    often, once = Marking(), Marking()
    for at in range(102):
        often.step(other=3 + 100 * (at % 10 == 5))
        once.step(other=3 + 900 * (at == 50))
    report = report_of(often)
    assert phases_of(report.watched[0])["other"] == 13
    assert "100 ms every 10 steps" in message(report, "recurring-cost")
    (run,) = report_of(once).watched
    assert phases_of(run) == USUAL and parts_of(run)["one-off stalls"] == 900


def test_recompiling_growing_and_idle_scripts_are_named():
    script = Marking()
    for at in range(60):
        script.step(other=3 + at)
        script.note(marks.READING, script.now, script.now // 5, 0, 1000, (100 + at) << 20, None)
        if at in (5, 6, 7):
            script.note(marks.COMPILED, 0)
    report = report_of(script)
    assert codes(report) == {"recompiles", "growing-state", "low-efficiency"}
    assert "keeps 1.00 MiB more" in message(report, "growing-state")


@pytest.mark.parametrize("marked", [True, False])
def test_the_rank_that_does_not_wait_is_named(marked):
    def rank(number, slow):
        script = Marking(rank=number)
        for _ in range(20):
            script.forward(8 + slow)
            with script.inside(marks.BACKWARD):
                script.wait(12)
                script.marks += [[marks.THEN_PEERS, script.now]] * marked
                script.wait(15 - slow)
            script.span(marks.OPTIMIZER, 6, 9)
        return script

    report = report_of([rank(0, 0), rank(2, 15), rank(1, 0)])
    assert message(report, "slow-rank").startswith("Rank 2 holds the others up")
    assert not report_of([rank(0, 0), rank(1, 1)]).findings


def test_a_long_run_keeps_exact_totals_in_few_events():
    session = session_of(Marking().steps(30_000))
    (run,) = analyse(session).watched
    assert (run.steps, phases_of(run)) == (30_000, USUAL)
    assert parts_of(run)["steady steps"] == 29_998 * 30
    assert len(session.events) < 1500 and len(run.history) <= 480


def test_utilisation_leaves_out_the_warm_up_and_the_time_after_the_last_step():
    """A step comes each tenth of a second, and NVML looks back a second."""
    session = session_of(Marking(device="cuda:0", gpu_uuid="a").steps(30))
    tallies, gpus = RunTallies(), (Gpu(index=0, uuid="GPU-a"),)
    for event in (each for each in session.events if isinstance(each, ev.OfRun)):
        steps = tallies[0].leader.steps if tallies and tallies[0].leader else 0
        tallies.add(replace(event, at=steps / 10))
        reading = GpuReading(index=0, utilisation=0.6 if 11 <= steps < 29 else 0.1)
        tallies.add_telemetry(ev.Telemetry(at=steps / 10, gpus=(reading,)), gpus)
    assert utilisation(tallies[0].leader) == pytest.approx(0.6)


def test_a_line_of_marks_that_is_read_as_it_is_written_is_read_whole(tmp_path, monkeypatch):
    folder = MarkFolder(tmp_path)
    (folder.path / f"job.0{marks.SUFFIX}").write_bytes(b"[[1,2]]\n[[3,4]]\n")

    class Growing(io.BytesIO):
        def readlines(self, _):
            return [b"[[1,2]]\n", b"[[3,", b"4]]\n"]

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda *_: Growing())
        assert [*folder.read()] == [("job", [[1, 2]])]
    assert [*folder.read()] == [("job", [[3, 4]])]
    folder.close()
