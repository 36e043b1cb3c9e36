"""What each view holds, and that the real app shows it whole."""

import contextlib
from dataclasses import replace

import pytest

from costtui.engine.analysis.analyser import analyse
from costtui.engine.analysis.finding import CODES
from costtui.engine.errors import InputError
from costtui.engine.run.follow import open_feed
from costtui.engine.session.events import Telemetry
from costtui.engine.session.node import GpuReading
from costtui.tui.app.node import node_line
from costtui.tui.app.table import ReportTable
from costtui.tui.document import views
from costtui.tui.document.blocks import Paragraph, Table
from costtui.tui.document.view_blocks import Heading, Listing, Picture
from tests.ab.planted import ab_report
from tests.lines.planting import planted
from tests.reports.dissected import divided
from tests.screen import reports
from tests.screen.driving import drawn, showing, state_of
from tests.sizing import planted as sizing
from tests.surfaces.planting import from_file
from tests.watch.marking import Marking, report_of


def with_lines():
    return analyse(planted([("y = f(x)", 1e-3, 1e-6)]))


def watched():
    return report_of(Marking().steps(30, data=10))


def starting():
    return replace(report_of(Marking()), log=("loading data",))


def second_run_starting():
    return report_of(Marking().steps(30, data=10), Marking(), settings={"batch": "1,2"})


def in_turns():
    return ab_report(lambda n: 1e-3 + 1e-6 * n, lambda n: 2e-3 + 1e-6 * n)


def everything():
    """It has all seven views."""
    related, gpus = reports.related(), reports.on_gpus()
    relations = {name: getattr(related, name) for name in ("budgets", "models", "ratios")}
    report = replace(sizing.on_a_gpu(), **relations, **reports.machine(8))
    series = (*report.series, *gpus.series)
    return replace(report, series=series, findings=gpus.findings, gpus_in_use=gpus.gpus_in_use)


EVERY = (*reports.EVERY, with_lines, watched, in_turns, from_file, everything, divided)
# A report, a view, and the ids of blocks that it must have, in order.
CONTENTS = [
    (reports.running, "Overview", "plot cost-bar fits about-series findings"),
    (reports.tuned, "Overview", "plot fits best"),
    (reports.trace, "Overview", "timeline devices findings"),
    (reports.loading, "Overview", "about environment"),
    (watched, "Overview", "steps"),
    (starting, "Overview", "no-steps output"),
    (lambda: replace(second_run_starting(), status="running"), "Overview", "runs no-steps plot"),
    (in_turns, "Overview", "turns terms cost-bar fits"),
    (reports.with_cliff, "Scaling", "series points what-follows regimes limits"),
    (reports.related, "Scaling", "points model"),
    (from_file, "Scaling", "heat-map surface points"),
    (watched, "Breakdown", "phases run-parts"),
    (reports.related, "Breakdown", "budget budget-terms"),
    (with_lines, "Breakdown", "series tree about-tree"),
    (divided, "Overview", "targets plot fits where"),
    (divided, "Breakdown", "series tree about-tree"),
    (reports.on_gpus, "Breakdown", "series kernels copies"),
    (reports.trace, "Breakdown", "kernels copies"),
    (sizing.on_a_gpu, "Memory", "series memory-plot memory memory-points"),
    (sizing.on_a_gpu, "Device", "roofline distance-points"),
    (reports.on_gpus, "Device", "efficiency device-points host-and-device gpus gpu-history"),
    (reports.running, "Device", "efficiency host-history no-gpu"),
    (reports.tuned, "Compare", "best knobs interactions best-by-size"),
    (reports.related, "Compare", "ratios"),
    (in_turns, "Compare", "sides verdicts terms"),
    (reports.running, "Log", "about environment output"),
]


def blocks(view, report, **selection):
    return list(views.blocks_of(view, state_of(report, **selection)))


def said(view, report):
    """Its headings and paragraphs."""
    every = blocks(view, report)
    titles = [one.title for one in every if isinstance(one, Heading)]
    return "\n".join(titles + [str(one.text) for one in every if isinstance(one, Paragraph)])


