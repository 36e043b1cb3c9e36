import csv
import io
import json
import math
import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from costtui.engine.analysis.analyser import analyse
from costtui.engine.analysis.finding import Finding
from costtui.engine.run.follow import open_feed
from costtui.engine.session.events import Samples, Session
from costtui.engine.session.spec import Spec
from costtui.engine.stats.estimate import Estimate
from costtui.tui.document.findings import alerts
from costtui.tui.document.scaling import fits
from costtui.tui.exports import FORMATS, formats_of, render
from costtui.tui.exports.text import text_report
from tests.lines.planting import with_lines
from tests.reports import planted

HOSTILE = [
    "<script>alert(1)</script><img src=x onerror=y>\"'",
    "\x1b[2J\x1b]0;title\x07two\nlines\x9b",
    "**b** _i_ [l](http://x.test) www.x.test ![i](y) `c` | ~~s~~ @user ```",
    "=SUM(A1);=2+2",
    "- item",
    "1. item",
    "# head",
]
SESSIONS = {
    "rich": planted.rich_session,
    "knobs": lambda: planted.knob_session({(2, "a b", 512): 1.5}),
    "trace": planted.trace_session,
    "empty": lambda: Session(Spec(target="new.py", created=0.0)),
}


def rendered(session, format):
    return render(analyse(session), format, session)


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data


def from_markdown(text):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))


@pytest.mark.parametrize("kind", SESSIONS)
@pytest.mark.parametrize(("width", "ascii"), [(80, False), (80, True), (60, False)])
def test_the_text_report_fits_its_width(kind, width, ascii):
    text = text_report(analyse(SESSIONS[kind]()), width, ascii)
    assert [line for line in text.splitlines() if cell_len(line) > width and "#" not in line] == []
    assert text.isascii() or not ascii


def test_the_text_report_leads_with_findings_and_shows_every_relation():
    text = rendered(planted.rich_session(), "text")
    order = [
        "Cost:",
        "Next:",
        "! point-failed",
        "Fits:",
        "overtakes",
        "Budget:",
        "measured total",
        "Model: block",
    ]
    order += ["Expected ratios", "Efficiency", "needs a GPU", "\nwhole\n", "Environment"]
    places = [text.index(words) for words in order]
    assert places == sorted(places)
    assert "hot caches" in text and "hits" in text and "walk" in text


def test_a_series_that_moves_bytes_is_shown_as_latency_and_bandwidth():
    table = fits(planted.one_line(20e-6, 1e-9, unit="B", sizes=(8, 1024, 1 << 20, 1 << 24)))
    row = dict(
        zip((column.title for column in table.columns), map(str, table.rows[0].cells), strict=True)
    )
    assert re.match(r"(19\.9|20\.0).* µs", row["fixed (latency)"])
    assert re.match(r"(1\.00.* G|99\d.* M)B/s", row["bandwidth"])


def test_a_trace_shows_its_devices_timeline_and_kernels():
    text = rendered(planted.trace_session(), "text")
    assert "10%" in text and "upper bound" in text and "gemm<float>" in text
    assert re.search(r"busy +\|█{6,7}.? +\|", text)


def test_like_findings_are_merged_under_the_worst():
    noisy = [Finding("noisy", f"case{at}", f"it varies by {at}%.", "Be quiet.") for at in range(20)]
    failed = Finding("point-failed", "last", "it broke.", "Mend it.")
    report = replace(planted.one_line(1e-3, 1e-6), findings=(*noisy, failed))
    first, second = alerts(report)
    assert (first.code, len(second.evidence)) == ("point-failed", 20)
    texts = [one.text for one in second.paragraphs]
    assert len(texts) == 5 and texts.count("Be quiet.") == 1 and "17 more" in texts[-1]


def test_json_has_the_promised_keys():
    data = strict(rendered(planted.rich_session(), "json"))
    series, budget = data["series"][0], data["budgets"][0]
    assert data["status"] == "complete"
    assert {"case", "params", "axis", "unit", "points", "fit"} <= set(series)
    assert {"size", "work", "samples", "seconds", "efficiency", "error"} <= set(series["points"][0])
    assert set(series["fit"]["fixed"]) == {"value", "low", "high"}
    assert series["fit"]["fixed"]["value"] == pytest.approx(8e-3, rel=0.01)
    assert {"code", "case", "message", "next_step"} <= set(data["findings"][0])
    assert {"name", "size", "total", "parts", "remainder"} <= set(budget)
    assert budget["parts"][0]["seconds"]["value"] == pytest.approx(2 * 1.016e-3, rel=0.01)
    assert data["models"][0]["checks"][0]["sizes"] == {"n": 256, "part": 1024}
    assert data["ratios"][0]["holds"] is False
    assert data["series"][5]["points"][-1]["error"] == "ValueError: part"
    assert data["series"][-1]["case"] == "walk"


