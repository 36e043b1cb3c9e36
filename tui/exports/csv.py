"""Numbers for a spreadsheet or a data frame: seconds, at full precision."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence

from ...engine.analysis.compare import ABReport
from ...engine.analysis.report import Report
from ...engine.analysis.series import Point
from ...engine.session.events import Added, Event, Launched, OfA, Samples, Session, Steps
from ...engine.session.spec import Params, Value
from ...engine.session.steps import PHASES
from ...engine.stats.estimate import Estimate
from ..text import clean

Cell = Value | None
_Side = tuple[str, ...]  # the cell of the column `side`, which only a session of `ab` has

# Where a spreadsheet would see a formula begin. Some locales also split cells at semicolons.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[=+\-@＝＋－＠])""")
_SPREAD = ("median", "mean", "min", "max", "p95", "p99", "cv")


def samples_csv(session: Session) -> str:
    """One row for each raw sample. Of a watched script, that is the mean of a group of steps."""
    sides: dict[_Side, Session] = {(): session}
    if session.spec.ab:
        of_a: list[Event] = [each.inner for each in session.events[:] if isinstance(each, OfA)]
        sides = {("A",): Session(session.spec, of_a), ("B",): session}
    studies = filter(None, (side.study for side in sides.values()))
    names = _names(one.params for study in studies for one in study.series)
    header = [*["side"] * (() not in sides), "case", *_titles("parameter", names), "size", "work"]
    lines = [_line([*header, "process", "round", "calls_per_sample", "marks", "seconds"])]
    for side, own in sides.items():
        lines += _sample_lines(own, side, names)
    return "\n".join(lines) + "\n"


def _sample_lines(session: Session, side: _Side, names: Sequence[str]) -> Iterator[str]:
    series = session.study.series if session.study else ()
    work = {(at, point.size): point.work for at, one in enumerate(series) for point in one.points}
    runs: dict[int, Launched] = {}
    for number, event in enumerate(list(session.events)):
        if isinstance(event, Added):
            work[event.series, event.size] = event.work
        elif isinstance(event, Samples):
            one = series[event.series]
            point = [event.size, work.get((event.series, event.size))]
            visit: list[Cell] = [event.process, event.round, event.batch, " ".join(event.marks)]
            shared = _line([*side, one.case, *map(one.params.get, names), *point, *visit])
            yield from (f"{shared},{seconds!r}" for seconds in event.seconds)
        elif isinstance(event, Launched):
            runs[event.run] = event
        elif isinstance(event, Steps):
            size, one = runs[event.run].size, series[runs[event.run].series]
            named = [*side, one.case, *map(one.params.get, names), size, size, event.process]
            for group in event.groups:
                yield _line([*named, number, group.count, "", sum(group.seconds) / group.count])


def summary_csv(report: Report) -> str:
    """One row for each point."""
    sides = _sides(report)
    series = [one for own in sides.values() for one in own.series]
    names = _names(one.params for one in series)
    figures = _names(point.figures for one in series for point in one.points)
    phases = PHASES if report.watched else ()
    changes = {
        (side, trial.series, tuning.size): trial.change
        for side, own in sides.items()
        for tuning in own.tunings
        for trial in tuning.trials
    }
    header = [
        *["side"] * (() not in sides),
        *("case", *_titles("parameter", names), "size", "work", "unit", "samples"),
        *(*_bounded("seconds"), *_SPREAD, "first_call", "efficiency"),
        *(*_bounded("vs_reference"), *_titles("figure", figures), "cache", "error"),
        *(f"phase_{name}" for name in phases),
    ]
    rows = (
        [
            *(*side, one.case, *map(one.params.get, names), point.size, point.work, one.unit),
            *_statistics(point),
            *_estimate(changes.get((side, at, point.size))),
            *map(point.figures.get, figures),
            own.cache,
            point.error or ("wrong result" if point.wrong else point.skipped),
            *(_estimate(point.phases.get(name))[0] for name in phases),
        ]
        for side, own in sides.items()
        for at, one in enumerate(own.series)
        for point in one.points
    )
    return _document(header, rows)


def _sides(report: Report) -> dict[_Side, Report]:
    return {("A",): report.a, ("B",): report} if isinstance(report, ABReport) else {(): report}


def _statistics(point: Point) -> Iterator[Cell]:
    yield point.samples
    yield from _estimate(point.cost)
    yield from (getattr(point.spread, name, None) for name in _SPREAD)
    yield from (point.usage.first_call, point.efficiency)


def interactions_csv(report: Report) -> str:
    """One row for each corner at each size."""
    sides = _sides(report)
    names = _names(one.params for own in sides.values() for one in own.interactions)
    header = [*["side"] * (() not in sides), "case", *_titles("parameter", names), "size"]
    header += [*_bounded("measured"), *_bounded("predicted"), *_bounded("residual"), "significant"]
    rows = (
        [
            *(*side, one.case, *map(one.params.get, names), one.size),
            *(*_estimate(one.measured), *_estimate(one.predicted), *_estimate(one.residual)),
            one.significant,
        ]
        for side, own in sides.items()
        for one in own.interactions
    )
    return _document(header, rows)


def _names(all_params: Iterable[Params]) -> list[str]:
    return list(dict.fromkeys(name for params in all_params for name in params))


def _titles(prefix: str, names: Sequence[str]) -> list[str]:
    return [f"{prefix}_{name}" for name in names]


def _bounded(name: str) -> tuple[str, str, str]:
    return name, f"{name}_low", f"{name}_high"


def _estimate(estimate: Estimate | None) -> tuple[Cell, Cell, Cell]:
    return (estimate.value, estimate.low, estimate.high) if estimate else (None, None, None)


def _document(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    return "\n".join(map(_line, [header, *rows])) + "\n"


def _line(cells: Sequence[Cell]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(map(_cell, cells))
    return line.getvalue()


def _cell(value: Cell) -> Cell:
    if isinstance(value, str):
        return _FORMULA.sub(r"\1'", clean(value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
