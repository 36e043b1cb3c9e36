"""One self-contained page: no script, and nothing fetched."""

from collections.abc import Iterable
from html import escape

from ...engine.analysis.finding import SERIOUS
from ...engine.analysis.report import Report
from .. import document as tables
from ..document.answer import answer, comparison_of, heading, lead_series, purpose
from ..document.findings import parts_of_line
from ..document.lines import lines_of
from ..document.text_table import Table
from .figures import memory_figures, roofline_figures, side_figures, step_figures, time_figures
from .html_tables import html_table, line_bars, note, stream_bars
from .surfaces import heat_figures

OPEN_LINES = 2  # series whose lines are shown without a click
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_PLOT_KEY = "Lines are fits. Bands and bars are 95% intervals. Dotted lines divide regimes."
# Every rule is scoped, since a notebook shows this within a page of its own.
_STYLE = """
.costtui{--ink:#1c2330;--faint:#5b6576;--rule:#dde1e8;--card:#f5f6f9;--warn:#b45309;
 --bad:#b91c1c;--key:#0072b2;
 font:15px/1.5 system-ui,sans-serif;color:var(--ink);background:#fff;max-width:1080px;
 margin:auto;padding:12px 24px 32px}
.costtui h1{font-size:26px;margin:12px 0 0}
.costtui h2{font-size:17px;margin:28px 0 8px}
.costtui h3{font:600 14px ui-monospace,monospace;color:var(--warn);margin:0}
.costtui p{margin:4px 0}
.costtui :is(h1,h2,p,figcaption){overflow-wrap:anywhere}
.costtui .note{color:var(--faint);font-size:13.5px}
.costtui .finding{background:var(--card);border-left:4px solid var(--warn);padding:10px 14px;
 margin:8px 0}
.costtui .serious{--warn:var(--bad)}
.costtui .answer{background:var(--card);border-left:4px solid var(--key);padding:10px 18px;
 margin:16px 0}
.costtui .answer :is(th,td){border:0;font-size:16px}
.costtui .answer td{overflow-wrap:anywhere}
.costtui .answer th{color:var(--key);font-weight:600}
.costtui code{font:.9em ui-monospace,monospace;margin:0 8px}
.costtui .scroll{overflow-x:auto}
.costtui table{border-collapse:collapse;font-variant-numeric:tabular-nums;font-size:14px}
.costtui :is(th,td){text-align:left;vertical-align:top;padding:4px 20px 4px 0;
 border-bottom:1px solid var(--rule)}
.costtui td:first-child:not([class]){white-space:pre-wrap}
.costtui th{color:var(--faint);font-weight:500}
.costtui .number{text-align:right;white-space:nowrap}
.costtui .code{font:13px/21px ui-monospace,monospace;white-space:nowrap;max-width:400px;
 overflow:hidden;text-overflow:ellipsis}
.costtui .code:hover{white-space:normal;overflow-wrap:anywhere}
.costtui .bar{width:160px;white-space:nowrap}
.costtui .bar i{display:inline-block;height:11px}
.costtui pre{background:var(--card);padding:10px 14px;overflow-x:auto;margin:4px 0}
.costtui summary{cursor:pointer;font-weight:600;font-size:17px;margin-top:28px}
.costtui .plots{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(440px,100%),1fr));
 gap:20px;margin-top:16px}
.costtui figure{margin:0 0 12px}
.costtui figcaption{font-weight:600;font-size:14px}
.costtui .key{display:inline-block;margin-right:14px;font-size:13px}
.costtui svg text{fill:var(--faint);font-size:12px}
.costtui .grid{stroke:var(--rule)}
.costtui .limit{stroke:var(--warn);stroke-width:2;fill:none}
"""
_PAGE_STYLE = """
body{margin:0}
@media (prefers-color-scheme:dark){
 html,.costtui{background:#14181f}
 .costtui{--ink:#e4e8ef;--faint:#9aa4b5;--rule:#303846;--card:#1d232d;--warn:#f5a742;
  --bad:#f87171;--key:#56b4e9}
}
"""


