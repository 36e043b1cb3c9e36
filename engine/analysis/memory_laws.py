"""Fits counts of bytes with polynomials in the sizes.

A tensor's size is a product of its dimensions, so a count of bytes has no noise: a law either gives
it to the byte or is the wrong law. That is why these do not go through the fit of times.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..stats.arrays import Floats
from ..stats.estimate import Estimate

Powers = tuple[int, ...]  # one for each axis

MOST_TERMS, MOST_ROUGH_TERMS = 7, 4
MOST_CANDIDATES = 3000
EXACT = 1e-9  # relative; what floating point leaves of a perfect fit
FINEST = 64  # a coefficient is a whole number of bytes, or of such parts of one
# How much the power of an axis may be off, beyond the sizes that were seen.
ROUGH_DOUBT, TWO_SIZES_DOUBT = 0.1, 1.0
HIDDEN = 4.0  # times a law's error: the most that a term which it lacks can be at its points
TILT = 0.15
LEAST_ERROR, SIMPLER = 0.01, 1.5  # a further term must divide the error by this


@dataclass(frozen=True, eq=False)
class Law:
    terms: dict[Powers, float]  # the constant first
    sizes: Floats  # a row for each point that it was fitted to
    values: Floats
    error: float  # relative, at a point that is left out; 0 if the law is exact

    def at(self, sizes: Floats) -> Floats:
        """For each row of sizes. A rough law is bent so as to pass through its points."""
        found = self._formula(sizes)
        if not self.error:
            return found
        apart = np.log1p(sizes)[:, None] - np.log1p(self.sizes)
        nearness = 1 / ((apart**2).sum(axis=2) ** 2 + 1e-12)
        misses = self.values / np.maximum(self._formula(self.sizes), 1)
        bent: Floats = found * (nearness @ misses) / nearness.sum(axis=1)
        return bent

    def estimate(self, place: Sequence[float]) -> Estimate | None:
        """None off an axis of which it has seen one size."""
        value = max(0.0, float(self.at(np.array([place], dtype=float))[0]))
        fixed, missed = min(max(0.0, next(iter(self.terms.values()))), value), 1 + 2 * self.error
        up = down = 1.0
        for size, seen in zip(place, map(np.unique, self.sizes.T), strict=True):
            if len(seen) == 1 and size != seen[0]:
                return None
            beyond = max(1.0, (size + 1) / (seen[-1] + 1), (seen[0] + 1) / (size + 1))
            # A law that is off only by rounding leaves room for just a small higher power.
            hidden = HIDDEN * self.error * self.values.max() * beyond**2 / max(1.0, value - fixed)
            rough = min(beyond**ROUGH_DOUBT, 1 + hidden)
            down *= rough
            up *= beyond**TWO_SIZES_DOUBT if len(seen) == 2 and size > seen[-1] else rough
        # The doubt is about how it grows, which the constant has no part in.
        low, high = (fixed + (value - fixed) * factor for factor in (1 / down, up))
        return Estimate(value, low / missed, high * missed)

    def _formula(self, sizes: Floats) -> Floats:
        found: Floats = monomials(sizes, list(self.terms)) @ np.array(list(self.terms.values()))
        return found


def fit_laws(sizes: Floats, counts: Floats, within: Law | None = None) -> list[Law | None]:
    """A law for each row of counts, which has NaN at the points where it is unknown.

    A size of 1 takes other paths through a framework, so it counts only if the law holds there.
    No law grows faster than the one that it is `within`.
    """
    laws = _by_pattern(sizes, counts, within)
    ones = (sizes == 1).any(axis=1)
    if ones.any() and (~ones).sum() > 1:
        again = [at for at, law in enumerate(laws) if law is None or law.error]
        refitted = _by_pattern(sizes[~ones], counts[again][:, ~ones], within)
        for at, law in zip(again, refitted, strict=True):
            laws[at] = law
    return laws


def _by_pattern(sizes: Floats, counts: Floats, within: Law | None) -> list[Law | None]:
    laws: list[Law | None] = [None] * len(counts)
    groups: dict[bytes, list[int]] = {}
    for at, known in enumerate(~np.isnan(counts)):
        groups.setdefault(known.tobytes(), []).append(at)
    for rows in groups.values():
        if (known := ~np.isnan(counts[rows[0]])).any():
            fitted = _fit(sizes[known], counts[rows][:, known].T, within)
            for at, law in zip(rows, fitted, strict=True):
                laws[at] = law
    return laws


def _fit(sizes: Floats, counts: Floats, within: Law | None) -> list[Law]:
    """Here each count is a column. It takes the fewest terms that are exact, or else the best."""
    scale = np.maximum(counts.max(axis=1), 1)[:, None]
    # Errors are relative, but count more at the large points, from which a law is carried on.
    weights, errors = (scale / scale.max()) ** TILT / scale, np.full(counts.shape[1], math.inf)
    laws: dict[int, Law] = {}
    for powers in _candidates(sizes, within):
        if not len(open_ := np.flatnonzero(errors)):
            break
        columns = monomials(sizes, powers) * weights
        lengths = np.linalg.norm(columns, axis=0)
        if not lengths.all():  # sizes of 0 leave this term nothing to show
            continue
        basis, triangle = np.linalg.qr(columns / lengths)
        if np.abs(np.diag(triangle)).min() < 1e-7:
            continue
        wanted = counts[:, open_] * weights
        coefficients = np.linalg.solve(triangle, basis.T @ wanted) / lengths[:, None]
        misses, spare = wanted - basis @ (basis.T @ wanted), 1 - (basis**2).sum(axis=1)[:, None]
        tested, rising = spare.min() > 1e-6, (coefficients[1:] > -EXACT).all(axis=0)
        rounded = np.round(coefficients * FINEST) / FINEST + 0.0
        whole = np.abs(columns @ rounded - wanted).max(axis=0) < EXACT
        exact = (np.abs(misses).max(axis=0) < EXACT) & (tested | (rising & whole))
        left_out = np.sqrt(((misses / np.maximum(spare, 1e-6)) ** 2).sum(axis=0))
        left_out /= np.maximum(np.linalg.norm(wanted, axis=0), EXACT)
        if not tested:  # it passes through a point whatever the truth is
            left_out[:] = ROUGH_DOUBT
        usable = rising & (len(powers) <= MOST_ROUGH_TERMS) & (tested | (len(powers) < 3))
        true_errors, left_out = np.maximum(left_out, EXACT), np.maximum(left_out, LEAST_ERROR)
        for at in np.flatnonzero(exact | (usable & (left_out < errors[open_]))):
            before = laws.get(index := open_[at])
            more = before and len(before.terms) < len(powers)
            if exact[at] or not more or SIMPLER * left_out[at] < errors[index]:
                errors[index] = 0.0 if exact[at] else left_out[at]
                amounts = (rounded if whole[at] else coefficients)[:, at]
                terms = dict(zip(powers, amounts.tolist(), strict=True))
                error = 0.0 if exact[at] else float(true_errors[at])
                laws[index] = Law(terms, sizes, counts[:, index], error)
    return [laws[index] for index in range(counts.shape[1])]


def _candidates(sizes: Floats, within: Law | None) -> Iterator[list[Powers]]:
    """Sets of terms, the smallest first. No power is higher than its axis' sizes can show."""
    axes = sizes.shape[1]
    highest = [min(len(np.unique(each)) - 1, 3 if axes == 1 else 2) for each in sizes.T]
    if within and not within.error:
        highest = np.minimum(highest, np.max(list(within.terms), axis=0)).tolist()
    constant, *others = sorted(itertools.product(*(range(n + 1) for n in highest)), key=sum)
    others = [each for each in others if sum(each) <= max(4, axes)]
    counts = range(min(len(sizes), MOST_TERMS))
    sets = (each for count in counts for each in itertools.combinations(others, count))
    yield from ([constant, *each] for each in itertools.islice(sets, MOST_CANDIDATES))


def monomials(sizes: Floats, powers: Sequence[Powers]) -> Floats:
    """A row for each row of sizes, and a column for each term."""
    found: Floats = (sizes[:, None, :] ** np.array(powers)).prod(axis=2)
    return found
