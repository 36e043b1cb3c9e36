"""What becomes of a run when its terminal goes away or misbehaves, on real ptys."""

import random
import signal
import time

import pytest

from costtui.engine.analysis.analyser import analyse
from costtui.engine.session.store import read_session
from tests.screen.terminals import Pty

# Its last size waits for a file, so the test decides when the run may end.
STUDY = """
import pathlib, time
import costtui as ct

study = ct.Study("gated")

@study.case(n=[1, 2, 4])
def spin(n):
    if n == 4:
        print("at the gate", flush=True)
        while not pathlib.Path("open").exists():
            time.sleep(0.02)

    return lambda: sum(range(1000 * n))
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "study.py").write_text(STUDY)

    def start(*options, **settings):
        arguments = ("run", "study.py", "--quick", "--max-time", "600", "--precision", "50")
        return Pty(*arguments, "-o", "out.json", *options, cwd=tmp_path, **settings)

    return start


def reach_gate(terminal):
    terminal.wait_for("Scaling")
    terminal.send("7")
    terminal.wait_for("at the gate")


def saved(folder):
    return analyse(read_session(folder / "out.json"))


def assert_finished(terminal, folder):
    (folder / "open").touch()
    assert terminal.exit_status() == 0
    report = saved(folder)
    assert report.status == "complete"
    assert all(point.samples for point in report.series[0].points)
    assert terminal.survivors() == []


def test_after_a_hang_up_the_sweep_finishes_saves_and_exits(start, tmp_path):
    with start() as terminal:
        reach_gate(terminal)
        terminal.hang_up()
        time.sleep(0.5)
        assert terminal.process.poll() is None
        assert_finished(terminal, tmp_path)


def test_on_a_stalled_terminal_the_sweep_finishes_saves_and_exits(start, tmp_path):
    with start() as terminal:
        reach_gate(terminal)
        terminal.stall()
        assert_finished(terminal, tmp_path)


def test_a_stall_and_then_a_hang_up_leave_nothing_spinning(start, tmp_path):
    with start() as terminal:
        reach_gate(terminal)
        terminal.stall()
        terminal.send("1")
        time.sleep(0.5)
        terminal.hang_up()
        time.sleep(0.5)
        costtui = next(one for one in terminal.family if one.pid == terminal.process.pid)
        assert costtui.cpu_percent(interval=1) < 50
        assert_finished(terminal, tmp_path)


def test_a_hang_up_stops_the_run_when_asked_to(start, tmp_path):
    with start("--stop-on-hangup") as terminal:
        reach_gate(terminal)
        terminal.hang_up()
        terminal.exit_status()
        assert saved(tmp_path).status == "stopped"
        assert terminal.survivors() == []


@pytest.mark.parametrize("how", ["SIGTERM", "ctrl+c"])
def test_an_interrupt_saves_and_restores_the_terminal(start, tmp_path, how):
    with start() as terminal:
        reach_gate(terminal)
        terminal.send("\x03") if how == "ctrl+c" else terminal.process.send_signal(signal.SIGTERM)
        assert terminal.exit_status() == 130
        assert terminal.restored
        assert saved(tmp_path).status == "interrupted"
        assert terminal.survivors() == []


def test_a_fault_in_a_view_costs_no_samples_and_prints_no_variables(tmp_path):
    (tmp_path / "study.py").write_text(STUDY)
    faulty = """
from costtui.__main__ import main
from costtui.tui.document.views import VIEWS

def faulty(state):
    secret = "p" * 9
    if state.selection.view == "Compare":
        raise RuntimeError("planted")
    yield from VIEWS["Log"](state)

