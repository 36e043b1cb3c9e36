"""A patched script runs as the edited file would, and the file stays as it is."""

import os
import subprocess
import sys

import pytest

from costtui.engine.probe.install import with_hooks
from costtui.engine.remedies.patch import Patch

MAIN = """import inspect, multiprocessing, sys, traceback
import helper
def child():
    print("old", helper.value())
if __name__ == "__main__":
    print(sys.argv, sys.path[0], __file__, __spec__ and __spec__.name, type(__loader__).__name__)
    print(inspect.getsource(helper.value), flush=True)
    (process := multiprocessing.get_context("spawn").Process(target=child)).start()
    process.join()
    sys.exit(3)
"""
FILES = {"main.py": MAIN, "helper.py": 'def value():\n    return "old"\n'}


@pytest.mark.parametrize("command", [["main.py", "-x"], ["-m", "main"]])
def test_it_does_what_the_edited_files_do(tmp_path, command):
    def run(env):
        done = subprocess.run(
            [sys.executable, *command], cwd=tmp_path, env=env, capture_output=True
        )
        return done.returncode, done.stdout, done.stderr

    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    texts = {
        str(tmp_path / name): (text, text.replace("old", "newer")) for name, text in FILES.items()
    }
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    patched = run(with_hooks(env, ascii(Patch(texts).hooks)))
    assert b"newer newer" in patched[1] and b"old old" in run(env)[1]
    for name, text in FILES.items():
        (tmp_path / name).write_text(text.replace("old", "newer"))
    assert patched == run(env)
