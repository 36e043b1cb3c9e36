"""What a step pays and which role each call has, on planted times."""

import pytest

from costtui.engine.analysis.lines.terms import usual_cost
from costtui.engine.probe.inspectors.records import NEW_FUNCTION
from costtui.engine.probe.watch import marks
from costtui.engine.run.watch import process
from costtui.tui.exports.json import report_data
from costtui.tui.exports.text import short_report
from tests.run.harness import codes
from tests.watch.marking import MS, Marking, parts_of, phases_of, report_of

USUAL = {"data": 1, "forward": 8, "backward": 12, "optimizer": 6, "other": 3}
EVALUATING = marks.NO_GRAD | marks.EVAL_MODE
PROMPT = EVALUATING | marks.TOKENS


def finding(report, code):
    (found,) = (each for each in report.findings if each.code == code)
    return found


def text_of(report):
    return " ".join(short_report(report).split())


def jitted(script, time, function=1, unfinished=0, running=False):
    script.span(marks.JITTED, time, function, 0, 8, 32, unfinished, running)


@pytest.mark.parametrize("skipped", [1000, 4])
def test_a_save_in_most_steps_is_part_of_the_step_and_is_named(skipped):
    script = Marking()
    for at in range(1, 43):
        script.step()
        if at % skipped:
            script.span(marks.CHECKPOINT, 40)
    report = report_of(script)
    paid = 40 if skipped == 1000 else 30
    assert phases_of(report.watched[0]) == USUAL | {"other": 3 + paid}
    assert f"a checkpoint, which takes {paid}.0 ms" in finding(report, "avoidable-cost").message


def test_what_some_steps_do_is_spread_over_all_so_that_it_agrees_with_the_clock():
    script = Marking().steps(2)
    for _ in range(5):
        script.steps(10).span(marks.CHECKPOINT, 100)
        script.forward(200, flags=EVALUATING)
    report = report_of(script)
    (run,) = report.watched
    assert phases_of(run) == USUAL and not report.findings
    assert run.beside == pytest.approx({"checkpoint": 0.010, "evaluation": 0.020})
    assert report_data(report)["watched"][0]["overall_seconds"] == pytest.approx(0.060)
    assert "spread over the steps, each takes 60.0 ms" in text_of(report)


@pytest.mark.parametrize("compiling", [12, 100])
def test_compiling_is_part_of_the_step_only_if_it_goes_on(compiling):
    script = Marking()
    for at in range(100):
        with script.inside(marks.JITTED, 1, 0, 8, 32, 0):
            script.wait(10 + 50 * (at < compiling))
            if at < compiling:
                script.note(marks.COMPILED, 50 * MS)
                script.note(marks.RECOMPILED, "train.py", 9, "update", NEW_FUNCTION, None)
    report = report_of(script)
    assert phases_of(report.watched[0])["forward"] == (60 if compiling == 100 else 10)
    said = finding(report, "recompiles")
    assert f"update: {NEW_FUNCTION}" in said.message and said.where.line == 9
    assert "shapes" not in said.next_step


def test_compiling_in_the_set_up_and_for_a_last_batch_is_no_finding():
    script = Marking()
    for _ in range(9):
        script.note(marks.RECOMPILED, "train.py", 2, "uniform", "its bounds changed", None)
    for at in range(100):
        jitted(script, 10)
        if at in (30, 31, 32):
            script.wait(500)
            script.note(marks.COMPILED, 500 * MS)
        if at == 30:
            script.note(marks.RECOMPILED, "train.py", 9, "update", "a shape changed", None)
    report = report_of(script)
    assert not report.findings and not report.watched[0].beside


def test_no_edit_is_advised_where_a_library_makes_the_new_function():
    script = Marking()
    for _ in range(20):
        jitted(script, 60)
        script.note(marks.COMPILED, 50 * MS)
        script.note(marks.RECOMPILED, "train.py", 9, "body", NEW_FUNCTION, "sampler")
    assert finding(report_of(script), "recompiles").next_step.startswith("sampler makes")