def test_json_has_knobs_and_devices():
    knobs = strict(rendered(SESSIONS["knobs"](), "json"))
    corner = knobs["interactions"][0]
    assert {"case", "params", "size", "measured", "predicted", "residual"} <= set(corner)
    assert knobs["tunings"][0]["best"] == {"channels": 12, "buffer": "a b", "threads": 512}
    (device,) = strict(rendered(planted.trace_session(), "json"))["devices"]
    promised = {"device": 0, "busy": 0.002, "kernel_busy": 0.0015, "span": 0.02, "kernels": 40}
    assert device.items() >= {**promised, "efficiency": 0.1, "copies": 2}.items()


@pytest.mark.parametrize("value", [math.nan, math.inf, 0.0, -1.0, 1e300, 1e-300])
def test_no_number_breaks_a_format_or_reaches_json_as_nan(tame, value):
    session, report, *_ = tame
    odd = Estimate(value, -math.inf, math.nan)
    report = planted.with_points(report, 4, lambda point: replace(point, cost=odd))
    report = planted.with_points(report, 6, lambda point: replace(point, cost=odd))
    texts = {format: render(report, format, session) for format in FORMATS}
    seconds = strict(texts["json"])["series"][4]["points"][0]["seconds"]
    assert seconds == (
        {"value": value, "low": None, "high": None} if math.isfinite(value) else None
    )
    assert not any(re.search(r"\bnan\b", text) for text in texts.values())


def test_csv_holds_every_raw_sample_exactly():
    session = planted.rich_session()
    rows = list(csv.DictReader(io.StringIO(rendered(session, "csv"))))
    raw = [s for event in session.events if isinstance(event, Samples) for s in event.seconds]
    assert [float(row["seconds"]) for row in rows] == raw
    assert {row["parameter_part"] for row in rows} == {"", "first", "part"}


def test_csv_holds_summaries_and_interactions():
    session = SESSIONS["knobs"]()
    points = list(csv.DictReader(io.StringIO(rendered(session, "csv-summary"))))
    assert len(points) == 18
    assert float(points[-1]["vs_reference"]) == pytest.approx(2.0, abs=0.03)
    corners = csv.DictReader(io.StringIO(rendered(session, "csv-interactions")))
    residuals = [float(row["residual"]) for row in corners if row["significant"] == "True"]
    assert residuals == pytest.approx([0.5, 0.5], abs=0.02)


def test_the_page_is_self_contained_and_leads_with_findings():
    source = rendered(planted.rich_session(), "html")
    page = Page(source)
    assert not {"script", "link", "img"} & set(page.tags)
    assert not {"src", "href"} & page.attributes and "url(" not in source
    assert page.tags.count("figure") == 5
    places = [page.text.index(words) for words in ("Cost", "Budget", "Findings", "Plots", "Envir")]
    assert places == sorted(places)


@pytest.fixture(scope="module")
def tame():
    """A session with ordinary names, its report, and that as a page and as Markdown."""
    session = with_lines(planted.rich_session(), "f(x)")
    report = analyse(session)
    return session, report, Page(render(report, "html")), from_markdown(render(report, "md"))


@pytest.mark.parametrize("name", HOSTILE)
def test_a_users_name_stays_text_in_every_format(tame, name):
    session = with_lines(planted.rich_session(name), name)
    report, (*_, tame_page, tame_markdown) = analyse(session), tame
    texts = {format: render(report, format, session) for format in FORMATS}
    for format, text in texts.items():
        assert not re.search(r"[\x00-\x09\x0b-\x1f\x80-\x9f]", text), format
    assert strict(texts["json"])["series"][1]["case"] == name
    page = Page(texts["html"])
    assert (page.tags, page.attributes) == (tame_page.tags, tame_page.attributes)
    markdown = from_markdown(texts["md"])
    assert markdown.tags == tame_markdown.tags
    if name.isprintable():
        assert name in page.text and name in markdown.text.replace("\u2060", "")
    for format in ("csv", "csv-summary"):
        for delimiter in ",;":
            cells = [
                c
                for row in csv.reader(io.StringIO(texts[format]), delimiter=delimiter)
                for c in row
            ]
            assert not [cell for cell in cells if re.match(r"\s*[=+@]|-\D", cell)]


def test_a_derived_series_shows_its_cost_per_unit_at_each_size():
    saved = Path(__file__).parents[1] / "session" / "versions" / "1.json"
    text = render(open_feed(saved).report(), "text")
    table = text.split("\nrest\n")[1].split("\n\n")[0].splitlines()
    assert table[0].endswith("per unit") and all(row.endswith("ns per item") for row in table[1:])


def test_the_longest_suffix_names_the_format():
    assert [formats_of(name) for name in ("a.speedscope.json", "a.JSON", "a")] == [
        ["speedscope"],
        ["json"],
        [],
    ]
