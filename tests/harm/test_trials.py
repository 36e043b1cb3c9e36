"""A trial changes nothing of the user's, by either means of isolation, and reads what it wrote."""

import contextlib
import functools
import pickle
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from costtui.engine.run.isolation.refusal import landlock_version
from costtui.engine.run.janitor import Janitor
from tests import forking
from tests.ab.repository import Repository
from tests.harm import nodes, writers
from tests.harm.nodes import on_node
from tests.run.harness import marked_processes, report_of, until
from tests.screen.terminals import Pty


@functools.cache
def has_overlays():
    return subprocess.run(["unshare", "-Urm", "true"], check=False).returncode == 0


@pytest.fixture(params=["overlay", "refusal"])
def means(request):
    if not (has_overlays() if request.param == "overlay" else landlock_version()):
        pytest.skip(f"this node cannot isolate by {request.param}")
    return request.param


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(writers.make_files(tmp_path))
    (tmp_path / "tmp").mkdir()
    for name, value in {"TMPDIR": tmp_path / "tmp", "HOME": tmp_path / "home"}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("TEST_MARK", str(tmp_path))
    return tmp_path


def costtui_on(node, forked=True):
    python = forking.python(wrapper=on_node(node)) if forked else [*on_node(node), sys.executable]
    return [*python, "-m", "costtui"]


def command(root, node, script, *arguments, options=("--steps", "1000"), forked=True):
    watch = ("watch", "-o", root / "session.json", "--overwrite", "--step", f"{script}:step")
    return [*costtui_on(node, forked), *watch, *options, "--", sys.executable, script, *arguments]


def trial(root, node, script, *arguments, **how):
    if "\n" in script:
        (root / "job.py").write_text(f"import os, sys, time\ndef step(): pass\n{script}")
        script = str(root / "job.py")
    before = writers.snapshot(root)
    words = command(root, node, script, *arguments, **how)
    done = subprocess.run(words, capture_output=True, text=True, timeout=170)
    assert writers.snapshot(root) == before or "--in-place" in words
    return done


def notes(root):
    return " ".join(report_of(root / "session.json")["notes"])


@pytest.mark.parametrize("seed", ["1", "2", "3"])
def test_it_sees_what_it_would_have_in_place(root, means, seed):
    arguments = ("all" if means == "overlay" else "python", seed)
    done = trial(root, means, writers.__file__, *arguments)
    bare = subprocess.check_output([sys.executable, writers.__file__, *arguments], text=True)
    assert done.stdout[: len(bare)].splitlines() == bare.splitlines(), done.stderr


def test_the_kernel_refuses_native_writes_and_the_report_names_the_file(root):
    if not landlock_version():
        pytest.skip("needs Landlock")
    assert trial(root, "refusal", writers.__file__, "all", "4").returncode == 0
    script = "import ctypes\nctypes.CDLL(None).fopen(b'd/a', b'w')\nfor _ in range(9): step()"
    trial(root, "refusal", script)
    assert "The kernel refused to let the trial write d/a," in notes(root)


def test_a_raw_file_is_written_in_the_trial_alone(root, means):
    script = """
import io
with io.FileIO("a", "w") as file:
    file.write(b"new")
print(open("a").read(), isinstance(open("a", "rb", 0), io.FileIO))
"""
    assert trial(root, means, script).stdout.startswith("new True\n")


def test_a_call_that_would_fail_anyway_fails_as_usual(root, means):
    """CUDA unlinks an empty path as it starts, and `mkdir -p` makes folders that exist."""
    script = """
import ctypes
libc = ctypes.CDLL(None, use_errno=True)
for call, path in (libc.unlink, b""), (libc.unlink, b"gone"), (libc.mkdir, b"d"):
    print(call(path, 0), os.strerror(ctypes.get_errno()))
"""
    missing = "-1 No such file or directory\n"
    assert trial(root, means, script).stdout.startswith(f"{missing}{missing}-1 File exists\n")