@pytest.mark.parametrize(("mode", "loaded"), [(marks.EVAL_MODE, 1), (marks.EVAL_MODE, 0), (0, 1)])
def test_passes_that_no_backward_pass_follows_are_evaluation(mode, loaded):
    script = Marking()
    script.note(marks.TRACKED, 1, mode, "train.py", 36)
    for _ in range(4):
        script.steps(10)
        for _ in range(15):
            if loaded:
                script.span(marks.DATA, 20)
            script.forward(8, flags=mode)
    report = report_of(script)
    (run,) = report.watched
    assert phases_of(run) == USUAL and codes(report) == {"avoidable-cost"}
    assert parts_of(run)["evaluation"] == 60 * (8 + 20 * loaded)
    assert run.samples_per_second == pytest.approx(8 / 0.030)
    said = finding(report, "avoidable-cost")
    assert "no_grad" in said.next_step and (said.where.line == 36 if mode else not said.where)


def test_losses_of_several_batches_that_share_a_backward_pass_are_no_evaluation():
    script = Marking()
    script.note(marks.TRACKED, 1, 0, "train.py", 36)
    for _ in range(20):
        script.span(marks.DATA, 1)
        script.forward(8)
        script.step()
    report = report_of(script)
    assert phases_of(report.watched[0]) == USUAL | {"data": 2, "forward": 16}
    assert report.watched[0].samples_per_second == pytest.approx(16 / 0.039)
    assert not report.findings


def test_a_step_is_described_from_the_usual_one():
    script = Marking()
    script.forward(8)
    script.span(marks.BACKWARD, 12)
    assert report_of(script.steps(20)).watched[0].step == "one update by the optimiser"


def test_the_compiled_code_of_an_optimiser_is_the_optimiser():
    script = Marking()
    for _ in range(20):
        script.forward(1)
        script.span(marks.BACKWARD, 2)
        with script.inside(marks.FORWARD, 2, 0, 0, 0), script.inside(marks.OPTIMIZER, 9):
            script.forward(13, module=3, flags=marks.NO_GRAD | marks.GRAPH)
    phases = phases_of(report_of(script).watched[0])
    assert (phases["forward"], phases["optimizer"]) == (1, 13)


@pytest.mark.parametrize("lengths", [[1] * 11, range(129, 140), [*range(129, 135), *[134] * 5]])
def test_generation_has_a_prefill_and_a_decode(lengths):
    script = Marking()
    for _ in range(9):
        script.forward(168, flags=PROMPT, rows=2, elements=256)
        for length in lengths:
            script.wait(2)
            script.forward(28, flags=PROMPT, rows=2, elements=2 * length)
        script.wait(2)
    report = report_of(script)
    data = report_data(report)["watched"][0]
    made = data["generation"]
    assert made["first_token"]["value"] == pytest.approx(0.170)
    assert made["per_token"]["value"] == data["seconds"]["value"] == pytest.approx(0.030)
    assert made["tokens_per_second"] == data["tokens_per_second"] == pytest.approx(48, rel=0.04)
    assert data["samples_per_second"] is None and not report.findings
    assert "The first token takes 170" in text_of(report)


