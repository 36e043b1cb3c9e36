"""A job on a real terminal: costtui's own in a plain run, and one of its own on the dashboard."""

import os
import signal

import pytest

from tests.run.harness import goes_on, report_of, until
from tests.screen.terminals import Pty

COUNTING = """
import os, signal, sys, time
def step(): time.sleep(0.005)
signal.signal(signal.SIGUSR1, lambda *_: open("heard", "a").write("."))
open("pid", "w").write(str(os.getpid()))
at = 0
while not os.path.exists("enough"):
    step(); at += 1
    print("step", at, "x" * 200)
    open("at.new", "w").write(str(at)); os.replace("at.new", "at")
print("finished at last")
"""


def watching(script, *options):
    words = ("watch", "-o", "session.json", "--step", f"{script}:step", *options)
    return Pty(*words, "--", "python", script)


def ends_in_a_log(folder):
    (folder / "enough").touch()
    (log,) = until(lambda: [*(folder.parent / "tmp").glob("costtui-output-*.log")])
    until(lambda: "finished at last" in log.read_text())
    assert log.stat().st_mode & 0o077 == 0


def test_a_plain_job_has_the_very_same_terminal(folder):
    (folder / "tty.py").write_text(
        "import os\ndef step(): pass\n"
        "print({os.ttyname(n) for n in range(3)}, os.tcgetpgrp(0) == os.getpgrp())\n"
        "try: input('? ')\nexcept KeyboardInterrupt: print('interrupted', input('again? '))"
    )
    with watching("tty.py", "--plain") as terminal:
        assert terminal.wait_for("?").startswith(f"{{'{os.ttyname(terminal.slave)}'}} True")
        terminal.send("\x03")
        terminal.wait_for("again?")
        terminal.read(0.5)  # a second SIGINT would come now
        terminal.send("once\n")
        terminal.wait_for("interrupted once")
        assert terminal.exit_status() == 0


def test_a_question_is_shown_and_can_be_answered(folder):
    with watching("asks.py") as terminal:
        terminal.wait_for("i answers the script: Overwrite the run folder? [y/n]")
        terminal.send("iquit?\x7f")
        assert "tty: True True" in terminal.wait_for("[y/n] quit")
        terminal.send("\r")
        terminal.wait_for("complete")
        terminal.wait_for("q quit")
        terminal.send("q")
        assert terminal.exit_status() == 0
        assert b"[y/n] quit" in terminal.output.rpartition(b"?1049l")[2]  # on the main screen
    assert (folder / "asked.txt").read_text() == "quit"


def test_a_progress_bar_and_the_debugger_work_in_the_log(folder):
    (folder / "bar.py").write_text(
        "def step(): pass\nfor at in range(50): step(); print(f'\\r{at}/49', end='', flush=True)\n"
        "print(); breakpoint()\nimport time; print('sleeping'); time.sleep(100)"
    )
    with watching("bar.py") as terminal:
        terminal.wait_for("answers the script: (Pdb)")
        terminal.send("ip at * 1000\r")
        shown = terminal.wait_for("49000")
        assert "49/49" in shown and "48/49" not in shown
        terminal.send("import signal; _ = signal.signal(2, signal.SIG_DFL); print(6 * 7000)\r")
        terminal.wait_for("42000")
        terminal.send("\x03")
        terminal.wait_for("killed by SIGINT")
        terminal.wait_for("q quit")
        terminal.send("q")
        assert terminal.exit_status() == -signal.SIGINT


@pytest.mark.parametrize("options", [(), ("--plain",)])
@pytest.mark.parametrize("mishap", ["killed", "hung up"])
def test_the_job_outlives_costtui_and_the_link(folder, options, mishap):
    (folder / "count.py").write_text(COUNTING)
    with watching("count.py", *options) as terminal:
        until(lambda: terminal.read(0.05) >= 0 and (folder / "at").exists())
        terminal.note_family()
        if mishap == "killed":
            terminal.process.kill()
        terminal.hang_up()
        goes_on(folder)
        assert (terminal.process.poll() is None) == (mishap == "hung up")
        ends_in_a_log(folder)
        assert terminal.exit_status() == (-signal.SIGKILL if mishap == "killed" else 0)
        assert not terminal.survivors()


def test_the_dashboard_passes_a_signal_on_and_may_itself_be_stopped(folder):
    (folder / "count.py").write_text(COUNTING)
    with watching("count.py", "--max-time", "1") as terminal:
        terminal.wait_for("time limit")
        terminal.process.send_signal(signal.SIGUSR1)
        until((folder / "heard").exists)
        terminal.process.send_signal(signal.SIGSTOP)
        goes_on(folder)
        terminal.process.send_signal(signal.SIGCONT)
        terminal.send("q")
        terminal.wait_for("Stop the script, or leave it running?")
        terminal.send("l")
        assert terminal.exit_status() == 0 and terminal.restored
        assert f"as process {(folder / 'pid').read_text()}" in terminal.text
        goes_on(folder)
        assert (folder / "heard").read_text() == "."
        ends_in_a_log(folder)


def test_stopping_waits_for_the_job_to_save(folder):
    (folder / "slow.py").write_text(
        "import time\ndef step(): time.sleep(0.01)\nopen('pid', 'w')\n"
        "try:\n  while True: step()\n"
        "except KeyboardInterrupt: time.sleep(1); open('saved', 'w')"
    )
    with watching("slow.py") as terminal:
        terminal.wait_for("steps/s")
        terminal.send("qs")
        assert terminal.exit_status() == 0 and (folder / "saved").exists()
    assert report_of("session.json")["watched"][0]["outcome"] == "ended by costtui"


def test_stopping_ends_a_job_that_has_inherited_an_ignored_sigint(folder):
    (folder / "count.py").write_text(COUNTING)
    usual = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        terminal = watching("count.py")
    finally:
        signal.signal(signal.SIGINT, usual)
    with terminal:
        terminal.wait_for("steps/s")
        terminal.send("qs")
        assert terminal.exit_status() == -signal.SIGTERM
    assert report_of("session.json")["watched"][0]["outcome"] == "ended by costtui"


def test_a_wrappers_background_job_outlives_it(folder):
    (folder / "count.py").write_text(COUNTING)
    with Pty("watch", "--", "bash", "-c", "python count.py &") as terminal:
        terminal.wait_for("complete")
        terminal.send("q")
        assert terminal.exit_status() == 0
        goes_on(folder)
        ends_in_a_log(folder)


def test_a_trial_has_a_terminal_too_and_ends_without_a_question(folder):
    (folder / "count.py").write_text(COUNTING)
    with watching("count.py", "--steps", "100000") as terminal:
        terminal.wait_for("steps/s")
        terminal.send("q")
        assert terminal.exit_status() == 0 and not terminal.survivors()
    assert report_of("session.json")["watched"][0]["steps"] and not (folder / "pid").exists()
