"""The whole report as text, and the pieces that the short one shares with it."""

from collections.abc import Iterable

from rich.cells import cell_len

from ...engine.analysis.report import Report
from .. import document as tables
from ..document.answer import answer, heading
from ..document.findings import MOST_EVIDENCE, Alert, parts_of_line
from ..document.layout import cut, wrap
from ..document.text_table import Table
from ..text import clean, to_ascii
from . import LOG_WIDTH

INDENT = "  "
MOST_KERNELS = 6  # for each device or series; the other formats have them all
LABEL_WIDTH = len("Caution: ")
SHORTEST_SOURCE = 30  # cells; with less room, what is said of a line goes below it


def text_report(report: Report, width: int = LOG_WIDTH, ascii: bool = False) -> str:
    said = [heading(report), tables.status(report), *map(clean, report.remarks)]
    opening = Table("", (), (), tuple(said))
    body = [
        *tables.results(report, width - len(INDENT)),
        *tables.details(report, MOST_KERNELS),
        tables.environment(report),
    ]
    findings = [alert_lines(alert, width, ascii) for alert in tables.alerts(report)]
    blocks = [
        tables.table_lines(opening, width, ascii),
        answer_lines(report, width, ascii),
        *(findings or [["No findings."]]),
    ]
    return "\n\n".join(map("\n".join, blocks)) + "\n\n" + text_tables(body, width, ascii)


def text_tables(found: Iterable[Table], width: int = LOG_WIDTH, ascii: bool = False) -> str:
    return "\n\n".join("\n".join(titled_lines(table, width, ascii)) for table in found) + "\n"


def titled_lines(table: Table, width: int, ascii: bool) -> list[str]:
    body = tables.table_lines(table, width - len(INDENT), ascii)
    return [*wrap(table.title, width, INDENT, ascii), *((INDENT + line).rstrip() for line in body)]


def answer_lines(report: Report, width: int, ascii: bool, longest: int | None = None) -> list[str]:
    """`longest` limits the lines of each sentence."""
    lines, room = [], width - LABEL_WIDTH
    for name, text in answer(report).items():
        said = _code_lines(text, room, ascii) if name == "Where" else wrap(text, room, "", ascii)
        for row, line in enumerate(clipped(said, longest, room, ascii)):
            lines.append(("" if row else f"{name}:").ljust(LABEL_WIDTH) + line)
    return lines


def alert_lines(
    alert: Alert,
    width: int,
    ascii: bool,
    most: int = MOST_EVIDENCE,
    longest: int | None = None,
    said_above: str = "",
) -> list[str]:
    """The first `most` pieces of evidence, without a next step or a line that was `said_above`."""
    lines, room = wrap(f"! {alert.code}", width, INDENT, ascii), width - len(INDENT)
    alone = min(most, len(alert.told_once())) == 1  # among several, each needs its own
    for is_step, text in alert.paragraphs(most):
        if alone and (is_step or alert.is_line(text)) and text in said_above:
            continue
        said = wrap(f"Next: {text}" if is_step else text, room, INDENT, ascii)
        said = _code_lines(text, room, ascii) if alert.is_line(text) else said
        lines += [INDENT + line for line in clipped(said, longest, room, ascii)]
    return lines


def clipped(lines: list[str], longest: int | None, width: int, ascii: bool) -> list[str]:
    if longest is None or len(lines) <= longest:
        return lines
    return [*lines[: longest - 1], cut(lines[longest - 1] + " " * width, width, ascii)]


def _code_lines(text: str, width: int, ascii: bool) -> list[str]:
    """A line of the user's and what is said of it. The source is cut, and never wrapped."""
    text = to_ascii(text) if ascii else text
    place, source, said = parts_of_line(text)
    if not source:
        return wrap(text, width)
    room = width - cell_len(f"{place}      {said}")
    if room >= min(cell_len(source), SHORTEST_SOURCE):
        return [f"{place}   {cut(source, room, ascii)}   {said}"]
    below = wrap(said, width - len(INDENT))
    return [cut(f"{place}   {source}", width, ascii), *(INDENT + line for line in below)]