def test_the_report_names_the_scratch_folder_and_each_run_starts_afresh(root, means):
    script = "print(open('a').read()); open('a', 'w').write(sys.argv[1])\nwhile True: step()"
    done = trial(root, means, script, "{n}", options=("--set", "n=1,2"))
    assert done.stdout.startswith("old work/a\nold work/a\n")
    scratch = Path(re.search(r"What the trial wrote is in (\S+): a\.", notes(root))[1])
    kept = {str(each.relative_to(scratch)): each.read_text() for each in scratch.rglob("a")}
    assert kept == {f"1{root}/work/a": "1", f"2{root}/work/a": "2"}
    assert [*(root / "tmp").iterdir()] == [scratch] and scratch.stat().st_mode & 0o077 == 0


def test_savers_loaders_and_workers_work_and_caches_are_written_as_usual(root, means, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(root / "hub"))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(root / "work"))  # which must not expose it
    script = """
import numpy, safetensors.torch as safe, torch, torch.distributed.checkpoint as sharded
state, module = {"w": torch.ones(3)}, torch.jit.script(torch.nn.Linear(2, 2))
torch.save(state, "a"); safe.save_file(state, "d/a"); module.save("link"); numpy.save("n", [1])
print(torch.load("a", mmap=True), torch.jit.load("d/a").in_features, numpy.load("n.npy", "r+"))
safe.save_file(state, "d/e/a"); sharded.save(state, checkpoint_id="d")
sharded.load(loaded := {"w": torch.zeros(3)}, checkpoint_id="d")
print(safe.load_file("d/e/a"), loaded, sum(torch.utils.data.DataLoader([1, 2], num_workers=1)))
open("generated.py", "w").write("print('imported')"); sys.path.insert(0, "."); import generated
open(os.environ["HF_HOME"] + "/hub/model", "w").write("downloaded")
while True: step()
"""
    with tempfile.TemporaryDirectory(
        dir="/tmp"
    ) as short:  # a worker's socket must have a short path
        monkeypatch.setenv("TMPDIR", short)
        done = trial(root, means, script)
    ones = "{'w': tensor([1., 1., 1.])}"
    assert done.stdout.startswith(f"{ones} 2 [1]\n{ones} {ones} tensor([3])\nimported"), done.stderr
    assert [each.name for each in (root / "hub").rglob("*")] == ["hub", "model"]


def test_a_cache_that_another_trial_has_made_stays_while_this_one_needs_it(tmp_path):
    first, second, cache = Janitor(), Janitor(), tmp_path / "triton" / "cache"
    first.ensure(cache)
    first.ensure(tmp_path / "unused" / "cache")
    second.ensure(cache)
    first.close()
    assert cache.is_dir() and not (tmp_path / "unused").exists()
    second.close()


def test_databases_and_child_programs_see_both_old_and_new(root, means):
    with contextlib.closing(sqlite3.connect("data.db")) as database:  # so its row is in the -wal
        database.executescript("pragma journal_mode=wal; create table t as select 1")
        script = """
import shelve, sqlite3, subprocess
for database in sqlite3.connect("file:data.db?mode=ro", uri=True), sqlite3.connect("data.db"):
    print(database.execute("select * from t").fetchall())
with shelve.open("shelf") as shelf: shelf["a"] = 2
print(shelve.open("shelf")["a"]); open("new.py", "w").write("print(3)")
subprocess.run([sys.executable, "new.py"]); subprocess.run(["cat", "new.py"])
"""
        assert trial(root, means, script).stdout.startswith("[(1,)]\n[(1,)]\n2\n3\nprint(3)")


def test_a_file_in_shared_memory_is_safe_too(root, means, monkeypatch):
    """Some clusters put TMPDIR there, beside the user's data."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        monkeypatch.setenv("TMPDIR", folder)
        (staged := Path(folder, "staged")).write_text("data")
        script = f"os.system('rm {staged}')\nopen('{staged}', 'w').write('new'); print('wrote')"
        assert trial(root, means, script).stdout.startswith("wrote")
        assert staged.read_text() == "data"


@pytest.mark.parametrize("options", [(), ("--in-place",)])
def test_it_is_ended_between_steps_and_runs_no_handler(root, options):
    script = """
