"""The dashboard's keys, in the real app."""

import json
import re
from dataclasses import replace

import pytest

from costtui.engine.analysis.analyser import analyse
from costtui.engine.analysis.plan import plans, typed_limits
from costtui.engine.errors import InputError
from costtui.engine.run.follow import open_feed
from costtui.engine.session.events import Progress
from costtui.tui.app.table import ReportTable, can_be_sorted, sorted_rows
from costtui.tui.document import cells, findings
from costtui.tui.document.blocks import Column, Row, make_table, number
from costtui.tui.exports import FORMATS, render
from tests.lines.planting import planted
from tests.screen import reports
from tests.screen.driving import StillFeed, showing, using
from tests.sizing import planted as sizing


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
    feed = StillFeed(replace(reports.loading(), log=(*["importing"] * 50, "imported")))
    async with using(feed) as user:
        assert "Waiting for the first samples" in user.sees and "imported" in user.sees
        feed.current = reports.running()
        assert "time against n" in await user.waits_for("fixed-cost-dominates")
        await user.press("x")
        assert feed.stopped
        feed.current = replace(feed.current, status="stopped", ended="you stopped it")
        await user.waits_for("stopped: you stopped it")


async def test_every_finding_is_reached_from_the_overview_and_leads_to_its_series():
    report = reports.crowded()
    alerts = findings.alerts(report)
    async with showing(report) as user:
        assert user.row_with("1 Overview").endswith("12 findings")
        await user.press("f")
        for alert in alerts:
            chosen = user.rows.index(user.row_with(f"▸! {alert.code}"))
            assert "→ Do more work" in "".join(user.rows[chosen : chosen + 4])
            await user.press("down")
        assert "2 of 6" in await user.press("right")
        second = alerts[-1].evidence[1]
        assert f"{second.subject}  series {second.series + 1} of 30" in await user.press("enter")
        assert "! recompiles" in (await user.press("n")).splitlines()[1]
        assert "▸! recompiles" in await user.click("12 findings")
        assert "time against n" in await user.press("f")


async def test_clicks_choose_a_series_a_tab_a_size_and_a_key():
    async with showing(reports.running()) as user:
        await user.click("sort")
        assert user.highlighted[0].startswith("▲ sort")
        await user.click("log-log")
        assert "series▴" in await user.press("o", "O", "O", "down", "down")
        assert "series 3 of 3" in await user.click("Scaling")
        await user.click("256 ")
        assert "at n=256" in await user.click("Overview")
        assert "the next view" in await user.click("help")


async def test_a_click_on_a_finding_in_the_sidebar_goes_to_its_evidence():
    throttled = replace(reports.FIXED_COST, code="throttled")
    report = replace(reports.crowded(), findings=(reports.FIXED_COST, throttled))
    async with showing(report, (160, 45)) as user:
        assert user.sees.count("Findings ─") == 1
        await user.click("! throttled")
        assert user.rows[1].startswith("! throttled")
        assert "GPU 5: power cap" in user.sees


async def test_a_finding_names_its_line_and_the_lines_group_by_function():
    rows = [("w = load()", 4e-3, 0), ("h = x @ w", 1e-4, 2e-6), ("f('[/bold]\x1b[2J')", 2e-4, 1e-6)]
    async with showing(analyse(planted(rows))) as user:
        assert "model.py:2  w = load()  4.00 ms fixed" in user.sees
        await user.press("enter")
        assert user.highlighted[0].split()[0] == "model.py:2"
        assert "█" in user.row_with(" 2     w = load()")
        assert "2.00 µs" in user.row_with(" 3     h =")
        assert "[/bold]" in user.row_with(" 4     f(")
        assert "model.py:3: " in await user.press("down")
        await user.press("g")
        assert "4.30 ms" in user.row_with("step  ")


def test_rows_sort_by_their_values_with_unknowns_and_totals_last():
    times = {"layer10": None, "layer2": 2e-3, "layer1": 30e-6}
    rows = [Row((name, cells.time(seconds))) for name, seconds in times.items()]
    total = Row(("all", cells.time(1.0)), role="total")
    table = make_table("times", "", [Column("name"), number("time")], [*rows, total])
    assert sorted_rows(table, 1, descending=False) == [2, 1, 0, 3]
    assert sorted_rows(table, 1, descending=True) == [1, 2, 0, 3]
    assert sorted_rows(table, 0, descending=False) == [2, 1, 0, 3]
    assert not can_be_sorted(replace(table, rows=(total, replace(rows[1], role="detail"))))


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


async def test_f_moves_to_the_next_table_where_the_keys_then_act():
    async with showing(reports.on_gpus()) as user:
        assert "NVIDIA" not in await user.press("5")
        await user.press("f", "f", "f")
        assert user.highlighted[0].startswith("2*")
        await user.press("j")
        assert user.highlighted[0].startswith("3 ")
        assert "util▾" in await user.press("o", "o")
        assert user.rows[user.rows.index(user.row_with("util▾")) + 1].startswith("5 ")
        assert "util▾" in await user.press("1", "5")
        assert "wall time" in await user.press("f")