def html_report(report: Report) -> str:
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(tables.title(report))} - costtui</title>\n"
        f"<style>{_STYLE}{_PAGE_STYLE}</style>\n</head>\n<body>\n{_body(report)}\n</body>\n</html>\n"
    )


def html_fragment(report: Report) -> str:
    """The same, for a notebook."""
    return f"<style>{_STYLE}</style>\n{_body(report)}"


def _body(report: Report) -> str:
    lead, changes, found = lead_series(report), comparison_of(report), tables.alerts(report)
    asked = purpose(report)
    rest = [table for table in tables.results(report) if table not in asked]

    def taken(*titles: str) -> list[Table]:
        """Those of the other tables that belong here."""
        chosen = [table for table in rest if table.title.startswith(titles)]
        rest[:] = [table for table in rest if table not in chosen]
        return chosen

    parts = [f"<h1>{escape(heading(report))}</h1>", note(tables.status(report)), _answer(report)]
    parts += [*map(note, report.remarks), *map(html_table, taken("Caution"))]
    parts += [_alert(one) for one in found if one.code in SERIOUS]
    parts += map(html_table, asked)
    parts += _plots("", side_figures(report, changes) if changes else step_figures(report))
    parts += ["<h2>Findings</h2>", *(_alert(one) for one in found if one.code not in SERIOUS)]
    if all(one.code in SERIOUS for one in found):
        parts.append("<p>None but those above.</p>" if found else "<p>None.</p>")
    taken("Lines: ")
    order = sorted(range(len(report.series)), key=lambda at: at != lead)
    lines = [line_bars(report, at) for at in order if lines_of(report, at)]
    parts += [*lines[:OPEN_LINES], *_folded("Lines of the other series", lines[OPEN_LINES:])]
    parts += map(html_table, taken("Fits: "))
    if plots := _plots("Plots", () if changes else time_figures(report, lead)):
        parts += [*plots, note(_PLOT_KEY)]
    parts += heat_figures(report)
    parts += [stream_bars(report) for _ in taken("Streams")]
    parts += [*map(html_table, taken("Peak memory")), *_plots("", memory_figures(report))]
    parts += [*map(html_table, taken("Distance from")), *_plots("", roofline_figures(report))]
    parts += map(html_table, rest)
    parts += _folded("Points, regimes and kernels", map(html_table, tables.details(report)))
    commands = filter(None, [tables.manifest(report)])
    parts += _folded("Commands that were run", map(html_table, commands))
    parts.append(html_table(tables.environment(report)))
    return '<main class="costtui">\n' + "\n".join(parts) + "\n</main>"


def _answer(report: Report) -> str:
    rows = (
        f"<tr><th>{name}</th><td>{_line(text) if name == 'Where' else escape(text)}</td></tr>"
        for name, text in answer(report).items()
    )
    return f'<section class="answer"><table>{"".join(rows)}</table></section>'


def _line(text: str) -> str:
    place, source, said = map(escape, parts_of_line(text))
    return f"<b>{place}</b> <code>{source}</code> {said}" if source else escape(text)


def _alert(alert: tables.Alert) -> str:
    paragraphs = "".join(
        f"<p>{'<b>Next:</b> ' * is_step}{_line(text) if alert.is_line(text) else escape(text)}</p>"
        for is_step, text in alert.paragraphs(most=None)
    )
    kind = "finding" + " serious" * (alert.code in SERIOUS)
    return f'<section class="{kind}"><h3>{escape(alert.code)}</h3>{paragraphs}</section>'


def _plots(title: str, figures: Iterable[str]) -> list[str]:
    drawn = list(figures)
    opening = f"<h2>{title}</h2>" * bool(title) + '<div class="plots">'
    return [opening, *drawn, "</div>"] if drawn else []


def _folded(summary: str, parts: Iterable[str]) -> list[str]:
    inside = list(parts)
    return [f"<details><summary>{summary}</summary>", *inside, "</details>"] if inside else []
