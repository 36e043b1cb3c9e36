"""How tables name series and points."""

from collections.abc import Iterable, Iterator

from ...engine.analysis.estimate import Estimate
from ...engine.analysis.report import Report
from ...engine.analysis.series import Point, Series
from ...engine.session.spec import Number
from ...engine.units import format_size
from ..text import UNKNOWN, clean, format_label, format_work

MOST_NAMES = 4  # a longer list is no longer read


def label(series: Series) -> str:
    return format_label(series.case, series.params)


def at_size(name: str, size: Number | None, axis: str | None = None) -> str:
    """`local at steps=25`, or the name alone where there is no size."""
    if size is None:
        return name
    return f"{name} at {clean(axis) + '=' if axis else ''}{format_size(size)}"


def approximate_size(series: Series, size: Estimate | None) -> str:
    """A size that was computed. Its interval follows from the break-even's, so it is left out."""
    if size is None:
        return UNKNOWN
    if size.value <= 0:
        return "any size"
    if series.unit == "B" and all(point.size == point.work for point in series.points):
        return format_work(size.value, "B")
    digits = format_work(round(size.value) if size.value >= 10 else size.value)
    return f"{series.axis}≈{digits.removesuffix('.0')}"


def listing(names: Iterable[str]) -> str:
    """The first few of many names."""
    unique = list(dict.fromkeys(names))
    if len(unique) <= MOST_NAMES + 1:
        return ", ".join(unique)
    return f"{', '.join(unique[:MOST_NAMES])} and {len(unique) - MOST_NAMES} more"


def grouped_notes(pairs: Iterable[tuple[str, str | None]]) -> Iterator[str]:
    """From (name, note) pairs, each note once, after the names that it is about."""
    names: dict[str, list[str]] = {}
    for name, note in pairs:
        if note:
            names.setdefault(note, []).append(name)
    return (f"{listing(about)}: {note}" for note, about in names.items())


def trouble(point: Point) -> str | None:
    """In a word or two, why a point has no time that can be used."""
    if point.wrong:
        return "wrong result"
    if point.error:
        return "failed"
    return "skipped" if point.skipped else None


def headline_point(report: Report, series: Series) -> Point | None:
    """The measured point nearest to `--at`, else the largest."""
    measured = [point for point in series.points if point.seconds and not point.wrong]
    at = report.spec.options.at
    if at is None:
        return measured[-1] if measured else None
    return min(measured, key=lambda point: abs((point.size or 0) - at), default=None)
