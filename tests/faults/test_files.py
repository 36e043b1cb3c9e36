"""Each small file of a kind that was once misread, however it was saved."""

import csv
import gzip
import io
import json
import re
from pathlib import Path

import pytest

from costtui.engine.readers import recognise, table
from costtui.engine.readers.table import notation
from costtui.tui.cli.main import invoke
from tests.readers.samples import NSYS_STATS

FILES = Path(__file__).parent / "files"
MIB = 1 << 20
# By series: the fixed and the marginal cost in seconds, or the time at each size.
RIGHT = {
    "before_after.md": {"Before": (1e-3, 100e-6), "After": (1e-3, 10e-6)},
    "two_sections.csv": {"fp32": (2e-3, 1e-3), "fp16": (2e-3, 0.25e-3)},
    "two_builds.txt": {
        "BM_fill ./bench_old": (100e-9, 1e-9),
        "BM_fill ./bench_new": (100e-9, 0.25e-9),
    },
    "size_in_mb.csv": {"time": (0.05e-3, 0.1e-3 / MIB)},
    "model_sizes.csv": {"time": (4e-3, 2e-3 / 1e9)},
    "shell_times.csv": {"real": (0.2, 1e-3)},
    "minutes.csv": {"time": (30, 120)},
    "torch_compare.txt": {
        "eager 1": {1024: 6e-6, 16384: 21e-6, 65536: 69e-6},
        "fused 1": {1024: 3e-6, 16384: 10.5e-6, 65536: 34.5e-6},
        "eager 4": {1024: 8e-6, 16384: 11.8e-6, 65536: 23.8e-6},
        "fused 4": {1024: 5e-6, 16384: 6.9e-6, 65536: 12.9e-6},
    },
    "nvbench_table.md": {"scale": (6e-6, 1e-12)},
    "axes_after.csv": {
        "fill": (5e-6, 0.2e-9),
        "blur F16": (20e-6, 1e-6),
        "blur F32": (20e-6, 2e-6),
    },
    "run_as_float.csv": {"torch": (2e-3, 2e-6), "fused kernel": (1e-3, 1e-6)},
    "hyperfine_scan.csv": {"bench {n}": (10e-3, 0.2e-3)},
    "pytest_export.csv": {"test_work": (10e-3, 0.2e-3)},
    "records.json": {"time": (10e-3, 125e-6)},
    "kernel_summary.csv": {
        "gemm": {None: 59e-6},
        "softmax": {None: 9.9e-6},
        "add": {None: 1.99e-6},
    },
}


