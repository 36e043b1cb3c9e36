"""The user's source around one line, with bars for the two costs beside each line."""

from dataclasses import dataclass
from functools import lru_cache

from rich.style import Style
from rich.syntax import Syntax
from rich.text import Text

from ....engine.analysis.line_costs import LineCost
from ....engine.analysis.series import Series
from ....engine.stats.estimate import Estimate
from ...plot.bars import bar
from ...plot.palette import BOLD, CHOSEN, FAINT, FIXED, MARGINAL
from ...text import format_time, per
from ..lines import fit, line, printable
from .drawing import Drawing

AMOUNT = 8  # cells, for such as "1.25 µs"
VISIBLE = 0.005  # of a term: a line with less of it gets no bar


@dataclass(frozen=True)
class Excerpt:
    series: Series
    chosen: LineCost
    text: str | None  # of the chosen line's file


class SourceListing(Drawing[Excerpt]):
    def draw(self, value: Excerpt, width: int, height: int) -> list[Text]:
        series, place = value.series, value.chosen.place
        every = series.lines.lines if series.lines else ()
        costs = {each.place.line: each for each in every if each.place.file == place.file}
        terms = [("fixed" if len(series.points) > 1 else "time", "fixed", FIXED)]
        if any(each.marginal for each in every):
            terms.append((per(series.unit or series.axis), "marginal", MARGINAL))
        wholes = {
            term: sum(cost.value for each in every if (cost := getattr(each, term)))
            for _, term, _ in terms
        }
        cells = min(max((width - 70) // 4, 5), 16)
        rows = _window(value, max(height - 1, 1))
        digits = len(str(max(rows)))

        titles = [(title.ljust(cells + AMOUNT + 2), style + BOLD) for title, _, style in terms]
        name = f"{place.file.rpartition('/')[2]}, in {place.function}"
        missing = "" if value.text else " (its source was not available)"
        drawn = [line(*titles, " " * (digits + 1), (name + missing, FAINT))]
        for number, source in rows.items():
            own = costs.get(number)
            amounts = [
                _amount(getattr(own, term, None), wholes[term], cells, style)
                for _, term, style in terms
            ]
            mark = (str(number).rjust(digits), CHOSEN if number == place.line else FAINT)
            drawn.append(line(*amounts, mark, " ", _highlighted(printable(source))))
        return [fit(row, width) for row in drawn]


def _window(excerpt: Excerpt, height: int) -> dict[int, str]:
    """The lines around the chosen one, by number, without the indentation that they share."""
    text, middle = (excerpt.text or "").split("\n"), excerpt.chosen.place.line
    first = max(1, min(middle - height // 2, max(len(text), middle) - height + 1))
    numbers = range(first, min(first + height, max(len(text), middle) + 1))
    rows = {at: text[at - 1].expandtabs(4) if at <= len(text) else "" for at in numbers}
    shared = min((len(row) - len(row.lstrip()) for row in rows.values() if row.strip()), default=0)
    return {at: row[shared:] for at, row in rows.items()}


def _amount(cost: Estimate | None, whole: float, cells: int, style: Style) -> Text:
    if cost is None or cost.value <= VISIBLE * whole:
        return line(" " * (cells + AMOUNT + 2))
    amount = printable(format_time(cost.value)).rjust(AMOUNT)
    return line((bar(cost.value / whole, cells), style), amount, "  ")


@lru_cache(maxsize=512)
def _highlighted(source: str) -> Text:
    """Line by line, since the session may hold only parts of a long file."""
    text = Syntax("", "python", theme="ansi_dark", background_color="default").highlight(source)
    text.rstrip()
    return Text(text.plain, spans=text.spans)
