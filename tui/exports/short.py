"""The report that is printed by default: the answer first, and never over 80 lines.

Each block can be shown at several lengths. Blocks ask for room in the order of their importance,
and are printed in the order in which they are best read.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from rich.cells import cell_len

from ...engine.analysis.finding import DOUBTS, SERIOUS
from ...engine.analysis.report import Report
from .. import document as tables
from ..document.abridged import abridged, items_in
from ..document.answer import answer, comparison_of, heading, lead_series, purpose
from ..document.layout import cut, wrap
from ..document.lines import lines_of
from ..document.names import listing
from ..document.surfaces import surface_terms
from ..document.text_table import Table
from ..text import clean, to_ascii
from . import LOG_WIDTH
from .text import INDENT, alert_lines, answer_lines, clipped, titled_lines

MOST_LINES = 80
COMFORTABLE = 56  # a table that nothing points to is added only while the report is this short
LONGEST_PARAGRAPH = 5  # lines; an exception's message can be of any length
FEW_ROWS, MANY_ROWS = 5, 16
SEE_THE_REST = "costtui report FILE --full"


@dataclass
class _Block:
    name: str  # as the last line calls it
    draw: Callable[[int], list[str]]  # with this many of its items
    items: int
    shown: int = 0
    lines: list[str] = field(default_factory=list)


class _Page:
    def __init__(self, width: int, ascii: bool) -> None:
        self.width, self.ascii = width, ascii
        self.blocks: list[_Block] = []

    def add(self, name: str, draw: Callable[[int], list[str]], items: int) -> _Block:
        self.blocks.append(_Block(name, draw, items, lines=draw(0)))
        return self.blocks[-1]

    def add_table(self, table: Table, first: Sequence[int | None] = ()) -> _Block:
        def draw(count: int) -> list[str]:
            shown = abridged(table, count, first) if count else None
            return ["", *titled_lines(shown, self.width, self.ascii)] if shown else []

        return self.add(_topic(table), draw, items_in(table))

    def grow(
        self, blocks: Iterable[_Block], to: int, limit: int = MOST_LINES - 2, least: int = 1
    ) -> None:
        """Each to as many of `to` items as there is room for. The last two lines are kept free."""
        for block in blocks:
            room = limit - sum(self._height(one.lines) for one in self.blocks if one is not block)
            for count in range(min(to, block.items, room), max(block.shown, least - 1), -1):
                if self._height(lines := block.draw(count)) <= room:
                    block.shown, block.lines = count, lines
                    break

    def _height(self, lines: list[str]) -> int:
        """A line to be copied is never wrapped by us, but the terminal wraps it."""
        return sum(max(math.ceil(cell_len(line) / self.width), 1) for line in lines)


def short_report(
    report: Report, width: int = LOG_WIDTH, ascii: bool = False, rest: str = SEE_THE_REST
) -> str:
    """Every finding's code is there, however little room is left. `rest` gives what is not."""
    page, found, changes = _Page(width, ascii), tables.alerts(report), comparison_of(report)
    lead, above = lead_series(report), " ".join(answer(report).values())
    first = [lead, *(one.series for alert in found for one in alert.evidence)]

    def findings(wanted: Callable[[str], bool]) -> list[_Block]:
        return [
            page.add("findings", partial(_alert, one, page, above), len(one.told_once()))
            for one in found
            if wanted(one.code)
        ]

    page.add("", lambda _: _opening(report, page), 0)
    remarks = [*report.remarks, *(changes.cautions if changes else ())]
    notes = page.add("notes", partial(_notes, remarks, page), len(remarks))
    serious = findings(SERIOUS.__contains__)
    asked = purpose(report)
    main = [page.add_table(table, first) for table in asked]
    causes = findings(lambda code: code not in (*SERIOUS, *DOUBTS))
    doubts = findings(DOUBTS.__contains__)
    page.add("", lambda _: ["", "No findings."] * (not found and not changes), 0)
    near = [] if changes else _near(report, lead)
    evidence = [page.add_table(table, first) for table in near if table and table not in asked]
    titles = {table.title for table in (*asked, *near)}
    others = [t for t in tables.results(report, width - len(INDENT)) if t.title not in titles]
    topics, extras = {_topic(table) for table in (*asked, *near) if table}, []
    for table in others:
        block = page.add_table(table) if table.title != "Caution" else None
        repeats = table.title == "Times" and table.series == (lead,)
        if block and table.rows and block.name not in topics and not (changes or repeats):
            topics.add(block.name)
            extras.append(block)

    page.grow([*serious, *doubts], 1)
    page.grow([notes], FEW_ROWS)
    page.grow(main[:1], FEW_ROWS)
    page.grow([*serious, notes], MOST_LINES)
    page.grow(main[:1], MANY_ROWS)
    page.grow(causes[:2], 1)
    page.grow([*main[1:2], *evidence], FEW_ROWS)
    page.grow(causes, 1)
    page.grow(main, MANY_ROWS)
    page.grow([*doubts, *causes], 3)
    page.grow(evidence, MANY_ROWS, COMFORTABLE)
    for block in extras:
        page.grow([block], block.items, COMFORTABLE, least=block.items)

    missing = [block.name for block in page.blocks if block.shown < block.items]
    last = _left_out([*missing, *["points"] * bool(report.series), "environment"], rest, page)
    return "\n".join([*(line for block in page.blocks for line in block.lines), "", last]) + "\n"


