"""Peak memory at any sizes: the largest of the laws of a call's moments.

The operation that holds the peak changes with the size, so the peak itself follows no law.

A law is a polynomial in the sizes. A tensor's size is a product of its dimensions, so a count of
bytes has no noise: a law either gives it to the byte or is the wrong law. That is why these do not
go through the fit of times.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..probe.inspectors.records import DeviceMemory, Holder
from ..session.events import Foreseen, Moment, Weighed
from ..session.spec import Number
from ..stats.estimate import Estimate

Floats = NDArray[np.float64]
Powers = tuple[int, ...]  # one for each axis

MOST_TERMS, MOST_ROUGH_TERMS = 7, 4
MOST_CANDIDATES = 3000
EXACT = 1e-9  # relative; what floating point leaves of a perfect fit
FINEST = 64  # a coefficient is a whole number of bytes, or of such parts of one
# How much the power of an axis may be off, beyond the sizes that were seen.
ROUGH_DOUBT, TWO_SIZES_DOUBT = 0.1, 1.0
TILT = 0.15
LEAST_ERROR, SIMPLER = 0.01, 1.5  # a further term must divide the error by this

Place = tuple[Number, ...]  # a size on each axis
# torch takes memory from a GPU in segments of 2 and of 20 MiB, the last of which is part empty.
SMALL_SEGMENT, SEGMENTS = 2 << 20, 22 << 20
# Of what grows. Blocks that lie between live ones cannot be given back, whatever their size.
LEAST_FRAGMENTATION = 0.03

REACH = 1024  # times the largest measured size; no fit says anything beyond this
EXACT_REACH = 1 << 16  # the same for memory whose laws hold to the byte
STEP = 2**0.5
FINE = 1e-3  # relative, for sizes that need not be whole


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
        up = down = 1 + 2 * self.error
        for size, seen in zip(place, map(np.unique, self.sizes.T), strict=True):
            if len(seen) == 1 and size != seen[0]:
                return None
            beyond = max(1.0, (size + 1) / (seen[-1] + 1), (seen[0] + 1) / (size + 1))
            down *= beyond ** (ROUGH_DOUBT * bool(self.error))
            two = len(seen) == 2 and size > seen[-1]
            up *= beyond ** (TWO_SIZES_DOUBT if two else ROUGH_DOUBT * bool(self.error))
        return Estimate(value, value / down, value * up)

    def _formula(self, sizes: Floats) -> Floats:
        found: Floats = _columns(sizes, list(self.terms)) @ np.array(list(self.terms.values()))
        return found


def fit_laws(sizes: Floats, counts: Floats) -> list[Law | None]:
    """A law for each row of counts, which has NaN at the points where it is unknown.

    A size of 1 takes other paths through a framework, so it counts only if the law holds there.
    """
    laws = _by_pattern(sizes, counts)
    ones = (sizes == 1).any(axis=1)
    if ones.any() and (~ones).sum() > 1:
        again = [at for at, law in enumerate(laws) if law is None or law.error]
        for at, law in zip(again, _by_pattern(sizes[~ones], counts[again][:, ~ones]), strict=True):
            laws[at] = law
    return laws


def _by_pattern(sizes: Floats, counts: Floats) -> list[Law | None]:
    laws: list[Law | None] = [None] * len(counts)
    groups: dict[bytes, list[int]] = {}
    for at, known in enumerate(~np.isnan(counts)):
        groups.setdefault(known.tobytes(), []).append(at)
    for rows in groups.values():
        if (known := ~np.isnan(counts[rows[0]])).any():
            for at, law in zip(rows, _fit(sizes[known], counts[rows][:, known].T), strict=True):
                laws[at] = law
    return laws


def _fit(sizes: Floats, counts: Floats) -> list[Law]:
    """Here each count is a column. It takes the fewest terms that are exact, or else the best."""
    scale = np.maximum(counts.max(axis=1), 1)[:, None]
    # Errors are relative, but count more at the large points, from which a law is carried on.
    weights, errors = (scale / scale.max()) ** TILT / scale, np.full(counts.shape[1], math.inf)
    laws: dict[int, Law] = {}
    for powers in _candidates(sizes):
        if not len(open_ := np.flatnonzero(errors)):
            break
        columns = _columns(sizes, powers) * weights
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
        left_out = np.maximum(left_out, LEAST_ERROR)
        for at in np.flatnonzero(exact | (usable & (left_out < errors[open_]))):
            before = laws.get(index := open_[at])
            more = before and len(before.terms) < len(powers)
            if exact[at] or not more or SIMPLER * left_out[at] < errors[index]:
                errors[index] = 0.0 if exact[at] else left_out[at]
                amounts = (rounded if whole[at] else coefficients)[:, at]
                terms = dict(zip(powers, amounts.tolist(), strict=True))
                laws[index] = Law(terms, sizes, counts[:, index], float(errors[index]))
    return [laws[index] for index in range(counts.shape[1])]


def _candidates(sizes: Floats) -> Iterator[list[Powers]]:
    """Sets of terms, the smallest first. No power is higher than its axis' sizes can show."""
    axes = sizes.shape[1]
    highest = [min(len(np.unique(each)) - 1, 3 if axes == 1 else 2) for each in sizes.T]
    constant, *others = sorted(itertools.product(*(range(n + 1) for n in highest)), key=sum)
    others = [each for each in others if sum(each) <= max(4, axes)]
    counts = range(min(len(sizes), MOST_TERMS))
    sets = (each for count in counts for each in itertools.combinations(others, count))
    yield from ([constant, *each] for each in itertools.islice(sets, MOST_CANDIDATES))


