"""Matching the series of two reports, and comparing each pair."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...errors import InputError
from ...session.spec import Number
from ...units import format_size
from ..estimate import Estimate
from ..report import Report
from ..scaling.answers import crossovers
from ..series import Point, Series
from .context import differences, unlike_conditions
from .results import Change, Comparison, Pair
from .verdict import allow_for_reruns, judge

DEFAULT_THRESHOLD = 0.05  # a smaller change is seldom worth acting on


def compare(a: Report, b: Report, threshold: float = DEFAULT_THRESHOLD) -> Comparison:
    """Raises InputError if no series of one matches a series of the other."""
    matches = _match(a.series, b.series)
    if not matches:
        raise InputError(f"nothing to compare: A has {_cases(a)}, and B has {_cases(b)}")
    processes = (a.spec.options.processes, b.spec.options.processes)
    pairs = tuple(_pair(first, second, processes, threshold) for first, second in matches)
    cautions = [
        *unlike_conditions(a, b),
        *(caution for pair in pairs for caution in _cautions(pair)),
        *_unmatched("A", a.series, [pair.a for pair in pairs]),
        *_unmatched("B", b.series, [pair.b for pair in pairs]),
    ]
    return Comparison(threshold, pairs, differences(a, b), tuple(dict.fromkeys(cautions)))


def _cases(report: Report) -> str:
    names = list(dict.fromkeys(one.label for one in report.series))
    return ", ".join(names[:3]) + ", ..." * (len(names) > 3) or "no timed series"


def _match(a: Sequence[Series], b: Sequence[Series]) -> list[tuple[Series, Series]]:
    """By case and params. Where each has one case or one series, its name need not agree."""
    if len(a) == len(b) == 1:
        return [(a[0], b[0])]
    renamed = len({one.case for one in a}) == len({one.case for one in b}) == 1

    def key(series: Series) -> object:
        return None if renamed else series.case, frozenset(series.params.items())

    others = {key(one): one for one in b}
    return [(one, others[key(one)]) for one in a if key(one) in others]


def _unmatched(side: str, series: Sequence[Series], matched: Sequence[Series]) -> Iterator[str]:
    left = [one.label for one in series if not any(one is other for other in matched)]
    if left:
        more = f" and {len(left) - 5} more" if len(left) > 5 else ""
        yield f"Only in {side}, so not compared: {', '.join(left[:5])}{more}."


def _timed(series: Series) -> dict[Number | None, Point]:
    return {p.size: p for p in series.points if p.seconds and not p.wrong and not p.error}


def _pair(a: Series, b: Series, processes: tuple[int, int], threshold: float) -> Pair:
    def change(first: _Term, second: _Term, smallest_matter: float = 0.0) -> Change:
        found = judge(
            allow_for_reruns(*first, processes[0]),
            allow_for_reruns(*second, processes[1]),
            threshold,
            threshold * smallest_matter,
        )
        if first[0] and a.points == b.points:  # the very same measurements
            found = replace(found, verdict="same")
        return replace(found, a=first[0], b=second[0])

    mine, theirs = _timed(a), _timed(b)
    times = {
        size: change((point.seconds, point, 1.0), (theirs[size].seconds, theirs[size], 1.0))
        for size, point in mine.items()
        if size in theirs and _alike(a, b)
    }
    fixed = change(_fixed(a), _fixed(b), min(_whole(_fixed(a)), _whole(_fixed(b))))
    marginal = change(_marginal(a), _marginal(b), min(_whole(_marginal(a)), _whole(_marginal(b))))
    if not _alike(a, b):
        marginal = Change("unclear", marginal.a, marginal.b)
    # Lines that differ only by noise cross anywhere, so each side must surely win somewhere.
    verdicts = {one.verdict for one in (fixed, marginal, *times.values())}
    crossings = crossovers(a, b) if {"slower", "faster"} <= verdicts and a.fit and b.fit else []
    return Pair(a, b, fixed, marginal, times, tuple(crossings))


# An estimate, the point that bears most on it, and how many times that point holds it.
_Term = tuple[Estimate | None, Point | None, float]


def _fixed(series: Series) -> _Term:
    return series.fit.fixed if series.fit else None, next(iter(_timed(series).values()), None), 1.0


def _marginal(series: Series) -> _Term:
    largest = next(reversed(_timed(series).values()), None)
    work = largest.work if largest and largest.work else 1.0
    return series.fit.marginal if series.fit else None, largest, work


def _whole(term: _Term) -> float:
    """What the term would be if it made up all of its point's time."""
    _, point, work = term
    return abs(point.seconds.value) / work if point and point.seconds else 0.0


def _alike(a: Series, b: Series) -> bool:
    """Whether a unit of work means the same in both."""
    works = {point.size: point.work or 0.0 for point in a.points}
    same_work = all(
        math.isclose(works[point.size], point.work or 0.0, rel_tol=1e-6)
        for point in b.points
        if point.size in works
    )
    return same_work and (a.unit or a.axis) == (b.unit or b.axis)


def _cautions(pair: Pair) -> Iterator[str]:
    a, b = pair.a, pair.b
    if a.case != b.case or a.params != b.params:
        yield f"The names differ: {a.label} in A is compared with {b.label} in B."
    if not _alike(a, b):
        units = [one.unit or one.axis or "none" for one in (a, b)]
        how = "{} in A and {} in B".format(*units) if len(set(units)) > 1 else "redefined in B"
        yield f"{a.label}: unlike units of work ({how}), so only fixed cost is compared."
    mine, theirs = list(_timed(a)), list(_timed(b))
    bends = any(one.fit and one.fit.shape != "linear" for one in (a, b))
    if bends and mine and theirs and (mine[0], mine[-1]) != (theirs[0], theirs[-1]):
        yield f"{a.label}: the sizes differ and cost is not one line, so the terms may be unlike."
    broken = [format_size(p.size) for p in b.points if (p.error or p.wrong) and p.size in mine]
    if broken:
        where = f" at {', '.join(broken)}" if b.axis else ""
        yield f"{b.label}: measured in A, but failed or wrong in B{where}."
