"""What a view is, and what it is given to draw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeVar

from textual.strip import Strip

from ....engine.analysis.plots import Mode
from ....engine.analysis.report import Report
from ....engine.analysis.series import Point, Series
from ....engine.session.spec import Number
from ... import tables

T = TypeVar("T")
Scope = Literal["related", "alone", "all"]


@dataclass(frozen=True)
class Focus:
    """What the user has chosen to look at. None leaves the choice to the report."""

    view: str | None = None
    series: int | None = None
    size: Number | None = None
    code: str | None = None  # of the chosen findings
    evidence: int = 0  # which one of them
    gpu: int | None = None
    scroll: int = 0
    mode: Mode = "time"
    log: bool = True
    scope: Scope = "related"


@dataclass(frozen=True)
class Scene:
    report: Report
    focus: Focus = field(default_factory=Focus)
    against: Report | None = None
    path: Path | None = None
    asked: Number | None = None  # the size in the what-if box
    _memo: dict[object, object] = field(default_factory=dict, compare=False, repr=False)

    def updated(self, report: Report) -> "Scene":
        """Most updates bring only progress and telemetry, and keep what `once` has computed."""
        same = report.series == self.report.series and report.study is self.report.study
        return replace(self, report=report, _memo=self._memo if same else {})

    def focused(self, focus: Focus) -> "Scene":
        return replace(self, focus=focus)

    def once(self, key: object, compute: Callable[[], T]) -> T:
        """For what depends only on `key` and the report's series."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]  # type: ignore[return-value]

    @cached_property
    def alerts(self) -> list[tables.Alert]:
        return tables.alerts(self.report)

    @property
    def alert(self) -> tables.Alert | None:
        """The chosen findings, else the worst."""
        chosen = (alert for alert in self.alerts if alert.code == self.focus.code)
        return next(chosen, self.alerts[0] if self.alerts else None)

    @property
    def evidence(self) -> tables.Evidence | None:
        alert = self.alert
        return alert.evidence[min(self.focus.evidence, len(alert.evidence) - 1)] if alert else None

    @property
    def index(self) -> int:
        """The chosen series, else the one that the verdict is about."""
        index = self.focus.series
        if index is None and self.evidence:
            index = self.evidence.series
        return max(0, min(index or 0, len(self.report.series) - 1))

    @property
    def series(self) -> Series | None:
        return self.report.series[self.index] if self.report.series else None

    @property
    def point(self) -> Point | None:
        """The series' point nearest to the chosen size, else the one at the size that matters."""
        series, size = self.series, self.focus.size
        if series is None or not series.points:
            return None
        if size is None:
            return tables.headline_point(self.report, series) or series.points[-1]
        return min(series.points, key=lambda point: abs((point.size or 0) - size))

    @property
    def size(self) -> Number | None:
        point = self.point
        return point.size if point else None


def neighbour(items: Sequence[T], current: T, step: int) -> T:
    """The item `step` places on, stopping at the ends."""
    place = items.index(current) if current in items else 0
    return items[min(max(place + step, 0), len(items) - 1)]


def scroll(scene: Scene, step: int) -> Focus:
    return replace(scene.focus, scroll=max(0, scene.focus.scroll + step))


def stay(scene: Scene, step: int) -> Focus:
    return scene.focus


def next_series(scene: Scene, step: int) -> Focus:
    every = range(len(scene.report.series) or 1)
    return replace(scene.focus, series=neighbour(every, scene.index, step), scroll=0)


def next_size(scene: Scene, step: int) -> Focus:
    if scene.series is None or scene.point is None:
        return scene.focus
    sizes = [point.size for point in scene.series.points]
    return replace(scene.focus, series=scene.index, size=neighbour(sizes, scene.point.size, step))


@dataclass(frozen=True)
class View:
    """One tab. What `draw` returns beyond the height that it was given can be scrolled to."""

    name: str
    draw: Callable[[Scene, int, int], list[Strip]]
    shown: Callable[[Scene], bool]
    opens_first: Callable[[Scene], bool] = lambda scene: False
    vertical: Callable[[Scene, int], Focus] = scroll  # the up and down keys
    horizontal: Callable[[Scene, int], Focus] = stay
    hints: tuple[tuple[str, str], ...] = ()  # keys and what they do here
    evidence_for: tuple[str, ...] = ()  # finding codes that jump here
    sidebar: bool = True  # on a wide terminal
    from_end: bool = False  # `Focus.scroll` counts up from the last line