def _columns(sizes: Floats, powers: Sequence[Powers]) -> Floats:
    found: Floats = (sizes[:, None, :] ** np.array(powers)).prod(axis=2)
    return found


@dataclass(frozen=True)
class Curve:
    """One moment of a call against size."""

    holder: Holder
    laws: tuple[Law, ...]  # which add up: its buffers, and any scratch space of its program

    def at(self, place: Place) -> Estimate | None:
        parts = [part for law in self.laws if (part := law.estimate(place))]
        if len(parts) < len(self.laws):
            return None
        return Estimate(*_rows(parts).sum(axis=0).tolist())

    @property
    def terms(self) -> dict[Powers, float]:
        every = sorted({powers for law in self.laws for powers in law.terms}, key=sum)
        return {each: sum(law.terms.get(each, 0.0) for law in self.laws) for each in every}

    @property
    def exact(self) -> bool:
        return not any(law.error for law in self.laws)


@dataclass(frozen=True)
class Peak:
    bytes: Estimate
    curve: Curve | None  # of the moment that holds it
    holder: Holder | None
    needed: Estimate  # of the device: with the allocator's reserve and the context


def peak_of(weighed: Weighed) -> int:
    """Of its tensors alone."""
    return max([weighed.held, *(each.bytes for each in weighed.moments)])


def measured_peak(weighed: Weighed | None) -> int | None:
    """None where the call was seen only without its compiler, and no allocator could be asked."""
    if weighed is None or weighed.problem:
        return None
    workspace = weighed.device.workspace if weighed.device else None
    return None if weighed.eager and workspace is None else peak_of(weighed) + (workspace or 0)


def fit_curves(
    moments: Mapping[Place, Sequence[Moment]], ahead: Mapping[Place, Foreseen] | None = None
) -> dict[str, Curve]:
    """By the moments' keys. One that the largest point lacks belongs to a path for small sizes."""
    ahead = {place: each for place, each in (ahead or {}).items() if place not in moments}
    largest = max(moments, key=lambda place: (_most(moments[place]), place))
    rows = {each.key: row for row, each in enumerate(moments[largest])}
    buffers, scratch = np.full((2, len(rows), len(moments) + len(ahead)), np.nan)
    for column, seen in enumerate(moments.values()):
        for each in seen:
            if (row := rows.get(each.key)) is not None:
                buffers[row, column], scratch[row, column] = each.bytes - each.scratch, each.scratch
    for column, foreseen in enumerate(ahead.values(), len(moments)):
        for row, each in enumerate(moments[largest]):
            if each.holder.program == foreseen.program:
                scratch[row, column] = foreseen.scratch
    sizes = np.array([*moments, *ahead], dtype=float)
    using = np.flatnonzero(np.nan_to_num(scratch).any(axis=1))
    of_scratch = dict(zip(using.tolist(), fit_laws(sizes, scratch[using]), strict=True))
    return {
        each.key: Curve(each.holder, tuple(filter(None, [law, of_scratch.get(row)])))
        for row, (each, law) in enumerate(
            zip(moments[largest], fit_laws(sizes, buffers), strict=True)
        )
        if law
    }


def _rows(estimates: Sequence[Estimate]) -> Floats:
    return np.array([(one.value, one.low, one.high) for one in estimates], dtype=float)


def _most(moments: Sequence[Moment]) -> int:
    return max((each.bytes for each in moments), default=0)


