import json

from msgspec.structs import replace

from costtui.engine.analysis.analyser import analyse
from costtui.tui.exports.html import html_report
from costtui.tui.exports.json import report_data
from costtui.tui.exports.text import text_report
from tests.run.harness import cli
from tests.screen.driving import showing
from tests.surfaces.planting import BATCH, SEQ, cliff, declare, ended, from_file, run, sweep

FORMULA = "time = 300 µs + 200 ns × batch × seq + 150 ps × batch × seq²"


def three(batch, seq, width):
    return 1e-3 + 1e-8 * batch * seq * width


def test_the_json_has_the_terms_and_the_checks():
    (surface,) = report_data(run())["surfaces"]
    assert (surface["axes"], surface["measured"], surface["points"]) == (["batch", "seq"], 18, 36)
    powers = [term["powers"] for term in surface["terms"]]
    assert powers == [{}, {"batch": 1, "seq": 1}, {"batch": 1, "seq": 2}]
    assert surface["terms"][1]["coefficient"]["low"] < 200e-9
    assert surface["terms"][1]["coefficient"]["high"] > 200e-9
    assert surface["holds"] and all(check["passed"] for check in surface["checks"])


def test_a_report_prints_a_formula_only_if_it_holds():
    assert FORMULA in text_report(from_file(), 120)
    failed = text_report(from_file(cliff), 120)
    assert "No formula holds" in failed and "× batch" not in failed


def test_the_html_heat_map_marks_predictions_and_keeps_names_as_text():
    session = declare({"<b>": BATCH, "<i>": SEQ})
    sweep(session, lambda **sizes: 1e-3 + 1e-6 * sizes["<b>"] * sizes["<i>"])
    page = html_report(ended(session))
    assert page.count('">~') == 18 and "&lt;i&gt;=64" in page
    assert "<i>" not in page and "<b>=" not in page


async def test_the_heat_map_answers_for_the_chosen_cell():
    async with showing(from_file()) as user:
        assert FORMULA in await user.select(view="Scaling", series=0)
        assert "batch=8 seq=256: 788 µs" in await user.press("left", "left", "down", "down")
        assert "[788 µs]" in user.row_with("seq=256  ")
        assert "formula against measured" in await user.press("m")


async def test_the_rows_of_three_axes_lead_from_one_map_to_the_next_and_every_view_opens():
    report = run(three, axes={"batch": BATCH, "seq": SEQ[:4], "width": SEQ[:4]}, quick=True)
    assert "see Surface" not in text_report(report)
    async with showing(report) as user:
        assert "at seq=64" in await user.select(view="Scaling", series=0)
        assert "at seq=128" in await user.press(*["down"] * 4)
        await user.select(series=next(i for i, one in enumerate(report.series) if not one.points))
        assert "Scaling" in [name async for name in user.every_view()]


async def test_a_map_larger_than_the_screen_follows_the_chosen_cell():
    report = from_file(axes={"batch": range(1, 31), "seq": range(100, 2600, 100)})
    async with showing(report) as user:
        await user.select(view="Scaling", series=20, size=15)
        assert "[" in user.row_with("seq=2100 ") and "◂" in user.row_with("▸")


async def test_a_run_that_has_just_begun_shows_its_empty_grid():
    session = declare()
    async with showing(analyse(session)) as user:
        assert "not measured" in await user.select(view="Scaling")
    bare = tuple(replace(one, points=()) for one in session.study.series)
    session.events[0] = replace(session.events[0], study=replace(session.study, series=bare))
    assert "No findings" in text_report(ended(session))


def test_two_ranges_are_run_and_predicted_from_the_command_line(tmp_path):
    (tmp_path / "work.py").write_text(
        "def f(batch, seq):\n    return lambda: sum(range(batch * seq))\n"
    )
    saved, axes = str(tmp_path / "s.json"), ["--set", "batch=1..8", "--set", "seq=64..512"]
    ran = cli("run", f"{tmp_path}/work.py:f", *axes, "--quick", "--no-trace", "-o", saved)
    assert "Surface of f" in ran.stdout, ran.stderr
    asked = cli("predict", saved, "batch=3", "seq=96", "--format", "json")
    (answer,) = json.loads(asked.stdout)["predictions"]
    assert answer["sizes"] == {"batch": 3, "seq": 96} and answer["seconds"]["value"] > 0
