"""What the dashboard's views are computed from: a report, and what the user has selected in it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

from ...engine.analysis.compare import ABReport, Comparison, Pair, compare
from ...engine.analysis.knobs import Tuning
from ...engine.analysis.plots import Mode
from ...engine.analysis.report import Report
from ...engine.analysis.series import Point, Series
from ...engine.analysis.steps.results import WatchedRun
from ...engine.analysis.surfaces import Surface
from ...engine.analysis.surfaces.predict import MOST_SIZES, Cell, HeatMap, evenly, heat_map
from ...engine.errors import InputError
from ...engine.run.watch.script import Terminal
from ...engine.session.node import Gpu
from ...engine.session.spec import Number
from .blocks import Alert, Evidence, Table
from .findings import alerts
from .names import headline_point
from .parts import Grouping, Part, PartPath, Tree, groupings, traced_tree, tree_of
from .scaling import about_series, fits

T = TypeVar("T")
Scope = Literal["related", "alone", "all"]
OPEN_FROM = 0.25  # of a call: a module this large starts out open


@dataclass(frozen=True)
class Selection:
    """None leaves the choice to the report."""

    view: str = "Overview"
    series: int | None = None
    size: Number | None = None
    code: str | None = None  # of the chosen findings
    evidence: int = 0  # which one of them
    part: PartPath = ()  # in the Breakdown's tree
    opened: Mapping[PartPath, bool] = field(default_factory=dict)  # as the user has left them
    gpu: int | None = None
    mode: Mode = "time"
    log: bool = True
    scope: Scope = "related"
    misses: bool = False  # the heat map shows how far the formula is off, in place of times
    what_if: Number | None = None  # the size in the what-if box
    typing: bool = False  # keys go to the script


@dataclass(frozen=True)
class SurfacePlace:
    """The chosen cell of a surface."""

    surface: Surface
    series: int  # of the cell's row
    heat: HeatMap
    cell: Cell


@dataclass(frozen=True)
class TreePlace:
    """The rows of the Breakdown's tree that are not folded away, and the chosen one."""

    tree: Tree
    rows: Sequence[tuple[PartPath, Part]]
    at: int

    def is_open(self, at: int) -> bool:
        return any(len(path) > len(self.rows[at][0]) for path, _ in self.rows[at + 1 : at + 2])


