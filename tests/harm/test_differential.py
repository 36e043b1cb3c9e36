"""Each program runs bare and watched, and must print, return and write the same."""

import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests import forking
from tests.harm.programs import COMPILED_STEP, JAX, JITTING, LOOP, PLAIN, SHELL, TORCH, TRAINING
from tests.run.harness import report_of

PYTHON = (sys.executable, "job.py")
NAMED = ("--step", "job.py:step")
PROGRAMS = {
    **{name: ((text,), PYTHON, NAMED) for name, text in PLAIN.items()},
    **{name: (("print(loop())",), ("bash", "-c", line), NAMED) for name, line in SHELL.items()},
    "torch: a compiled step": ((COMPILED_STEP,), PYTHON, ("--step", "job.py:work")),
}
# These would show something that costtui's own start or end does, so there it is not forked.
NEED_A_REAL_START = {
    "killed by its own signal",
    "open descriptors",
    "environment",
    "signal dispositions",
    "limits and mask",
}


@pytest.fixture(autouse=True)
def paths(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")


def outcome(folder, texts, command):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / "job.py").write_text("".join([LOOP, *map(textwrap.dedent, texts)]))
    (folder / "old.txt").write_text("old")
    done = subprocess.run(
        command, cwd=folder, input=b"one\ntwo\n", capture_output=True, timeout=170
    )
    files = (each for each in folder.rglob("*") if each.is_file() and each.suffix != ".pyc")
    return done, {each: (each.stat().st_mode, each.read_bytes()) for each in files}


def compare(folder, texts, command, options, python):
    """Gives the bare run, and the report's account of the watched one."""
    session = folder / "session.json"
    bare, its_files = outcome(folder / "job", texts, command)
    watching = [*python, "-m", "costtui", "watch", "-o", session, *options, "--", *command]
    watched, files = outcome(folder / "job", texts, watching)
    assert watched.stderr[: len(bare.stderr)].decode("latin-1") == bare.stderr.decode("latin-1")
    assert watched.stdout.decode("latin-1") == bare.stdout.decode("latin-1")
    assert (watched.returncode, files) == (bare.returncode, its_files)
    report = report_of(session)
    assert "incomplete-input" not in [each["code"] for each in report["findings"]]
    return bare, report["watched"][0]


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_does_the_same_when_it_is_watched(name, tmp_path):
    python = [sys.executable] if name in NEED_A_REAL_START else forking.python()
    bare, watched = compare(tmp_path, *PROGRAMS[name], python)
    assert b"Traceback" not in bare.stderr or "traceback" in name, bare.stderr.decode()
    assert watched["steps"] or name in SHELL or name == "no step at all"
    assert watched["steps"] == 12 or name != "torch: a compiled step"


@pytest.mark.parametrize(
    ("loop", "programs"), [(TRAINING, TORCH), (JITTING, JAX)], ids=["torch", "JAX"]
)
def test_a_frameworks_programs_do_the_same_when_they_are_watched(loop, programs, tmp_path):
    texts = [part for name, text in programs.items() for part in (loop, f"print({name!r})\n", text)]
    bare, watched = compare(tmp_path, texts, PYTHON, (), forking.python())
    assert {*programs} <= {*bare.stdout.decode().splitlines()}, bare.stderr.decode()
    assert b"Traceback" in bare.stderr and watched["steps"]
