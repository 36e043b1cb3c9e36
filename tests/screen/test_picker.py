"""From the picker to a real run and back."""

import asyncio
import sys
import threading
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from costtui.engine.run import attach, discovery
from costtui.engine.run.catalogue import Entry
from costtui.engine.run.follow import open_feed
from costtui.engine.run.steering import effort
from costtui.tui.app import choices, picker
from costtui.tui.app.dashboard import Dashboard
from tests.screen import reports
from tests.screen.driving import StillFeed, using

STUDY = '''"""Adds up a range."""
import costtui as ct

study = ct.Study("sums")

@study.case(n=[10, 1000, 100000])
def total(n):
    print("setting up", n)
    return lambda: sum(range(n))
'''
SCRIPT = """
import argparse, pathlib

def step(n):
    return sum(range(n))

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--name", required=True)
    pathlib.Path("name.txt").write_text(parser.parse_args().name)
    for _ in range(20):
        step(1000)
"""
PRESETS = [
    Entry("numpy-basics", "numpy-basics", "Overhead against work.", True, None, {"n": "1K,4K"}),
    Entry("torch-launch", "torch-launch", "Small operations.", False, "pip install torch", {}),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(discovery, "users_python", lambda: "python")
    monkeypatch.setattr(choices, "presets", lambda: PRESETS)
    monkeypatch.setattr(attach, "python_processes", list)
    (tmp_path / "sums.py").write_text(STUDY)


@asynccontextmanager
async def picking(size=(80, 24), **options):
    """Once the folder has been searched."""
    async with using(None, size, **options) as user:
        await user.app.workers.wait_for_complete()
        await user.app.caught_up()
        yield user


async def test_the_picker_looks_as_it_did(snapshot, tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    async with picking() as user:
        assert user.sees == snapshot


async def test_the_help_lists_the_pickers_own_keys():
    async with picking() as user:
        listed = await user.press("?")
        assert "the settings for a run" in listed
        assert "what if" not in listed


async def test_an_absolute_path_can_be_typed(tmp_path):
    (tmp_path / "q").mkdir()
    (tmp_path / "q" / "t.csv").write_text("n,time_us\n1,31\n10,40\n100,130\n1000,1030\n")
    async with picking() as user:
        assert "open it" in await user.paste(str(tmp_path / "q" / "t.csv"))
        assert "read as table" in await user.press("enter")
        assert "Try a preset" in await user.press("b")
        assert "read as table" in await user.press("escape")


async def test_a_slash_begins_a_search_for_a_name_that_starts_with_q(tmp_path):
    (tmp_path / "queue.py").write_text(STUDY)
    async with picking() as user:
        assert "sums.py" not in await user.type("/qu")
        assert "queue.py" in user.highlighted[0]


async def test_one_click_chooses_and_two_run():
    async with picking() as user:
        await user.click("numpy-basics")
        assert "numpy-basics" in user.highlighted[0]
        assert "n=1K,4K" in user.row_with("sizes  ")
        assert user.app.runs == []
        await user.click("sums.py", times=2)
        assert [run.session.spec.target for run in user.app.runs] == ["sums.py"]


@pytest.mark.parametrize("turns", (0, 1, 2, 4, 8, 16, 32))
async def test_closing_while_the_dashboard_mounts_raises_nothing(turns):
    async with using(StillFeed(reports.loading())) as user:
        user.app.switch_screen(Dashboard(StillFeed(reports.running()), None))
        for _ in range(turns):
            await asyncio.sleep(0)
    assert user.app.return_code in (None, 0)


async def test_pasted_text_cannot_reach_the_terminal_as_an_escape_sequence():
    async with picking() as user:
        assert "search  [/b]red?" in await user.paste("[/b]\x1b[31mred\x07")


async def test_typing_searches_and_an_unavailable_preset_says_what_to_install():
    async with picking() as user:
        found = await user.press("t", "o", "r", "enter")
        assert "pip install torch" in found
        assert "numpy-basics" not in found
        assert user.app.runs == []
        assert "Nothing matches" in await user.press("q")
        assert "numpy-basics" in await user.press("escape")


async def test_a_study_runs_with_edited_sizes_pauses_stops_saves_resumes_and_reruns(
    tmp_path, monkeypatch
):
    # So that the run is still going when it is stopped.
    monkeypatch.setattr(effort, "FULL", replace(effort.FULL, least_span=60, base=60))
    async with picking() as user:
        await user.press("tab", "ctrl+u")
        await user.type("n")
        assert "write AXIS=VALUES" in await user.press("enter")
        await user.paste("=8,512,32K")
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
        await user.waits_for("ns per n")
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
    async with picking() as user:
        await user.press("enter")
        assert "sums.py:10" in await user.waits_for("no_such_module")
        assert "r try again" in user.sees


async def test_a_typed_path_is_opened_and_a_bad_file_is_explained(tmp_path):
    (tmp_path / "notes.bin").write_bytes(b"\0\1\2")
    async with picking() as user:
        assert "open it" in await user.paste("notes.bin")
        await user.press("enter")
        assert user.app.feed is None
        assert user.sees.count("notes.bin") > 2


async def test_a_script_is_watched_with_its_arguments_once_they_have_been_seen(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(discovery, "users_python", lambda: sys.executable)
    (tmp_path / "train.py").write_text(SCRIPT)
    async with picking((160, 45)) as user:
        assert "It needs --name" in await user.press("enter")
        assert user.app.runs == []
        await user.paste("--name 'my run")
        assert "no closing quotation" in await user.press("enter")
        await user.press("'", "tab", "tab")
        await user.paste("train.py:step")
        assert user.row_with("$ costtui") == (
            f"$ costtui watch --step train.py:step -- {sys.executable} train.py --name 'my run'"
        )
        await user.press("enter")
        assert user.app.feed.wait(60)
        assert (tmp_path / "name.txt").read_text() == "my run"
        assert user.app.feed.report().watched[0].exit_status == 0


async def test_sizes_for_a_script_warn_that_it_will_be_run_several_times(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    async with picking() as user:
        assert "interrupted" not in await user.press("tab", "tab")
        assert "interrupted each time" in await user.type("n=1,2")
        assert "the command has no {n}" in await user.press("enter")


async def test_a_function_is_swept_once_each_parameter_has_a_value(tmp_path):
    (tmp_path / "my ops.py").write_text("def grid(n, k):\n    return [[0] * k for _ in range(n)]\n")
    async with picking() as user:
        await user.type("grid")
        assert "give a value to k" in await user.press("enter", "enter")
        assert user.app.runs == []
        assert "$ costtui run 'my ops.py:grid' --set n=16..1K --set k=4" in await user.type("4")
        await user.press("enter")
        await user.waits_for("ns per n")


async def test_a_folder_with_nothing_to_offer_says_how_to_profile_ones_own_code(tmp_path):
    (tmp_path / "sums.py").unlink()
    async with picking() as user:
        assert "costtui watch -- python train.py" in user.sees
        assert "costtui run model.py:step --set n=1K..1M" in user.sees
        assert "$ costtui run numpy-basics" in user.sees
        assert "`costtui new` writes a starter study." in await user.press("up", "enter")
        assert "any torch or JAX script." in await user.press("up", "enter")
        assert user.app.runs == []


@pytest.mark.parametrize("size", [(80, 24), (160, 45)])
async def test_all_three_starts_stay_in_sight_among_many_files(tmp_path, size):
    for number in range(40):
        (tmp_path / f"job{number:02}.py").write_text(SCRIPT)
    async with picking(size) as user:
        assert all(start in user.sees for start in (choices.WATCH, choices.SWEEP, "numpy-basics"))
        while "more…" not in user.highlighted[0]:
            last = user.highlighted[0].split()[0]
            await user.press("down")
        await user.press("enter")
        assert f"job{int(last[3:5]) + 1:02}.py" in user.highlighted[0]
        await user.paste("job39.py:st")
        assert "job39.py:step" in user.highlighted[0]


async def test_a_typed_file_that_the_search_passed_over_is_offered(tmp_path):
    (tmp_path / ".old").mkdir()
    (tmp_path / ".old" / "train.py").write_text(SCRIPT)
    async with picking() as user:
        assert "$ costtui watch -- python .old/train.py" in await user.paste(".old/train.py")
        assert "run it as a study" in user.sees
        assert "$ costtui run .old/train.py:step --set n=16..1K" in await user.type(":step")


@pytest.fixture
def slow_disk(monkeypatch):
    answers, read = threading.Event(), discovery.found_in
    monkeypatch.setattr(discovery, "found_in", lambda path: answers.wait(60) and read(path))
    monkeypatch.setattr(discovery, "SECONDS", 60)
    yield answers
    answers.set()


async def test_the_picker_works_during_the_search_and_keeps_the_users_choice(slow_disk):
    async with using(None) as user:
        assert "looking…" in user.sees
        await user.press("down", "down", "tab", "ctrl+u")
        await user.type("n=7,9")
        slow_disk.set()
        assert "$ costtui run numpy-basics --set n=7,9" in await user.waits_for("sums.py")


async def test_a_name_typed_ahead_of_the_search_is_started_when_it_is_found(slow_disk):
    async with using(None) as user:
        await user.type("sums")
        threading.Timer(0.2, slow_disk.set).start()
        await user.press("enter")
        assert [run.session.spec.target for run in user.app.runs] == ["sums.py"]


async def test_a_disk_that_hangs_ends_the_search(slow_disk, monkeypatch):
    monkeypatch.setattr(picker, "HUNG_SECONDS", -59.9)
    async with picking() as user:
        assert "partly searched" in user.sees
        assert "looking…" not in user.sees
