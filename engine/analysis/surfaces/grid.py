"""The series of a study that differ only in sizes, and which of their points are measured first.

Both follow from the study alone. So the planner, the analysis and a resumed run agree on them, and
two runs of one study measure the same points.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...session.spec import Number, Params, SeriesSpec, Spec, StudySpec, Value

Sizes = tuple[Number, ...]  # one for each axis of a grid, in its order

Key = tuple[int, Number]  # a series and a size
Ranks = tuple[float, ...]  # a place along each axis, from 0 to 1
# A smaller grid costs little, and a short list of numbers is more often a choice than a size.
LARGE, LEAST_VALUES, LEAST_VALUES_OF_TWO_AXES = 30, 4, 5
MOST_MEASURED = 0.6  # of a grid; to leave out less is not worth the doubt
LEAST_SERIES = 10  # that are measured, where three axes or more make many
POINTS_PER_CHECK, MOST_CHECKS = 7, 2


@dataclass(frozen=True)
class Grid:
    case: str
    params: Params  # the variants and knobs that are not sizes
    axes: tuple[str, ...]  # the series' own axis, then those that tell the series apart
    series: dict[int, dict[str, Number]]  # by index in the study: its sizes on the other axes

    @property
    def label(self) -> str:
        return " ".join([self.case, *(f"{name}={value}" for name, value in self.params.items())])

    def series_at(self, sizes: Mapping[str, Number]) -> int | None:
        """The series that has these sizes on the other axes."""
        return next((i for i, own in self.series.items() if own.items() <= sizes.items()), None)

    def place(self, series: int, size: Number) -> Sizes:
        return (size, *(self.series[series][axis] for axis in self.axes[1:]))

    def values(self, axis: str) -> list[Number]:
        """Of one of the other axes, ascending."""
        return sorted({own[axis] for own in self.series.values()})


def grids(study: StudySpec) -> list[Grid]:
    """Each series that has a size axis is in exactly one. Variants that are numbers are sizes."""
    cases: dict[object, dict[int, SeriesSpec]] = {}
    for index, series in enumerate(study.series):
        if series.axis:
            key = series.case, series.axis, frozenset(series.params)
            cases.setdefault(key, {})[index] = series
    knobs = {(knob.case, knob.name) for knob in study.knobs}
    found = [grid for members in cases.values() for grid in _of_case(members, knobs)]
    return sorted(found, key=lambda grid: min(grid.series))


def is_size(value: Value) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


def _of_case(members: dict[int, SeriesSpec], knobs: set[tuple[str, str]]) -> Iterator[Grid]:
    first = next(iter(members.values()))
    numeric = [
        name
        for name in first.params
        if name != first.axis and (first.case, name) not in knobs
        if _is_axis([series.params[name] for series in members.values()])
    ]
    groups: dict[object, dict[int, Params]] = {}
    for index, series in members.items():
        key = tuple(series.params[name] for name in first.params if name not in numeric)
        groups.setdefault(key, {})[index] = series.params
    for group in groups.values():
        others = [name for name in numeric if len({each[name] for each in group.values()}) > 1]
        params = {k: v for k, v in next(iter(group.values())).items() if k not in others}
        sizes = {
            index: {k: v for k, v in own.items() if k in others and not isinstance(v, str)}
            for index, own in group.items()
        }
        yield Grid(first.case, params, (str(first.axis), *others), sizes)


def _is_axis(values: Sequence[Value]) -> bool:
    """0 and 1 alone are a switch."""
    return all(map(is_size, values)) and not set(values) <= {0, 1}


@dataclass(frozen=True)
class Sampling:
    spared: frozenset[Key]  # left unmeasured for as long as the surface holds
    checks: tuple[Key, ...]


def sampling(spec: Spec, study: StudySpec, grid: Grid) -> Sampling | None:
    """None where every point is measured."""
    if spec.options.full_grid or _needs_every_point(spec, study, grid):
        return None
    sizes = sorted({p.size for i in grid.series for p in study.series[i].points if p.size})
    counts = [len(sizes), *(len(grid.values(axis)) for axis in grid.axes[1:])]
    least = LEAST_VALUES_OF_TWO_AXES if len(counts) == 2 else LEAST_VALUES
    if len(counts) < 2 or min(counts) < least or len(sizes) * len(grid.series) < LARGE:
        return None
    every = {(index, size) for index in grid.series for size in sizes}
    ranks = _ranks(grid, every)
    series = _spread_series(grid, {index: ranks[index, sizes[0]][1:] for index in grid.series})
    inner = _inner_points(series, sizes[1:-1], ranks)
    ends = {sizes[0], sizes[-1], spec.options.at}
    chosen = {*inner, *((index, size) for index in series for size in sizes if size in ends)}
    if len(chosen) > MOST_MEASURED * len(every):
        return None
    return Sampling(frozenset(every - chosen), tuple(_central(inner, ranks, MOST_CHECKS)))


def checks_among(grid: Grid, measured: Collection[Key]) -> list[Key]:
    """Points to hold out of a grid that was measured in full."""
    count = min(MOST_CHECKS, max(1, len(measured) // POINTS_PER_CHECK))
    return _central(sorted(measured), _ranks(grid, measured), count)


def _needs_every_point(spec: Spec, study: StudySpec, grid: Grid) -> bool:
    """Limits, knobs and relations are judged point by point."""
    terms = [
        *(term for each in study.budgets for term in (*each.parts, *each.memos)),
        *(term for each in study.derived for term in each.terms),
        *(term for each in study.ratios for term in (*each.measured, *each.against)),
    ]
    related = {term.series for term in terms} | {each.total for each in study.budgets}
    related |= {index for each in study.derived for index in each.totals}
    tuned = any(knob.case == grid.case for knob in study.knobs)
    return bool(
        spec.reader or spec.watch or spec.options.limits or tuned or related & {*grid.series}
    )


def _ranks(grid: Grid, keys: Collection[Key]) -> dict[Key, Ranks]:
    places: dict[Key, Sizes] = {key: grid.place(*key) for key in keys}
    axes = [sorted(set(values)) for values in zip(*places.values(), strict=True)]
    along = [{v: at / max(1, len(axis) - 1) for at, v in enumerate(axis)} for axis in axes]
    return {
        key: tuple(rank[size] for rank, size in zip(along, place, strict=True))
        for key, place in places.items()
    }


def _gap(place: Ranks, others: Sequence[Ranks]) -> float:
    return round(min((math.dist(place, other) for other in others), default=0.0), 9)


def _spread_series(grid: Grid, places: dict[int, Ranks]) -> list[int]:
    """The corners, then series far from those chosen, until each axis has had all its values."""
    if len(grid.axes) == 2:
        return sorted(places, key=places.__getitem__)
    chosen = [index for index, place in places.items() if set(place) <= {0, 1}]
    while rest := [index for index in places if index not in chosen]:
        taken = [places[index] for index in chosen]
        seen = {pair for place in taken for pair in enumerate(place)}
        new = {index: len(set(enumerate(places[index])) - seen) for index in rest}
        if len(chosen) >= LEAST_SERIES and not any(new.values()):
            break
        chosen.append(max(rest, key=lambda index: (new[index], _gap(places[index], taken))))
    return sorted(chosen, key=places.__getitem__)


def _inner_points(series: list[int], sizes: list[Number], ranks: dict[Key, Ranks]) -> list[Key]:
    """One for each series, between its ends: a size that has been used least, far from the last."""
    chosen: list[Key] = []
    used: Counter[Number] = Counter()
    for index in reversed(series):
        taken = [ranks[key] for key in chosen[-len(sizes) :]]
        size = max(sizes, key=lambda size: (-used[size], _gap(ranks[index, size], taken), size))
        chosen.append((index, size))
        used[size] += 1
    return chosen


def _central(keys: Sequence[Key], ranks: dict[Key, Ranks], count: int) -> list[Key]:
    """Near the middle of the grid's upper half, then of its lower half, in different series."""
    chosen: list[Key] = []
    for aim in (0.7, 0.3)[:count]:
        if free := [key for key in keys if all(key[0] != series for series, _ in chosen)]:
            chosen.append(min(free, key=lambda key: _gap(ranks[key], [(aim,) * len(ranks[key])])))
    return chosen
