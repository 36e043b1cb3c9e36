"""Each side runs its own code, and the user's repository stays as it was."""

import shutil
import signal
import subprocess
import sys
import tempfile

import pytest
from msgspec.structs import replace

from costtui.engine.run.run import Run, make_spec
from costtui.engine.session.events import Samples
from costtui.engine.session.spec import Baseline, Options, Program
from tests.ab.repository import STUDY, Repository, library
from tests.run.harness import COSTTUI, events, marked_processes, stopped_once, until

# As setuptools and hatch install a package that is not alone in its folder.
FINDER = """
import importlib.util, sys

class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "library":
            return importlib.util.spec_from_file_location(name, {file!r})

sys.meta_path.append(Finder)
"""


@pytest.fixture
def project(tmp_path):
    """Its library is not beside the study, and takes twice as long in B."""
    repository = Repository(
        tmp_path / "project", {"bench/s.py": STUDY, **library(0.1, "src/library")}
    )
    repository.write(library(0.2, "src/library"))
    return repository


@pytest.fixture
def first_turns(monkeypatch):
    """Runs `ab --rev main` in this process, until both sides have had a turn. Gives its report."""

    def run(project, target="", program=None):
        for name in ("TMPDIR", "PYTHONPATH") & project.env.keys():
            monkeypatch.setenv(name, project.env[name])
        monkeypatch.setattr(tempfile, "tempdir", None)
        monkeypatch.chdir(project.folder)
        spec = make_spec(target, Options(quick=True, no_trace=True), program)
        running = Run(replace(spec, ab=Baseline(rev="main", threshold=0.05)))
        running.start()
        stopped_once(lambda run: any(each.round > 2 for each in events(run, Samples)), running)
        return running.report()

    return run


def planted(report):
    """The cost in the library that each side imported."""
    return [side.series[0].points[0].figures["planted"] for side in (report.a, report)]


def test_a_path_into_the_working_tree_gives_a_its_own_code_and_nothing_is_touched(
    project, first_turns
):
    project.write({"notes.txt": "stashed"})
    project.git("stash", "-u", "--", "notes.txt")
    project.write({"staged.txt": "staged"})
    project.git("add", "staged.txt")
    project.on_path(project.folder / "src")
    before = project.snapshot()
    report = first_turns(project, "bench/s.py")
    assert planted(report) == [0.1, 0.2] and not report.remarks
    assert project.snapshot() == before and not any(project.temporary.iterdir())


def test_an_editable_install_with_a_finder_gives_a_its_own_code(project, tmp_path, first_turns):
    file = project.folder / "src/library/__init__.py"
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(FINDER.format(file=str(file)))
    project.on_path(tmp_path / "site")
    assert planted(first_turns(project, "bench/s.py")) == [0.1, 0.2]


def test_a_program_and_its_python_run_their_own_sides_code(project, first_turns):
    project.on_path(project.folder / "src")
    code = "import library.core as c; print('took', c.MILLISECONDS)"
    program = Program(argv=(sys.executable, "-c", code), parse=r"took (\S+)", unit="s")
    report = first_turns(project, program=program)
    assert [side.series[0].points[0].spread.min for side in (report.a, report)] == [0.1, 0.2]


def test_an_installed_copy_that_both_sides_would_share_is_refused(project, tmp_path):
    shutil.copytree(project.folder / "src", tmp_path / "site-packages")
    project.on_path(tmp_path / "site-packages")
    said = project.refusal("bench/s.py")
    assert "library is imported from" in said and "pip install -e" in said


def test_a_build_that_a_would_borrow_from_b_is_refused_once_its_source_differs(tmp_path):
    project = Repository(tmp_path / "project", {".gitignore": "build/", "main.c": "old"})
    project.write({"build/run": "#!/bin/sh\n", "main.c": "new"})
    (project.folder / "build/run").chmod(0o755)
    said = project.refusal("--", "build/run")
    assert said.startswith(
        "costtui: A (main): it would run build/run as built for B, though main.c"
    )


def test_a_new_study_runs_against_both_with_ignored_data_and_a_submodule(tmp_path, first_turns):
    inner = Repository(tmp_path / "inner", library(0.1, "."))
    project = Repository(tmp_path / "project", {".gitignore": "data/"})
    project.git("submodule", "add", inner.folder, "library")
    project.commit()
    study = STUDY + "    assert open('data/weights').read() == 'w'\n"
    project.write({"s.py": study, "data/weights": "w", **library(0.2)})
    report = first_turns(project, "s.py")
    assert planted(report) == [0.1, 0.2]
    assert "s.py is not in main, so both sides run B's." in report.remarks


def test_a_study_that_never_reaches_the_change_says_so(tmp_path, first_turns):
    project = Repository(tmp_path / "project", {"s.py": STUDY, "other.py": "", **library(0.1)})
    project.write({"other.py": "x = 1"})
    assert "opens a file that differs from main" in first_turns(project, "s.py").remarks[0]


def test_bad_input_gets_one_line_that_names_the_side_and_the_cause(project, tmp_path, data_folder):
    assert "A (nope): there is no revision 'nope'" in project.refusal("bench/s.py", rev="nope")
    assert "say what A is" in project.refusal("bench/s.py", rev=None)
    assert "--python-a /no/python" in project.refusal("bench/s.py", "--python-a", "/no/python")
    assert "--env-a takes NAME=VALUE" in project.refusal("bench/s.py", "--env-a", "FLAG")
    study = "    import sys; sys.path.append('src')" + STUDY
    project.write({"src/library/extra.py": "", "bench/new.py": study + "    import library.extra"})
    said = project.refusal("bench/new.py")
    assert said.startswith("costtui: A (main): new.py:10: ModuleNotFoundError")
    project.write({"src/library/core.py": "1 / 0"})
    said = project.refusal("bench/new.py")
    assert said.startswith("costtui: B (working tree): core.py:1: ZeroDivisionError")
    shutil.rmtree(project.folder / ".git")
    assert "A (main): --rev needs a git repository" in project.refusal("bench/s.py")
    assert not any(data_folder.glob("*.json"))


def test_nothing_is_left_behind_after_a_kill(project, tmp_path):
    project.on_path(project.folder / "src")
    before, session, mark = project.snapshot(), tmp_path / "session.json", str(tmp_path)
    command = [*COSTTUI, "ab", "bench/s.py", "--rev", "main", "--precision", "1e-6", "-o", session]
    env = project.env | {"TEST_MARK": mark}
    with subprocess.Popen(command, cwd=project.folder, env=env, stderr=subprocess.DEVNULL) as run:
        until(lambda: session.exists() and session.read_bytes().count(b'"samples"') > 20)
        run.send_signal(signal.SIGKILL)
    until(lambda: not marked_processes(mark) and not any(project.temporary.iterdir()))
    assert project.snapshot() == before
