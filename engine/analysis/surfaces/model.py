"""A surface's formula: its terms, chosen by how well they predict each point when it is left out,
and its value and interval at any sizes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import numpy as np

from ...session.spec import Number
from ...stats.arrays import Floats
from ...stats.estimate import Estimate
from ...stats.jackknife import t95
from ...stats.lines import TOLERANCE
from ..memory_laws import Powers, monomials
from ..scaling.model import UNSEEN_BEND
from ..scaling.predict import LARGEST, work_at
from ..series import Knot
from .grid import Grid, Sizes

# The search extends the best few formulas by a term at a time, and tries about this many at each
# step. With two axes that is every formula.
TRIED = 560
LEAST_KEPT = 6
SPARE_POINTS = 2  # beyond the number of terms, at the least
# A longer formula must cut the held-out error by this factor and this much: among hundreds of
# formulas, some do a little better by luck.
WORTH_A_TERM, SAME_ERROR = 1.15, 0.001
PLAUSIBLE = 1.4  # times the least held-out error, within which the data cannot rule a formula out
MOST_RIVALS = 60
# A host that issues work while a device runs it makes the time the larger of two, not their sum.
# Such a floor is tried under the points within these factors of the fastest one.
FLOOR_BANDS = (1.1, 1.25)
LEAST_ON_FLOOR, LEAST_ABOVE_FLOOR = 3, 6
WORTH_A_FLOOR = 2.0  # the factor by which it must cut the held-out error
DEPENDENT = 1e-11  # the determinant below which unit-length terms repeat one another


@dataclass(frozen=True)
class Formula:
    """A sum of terms with positive coefficients, in variables that are scaled to at most 1."""

    powers: tuple[Powers, ...]
    coefficients: Floats
    covariance: Floats  # of the coefficients, for each unit of the points' relative variance
    misses: Floats  # relative, of each point by the fit that left it out
    error: float  # their root mean square
    floor: float = 0.0  # the least time, where the sum is less

    def at(self, scaled: Floats) -> tuple[float, float]:
        """The value, and its variance for each unit of the points' relative variance."""
        row = monomials(scaled[None, :], self.powers)[0]
        value, variance = float(row @ self.coefficients), float(row @ self.covariance @ row)
        if value < self.floor:
            return self.floor, self.floor**2 / LEAST_ON_FLOOR
        return value, max(0.0, variance)


def choose(
    scaled: Floats, times: Floats, trust: Floats, noise: float
) -> tuple[Formula, list[Formula]]:
    """The shortest formula that predicts as well as any, and all that the data leave possible.

    `scaled` has a row for each point. `trust` is 1 for a typical point, and less for a noisy one.
    `noise` is a typical point's relative standard error, and an error below it is only luck.
    """
    found = _formulas(scaled, times, trust)
    if found[0].error > TOLERANCE:
        floored = [each for band in FLOOR_BANDS for each in _floored(scaled, times, trust, band)]
        if any(WORTH_A_FLOOR * each.error < found[0].error for each in floored):
            found = sorted(floored, key=lambda each: each.error)
    least = found[0].error
    enough = max(WORTH_A_TERM * least, noise) + SAME_ERROR
    good = [each for each in found if each.error <= enough]
    best = min(good, key=lambda each: (len(each.powers), sum(map(sum, each.powers)), each.error))
    rivals = [each for each in found if each.error <= PLAUSIBLE * least + SAME_ERROR]
    return best, [best, *rivals[:MOST_RIVALS]]


def _formulas(scaled: Floats, times: Floats, trust: Floats) -> list[Formula]:
    """By held-out error, the least first."""
    terms = _candidates([len(np.unique(column)) > 1 for column in scaled.T])
    columns = monomials(scaled, terms) * (trust / times)[:, None]
    lengths = np.maximum(np.linalg.norm(columns, axis=0), np.finfo(float).tiny)
    most = min(len(times) - SPARE_POINTS, 3 + scaled.shape[1])
    return sorted(_search(terms, columns / lengths, lengths, trust, most), key=lambda f: f.error)


def _floored(scaled: Floats, times: Floats, trust: Floats, band: float) -> Iterator[Formula]:
    """Formulas for the points above a floor, each judged on all the points."""
    flat = times <= band * times.min()
    if flat.sum() < LEAST_ON_FLOOR or (~flat).sum() < LEAST_ABOVE_FLOOR:
        return
    floor = float(times[flat].mean())
    of_others = (times[flat].sum() - times[flat]) / (flat.sum() - 1)
    for each in _formulas(scaled[~flat], times[~flat], trust[~flat])[:MOST_RIVALS]:
        misses = np.empty(len(times))
        sums = monomials(scaled[flat], each.powers) @ each.coefficients
        misses[flat] = np.maximum(of_others, sums) / times[flat] - 1
        misses[~flat] = np.maximum(each.misses, floor / times[~flat] - 1)
        error = float(np.linalg.norm(misses * trust) / np.linalg.norm(trust))
        yield replace(each, misses=misses, error=error, floor=floor)


def _candidates(varies: Sequence[bool]) -> list[Powers]:
    """The constant, and every product of axes in which at most one is squared."""
    every = product(*(range(3 if each else 1) for each in varies))
    terms = (powers for powers in every if powers.count(2) <= 1)
    return sorted(terms, key=lambda powers: (sum(powers), [-power for power in powers]))


