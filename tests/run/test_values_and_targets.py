"""What is typed on the command line reaches the program or the module that it names."""

import pytest

from costtui import InputError
from costtui.engine.declare import context
from costtui.engine.declare.expand import expand
from costtui.engine.probe.worker.loader import load
from costtui.engine.probe.worker.protocol import CommandLine
from costtui.engine.run.target import make_spec
from costtui.engine.run.watch.source import plan_runs
from costtui.engine.session.spec import Options, Program
from tests.run.harness import start, visited


def run_lines(settings, monkeypatch):
    monkeypatch.setattr(context.current, "settings", settings)
    study = load(CommandLine(["true", *(f"{{{name}}}" for name in settings)], None, None))
    series = expand(study, {}, ())
    commands = [one.case._function(**one.arguments(size)) for one in series for size in one.sizes]
    return {" ".join(each.argv[1:]) for each in commands}, (series[0].size_axis or [None])[0]


def watch_lines(settings, monkeypatch):
    program = Program(argv=("true", *(f"{{{name}}}" for name in settings)))
    study, runs = plan_runs(make_spec("", Options(settings=settings), program))
    return {" ".join(run.argv[1:]) for run in runs}, study.series[0].axis


@pytest.mark.parametrize("lines", [run_lines, watch_lines])
@pytest.mark.parametrize(
    ("settings", "commands", "size"),
    [
        ({"model": "7b,13b", "py": "3.10,3.11"}, "7b 3.10,7b 3.11,13b 3.10,13b 3.11", None),
        ({"py": "3.11,3.12", "n": "1K,2e3"}, "3.11 1024,3.11 2000,3.12 1024,3.12 2000", "n"),
        ({"py": "3.1,3.10"}, "3.1,3.10", None),
        ({"py": "3.10"}, "3.10", None),
        ({"model": "350m,1.3b"}, "350m,1.3b", None),
        ({"delay": "0.10,1.0,2.50"}, "0.10,1.0,2.50", "delay"),
        ({"n": "008,1_000", "id": "007"}, "008 007,1_000 007", "n"),
        ({"n": "512B,4KB,1MiB"}, "512,4096,1048576", "n"),
        ({"threads": "1,4,auto"}, "1,4,auto", None),
        ({"n": "1..4"}, "1,2,3,4", "n"),
    ],
)
def test_values_reach_a_program_as_typed(lines, monkeypatch, settings, commands, size):
    assert lines(settings, monkeypatch) == (set(commands.split(",")), size)


def test_a_slip_among_sizes_is_refused(monkeypatch):
    with pytest.raises(InputError, match="'4Q' is not a size"):
        run_lines({"n": "1K,4Q"}, monkeypatch)


def test_a_version_that_a_program_prints_finds_its_series():
    program = Program(
        argv=("printf", "3.10 2\\n3.11 5\\n"), parse=r"(?P<py>\S+) (?P<time>\d)", unit="ms"
    )
    report = visited("", 2, program=program, settings={"py": "3.10,3.11"}).report()
    found = {one.params["py"]: one.points[0].cost.value for one in report.series}
    assert found == pytest.approx({"3.10": 2e-3, "3.11": 5e-3})


@pytest.mark.parametrize("installed", [False, True])
def test_a_function_is_named_by_its_module(tmp_path, monkeypatch, installed):
    package = tmp_path / "site" / "shop"
    (package / "parts").mkdir(parents=True)  # it has no __init__.py
    (package / "__init__.py").write_text("SCALE = 3\n")
    (package / "parts/json.py").write_text(
        "import json\nfrom .. import SCALE\ndef step(n):\n    return json.dumps([SCALE] * n)\n"
    )
    monkeypatch.chdir(tmp_path if installed else package.parent)
    if installed:
        monkeypatch.setenv("PYTHONPATH", str(package.parent))
    (series,) = visited("shop.parts.json:step", 2, settings={"n": "4,400"}).report().series
    assert series.case == "step" and all(point.samples for point in series.points)
    with pytest.raises(InputError, match="has no such module"):
        start("shop.gone:step")
    with pytest.raises(InputError, match="no Python source"):
        start("shop.parts:step")
