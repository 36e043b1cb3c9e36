"""The manual's example of a pass, of a reader and of a fit each do what their page says."""

import re
from pathlib import Path

import pytest

import costtui as ct
from costtui.engine.readers import hyperfine, recognise
from costtui.engine.run import passes
from costtui.engine.run.passes import streams
from costtui.engine.session.events import Remark

DOCS = Path(__file__).parents[2] / "docs"


def example(name, neighbour):
    """Defined with the imports of a module beside which it would live."""
    blocks = re.findall(r"```py\n(.*?)```", (DOCS / "architecture.md").read_text(), re.DOTALL)
    [code] = [one for one in blocks if one.split()[1].startswith(name)]
    exec(code, names := {**vars(neighbour), "Remark": Remark})
    return names[name]


def test_the_example_reader_reads_its_format_and_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(recognise, "READERS", (*recognise.READERS, example("read", hyperfine)))
    rows = "".join(f"sort/{n}: {500 + 2 * n} ns\n" for n in (10, 100, 1000, 10_000))
    (tmp_path / "own.log").write_text("# mybench\n" + rows)
    [series] = ct.load(tmp_path / "own.log").series
    assert (series.case, series.axis) == ("sort", "n")
    assert series.fit.fixed.value == pytest.approx(500e-9)
    (tmp_path / "other.csv").write_text("rows,time_ms\n1,2\n2,3\n")
    assert ct.load(tmp_path / "other.csv").series[0].axis == "rows"


def test_the_example_pass_asks_the_worker_and_reaches_the_report(tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "PASSES", (example("ItemCounts", streams),))
    (tmp_path / "items.py").write_text("def count(n):\n    yield from range(n)\n")
    target, output = f"{tmp_path / 'items.py'}:count", tmp_path / "session.json"
    report = ct.run(target, set={"n": [3, 7]}, quick=True, output=output)
    assert {"3 items at 3.", "7 items at 7."} <= set(report.notes)


def test_the_worked_fit_is_what_costtui_finds(tmp_path):
    page = (DOCS / "fitting.md").read_text()
    table, printed = re.search(r"```csv\n(.*?)```.*?```\n(.*?)```", page, re.DOTALL).groups()
    (tmp_path / "decode.csv").write_text(table)
    assert printed in str(ct.load(tmp_path / "decode.csv"))
    (tmp_path / "more.csv").write_text(table + "2000,4100\n20000,41300\n")
    [series] = ct.load(tmp_path / "more.csv").series
    assert series.fit.fixed.value == pytest.approx(100e-6, rel=0.005)
