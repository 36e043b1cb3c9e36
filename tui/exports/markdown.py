"""Blocks in GitHub's Markdown, for a pull request."""

import re
from collections.abc import Iterator
from itertools import groupby

from ...engine.analysis.report import Report
from ..document.blocks import Alert, Block, Document, Group, Paragraph, Table, Verbatim
from ..document.compared import comparison_of
from ..document.reports import comment, full_report

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8288;"}  # the joiner stops a mention
# Inline marks; an underscore unless within a word; what makes a bare link or an emoji.
_MARKS = re.compile(
    r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|[&<>@]", re.IGNORECASE
)
_STARTS_A_BLOCK = re.compile(r"^(\d*)([-+=.)])(?=[\s=-]|$)")


def markdown_report(report: Report) -> str:
    changes = comparison_of(report)
    return as_markdown(comment(changes, report) if changes else full_report(report))


def as_markdown(document: Document) -> str:
    return _document(document, level=2) + "\n"


def _document(document: Document, level: int) -> str:
    runs = (
        ("\n" if listed else "\n\n").join(text for block in run for text in _block(block, level))
        for listed, run in groupby(document, _is_item)
    )
    return "\n\n".join(runs)


def _is_item(block: Block | Group) -> bool:
    return isinstance(block, Alert) or (isinstance(block, Paragraph) and block.role == "item")


def _block(block: Block | Group, level: int) -> Iterator[str]:
    match block:
        case Group(folded=True):
            yield f"<details><summary>{_escape(block.title)}</summary>"
            yield from (_document(block.blocks, level), "</details>")
        case Group():
            yield f"{'#' * level} {_escape(block.title)}"
            yield _document(block.blocks, level + 1)
        case Paragraph(role="title"):
            yield f"# {_escape(str(block.text))}"
        case Paragraph():
            yield "- " * _is_item(block) + _paragraph(block)
        case Alert():
            yield f"- **{_escape(block.code)}**"
            yield from (f"  - {_paragraph(one)}" for one in block.paragraphs)
        case Table() | Verbatim():
            yield f"{'#' * level} {_escape(block.title)}"
            if body := _rows(block) if isinstance(block, Table) else _fenced(block.lines):
                yield "\n".join(body)
            yield from (_prose(note.text) for note in block.notes)


def _rows(table: Table) -> list[str]:
    if not table.rows:
        return []
    header = [_escape(column.title) for column in table.columns]
    rule = ["---:" if column.numeric else "---" for column in table.columns]
    rows = ([_escape(str(cell)) for cell in row.cells] for row in table.rows)
    return [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]


def _fenced(lines: list[str]) -> list[str]:
    longest = max(map(len, re.findall("`+", " ".join(lines))), default=0)
    fence = "`" * max(3, longest + 1)
    return [fence, *lines, fence]


def _paragraph(one: Paragraph) -> str:
    return f"*{one.label}:* " * bool(one.label) + _prose(str(one.text))


def _prose(text: str) -> str:
    return _STARTS_A_BLOCK.sub(r"\1\\\2", _escape(text).strip())


def _escape(text: str) -> str:
    return _MARKS.sub(lambda mark: _ENTITIES.get(mark[0], "\\" + mark[0]), text)
