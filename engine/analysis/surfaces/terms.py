"""Chooses a formula's terms by how well it predicts each point when that point is left out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ...stats.arrays import Floats
from ...stats.lines import TOLERANCE

Powers = tuple[int, ...]  # of each axis, in one term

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
        row = _columns(scaled[None, :], self.powers)[0]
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
    columns = _columns(scaled, terms) * (trust / times)[:, None]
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
        sums = _columns(scaled[flat], each.powers) @ each.coefficients
        misses[flat] = np.maximum(of_others, sums) / times[flat] - 1
        misses[~flat] = np.maximum(each.misses, floor / times[~flat] - 1)
        error = float(np.linalg.norm(misses * trust) / np.linalg.norm(trust))
        yield replace(each, misses=misses, error=error, floor=floor)


def _candidates(varies: Sequence[bool]) -> list[Powers]:
    """The constant, and every product of axes in which at most one is squared."""
    every = product(*(range(3 if each else 1) for each in varies))
    terms = (powers for powers in every if powers.count(2) <= 1)
    return sorted(terms, key=lambda powers: (sum(powers), [-power for power in powers]))


def _columns(scaled: Floats, terms: Sequence[Powers]) -> Floats:
    columns: Floats = (scaled[:, None, :] ** np.array(terms)).prod(axis=2)
    return columns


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
