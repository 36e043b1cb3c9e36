"""The series of another tool's file. Its rows all come at once, and may be of 200,000 sizes, so
they are added up in arrays, where a run has a tally for each point."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from ..declare.axes import typical
from ..session.events import Failed, Samples
from ..session.rows import LONGEST
from ..session.spec import Params, SeriesSpec, Value
from ..stats.distribution import quantiles_of_groups, spreads_of_groups
from ..stats.rounds import of_uneven_repetitions
from .scaling.model import fit_series
from .series import Point, Series
from .tally import Estimated, SeriesTally, Size


class Repetitions(SeriesTally):
    """Each event is one repetition, whose median stands for it."""

    def __init__(self, events: Sequence[Samples]) -> None:
        super().__init__()
        times = np.fromiter(chain.from_iterable([each.seconds for each in events]), float)
        of_event = np.arange(len(events)).repeat([len(each.seconds) for each in events])
        usable = (times >= 0) & (times < LONGEST)
        kept, of_event = np.unique(of_event[usable], return_inverse=True)
        times, sizes = times[usable], [events[at].size for at in kept.tolist()]
        places = {size: at for at, size in enumerate(dict.fromkeys(sizes))}
        of_point = np.array([places[size] for size in sizes], dtype=np.intp)
        self.samples: list[int] = np.bincount(of_point[of_event]).tolist()
        self.spreads = spreads_of_groups(times, of_point[of_event]) if sizes else []
        if sizes:
            (medians,) = quantiles_of_groups(times, of_event, [0.5])
            found = of_uneven_repetitions(medians, of_point)
            self._estimated = Estimated(found, places, [], found.estimates())


def read_series(
    spec: SeriesSpec, events: Sequence[Samples], failures: Mapping[Size, Failed]
) -> tuple[Series, SeriesTally]:
    tally = Repetitions(events)
    found, works = tally.estimated(), {each.size: each.work for each in spec.points}
    points: dict[Size, Point] = {}
    if found:
        empty: dict[str, Any] = {}  # one for all the points, of which there may be very many
        rounds = found.times.rounds.astype(int).tolist()
        own = zip(found.places, tally.samples, rounds, found.costs, tally.spreads, strict=True)
        points = {
            size: Point(size, works.get(size), n, k, cost, spread, figures=empty, phases=empty)
            for size, n, k, cost, spread in own
        }
    points |= {size: Point(size, work) for size, work in works.items() if size not in points}
    for size, figures in _figures(events).items():
        points[size] = replace(points.get(size) or Point(size, None), figures=figures)
    for size, failed in failures.items():
        points[size] = (points.get(size) or Point(size, None)).failed_with(failed)
    ordered = tuple(sorted(points.values(), key=lambda each: each.size or 0))
    fit = fit_series(tally, ordered)
    return Series(spec.case, spec.params, spec.axis, spec.unit, ordered, fit, spec.baseline), tally


def _figures(events: Sequence[Samples]) -> dict[Size, Params]:
    seen: dict[Size, dict[str, list[Value]]] = defaultdict(lambda: defaultdict(list))
    for each in [each for each in events if each.figures]:
        for name, value in each.figures.items():
            seen[each.size][name].append(value)
    return {size: {name: typical(own[name]) for name in own} for size, own in seen.items()}
