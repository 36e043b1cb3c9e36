"""What the dashboard shows: a report, and what the user has selected in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

from textual.message import Message

from ...engine.analysis.compare import ABReport, Comparison, Pair, compare
from ...engine.analysis.plots import Mode
from ...engine.analysis.report import Report
from ...engine.analysis.series import Point, Series
from ...engine.errors import InputError
from ...engine.run.watch.script import Terminal
from ...engine.session.spec import Number
from .. import document as tables
from ..document.blocks import Table

T = TypeVar("T")
Scope = Literal["related", "alone", "all"]


@dataclass(frozen=True)
class Selection:
    """None leaves the choice to the report."""

    view: str | None = None
    series: int | None = None
    size: Number | None = None
    code: str | None = None  # of the chosen findings
    evidence: int = 0  # which one of them
    line: tuple[str, int] | None = None  # a file, and a line in it
    by_function: bool = False
    gpu: int | None = None
    mode: Mode = "time"
    log: bool = True
    scope: Scope = "related"
    what_if: Number | None = None  # the size in the what-if box
    typing: bool = False  # keys go to the script


class Select(Message):
    """Asks the dashboard to change these fields of its selection."""

    def __init__(self, **changes: Any) -> None:
        super().__init__()
        self.changes = changes


@dataclass(frozen=True, eq=False)
class DashboardState:
    report: Report
    selection: Selection = field(default_factory=Selection)
    against: Report | None = None
    path: Path | None = None
    _by_series: dict[object, Any] = field(default_factory=dict, repr=False)
    terminal: Terminal | None = None  # of a script that this process watches

    def updated(self, report: Report, path: Path | None) -> "DashboardState":
        """Most updates bring only progress and telemetry, and keep what `once` has computed."""
        same = report.series == self.report.series and report.study is self.report.study
        return replace(self, report=report, path=path, _by_series=self._by_series if same else {})

    def compared_with(self, against: Report | None) -> "DashboardState":
        return replace(self, against=against, _by_series={})

    def selecting(self, **changes: Any) -> "DashboardState":
        return replace(self, selection=replace(self.selection, **changes))

    def once(self, key: object, compute: Callable[[], T]) -> T:
        """Caches what depends only on `key` and the report's series."""
        if key not in self._by_series:
            self._by_series[key] = compute()
        found: T = self._by_series[key]
        return found

    @property
    def fits(self) -> Table:
        return self.once("fits", lambda: tables.fits(self.report, every_series=True))

    @property
    def answers(self) -> Table:
        return self.once("answers", lambda: tables.answers(self.report))

    @property
    def about_series(self) -> list[str]:
        if self.series is None:
            return []
        return self.once(
            ("about", self.index), lambda: tables.about_series(self.report, self.index)
        )

    def precompute(self) -> None:
        """Fills the cache with what is slow for many series. It is meant for another thread."""
        _ = self.fits, self.answers, self.about_series, self.comparison

    @cached_property
    def alerts(self) -> list[tables.Alert]:
        return tables.alerts(self.report)

    @cached_property
    def alert(self) -> tables.Alert | None:
        """The chosen findings, else the worst."""
        chosen = (alert for alert in self.alerts if alert.code == self.selection.code)
        return next(chosen, self.alerts[0] if self.alerts else None)

    @property
    def evidence(self) -> tables.Evidence | None:
        """The chosen one of them, else the first, which is about the worst series."""
        found = self.alert.evidence if self.alert else ()
        return found[min(self.selection.evidence, len(found) - 1)] if found else None

    @cached_property
    def index(self) -> int:
        """The chosen series, else the one that the verdict is about."""
        index = self.selection.series
        if index is None and self.evidence:
            index = self.evidence.series
        return max(0, min(index or 0, len(self.report.series) - 1))

    @property
    def series(self) -> Series | None:
        return self.report.series[self.index] if self.report.series else None

    @property
    def wanted_size(self) -> Number | None:
        """The chosen size, else that of `--at`. It need not have been measured."""
        return self.report.spec.options.at if self.selection.size is None else self.selection.size

    @cached_property
    def point(self) -> Point | None:
        """The series' point nearest to the chosen size, else the one at the size that matters."""
        series, size = self.series, self.selection.size
        if series is None or not series.points:
            return None
        if size is None:
            return tables.headline_point(self.report, series) or series.points[-1]
        return min(series.points, key=lambda point: abs((point.size or 0) - size))

    @property
    def size(self) -> Number | None:
        return self.point.size if self.point else None

    @property
    def comparison(self) -> Comparison | None:
        """None until the two sessions have a series in common."""
        if isinstance(self.report, ABReport) and self.against is None:
            return self.report.comparison

        def compute() -> Comparison | None:
            try:
                return compare(self.against, self.report) if self.against else None
            except InputError:
                return None

        return self.once("comparison", compute)

    @cached_property
    def pair(self) -> Pair | None:
        """The chosen series in both sessions."""
        pairs = self.comparison.pairs if self.comparison else ()
        return next((pair for pair in pairs if pair.b == self.series), None)


def neighbour(items: Sequence[T], current: T, step: int) -> T:
    """The item `step` places on, stopping at the ends."""
    place = items.index(current) if current in items else 0
    return items[min(max(place + step, 0), len(items) - 1)]
