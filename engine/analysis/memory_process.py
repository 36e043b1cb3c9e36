"""What a whole process takes on the CPU, which is much more than its tensors.

It is the sum of the context (the interpreter, libraries and other data), the tensors, the scratch
space inside kernels, and the reserve: freed memory that malloc keeps in the holes of its heap.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from ..probe.inspectors.records import DeviceMemory
from ..session.events import Weighed
from ..session.spec import Number
from ..stats.estimate import Estimate

Place = tuple[Number, ...]

# glibc maps a block of this size by itself and returns it when it is freed, so it leaves no hole.
MAPPED = 32 << 20
# The figures below are from training steps of transformers and convolutional networks.
# The reserve stays at its full share until less than this part of the bytes comes from the heap.
FILLS_THE_HEAP = 0.4
USUAL_RESERVE = 0.4  # of the bytes that a call makes
# Resident memory moves by some megabytes for other reasons, so the usual share weighs as much as a
# measurement on this many bytes.
NOISE = 8 << 20
# A heap goes on growing for some tens of steps, and differs from one run to the next.
MORE_RESERVE, MORE_OF_ALL = 0.2, 0.03


@dataclass(frozen=True, eq=False)
class ProcessModel:
    points: Mapping[Place, Weighed]  # from the least bytes of tensors to the most
    tensors: Mapping[Place, int]  # their peaks
    devices: Mapping[Place, DeviceMemory]  # of those at which the process was measured

    @staticmethod
    def of(points: Mapping[Place, Weighed], tensors: Mapping[Place, int]) -> "ProcessModel | None":
        points = {at: points[at] for at in sorted(points, key=lambda at: (tensors[at], at))}
        devices = {at: one.device for at, one in points.items() if one.device}
        devices = {at: device for at, device in devices.items() if device.resident}
        return ProcessModel(points, tensors, devices) if devices else None

    def at(self, place: Place, peak: Estimate, moments: Mapping[str, Estimate]) -> Estimate:
        """`peak` is that of the tensors at this place, and `moments` are their bytes by key."""
        base = place if place in self.devices else list(self.devices)[-1]
        seen, device = self.points[base], self.devices[base]
        most = max([seen.held, *(each.bytes + each.kernel for each in seen.moments)])
        kernels = [at.value + self._kernel(key, at.value) for key, at in moments.items()]
        used = most if place == base else max([peak.value, *kernels])
        context = (device.context or 0) + self._more_context(base, peak.value)
        reserve, made = (device.resident or 0) - (device.context or 0) - most, most - seen.held
        will_make = max(0.0, made + used - most)
        if reserve < 0 and seen.eager:  # the compiled call needs less than the one that was weighed
            rest = reserve + reserve / (made + NOISE) * (will_make - made)
        else:
            before, after = (made * self._in_heap(base, base), self._in_heap(base, place))
            share = (max(0, reserve) + USUAL_RESERVE * NOISE) / (before + NOISE)
            rest = min(0, reserve) + max(
                0.0, max(0, reserve) + share * (will_make * after - before)
            )
        value = context + used + rest
        doubt = MORE_RESERVE * abs(rest) + MORE_OF_ALL * (used + rest)
        high = value + doubt + ((peak.high or peak.value) - peak.value) * (1 + rest / max(used, 1))
        low = value - doubt - (0 if seen.eager else peak.value - (peak.low or 0))
        outside = self._outside_steps(peak.value)
        return Estimate(*(max(outside, each) for each in (value, low, high)))

    def _kernel(self, key: str, live: float) -> float:
        """A moment's scratch space, on a straight line against its tensors."""
        moments = (each for one in self.points.values() for each in one.moments)
        return _on_line([(each.bytes, each.kernel) for each in moments if each.key == key], live)

    def _more_context(self, base: Place, tensors: float) -> float:
        """A script's other data may grow with the size too, as batches in NumPy do."""
        seen = [(self.tensors[at], device.context or 0) for at, device in self.devices.items()]
        if seen[-1][1] - seen[0][1] < 2 * NOISE:
            return 0.0
        return _on_line(seen, tensors) - _on_line(seen, self.tensors[base])

    def _outside_steps(self, tensors: float) -> float:
        """The peak of loading, compiling or evaluating, where that was higher than a step's."""
        seen = [(self.tensors[at], one.start) for at, one in self.devices.items() if one.start]
        return _on_line(seen, tensors)

    def _in_heap(self, base: Place, place: Place) -> float:
        """How much of its full share the reserve has there, by the sizes of the call's blocks.

        Those that the smallest point has too do not grow with the size.
        """
        blocks, smallest = self.points[base].blocks, next(iter(self.points))
        fixed = self.points[smallest].blocks if smallest != base else {}
        factor = math.prod(to / at for to, at in zip(place, base, strict=True) if at)
        small = whole = 0.0
        for size, amount in blocks.items():
            stays = min(amount, fixed.get(size, 0))
            grown = (amount - stays) * factor
            small += stays * (size < MAPPED) + grown * (size * factor < MAPPED)
            whole += stays + grown
        return min(1.0, small / whole / FILLS_THE_HEAP) if whole else 1.0


def _on_line(seen: list[tuple[int, int]], at: float) -> float:
    """Through the first and the last pair, but never falling."""
    if not seen:
        return 0.0
    (first, least), (last, most) = seen[0], seen[-1]
    slope = max(0, most - least) / (last - first) if last > first else 0.0
    return max(0.0, most + slope * (at - last))
