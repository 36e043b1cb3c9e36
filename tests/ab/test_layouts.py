"""However B's change reaches the code, A runs the revision, or the run is refused by name.

Each study reports the work that it was given: 1 in the revision, and 3 after the change.
"""

import functools
import shutil
import subprocess
import sys
import tempfile
import textwrap

import pytest
from msgspec.structs import replace

from costtui.engine.run.isolation.refusal import landlock_version
from costtui.engine.run.isolation.trial import Trial
from costtui.engine.run.run import Run, make_spec
from costtui.engine.run.steering import pairs
from costtui.engine.run.steering.plan import Stop
from costtui.engine.session.spec import Baseline, Options, Program
from tests.ab.repository import Repository

STUDY = """\
import ctypes, os, runpy, shutil, subprocess, sys
from pathlib import Path
import costtui as ct
{}
def step():
    return ct.Timed(lambda: None, figures={{"work": int(work)}})
"""
C_SOURCE = "int work(void) {{ return {}; }}"
CACHING = """
    from library import N
    table = Path("cache") / "table.txt"
    if not table.exists():
        table.parent.mkdir(exist_ok=True)
        table.write_text(str(N))
    work = table.read_text()
"""
needs_compiler = pytest.mark.skipif(not shutil.which("gcc"), reason="needs a C compiler")


@functools.cache
def has_overlays():
    return subprocess.run(["unshare", "-Urm", "true"], check=False).returncode == 0


@pytest.fixture(params=["overlay", "checkout"])
def means(request, monkeypatch):
    if not (has_overlays() if request.param == "overlay" else landlock_version()):
        pytest.skip(f"this node cannot isolate a trial for the {request.param}")
    if request.param == "checkout":
        monkeypatch.setattr(Trial, "_mount", lambda *_: False)
    return request.param


class Project(Repository):
    def __init__(self, folder, monkeypatch, study, files):
        text = STUDY.format(textwrap.dedent(study).replace("TREE", str(folder)))
        super().__init__(folder, {"s.py": text, ".gitignore": "build/\ncache/\n*.bin\n", **files})
        self._monkeypatch = monkeypatch

    def shell(self, command):
        subprocess.run(command, shell=True, cwd=self.folder, check=True, capture_output=True)

    def run(self, target="s.py:step", program=None, a=None, **options):
        """In this process, up to the first turn."""
        for name in ("TMPDIR", "PYTHONPATH") & self.env.keys():
            self._monkeypatch.setenv(name, self.env[name])
        self._monkeypatch.setattr(tempfile, "tempdir", None)
        self._monkeypatch.setattr(pairs.PairPolicy, "next_round", lambda *_: Stop("checked"))
        self._monkeypatch.chdir(self.folder)
        spec = make_spec(target, Options(quick=True, no_trace=True, **options), program)
        before = self.snapshot()
        run = Run(replace(spec, ab=Baseline(threshold=0.05, **(a or {"rev": "main"}))))
        run.start()
        assert run.wait(120) and self.snapshot() == before
        return run

    def work(self, **how):
        """That of A and of B, or else the refusal."""
        run = self.run(**how)
        self.remarks = () if run.error else (report := run.report()).remarks
        return run.error or [e.series[0].points[0].figures["work"] for e in (report.a, report)]


@pytest.fixture
def project(tmp_path, monkeypatch):
    return functools.partial(Project, tmp_path / "project", monkeypatch)


@needs_compiler
def test_a_binary_that_is_installed_from_changed_source_is_refused(project, means, tmp_path):
    library = tmp_path / "site-packages" / "libwork.so"
    one = project(f"work = ctypes.CDLL('{library}').work()", {"work.c": C_SOURCE.format(1)})
    one.write({"work.c": C_SOURCE.format(3)})
    one.shell(f"mkdir {library.parent} && gcc -shared -fPIC work.c -o {library}")
    assert f"would run {library} as built for B, though work.c differs" in one.work()


@needs_compiler
@pytest.mark.parametrize(
    "study",
    [
        "work = ctypes.CDLL('build/work').work()",
        "work = subprocess.getoutput('cd build; wc -c <w*')",
    ],
)
def test_a_binary_that_a_changed_makefile_built_is_refused(project, means, study):
    recipe = "all:\n\tgcc -shared -fPIC -DN={} work.c -o build/work\n".format
    one = project(study, {"work.c": C_SOURCE.format("N"), "Makefile": recipe(1)})
    one.write({"Makefile": recipe(3)})
    one.shell("mkdir build && gcc -shared -fPIC -DN=3 work.c -o build/work")
    assert "run build/work as built for B, though Makefile differs" in one.work()


def test_a_program_installed_from_changed_source_is_refused(project, tmp_path, monkeypatch):
    one = project("work = subprocess.getoutput('sh run.sh')", {"run.sh": "mine", "mine.c": "1"})
    one.write({"mine.c": "3", "../bin/other": ""})
    shutil.copy(shutil.which("true"), tmp_path / "bin/mine")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin", prepend=":")
    assert "bin/mine as built for B, though mine.c differs" in one.work()


def test_a_table_that_b_has_cached_is_refused(project, means):
    one = project(CACHING, {"library.py": "N = 1"})
    one.write({"library.py": "N = 3", "cache/table.txt": "3"})
    assert "both sides would read cache/table.txt" in one.work()


def test_a_cache_that_native_code_reads_is_refused_too(project):
    study = """
        import sqlite3
        from library import N
        memo = sqlite3.connect("memo.bin")
        memo.execute(f"create table if not exists t as select {N}")
        (work,) = memo.execute("select * from t").fetchone()
        memo.close()
    """
    one = project(study, {"library.py": "N = 1"})
    one.write({"library.py": "N = 3"})
    one.shell(f"{sys.executable} s.py")
    assert "both sides would read memo.bin" in one.work()


