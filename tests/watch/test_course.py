"""A job's changes, from marks on the test's own clock, and its stalls, from real processes."""

import os
import random
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest

from costtui.engine.analysis.steps.points import utilisation
from costtui.engine.analysis.steps.tally import ProcessTally
from costtui.engine.probe.inspectors.user_code import uses_its_locals
from costtui.engine.probe.watch import marks
from costtui.engine.run.watch.changes import Changes
from costtui.engine.run.watch.nodes import join_nodes
from costtui.engine.run.watch.stretches import Stretch
from costtui.engine.session import events as ev
from costtui.engine.session.lines import LineSite
from costtui.engine.session.parts import WHOLE, Dissection, Piece
from tests.run.harness import cli, codes, report_of, until
from tests.watch import marking
from tests.watch.marking import Marking


def changes_in(times, steps=600, noise=0.03, seed=0):
    """`times` gives each step's milliseconds: of lines 1 and 2 in forward, and 3 in the rest."""
    events, due, rng = [], [], random.Random(seed)
    watch = Changes(events.append, lambda: due.append(step + 5) or True, lambda: step, 0)
    due.append(10)
    for step in range(1, steps + 1):
        a, b, c = (each * 1e6 * rng.gauss(1, noise) for each in times(step))
        watch.add(Stretch(phases=[0, a + b, 0, 0, c]), step)
        if step in due:
            seen = [[each * rng.gauss(1, noise) for each in times(step)] for _ in range(8)]
            shares = (tuple(int(WHOLE * one[at] / sum(one)) for one in seen) for at in range(3))
            pieces = tuple(
                Piece(
                    site=at,
                    ran_at=at,
                    module=None,
                    operator=None,
                    backward=False,
                    calls=1,
                    shares=own,
                )
                for at, own in enumerate(shares)
            )
            sites = tuple(LineSite(file="t.py", line=line, function="f") for line in (1, 2, 3))
            found = Dissection(sites=sites, pieces=pieces)
            watch.dissected(ev.StepsDissected(run=0, process=0, number=step, dissection=found))
    return [each for each in events if isinstance(each, ev.StepsChanged)], len(due)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("line", [1, 2, 3])
def test_a_tenth_more_is_told_within_100_steps_with_its_line(line, seed):
    def times(step):
        return [each + 4 * (step > 300 and at == line) for at, each in enumerate((15, 15, 10), 1)]

    (change,), _ = changes_in(times, steps=400, seed=seed)
    assert abs(change.step - 301) <= 3 and change.line == ("t.py", line)
    assert change.after.value / change.before.value == pytest.approx(1.1, abs=0.02)


@pytest.mark.parametrize("faster_from", [270, 285, 300])
@pytest.mark.parametrize("line", [1, 3])
def test_a_machine_that_speeds_up_hides_no_slowdown(line, faster_from):
    def times(step):
        speed = 1.0 if 100 < step < faster_from else 0.78
        parts = enumerate((10, 10, 20), 1)
        return [speed * (each + 4.4 * (step > 300 and at == line)) for at, each in parts]

    (change,), _ = changes_in(times, steps=400)
    assert change.line == ("t.py", line)
    assert change.after.value / change.before.value == pytest.approx(1.11, abs=0.03)


