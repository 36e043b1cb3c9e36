"""The dashboard's keys, in the real app."""

import json
import re
from dataclasses import replace

import pytest
from textual.widgets import Input

from costtui.engine.errors import InputError
from costtui.engine.session.events import Progress
from costtui.tui import document as tables
from costtui.tui.app import tabs
from costtui.tui.app.views.base import View
from costtui.tui.exports import FORMATS, render
from tests.screen import reports
from tests.screen.driving import StillFeed, showing, using


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def test_keys_change_the_plot_and_the_view():
    async with using(StillFeed(reports.running())) as user:
        assert user.highlighted[0].startswith("● add mode=eager")
        await user.press("down")
        assert user.highlighted[0].startswith("■ add mode=jit")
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
        assert "2 of 6" in await user.press("3", "pagedown", "down", "right")
        second = tables.alerts(reports.crowded())[-1].evidence[1]
        assert f"{second.subject}  series {second.series + 1} of 30" in await user.press("enter")
        assert "! recompiles" in (await user.press("n")).splitlines()[1]


async def test_clicks_choose_a_series_a_tab_a_size_a_finding_and_a_key():
    async with showing(reports.running()) as user:
        await user.click("sort")
        assert user.highlighted[0].startswith("▲ sort")
        assert "series 3 of 3" in await user.click("Points")
        await user.click("256 ")
        assert "at n=256" in await user.click("Plot")
        await user.click("Findings")
        assert "µs at n=64K" in await user.click("fixed-cost-dominates")
        assert "the next view" in await user.click("help")


async def test_a_click_on_a_finding_in_the_sidebar_goes_to_its_evidence():
    async with showing(reports.crowded(), (160, 45)) as user:
        await user.click("throttled  layer")
        assert user.rows[1].startswith("! throttled")
        assert "GPU 5: power cap" in user.sees


def listed(user):
    return [found[1] for row in user.rows if (found := re.match(r". (layer\S+ \S+) .*±", row))]


async def test_tables_sort_by_key_and_by_click_and_the_arrows_follow_the_order():
    report = reports.crowded()
    labels = [one.label for one in report.series]  # in order of fixed cost, from µs to ms
    async with showing(report, (120, 60)) as user:
        assert "fixed▾" in await user.press("o", "o")
        assert listed(user)[:5] == labels[:-6:-1]
        await user.press("down")
        assert labels[-2] in user.highlighted[0]
        assert "fixed▴" in await user.click("fixed▾")
        assert listed(user)[:5] == labels[:5]
        assert "fixed▾" in await user.press("O")


async def test_a_table_keeps_its_order_and_its_scroll_position_as_reports_arrive():
    report = replace(reports.crowded(), status="running")
    feed = StillFeed(report)
    async with using(feed) as user:
        await user.press("o")
        top = listed(user)
        await user.wheel("± 0.0", 5)
        scrolled = listed(user)
        assert scrolled != top
        last = reports.series("layer9", 1.0, 1e-9, dtype="int8")
        progress = Progress(doing="round 99")
        feed.current = replace(report, series=(*report.series[:-1], last), progress=progress)
        assert "series▴" in await user.waits_for("round 99")
        assert listed(user) == scrolled


async def test_f_moves_to_the_next_table_so_that_it_can_be_sorted():
    async with showing(reports.on_gpus(), (120, 45)) as user:
        assert "count▾" in await user.press("2", "f", "o", "o")
        assert user.sees.index("elementwise") < user.sees.index("sm90_gemm")


async def test_a_table_that_is_too_wide_scrolls_sideways():
    one = reports.series("a", 1e-4, 1e-8)
    figures = {f"figure{at}": at for at in range(12)}
    points = tuple(replace(point, figures=figures) for point in one.points)
    async with showing(reports.report_of(replace(one, points=points))) as user:
        assert "figure11" not in await user.press("2")
        assert "figure11" in await user.press("shift+right", "shift+right")


async def test_tabs_keep_their_numbers_as_data_arrives():
    def numbers():
        return dict(re.findall(r"(\d) ?([A-Z][a-z]{2})", user.row_with("Log")))

    feed = StillFeed(reports.loading())
    async with using(feed) as user:
        first = numbers()
        assert (first["1"], first["7"]) == ("Plo", "Log")
        feed.current = replace(reports.related(), status="running")
        await user.waits_for("Budget")
        second = numbers()
        feed.current = replace(
            reports.tuned(), budgets=feed.current.budgets, models=feed.current.models
        )
        await user.waits_for("Knobs")
        assert first.items() < second.items() <= numbers().items()


async def test_every_tab_can_be_seen_and_reached_at_80_columns():
    related = reports.related()
    report = replace(reports.tuned(), budgets=related.budgets, models=related.models)
    async with showing(report, against=reports.slower()) as user:
        for name in ("Budget", "Models", "Compare", "Plot"):
            await user.press("tab")
            assert re.search(rf"{name}\b", user.row_with("7Log"))
            assert len(user.row_with("7Log").split()) == 12
        assert "Compare" in await user.press("shift+tab")


async def test_the_help_and_the_footer_list_only_keys_that_work_here():
    async with showing(reports.tuned()) as user:
        assert user.rows[-1].endswith("? help  q quit")
        assert "y copy exports" in user.rows[-1]
        listed = await user.press("?")
        assert "copy the best knobs" in listed
        assert "run again" in listed
        assert "stop, keeping" not in listed
    async with showing(reports.running()) as user:
        listed = await user.press("?")
        assert "stop, keeping" in listed
        assert "copy the best knobs" not in listed


async def test_a_view_made_of_stock_widgets_gets_their_keys(monkeypatch):
    class Notes(View):
        NAME = "Notes"

        def compose(self):
            yield Input(compact=True)

        def update(self, state):
            self.query_one(Input).placeholder = f"about {state.series.label}"

    monkeypatch.setattr(tabs, "VIEWS", (*tabs.VIEWS, Notes))
    async with showing(reports.running()) as user:
        assert "about add mode=eager" in await user.press("9")
        assert "q/1 x" in await user.type("q/1 x")


async def test_what_if_answers_as_you_type_and_marks_extrapolation():
    async with using(StillFeed(reports.running())) as user:
        await user.press("w")
        assert "extrapolated" not in await user.type("1K")
        await user.press("ctrl+u")
        assert "extrapolated" in await user.type("1M")
        assert "at n=1M, extrapolated" in user.row_with("fixed 300 ")
        assert "?" in user.sees.partition("What if")[0]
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
            said = " ".join((await user.press(*keys, "enter")).split())
            try:
                wanted = render(user.app.feed.report(), name, user.app.feed.session)
            except InputError as error:  # a format may need more than this session has
                assert str(error) in said
                await user.press("escape")
            else:
                assert f"Wrote {name} to" in said
                assert (tmp_path / (name + format.suffix)).read_bytes() == wanted.encode()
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
        assert "r again runs study.py" in await user.press("7", "r", "pagedown", "r")
        assert user.app.runs == []
