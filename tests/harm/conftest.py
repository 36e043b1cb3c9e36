import shutil
import sys
from pathlib import Path

import pytest

from tests.run.harness import marked_processes

FAULTS = Path(__file__).parents[1] / "faults" / "harm"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with the scripts that costtui once harmed. TMPDIR is beside it."""
    work = shutil.copytree(FAULTS, tmp_path / "work", ignore=shutil.ignore_patterns("*.pyc"))
    (tmp_path / "tmp").mkdir()
    monkeypatch.chdir(work)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setenv("TEST_MARK", str(tmp_path))
    yield work
    monkeypatch.undo()
    for process in marked_processes(str(tmp_path)):
        process.kill()
