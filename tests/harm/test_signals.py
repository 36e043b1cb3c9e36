"""A signal reaches a job exactly once, however it was sent, and costtui waits for the job."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.harm.slurm import Step
from tests.run.harness import COSTTUI, report_of, until

# The wake-up descriptor gets a byte for each signal, where a handler may run once for two.
COUNTING = """
import os, signal, sys, time
if sys.argv[1:] == ["own group"]:
    os.setpgid(0, 0)
def step(): time.sleep(0.01)
for name in ("HUP", "INT", "QUIT", "USR1", "USR2", "TERM", "XCPU", "RTMIN"):
    signal.signal(getattr(signal, "SIG" + name), lambda *_: None)
signal.set_wakeup_fd(os.open("heard", os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK))
while not os.path.exists("enough"): step()
sys.exit(3)
"""
SIGNALS = [
    getattr(signal, f"SIG{name}")
    for name in ["HUP", "INT", "QUIT", "USR1", "TERM", "XCPU", "RTMIN"]
]


def watch(script, *options):
    return [*COSTTUI, "watch", "-o", "session.json", *options, "--", sys.executable, *script]


def heard(folder):
    return [*(folder / "heard").read_bytes()]


def counting(folder, *script):
    (folder / "count.py").write_text(COUNTING)
    command = watch(["count.py", *script], "--step", "count.py:step")
    step = Step(command, f"{folder} step", folder / "slurm.out")
    until((folder / "heard").exists)
    until(lambda: len(psutil.Process(step.task.pid).children(recursive=True)) >= 3)
    return step


def settled(folder, step):
    """What the job has heard, once a later signal has come through costtui behind the others."""
    step.send(signal.SIGUSR2, "task")
    until(lambda: signal.SIGUSR2 in heard(folder))
    (folder / "enough").touch()
    assert step.finish() == 3
    return sorted(each for each in heard(folder) if each != signal.SIGUSR2)


@pytest.mark.parametrize("group", ["same group", "own group"])
@pytest.mark.parametrize("to", ["task", "group", "container"])
def test_each_signal_comes_once(folder, to, group):
    step = counting(folder, group)
    for number in SIGNALS:
        step.send(number, to)
    until(lambda: len(heard(folder)) >= len(SIGNALS))
    assert settled(folder, step) == sorted(SIGNALS)


def test_a_signal_to_costtui_and_then_to_the_group_comes_once(folder):
    """`timeout` sends its signal in that way."""
    step = counting(folder)
    step.send(signal.SIGTERM, "task")
    step.send(signal.SIGTERM, "group")
    until(lambda: heard(folder))
    assert settled(folder, step) == [signal.SIGTERM]


@pytest.mark.parametrize("to", ["task", "group", "container"])
@pytest.mark.parametrize("warned", [False, True])
def test_a_preempted_job_finishes_its_checkpoint(folder, to, warned):
    command = watch(["preempt.py"], "--step", "preempt.py:step")
    step = Step(command, f"{folder} step", folder / "slurm.out")
    until((folder / "preempt.pid").exists)
    step.send(signal.SIGUSR1, to) if warned else step.preempt(to)
    assert step.finish() == 0
    assert (folder / "preempt.ckpt").read_text() == "saved"
    assert (folder / "slurm.out").read_text().startswith("checkpoint saved\n")
    assert report_of(folder / "session.json")["status"] == "complete"


def test_as_a_batch_task_it_outlasts_its_own_time_limit(folder):
    (folder / "count.py").write_text(COUNTING)
    command = watch(["count.py"], "--step", "count.py:step", "--max-time", "0.5")
    step, session = Step(command, f"{folder} step", folder / "slurm.out"), folder / "session.json"
    until(lambda: (folder / "heard").exists() and '"ended"' in session.read_text())
    assert settled(folder, step) == []


def test_a_job_that_a_signal_kills_takes_costtui_with_it_and_has_not_failed(folder):
    command = watch(["lite.py", "10000"], "--step", "lite.py:step")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as watching:
        watching.stdout.readline()
        watching.terminate()
        watching.stdout.read()
    report = report_of(folder / "session.json")
    assert (watching.returncode, report["status"]) == (-signal.SIGTERM, "interrupted")
    assert report["watched"][0]["exit_status"] == 143
    assert "point-failed" not in [each["code"] for each in report["findings"]]


def test_a_signal_that_was_ignored_stays_ignored(folder):
    show = "import signal; print(signal.getsignal(1), signal.getsignal(2), signal.getsignal(15))"
    command = ["sh", "-c", 'trap "" HUP INT; exec "$@"', "sh", *watch(["-c", show])]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "1 1 0\n"


def test_ctrl_z_stops_both_and_they_go_on_together(folder):
    step = counting(folder)
    processes = [psutil.Process(step.task.pid)]
    processes += [each for each in processes[0].children() if each.cmdline()[1] == "count.py"]
    os.kill(step.task.pid, signal.SIGTSTP)
    until(lambda: [each.status() for each in processes] == [psutil.STATUS_STOPPED] * 2)
    os.kill(step.task.pid, signal.SIGCONT)
    assert settled(folder, step) == []