def test_a_cache_that_both_sides_make_alike_is_shared(project):
    one = project(CACHING, {"library.py": "N = 1"})
    one.write({"library.py": "N = 1  # as before", "cache/table.txt": "1"})
    assert one.work() == [1, 1] and not one.remarks


def test_prepared_data_costs_no_experiment_and_is_refused_once_its_script_differs(
    project, monkeypatch
):
    study = """
        import library
        tools = ["python", "bin"]  # parts of the interpreter's path
        folder = os.path.join("data", "small")
        work = open(os.path.join(folder, "train.bin")).read()
        def save(): open("out.txt", "w")
    """
    prepare = "open('data/small/train.bin', 'w').write('{}')".format
    one = project(study, {"library.py": "", "prepare.py": prepare(1)})
    one.write({"library.py": "x = 1", "data/small/train.bin": "1"})
    monkeypatch.setattr(Trial, "erase", lambda _: pytest.fail("ran an experiment"))
    assert one.work(in_place=not has_overlays()) == [1, 1]
    one.write({"prepare.py": prepare(3)})
    assert "train.bin, which may have been made from prepare.py" in one.work(in_place=True)


@pytest.mark.parametrize(
    "study",
    ["work = Path('TREE/work.py').read_text()[-1]", "work = runpy.run_path('TREE/work.py')['N']"],
)
def test_a_changed_file_that_is_named_by_its_absolute_path(project, means, study):
    one = project(study, {"work.py": "N = 1"})
    one.write({"work.py": "N = 3"})
    found = one.work()
    assert found == [1, 3] if means == "overlay" else "would read B's work.py" in found
    assert not one.remarks


def test_a_program_finds_the_revision_through_a_variable(project, means, monkeypatch):
    one = project("work = subprocess.getoutput('cat $ROOT/n.txt')", {"n.txt": "1"})
    one.write({"n.txt": "3"})
    monkeypatch.setenv("ROOT", str(one.folder))
    assert one.work() == [1, 3] and not one.remarks


def test_an_installed_namespace_package_is_refused(project, means, tmp_path):
    one = project("from space.core import work", {"src/space/core.py": "work = 1"})
    one.write({"src/space/core.py": "work = 3", "../site-packages/space/core.py": "work = 2"})
    one.on_path(tmp_path / "site-packages")
    assert "space.core is imported from" in (said := one.work()) and "src/space/core.py" in said


def test_the_same_code_finds_its_data_and_its_repository(project, means):
    study = """
        assert subprocess.check_output("git rev-parse HEAD && git describe --tags", shell=True)
        shutil.rmtree("cache")
        work = sum(int(Path(each).read_text()) for each in ("data/n.txt", "../beside/n.txt"))
    """
    one = project(study, {})
    one.git("tag", "v1")
    one.write({"data/n.txt": "1", "../beside/n.txt": "1", "cache/old/log.txt": ""})
    assert one.work() == [2, 2] and not one.remarks


def test_files_that_were_added_moved_and_replaced_are_as_in_the_revision(project, means):
    study = """
        import importlib.util
        names = "moved", "renamed", "staged", "untracked", "fresh", "grown.inner"
        found = [name for name in names[:5] if importlib.util.find_spec(name)]
        import grown, linked, unwatched
        seen = found, grown.N, linked.N, unwatched.N, subprocess.getoutput("./tool.sh")
        work = {"(['moved'], 1, 1, 1, '1')": 1, f"({list(names[1:5])}, 3, 3, 3, '3')": 3}[str(seen)]
    """
    files = dict.fromkeys(("moved.py", "grown.py", "one.py", "unwatched.py"), "N = 1")
    one = project(study, {**files, "three.py": "N = 3", "tool.sh": "#!/bin/sh\necho 1"})
    one.shell("chmod +x tool.sh && ln -s one.py linked.py")
    one.commit()
    one.shell("git mv moved.py renamed.py && git rm -q grown.py && ln -sf three.py linked.py")
    one.git("update-index", "--assume-unchanged", "unwatched.py")
    added = "staged.py", "untracked.py", "fresh/inner.py", "grown/__init__.py", "unwatched.py"
    one.write({**dict.fromkeys(added, "N = 3"), "tool.sh": "#!/bin/sh\necho 3"})
    one.git("add", "staged.py")
    one.shell(f"{sys.executable} -m compileall --invalidation-mode unchecked-hash .")
    assert one.work() == [1, 3] and not one.remarks


def test_a_link_in_the_revision_leads_no_write_to_the_users_files(project, tmp_path):
    one = project("work = len(os.listdir('place'))", {"../elsewhere/kept.txt": ""})
    (one.folder / "place").symlink_to(tmp_path / "elsewhere")
    one.commit()
    (one.folder / "place").unlink()
    one.write(dict.fromkeys(("place/a.py", "place/b.py", "place/c.py"), ""))
    assert one.work() == [1, 3] and len([*(tmp_path / "elsewhere").iterdir()]) == 1


def test_a_whole_program_with_a_framework_points_to_watch_and_gets_no_false_note(project):
    one = project("", {"train.py": "import torch", "torch.py": ""})
    one.write({"train.py": "import torch  # changed"})
    program = Program(argv=(sys.executable, "train.py"))
    for a in ({"rev": "main"}, {"env": {"FAST": "0"}}):
        (remark,) = one.run(program=program, a=a).report().remarks
        assert "ab --watch" in remark
