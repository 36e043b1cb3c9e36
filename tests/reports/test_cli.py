"""Commands that start no worker, run in this process."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stdout

import jsonschema
import pytest

import costtui as ct
from costtui.engine.session.spec import StudySpec
from costtui.tui.cli.main import invoke
from tests.reports import planted


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = invoke(list(map(str, words)))
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def saved(tmp_path):
    def save(name, fixed=2e-4, seed=0):
        study = StudySpec(name="s", series=(planted.sized("step"),))
        session = planted.session_of(study, [planted.line(fixed, 1e-7)], seed=seed)
        return planted.save(session, tmp_path / name)

    return save


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("frobnicate", "No such command"),
        ("run --bogus", "--bogus"),
        ("run", "name a preset"),
        ("run --", "name a preset"),
        ("run no-such-preset", "no-such-preset"),
        ("run numpy-basics --timeout -1", "--timeout"),
        ("run numpy-basics --timeout soon", "--timeout"),
        ("run numpy-basics --max-time nan", "--max-time"),
        ("run numpy-basics --precision 0", "--precision"),
        ("run numpy-basics --processes 0", "--processes"),
        ("run numpy-basics --at lots", "not a size"),
        ("run numpy-basics --set n", "AXIS=VALUES"),
        ("run numpy-basics --set n=1 --set n=2", "twice"),
        ("run numpy-basics --fail-on noisy,slow", "'slow'"),
        ("run numpy-basics --parse x --unit s", "after --"),
        ("run numpy-basics -- true", "not both"),
        ("run --parse (.) -- true", "--unit"),
        ("run numpy-basics -o a.json", "a.json"),
        ("run numpy-basics -o a.json/below", "a.json"),
        ("report missing.json", "missing.json"),
        ("report .", "."),
        ("report a.json --format pdf", "choose from"),
        ("report a.json -o a.json --overwrite", "being read"),
        ("report a.json -o a.json/below.md", "below.md"),
        ("predict a.json", "SIZE"),
        ("predict a.json m=4", "no size axis"),
        ("compare a.json a.json --threshold -5", "--threshold"),
        ("compare a.json a.json --fail-on noisy", "slower"),
        ("resume a.json", "a.json"),
        ("list --format csv", "choose from"),
        ("new missing/study.py", "cannot write"),
    ],
)
def test_bad_input_gets_one_line_and_harms_nothing(cli, saved, words, cause):
    path = saved("a.json")
    before = path.read_bytes()
    status, out, err = cli(*words.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert path.read_bytes() == before


def test_open_without_a_terminal_prints_the_report(cli, saved):
    path = saved("a.json")
    assert cli("open", path) == cli("report", path) and "Left out:" in cli("open", path)[1]
    whole = (0, ct.load(path).to_text(full=True), "")
    assert cli("open", path, "--full") == cli("report", path, "--full") == whole
    assert "fixed +" in cli("open", saved("b.json", 3e-4), "--against", path)[1]


def test_an_export_takes_its_format_from_the_suffix_and_replaces_nothing(cli, saved, tmp_path):
    path, page = saved("a.json"), tmp_path / "page.html"
    assert cli("report", path, "-o", page)[0] == 0
    assert cli("report", path, "--format", "md", "-o", page)[0] == 2
    assert page.read_text().startswith("<!doctype html>")
    assert cli("report", path, "--format", "md", "-o", page, "--overwrite")[0] == 0
    assert page.read_text().startswith("# s")


def test_predict_marks_what_is_extrapolated(cli, saved):
    path = saved("a.json")
    inside, outside = json.loads(cli("predict", path, "2K", "1M", "--format", "json")[1])[
        "predictions"
    ]
    assert (inside["case"], inside["params"], inside["size"]) == ("step", {}, 2048)
    assert inside["seconds"]["value"] == pytest.approx(2e-4 + 2048e-7, rel=0.02)
    assert (inside["extrapolated"], outside["extrapolated"]) == (False, True)
    assert cli("predict", path, "1M")[1].rstrip().endswith("extrapolated")


def test_compare_is_a_gate(cli, saved):
    a, rerun, slower = saved("a.json"), saved("b.json", seed=1), saved("c.json", 3e-4)
    assert cli("compare", a, rerun, "--fail-on", "slower")[0] == 0
    assert cli("compare", a, slower)[0] == cli("compare", slower, a, "--fail-on", "slower")[0] == 0
    assert cli("compare", a, slower, "--fail-on", "slower", "--threshold", "80%")[0] == 0
    status, out, _ = cli("compare", a, slower, "--fail-on", "slower", "--format", "json")
    (found,) = json.loads(out)["comparisons"]
    assert (status, found["fixed"]["verdict"], found["marginal"]["verdict"]) == (
        1,
        "slower",
        "same",
    )
    assert found["fixed"]["ratio"]["value"] == pytest.approx(1.5, abs=0.02)


def test_another_tools_table_is_read_with_the_options_given(cli, tmp_path):
    for name, fixed in (("a.csv", 20), ("b.csv", 40)):
        rows = [f"{n},{fixed + n / 100}" for n in (10, 100, 1000, 10000, 100000, 1000000)]
        (tmp_path / name).write_text("\n".join(["n,time", *rows]))
    status, _, err = cli("report", "a.csv")
    assert status == 2 and "--unit" in err
    out = cli("compare", "a.csv", "b.csv", "--unit", "us", "--format", "json")[1]
    assert json.loads(out)["comparisons"][0]["fixed"]["verdict"] == "slower"
    assert ct.load("a.csv", unit="us").series[0].fit.fixed.value == pytest.approx(20e-6, rel=0.02)


def test_list_names_the_presets(cli):
    presets = json.loads(cli("list", "--format", "json")[1])["presets"]
    assert all(set(one) == {"name", "summary", "available", "reason"} for one in presets)
    assert "numpy-basics" in [one["name"] for one in presets if one["available"]]
    assert cli("list")[1] == cli()[1]


def test_new_never_replaces_a_file(cli, tmp_path):
    (tmp_path / "study.py").write_text("mine")
    assert cli("new")[0] == 2
    assert (tmp_path / "study.py").read_text() == "mine"
    assert cli("new", "other")[0] == 0 and (tmp_path / "other.py").exists()


def test_the_schema_accepts_a_saved_session(cli, saved):
    jsonschema.validate(json.loads(saved("a.json").read_text()), json.loads(cli("schema")[1]))
    assert cli("--version")[1] == f"costtui {ct.__version__}\n"


def test_a_loaded_report_mirrors_the_json(cli, tmp_path):
    path = planted.save(planted.rich_session(), tmp_path / "rich.json")
    report = ct.load(path)
    assert report.to_dict() == json.loads(cli("report", path, "--format", "json")[1])
    assert report.series[0].fit.fixed.value == pytest.approx(8e-3, rel=0.01)
    assert report.series[1].params == {"part": "first"}
    assert report.path == path and "<svg" in report._repr_html_()
    with pytest.raises(AttributeError, match=r"it has .*findings"):
        _ = report.warnings


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("re", ["report", "resume"]),
        ("run numpy", ["numpy-basics"]),
        ("run x --fail-on noisy,host", ["noisy,host-sync"]),
        ("report x --format csv-s", ["csv-summary"]),
    ],
)
def test_the_shell_completes(cli, monkeypatch, capsys, typed, offered):
    monkeypatch.setenv("_COSTTUI_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"costtui {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    with pytest.raises(SystemExit):
        cli()
    assert capsys.readouterr().out.split() == offered


def test_help_imports_nothing_slow():
    argv = [sys.executable, "-X", "importtime", "-m", "costtui", "--help"]
    done = subprocess.run(argv, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "scipy", "textual", "msgspec", "rich"}


def test_a_stream_that_is_not_utf8_gets_ascii(saved):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "latin-1")) as stream:
        assert invoke(["report", str(saved("a.json"))]) == 0
    out = stream.buffer.getvalue()
    assert out.isascii() and b"+/-" in out


@pytest.mark.parametrize("command", ["run", "watch", "resume", "ab", "report", "open"])
def test_every_command_that_prints_a_report_can_print_all_of_it(cli, command):
    assert "--full " in cli(command, "--help")[1]
