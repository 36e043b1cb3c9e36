"""The views of the HTML report."""

import re

import pytest

from costtui.engine.analysis.analyser import analyse
from costtui.engine.session.spec import StudySpec
from costtui.tui.exports.html import html_report
from tests.ab.planted import ab_report
from tests.lines.planting import with_lines
from tests.reports import planted
from tests.sizing.planted import on_a_gpu
from tests.watch import marking


def figure(page, caption):
    return page.split(f"<figcaption>{caption}")[1].split("</figure>")[0]


def test_a_line_has_a_bar_that_is_split_into_its_two_terms():
    study = StudySpec(name="s", series=(planted.sized("step"),))
    session = planted.session_of(study, [planted.line(65536e-6, 3e-6)], noise=1e-5)
    page = html_report(analyse(with_lines(session, "y = f(x)")))
    widths = [float(each) for each in re.findall(r'<i style="width:([\d.]+)%', page)]
    assert widths == pytest.approx([25, 75] * 2, abs=1.5)
    assert page.index("<code>y = f(x)</code>") < page.index("<h2>")


def test_memory_is_drawn_up_to_the_capacity_and_rates_under_the_roof():
    page = html_report(on_a_gpu())
    memory = figure(page, "Peak memory of step")
    capacity = float(re.search(r'class="limit" d="M\S+ ([\d.]+)H', memory)[1])
    needed = re.search(r'points="([^"]+)" fill="none" stroke-dasharray', memory)[1].split()
    heights = [float(point.split(",")[1]) for point in needed]
    assert ">1.00 GiB " in memory and heights[0] > capacity > heights[-1]
    roof = figure(page, "FLOP/s under the peaks")
    assert "100 GFLOP/s, 10.0 GB/s" in roof and 'class="limit"' in roof


def test_two_versions_share_a_plot_below_the_verdict():
    page = html_report(ab_report(planted.line(1e-3, 1e-6), planted.line(2e-3, 1e-6), pairs=3))
    assert page.index("B is worse.") < page.index("<figure>") < page.index("Findings")
    assert "A (main)" in figure(page, "Time of step") and page.count("From A to B") == 1


def test_a_watched_script_shows_its_steps_by_phase():
    page = html_report(analyse(marking.session_of(marking.Marking().steps(40))))
    assert "The longest phase is backward, with 40% of a step." in page
    assert "optimiser" in figure(page, "Steady steps")
