"""Finding scripts and functions in a folder, without importing them."""

import itertools
import os
from pathlib import Path

import pytest

from costtui.engine.run import discovery
from costtui.engine.run.discovery import FolderSearch, found_in, users_python

FUNCTION = "def f(n): pass\n"
MAIN = "if __name__ == '__main__': pass\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text=FUNCTION):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def searched(**options):
    found = FolderSearch(**options)
    found.run()
    return [one.target for one in found.found], found.complete


@pytest.mark.parametrize(
    ("source", "sizes"),
    [
        ("def f(n): pass", {"n": "16..1K"}),
        ("def f(width=8, batch_size=4): pass", {"width": "16..1K"}),
        ("def f(mode: str, *, batch: int): pass", {"batch": "1..64", "mode": ""}),
        ("def f(seed: int, side): return zeros((side, side))", {"side": "16..1K", "seed": ""}),
        ("def f(a=1, /, n=2): pass", {"n": "16..1K"}),
        ("@jax.jit\ndef f(x, eps=0.1): pass", {"x": ""}),
        ("def f(n):\n def g(): yield\n return g", {"n": "16..1K"}),
        ("def f(x: Tensor, n): pass", None),
        ("def f(n: Optional[int]): pass", {"n": "16..1K"}),
        ("def f(): pass", None),
        ("def f(path: str): pass", None),
        ("def _f(n): pass", None),
        ("def f(n, /): pass", None),
        ("def f(n): yield n", None),
        ("async def f(n): pass", None),
        ("@click.command()\ndef f(n): pass", None),
        ("class A:\n def f(self, n): pass", None),
    ],
)
def test_a_function_is_offered_if_sizes_can_be_passed_to_it(source, sizes):
    assert [one.sizes for one in found_in(write("a.py", source))] == ([sizes] if sizes else [])


@pytest.mark.parametrize(
    ("name", "source", "arguments"),
    [
        ("a.py", MAIN, ("a.py",)),
        ("a.py", "with no_grad():\n for x in data: model(x)", ("a.py",)),
        ("a.py", "for name in NAMES: register(name)", None),
        ("a.py", "trainer.train()", ("a.py",)),
        ("a.py", "def example():\n for _ in range(9): go()\nmodel = example()", ("a.py",)),
        ("-a.py", MAIN, ("./-a.py",)),
        ("tools/a.py", "import torch\n" + MAIN, ("tools/a.py",)),
        ("net/a.py", "import net.model\n" + MAIN, ("-m", "net.a")),
        ("src/net/__main__.py", "from . import model", ("-m", "net")),
        ("a.py", "log = getLogger()\nwarnings.simplefilter('ignore')", None),
    ],
)
def test_a_script_is_known_by_what_it_does_and_started_so_that_its_imports_work(
    name, source, arguments
):
    found = found_in(write(name, source))
    assert [one.arguments for one in found] == ([arguments] if arguments else [])


def test_a_scripts_options_are_read_and_nothing_is_run():
    script, function = found_in(
        write(
            "a.py",
            "import torch.nn\nopen('ran', 'w')\np.add_argument('data')\n"
            "p.add_argument('-b', '--batch')\np.add_argument('--out', required=True)\n"
            "def f(n): pass\nmain()",
        )
    )
    assert (script.options, script.required) == (("DATA", "--batch", "--out"), ("DATA", "--out"))
    assert script.framework == "torch" and function.runs_file
    assert not Path("ran").exists()


def test_files_that_cannot_be_read_or_parsed_are_passed_over(recwarn):
    write("good.py", b"# coding: latin-1\ndef f(n): '\xe9 \\d'\n")
    write("binary.py", b"def f(n): '\xff\xfe'")
    write("nul.py", FUNCTION + "\0")
    write("codec.py", "# coding: no-such\n" + FUNCTION)
    write("wrong.py", "def f(n:\n")
    write("deep.py", "def f(n): return " + "-" * 100_000 + "n")
    write("long.py", "def f(n): return n" + "+n" * 50_000)
    write("huge.py", FUNCTION + "#" * discovery.MOST_BYTES)
    write(os.fsdecode(b"\xff.py"))
    os.mkfifo("pipe.py")
    Path("folder.py").mkdir()
    for link, to in (("loop", "."), ("self.py", "self.py"), ("gone.py", "nowhere")):
        Path(link).symlink_to(to)
    assert searched() == (["good.py:f"], True)
    assert not recwarn


def test_a_file_or_folder_that_refuses_us_is_passed_over(monkeypatch):
    def refusing(real):
        def call(path):
            if "private" in str(path):
                raise PermissionError(13, "Permission denied")
            return real(path)

        return call

    for name in ("private.py", "private/a.py", "public/a.py"):
        write(name)
    monkeypatch.setattr(Path, "read_bytes", refusing(Path.read_bytes))  # modes do not stop root
    monkeypatch.setattr(os, "scandir", refusing(os.scandir))
    assert searched() == (["public/a.py:f"], True)


def test_the_nearest_files_come_first_and_other_peoples_code_is_left_out():
    own = ["z.py", "a/z.py", "a/b/c/z.py"]
    others = ["a/b/c/d/z.py", ".git/z.py", "env/z.py", "conda/z.py", "x/site-packages/z.py"]
    for name in (*own, *others, "test_z.py", "env/pyvenv.cfg", "conda/conda-meta/history"):
        write(name)
    assert searched() == ([f"{name}:f" for name in own], True)


def test_the_search_stops_on_time_and_says_so():
    for number in range(30):
        write(f"m{number:02}.py")
    targets, complete = searched(clock=itertools.count(step=discovery.SECONDS / 10).__next__)
    assert targets[0] == "m00.py:f" and len(targets) <= 10 and not complete


def test_a_folder_of_data_is_not_read_to_its_end(monkeypatch):
    monkeypatch.setattr(discovery, "MOST_NAMES_BELOW", 5)
    for number in range(30):
        write(f"data/{number}/a.py")
    targets, complete = searched()
    assert len(targets) == 5 and complete


def test_the_folders_own_environment_is_used_unless_one_is_active(monkeypatch):
    write(".venv/bin/python", "").chmod(0o755)
    monkeypatch.delenv("CONDA_DEFAULT_ENV", raising=False)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    assert users_python() == ".venv/bin/python"
    monkeypatch.setenv("VIRTUAL_ENV", "elsewhere")
    assert users_python() in ("python", "python3")