def _near(report: Report, lead: int | None) -> list[Table]:
    """What the opening rests on."""
    own = (one for one in report.surfaces if one.formula and lead in one.grid.series)
    return [
        lines_of(report, lead),
        *map(surface_terms, own),
        tables.fits(report),
        tables.skipped(report),
    ]


def _opening(report: Report, page: _Page) -> list[str]:
    status = tables.status(report)
    lines = _paragraph(heading(report), 2, page)
    for part in [status] if cell_len(status) <= page.width else status.split(" · ", 1):
        lines += _paragraph(part, 3, page)
    return [*lines, "", *answer_lines(report, page.width, page.ascii, LONGEST_PARAGRAPH)]


def _paragraph(text: str, longest: int, page: _Page) -> list[str]:
    return clipped(wrap(text, page.width, INDENT, page.ascii), longest, page.width, page.ascii)


def _notes(remarks: Sequence[str], page: _Page, count: int) -> list[str]:
    texts = [f"Note: {clean(text)}" for text in remarks[:count]]
    texts += [f"There are {len(remarks) - count} more notes."] * (count < len(remarks))
    lines = [line for text in texts for line in _paragraph(text, LONGEST_PARAGRAPH, page)]
    return [""] * bool(lines) + lines


def _alert(alert: tables.Alert, page: _Page, above: str, count: int) -> list[str]:
    if count:
        return ["", *alert_lines(alert, page.width, page.ascii, count, LONGEST_PARAGRAPH, above)]
    names = listing(one.subject for one in alert.evidence if one.subject)
    text = f"! {alert.code}: {names or alert.evidence[0].message}"
    return [cut(to_ascii(text) if page.ascii else text, page.width, page.ascii)]


def _topic(table: Table) -> str:
    """`Lines: step seq=16` is about lines."""
    return re.split(r":|,| within | of ", table.title)[0].lower().removeprefix("no ")


def _left_out(topics: list[str], rest: str, page: _Page) -> str:
    """One line, with as many of the topics as it has room for."""
    topics = list(dict.fromkeys(topics))

    def choices() -> Iterator[str]:
        for count in range(len(topics), 0, -1):
            more = f" and {len(topics) - count} more" * (count < len(topics))
            named = ", ".join(topics[:count])
            named = named + more if more else " and ".join(named.rsplit(", ", 1))
            yield f"Left out: {named}. See {rest}"

    texts = (to_ascii(text) if page.ascii else text for text in choices())
    return next((text for text in texts if cell_len(text) <= page.width), f"More: {rest}")
