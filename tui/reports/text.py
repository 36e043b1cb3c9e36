"""The report for a terminal or a log."""

from collections.abc import Iterable

from ...engine.analysis.report import Report
from .. import tables
from ..table import Table
from ..tables.layout import wrap
from ..text import clean
from . import LOG_WIDTH

INDENT = "  "
MOST_KERNELS = 6  # for each device or series; the other formats have them all


def text_report(report: Report, width: int = LOG_WIDTH, ascii: bool = False) -> str:
    heading = [tables.title(report), tables.status(report), *map(clean, report.remarks)]
    opening = Table("", (), (), tuple(heading))
    body = [
        *tables.results(report, width - len(INDENT)),
        *tables.details(report, MOST_KERNELS),
        tables.environment(report),
    ]
    blocks = [tables.table_lines(opening, width, ascii), _findings(report, width, ascii)]
    return "\n\n".join(map("\n".join, blocks)) + "\n\n" + text_tables(body, width, ascii)


def text_tables(found: Iterable[Table], width: int = LOG_WIDTH, ascii: bool = False) -> str:
    blocks = []
    for table in found:
        body = tables.table_lines(table, width - len(INDENT), ascii)
        title = wrap(table.title, width, INDENT, ascii)
        blocks.append("\n".join([*title, *((INDENT + line).rstrip() for line in body)]))
    return "\n\n".join(blocks) + "\n"


def _findings(report: Report, width: int, ascii: bool) -> list[str]:
    lines: list[str] = []
    for alert in tables.alerts(report):
        lines += ["", *wrap(f"! {alert.code}", width, INDENT, ascii)]
        for is_step, text in alert.paragraphs():
            paragraph = f"Next: {text}" if is_step else text
            lines += [INDENT + line for line in wrap(paragraph, width - 2, INDENT, ascii)]
    return lines[1:] or ["No findings."]