def separated(text, delimiter, decimal=".", quoting=csv.QUOTE_MINIMAL):
    rows = [
        [re.sub(r"(?<=\d)\.(?=\d)", decimal, cell) for cell in row]
        for row in csv.reader(text.splitlines())
    ]
    saved = io.StringIO()
    csv.writer(saved, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows(rows)
    return saved.getvalue().encode()


ENCODED = {
    "as it is": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no last line end": lambda text: text.rstrip("\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-le"),
    "windows-1252": lambda text: re.sub(r"\bus\b", "µs", text).encode("cp1252"),
    "gzipped": lambda text: gzip.compress(text.encode()),
}
SEPARATED = {
    "semicolons": lambda text: separated(text, ";"),
    "tabs": lambda text: separated(text, "\t"),
    "bars": lambda text: separated(text, "|"),
    "quoted": lambda text: separated(text, ",", quoting=csv.QUOTE_ALL),
    "decimal commas": lambda text: separated(text, ";", ","),
    "decimal commas and tabs": lambda text: separated(text, "\t", ","),
    "aligned": lambda text: separated(text, "\t").replace(b"\t", b"   "),
}
PRINTED = {"tabs": lambda text: re.sub(r" *\| *|(?<=\S)  +", "\t", text).encode()}


def forms(name):
    found = ENCODED | {".csv": SEPARATED, ".json": {}}.get(Path(name).suffix, PRINTED)
    if ",," in (FILES / name).read_text():  # spaces alone cannot show which cell is empty
        del found["aligned"]
    return found


def printed(capsys, *words):
    assert invoke([*map(str, words), "--format", "json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_every_file_has_an_answer():
    assert {path.name for path in FILES.iterdir()} == set(RIGHT)


@pytest.mark.parametrize(("name", "form"), [(name, form) for name in RIGHT for form in forms(name)])
def test_the_report_has_the_right_series(tmp_path, capsys, name, form):
    (tmp_path / "file").write_bytes(forms(name)[form]((FILES / name).read_text()))
    report = printed(capsys, "report", tmp_path / "file")
    found = {
        " ".join([one["case"], *map(str, one["params"].values())]): one for one in report["series"]
    }
    assert list(found) == list(RIGHT[name])
    for label, right in RIGHT[name].items():
        one = found[label]
        if isinstance(right, dict):
            times = {point["size"]: point["seconds"]["value"] for point in one["points"]}
            assert times == pytest.approx(right)
        else:
            terms = tuple(one["fit"][term]["value"] for term in ("fixed", "marginal"))
            assert terms == pytest.approx(right, rel=2e-3, abs=0)


@pytest.mark.parametrize(
    ("name", "size", "seconds"),
    [("size_in_mb.csv", "32M", 3.25e-3), ("model_sizes.csv", "30B", 64e-3)],
)
def test_a_prediction_is_in_the_files_unit(capsys, name, size, seconds):
    (answer,) = printed(capsys, "predict", FILES / name, size)["predictions"]
    assert answer["seconds"]["value"] == pytest.approx(seconds)


def test_megabytes_give_a_bandwidth(capsys):
    assert invoke(["report", str(FILES / "size_in_mb.csv")]) == 0
    assert re.search(r"10\.49 .*GB/s", capsys.readouterr().out)


@pytest.mark.parametrize("key", ["timings", "samples", "whatever"])
@pytest.mark.parametrize("unit", [1.0, 1000])
def test_any_key_may_hold_a_list_of_times(tmp_path, capsys, key, unit):
    records = [
        {"rows": n, "threads": 1, "shape": [8, 64], "engine": engine}
        | {key: [type(unit)(unit * (0.1 + cost * n) * k + 1e-9) for k in (1, 1.5, 0.9)]}
        for engine, cost in (("old", 2e-4), ("new", 1e-4))
        for n in (100, 1000, 10000)
    ]
    (file := tmp_path / "file").write_text(json.dumps(records))
    assert invoke(["report", str(file)]) == 2
    assert f"which unit {key} is in" in capsys.readouterr().err
    for chosen in ([], ["--time-column", key]):
        report = printed(capsys, "report", file, "--unit", "s" if unit == 1 else "ms", *chosen)
        terms = [one["fit"][t]["value"] for one in report["series"] for t in ("fixed", "marginal")]
        assert terms == pytest.approx([0.1, 2e-4, 0.1, 1e-4])


def test_nvbench_axes_survive_a_spreadsheet(tmp_path, capsys):
    """Which has grouped the thousands, and moved the columns."""
    rows = list(csv.reader((FILES / "axes_after.csv").read_text().splitlines()))
    with (tmp_path / "file").open("w") as file:
        grouped = ([f"{int(c):,}" if c.isdecimal() else c for c in row] for row in rows)
        csv.writer(file).writerows([*row[5:9], *row[:5], *row[9:]] for row in grouped)
    found = printed(capsys, "report", tmp_path / "file")["series"]
    assert [one["fit"]["marginal"]["value"] for one in found] == pytest.approx([2e-10, 1e-6, 2e-6])


def test_a_setting_is_not_taken_for_the_times(tmp_path, capsys):
    records = [{"rows": n, "threads": 1, "got": [str(n / 8), str(n / 8)]} for n in (1, 2, 3)]
    (file := tmp_path / "file").write_text(json.dumps(records))
    (series,) = printed(capsys, "report", file, "--unit", "s")["series"]
    assert series["fit"]["marginal"]["value"] == pytest.approx(1 / 8)
    file.write_text("rows,threads\n1,1\n2,1\n3,1\n")
    assert invoke(["report", str(file), "--unit", "s"]) == 2


def test_a_file_with_one_size_shows_its_times(tmp_path, capsys):
    (tmp_path / "file").write_text("impl,size,time_ms\na,1024,12.5\nb,1024,3.1\n")
    assert invoke(["report", str(tmp_path / "file")]) == 0
    said = capsys.readouterr().out
    assert re.search(r"b at size=1K +3\.10 ms", said) and "Fits" not in said


def test_an_nsys_summary_leads_with_the_kernel_that_has_the_largest_total(tmp_path, capsys):
    (tmp_path / "file").write_text(NSYS_STATS.replace("  1,000          1 ", "  9,000          9 "))
    assert invoke(["report", str(tmp_path / "file")]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "Cost: k_64 takes 1.00 µs" in said and "64% of the time in kernels" in said
    assert said.index("k_4096") < said.index("cudaMalloc")


@pytest.mark.parametrize(
    ("data", "limit"),
    [
        (b"size,time_ms\n" + b"1024,1.5\n" * 300_000, "250,000 lines"),
        (b'{"n": 1, "time_ms": 2}\n' * 300_000, "250,000 lines"),
        (b"1," * 1_000_000, "a line of over"),
        ((b"1," * 400 + b"\n") * 13_000, "2,500,000 cells"),
    ],
    ids=["lines", "records", "line", "cells"],
)
def test_a_table_past_a_limit_is_refused_by_its_ends(tmp_path, capsys, monkeypatch, data, limit):
    decoded, load = [], recognise.load
    monkeypatch.setattr(recognise, "load", lambda part: decoded.append(len(part)) or load(part))
    (tmp_path / "file").write_bytes(data)
    assert invoke(["report", str(tmp_path / "file")]) == 2
    assert limit in capsys.readouterr().err and max(decoded) < MIB


def test_a_tools_log_may_be_longer_than_a_table(tmp_path, capsys):
    data = (FILES / "two_builds.txt").read_bytes() + b"x\n" * 300_000
    (tmp_path / "file").write_bytes(data)
    assert table.past_limits(data) and printed(capsys, "report", tmp_path / "file")["series"]


def test_a_dense_sweep_keeps_every_size_and_parses_few_of_its_cells(tmp_path, capsys):
    """One size has many repetitions, and the cost of a unit doubles halfway."""
    sizes = [*range(1, 6001), *[1] * 1000]
    rows = (f"{n},{at},{1 + n * (1e-3 + 1e-3 * (n > 3000)):.3f}" for at, n in enumerate(sizes))
    (tmp_path / "file").write_text("\n".join(["size,run,time_ms", *rows]))
    notation.parse_amount.cache_clear()
    (series,) = printed(capsys, "report", tmp_path / "file")["series"]
    assert notation.parse_amount.cache_info().misses < 1000
    assert [point["samples"] for point in series["points"]] == [1001] + [1] * 5999
    terms = [series["fit"][term]["value"] for term in ("fixed", "marginal")]
    assert series["fit"]["shape"] == "piecewise" and terms == pytest.approx([1e-3, 2e-6])