@dataclass(frozen=True, eq=False)
class ViewState:
    report: Report
    selection: Selection = field(default_factory=Selection)
    against: Report | None = None
    path: Path | None = None
    terminal: Terminal | None = None  # of a script that this process watches
    _cache: dict[object, Any] = field(default_factory=dict, repr=False)

    def updated(self, report: Report, path: Path | None) -> "ViewState":
        """Most updates bring only progress and telemetry, and keep what `once` has computed."""
        same = report.series == self.report.series and report.study is self.report.study
        return replace(self, report=report, path=path, _cache=self._cache if same else {})

    def compared_with(self, against: Report | None) -> "ViewState":
        return replace(self, against=against, _cache={})

    def selecting(self, **changes: Any) -> "ViewState":
        return replace(self, selection=replace(self.selection, **changes))

    def once(self, key: object, compute: Callable[[], T]) -> T:
        """Caches what depends only on `key` and the report's series."""
        if key not in self._cache:
            self._cache[key] = compute()
        found: T = self._cache[key]
        return found

    def of_report(self, build: Callable[[Report], T]) -> T:
        """Caches a table that covers every series, since there may be hundreds of them."""
        return self.once(build, lambda: build(self.report))

    @property
    def fits(self) -> Table:
        return self.once("fits", lambda: fits(self.report, every_series=True))

    @property
    def about_series(self) -> list[str]:
        if self.series is None:
            return []
        return self.once(("about", self.index), lambda: about_series(self.report, self.index))

    @cached_property
    def alerts(self) -> list[Alert]:
        return alerts(self.report)

    @cached_property
    def alert(self) -> Alert | None:
        """The chosen findings, else the worst."""
        chosen = (alert for alert in self.alerts if alert.code == self.selection.code)
        return next(chosen, self.alerts[0] if self.alerts else None)

    @property
    def evidence(self) -> Evidence | None:
        """The chosen one of them, else the first, which is about the worst series."""
        found = self.alert.evidence if self.alert else ()
        return found[min(self.selection.evidence, len(found) - 1)] if found else None

    @cached_property
    def index(self) -> int:
        """The chosen series, else the one that the chosen finding is about."""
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
            return headline_point(self.report, series) or series.points[-1]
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

    @cached_property
    def run(self) -> WatchedRun | None:
        """Of a watched script. Until one is chosen, a live sweep shows the run in progress."""
        every, selection = self.report.watched, self.selection
        if not every:
            return None
        if self.report.status == "running" and selection.size is None and selection.series is None:
            return every[-1]
        runs = [one for one in every if one.series == self.index] or [every[-1]]
        return next((one for one in runs if one.size == self.size), runs[-1])

    @property
    def tuning(self) -> Tuning | None:
        """The knobs of the chosen series, at the size nearest to the chosen one."""
        every, size = self.report.tunings, self.wanted_size
        own = [one for one in every if any(trial.series == self.index for trial in one.trials)]
        if size is None:
            return (own or every)[-1] if every else None
        return min(own or every, key=lambda one: abs((one.size or 0) - size), default=None)

    @property
    def groupings(self) -> list[Grouping]:
        if self.series:
            return groupings(self.series)
        return ["operator"] if self.report.operators else []

    @cached_property
    def tree(self) -> TreePlace | None:
        """At the chosen part, or as near as it gets. A tree of lines opens on the blamed one."""
        series, wanted, size = self.series, self.selection.part, self.size
        if not (every := self.groupings):
            return None
        by = next((one for one in every if wanted[:1] == (one,)), every[0])
        if by == "line" and len(wanted) < 2 and self.evidence:
            wanted = by, self.evidence.place
        tree = self.once(
            ("tree", self.index, by, size if by in ("line", "function") else None),
            lambda: tree_of(series, by, size) if series else traced_tree(self.report.operators),
        )

        def is_open(path: PartPath, part: Part) -> bool:
            large = by == "module" and part.seconds > OPEN_FROM * tree.whole
            return self.selection.opened.get(path, large)

        rows = tree.walk(is_open)
        above = [at for at, (path, _) in enumerate(rows) if wanted[: len(path)] == path]
        return TreePlace(tree, rows, max(above, default=0)) if rows else None

    @property
    def gpu(self) -> Gpu | None:
        """The chosen GPU, else one that the study uses, else the first."""
        every = self.report.started.node.gpus if self.report.started else ()
        wanted = self.report.gpus_in_use if self.selection.gpu is None else {self.selection.gpu}
        return next((gpu for gpu in every if gpu.index in wanted), every[0] if every else None)

    @cached_property
    def surface(self) -> SurfacePlace | None:
        """In the surface of the chosen series, else in the first that has times."""
        shown = [surface for surface in self.report.surfaces if surface.values]
        if not shown:
            return None
        surface = next((one for one in shown if self.index in one.grid.series), shown[0])
        grid, across = surface.grid, surface.grid.axes[0]
        index = min(surface_rows(surface), key=lambda index: abs(index - self.index))
        *held, (_, row) = grid.series[index].items()
        heat = self.once(("heat", min(grid.series), *held), lambda: heat_map(surface, dict(held)))
        cells, size = heat.rows[row], self.wanted_size
        if size is None:
            size = ([cell for cell in cells if cell.seconds] or cells)[-1].sizes[across]
        cell = min(cells, key=lambda cell: abs(cell.sizes[across] - size))
        return SurfacePlace(surface, index, heat, cell)


def surface_rows(surface: Surface) -> list[int]:
    """The series that have a row in one of its heat maps."""
    grid, down = surface.grid, surface.grid.axes[-1]
    shown = evenly(grid.values(down), MOST_SIZES)
    rows = (index for index, sizes in grid.series.items() if sizes[down] in shown)
    return sorted(rows, key=lambda index: grid.place(index, 0))


def neighbour(items: Sequence[T], current: T, step: int) -> T:
    """The item `step` places on, stopping at the ends."""
    place = items.index(current) if current in items else 0
    return items[min(max(place + step, 0), len(items) - 1)]
