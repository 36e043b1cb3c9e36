"""Each view, in the real app. Tables are checked against what `tui.document` gives."""

import contextlib
from dataclasses import replace

import pytest

from costtui.engine.analysis.analyser import analyse
from costtui.engine.analysis.finding import CODES
from costtui.engine.errors import InputError
from costtui.engine.run.follow import open_feed
from costtui.engine.session.events import Progress, Telemetry
from costtui.engine.session.node import GpuReading
from costtui.tui import document as tables
from costtui.tui.app.tabs import current_view
from costtui.tui.app.views import VIEWS
from tests.ab.planted import ab_report
from tests.lines.planting import planted
from tests.screen import reports
from tests.screen.driving import StillFeed, picture, showing, using
from tests.sizing import planted as sizing
from tests.surfaces.planting import from_file
from tests.watch.marking import Marking, report_of

# A report, the tables that the view must hold whole, and other text.
CONTENTS = {
    "Plot": (reports.running, lambda r: [tables.fits(r)], ["time against n"]),
    "Points": (reports.running, lambda r: [tables.points(r, 0)], ["series 1 of 3"]),
    "Findings": (reports.running, lambda r: [], ["▸! fixed-cost-dominates", "   → Do more work"]),
    "Answers": (reports.with_cliff, lambda r: [tables.answers(r), tables.regimes(r)], ["unseen"]),
    "Device": (
        reports.on_gpus,
        lambda r: [tables.efficiency(r), tables.device_points(r, 0), *tables.traced(r, 0)],
        ["Host and device"],
    ),
    "Node": (reports.on_gpus, lambda r: [], ["2*", "630/700 W", "GPU 7: the GPU is lost", "node1"]),
    "Log": (reports.running, lambda r: [], ["[bold]step[/bold] 1 of list[int]"]),
    "Info": (reports.trace, lambda r: [tables.environment(r)], ["read as torch trace"]),
    "Knobs": (
        reports.tuned,
        lambda r: [tables.effects(r.tunings[-1]), *tables.residual_grids(r)],
        ["export NCCL_MIN_NCHANNELS=4", "│██████"],
    ),
    "Lines": (
        lambda: analyse(planted([("y = f(x)", 1e-3, 1e-6)])),
        lambda r: [],
        ["y = f(x)", "per n"],
    ),
    "Steps": (lambda: report_of(Marking().steps(30, data=10)), lambda r: [], ["backward 12.0 ms"]),
    "Budget": (reports.related, tables.budget_terms, ["Budget: forward at 512", "33%", "░░░░"]),
    "Models": (reports.related, lambda r: [*tables.models(r), tables.ratios(r)], ["decode = 9.2"]),
    "Timeline": (reports.trace, lambda r: [tables.devices(r)], ["busy 20%", "100% ┤▒▒", "10.0 ms"]),
    "Surface": (from_file, lambda r: [], ["time = "]),
    "Memory": (sizing.on_a_gpu, lambda r: [tables.memory_points(r, 0)], ["─ capacity 1.00 GiB"]),
    "Roofline": (sizing.on_a_gpu, lambda r: [tables.distance_points(r, 0)], ["Bound by compute"]),
    "Turns": (
        lambda: ab_report(lambda n: 1e-3 + 1e-6 * n, lambda n: 2e-3 + 1e-6 * n),
        lambda r: [],
        ["B ÷ A − 1"],
    ),
    "Compare": (reports.running, lambda r: [], ["add mode=eager: fixed -600 µs (faster)"]),
}


@pytest.mark.parametrize("name", [view.NAME for view in VIEWS])
async def test_with_room_a_view_shows_every_cell_of_its_tables(name):
    build, tables_of, texts = CONTENTS[name]
    report, against = build(), None if name == "Turns" else reports.slower()
    text = await picture(report, (300, 70), against=against, view=name)
    assert [one for one in texts if one not in text] == []
    words = " ".join(text.split())
    for table in tables_of(report):
        for row in (
            [column.title for column in table.columns],
            *([*map(str, r.cells)] for r in table.rows),
        ):
            assert " ".join(" ".join(row).split()) in words


@pytest.mark.parametrize(
    "build", [sizing.on_a_gpu, *(one for one in reports.EVERY if one is not reports.hostile)]
)
async def test_at_80_by_24_nothing_is_cut_and_no_view_is_blank(build):
    async with showing(build()) as user:
        async for view in user.every_view():
            tabs = user.rows.index(user.row_with(" Info" if " Info" in user.sees else "8Inf"))
            assert user.rows[tabs + 1] or user.rows[tabs + 2] or "yet" in user.sees, view
            assert "…" not in "".join(user.rows[tabs:]).replace("node…", ""), view
            assert not any(table.max_scroll_x for table in user.app.screen.query("ReportTable"))
            assert user.rows[-1].endswith("q quit"), view


@pytest.mark.parametrize("build", [reports.on_gpus, reports.tuned, reports.related, reports.trace])
async def test_every_view_survives_a_tiny_terminal_and_recovers(build):
    async with showing(build()) as user:
        async for view in user.every_view():
            if view in ("Findings", "Log", "Info", "Node") and build is not reports.on_gpus:
                continue  # they are laid out alike for every report
            before = user.sees
            for size in [(1, 1), (20, 5), (200, 4), (80, 24)]:
                await user.resize(*size)
            assert user.sees == before, view


@pytest.mark.parametrize("build", reports.EVERY)
async def test_ascii_mode_draws_only_ascii_and_loses_no_sign(build):
    async with showing(build(), (160, 45), ascii=True) as user:
        async for view in user.every_view():
            assert user.sees.isascii(), view
            assert build is reports.hostile or "?" not in "".join(user.rows[:-1]), view


