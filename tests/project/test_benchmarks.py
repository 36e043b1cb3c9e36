"""Each benchmark runs to its end at a toy size. What it measures there means nothing."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests import forking

SCRIPTS = sorted((Path(__file__).parents[2] / "benchmarks").glob("[!_]*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_benchmark_runs(script, tmp_path, request):
    if script.stem == "held_out":
        request.getfixturevalue("shared_data")
    if script.stem in ("plan_memory", "back_to_back") and not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    env = os.environ | {"BENCHMARK_TOY": "1", "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(
        [*forking.python(), script],
        cwd=tmp_path,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0 and done.stdout, done.stderr
