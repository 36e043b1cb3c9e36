"""The manual's examples run, its links lead somewhere, and its lists are whole."""

import re
from functools import partial
from pathlib import Path

import msgspec
import pytest

import costtui as ct
from costtui.engine.analysis.analyser import analyse
from costtui.engine.analysis.finding import CODES
from costtui.engine.run.catalogue import preset_files
from costtui.engine.session import schema
from costtui.engine.session.store import read_session
from costtui.tui.document import views
from costtui.tui.document.blocks import Paragraph
from costtui.tui.document.view_state import ViewState
from tests.ab.repository import Repository
from tests.run.harness import cli, measure

ROOT = Path(__file__).parents[2]
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
# In place of a download, a model of the same class with small random weights.
OFFLINE = """import transformers as t
t.AutoModelForCausalLM.from_pretrained = lambda name: t.GPT2LMHeadModel(
    t.GPT2Config(n_layer=2, n_embd=8, n_head=2))
"""


def blocks(language):
    return [
        pytest.param(code, id=f"{path.stem}-{number}")
        for path, text in PAGES.items()
        for number, code in enumerate(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))
    ]


class AnyCase(dict):
    """For a fragment: each name that it has not defined is a case of its study."""

    def __missing__(self, name):
        def function(): ...

        function.__name__ = name
        return self.setdefault(name, self["study"].case(init=["jit", "eager"])(function))


@pytest.mark.parametrize("code", blocks("python"))
def test_a_python_example_runs(code, tmp_path, capsys, monkeypatch):
    if "ViewState" in code:
        exec(code, names := vars(views) | {"Paragraph": Paragraph})
        report = analyse(read_session(ROOT / "tests/session/versions/2.json"))
        assert [block.id for block in names["spans"](ViewState(report))] == ["about", "regimes"]
    elif "import costtui" not in code:
        names = AnyCase(study=ct.Study("fragment"))
        exec(code, {}, names)
        assert names["study"]._relations
    elif "ct.ab(" in code:
        study = "import costtui as ct\nstudy = ct.Study('s')\n@study.case(n=[64])\n"
        study += "def step(n):\n    return lambda: sum(range(n))\n"
        monkeypatch.chdir(Repository(tmp_path / "project", {"bench/study.py": study}).folder)
        monkeypatch.setattr(ct, "ab", partial(ct.ab, quick=True, threshold=50), raising=False)
        exec(code, names := {})
        names["test_no_slower_than_main"]()
    elif "ct.run(" in code:
        exec(code, {})
        assert "fixed" in capsys.readouterr().out
    else:
        (tmp_path / "example.py").write_text(OFFLINE * ("from_pretrained" in code) + code)
        report = measure(tmp_path / "example.py", device="cpu", no_trace=True)
        errors = {point.error for series in report.series for point in series.points}
        assert report.series and all(not e or "cannot run all_gather_perf" in e for e in errors)


@pytest.mark.parametrize("text", blocks("json"))
def test_the_example_session_has_the_shape_of_a_real_one(text):
    assert msgspec.json.decode(text, type=schema.SessionFile).events


def test_every_command_and_option_in_the_manual_exists():
    used = {}
    for text in PAGES.values():
        for command, rest in re.findall(r"(?:^|`|')costtui ([a-z]+)([^`\n]*)", text, re.MULTILINE):
            own = re.split(r" -- |launcher=", rest)[0]
            used.setdefault(command, set()).update(re.findall(r" (--[a-z-]+)", own))
    commands = cli("--help").stdout
    for command in ("run", "open", "report", "compare", "ab", "predict", "resume"):
        assert command in commands
        assert used[command] <= set(re.findall(r"--[a-z-]+", cli(command, "--help").stdout))


def test_every_link_leads_to_a_file_and_a_heading():
    for path, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = path.parent / file if file else path
            assert target.exists(), (path.name, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in slugs, (path.name, file, anchor)


def test_every_finding_preset_page_and_public_name_is_documented():
    findings = re.findall(r"^\| `([a-z-]+)` \|", PAGES[ROOT / "docs/findings.md"], re.MULTILINE)
    assert tuple(findings) == CODES
    assert all(f"`{name}`" in PAGES[ROOT / "docs/presets.md"] for name in preset_files())
    assert all(f"docs/{path.name}" in PAGES[ROOT / "README.md"] for path in list(PAGES)[1:])
    assert all(any(f"ct.{name}" in text for text in PAGES.values()) for name in ct.__all__)
