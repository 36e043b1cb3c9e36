"""Peak memory at any sizes: the largest of the laws of a call's moments.

The operation that holds the peak changes with the size, so the peak itself follows no law.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..probe.inspectors.records import DeviceMemory, Holder
from ..session.events import Foreseen, Moment, Weighed
from ..session.spec import Number
from ..stats.arrays import Floats
from ..stats.estimate import Estimate
from .memory_laws import Law, Powers, fit_laws
from .memory_process import ProcessModel

Place = tuple[Number, ...]  # a size on each axis
# torch takes memory from a GPU in segments of 2 and of 20 MiB, the last of which is part empty.
SMALL_SEGMENT, SEGMENTS = 2 << 20, 22 << 20
# Of what grows. Blocks that lie between live ones cannot be given back, whatever their size.
LEAST_FRAGMENTATION = 0.03

REACH = 1024  # times the largest measured size; no fit says anything beyond this
EXACT_REACH = 1 << 16  # the same for memory whose laws hold to the byte
STEP = 2**0.5
FINE = 1e-3  # relative, for sizes that need not be whole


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
    needed: Estimate  # all that the GPU must hold, or on the CPU the whole process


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
    buffers, scratch, inner = np.full((3, len(rows), len(moments) + len(ahead)), np.nan)
    for column, seen in enumerate(moments.values()):
        for each in seen:
            if (row := rows.get(each.key)) is not None:
                buffers[row, column], scratch[row, column] = each.bytes - each.scratch, each.scratch
                inner[row, column] = each.inner or np.nan
    for column, foreseen in enumerate(ahead.values(), len(moments)):
        for row, each in enumerate(moments[largest]):
            if each.holder.program == foreseen.program:
                scratch[row, column] = foreseen.scratch
    sizes = np.array([*moments, *ahead], dtype=float)
    using = np.flatnonzero(np.nan_to_num(scratch).any(axis=1))
    # Scratch space follows no law, but it holds values whose bytes do.
    bounds = zip(using.tolist(), fit_laws(sizes, inner[using]), strict=True)
    of_scratch = {row: fit_laws(sizes, scratch[[row]], bound)[0] for row, bound in bounds}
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

    @cached_property
    def process(self) -> ProcessModel | None:
        """On the CPU, once a process has been measured."""
        return ProcessModel.of(self.points, {at: peak_of(one) for at, one in self.points.items()})

    @property
    def eager(self) -> bool:
        return any(each.eager for each in self.points.values())

    @cached_property
    def curves(self) -> dict[str, Curve]:
        """Where no law reaches the largest point's peak, that peak is fitted for want of better."""
        moments = {place: each.moments for place, each in self.points.items()}
        found = fit_curves(moments, self.ahead)
        spread = [len({place[at] for place in self.points}) > 1 for at in range(len(self.axes))]
        doubled = tuple(size * (1 + more) for size, more in zip(self.largest, spread, strict=True))
        found = {key: each for key, each in found.items() if each.at(doubled)}
        there = (each.at(self.largest) for each in found.values())
        reached = max((at.value for at in there if at), default=0.0)
        if reached < 0.999 * peak_of(self.points[self.largest]):
            holder = self._holder(self.largest) or Holder("its inputs")
            peaks = {
                place: [Moment(key="", holder=holder, bytes=peak_of(each))]
                for place, each in self.points.items()
            }
            found |= fit_curves(peaks)
        return found

    def at(self, sizes: Mapping[str, Number]) -> Peak | None:
        """None off an axis on which only one size was weighed."""
        place = tuple(sizes[axis] for axis in self.axes)
        found = {key: at for key, curve in self.curves.items() if (at := curve.at(place))}
        curve = self.curves[max(found, key=lambda key: found[key].value)] if found else None
        if place in self.points and (peak := self.measured(place)) is not None:
            amount, holder = Estimate(peak, peak, peak), self._holder(place)
        elif curve:
            tensors = _rows([*found.values()]).max(axis=0).tolist()
            amount, holder = self._with_workspace(*tensors), curve.holder
        else:
            return None
        needed = self.process.at(place, amount, found) if self.process else self._on_device(amount)
        return Peak(amount, curve, holder, needed)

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
        # A trace's peak and a weighing's differ by what a library keeps, so the slope is taken
        # between two of one kind.
        weighed = [measured_peak(self.points[place]) for place in (smallest, self.largest)]
        if weighed[0] and weighed[1] and not {smallest, self.largest} <= self.allocated.keys():
            least = weighed[0] - bottom + real - weighed[1]
        slope = (gap - least) / max(1, peak_of(top) - bottom)
        grown = gap + slope * (value - peak_of(top))
        # Blocks are rounded up, and a peak from a script's start-up stands out less as sizes grow.
        if gap - least < SMALL_SEGMENT and not self.eager:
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
    return EXACT_REACH if memory and all(each.exact for each in memory.curves.values()) else REACH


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