VIEWS["Compare"] = faulty
main()
"""
    run = ("run", "study.py", "--quick", "--max-time", "600", "--precision", "50", "-o", "out.json")
    with Pty(*run, program=("-c", faulty), cwd=tmp_path) as terminal:
        reach_gate(terminal)
        terminal.send("6")
        terminal.wait_for("The run goes on")
        assert b"RuntimeError: planted" in terminal.output
        assert b"p" * 9 not in terminal.output
        assert_finished(terminal, tmp_path)


def test_sigterm_gets_through_a_stall(start, tmp_path):
    with start() as terminal:
        reach_gate(terminal)
        terminal.stall()
        terminal.send("1")
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.exit_status() == 130
        assert saved(tmp_path).status == "interrupted"


def test_a_terminal_whose_buffer_filled_up_is_restored_once_it_is_read_again(start):
    with start(size=(200, 60)) as terminal:
        reach_gate(terminal)
        for _ in range(20):  # each repaints the plot, and nothing reads it
            terminal.send("m2")
            time.sleep(0.03)
            terminal.send("1")
            time.sleep(0.03)
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.process.wait(60) == 130
        terminal.read(0.2)
        assert terminal.restored


def test_after_reconnecting_the_picker_follows_the_run_and_stops_it(start, tmp_path):
    with start() as first:
        reach_gate(first)
        first.hang_up()
        with Pty(cwd=tmp_path) as second:
            second.wait_for("Still running")
            second.send("\r")
            second.wait_for("x stop")
            second.send("x")
            first.exit_status()
            second.wait_for("stopped")
            second.send("q")
            assert second.exit_status() == 0
        assert saved(tmp_path).status == "stopped"


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "times.csv"
    path.write_text("n,time_us\n" + "".join(f"{4**k},{30 + 4**k / 100}\n" for k in range(1, 10)))
    return path


def test_the_screen_survives_stray_bytes_resizing_and_a_short_stall_then_falls_silent(table):
    noise = bytes(random.Random(0).choices(range(128, 256), k=300))
    noise += b"\x1b[M\xc8\xff\xff\x1b[99999999999;1u\x1b[<0;999;999M\x1b[;;;~"
    with Pty("open", table, env={"COLUMNS": "30", "LINES": "9"}) as terminal:
        assert len(terminal.wait_for("q quit").splitlines()[0]) == 80
        terminal.send(noise)
        for size in [(20, 5), (1, 1), (200, 60), (100, 30)]:
            terminal.resize(*size)
            terminal.read(0.15)
        terminal.stall()
        terminal.send("m")
        time.sleep(0.3)
        terminal.recover()
        terminal.wait_for("time per n")
        assert any(terminal.read(1) == 0 for _ in range(60))
        terminal.send("q")
        assert terminal.exit_status() == 0
        assert terminal.restored


def test_keys_that_arrive_in_one_burst_act_in_order(table, tmp_path):
    with Pty(cwd=tmp_path) as terminal:
        terminal.wait_for("q quit")
        terminal.send(f"{table}\requick.md\rm")  # q and c are commands, but not inside a file name
        terminal.wait_for("time per n")
        assert (tmp_path / "quick.md").exists()


def test_each_theme_paints_every_cell_and_the_first_paints_none(table):
    def backgrounds():
        assert "q quit" in terminal.text
        rows = (terminal.screen.buffer[y] for y in range(24))
        return {row[x].bg for row in rows for x in range(80)}

    with Pty("open", table, env={"COLORTERM": "truecolor"}) as terminal:
        terminal.wait_for("q quit")
        for wanted in ("default", "14171c", "ffffff", "default"):
            deadline = time.monotonic() + 60
            while backgrounds() != {wanted}:
                assert time.monotonic() < deadline, backgrounds()
                terminal.read(0.05)
            terminal.send("t")


def test_a_plain_terminal_gets_ascii_and_no_colour(table):
    with Pty("open", table, env={"LC_ALL": "C", "NO_COLOR": "1", "TERM": "xterm"}) as terminal:
        terminal.wait_for("q quit")
        assert terminal.output.isascii()
        cells = [cell for row in terminal.screen.buffer.values() for cell in row.values()]
        assert {cell.fg for cell in cells} == {cell.bg for cell in cells} == {"default"}