def _search(
    terms: list[Powers], columns: Floats, lengths: Floats, trust: Floats, most: int
) -> Iterator[Formula]:
    """Least squares in relative error, for all the formulas of one length at once."""
    gram, moments = columns.T @ columns, columns.T @ trust
    kept: list[list[int]] = [[]]
    for _ in range(most):
        longer = {(*sorted([*k, new]),) for k in kept for new in range(len(terms)) if new not in k}
        if not longer:
            return
        sets = np.array(sorted(longer))
        grams = gram[sets[:, :, None], sets[:, None, :]]
        independent = np.linalg.det(grams) > DEPENDENT
        sets, inverses = sets[independent], np.linalg.inv(grams[independent])
        coefficients = (inverses @ moments[sets][:, :, None])[:, :, 0]
        designs = columns.T[sets]
        residuals = (coefficients[:, None, :] @ designs)[:, 0] - trust
        leverages = ((inverses @ designs) * designs).sum(axis=1)
        misses = residuals / np.maximum(1 - leverages, DEPENDENT)
        misses[leverages > 1 - 1e-6] = np.inf  # a term that rests on one point predicts nothing
        errors = np.sqrt((misses**2).sum(axis=1) / (trust**2).sum())
        order = np.argsort(errors, kind="stable")
        for at in order[(coefficients[order] > 0).all(axis=1)][:MOST_RIVALS]:
            scale = lengths[sets[at]]
            yield Formula(
                tuple(terms[index] for index in sets[at]),
                coefficients[at] / scale,
                inverses[at] / np.outer(scale, scale),
                misses[at] / trust,
                float(errors[at]),
            )
        kept = sets[order[: max(LEAST_KEPT, TRIED // len(terms))]].tolist()


@dataclass(frozen=True)
class SurfaceModel:
    best: Formula
    rivals: list[Formula]  # all that the data leave possible
    work: Mapping[Number, float] | None  # where the first variable is work, its amount at each size
    highest: Floats  # of each variable, among the fitted points
    # Relative, below and above: the doubt that all points share, which more of them do not narrow.
    shared: tuple[float, float]

    def width(self, formula: Formula) -> float:
        """The relative half-width of one point about a formula."""
        return float(t95(len(formula.misses) - len(formula.powers))) * formula.error

    def value(self, sizes: Sizes) -> float:
        """The best formula's alone, which is much quicker than its interval."""
        return self.best.at(variables(sizes, self.work) / self.highest)[0]

    def at(self, sizes: Sizes) -> Estimate | None:
        """The interval reaches over every rival, which matters most beyond the measured sizes."""
        place = variables(sizes, self.work)
        with np.errstate(all="ignore"):
            scaled = place / self.highest
            values, variances = np.array([each.at(scaled) for each in self.rivals]).T
        if not 0 < values[0] <= values.max() < LARGEST:
            return None
        widths = np.array([self.width(each) for each in self.rivals])
        reach = widths * np.sqrt(variances + values**2)
        value, low, high = map(float, (values[0], (values - reach).min(), (values + reach).max()))
        # A bend too slight to be seen among the measured sizes grows with the distance from them.
        unseen = UNSEEN_BEND + max(TOLERANCE, self.best.error) * float(
            np.log2(np.maximum(scaled, 1)).sum()
        )
        down = math.hypot(value - low, value * self.shared[0], value * -math.expm1(-unseen))
        up = math.hypot(high - value, value * self.shared[1], value * math.expm1(unseen))
        return Estimate(value, max(0.0, value - down), value + up)


def variables(sizes: Sizes, work: Mapping[Number, float] | None) -> Floats:
    return np.array([work_between(work, sizes[0]) if work else sizes[0], *sizes[1:]], dtype=float)


def work_between(known: Mapping[Number, float], size: Number) -> float:
    """The work at any size, from that at two sizes or more."""
    if size in known:
        return known[size]
    knots = [Knot(at, work, Estimate(0.0), 0.0) for at, work in known.items()]
    return float(work_at(knots, np.array([size], dtype=float))[0])


@dataclass(frozen=True)
class SurfaceTerm:
    powers: dict[str, int]  # by axis, or by the name of the first axis' work; empty for a constant
    coefficient: Estimate  # seconds for each unit of that product
    share: float  # of the formula's time at the slowest measured point


@dataclass(frozen=True)
class SurfaceCheck:
    """The formula's prediction for a point that it had not seen, against the measurement."""

    sizes: dict[str, Number]
    predicted: Estimate
    measured: Estimate
    error: float  # predicted ÷ measured − 1
    passed: bool


@dataclass(frozen=True)
class Surface:
    grid: Grid
    values: tuple[Sizes, ...]  # of each axis, ascending, whether measured or not
    declared: Sizes  # those of the first axis that the study gave, without any that a range gained
    measured: dict[Sizes, Estimate]
    failed: frozenset[Sizes]
    points: int  # in the whole grid
    spared: int  # of those, left unmeasured by steering
    terms: tuple[SurfaceTerm, ...] = ()
    floor: Estimate | None = None  # where there is one, the time is never less
    formula: str | None = None
    error: float | None = None  # typical relative miss of a point that the fit leaves out
    excess: float | None = None  # the part of it that the points' own noise does not explain
    checks: tuple[SurfaceCheck, ...] = ()
    strain: float = 0.0  # its worst miss, as a share of what is allowed
    problem: str | None = None  # why the formula is not used, as a clause
    model: SurfaceModel | None = field(default=None, repr=False, compare=False)

    @property
    def holds(self) -> bool:
        return self.problem is None

    @cached_property
    def places(self) -> Floats:
        """A row of sizes for each measured point."""
        return np.array(list(self.measured), dtype=float).reshape(-1, len(self.grid.axes))


@dataclass(frozen=True)
class GridPrediction:
    seconds: Estimate | None
    work: float | None  # as the grid's series count it
    extrapolated: bool
    caveat: str | None = None  # a clause: why there is no time, or why it is not the formula's
