"""Whatever is done to a file, reading it gives a report or a one-line InputError."""

import gzip
import json
import os
import random
import re

import msgspec
import pytest

from costtui.engine.analysis.analyser import analyse
from costtui.engine.errors import InputError
from costtui.engine.readers import read_file, recognise
from costtui.engine.readers.table.lines import MAX_ROWS
from costtui.tui.exports import render
from tests.readers import samples
from tests.traces import recordings

TRIALS = int(os.environ.get("COSTTUI_DAMAGE_TRIALS", "50"))
WORDS = [b"", b"0", b"-1", b"nan", b"1e999", b"1e-320", b"9" * 400, b'"', b"\0", b"\xff", b"#"]
WORDS += [b"\n", b",", b";", b"N/A", "²٣".encode(), b"\\ud800", b"1,000", b"4K", b"[red]", b"(ms)"]
VALUES = [
    None,
    True,
    0,
    -1,
    1e300,
    10**400,
    float("nan"),
    "",
    "x",
    "\ud800",
    [],
    [[]],
    {},
    {"": {}},
]


def damage_bytes(data, rng):
    at, end = sorted(rng.randrange(len(data) + 1) for _ in range(2))
    word = rng.choice([*re.finditer(rb"[\w.]+", data)] or [re.match(b"", data)])
    lines = data.split(b"\n")
    line = rng.randrange(len(lines))
    return rng.choice(
        [
            data[:at],
            data[:at] + data[end:],
            data[:end] + data[at:],
            data[:at] + rng.randbytes(1) + data[at + 1 :],
            data[:at] + rng.randbytes(1) + data[at + 1 :],
            data[: word.start()] + rng.choice(WORDS) + data[word.end() :],
            data[: word.start()] + rng.choice(WORDS) + data[word.end() :],
            b"\n".join(lines[:line] + lines[line + 1 :]),
            b"\n".join(rng.sample(lines, len(lines))),
        ]
    )


def damage_value(value, rng):
    """Valid JSON with one part missing, or of another type."""
    if not value or not isinstance(value, dict | list) or rng.random() < 0.08:
        return rng.choice(VALUES)
    value = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.15:
        del value[key]
    else:
        value[key] = damage_value(value[key], rng)
    return value


def original(name, folder):
    if name == "nsys":
        return recordings.nsys(folder / "export").read_bytes()
    if name == "gzip":
        return gzip.compress(samples.NCCL_LOG.encode(), mtime=0)
    if name == "torch":
        return json.loads(recordings.mixed().text())
    return recordings.xplane() if name == "jax" else samples.EVERY[name]


@pytest.mark.parametrize("name", [*samples.EVERY, "torch", "jax", "nsys", "gzip"])
def test_no_damage_ends_in_a_traceback(tmp_path, name):
    content, path = original(name, tmp_path), tmp_path / "damaged"
    outcomes = set()
    for seed in range(TRIALS):
        rng = random.Random(f"{name} {seed}")
        if isinstance(content, dict) and seed % 2:
            data = json.dumps(damage_value(content, rng)).encode()
        else:
            data = samples.encoded(content)
            for _ in range(rng.choice([1, 1, 3])):
                data = damage_bytes(data, rng)
        path.write_bytes(data)
        try:
            session = read_file(path)
        except InputError as error:
            assert str(error).startswith(f"{path}: ") and "\n" not in str(error)
            outcomes.add("refused")
            continue
        report = analyse(session)
        assert (
            json.loads(render(report, "json"), parse_constant=pytest.fail)["status"] == "complete"
        )
        assert render(report, "text").encode()
        assert msgspec.json.encode(session.events)
        outcomes.add("read")
    assert "refused" in outcomes and ("read" in outcomes or name == "gzip")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"PK\3\4....", "save the sheet as CSV"),
        (b"NVIDIA Tegra Profiler Report 2.1", "nsys export"),
        (random.Random(0).randbytes(2000), "binary file"),
        (b"Dear diary,\nnothing was timed today.\n", "costtui reads nccl-tests"),
        (b'{"name": "a package"}', "costtui reads nccl-tests"),
        (b'{"name": "a pack', "cut short or damaged at line 1"),
        (gzip.compress(b"n,ms\n1,2\n" * 99)[:-9], "gzip data is cut short"),
        (b'{"a":' * 100_000, "nested too deeply"),
        (b'{"traceEvents":[{"args":' + b"[" * 100_000, "nested too deeply"),
        (b"n,ms\n" + b"1,2\n" * MAX_ROWS, "more than 250,000 lines"),
        (b"n,ms\n" + b"1,2" * 600, "more than 500 columns"),
        (
            b"id,ms\n".replace(b"id", b"op") + b"".join(b"k%d,1\n" % n for n in range(2001)),
            "2,000 series",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_the_reason(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_brackets_in_names_are_not_nesting(read):
    name = '\\"' + "[{" * 2000
    assert list(read({"benchmarks": [samples.gbench_run(name, 1)]}).times) == [name]


def test_a_large_file_is_refused_without_being_read(tmp_path):
    with (tmp_path / "sparse").open("wb") as file:
        file.write(samples.NCCL_LOG.encode() * 200)
        file.truncate(1 << 40)
    with pytest.raises(InputError, match="holds more than 256 MiB"):
        read_file(tmp_path / "sparse")


@pytest.mark.parametrize("tail", [b"", gzip.compress(b"1")], ids=["stated", "hidden"])
def test_a_file_that_unpacks_too_far_is_refused(read, monkeypatch, tail):
    monkeypatch.setattr(recognise, "MAX_BYTES", 1 << 20)
    with pytest.raises(InputError, match=r"unpacks to more than 1\.00 MiB"):
        read(gzip.compress(b" " * (4 << 20)) + tail)


def test_a_folder_a_pipe_or_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, message in (("", "not a regular"), ("pipe", "not a regular"), ("gone", "no such")):
        with pytest.raises(InputError, match=message):
            read_file(tmp_path / name)
