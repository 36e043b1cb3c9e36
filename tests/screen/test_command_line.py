"""The command line that the picker shows is the one that it runs."""

import random
import subprocess
import sys

import pytest
from msgspec.structs import replace
from rich.cells import cell_len

from costtui.engine.errors import InputError
from costtui.engine.run.run import Run
from costtui.tui.cli.main import invoke
from costtui.tui.command_line import (
    RunCommand,
    WatchCommand,
    read_program,
    read_sizes,
    shell_lines,
    tuning,
)
from costtui.tui.text import clean


def pasted(lines):
    script = "printf '%s\\0' " + "\n".join(lines)
    printed = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout
    return printed.decode().split("\0")[:-1]


@pytest.mark.parametrize(
    "command",
    [
        RunCommand("numpy-basics", {}),
        RunCommand("it's here.py:f", {"n": "1K..1M", "mode": "a,$b"}, "cpu", True),
        WatchCommand((sys.executable, "it's here.py"), {}),
        WatchCommand((sys.executable, "--", "-b", "{b}", ""), {"b": "1,2"}, "it's here.py:f"),
    ],
)
def test_a_shell_and_the_parser_make_the_same_run_of_it(command, tmp_path, monkeypatch):
    class StartedError(Exception):
        pass

    def start(run):
        raise StartedError(run)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Run, "start", start)
    (tmp_path / "it's here.py").write_text("def f(n, mode): pass\n")
    with pytest.raises(StartedError) as started:
        invoke(pasted(shell_lines(command.words, 40))[1:])
    typed, picked = started.value.args[0].session.spec, command.make_run().session.spec
    assert replace(typed, created=0) == replace(picked, created=0)


@pytest.mark.parametrize("ascii", [False, True])
def test_any_words_survive_wrapping_and_pasting(ascii):
    chance = random.Random(0)
    for _ in range(30):
        words = [
            "".join(chance.choices("ab '\"\\$*~#{},!\n\t\x1bé界", k=chance.choice([0, 1, 5, 60])))
            for _ in range(4)
        ]
        width = chance.randint(24, 90)
        lines = shell_lines(["costtui", *words], width, ascii)
        assert pasted(lines) == ["costtui", *words]
        assert all(cell_len(line) <= width and clean(line) == line for line in lines)
        assert not ascii or "".join(lines).isascii()


def test_a_command_is_split_as_a_shell_would(monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    words = read_program("""A=1 python a.py ~/data "x > y" '$z' \\*""")
    assert words == ("env", "A=1", "python", "a.py", "/home/me/data", "x > y", "$z", "*")


@pytest.mark.parametrize("text", ["", "a 'b", "a > log", "a | b", "a $B", 'a "$B"', "a *.txt"])
def test_what_only_a_shell_could_do_is_refused(text):
    with pytest.raises(InputError, match="command: "):
        read_program(text)


def test_an_axis_cannot_be_given_twice():
    assert read_sizes("n=1, 2 k=") == {"n": "1,2"}
    with pytest.raises(InputError, match="n is given twice"):
        read_sizes("n=1 n=2")


def test_tune_does_not_drop_a_device_in_silence():
    with pytest.raises(InputError, match="tune takes no device"):
        tuning(RunCommand("model.py:step", {}, device="cuda:1"))
