"""A failure exits as one, with one line that names it."""

import gzip
import os
import subprocess
import sys
import tracemalloc

import pytest

from costtui.engine import unpack
from costtui.engine.errors import InputError
from costtui.engine.session import journal, store
from costtui.tui.cli import ending
from costtui.tui.cli.main import invoke

TABLE = "n,time_us\n1,3\n10,12\n100,102\n"
PROGRAM = ["--quick", "--plain", "--set", "n=1,2", "--", "true", "{n}"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "table.csv").write_text(TABLE)


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_that_is_cut_short_fails(tmp_path, unbuffered):
    with (tmp_path / "out").open("wb") as out:
        done = subprocess.run(
            # Without -B, the limit would also cut Python's cached modules short, and spoil them.
            ["prlimit", "--fsize=5", sys.executable, "-B", "-m", "costtui", "--version"],
            stdout=out,
            stderr=subprocess.PIPE,
            env={**os.environ, "PYTHONUNBUFFERED": unbuffered},
        )
    assert done.returncode == 2
    assert done.stderr == b"costtui: cannot write to standard output: File too large\n"


@pytest.fixture
def full_disk(monkeypatch):
    def finish(self):
        self.error = "cannot write a.json: No space left on device"
        self._close()

    monkeypatch.setattr(journal.Journal, "finish", finish)


def complaints(capsys):
    return [line for line in capsys.readouterr().err.splitlines() if line.startswith("costtui:")]


def test_a_run_that_is_saved_nowhere_fails(full_disk, monkeypatch, capsys):
    monkeypatch.setattr(ending, "rescue", lambda feed: None)
    assert invoke(["run", *PROGRAM]) == 2
    (line,) = complaints(capsys)
    assert "No space left" in line and "anywhere else" in line


def test_a_run_that_is_saved_elsewhere_says_why(full_disk, tmp_path, capsys):
    assert invoke(["run", *PROGRAM]) == 0
    assert complaints(capsys) == ["costtui: cannot write a.json: No space left on device"]
    assert len(list(tmp_path.glob("costtui-rescued-*.json"))) == 1


def test_a_session_that_unpacks_too_far_is_refused_before_it_is_held(tmp_path, monkeypatch, capsys):
    limit = 16 << 20
    monkeypatch.setattr(store, "MAX_BYTES", limit)
    monkeypatch.setattr(unpack, "UNPACKED_ONCE", limit // 8)  # as the real limit is above it
    start = gzip.compress(b'{"format":"costtui-session",')
    (tmp_path / "large.gz").write_bytes(start + gzip.compress(b" " * (1 << 20)) * 17)
    assert invoke(["report", "table.csv"]) == 0  # so that no import is traced
    tracemalloc.start()
    try:
        assert invoke(["report", "large.gz"]) == 2
        assert tracemalloc.get_traced_memory()[1] < limit / 4
    finally:
        tracemalloc.stop()
    (line,) = complaints(capsys)
    assert "unpacks to more than 16.0 MiB" in line


def test_gzipped_content_is_read_whole_up_to_its_limit(tmp_path):
    data = TABLE.encode() * 9
    (tmp_path / "packed").write_bytes(gzip.compress(data))
    assert unpack.content(tmp_path / "packed", len(data)) == data
    with pytest.raises(InputError, match="unpacks to more"):
        unpack.content(tmp_path / "packed", len(data) - 1)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("resume table.csv", "it is not a costtui session"),
        ("report table.csv -o out.pdf", "text (.txt), json (.json), md (.md), html (.html)"),
    ],
)
def test_the_real_cause_is_named(tmp_path, capsys, words, cause):
    assert invoke(words.split()) == 2
    assert cause in complaints(capsys)[0] and not list(tmp_path.glob("out*"))


@pytest.mark.parametrize("words", ["-o out.log", "-o out", "-o out.pdf --format text"])
def test_text_is_written_under_a_plain_name_or_when_asked_for(tmp_path, words):
    assert invoke(["report", "table.csv", *words.split()]) == 0
    assert "fixed" in next(tmp_path.glob("out*")).read_text()


@pytest.mark.parametrize("format", ["text", "md", "html"])
def test_output_in_a_pipe_is_ascii_under_the_c_locale(monkeypatch, capsys, format):
    for locale, ascii in (("C", True), ("C.UTF-8", False)):
        monkeypatch.setenv("LC_ALL", locale)
        monkeypatch.delenv("PYTHONIOENCODING", raising=False)
        assert invoke(["report", "table.csv", "--format", format]) == 0
        assert capsys.readouterr().out.isascii() == ascii
