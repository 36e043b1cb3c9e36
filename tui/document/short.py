"""The report that is printed by default: the answer first, and never over 80 lines.

Each part can be shown at several lengths. Parts ask for room in the order of their importance,
and are printed in the order in which they are best read.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ...engine.analysis.finding import DOUBTS, SERIOUS
from ...engine.analysis.report import Report
from ..text import clean
from .answer import answer, heading, lead_series, no_findings, only_failed, purpose, to_act_on
from .blocks import Alert, Block, Note, Paragraph, Row, SourceLine, Table, Verbatim
from .breakdown import modules_table, operators_table
from .cells import value_of
from .compared import comparison_of
from .context import status_parts
from .findings import alerts, telling, told_once
from .lines import lines_of
from .measured import skipped
from .reports import results
from .scaling import fits
from .surfaces import surface_terms

MOST_LINES = 80
COMFORTABLE = 56  # a table that nothing points to is added only while the report is this short
FEW_ROWS, SOME_ROWS, MANY_ROWS = 5, 8, 16
# What the last line calls a block, where that is not its id.
_TOPICS = {
    "best": "best configuration",
    "best-by-size": "best configuration",
    "budget-sizes": "budget",
    "budget-terms": "budget",
    "changed-lines": "lines that changed",
    "changed-modules": "modules that changed",
    "differences": "what else differs",
    "distance": "distance from the peak",
    "no-lines": "lines",
    "operator-kernels": "kernels",
    "ratios": "expected ratios",
    "run-parts": "where the run went",
    "surface-times": "times",
}

Height = Callable[[Sequence[Block]], int]  # the lines that these blocks take, once laid out


@dataclass
class _Part:
    topic: str
    items: int
    cut_to: Callable[[int], Sequence[Block]]  # with this many of its items
    shown: int
    blocks: Sequence[Block]


class _Page:
    def __init__(self, height: Height) -> None:
        self.height = height
        self.parts: list[_Part] = []

    def add(self, topic: str, items: int, cut_to: Callable[[int], Sequence[Block]]) -> _Part:
        self.parts.append(_Part(topic, items, cut_to, 0, cut_to(0)))
        return self.parts[-1]

    def add_block(self, block: Table | Verbatim, first: Sequence[int | None] = ()) -> _Part:
        def cut_to(count: int) -> list[Block]:
            return [abridged(block, count, first)] if count else []

        return self.add(_topic(block), _items_in(block), cut_to)

    def grow(
        self, parts: Iterable[_Part], to: int, limit: int = MOST_LINES - 2, least: int = 1
    ) -> None:
        """Each to as many of `to` items as there is room for. The last two lines are kept free."""
        for part in parts:
            counts = range(min(to, part.items, limit), max(part.shown, least - 1), -1)
            fits = partial(self._fits, part, limit)
            # The most is tried by itself: a whole table needs no line to say what is missing.
            at = bisect_left(counts, True, 1, key=fits) if counts and not fits(counts[0]) else 0
            if at < len(counts):
                part.shown, part.blocks = counts[at], part.cut_to(counts[at])

    def _fits(self, grown: _Part, limit: int, count: int) -> bool:
        parts = (grown.cut_to(count) if part is grown else part.blocks for part in self.parts)
        return self.height([block for blocks in parts for block in blocks]) <= limit


def short_report(report: Report, width: int, height: Height, rest: str) -> list[Block]:
    """Every finding's code is there, however little room is left. `rest` gives what is not."""
    if report.tried:
        return _of_tuning(report, height, rest)
    page, found, changes = _Page(height), alerts(report), comparison_of(report)
    lead, said, advised = lead_series(report), answer(report), to_act_on(report)
    first = [lead, *(one.series for alert in found for one in alert.evidence)]
    above = {one.text for one in said} | ({advised[1].next_step} if advised else set())

    def findings(wanted: Callable[[str], bool]) -> list[_Part]:
        return [
            page.add("findings", len(told_once(one)), partial(_alert, one, above))
            for one in found
            if wanted(one.code)
        ]

    page.add("", 0, lambda _: [*_title(report, height), *said])
    remarks = [*dict.fromkeys([*report.remarks, *(changes.cautions if changes else ())])]
    notes = page.add("notes", len(remarks), partial(_notes, remarks))
    serious = findings(SERIOUS.__contains__)
    if only_failed(report):
        page.grow([*serious, notes], MOST_LINES)
        return [block for part in page.parts for block in part.blocks]
    asked = purpose(report)
    main = [page.add_block(block, first) for block in asked]
    causes = findings(lambda code: code not in (*SERIOUS, *DOUBTS))
    doubts = findings(DOUBTS.__contains__)
    page.add(
        "", 0, lambda _: [] if found or changes or report.spec.attach else [no_findings(report)]
    )
    near = [] if changes else _near(report, lead)
    evidence = [page.add_block(table, first) for table in near if table not in asked]
    placed, extras = [*asked, *near], []
    topics = set(map(_topic, placed))
    # The comparison's tables are above, in another order or as notes.
    above_ids = {"cautions", *(block.id for block in asked)} if changes else set()
    for block in results(report, width):
        if block in placed or block.id in above_ids:
            continue
        part = page.add_block(block)
        if isinstance(block, Table) and block.rows and part.topic not in topics and not changes:
            if block.id == "times" and block.series == (lead,):
                continue  # the answer has that time
            topics.add(part.topic)
            extras.append(part)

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
    page.grow([part for part in evidence if part.topic in ("modules", "operators")], SOME_ROWS)
    page.grow(evidence, MANY_ROWS, COMFORTABLE)
    for part in extras:
        page.grow([part], part.items, COMFORTABLE, least=part.items)

    missing = [part.topic for part in page.parts if part.shown < part.items]
    missing += [*["points"] * bool(report.series), "environment"]
    shown = (block for part in page.parts for block in part.blocks)
    return [*shown, _left_out(list(dict.fromkeys(missing)), rest, height)]