@pytest.mark.parametrize(
    "speed",
    [
        lambda step: 1.0,
        lambda step: 1 + 0.3 * (step // 400 % 2),
        lambda step: 1 + 3 * (step % 100 == 0),
        lambda step: 1 + 0.5 * (500 < step < 510),
    ],
    ids=["steady", "two speeds", "rare stalls", "a blip"],
)
def test_a_steady_job_on_an_unsteady_machine_has_no_change_and_few_inspections(speed):
    found, inspections = changes_in(
        lambda step: [speed(step) * t for t in (15, 15, 10)], steps=6000
    )
    assert not found and inspections <= 7


def test_a_large_lasting_change_of_all_parts_is_told_without_a_line():
    (change,), _ = changes_in(
        lambda step: [(1 + (step > 500)) * t for t in (15, 15, 10)], steps=1500
    )
    assert change.line is None and abs(change.step - 501) <= 8


def test_the_report_is_of_the_time_since_the_change():
    report = marking.report_of(Marking().steps(200).steps(300, data=21))
    (run,), (finding,) = (
        report.watched,
        (one for one in report.findings if one.code == "slowed-down"),
    )
    assert run.steady.cost.value == pytest.approx(0.050) and run.changes[0].step == 201
    assert "50.0 ms in place of 30.0 ms" in finding.message and "wait for data" in finding.message
    assert marking.phases_of(run)["data"] == 21 and "input-bound" in codes(report)
    assert sum(marking.parts_of(run).values()) == pytest.approx(1000 + 200 * 30 + 300 * 50, abs=5)


def test_a_slowdown_that_is_undone_is_listed_but_no_finding():
    report = marking.report_of(Marking().steps(200).steps(300, data=21).steps(400))
    assert len(report.watched[0].changes) == 2 and "slowed-down" not in codes(report)


def test_larger_batches_are_named_as_the_cause():
    report = marking.report_of(Marking().steps(400).steps(600, forward=16, backward=24, rows=16))
    (finding,) = (one for one in report.findings if one.code == "slowed-down")
    assert "input grew from 32 to 64 elements" in finding.message


@pytest.mark.parametrize(
    "slow, said",
    [(lambda step: 2, "slowest in 100%"), (lambda step: step % 3, "not always the same")],
)
def test_whether_the_slow_rank_is_always_the_same(slow, said):
    ranks = [Marking(rank=rank) for rank in range(3)]
    for step in range(60):
        for rank, one in enumerate(ranks):
            one.span(marks.PEERS, 4 + 20 * (rank != slow(step)))
            one.step(data=1 + 20 * (rank == slow(step)))
    report = marking.report_of(ranks)
    assert said in next(each.message for each in report.findings if each.code == "slow-rank")
    assert report.watched[0].communication == pytest.approx(0.004)


JOB = """
import ctypes, os, sys, time
kept, losses = [], []
def step():
    time.sleep(0.005 + 0.02 * (os.environ.get("RANK") == "1"))
    losses.append(0.5)
    kept.append(b"x" * int(sys.argv[2]))
for count in range(10**9):
    step()
    if count == 80:
        {hang}
    if os.path.exists(sys.argv[1]):
        break
"""
QUICKLY = """from costtui.__main__ import main
from costtui.engine.run.watch import stacks
stacks.LEAST = 2.0
main()
"""


@pytest.fixture
def job(tmp_path):
    def start(hang="pass", leak=0, env=None, text=JOB):
        (tmp_path / "job.py").write_text(text.format(hang=hang))
        command = [
            sys.executable,
            "-c",
            QUICKLY,
            "watch",
            "--step",
            "job.py:step",
            "-o",
            "s.json",
            "--",
        ]
        command += [sys.executable, "job.py", "end", str(leak)]
        started.append(
            subprocess.Popen(
                command, cwd=tmp_path, env=os.environ | (env or {}), stderr=subprocess.DEVNULL
            )
        )
        until((tmp_path / "s.json").exists)
        return started[-1]

    started = []
    yield start
    (tmp_path / "end").touch()
    (tmp_path / "go").touch()
    assert [each.wait(60) for each in started] == [0] * len(started)


def finding(session, code):
    return next((each for each in report_of(session)["findings"] if each["code"] == code), None)


@pytest.mark.parametrize(
    "hang",
    [
        "while not os.path.exists('go'): pass",
        # This keeps the GIL, and fails if a signal cuts it short.
        "assert ctypes.PyDLL(None).system(b'until [ -e go ]; do sleep 0.1; done') == 0",
    ],
    ids=["python", "native"],
)
def test_a_stall_is_named_and_clears(job, tmp_path, hang):
    job(hang)
    session = tmp_path / "s.json"
    assert until(lambda: finding(session, "stalled"))["where"]["line"] == 11
    assert "job.py:11 in <module>" in cli("inspect", session).stdout
    (tmp_path / "go").touch()
    until(lambda: not finding(session, "stalled"))


def test_inspect_and_attach_find_a_watched_job_and_memory_that_creeps_gets_its_line(job, tmp_path):
    watching, session = job(leak=200_000), tmp_path / "s.json"
    found = until(lambda: (one := finding(session, "growing-state")) and one["where"] and one)
    assert found["where"]["line"] == 7 and "runs out in about" in found["message"]
    printed = cli("inspect", session).stdout
    assert "The line job.py:5 takes" in printed and "in <module>" in printed
    assert f"already, in {session}" in cli("attach", watching.pid).stderr
    (tmp_path / "end").touch()
    watching.wait(60)
    assert "no longer watched" in cli("inspect", session).stderr


def test_the_tasks_of_one_launch_give_one_session(job, tmp_path):
    tasks = [job(env={"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": r, "RANK": r}) for r in "01"]
    until(
        lambda: (
            report_of(tmp_path / "s.json")["watched"]
            and report_of(tmp_path / "s.json")["watched"][0]["ranks"]
        )
    )
    printed = cli("inspect", tmp_path / "s.json").stdout
    assert "ranks 0-1:" in printed or ("rank 0:" in printed and "rank 1:" in printed)
    (tmp_path / "end").touch()
    assert [each.wait(60) for each in tasks] == [0, 0]
    assert "Rank 1, on " in finding(tmp_path / "s.json", "slow-rank")["message"]
    assert not [*tmp_path.glob("s.json.*")]


def test_tasks_with_sessions_of_their_own_each_keep_theirs(tmp_path):
    env = {"SLURM_STEP_NUM_TASKS": "2"}
    assert join_nodes(["python"], tmp_path / "a.json", False, {}) is None
    assert join_nodes(["torchrun", "--nnodes=1"], tmp_path / "a.json", False, {}) is None
    first, other, second = (join_nodes([], tmp_path / f"{n}.json", False, env) for n in "aba")
    assert (first.part, other.part, second.part.parent) == (None, None, first.folder)


def test_attach_gives_the_lines_of_a_process_that_costtui_did_not_start(tmp_path):
    script = """
        import ctypes, time
        ctypes.CDLL(None).prctl(0x59616D61, -1, 0, 0, 0)  # PR_SET_PTRACER, for Yama
        print(flush=True)
        time.sleep(600)
    """
    (tmp_path / "other.py").write_text(textwrap.dedent(script))
    with subprocess.Popen(
        [sys.executable, "other.py"], cwd=tmp_path, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        done = cli("attach", other.pid, "--max-time", 1, "-o", tmp_path / "s.json")
        other.kill()
    if "cannot read process" in done.stderr:
        pytest.skip(done.stderr)
    assert done.returncode == 0 and "other.py:5   time.sleep(600)" in done.stdout
    assert report_of(tmp_path / "s.json")["stacks"][0]["where"]["line"] == 5
    assert (
        cli("attach", other.pid).stderr
        == f"costtui: there is no process {other.pid} on this node\n"
    )


def test_utilisation_and_the_starts_of_epochs_are_of_the_time_since_the_change():
    tally = ProcessTally(
        ev.StepsFound(run=0, process=0, kind="named", step="f", startup=0), takes_turns=False
    )
    tally.add(ev.Steps(run=0, process=0, count=20, times={"restart": 20}, shared=20))
    tally.utilisation = [95.0, 100]
    tally.change(SimpleNamespace(since=20, process=0, window=0))
    tally.add(ev.Steps(run=0, process=0, count=2, times={"restart": 2}, shared=1))
    assert (tally.restarts, tally.shared, utilisation(tally)) == (2, 1, None)


HOLDS_ITS_LOCALS = """
import os, time
kept = []
def step():
    time.sleep(0.005)
    kept.append(b"x" * 200_000)
def train(rate):
    config = locals()
    while not os.path.exists("end"):
        step()
        assert list(config) == ["rate"], list(config)
train(0.1)
"""


def test_only_a_function_that_takes_its_own_variables_is_left_unread():
    def takes(call):
        return uses_its_locals(eval(f"lambda args: {call}").__code__)

    assert takes("vars()") == takes("locals()") == (sys.version_info < (3, 13))
    assert not takes("vars(args)") and not takes("vars(dict())")


@pytest.mark.parametrize("call", ["locals()", "vars()"])
def test_a_job_keeps_its_locals_while_its_steps_and_its_memory_are_looked_into(job, tmp_path, call):
    watching, session = job(text=HOLDS_ITS_LOCALS.replace("locals()", call)), tmp_path / "s.json"
    until(lambda: watching.poll() or (finding(session, "growing-state") or {}).get("where"))
    assert watching.poll() is None and finding(session, "growing-state")["where"]["line"] == 6
