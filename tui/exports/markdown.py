"""The report for a pull request, in GitHub's Markdown."""

import re
from dataclasses import replace

from ...engine.analysis.compare import ABReport, Comparison
from ...engine.analysis.limits import CODE
from ...engine.analysis.report import Report
from .. import document as tables
from ..document import compared
from ..document.lines import changed_lines
from ..document.text_table import Table
from ..text import clean

# What a comparison keeps to, since it is meant for a comment.
MOST_SERIES, MOST_ITEMS, MOST_ROWS, LONGEST_ITEM = 12, 4, 60, 400

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8288;"}  # the joiner stops a mention
# Inline marks; an underscore unless within a word; what makes a bare link or an emoji.
_MARKS = re.compile(
    r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|[&<>@]", re.IGNORECASE
)
_STARTS_A_BLOCK = re.compile(r"^(\d*)([-+=.)])(?=[\s=-]|$)")


def markdown_report(report: Report) -> str:
    if isinstance(report, ABReport) and report.comparison:
        return markdown_comparison(report.comparison, report)
    blocks = [f"# {escape(tables.title(report))}", _paragraph(tables.status(report))]
    blocks += [*map(_paragraph, report.remarks), "## Findings", _findings(report)]
    blocks += map(_table, tables.results(report))
    details = [*tables.details(report), tables.environment(report)]
    # GitHub folds this block, which keeps a pull request short.
    blocks += ["<details><summary>Points and environment</summary>", *map(_table, details)]
    return "\n\n".join([*blocks, "</details>"]) + "\n"


def markdown_comparison(found: Comparison, report: Report | None = None) -> str:
    """However large the study, it fits in a comment. `report` is of a run that measured both."""
    ranked = {
        id(p): p for gate in ("slower", "unclear", "faster") for p, _ in found.failing([gate])
    }
    ranked |= {id(pair): pair for pair in found.pairs if pair.memory and pair.memory.changed}
    changed = [*ranked.values()]
    listed = [*changed, *(pair for pair in found.pairs if id(pair) not in ranked)][:MOST_SERIES]
    shown = replace(found, pairs=tuple(listed))
    blocks = [f"## {escape(compared.headline(found)[1])}"]
    if report:
        blocks.append(_paragraph(f"{tables.title(report)}: {compared.sides(report)}."))
    sentences = [*compared.verdicts(shown).notes]
    if left := len(found.pairs) - len(listed):
        more = max(0, len(changed) - len(listed))
        sentences.append(f"{left} more series, of which {more or 'none'} changed or are unclear.")
    limits = [one for one in tables.alerts(report) if one.code == CODE] if report else []
    breaches = [f"{CODE}: {one.text}" for alert in limits for one in alert.evidence]
    cautions = [f"Caution: {text}" for text in found.cautions]
    items = [*sentences, *breaches[:MOST_ITEMS], *cautions[:MOST_ITEMS]]
    blocks.append("\n".join(f"- {_paragraph(text[:LONGEST_ITEM])}" for text in items))
    lines = [*filter(None, map(changed_lines, changed))][:MOST_ITEMS]
    blocks += [_table(replace(table, rows=table.rows[:MOST_ITEMS]), "###") for table in lines]
    folded = (compared.terms(shown), compared.what_else_differs(found))
    blocks.append("<details><summary>Terms, and what else differs</summary>")
    blocks += [_table(replace(t, rows=t.rows[:MOST_ROWS]), "###") for t in folded if t]
    return "\n\n".join([*blocks, "</details>"]) + "\n"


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


def _table(table: Table, level: str = "##") -> str:
    blocks = [f"{level} {escape(table.title)}"]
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
