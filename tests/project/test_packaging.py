"""The wheel, installed outside the checkout beside our dependencies but without torch or JAX."""

import json
import os
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LEFT_OUT = ("torch", "jax", "functorch", "costtui", "_costtui", "_editable", "__editable")


def environment(folder, keep):
    """A virtual environment that links to those of our own packages that `keep` accepts."""
    venv.create(folder)
    packages = next(folder.glob("lib/python*/site-packages"))
    for entry in Path(pytest.__file__).parents[1].iterdir():
        if keep(entry.name) and entry.suffix != ".pth":
            (packages / entry.name).symlink_to(entry)
    return packages


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)  # the wheel is built from the sdist
    packages = environment(folder / "env", lambda name: not name.startswith(LEFT_OUT))
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(packages)

    def costtui(*arguments, cwd=folder):
        env = {k: v for k, v in os.environ.items() if k not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
        command = [folder / "env/bin/python", "-P", "-m", "costtui", *map(str, arguments)]
        return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)

    return costtui


def test_a_study_may_have_its_own_engine_and_presets_modules(installed, tmp_path):
    (tmp_path / "engine.py").write_text("def total(n): return sum(range(n))")
    (tmp_path / "presets.py").write_text("SIZES = [10, 100, 1000]")
    (tmp_path / "mine.py").write_text(
        "import costtui as ct, engine, presets\nstudy = ct.Study('mine')\n"
        "@study.case(n=presets.SIZES)\ndef total(n): return lambda: engine.total(n)"
    )
    done = installed("run", "mine.py", "--max-time", "1", "-o", "s.json", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    report = json.loads(installed("report", "s.json", "--format", "json", cwd=tmp_path).stdout)
    assert report["series"][0]["fit"]["marginal"]["value"] > 0


def test_without_a_framework_numpy_basics_runs_and_the_others_say_what_to_install(installed):
    assert installed("run", "numpy-basics", "--max-time", "1").returncode == 0
    listed = json.loads(installed("list", "--format", "json").stdout)["presets"]
    reasons = {each["name"]: each["reason"] for each in listed}
    assert "pip install torch" in reasons["torch-launch"]
    refused = installed("run", "jax-dispatch")
    assert refused.returncode == 2 and "pip install jax" in refused.stderr


def test_a_torch_study_runs_in_another_python_that_sees_none_of_our_dependencies(
    installed, tmp_path
):
    ours = ("costtui", "_costtui", "textual", "msgspec", "plotext")
    environment(tmp_path / "theirs", lambda name: not name.startswith(ours))
    (tmp_path / "mine.py").write_text(
        "import importlib.util, torch, costtui\n"
        "assert not importlib.util.find_spec('msgspec')\n"
        "def f(n): return torch.ones(n).sum()"
    )
    options = ["--set", "n=1K,1M", "--max-time", "1", "--python", tmp_path / "theirs/bin/python"]
    done = installed("run", "mine.py:f", "--full", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "torch 2." in " ".join(done.stdout.split())
