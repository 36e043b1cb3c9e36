"""Fits one surface to the points of a grid, and checks it at points that the fit has not seen."""

import math
import random
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product, repeat

import numpy as np

from ...session.spec import Number, Spec, StudySpec
from ...stats.arrays import Floats, median
from ...stats.estimate import Estimate, half_width
from ...stats.jackknife import Z95
from ...stats.lines import LARGEST, SMALLEST, TOLERANCE
from ...units import format_seconds, format_size
from ..series import Series
from .grid import Grid, Key, Sampling, Sizes, checks_among, grids, sampling
from .model import (
    LEAST_ON_FLOOR,
    Surface,
    SurfaceCheck,
    SurfaceModel,
    SurfaceTerm,
    choose,
    variables,
)

LEAST_POINTS = 6  # three terms, two points to judge them by, and one for the check
MOST_FITTED = 1000  # points; more would only make the search for terms slow
MOST_AXES = 6  # with more, the terms to choose among run into thousands
# Beyond the points' own noise, a formula may miss by this much as a rule, at a check, and at its
# worst point. Caches and tile sizes move real code by some percent about any smooth law.
USUAL_MISS, CHECK_MISS, WORST_MISS = 0.08, 0.12, 0.25
MOST_EXCUSED = 0.15  # of a miss, by a point's noise: a very noisy point cannot vouch for a formula


def fit_surface(
    study: StudySpec, grid: Grid, series: Mapping[int, Series], plan: Sampling | None
) -> Surface:
    """`series` holds the grid's own, by their index in the study."""
    sizes: dict[int, set[Number]] = {}  # by series
    declared: set[Number] = set()
    measured: dict[Sizes, Estimate] = {}
    failed, keys = set[Sizes](), list[Key]()
    for i in grid.series:
        others, points = grid.place(i, 0)[1:], series[i].points
        good = {
            p.size: p.cost
            for p in points
            if p.size is not None and p.cost and not (p.error or p.wrong)
            if SMALLEST < p.cost.value < LARGEST
        }
        measured.update(zip(product(good, *zip(others)), good.values(), strict=True))
        failed |= {(p.size, *others) for p in points if (p.error or p.wrong) and p.size is not None}
        keys += zip(repeat(i), good)
        declared |= (own := {p.size for p in study.series[i].points if p.size})
        sizes[i] = own | {p.size for p in points if p.size is not None}
    values = [set[Number]().union(*sizes.values())]
    values += [{grid.series[i][axis] for i in sizes if sizes[i]} for axis in grid.axes[1:]]
    kept = {(i, p.size) for i in grid.series for p in series[i].points} if plan else set()
    surface = Surface(
        grid,
        values=tuple(tuple(sorted(each)) for each in values if values[0]),
        declared=tuple(sorted(declared)),
        measured=measured,
        failed=frozenset(failed),
        points=sum(map(len, sizes.values())),
        spared=len(plan.spared - kept) if plan else 0,
    )
    if problem := _unfit(surface, [series[index] for index in grid.series]):
        return replace(surface, problem=problem)
    held = [key for key in plan.checks if grid.place(*key) in measured] if plan else []
    if len(keys) > MOST_FITTED:
        keys = random.Random(0).sample(keys, MOST_FITTED)
    costs = {key: measured[grid.place(*key)] for key in (*keys, *held)}
    held = held or checks_among(grid, costs)
    seen = {key: cost for key, cost in costs.items() if key not in held}
    work = _work(grid, series)
    widths = np.array([_relative_width(_at_one_speed(series, key)) for key in seen])
    model = _model([grid.place(*key) for key in seen], list(seen.values()), widths, work)
    unit = series[min(grid.series)].unit
    names = ((unit if unit and unit not in grid.axes else "work") if work else grid.axes[0],)
    slowest = grid.place(*max(seen, key=lambda key: seen[key].value))
    terms = tuple(_terms(model, names + grid.axes[1:], slowest))
    noise = min(float(np.sqrt((widths**2).mean())), MOST_EXCUSED) / Z95
    formula, floor = " + ".join(map(_text, terms)), model.best.floor
    surface = replace(
        surface,
        terms=terms,
        floor=_estimate(model, floor, floor**2 / LEAST_ON_FLOOR) if floor else None,
        formula=f"max({format_seconds(floor)}, {formula})" if floor else formula,
        error=model.best.error,
        excess=math.sqrt(max(0.0, model.best.error**2 - noise**2)),
        checks=tuple(check for key in held for check in _check(grid, model, key, costs[key])),
        model=model,
    )
    misses = list(_misses(surface, model, list(seen), widths))
    problem = next((text for share, text in misses if share > 1), None)
    return replace(surface, strain=max(share for share, _ in misses), problem=problem)


def named(sizes: Mapping[str, Number]) -> str:
    return " ".join(f"{axis}={format_size(size)}" for axis, size in sizes.items())


def term_name(powers: Mapping[str, int]) -> str:
    return " × ".join(name + "²" * (power == 2) for name, power in powers.items())


def _unfit(surface: Surface, series: Sequence[Series]) -> str | None:
    if len(surface.grid.axes) > MOST_AXES:
        return f"a surface has at most {MOST_AXES} axes"
    if any(each.fit and not each.fit.knots for each in series):
        return "each call makes the next one slower, so there is no one time to fit"
    if len(surface.measured) < LEAST_POINTS:
        return f"a surface needs {LEAST_POINTS} measured points, and has {len(surface.measured)}"
    if any(not SMALLEST < max(sizes) < LARGEST for sizes in surface.values):
        return "its sizes are too extreme to fit"
    return None


