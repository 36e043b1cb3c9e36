"""The Breakdown's tree, with the source of the chosen part beside or under it."""

from collections.abc import Iterable
from functools import lru_cache

from rich.style import Style
from rich.syntax import Syntax
from rich.text import Text

from ...engine.analysis.part_costs import Place
from ...engine.analysis.series import Series
from ...engine.stats.estimate import Estimate
from ..document.layout import GAP, column_widths, cut, fit_width, pad
from ..document.names import at_size
from ..document.view_state import TreePlace, ViewState
from ..plot.bars import bar
from ..plot.palette import BOLD, CHOSEN, FAINT, FIXED, MARGINAL, PLAIN
from ..text import format_time, per
from .styled import (
    fill,
    fit,
    in_ascii,
    line,
    printable,
    shorten,
    side_by_side,
    spread,
    window,
    wrap,
)
from .widgets import CURSOR

BESIDE_FROM, WIDEST_SOURCE, TWO_TERMS_FROM = 140, 90, 75  # columns
NOTHING = Estimate(0.0)
AROUND, ABOUT = 3, 2  # rows for the view's other blocks, and for what is said of the chosen part
LEAST_SOURCE, LEAST_TREE = 4, 3  # rows
AMOUNT = 8  # cells beside a line of source, for such as "1.25 µs"
VISIBLE = 0.005  # of a term: a line with less of it gets no bar


def tree(state: ViewState, rows: int, width: int) -> list[Text]:
    """Only the rows in sight are made, since each may take a fit."""
    if (place := state.tree) is None:
        return []
    series, part = state.series, place.rows[place.at][1]
    lined = bool(series and series.lines and series.lines.lines)
    beside = min(width * 2 // 5, WIDEST_SOURCE) if lined and width >= BESIDE_FROM else 0
    room = rows - AROUND - ABOUT
    below = max(room // 3, LEAST_SOURCE) if lined and not beside else 0
    own = width - beside - len(GAP) * bool(beside)
    drawn = _rows(state, place, max(room - below - 1, LEAST_TREE), own)
    height = room if beside else max(room - len(drawn), LEAST_SOURCE)
    source = []
    if series and part.place and lined:
        source = _source(state, series, part.place, height, beside or width)
    about = fill(shorten(wrap(width, (part.about(), BOLD), indent=2), ABOUT, width), ABOUT)
    if beside:
        return [_tabs(state, place, width), *side_by_side(drawn, width - beside, source), *about]
    return [_tabs(state, place, width), *drawn, *about, *source]


def _tabs(state: ViewState, place: TreePlace, width: int) -> Text:
    parts, by = state.series and state.series.breakdown, place.tree.by
    names = [line(" ", (one, CHOSEN if one == by else FAINT), " ") for one in state.groupings]
    said = f"{place.at + 1} of {len(place.rows)}"
    if state.series and parts and by in ("module", "operator"):
        said = at_size(said + "," * (parts.size is not None), parts.size, state.series.axis)
    return fit(spread(width, line(("by", FAINT), *names), line((said, FAINT))), width)


def _rows(state: ViewState, place: TreePlace, height: int, width: int) -> list[Text]:
    shown = window(len(place.rows), place.at, height)

    def prefix(at: int) -> str:
        path, part = place.rows[at]
        return "  " * (len(path) - 2) + (
            "▾ " if place.is_open(at) else "▸ " if part.children else "  "
        )

    table = place.tree.table("tree", "", ((prefix(at), place.rows[at][1]) for at in shown))
    table = fit_width(in_ascii(table), width)
    columns = list(zip(table.columns, column_widths(table, width), strict=True))

    def text(cells: Iterable[object]) -> Text:
        fitted = (
            pad(cut(str(cell), room, printable("…")), room, column.numeric)
            for cell, (column, room) in zip(cells, columns, strict=True)
        )
        return fit(line(GAP.join(fitted)), width)

    drawn = [text(column.title for column in table.columns), *(text(r.cells) for r in table.rows)]
    drawn[0].stylize(FAINT)
    for at, row in zip(shown, drawn[1:], strict=True):
        row.stylize(Style(reverse=True) if at == place.at else PLAIN)
        row.stylize(CURSOR if at == place.at else PLAIN)
        row.stylize(Style(meta={"@click": f"screen.part({at})"}))
    return drawn


def _source(state: ViewState, series: Series, place: Place, rows: int, width: int) -> list[Text]:
    """The user's source around a line, with each line's time, or with room its two terms."""
    every = series.lines.lines if series.lines else ()
    terms = [("time", FIXED, {one.place: one.nearest(state.size).cost for one in every})]
    if width >= TWO_TERMS_FROM and any(one.marginal for one in every):
        terms = [
            ("fixed", FIXED, {one.place: one.fixed or NOTHING for one in every}),
            (
                per(series.unit or series.axis),
                MARGINAL,
                {o.place: o.marginal or NOTHING for o in every},
            ),
        ]
    places = {one.place.line: one.place for one in every if one.place.file == place.file}
    wholes = [sum(cost.value for cost in costs.values()) for *_, costs in terms]
    cells, text = min(max((width - 70) // 4, 3), 16), state.report.sources.get(place.file)
    sources = _excerpt(text or "", place.line, rows - 1)
    digits = len(str(max(sources)))

    titles = [(title.ljust(cells + AMOUNT + 2), style + BOLD) for title, style, _ in terms]
    name = f"{place.file.rpartition('/')[2]}, in {place.function}"
    missing = "" if text else " (its source was not available)"
    drawn = [line(*titles, " " * (digits + 1), (name + missing, FAINT))]
    for number, source in sources.items():
        amounts = [
            _amount(costs[places[number]] if number in places else None, whole, cells, style)
            for (_, style, costs), whole in zip(terms, wholes, strict=True)
        ]
        mark = (str(number).rjust(digits), CHOSEN if number == place.line else FAINT)
        drawn.append(line(*amounts, mark, " ", highlighted(printable(source))))
    return [fit(row, width) for row in drawn]


def _excerpt(source: str, middle: int, height: int) -> dict[int, str]:
    """The lines around one, by number, without the indentation that they share."""
    text = source.split("\n")
    shown = window(max(len(text), middle), middle - 1, height)
    rows = {at + 1: text[at].expandtabs(4) if at < len(text) else "" for at in shown}
    shared = min((len(row) - len(row.lstrip()) for row in rows.values() if row.strip()), default=0)
    return {number: row[shared:] for number, row in rows.items()}


def _amount(cost: Estimate | None, whole: float, cells: int, style: Style) -> Text:
    if cost is None or cost.value <= VISIBLE * whole:
        return line(" " * (cells + AMOUNT + 2))
    amount = printable(format_time(cost.value)).rjust(AMOUNT)
    return line((bar(cost.value / whole, cells), style), amount, "  ")


@lru_cache(maxsize=512)
def highlighted(source: str) -> Text:
    """Line by line, since the session may hold only parts of a long file."""
    text = Syntax("", "python", theme="ansi_dark", background_color="default").highlight(source)
    text.rstrip()
    return Text(text.plain, spans=text.spans)
