"""Matching the series of two reports, and comparing each pair."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...errors import InputError
from ...session.spec import SeriesSpec
from ...units import format_size
from ..report import Report
from ..scaling.answers import Crossover, crossovers
from ..series import Series
from ..tally import SeriesTally, Tallies
from .context import differences, unlike_conditions
from .gate import regressions
from .lines import line_changes
from .modules import module_changes
from .paired import paired_changes
from .results import UNCLEAR, Change, Comparison, MemoryChange, Pair
from .verdict import ComparedCost, judge, quantities

DEFAULT_THRESHOLD = 0.05  # a smaller change is seldom worth acting on
LEAST_MEMORY = 64 << 10  # bytes; a smaller change in peak memory is an allocator's rounding


def compare(
    a: Report,
    b: Report,
    threshold: float = DEFAULT_THRESHOLD,
    turns: tuple[Tallies, Tallies] | None = None,
) -> Comparison:
    """Raises InputError if no series of one matches a series of the other. `turns` are given
    where one run measured both."""
    matches = matching(a.series, b.series, in_turns=bool(turns))
    if not matches:
        raise InputError(f"nothing to compare: A has {_cases(a)}, and B has {_cases(b)}")

    def pair(first: Series, second: Series, taken: tuple[SeriesTally, SeriesTally] | None) -> Pair:
        if taken:
            found = _in_turns(first, second, taken, threshold)
        else:
            processes = (a.spec.options.processes, b.spec.options.processes)
            found = _apart(first, second, processes, threshold)
        alike = _alike(first, second)
        return replace(
            found,
            crossovers=_crossovers(found),
            lines=line_changes(found, (a.sources, b.sources), threshold) if alike else (),
            regressions=regressions(found, threshold, live=b.status == "running"),
            modules=module_changes(found, threshold),
            memory=_memory(first, second, threshold) if alike else None,
        )

    pairs = tuple(
        pair(a.series[i], b.series[j], (turns[0][i], turns[1][j]) if turns else None)
        for i, j in matches
        if not (turns and a.series[i].derived)  # it took no turns, and its parts are compared
    )
    cautions = [
        *unlike_conditions(a, b, in_turns=bool(turns)),
        *(caution for pair in pairs for caution in _cautions(pair)),
        *_unmatched("A", a.series, [i for i, _ in matches]),
        *_unmatched("B", b.series, [j for _, j in matches]),
    ]
    told = tuple(dict.fromkeys(cautions))
    lost = _lost(a, b, matches) if turns else ()
    return Comparison(threshold, pairs, differences(a, b), told, in_turns=bool(turns), lost=lost)


def _cases(report: Report) -> str:
    names = list(dict.fromkeys(one.label for one in report.series))
    return ", ".join(names[:3]) + ", ..." * (len(names) > 3) or "no timed series"


def matching(
    a: Sequence[Series | SeriesSpec], b: Sequence[Series | SeriesSpec], in_turns: bool = False
) -> list[tuple[int, int]]:
    """By case and params. Where each has one case or one series, its name need not agree. Two
    versions `in_turns` are of one study, so a case that is the only one left on each side has been
    renamed."""
    if len(a) == len(b) == 1:
        return [(0, 0)]
    old, new = ({one.case for one in side} for side in (a, b))
    if in_turns:
        old, new = old - new, new - old
    renamed = old | new if len(old) == len(new) == 1 else set()

    def key(series: Series | SeriesSpec) -> object:
        return None if series.case in renamed else series.case, frozenset(series.params.items())

    others = {key(one): at for at, one in enumerate(b)}
    return [(at, others[key(one)]) for at, one in enumerate(a) if key(one) in others]


def _lost(a: Report, b: Report, matches: Sequence[tuple[int, int]]) -> tuple[Series, ...]:
    """One that has a size on only one side cannot take turns either."""
    kept = {i for i, j in matches if bool(a.series[i].axis) == bool(b.series[j].axis)}
    return tuple(one for at, one in enumerate(a.series) if at not in kept and not one.derived)


def _unmatched(side: str, series: Sequence[Series], matched: Sequence[int]) -> Iterator[str]:
    left = [one.label for at, one in enumerate(series) if at not in matched]
    if left:
        more = f" and {len(left) - 5} more" if len(left) > 5 else ""
        yield f"Only in {side}, so not compared: {', '.join(left[:5])}{more}."


def _apart(a: Series, b: Series, processes: tuple[int, int], threshold: float) -> Pair:
    def change(first: ComparedCost, second: ComparedCost) -> Change:
        found = judge(first, second, threshold)
        the_same_measurements = first.typical and a.points == b.points
        return replace(found, verdict="same") if the_same_measurements else found

    mine, theirs = quantities(a, processes[0]), quantities(b, processes[1])
    fixed = change(mine.fixed, theirs.fixed)
    if not _alike(a, b):
        marginal = Change("unclear", mine.marginal.typical, theirs.marginal.typical)
        return Pair(a, b, fixed, marginal, {})
    marginal = change(mine.marginal, theirs.marginal)
    shared = [size for size in mine.times if size in theirs.times]
    times = {size: change(mine.times[size], theirs.times[size]) for size in shared}
    return Pair(a, b, fixed, marginal, times)


def _in_turns(
    a: Series, b: Series, turns: tuple[SeriesTally, SeriesTally], threshold: float
) -> Pair:
    pair = paired_changes(a, b, turns, threshold)
    return pair if _alike(a, b) else replace(pair, marginal=UNCLEAR)


def _crossovers(pair: Pair) -> tuple[Crossover, ...]:
    """Lines that differ only by noise cross anywhere, so each side must surely win somewhere."""
    changes = (pair.fixed, pair.marginal, *pair.times.values())
    both_win = {"slower", "faster"} <= {one.verdict for one in changes if not one.by_fastest}
    return tuple(crossovers(pair.a, pair.b)) if both_win and pair.a.fit and pair.b.fit else ()


def _memory(a: Series, b: Series, threshold: float) -> MemoryChange | None:
    before = {point.size: point.usage.peak_memory for point in a.points}
    found = [
        MemoryChange(
            point.size, old, new, abs(new - old) > max(threshold * min(old, new), LEAST_MEMORY)
        )
        for point in reversed(b.points)
        if (old := before.get(point.size)) is not None
        and (new := point.usage.peak_memory) is not None
    ]
    return max(found, key=lambda one: one.changed * abs(one.b - one.a), default=None)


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
    if a.params != b.params:
        yield f"The names differ: {a.label} in A is compared with {b.label} in B."
    elif a.case != b.case:
        yield f"The names differ: {a.case} in A is compared with {b.case} in B."
    if not _alike(a, b):
        units = [one.unit or one.axis or "none" for one in (a, b)]
        how = "{} in A and {} in B".format(*units) if len(set(units)) > 1 else "redefined in B"
        yield f"{a.label}: unlike units of work ({how}), so only fixed cost is compared."
    mine, theirs = ([p.size for p in one.points if p.cost and not p.error] for one in (a, b))
    bends = any(one.fit and one.fit.shape != "linear" for one in (a, b))
    if bends and mine and theirs and (mine[0], mine[-1]) != (theirs[0], theirs[-1]):
        yield f"{a.case}: the sizes differ and cost is not one line, so the terms may be unlike."
    for side, one, other in (("A", a, b), ("B", b, a)):
        timed = {p.size for p in other.points if p.cost and not p.error}
        lacking = [
            p for p in one.points if p.size in timed and (p.skipped or (p.error and one is a))
        ]
        if lacking:
            where = f" at {', '.join(format_size(p.size) for p in lacking)}" if one.axis else ""
            why = lacking[0].error or lacking[0].skipped
            yield f"{one.label}: not compared{where}, as {side} has no time: {why}"
    broken = [format_size(p.size) for p in b.points if (p.error or p.wrong) and p.size in mine]
    if broken:
        where = f" at {', '.join(broken)}" if b.axis else ""
        yield f"{b.label}: measured in A, but failed or wrong in B{where}."
