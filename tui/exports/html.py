"""Blocks as one self-contained page: no script, and nothing fetched."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby

from ...engine.analysis.report import Report
from ..document.blocks import (
    Alert,
    Block,
    Chart,
    Column,
    Document,
    Flame,
    Group,
    Paragraph,
    Row,
    SourceLine,
    StackedChart,
    Table,
    Verbatim,
)
from ..document.cells import Cell, Figure
from ..document.context import title
from ..document.reports import page
from ..text import format_time
from .svg import STYLES, figures, key, stacked_figure

# From pale yellow to deep red, darker all the way, so that the order survives without colour.
_RAMP = ((255, 248, 214), (252, 196, 110), (226, 96, 60), (122, 20, 52))
_WHITE_FROM = 0.7  # of the ramp, from where dark text is the harder to read
NARROWEST = 0.001  # of a flame graph, which is about a pixel
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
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
.costtui td[style]{padding:6px 10px;border:0}
.costtui .code{font:13px/21px ui-monospace,monospace;white-space:nowrap;max-width:400px;
 overflow:hidden;text-overflow:ellipsis}
.costtui .code:hover{white-space:normal;overflow-wrap:anywhere}
.costtui .bar{width:160px;white-space:nowrap}
.costtui .bar i{display:inline-block;height:11px}
.costtui .flame{display:flow-root;font:12px/20px ui-monospace,monospace}
.costtui .flame div{float:left}
.costtui .flame span{display:block;overflow:hidden;white-space:nowrap;text-indent:3px;
 background:#fcc46e;color:#14181f;box-shadow:inset -1px -1px #fff}
.costtui .flame span:only-child{background:#a8d5f0}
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
        f"<title>{escape(title(report))} - costtui</title>\n"
        f"<style>{_STYLE}{_PAGE_STYLE}</style>\n</head>\n<body>\n{_body(report)}\n</body>\n</html>\n"
    )


def html_fragment(report: Report) -> str:
    """The same, for a notebook."""
    return f"<style>{_STYLE}</style>\n{_body(report)}"


def _body(report: Report) -> str:
    return f'<main class="costtui">\n{_document(page(report))}\n</main>'


def _document(document: Document) -> str:
    """Neighbouring charts share a grid, and the sentences of the answer a card."""
    parts: list[str] = []
    for (opening, closing), run in groupby(document, _frame):
        parts += [opening, *(text for block in run for text in _block(block)), closing]
    return "\n".join(filter(None, parts))


def _frame(block: Block | Group) -> tuple[str, str]:
    match block:
        case Chart() | StackedChart():
            return '<div class="plots">', "</div>"
        case Paragraph(role="answer"):
            return '<section class="answer"><table>', "</table></section>"
    return "", ""


def _block(block: Block | Group) -> Iterator[str]:
    match block:
        case Group(folded=True):
            yield f"<details><summary>{escape(block.title)}</summary>"
            yield from (_document(block.blocks), "</details>")
        case Group():
            yield from (f"<h2>{escape(block.title)}</h2>", _document(block.blocks))
        case Paragraph():
            yield _paragraph(block)
        case Alert():
            kind = "finding" + " serious" * (block.tone == "bad")
            said = "".join(map(_paragraph, block.paragraphs))
            yield f'<section class="{kind}"><h3>{escape(block.code)}</h3>{said}</section>'
        case Table():
            yield f"<h2>{escape(block.title)}</h2>"
            yield from _table(block) if block.rows else ()
            yield from (_prose(note.text, faint=bool(block.rows)) for note in block.notes)
        case Verbatim():
            yield f"<h2>{escape(block.title)}</h2>"
            yield "<pre>" + escape("\n".join(block.lines)) + "</pre>"
            yield from (_prose(note.text, faint=True) for note in block.notes)
        case Chart():
            yield from figures(block)
        case StackedChart():
            yield stacked_figure(block)
        case Flame():
            whole = sum(seconds for _, seconds in block.stacks)
            yield f"<h2>{escape(block.title)}</h2>"
            yield f'<div class="flame">{_frames(block.stacks, whole, NARROWEST * whole)}</div>'
            yield _prose("Lines, then modules, then operators. Point at one for its time.", True)


def _frames(stacks: Sequence[tuple[tuple[str, ...], float]], whole: float, least: float) -> str:
    """Side by side, each over the frames that it calls."""
    below = defaultdict[str, list[tuple[tuple[str, ...], float]]](list)
    for stack, seconds in stacks:
        if stack:
            below[stack[0]].append((stack[1:], seconds))
    times = {name: sum(seconds for _, seconds in own) for name, own in below.items()}
    return "".join(
        f'<div style="width:{int(1e4 * time / whole) / 100}%">'
        f'<span title="{escape(name)}: {format_time(time)}">{escape(name)}</span>'
        f"{_frames(below[name], time, least)}</div>"
        for name, time in sorted(times.items(), key=lambda pair: -pair[1])
        if time > least
    )


def _paragraph(one: Paragraph) -> str:
    text = escape(str(one.text))
    if isinstance(line := one.text, SourceLine) and line.source:
        text = f"<b>{escape(line.place)}</b> <code>{escape(line.source)}</code> {escape(line.said)}"
    match one.role:
        case "title":
            return f"<h1>{text}</h1>"
        case "answer":
            return f"<tr><th>{one.label}</th><td>{text}</td></tr>"
        case "note":
            return f'<p class="note">{text}</p>'
    return f"<p>{f'<b>{one.label}:</b> ' * bool(one.label)}{text}</p>"


def _prose(text: str, faint: bool) -> str:
    return _paragraph(Paragraph("note", text, role="note" if faint else "text"))


def _table(table: Table) -> Iterator[str]:
    table = table.with_columns([at for at, column in enumerate(table.columns) if not column.drawn])
    longest = max(sum(row.bar) for row in table.rows)
    barred = any(row.bar for row in table.rows)
    yield '<div class="scroll"><table>'
    if any(column.title for column in table.columns):
        heads = "".join(_cell("th", column, column.title) for column in table.columns)
        yield f"<tr>{heads}{'<th></th>' * barred}</tr>"
    for row in table.rows:
        cells = (_cell("td", *each) for each in zip(table.columns, row.cells, strict=True))
        yield f"<tr>{''.join(cells)}{_bar(row, longest) * barred}</tr>"
    yield "</table></div>"
    if table.bar_parts:
        parts = zip(table.bar_parts, STYLES, strict=False)
        yield f"<p>{' '.join(key(name, colour) for name, (colour, _) in parts)}</p>"
    if any(_shade(cell) is not None for row in table.rows for cell in row.cells):
        yield _prose("Darker is slower, on a log scale.", faint=True)


def _cell(tag: str, column: Column, cell: Cell) -> str:
    kind = "number" if column.numeric else "code" * (column.code and tag == "td")
    attributes = f' class="{kind}"' * bool(kind)
    if (shade := _shade(cell)) is not None:
        ink = "#fff" if shade >= _WHITE_FROM else "#14181f"
        attributes += f' style="background:{_colour(shade)};color:{ink}"'
    return f"<{tag}{attributes}>{escape(str(cell))}</{tag}>"


def _shade(cell: Cell) -> float | None:
    return cell.shade if isinstance(cell, Figure) else None


def _colour(shade: float) -> str:
    place = shade * (len(_RAMP) - 1)
    step = min(int(place), len(_RAMP) - 2)
    pairs = zip(_RAMP[step], _RAMP[step + 1], strict=True)
    return "#" + bytes(round(a + (b - a) * (place - step)) for a, b in pairs).hex()


def _bar(row: Row, longest: float) -> str:
    spans = (
        f'<i style="width:{99 * part / longest:.1f}%;background:{colour}"></i>'
        for part, (colour, _) in zip(row.bar, STYLES, strict=False)
        if 0 < part <= longest
    )
    return f'<td><div class="bar">{"".join(spans)}</div></td>'