@dataclass(frozen=True, eq=False)
class MemoryModel:
    """Of all the series of one grid."""

    axes: tuple[str, ...]
    points: dict[Place, Weighed]
    ahead: dict[Place, Foreseen]
    allocated: dict[Place, int]  # the allocator's own peaks, from kernel traces

    @cached_property
    def largest(self) -> Place:
        return max(self.points, key=lambda place: (peak_of(self.points[place]), place))

    @property
    def device(self) -> DeviceMemory:
        return self.points[self.largest].device or DeviceMemory()

    @property
    def eager(self) -> bool:
        return any(each.eager for each in self.points.values())

    @cached_property
    def curves(self) -> list[Curve]:
        """Where no law reaches the largest point's peak, that peak is fitted for want of better."""
        moments = {place: each.moments for place, each in self.points.items()}
        found = [*fit_curves(moments, self.ahead).values()]
        spread = [len({place[at] for place in self.points}) > 1 for at in range(len(self.axes))]
        doubled = tuple(size * (1 + more) for size, more in zip(self.largest, spread, strict=True))
        found = [each for each in found if each.at(doubled)]
        reached = max((at.value for each in found if (at := each.at(self.largest))), default=0.0)
        if reached < 0.999 * peak_of(self.points[self.largest]):
            holder = self._holder(self.largest) or Holder("its inputs")
            peaks = {
                place: [Moment(key="", holder=holder, bytes=peak_of(each))]
                for place, each in self.points.items()
            }
            found += fit_curves(peaks).values()
        return found

    def at(self, sizes: Mapping[str, Number]) -> Peak | None:
        """None off an axis on which only one size was weighed."""
        place = tuple(sizes[axis] for axis in self.axes)
        found = [(at, curve) for curve in self.curves if (at := curve.at(place))]
        curve = max(found, key=lambda pair: pair[0].value)[1] if found else None
        if place in self.points and (peak := self.measured(place)) is not None:
            exact = Estimate(peak, peak, peak)
            return Peak(exact, curve, self._holder(place), self._on_device(exact))
        if curve is None:
            return None
        tensors = _rows([at for at, _ in found]).max(axis=0).tolist()
        amount = self._with_workspace(*tensors)
        return Peak(amount, curve, curve.holder, self._on_device(amount))

    def measured(self, place: Place) -> int | None:
        return self.allocated.get(place) or measured_peak(self.points[place])

    def covers(self, sizes: Mapping[str, Number]) -> bool:
        gaps = np.array(list(self.points), dtype=float) - [sizes[axis] for axis in self.axes]
        return bool((gaps >= 0).all(axis=1).any() and (gaps <= 0).all(axis=1).any())

    def _holder(self, place: Place) -> Holder | None:
        moments = self.points[place].moments
        return max(moments, key=lambda each: each.bytes).holder if moments else None

    def _with_workspace(self, value: float, low: float, high: float) -> Estimate:
        """The allocator's peak differs from the tensors' by a part that may or may not grow."""
        top = self.points[self.largest]
        if (real := self.measured(self.largest)) is None:  # a compiler saves an unknown share
            return Estimate(value, min(low, top.held), high)
        gap, smallest = real - peak_of(top), min(self.points, key=lambda p: peak_of(self.points[p]))
        bottom = peak_of(self.points[smallest])
        least = (self.measured(smallest) or bottom) - bottom
        slope = (gap - least) / max(1, peak_of(top) - bottom)
        grown = gap + slope * (value - peak_of(top))
        if abs(gap - least) < SMALL_SEGMENT and not self.eager:  # blocks are rounded up
            grown = gap
        return Estimate(value + grown, max(0, low + min(gap, grown)), high + max(gap, grown))

    def _on_device(self, peak: Estimate) -> Estimate:
        device = self.device
        if device.reserve is None:
            return peak
        seen = [
            (peak_of(one), one.device.reserve or 0) for one in self.points.values() if one.device
        ]
        rounding = min(max(SMALL_SEGMENT, *(reserve for _, reserve in seen)), SEGMENTS)
        share = max(0, device.reserve - rounding) / max(1, peak_of(self.points[self.largest]))
        high, context = peak.high or peak.value, device.context or 0
        lost = max(share * high, LEAST_FRAGMENTATION * (high - min(seen)[0]))
        likely = min(device.reserve, rounding) + share * peak.value
        return Estimate(
            peak.value + likely + context,
            (peak.low or 0) + context,
            high + rounding + lost + context,
        )


def reach(memory: MemoryModel | None) -> int:
    return EXACT_REACH if memory and all(curve.exact for curve in memory.curves) else REACH


def largest(passes: Callable[[Number], bool], seen: Iterable[Number], end: Number) -> Number | None:
    """Up to `end`. Cost need not rise with size, so this steps down from there before it halves."""
    sizes = sorted(size for size in seen if size > 0)
    whole = all(float(size).is_integer() for size in sizes)
    start = 1 if whole else sizes[0] / REACH
    steps = (start * STEP**n for n in range(math.ceil(math.log(max(end / start, 1), STEP))))
    tried = {end, *sizes, *(map(round, steps) if whole else steps)}
    above = None
    for size in sorted((size for size in tried if size <= end), reverse=True):
        if passes(size):
            break
        above = size
    else:
        return None
    while above and above - size > (1 if whole else FINE * size):
        middle = (size + above) // 2 if whole else (size + above) / 2
        size, above = (middle, above) if passes(middle) else (size, middle)
    return int(size) if whole else size