def test_batches_of_tokens_are_not_taken_for_generation():
    script = Marking()
    for at in range(100):
        script.forward(8, flags=PROMPT, rows=2, elements=2 * (10 + at // 3))
    assert report_of(script).watched[0].generation is None


@pytest.mark.parametrize(("size", "samples"), [(None, None), (20, None), (35, 35 / 0.030)])
def test_samples_are_counted_only_where_the_batch_axis_is_known(size, samples):
    script = Marking()
    script.note(marks.LOADER, {"batch_size": size} if size else {})
    script.steps(20, flags=marks.TOKENS | marks.UNSURE, rows=35, elements=700)
    (run,) = report_of(script).watched
    assert run.samples_per_second == (samples and pytest.approx(samples))
    assert run.tokens_per_second == pytest.approx(700 / 0.030)


def test_a_batch_that_is_passed_over_twice_counts_once():
    script = Marking()
    for _ in range(20):
        script.span(marks.DATA, 0)
        for _ in range(2):
            script.forward(4)
            script.span(marks.BACKWARD, 6)
        script.span(marks.OPTIMIZER, 0, 9)
    assert report_of(script).watched[0].samples_per_second == pytest.approx(8 / 0.020)


def test_rates_say_that_they_are_of_one_rank_and_waiting_is_shown():
    ranks = [Marking(rank=0), Marking(rank=1)]
    for script in ranks:
        for _ in range(20):
            script.step().span(marks.PEERS, 10)
    text = text_of(report_of(ranks))
    assert "samples/s in each of 2 processes" in text
    assert "10.0 ms waiting for other ranks" in text


def test_other_threads_do_not_hide_a_sleep():
    script = Marking()
    for _ in range(40):
        now = script.step().now
        script.note(marks.READING, now, 2 * now, 0, 1000, None, None, now * 6 // 10)
    assert report_of(script).watched[0].steady.efficiency == pytest.approx(0.6)


@pytest.mark.parametrize("evaluates", [False, True])
def test_workers_that_start_anew_for_each_epoch_are_told_to_persist(evaluates):
    script = Marking()
    for _ in range(6):
        script.note(marks.LOADER, {"num_workers": 1, "persistent_workers": False})
        script.span(marks.DATA, 10)
        script.step(data=900).steps(19)
        if evaluates:
            script.forward(5, flags=EVALUATING)
    report = report_of(script)
    assert usual_cost(report.watched[0].steady).value == pytest.approx(0.030, rel=0.01)
    said = finding(report, "input-bound")
    assert said.next_step == "Give the DataLoader persistent_workers=True."


def test_advice_that_another_run_has_followed_is_not_given():
    runs = [Marking(), Marking()]
    for script, workers, data in zip(runs, (0, 2), (16, 0.2), strict=True):
        script.note(marks.LOADER, {"num_workers": workers})
        script.steps(30, data=data)
    assert not report_of(*runs, settings={"workers": "0,2"}).findings


def test_a_collection_in_every_step_and_a_debugging_mode_are_named():
    script = Marking(torch_modes=["anomaly detection"])
    for _ in range(20):
        script.step(other=50).note(marks.COLLECTED, 47 * MS)
    first, second = (each.message for each in report_of(script).findings)
    assert "anomaly detection" in first and "collection takes 47.0 ms of each 77.0 ms" in second


def test_steps_that_are_queued_before_an_evaluation_stay_steady():
    """The host makes all of an epoch's calls at once, and is held up before it evaluates."""
    script = Marking()
    for _ in range(5):
        start = script.now
        for at in range(30):
            jitted(script, 0.1, unfinished=at, running=at > 0)
        script.now = start + 200 * MS
        for at in range(3):
            jitted(script, 0.1, function=2, unfinished=10 + at, running=True)
        script.span(marks.RESULT, (start - script.now) / MS + 309, True)
    (run,) = report_of(script).watched
    assert run.steady.samples >= 145 and run.steady.cost.value == pytest.approx(0.0103, rel=0.01)
    assert run.steady.phases["forward"].value == pytest.approx(run.steady.cost.value)


@pytest.mark.parametrize("running", [True, False])
def test_what_the_host_does_while_the_device_is_at_work_is_the_devices_time(running):
    script = Marking()
    for _ in range(80):
        jitted(script, 1)
        script.span(marks.DATA, 10)
        script.span(marks.RESULT, 20 * running, running)
    report = report_of(script)
    assert phases_of(report.watched[0])["data"] == 10 * (not running)
    assert ("input-bound" in codes(report)) != running


@pytest.mark.parametrize("may_train", [True, False])
def test_a_trial_that_has_only_evaluated_waits_for_training(may_train, monkeypatch):
    script, events = Marking(may_train=may_train), []
    for _ in range(200):
        script.forward(2, flags=EVALUATING)
    watched = process.WatchedProcess(0, 0, 0, events.append, most_steady=30)
    watched.add(script.marks)
    assert watched.blocks.enough and watched.awaits_training() == may_train
    monkeypatch.setattr(process.time, "monotonic", lambda: 1e12)
    assert not watched.awaits_training()
    assert ("code that trains" in getattr(events[-1], "text", "")) == may_train


@pytest.mark.parametrize(("module", "rows", "named"), [(1, 8, True), (2, 8, False), (1, 1, False)])
def test_an_evaluation_in_every_step_is_named_but_no_teacher_or_policy(module, rows, named):
    script = Marking()
    for _ in range(30):
        script.step().forward(20, module, EVALUATING, rows)
    report = report_of(script)
    assert phases_of(report.watched[0])["forward"] == 28
    assert ("avoidable-cost" in codes(report)) == named


def test_inference_is_found_though_the_script_has_made_an_optimiser():
    script, events = Marking(), []
    script.note(marks.HAS_OPTIMIZER)
    for _ in range(20):
        script.forward(250, flags=EVALUATING)
    process.WatchedProcess(0, 0, 0, events.append).add(script.marks)
    assert [each.kind for each in events if hasattr(each, "startup")] == ["forward"]


def test_no_rate_is_given_where_only_some_steps_show_their_batch():
    script = Marking().steps(10).steps(10, module=2)
    assert report_of(script).watched[0].samples_per_second is None