def _of_tuning(report: Report, height: Height, rest: str) -> list[Block]:
    """The findings are about the script as it was, so they are left to the full report."""
    page, remarks = _Page(height), [*dict.fromkeys(report.remarks)]
    page.add("", 0, lambda _: [*_title(report, height), *answer(report)])
    notes = page.add("notes", len(remarks), partial(_notes, remarks))
    parts = [page.add_block(block) for block in purpose(report)]
    page.grow([notes, *(part for part in parts if part.topic != "remedies not tried")], MOST_LINES)
    page.grow(parts * (not report.chosen), MOST_LINES)
    missing = [part.topic for part in page.parts if part.shown < part.items]
    shown = (block for part in page.parts for block in part.blocks)
    return [*shown, _left_out([*missing, "the original's breakdown"], rest, height)]


def _near(report: Report, lead: int | None) -> list[Table]:
    """What the answer rests on."""
    own = (one for one in report.surfaces if one.formula and lead in one.grid.series)
    series = [] if lead is None else [report.series[lead]]
    tables = [table(report, one) for one in series for table in (modules_table, operators_table)]
    tables += lines_of(report, lead), *map(surface_terms, own), fits(report), skipped(report)
    return [table for table in tables if table]


def _title(report: Report, height: Height) -> list[Paragraph]:
    """A status that is too long for one line breaks after the ending."""
    ending, *facts = status_parts(report)
    lines = [" · ".join([ending, *facts])]
    if height([Paragraph("status", lines[0])]) > 1:
        lines = [ending, " · ".join(facts)]
    status = (Paragraph("status", text, role="note") for text in lines if text)
    return [Paragraph("title", heading(report), role="title"), *status]


def _notes(remarks: Sequence[str], count: int) -> list[Paragraph]:
    notes = [Paragraph("remark", clean(text), "Note") for text in remarks[:count]]
    if count < len(remarks):
        notes.append(Paragraph("remark", f"There are {len(remarks) - count} more notes."))
    return notes


def _alert(alert: Alert, above: set[str | SourceLine], count: int) -> list[Alert]:
    """A lone piece of evidence leaves out the line and the next step that are in the answer."""
    said = telling(alert, count).paragraphs
    if count == 1:
        said = tuple(one for one in said if one.id not in ("line", "next") or one.text not in above)
    return [replace(alert, paragraphs=said)]


def _topic(block: Table | Verbatim) -> str:
    return _TOPICS.get(block.id, block.id.replace("-", " "))


def _left_out(topics: list[str], rest: str, height: Height) -> Paragraph:
    """One line, with as many of the topics as it has room for."""
    for count in range(len(topics), 0, -1):
        more = [f"{len(topics) - count} more"] * (count < len(topics))
        *others, last = [*topics[:count], *more]
        named = f"{', '.join(others)} and {last}" if others else last
        line = Paragraph("left-out", f"{named}. See {rest}", "Left out")
        if height([line]) == 1:
            return line
    return Paragraph("left-out", rest, "More")


def _items_in(block: Table | Verbatim) -> int:
    return len(block.groups if isinstance(block, Verbatim) else block.rows or block.notes)


def abridged(
    block: Table | Verbatim, count: int, first: Sequence[int | None] = ()
) -> Table | Verbatim:
    """With `count` items, in their order. Rows about the series in `first` are kept first.

    A note goes only when every row that it is about has gone, so no number loses its caveat.
    """
    if (missing := _items_in(block) - count) <= 0:
        return block
    more = Note(f"… and {missing} more.")
    if isinstance(block, Verbatim):
        return replace(block, groups=block.groups[:count], notes=(more, *block.notes))
    if not block.rows:
        return replace(block, notes=(*block.notes[:count], more))
    by = next((at for at, column in enumerate(block.columns) if column.ranks), None)
    order = {series: rank for rank, series in enumerate(dict.fromkeys(first))}

    def rank(row: Row) -> tuple[float, ...]:
        if by is None:
            return (len(order) if row.series is None else order.get(row.series, len(order)),)
        whole = row.role in ("total", "remainder")
        return not whole, row.role == "memo", -abs(value_of(row.cells[by]) or 0.0)

    kept = set(sorted(range(len(block.rows)), key=lambda at: rank(block.rows[at]))[:count])
    notes = (Note(n.text) for n in block.notes if not n.rows or kept.intersection(n.rows))
    return replace(block, rows=tuple(block.rows[at] for at in sorted(kept)), notes=(more, *notes))
