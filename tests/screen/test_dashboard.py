"""The dashboard's keys, in the real app."""

import json
from dataclasses import replace

import pytest

from costtui.tui.reports import FORMATS
from tests.screen import reports
from tests.screen.driving import StillFeed, using


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def test_keys_change_the_plot_and_the_view():
    async with using(StillFeed(reports.running())) as user:
        assert "▸● add mode=eager" in user.sees
        assert "▸■ add mode=jit" in await user.press("down")
        assert "at n=16K" in await user.press("left")
        assert "time per n against n, log-log" in await user.press("m")
        assert "n per second against n, linear" in await user.press("m", "l")
        assert "measured ÷ fit" in await user.press("m")
        assert "p99" in await user.press("tab")
        assert "loading weights" in await user.press("7")
        assert "95% intervals" in await user.press("question_mark")
        assert "loading weights" in await user.press("escape")


async def test_a_new_report_reaches_the_screen_and_x_stops_the_run():
    feed = StillFeed(reports.loading())
    async with using(feed) as user:
        assert "Waiting for the first samples" in user.sees
        feed.current = reports.running()
        await user.waits_for("fixed-cost-dominates")
        await user.press("x")
        assert feed.stopped
        feed.current = replace(feed.current, status="stopped", ended="you stopped it")
        await user.waits_for("stopped: you stopped it")


async def test_choosing_a_finding_jumps_to_its_series():
    async with using(StillFeed(reports.crowded())) as user:
        await user.press("3", "pagedown", "down", "right")
        assert "● layer4 dtype=int8" not in user.sees
        assert "layer5 dtype=f32  series 16 of 30" in await user.press("enter")
        assert "! recompiles" in (await user.press("n")).splitlines()[1]


async def test_a_click_chooses_a_tab_or_a_series():
    async with using(StillFeed(reports.running())) as user:
        rows = user.sees.splitlines()
        await user.pilot.click(offset=(5, next(y for y, row in enumerate(rows) if "▲ sort" in row)))
        assert "▸▲ sort" in user.sees
        y = next(y for y, row in enumerate(rows) if "Points" in row)
        await user.pilot.click(offset=(rows[y].index("Points"), y))
        assert "series 3 of 3" in user.sees


async def test_what_if_answers_as_you_type_and_marks_extrapolation():
    async with using(StillFeed(reports.running())) as user:
        await user.press("w")
        assert "extrapolated" not in await user.type("1K")
        await user.press("ctrl+u")
        assert "extrapolated" in await user.type("1M")
        assert "is not a size" in await user.press("q")
        assert "What if" not in await user.press("escape")


async def test_saving_asks_before_it_replaces_a_file(tmp_path):
    (tmp_path / "demo.json").write_text("precious")
    async with using(StillFeed(reports.running())) as user:
        assert "exists: Enter again replaces it" in await user.press("s", "enter")
        assert (tmp_path / "demo.json").read_text() == "precious"
        assert "Saved to demo.json" in await user.press("enter")
        assert (tmp_path / "demo.json").read_text() == "session"


async def test_a_full_disk_is_shown_until_the_session_is_saved_elsewhere():
    feed = StillFeed(reports.running())
    feed.save_error = "cannot write /full/x.json: No space left on device"
    async with using(feed) as user:
        assert "No space left on device. The samples are in" in user.sees
        await user.press("s")
        await user.type("missing/x.json")
        assert "cannot write missing/x.json" in await user.press("enter")
        await user.press("escape", "s", "enter")
        assert "No space left" not in user.sees


async def test_every_report_format_can_be_exported(tmp_path):
    async with using(StillFeed(reports.tuned())) as user:
        for place, (name, format) in enumerate(FORMATS.items()):
            await user.press("e")
            await user.type(name)
            steps = place - list(FORMATS).index("html")
            keys = ["down" if steps > 0 else "up"] * abs(steps) or ["up", "down"]
            assert f"Wrote {name} to" in await user.press(*keys, "enter")
            assert (tmp_path / (name + format.suffix)).stat().st_size
    assert json.loads((tmp_path / "json.json").read_text())["status"] == "complete"


async def test_c_overlays_another_file_and_ends_the_comparison(tmp_path):
    from costtui.engine.run.follow import open_feed

    for name, fixed in (("a", 30), ("b", 70)):
        rows = "".join(f"sum,{4**k},{fixed + 4**k / 100}\n" for k in range(1, 10))
        (tmp_path / f"{name}.csv").write_text("name,n,time_us\n" + rows)
    async with using(open_feed(tmp_path / "b.csv"), size=(120, 35)) as user:
        await user.press("c")
        await user.type("a.csv")
        assert "fixed +40.0 µs (slower)" in await user.press("enter")
        assert "○" in user.sees
        assert "○" not in await user.press("c")


async def test_y_copies_the_best_configuration():
    async with using(StillFeed(reports.tuned())) as user:
        await user.press("y")
        assert "export NCCL_MIN_NCHANNELS=4\n" in user.app.clipboard


async def test_a_saved_session_shows_its_command_before_running_it_again():
    async with using(StillFeed(reports.with_cliff())) as user:
        assert "r again runs study.py" in await user.press("r")
        assert user.app.runs == []


async def test_each_theme_paints_its_own_background():
    async with using(StillFeed(reports.running())) as user:
        backgrounds = []
        for _ in range(3):
            backgrounds.append(user.app.screen.get_style_at(70, 4).bgcolor)
            await user.press("t")
            await user.pilot.pause()
    assert backgrounds[0].is_default
    assert [sum(colour.triplet) > 384 for colour in backgrounds[1:]] == [False, True]
