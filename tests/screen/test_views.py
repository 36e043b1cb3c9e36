"""Each view as text. `pytest tests/screen --snapshot-update` accepts a deliberate change."""

import contextlib
from dataclasses import replace

import pytest

from costtui.engine.analysis.finding import CODES
from costtui.engine.errors import InputError
from costtui.engine.run.follow import open_feed
from costtui.tui.app import views
from costtui.tui.app.views.scene import Focus, Scene
from tests.screen import reports
from tests.screen.drawing import drawn, picture, text_of

SNAPSHOTS = {
    "plot-live": (reports.running, {}),
    "plot-per-unit": (reports.running, {"mode": "per-unit"}),
    "plot-throughput": (reports.with_cliff, {"mode": "throughput"}),
    "plot-residuals": (reports.with_cliff, {"mode": "residuals"}),
    "plot-linear": (reports.running, {"log": False, "series": 2}),
    "plot-regimes": (reports.with_cliff, {}),
    "plot-host-and-device": (reports.on_gpus, {}),
    "plot-ascii": (reports.running, {"ascii": True}),
    "plot-no-sizes": (reports.sizeless, {}),
    "plot-wide": (reports.crowded, {"width": 160, "height": 45}),
    "points": (reports.running, {"view": "Points"}),
    "findings": (reports.crowded, {"view": "Findings", "code": "noisy", "evidence": 2}),
    "answers": (reports.with_cliff, {"view": "Answers"}),
    "device": (reports.on_gpus, {"view": "Device", "height": 35, "width": 120}),
    "node-gpus": (reports.on_gpus, {"view": "Node"}),
    "node-no-gpu": (reports.running, {"view": "Node"}),
    "budget": (reports.related, {"view": "Budget"}),
    "models": (reports.related, {"view": "Models"}),
    "knobs": (reports.tuned, {"view": "Knobs", "height": 35, "width": 120}),
    "timeline": (reports.trace, {"view": "Timeline"}),
    "log": (reports.running, {"view": "Log"}),
    "info": (reports.trace, {"view": "Info"}),
    "compare": (reports.running, {"view": "Compare", "against": reports.slower()}),
    "compare-overlay": (reports.running, {"against": reports.slower()}),
    "loading": (reports.loading, {}),
}


@pytest.mark.parametrize("name", SNAPSHOTS)
def test_the_view_looks_as_it_did(name, snapshot):
    build, focus = SNAPSHOTS[name]
    assert picture(build(), **focus) == snapshot


def test_every_view_has_a_snapshot():
    covered = {focus.get("view", "Plot") for _, focus in SNAPSHOTS.values()}
    assert covered == {view.name for view in views.VIEWS}


def every_view(report):
    return [view.name for view in views.tabs(Scene(report))]


@pytest.mark.parametrize("size", [(80, 24), (120, 35), (200, 60)])
@pytest.mark.parametrize("build", [one for one in reports.EVERY if one is not reports.hostile])
def test_nothing_is_cut_at_the_usual_sizes(build, size):
    report = build()
    for view in every_view(report):
        lines = drawn(report, *size, view=view)
        assert len(lines) == size[1]
        assert max(line.cell_length for line in lines) <= size[0], view
        below_verdict = text_of(lines[5:])
        assert "…" not in below_verdict, view


@pytest.mark.parametrize("build", reports.EVERY)
def test_a_tiny_terminal_still_gets_a_picture(build):
    report = build()
    for view in every_view(report):
        for size in [(1, 1), (20, 5), (40, 12), (200, 4), (12, 50)]:
            assert drawn(report, *size, view=view)[0].text.strip()


@pytest.mark.parametrize("build", reports.EVERY)
def test_ascii_mode_draws_only_ascii_and_still_fits(build):
    report = build()
    for view in every_view(report):
        lines = drawn(report, view=view, ascii=True)
        assert text_of(lines).isascii(), view
        if build is not reports.hostile:
            assert "?" not in text_of(lines), view
            assert max(line.cell_length for line in lines) <= 80, view


def test_names_stay_text():
    report = reports.hostile()
    for view in every_view(report):
        text = picture(report, 200, 60, view=view)
        assert all(char.isprintable() or char == "\n" for char in text), view
        assert "[/bold]list[int]" in text


def test_the_worst_finding_leads_and_like_ones_are_merged():
    report = reports.crowded()
    lines = picture(replace(report, findings=report.findings[::-1]), view="Findings").splitlines()
    assert lines[1].startswith("! recompiles")
    assert sum("! noisy" in line for line in lines) == 1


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
def test_a_finding_jumps_to_its_evidence(build, view):
    report = build()
    focus = views.to_evidence(Scene(report, Focus(view="Findings")))
    assert (focus.view, focus.size) == (view, report.findings[0].size)


def test_views_name_only_real_finding_codes():
    assert {code for view in views.VIEWS for code in view.evidence_for} <= set(CODES)


def test_the_chosen_series_is_in_sight_among_thirty():
    for index in (0, 14, 29):
        label = reports.crowded().series[index].label
        rows = picture(reports.crowded(), series=index).splitlines()
        assert any(row.startswith("▸") and label in row for row in rows)


def test_a_negative_remainder_is_drawn_with_its_sign():
    report = reports.related()
    budget = report.budgets[-1]
    parts = tuple(replace(part, share=0.5) for part in budget.parts)
    over = replace(budget, parts=parts, remainder=reports.about(-0.02), remainder_share=-0.5)
    rows = picture(replace(report, budgets=(over,)), view="Budget").splitlines()
    row = next(row for row in rows if row.startswith("remainder"))
    assert "-50%" in row
    assert row.endswith("−−−")


def test_every_shared_file_is_drawn_in_every_view(shared_data):
    folders = [shared_data / "traces", *(shared_data / "measurements").iterdir()]
    paths = [path for folder in folders for path in folder.glob("[a-z]*.*")]
    opened = 0
    for path in (path for path in paths if path.stat().st_size < 150_000):
        with contextlib.suppress(InputError):  # a few need options
            report = open_feed(path).report()
            opened += 1
            for view in every_view(report):
                assert max(line.cell_length for line in drawn(report, view=view)) <= 80, path
    assert opened >= 15


def test_the_log_shows_its_end_and_scrolls_back():
    report = replace(reports.running(), log=tuple(f"line {at}." for at in range(100)))
    assert "line 99." in picture(report, view="Log")
    earlier = picture(report, view="Log", scroll=50)
    assert "line 49." in earlier
    assert "line 50." not in earlier