@pytest.mark.parametrize(("build", "view", "ids"), CONTENTS)
def test_a_view_has_its_blocks(build, view, ids):
    found = dict.fromkeys(block.id for block in blocks(view, build()))
    assert [id for id in found if id in ids.split()] == ids.split()


@pytest.mark.parametrize(
    ("build", "offered"),
    [
        (reports.loading, "Overview Log"),
        (reports.trace, "Overview Breakdown Log"),
        (reports.running, "Overview Scaling Device Log"),
        (reports.tuned, "Overview Scaling Device Compare Log"),
        (everything, "Overview Scaling Breakdown Memory Device Compare Log"),
    ],
)
def test_only_views_with_something_to_show_are_offered(build, offered):
    assert views.offered(state_of(build())) == offered.split()


@pytest.mark.parametrize("build", EVERY)
def test_the_tabs_do_not_depend_on_the_chosen_series_and_every_picture_can_be_drawn(build):
    report = build()
    offered = views.offered(state_of(report))
    assert (offered[0], offered[-1]) == ("Overview", "Log")
    for index in range(len(report.series)):
        assert views.offered(state_of(report, series=index)) == offered
    pictures = {b.id for view in offered for b in blocks(view, report) if isinstance(b, Picture)}
    for id in pictures:
        assert drawn(report, id).strip(), id
        assert build is reports.hostile or "?" not in drawn(report, id, ascii=True), id
        for room in (1, 0), (20, 3):
            assert len(drawn(report, id, room=room).splitlines()) < 2000, id


async def test_with_room_the_app_shows_every_cell_of_every_table():
    report, against = replace(everything(), log=("[bold]step[/bold] 1",)), reports.slower()
    texts = {
        "Breakdown": ["33%", "░░░░"],
        "Memory": ["─ capacity 1.00 GiB"],
        "Device": ["Bound by compute", "630/700 W", "GPU 7: the GPU is lost"],
        "Compare": ["no series in common"],
        "Log": ["[bold]step[/bold] 1", "node1"],
    }
    async with showing(report, (149, 120), against=against) as user:
        async for view in user.every_view():
            assert [text for text in texts.get(view, ()) if text not in user.sees] == []
            words = " ".join(user.sees.split())
            for block in blocks(view, report, against=against):
                table = block.table if isinstance(block, Listing) else block
                for row in table.rows if isinstance(table, Table) else ():
                    cells = zip(row.cells, table.columns, strict=True)
                    shown = " ".join(str(cell) for cell, column in cells if not column.drawn)
                    assert " ".join(shown.split()) in words, view


@pytest.mark.parametrize("build", [everything, reports.crowded, reports.tuned, reports.trace])
async def test_at_80_by_24_every_name_is_whole_and_no_view_is_blank(build):
    report = build()
    async with showing(report) as user:
        async for view in user.every_view():
            tabs = user.rows.index(user.row_with("1 Overview"))
            assert all(name in user.rows[tabs] for name in views.offered(state_of(report)))
            assert user.rows[tabs + 1], view
            assert "…" not in "".join(user.rows[tabs:]), view
            tables = [one for one in user.app.screen.query(ReportTable) if one.region]
            assert all(one.row_count and not one.max_scroll_x for one in tables), view
            assert user.rows[-1].endswith("q quit"), view


@pytest.mark.parametrize(
    ("build", "plot", "fit"),
    [
        (reports.on_gpus, "time against n", "4.00 ± 0.08 ns per n"),
        (watched, "step time by phase", "step 39.0"),
        (in_turns, "B ÷ A − 1", "  marginal"),
    ],
)
async def test_live_at_80_by_24_the_overview_has_the_plot_the_fit_the_gpu_and_the_warning(
    build, plot, fit
):
    live = {"status": "running", "gpus_in_use": frozenset({2}), **reports.machine(8)}
    report = replace(build(), findings=reports.on_gpus().findings, **live)
    async with showing(report) as user:
        assert plot in user.sees and fit in user.sees
        assert "93%" in user.row_with("GPU 2*")
        assert "! host-sync" in user.sees and "→ Keep values on the GPU" in user.sees


