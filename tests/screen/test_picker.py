"""From the picker to a real run and back."""

import pytest

from costtui.engine.run.catalogue import Entry
from costtui.engine.run.follow import open_feed
from costtui.tui.app import choices
from tests.screen.driving import using

STUDY = '''"""Adds up a range."""
import costtui as ct

study = ct.Study("sums")

@study.case(n=[10, 1000, 100000])
def total(n):
    print("setting up", n)
    return lambda: sum(range(n))
'''
PRESETS = [
    Entry("numpy-basics", "numpy-basics", "Overhead against work.", True, None, {"n": "1K,4K"}),
    Entry("torch-launch", "torch-launch", "Small operations.", False, "pip install torch", {}),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(choices, "presets", lambda: PRESETS)
    (tmp_path / "sums.py").write_text(STUDY)


async def test_the_picker_and_the_help_look_as_they_did(snapshot):
    async with using(None) as user:
        assert user.sees == snapshot
        assert await user.press("question_mark") == snapshot


async def test_typing_searches_and_an_unavailable_preset_says_what_to_install():
    async with using(None) as user:
        found = await user.press("t", "o", "r", "enter")
        assert "pip install torch" in found
        assert "numpy-basics" not in found
        assert user.app.runs == []
        assert "Nothing matches" in await user.press("q")
        assert "numpy-basics" in await user.press("escape")


async def test_a_study_runs_with_edited_sizes_pauses_stops_saves_resumes_and_reruns(tmp_path):
    async with using(None) as user:
        await user.press("tab", "ctrl+u")
        await user.type("n")
        assert "write AXIS=V,V" in await user.press("enter")
        await user.type("=8,512,32K")
        await user.press("tab")
        await user.type("cpu")
        await user.press("enter")
        run = user.app.feed
        assert (run.session.spec.options.settings, run.session.spec.options.device) == (
            {"n": "8,512,32K"},
            "cpu",
        )
        await user.press("p")
        await user.waits_for("paused")
        assert "Still running" in await user.press("b")
        await user.press("enter", "p")
        await user.waits_for("ns/n")
        await user.press("x")
        await user.waits_for("stopped by the user")
        assert "setting up 512" in await user.press("7")
        await user.press("s", "enter")
        assert open_feed(tmp_path / "sums.json").report().series == run.report().series
        assert "p resume" in await user.press("1")
        await user.press("p")
        assert user.app.feed is not run
        assert user.app.feed.path == run.path
        await user.press("r")
        assert user.app.feed.path != run.path
        assert "Recent sessions" in await user.press("x", "b")


async def test_a_study_that_does_not_import_shows_its_file_and_line(tmp_path):
    (tmp_path / "sums.py").write_text(STUDY + "import no_such_module\n")
    async with using(None) as user:
        await user.press("enter")
        assert "sums.py:10" in await user.waits_for("no_such_module")
        assert "r try again" in user.sees


async def test_a_typed_path_is_opened_and_a_bad_file_is_explained(tmp_path):
    (tmp_path / "notes.bin").write_bytes(b"\0\1\2")
    async with using(None) as user:
        assert "open it" in await user.type("notes.bin")
        await user.press("enter")
        assert user.app.feed is None
        assert user.sees.count("notes.bin") > 2
