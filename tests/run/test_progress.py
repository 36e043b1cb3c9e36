"""The line of progress that `ct.run` shows."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from costtui.tui.progress import progress_line
from tests.screen.terminals import Pty

OUTSIDE_PYTEST = "import os; os.environ.pop('PYTEST_CURRENT_TEST')\n"
SHOWS = """
from costtui.tui.progress import progress_line
print("before")
with progress_line() as show:
    show("first " + "界" * 200)
    show("second ± \\x1b[31m")
print("after")
"""
RUNS = """
import costtui as ct
ct.run("sums.py:total", set={{"n": [10, 1000]}}, quick=True, no_trace=True, max_time=0.2, {})
print("after")
"""


def on_terminal(code, **options):
    with Pty(program=("-c", code), **options) as terminal:
        assert terminal.exit_status() == 0, terminal.text
        return terminal.output.decode(), terminal.text.strip()


@pytest.mark.parametrize(("keyword", "shown"), [("", True), ("progress=False", False)])
def test_a_run_shows_progress_on_a_terminal_unless_told_not_to(tmp_path, keyword, shown):
    (tmp_path / "sums.py").write_text("def total(n):\n    return sum(range(n))\n")
    sent, left = on_terminal(OUTSIDE_PYTEST + RUNS.format(keyword), cwd=tmp_path)
    assert ("\rcosttui 0:0" in sent) == shown
    assert left == "after"


def test_the_line_never_wraps_and_leaves_nothing_behind():
    sent, left = on_terminal(OUTSIDE_PYTEST + SHOWS, size=(40, 10))
    assert "first 界" in sent and "second ±" in sent and "[31m" not in sent
    assert left == "before\nafter"


def test_an_ascii_terminal_gets_ascii():
    sent, _ = on_terminal(OUTSIDE_PYTEST + SHOWS, env={"PYTHONIOENCODING": "ascii"})
    assert "second +/-" in sent


def test_it_is_quiet_under_pytest_on_a_dumb_terminal_in_the_background_and_in_a_pipe():
    assert "costtui" not in on_terminal(SHOWS)[0]
    assert "costtui" not in on_terminal(OUTSIDE_PYTEST + SHOWS, env={"TERM": "dumb"})[0]
    background = "if os.fork(): os._exit(os.wait()[1] != 0)\nos.setpgid(0, 0)\n"
    assert "costtui" not in on_terminal(OUTSIDE_PYTEST + background + SHOWS)[0]
    piped = subprocess.run(
        [sys.executable, "-c", OUTSIDE_PYTEST + SHOWS],
        capture_output=True,
        env=os.environ | {"TERM": "xterm"},
        check=True,
    )
    assert (piped.stdout, piped.stderr) == (b"before\nafter\n", b"")


def test_a_notebook_gets_one_output_that_changes_and_is_emptied_on_an_interrupt(monkeypatch):
    outputs = []

    def display(data, raw, display_id):
        versions = [data["text/plain"]]
        outputs.append(versions)
        return SimpleNamespace(update=lambda data, raw: versions.append(data["text/plain"]))

    ipython = SimpleNamespace(
        get_ipython=lambda: SimpleNamespace(kernel=object()),
        display=SimpleNamespace(display=display),
    )
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    clock = iter([0, 0.2, 0.4, 65]).__next__
    with pytest.raises(KeyboardInterrupt), progress_line(clock=clock) as show:
        for text in ("loading", "loading", "measuring"):
            show(text)
        raise KeyboardInterrupt
    assert outputs == [["costtui 0:00 loading", "costtui 1:05 measuring", ""]]