async def test_names_stay_text():
    async with showing(reports.hostile(), (200, 60)) as user:
        async for view in user.every_view():
            assert all(char.isprintable() for row in user.rows for char in row), view
            assert "[/bold]list[int]" in user.sees
        for key in "wsec":
            assert all(map(str.isprintable, (await user.press(key)).splitlines())), key
            await user.press("escape")


async def test_the_worst_finding_leads_and_like_ones_are_merged():
    report = reports.crowded()
    text = await picture(replace(report, findings=report.findings[::-1]), view="Findings")
    assert text.splitlines()[1].startswith("! " + report.findings[0].code)
    assert text.count("! noisy") == 1


async def test_the_verdict_and_the_plot_open_on_the_worst_series_and_not_the_first():
    mild, worst = reports.series("mild", 1e-4, 3e-9), reports.series("worst", 1e-3, 1e-9)
    findings = tuple(
        replace(reports.FIXED_COST, case=one.case, series=at)
        for at, one in enumerate((mild, worst))
    )
    async with showing(reports.report_of(mild, worst, findings=findings)) as user:
        assert user.rows[1].startswith("! fixed-cost-dominates  worst (and 1 more)")
        assert user.highlighted[0].startswith("■ worst")


@pytest.mark.parametrize(
    ("build", "view"),
    [
        (reports.running, "Plot"),
        (reports.on_gpus, "Device"),
        (reports.related, "Budget"),
        (reports.tuned, "Knobs"),
        (reports.trace, "Timeline"),
        (reports.hostile, "Points"),
    ],
)
async def test_a_finding_jumps_to_its_evidence(build, view):
    report = build()
    async with showing(report) as user:
        await user.select(view="Findings")
        await user.press("enter")
        state = user.app.screen.state
        assert (current_view(state).NAME, state.selection.size) == (view, report.findings[0].size)


def test_views_name_only_real_finding_codes():
    assert {code for view in VIEWS for code in view.EVIDENCE_FOR} <= set(CODES)


async def test_the_chosen_series_is_in_sight_among_thirty():
    report = reports.crowded()
    async with showing(report) as user:
        for index in (29, 14, 0):
            await user.select(series=index)
            assert report.series[index].label in user.highlighted[0]


async def test_the_chosen_size_is_in_sight_among_forty():
    report = reports.report_of(reports.series("a", 1e-4, 1e-6, sizes=tuple(range(1, 41))))
    async with showing(report) as user:
        await user.press("2", "left")
        assert user.highlighted[0].startswith("39 ")


async def test_cases_without_a_size_are_bars_in_proportion():
    rows = (await picture(reports.sizeless())).splitlines()
    short, long = (
        next(r for r in rows if name in r and "█" in r) for name in ("attention", "logits")
    )
    assert short.count("█") == long.count("█") // 3


async def test_a_negative_remainder_is_drawn_with_its_sign():
    report = reports.related()
    budget = report.budgets[-1]
    parts = tuple(replace(part, share=0.5) for part in budget.parts)
    over = replace(budget, parts=parts, remainder=reports.about(-0.02), remainder_share=-0.5)
    rows = (await picture(replace(report, budgets=(over,)), view="Budget")).splitlines()
    row = next(row for row in rows if row.startswith("remainder"))
    assert "-50%" in row
    assert row.endswith("−−−")


@pytest.mark.parametrize(
    ("report", "text"),
    [
        (reports.loading(), "Looking at the node"),
        (replace(reports.loading(), status="stopped"), "ended before it read the node"),
        (replace(reports.running(), telemetry=()), "Some CPU, 64 cores"),
        (replace(reports.on_gpus(), telemetry=()), "NVIDIA H100"),
    ],
)
async def test_the_node_view_says_what_it_knows_without_readings(report, text):
    assert text in await picture(report, view="Node")


async def test_a_power_cap_is_shown_but_not_as_a_warning():
    report = reports.on_gpus()
    capped = Telemetry(at=0, gpus=(GpuReading(index=2, utilisation=1.0, power_capped=True),))
    async with showing(replace(report, telemetry=(capped,))) as user:
        assert user.row_with("GPU 2*").count("capped") == 1
        await user.press("6")
        row = user.rows.index(user.row_with("GPU 2: at its power cap"))
        assert {style.color for _, style in user.app.cells.rows[row][:40]} == {None}


async def test_the_arrows_choose_a_gpu():
    async with showing(reports.on_gpus()) as user:
        assert "GPU 2: NVIDIA H100 80GB HBM3, * runs this study as cuda:0" in await user.press("6")
        assert "GPU 3: NVIDIA" in await user.press("j")


async def test_every_kind_of_shared_file_is_drawn_in_every_view(shared_data):
    folders = [shared_data / "traces", *(shared_data / "measurements").iterdir()]
    paths = [path for folder in folders for path in folder.glob("[a-z]*.*")]
    opened, drawn = 0, set()
    for path in (path for path in paths if path.stat().st_size < 150_000):
        with contextlib.suppress(InputError):  # a few need options
            feed, opened = open_feed(path), opened + 1
            report = feed.report()
            kind = path.parent, path.suffix, len(report.series), len(report.findings)
            if kind in drawn:
                continue
            drawn.add(kind)
            async with using(feed) as user:
                async for view in user.every_view():
                    assert sum(map(bool, user.rows)) > 4, (path, view)
    assert opened >= 15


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
        earlier = [row for row in user.rows if row.startswith("line")]
        assert "line 149." not in user.sees
        feed.current = log(160)
        await user.waits_for("round 160")
        assert [row[:9] for row in user.rows if row.startswith("line")] == [r[:9] for r in earlier]