async def test_every_view_survives_a_tiny_terminal_and_recovers():
    async with showing(everything()) as user:
        before = {view: user.sees async for view in user.every_view()}
        for size in [(1, 1), (20, 5), (200, 4)]:
            await user.resize(*size)
            assert [view async for view in user.every_view()] == list(before)
        await user.resize(80, 24)
        assert {view: user.sees async for view in user.every_view()} == before


@pytest.mark.parametrize("build", [everything, reports.tuned])
async def test_ascii_mode_draws_only_ascii_and_loses_no_sign(build):
    async with showing(build(), (150, 70), ascii=True) as user:
        async for view in user.every_view():
            assert user.sees.isascii(), view
            assert "?" not in "".join(user.rows[:-1]), view


async def test_names_stay_text():
    async with showing(reports.hostile(), (160, 45)) as user:
        async for view in user.every_view():
            assert all(char.isprintable() for row in user.rows for char in row), view
            assert "[/bold]list[int]" in user.sees
        for key in "wsec":
            assert all(map(str.isprintable, (await user.press(key)).splitlines())), key
            await user.press("escape")


def test_the_worst_finding_leads_and_like_ones_are_merged():
    report = reports.crowded()
    text = drawn(replace(report, findings=report.findings[::-1]), "findings")
    assert text.startswith("▸! " + report.findings[0].code)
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
    ("build", "view", "block"),
    [
        (reports.running, "Overview", None),
        (reports.on_gpus, "Device", "efficiency"),
        (reports.related, "Breakdown", "budget"),
        (reports.tuned, "Compare", "interactions"),
        (reports.trace, "Overview", "timeline"),
        (reports.hostile, "Scaling", "points"),
    ],
)
def test_a_finding_has_its_evidence(build, view, block):
    assert views.evidence_of(state_of(build())) == (view, block)


def test_evidence_is_listed_only_for_real_finding_codes():
    assert set(views.EVIDENCE) <= set(CODES)


async def test_bars_show_a_negative_remainder_and_the_direction_of_a_knob():
    budget = reports.related().budgets[-1]
    parts = tuple(replace(part, share=0.5) for part in budget.parts)
    over = replace(budget, parts=parts, remainder=reports.about(-0.02), remainder_share=-0.5)
    async with showing(replace(reports.tuned(), budgets=(over,))) as user:
        await user.press("3")
        assert "-50%" in user.row_with("remainder") and user.row_with("remainder").endswith("−−−")
        assert "export NCCL_MIN_NCHANNELS=4" in await user.press("6")
        assert "█│" in user.sees and "│██████" in user.sees


def test_the_device_view_names_the_studys_gpu_and_says_when_it_has_no_readings():
    report = reports.on_gpus()
    assert "GPU 2: NVIDIA H100 80GB HBM3, * runs this study as cuda:0" in said("Device", report)
    assert "no readings" in said("Device", replace(report, telemetry=()))
    assert "Host: Some CPU" in said("Device", replace(reports.running(), telemetry=()))


def test_a_power_cap_is_shown_but_not_as_a_warning():
    capped = Telemetry(at=0, gpus=(GpuReading(index=2, utilisation=1.0, power_capped=True),))
    report = replace(reports.on_gpus(), telemetry=(capped,))
    assert node_line(state_of(report), 80)[0].plain.count("capped") == 1
    (note,) = (one for one in blocks("Device", report) if one.id == "gpu-trouble")
    assert (note.role, note.tone) == ("note", "plain") and "at its power cap" in note.text


def test_every_kind_of_shared_file_has_an_overview_with_a_picture(shared_data):
    folders = [shared_data / "traces", *(shared_data / "measurements").iterdir()]
    paths = [path for folder in folders for path in folder.glob("[a-z]*.*")]
    opened = 0
    for path in (path for path in paths if path.stat().st_size < 150_000):
        with contextlib.suppress(InputError):  # a few need options
            report, opened = open_feed(path).report(), opened + 1
            views.prepare(state_of(report))
            first = blocks("Overview", report)[0]
            if first.id != "operators":  # a trace from a CPU has only its table
                assert report.trace_problem or len(drawn(report, first.id).splitlines()) > 1, path
    assert opened >= 15