import atexit, signal, subprocess
for number in (signal.SIGINT, signal.SIGTERM): signal.signal(number, lambda *_: print("handled"))
atexit.register(print, "at exit")
subprocess.Popen(["sleep", "100"], start_new_session=True)
try:
    while True:
        step(); open("a", "w").write("half"); time.sleep(0.03); open("a", "w").write("whole")
        print("saved")
finally: print("finally")
"""
    done = trial(root, "overlay", script, options=("--steps", "5", *options))
    assert done.returncode == 0 and "Traceback" not in done.stderr
    assert not {"handled", "at exit", "finally"} & {*done.stdout.splitlines()}
    assert (root / "work/a").read_text() == ("whole" if options else "old work/a")
    assert not marked_processes(str(root))


def test_a_killed_costtui_leaves_no_change_no_process_and_no_folder(root, means):
    before = writers.snapshot(root)
    words = command(root, means, writers.__file__, "all", "5", "1000000", forked=False)
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as running:
        assert all(running.stdout.readline() for _ in range(100))
        running.send_signal(signal.SIGKILL)
    until(lambda: not marked_processes(str(root)) and not any((root / "tmp").iterdir()))
    assert writers.snapshot(root) == before


def test_with_neither_means_it_asks_first(root):
    script = "open('a', 'w').write('new'); print('ran')\nwhile True: step()"
    done = trial(root, "neither", script)
    assert (done.returncode, done.stdout) == (2, "") and done.stderr.count("\n") == 1
    assert "could change your files" in done.stderr
    options = ("--steps", "5", "--plain")
    words = command(root, "neither", str(root / "job.py"), options=options, forked=False)
    for answer, status in (("\n", 2), ("y\n", 0)):
        with Pty(*words[2:], program=(nodes.__file__,)) as terminal:
            terminal.wait_for("[y/N]")
            terminal.send(answer)
            assert terminal.exit_status() == status
            assert (b"ran\r\n" in terminal.output) == (status == 0)
    assert (root / "work/a").read_text() == "old work/a"


def test_a_process_that_a_daemon_starts_outside_the_trial_does_not_run(root):
    """As slurmd does for `srun`: it gets the trial's variables, and none of its isolation."""
    script = "import pickle\npickle.dump(open('/proc/self/environ').read(), sys.stdout.buffer)"
    printed = subprocess.run(command(root, "overlay", _written(root, script)), capture_output=True)
    entries = pickle.loads(printed.stdout).split("\0")[:-1]
    env = dict(entry.split("=", 1) for entry in entries)
    writing = [sys.executable, "-c", "open('a', 'w')"]
    done = subprocess.run(writing, env=env, capture_output=True, text=True)
    assert "outside the trial" in done.stderr and (root / "work/a").read_text() == "old work/a"


def _written(root, script):
    (root / "job.py").write_text(f"import sys\ndef step(): pass\n{script}")
    return str(root / "job.py")


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs a C compiler")
def test_ab_leaves_the_working_trees_build_alone(tmp_path, means):
    bench = """
        import ctypes, subprocess
        from os.path import exists, getmtime
        if not exists("build/w.so") or getmtime("w.c") > getmtime("build/w.so"):
            subprocess.run("gcc -shared -fPIC w.c -o build/w.so".split(), check=True)
        work = ctypes.CDLL("build/w.so").work
        def step(n): return work
    """
    source = "void work(void) { for (volatile int i = 0; i < %d; i++); }"
    files = {".gitignore": "build/", "bench.py": bench, "w.c": source % 100_000, "build/keep": ""}
    project = Repository(tmp_path / "project", files)
    project.write({"w.c": source % 400_000})
    subprocess.run([sys.executable, "bench.py"], cwd=project.folder, check=True)
    before = project.snapshot()
    words = ["ab", "bench.py:step", "--set", "n=1", "--rev", "main", "--quick", "--no-trace"]
    done = subprocess.run(
        [*costtui_on(means), *words, "--fail-on", "slower", "--threshold", "50"],
        cwd=project.folder,
        env=project.env,
        capture_output=True,
        text=True,
    )
    assert project.snapshot() == before
    assert done.returncode == 1, done.stderr