def _at_one_speed(series: Mapping[int, Series], key: Key) -> Estimate | None:
    own = series[key[0]].at_one_speed or series[key[0]]
    return own.points[bisect_left(own.points, key[1], key=lambda each: each.size or 0)].cost


def _relative_width(cost: Estimate | None) -> float:
    return (half_width(cost) or 0.0) / cost.value if cost else 0.0


def _work(grid: Grid, series: Mapping[int, Series]) -> dict[Number, float] | None:
    """The work at each size of the first axis, if it is a better variable than the size."""
    if not any(p.size != p.work for i in grid.series for p in series[i].points):
        return None
    pairs = {(p.size, p.work) for i in grid.series for p in series[i].points if p.size and p.work}
    work = dict(sorted(pairs))
    rates = [amount / size for size, amount in work.items()]
    if len(work) != len(pairs) or len(work) < 2 or math.isclose(min(rates), max(rates)):
        return None
    return work


def _model(
    places: list[Sizes], costs: list[Estimate], widths: Floats, work: dict[Number, float] | None
) -> SurfaceModel:
    rows = np.array([variables(place, work) for place in places])
    highest = np.maximum(rows.max(axis=0), SMALLEST)
    doubt = np.hypot(TOLERANCE, widths / Z95)
    trust = np.minimum(1.0, median(doubt) / doubt)
    best, rivals = choose(
        rows / highest, np.array([cost.value for cost in costs]), trust, median(widths) / Z95
    )
    below = [0.0 if each.low is None else 1 - each.low / each.value for each in costs]
    above = [0.0 if each.high is None else each.high / each.value - 1 for each in costs]
    shared = median(np.array(below)), median(np.array(above))
    return SurfaceModel(best, rivals, work, highest, shared)


def _terms(model: SurfaceModel, names: Sequence[str], slowest: Sizes) -> Iterator[SurfaceTerm]:
    best, scaled = model.best, variables(slowest, model.work) / model.highest
    whole = max(best.at(scaled)[0], SMALLEST)
    for at, powers in enumerate(best.powers):
        value = float(best.coefficients[at])
        scale = float((model.highest ** np.array(powers)).prod())
        yield SurfaceTerm(
            {name: power for name, power in zip(names, powers, strict=True) if power},
            _estimate(model, value / scale, float(best.covariance[at, at]) / scale / scale),
            value * float((scaled ** np.array(powers)).prod()) / whole,
        )


def _estimate(model: SurfaceModel, value: float, variance: float) -> Estimate:
    """`variance` is for each unit of the points' relative variance."""
    width = model.width(model.best) * math.sqrt(max(0.0, variance))
    down, up = (math.hypot(width, value * side) for side in model.shared)
    return Estimate(value, max(0.0, value - down), value + up)


def _text(term: SurfaceTerm) -> str:
    factors = format_seconds(term.coefficient.value), term_name(term.powers)
    return " × ".join(filter(None, factors))


def _check(grid: Grid, model: SurfaceModel, key: Key, cost: Estimate) -> Iterator[SurfaceCheck]:
    place = grid.place(*key)
    if predicted := model.at(place):
        sizes, error = dict(zip(grid.axes, place, strict=True)), predicted.value / cost.value - 1
        yield SurfaceCheck(sizes, predicted, cost, error, abs(error) <= _allowed_at_check(cost))


def _allowed_at_check(cost: Estimate) -> float:
    return math.hypot(CHECK_MISS, min(_relative_width(cost), MOST_EXCUSED))


def _misses(
    surface: Surface, model: SurfaceModel, seen: list[Key], widths: Floats
) -> Iterator[tuple[float, str]]:
    """Each kind of miss as a share of what is allowed, and in words."""
    if not surface.checks:
        yield math.inf, "the formula could not be checked"
    for check in surface.checks:
        miss, where = abs(check.error), named(check.sizes)
        text = f"the formula misses its check at {where} by {miss:.0%}"
        yield miss / _allowed_at_check(check.measured), text
    text = f"the best formula typically misses a point by {model.best.error:.0%}"
    yield (surface.excess or 0.0) / USUAL_MISS, text
    misses = np.abs(model.best.misses)
    worst = int(np.argmax(misses - widths))
    where = named(dict(zip(surface.grid.axes, surface.grid.place(*seen[worst]), strict=True)))
    text = f"the best formula misses {where} by {misses[worst]:.0%}"
    yield float(misses[worst] - widths[worst]) / WORST_MISS, text


class SurfaceTracker:
    def __init__(self, spec: Spec, study: StudySpec) -> None:
        self.study, self.grids = study, tuple(grids(study))
        self._plans = [(g, sampling(spec, study, g)) for g in self.grids if len(g.axes) > 1]
        self._spared = {key for _, plan in self._plans if plan for key in plan.spared}
        self._fitted: dict[int, tuple[list[Series], Surface]] = {}

    def without_spared(self, index: int, series: Series) -> Series:
        """A point that steering leaves out is not one that is missing."""
        if not self._spared:
            return series
        points = tuple(
            point
            for point in series.points
            if point.samples or point.error or (index, point.size) not in self._spared
        )
        return replace(series, points=points)

    def surfaces(self, series: Sequence[Series]) -> tuple[Surface, ...]:
        for at, (grid, plan) in enumerate(self._plans):
            members = {index: series[index] for index in grid.series}
            if at not in self._fitted or self._fitted[at][0] != [*members.values()]:
                self._fitted[at] = [*members.values()], fit_surface(self.study, grid, members, plan)
        return tuple(surface for _, surface in self._fitted.values())
