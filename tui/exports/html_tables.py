"""Tables as HTML, with bars beside the rows that are parts of a whole."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from html import escape

from ...engine.analysis.report import Report
from ..document import headline_point
from ..document.abridged import share_in
from ..document.lines import lines_of, lines_that_matter
from ..document.streams import streams
from ..document.text_table import Column, Table
from ..text import clean
from .svg import STYLES, key

Bar = Sequence[float]  # its parts, in any unit that the rows share
_WHOLES = ("step",)  # a row that is the sum of the others gets no bar


def note(text: str) -> str:
    return f'<p class="note">{escape(clean(text))}</p>'


def html_table(table: Table, bars: Sequence[Bar] = (), parts: Sequence[str] = ()) -> str:
    """`parts` names the parts of the bars. A table with shares gets bars without asking."""
    if not bars and "share" in (titles := [column.title for column in table.columns]):
        end = titles.index("share") + 1  # bars drawn in characters come after it
        bars = [[0.0 if _is_no_part(row[0]) else share_in(row[end - 1])] for row in table.rows]
        kept = [at for at, title in enumerate(titles) if at < end or title]
        rows = tuple(tuple(row[at] for at in kept) for row in table.rows)
        table = replace(table, columns=tuple(table.columns[at] for at in kept), rows=rows)
    found = [f"<h2>{escape(table.title)}</h2>"]
    if table.rows:
        found += ['<div class="scroll"><table>', *_rows(table, bars), "</table></div>"]
    if parts:
        keys = (key(name, colour) for name, (colour, _) in zip(parts, STYLES, strict=False))
        found.append(f"<p>{' '.join(keys)}</p>")
    if table.lines:
        found.append("<pre>" + escape("\n".join(table.lines)) + "</pre>")
    if table.rows or table.lines:
        return "\n".join([*found, *map(note, table.notes)])
    return "\n".join([*found, *(f"<p>{escape(text)}</p>" for text in table.notes)])


def line_bars(report: Report, index: int) -> str:
    """Each line's time, split into what it costs at any size and what grows."""
    series, table = report.series[index], lines_of(report, index)
    lines, bars = lines_that_matter(series.lines) if series.lines else [], []
    swept = len(series.points) > 1 and all(line.fixed for line in lines)
    for line in lines:
        cost = line.nearest(report.spec.options.at).cost.value
        fixed = min(line.fixed.value, cost) if swept and line.fixed else 0.0
        bars.append([fixed, cost - fixed] if swept else [cost])
    return html_table(table, bars, ("fixed", "grows with the size") if swept else ())


def stream_bars(report: Report) -> str:
    points = (headline_point(report, one) for one in report.series)
    bars = [
        [one.first.value if one.first else 0.0, (one.items - 1) * one.gap.value if one.gap else 0.0]
        for one in (point.stream for point in points if point)
        if one
    ]
    return html_table(streams(report), bars, ("until the first item", "the other items"))


def _is_no_part(name: str) -> bool:
    return name in _WHOLES or name.startswith("memo: ")


def _rows(table: Table, bars: Sequence[Bar]) -> Iterator[str]:
    def cells(tag: str, texts: Iterable[str]) -> str:
        pairs = zip(table.columns, texts, strict=True)
        return "".join(
            f"<{tag}{_class(column, tag)}>{escape(text)}</{tag}>" for column, text in pairs
        )

    if any(titles := [column.title for column in table.columns]):
        yield f"<tr>{cells('th', titles)}{'<th></th>' * bool(bars)}</tr>"
    longest = max(map(sum, bars), default=0.0)
    for at, row in enumerate(table.rows):
        yield f"<tr>{cells('td', row)}{_bar(bars[at], longest) if bars else ''}</tr>"


def _class(column: Column, tag: str) -> str:
    if column.numeric:
        return ' class="number"'
    return ' class="code"' * (column.code and tag == "td")


def _bar(parts: Bar, longest: float) -> str:
    spans = (
        f'<i style="width:{99 * part / longest:.1f}%;background:{colour}"></i>'
        for part, (colour, _) in zip(parts, STYLES, strict=False)
        if 0 < part <= longest
    )
    return f'<td><div class="bar">{"".join(spans)}</div></td>'
