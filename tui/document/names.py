"""How tables name series and points."""

import math
from collections.abc import Iterable, Iterator

from ...engine.analysis.report import Report
from ...engine.analysis.scaling.predict import predict
from ...engine.analysis.series import Point, Series, point_that_matters
from ...engine.session.spec import Agreement, Number
from ...engine.stats.estimate import Estimate
from ...engine.units import format_size
from ..text import UNKNOWN, clean, format_label, format_work
from .blocks import Note

MOST_NAMES = 4  # a longer list is no longer read


def label(series: Series, report: Report | None = None) -> str:
    """Given the report, it leaves out the knobs that are at their reference."""
    knobs = report.study.knobs if report and report.study else ()
    resting = {knob.name: knob.reference for knob in knobs if knob.case == series.case}
    params = {name: value for name, value in series.params.items() if resting.get(name) != value}
    varied = any(len(knob.values) > 1 for knob in knobs if knob.case == series.case)
    is_reference = varied and not resting.keys() & params.keys()
    return format_label(series.case, params) + (" (reference)" if is_reference else "")


def at_size(name: str, size: Number | None, axis: str | None = None) -> str:
    """`local at steps=25`, or the name alone where there is no size."""
    if size is None:
        return name
    return f"{name} at {clean(axis) + '=' if axis else ''}{format_size(size)}"


def approximate_size(series: Series, size: Estimate | None) -> str:
    """A size that was computed. Where it may be zero, this gives its upper bound."""
    if size is None:
        return UNKNOWN
    value, hedge = size.value, ""
    if size.low is not None and size.high is not None and size.low <= 0 and size.high < math.inf:
        value, hedge = size.high, " or less"
    if series.unit == "B" and all(point.size == point.work for point in series.points):
        return format_work(max(value, 1.0), "B") + hedge
    if value < 100 and all(isinstance(point.size, int) for point in series.points):
        return f"{series.axis}≈{max(round(value), 1)}{hedge}"
    return f"{series.axis}≈{format_work(value)}{hedge}"


def listing(names: Iterable[str]) -> str:
    """The first few of many names."""
    unique = list(dict.fromkeys(names))
    if len(unique) <= MOST_NAMES + 1:
        return ", ".join(unique)
    return f"{', '.join(unique[:MOST_NAMES])} and {len(unique) - MOST_NAMES} more"


def grouped_notes(pairs: Iterable[tuple[str, str | None]]) -> Iterator[Note]:
    """From a (name, note) pair for each row, each note once, after the names that it is about."""
    groups: dict[str | None, dict[int, str]] = {}
    for row, (name, note) in enumerate(pairs):
        groups.setdefault(note, {})[row] = name
    for note, names in groups.items():
        if note:
            about = "All" if len(groups) == 1 and len(names) > 1 else listing(names.values())
            yield Note(f"{about}: {note}", tuple(names))


def trouble(point: Point) -> str | None:
    """In a word or two, why a point has no time that can be used."""
    if point.wrong:
        return "wrong result"
    if point.error:
        return "failed"
    return "skipped" if point.skipped else None


def is_single(series: Series) -> bool:
    """Whether it has a time, or none, where others have a fit."""
    measured = len(series.points) == 1 and bool(series.points[0].cost) and not series.derived
    return measured or (series.axis is None and bool(series.points))


def every_point(report: Report) -> Iterator[Point]:
    return (point for series in report.series for point in series.points)


def why_unmeasured(report: Report) -> str | None:
    """The first problem of a watched script, or else the first reason for skipping a point."""
    reasons = [run.problem for run in report.watched]
    reasons += [point.skipped for point in every_point(report)]
    return next(filter(None, reasons), None)


def headline_point(report: Report, series: Series) -> Point | None:
    return point_that_matters(series, report.spec.options.at)


def asked_point(report: Report, series: Series) -> Point | None:
    """At the very size of `--at`: by the fit, and so with no samples, if that was not measured."""
    at, point = report.spec.options.at, headline_point(report, series)
    failed = at and any(each.size == at and each.error for each in series.points)
    found = predict(series, at) if at and point and point.size != at and not failed else None
    return Point(found.size, found.work, cost=found.cost) if found else point


def headline_points(report: Report) -> list[tuple[int, Series, Point]]:
    """Each series that was measured itself, with its index and its point that matters."""
    return [
        (at, one, point)
        for at, one in enumerate(report.series)
        if not one.derived and (point := headline_point(report, one))
    ]


def results_are(found: Agreement) -> str:
    if found.verdict == "close":
        return (
            f"the results are close, to {found.error or 0:.0e}"
            if found.error
            else "the results are close"
        )
    return f"the results are {found.verdict}" + f", since {found.reason}" * bool(found.reason)
