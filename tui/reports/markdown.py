"""The report for a pull request, in GitHub's Markdown."""

import re
from collections.abc import Iterable

from ...engine.analysis.report import Report
from .. import tables
from ..table import Table
from ..text import clean

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8288;"}  # the joiner stops a mention
# Inline marks; an underscore unless within a word; what makes a bare link or an emoji.
_MARKS = re.compile(
    r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|[&<>@]", re.IGNORECASE
)
_STARTS_A_BLOCK = re.compile(r"^(\d*)([-+=.)])(?=[\s=-]|$)")


def markdown_report(report: Report) -> str:
    blocks = [f"# {escape(tables.title(report))}", _paragraph(tables.status(report))]
    blocks += [*map(_paragraph, report.remarks), "## Findings", _findings(report)]
    blocks += map(_table, tables.results(report))
    details = [*tables.details(report), tables.environment(report)]
    # GitHub folds this block, which keeps a pull request short.
    blocks += ["<details><summary>Points and environment</summary>", *map(_table, details)]
    return "\n\n".join([*blocks, "</details>"]) + "\n"


def markdown_tables(found: Iterable[Table]) -> str:
    return "\n\n".join(map(_table, found)) + "\n"


def escape(text: str) -> str:
    return _MARKS.sub(lambda mark: _ENTITIES.get(mark[0], "\\" + mark[0]), clean(text))


def _paragraph(text: str) -> str:
    return _STARTS_A_BLOCK.sub(r"\1\\\2", escape(text).strip())


def _findings(report: Report) -> str:
    lines = []
    for alert in tables.alerts(report):
        lines.append(f"- **{escape(alert.code)}**")
        lines += [
            f"  - {'*Next:* ' * is_step}{_paragraph(text)}" for is_step, text in alert.paragraphs()
        ]
    return "\n".join(lines) or "None."


def _table(table: Table) -> str:
    blocks = [f"## {escape(table.title)}"]
    if table.rows:
        rule = ["---:" if column.numeric else "---" for column in table.columns]
        header = [escape(column.title) for column in table.columns]
        rows = [header, rule, *([*map(escape, row)] for row in table.rows)]
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    if table.lines:
        longest = max(map(len, re.findall("`+", " ".join(table.lines))), default=0)
        fence = "`" * max(3, longest + 1)
        blocks.append("\n".join([fence, *table.lines, fence]))
    return "\n\n".join([*blocks, *map(_paragraph, table.notes)])