async def test_a_table_is_filled_even_if_its_place_is_asked_for_before_it_is_laid_out():
    async with showing(reports.running()) as user:
        await user.press("pagedown")  # after scrolling, Textual places widgets when it is asked
        user.app.screen.select(view="Log")
        assert all(table.region is not None for table in user.app.screen.query(ReportTable))
        await user.app.caught_up()
        assert "study.py" in user.row_with("target  ")


async def test_a_table_that_is_too_wide_scrolls_sideways():
    one = reports.series("a", 1e-4, 1e-8)
    figures = {f"figure{at}": at for at in range(12)}
    points = tuple(replace(point, figures=figures) for point in one.points)
    async with showing(reports.report_of(replace(one, points=points))) as user:
        assert "figure11" not in await user.press("2")
        assert "figure11" in await user.press("shift+right", "shift+right")


async def test_a_view_gets_its_tab_with_its_data_and_always_has_one_number():
    feed = StillFeed(reports.loading())
    async with using(feed) as user:
        assert user.row_with("Log") == " 1 Overview  7 Log"
        assert user.sees == await user.press("3")
        feed.current = reports.related()
        await user.waits_for(" 1 Overview  2 Scaling  3 Breakdown  5 Device  6 Compare  7 Log")
        assert "Budget: forward at 512" in await user.press("3")
        assert "Budget: forward at 128" in await user.press("left")
        assert "Expected ratios" in await user.press("tab", "tab")
        assert "wall time" in await user.press("shift+tab")


async def test_the_choice_stays_in_sight_among_thirty_series_and_forty_sizes():
    sizes = reports.series("a", 1e-4, 1e-6, sizes=tuple(range(1, 41)))
    report = reports.report_of(*reports.crowded().series, sizes)
    async with showing(report) as user:
        for index in (29, 0, 14):
            await user.select(series=index)
            assert report.series[index].label in user.highlighted[0]
        await user.select(series=29)
        await user.press("]", "2", "left")
        assert user.highlighted[0].startswith("39 ")


async def test_the_log_follows_its_end_until_it_is_scrolled_back():
    def log(lines):
        progress = Progress(doing=f"round {lines}")
        return replace(report, log=tuple(f"line {at}." for at in range(lines)), progress=progress)

    report = reports.running()
    feed = StillFeed(log(100))
    async with using(feed) as user:
        assert "line 99." in await user.press("7")
        feed.current = log(150)
        assert "line 149." in await user.waits_for("round 150")
        await user.press("pageup", "up")
        earlier = [row[:9] for row in user.rows if row.startswith("line")]
        assert "line 149." not in user.sees
        feed.current = log(160)
        await user.waits_for("round 160")
        assert [row[:9] for row in user.rows if row.startswith("line")] == earlier
        assert "Environment" in await user.press("home")


async def test_the_help_and_the_footer_list_only_keys_that_work_here():
    async with showing(reports.tuned()) as user:
        assert user.rows[-1].endswith("? help  q quit")
        assert "y copy exports" in user.rows[-1]
        await user.press("y")
        assert "export NCCL_MIN_NCHANNELS=4\n" in user.app.clipboard
        listed = await user.press("?")
        assert "copy the best knobs" in listed
        assert "run again" in listed
        assert "stop, keeping" not in listed
    async with showing(reports.running()) as user:
        listed = await user.press("?")
        assert "stop, keeping" in listed
        assert "copy the best knobs" not in listed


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


async def test_what_if_finds_the_largest_size_within_limits():
    async with showing(sizing.on_a_gpu()) as user:
        await user.press("w")
        await user.paste("memory=512M")
        plan = plans(user.app.feed.report(), *typed_limits("memory=512M"))[0]
        assert user.app.screen_stack[-2].state.selection.what_if in plan.sizes.values()
        assert "memory" in user.sees.partition("What if")[2].splitlines()[1]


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
        await user.paste("missing/x.json")
        assert "cannot write missing/x.json" in await user.press("enter")
        await user.press("escape", "s", "enter")
        assert "No space left" not in user.sees


async def test_every_report_format_can_be_exported(tmp_path):
    async with using(StillFeed(reports.tuned())) as user:
        for place, (name, format) in enumerate(FORMATS.items()):
            await user.press("e")
            await user.paste(name)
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
    for name, fixed in (("a", 30), ("b", 70)):
        rows = "".join(f"sum,{4**k},{fixed + 4**k / 100}\n" for k in range(1, 10))
        (tmp_path / f"{name}.csv").write_text("name,n,time_us\n" + rows)
    async with using(open_feed(tmp_path / "b.csv"), size=(120, 35)) as user:
        await user.press("c")
        await user.paste("a.csv")
        assert "fixed +40.0 µs (slower)" in await user.press("enter")
        assert "○" in user.sees
        assert "○" not in await user.press("c")


async def test_a_saved_session_shows_its_command_before_running_it_again():
    async with using(StillFeed(reports.with_cliff())) as user:
        assert "r again runs study.py" in await user.press("r")
        assert "r again runs study.py" in await user.press("7", "r", "pagedown", "r")
        assert user.app.runs == []
