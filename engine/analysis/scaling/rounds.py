"""A series' table of rounds by sizes, holding the median of each visit."""

from statistics import median

import numpy as np

from ...session.events import Samples
from ...session.spec import Number
from .arrays import Floats
from .panel import Panel, estimate_panel

# Past this many rows, each three become one, by their median. That bounds the cost of an update.
MOST_ROWS, MERGED = 240, 3
ENOUGH_UNMARKED = 3  # rounds: the fewest whose median survives an outlier

Cells = dict[int, list[float]]  # by row


class _Column:
    def __init__(self) -> None:
        self.every: Cells = {}
        self.unmarked: Cells = {}
        self.rounds = self.unmarked_rounds = 0
        self.last_round = self.last_unmarked = -1

    def add(self, ordinal: int, row: int, value: float, marked: bool) -> None:
        self.every.setdefault(row, []).append(value)
        self.rounds += ordinal != self.last_round
        self.last_round = ordinal
        if not marked:
            self.unmarked.setdefault(row, []).append(value)
            self.unmarked_rounds += ordinal != self.last_unmarked
            self.last_unmarked = ordinal

    def merge(self) -> None:
        self.every, self.unmarked = _merged(self.every), _merged(self.unmarked)

    def cells(self) -> Cells:
        return self.unmarked if len(self.unmarked) >= ENOUGH_UNMARKED else self.every


def _merged(cells: Cells) -> Cells:
    merged: Cells = {}
    for row, values in cells.items():
        merged.setdefault(row // MERGED, []).append(median(values))
    return merged


class RoundTable:
    def __init__(self) -> None:
        self._columns: dict[Number | None, _Column] = {}
        self._ordinals: dict[tuple[int, int], int] = {}
        self._processes: list[int] = []  # by ordinal
        self._stride = 1  # rounds in a row
        self._first_at: float | None = None
        self._timed = False  # whether the rounds are known to follow each other in time
        self._panel: Panel | None = None

    def add(self, event: Samples, value: float) -> None:
        """Record a visit whose median was `value`."""
        ordinal = self._ordinals.setdefault((event.process, event.round), len(self._ordinals))
        if ordinal == len(self._processes):
            self._processes.append(event.process)
            if ordinal >= MOST_ROWS * self._stride:
                self._stride *= MERGED
                for other in self._columns.values():
                    other.merge()
        column = self._columns.get(event.size)
        if column is None:
            column = self._columns[event.size] = _Column()
        column.add(ordinal, ordinal // self._stride, value, bool(event.marks))
        if self._first_at is None:
            self._first_at = event.at
        self._timed = self._timed or event.at != self._first_at
        self._panel = None

    def rounds(self, size: Number | None, *, unmarked: bool = False) -> int:
        column = self._columns.get(size)
        if column is None:
            return 0
        return column.unmarked_rounds if unmarked else column.rounds

    def starting(self, rounds: int) -> bool:
        return self._timed and len(self._ordinals) < rounds

    def panel(self) -> Panel | None:
        if self._panel is None and self._columns:
            processes = np.array(self._processes[:: self._stride], dtype=float)
            table: Floats = np.full((len(processes), len(self._columns)), np.nan)
            for index, column in enumerate(self._columns.values()):
                cells = column.cells()
                values = [cell[0] if len(cell) == 1 else median(cell) for cell in cells.values()]
                table[list(cells), index] = values
            self._panel = estimate_panel(list(self._columns), table, processes, self._timed)
        return self._panel
