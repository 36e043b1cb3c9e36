"""Each program runs bare and watched, and must print, return and write the same."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.harm.programs import COMPILED_STEP, JAX, LOOP, PLAIN, SHELL, TORCH
from tests.run.harness import COSTTUI, report_of

PYTHON = (sys.executable, "job.py")
NAMED = ("--step", "job.py:step")
PROGRAMS = {
    **{name: ((text,), PYTHON, NAMED) for name, text in PLAIN.items()},
    **{name: (("print(loop())",), ("bash", "-c", line), NAMED) for name, line in SHELL.items()},
    **{f"torch: {name}": (texts, PYTHON, ()) for name, texts in TORCH.items()},
    "torch: a compiled step": ((COMPILED_STEP,), PYTHON, ("--step", "job.py:work")),
    **{f"JAX: {name}": (texts, PYTHON, ()) for name, texts in JAX.items()},
}


def outcome(folder, texts, command):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / "job.py").write_text("".join([LOOP, *map(textwrap.dedent, texts)]))
    (folder / "old.txt").write_text("old")
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    done = subprocess.run(
        command, cwd=folder, env=env, input=b"one\ntwo\n", capture_output=True, timeout=170
    )
    files = (each for each in folder.rglob("*") if each.is_file() and each.suffix != ".pyc")
    return done, {each: (each.stat().st_mode, each.read_bytes()) for each in files}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_does_the_same_when_it_is_watched(name, tmp_path):
    (texts, command, options), session = PROGRAMS[name], tmp_path / "session.json"
    bare, its_files = outcome(tmp_path / "job", texts, command)
    watching = [*COSTTUI, "watch", "-o", session, *options, "--", *command]
    watched, files = outcome(tmp_path / "job", texts, watching)
    assert b"Traceback" not in bare.stderr or "traceback" in name, bare.stderr.decode()
    assert watched.stderr[: len(bare.stderr)].decode("latin-1") == bare.stderr.decode("latin-1")
    assert watched.stdout.decode("latin-1") == bare.stdout.decode("latin-1")
    assert (watched.returncode, files) == (bare.returncode, its_files)
    report = report_of(session)
    assert "incomplete-input" not in [each["code"] for each in report["findings"]]
    assert report["watched"][0]["steps"] or name in SHELL or name == "no step at all"
    assert report["watched"][0]["steps"] == 12 or name != "torch: a compiled step"
