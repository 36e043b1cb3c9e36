"""Paragraphs and tables, one under another. Widgets are kept from one update to the next."""

from collections.abc import Iterable
from dataclasses import replace

from rich.text import Text
from textual.containers import VerticalGroup

from ...document.blocks import Table, Verbatim
from ...plot.palette import FAINT, PLAIN
from ..lines import BLANK, heading, line
from .drawing import Paragraph, Prose
from .table import ReportTable, Section

Block = Paragraph | Table | Verbatim | Section


def titled(title: str) -> Paragraph:
    """A heading with a blank line above it."""
    return lambda width: [BLANK, *heading(title, width)]


def notes(texts: Iterable[object]) -> list[Text]:
    return [line((str(text), FAINT)) for text in texts]


def untitled(table: Table) -> Table:
    return replace(table, title="")


class Document(VerticalGroup):
    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._prose: list[Prose] = []  # before each table, and after the last
        self._tables: list[ReportTable] = []

    def show(self, blocks: Iterable[Block]) -> None:
        runs: list[list[Paragraph]] = [[]]
        sections: list[Section] = []
        for block in blocks:
            if isinstance(block, Verbatim):
                runs[-1] += [titled(block.title)] * bool(block)
                runs[-1] += [line((t, FAINT if t.startswith("#") else PLAIN)) for t in block.lines]
                continue
            section = Section(block) if isinstance(block, Table) else block
            if not isinstance(section, Section):
                runs[-1].append(section)
            elif table := section.table:
                runs[-1] += [titled(table.title)] * bool(table.title)
                if table.rows:
                    sections.append(section)
                    runs.append([])
                runs[-1] += (
                    notes(table.notes) if table.rows else (line(n.text) for n in table.notes)
                )
        self._grow(len(sections))
        for at, prose in enumerate(self._prose):
            prose.show(runs[at] if at < len(runs) else ())
        for at, widget in enumerate(self._tables):
            widget.show(sections[at] if at < len(sections) else Section(Table("", "")))

    def _grow(self, tables: int) -> None:
        added: list[Prose | ReportTable] = []
        while len(self._prose) <= tables:
            if self._prose:
                self._tables.append(ReportTable())
                added.append(self._tables[-1])
            self._prose.append(Prose())
            added.append(self._prose[-1])
        self._prose[0].leading_blanks = False
        if added:
            self.mount_all(added)
