"""One series' memory and FLOPs against what its device has, and what that adds to findings."""

from dataclasses import dataclass

import numpy as np

from ..probe.inspectors.records import Holder
from ..session.spec import Number
from ..units import MEMORY, format_bytes, format_number, format_size
from .finding import Said
from .memory import largest, reach
from .plots import CURVE_POINTS, PlotData, PlotPoint
from .series import Series

LEAST_REACH = 8  # times the largest size; the plot goes on this far where the device is no limit
APART = 1.02  # another operation is said to take the peak over only if it holds this much more


@dataclass(frozen=True)
class Room:
    capacity: int
    size: Number | None  # the largest that fits; None if none does
    beyond_reach: bool  # so does any size of which something can be said


def room(series: Series) -> Room | None:
    """By the upper end of each interval, as a plan is."""
    capacity, sizes = series.memory.device.capacity if series.memory else None, _weighed(series)
    if not capacity or not sizes or series.peak_memory(2 * sizes[-1]) is None:
        return None

    def fits(size: Number) -> bool:
        peak = series.peak_memory(size)
        return peak is not None and (peak.needed.high or peak.needed.value) <= capacity

    end = reach(series.memory) * sizes[-1]
    size = largest(fits, sizes, end)
    return Room(capacity, size, size == end)


def next_holder(series: Series, end: Number) -> tuple[Number, Holder] | None:
    """The size from which another operation holds the peak, if that comes before `end`."""
    sizes = _weighed(series)
    here, there = (series.peak_memory(size) for size in (sizes[-1], end)) if sizes else (None, None)
    if not (here and there and here.curve and there.curve and series.memory):
        return None
    others = tuple(float(series.params[axis]) for axis in series.memory.axes[1:])
    own = here.curve.at((end, *others))
    if there.curve.holder == here.holder or not own or APART * own.value > there.bytes.value:
        return None

    def before(size: Number) -> bool:
        peak = series.peak_memory(size)
        return size <= sizes[-1] or (peak is not None and peak.holder == here.holder)

    return largest(before, sizes, end) or sizes[-1], there.curve.holder


def memory_plot(series: Series) -> tuple[PlotData, tuple[PlotPoint, ...]]:
    """Peaks, carried on until the device is full, and what they take of it in all."""
    sizes, found = _weighed(series), room(series)
    if not sizes:
        return PlotData("time", quantity=MEMORY), ()
    full = found.size if found and not found.beyond_reach else None
    end = max(sizes[-1], 1.5 * full) if full else LEAST_REACH * sizes[-1]
    steps = np.geomspace(sizes[0], end, CURVE_POINTS).tolist()
    at_points, at_steps = (
        [(size, peak) for size in some if (peak := series.peak_memory(size))]
        for some in (sizes, steps)
    )
    points = tuple(PlotPoint(size, peak.bytes.value) for size, peak in at_points)
    curve = tuple(PlotPoint(size, p.bytes.value, p.bytes.low, p.bytes.high) for size, p in at_steps)
    needed = tuple(PlotPoint(size, p.needed.value) for size, p in at_steps if p.needed != p.bytes)
    return PlotData("time", points, curve, quantity=MEMORY), needed


def _weighed(series: Series) -> list[Number]:
    return [p.size for p in series.points if p.size and p.weighed and not p.weighed.problem]


def what_would_fit(series: Series, failed: float | None) -> str | None:
    """The next step after running out of memory at that size."""
    found = room(series)
    if found is None or failed is None or not (peak := series.peak_memory(failed)):
        return None
    needs = f"By the sizes that ran, it needs {format_bytes(peak.needed.value)}"
    has = f"the device has {format_bytes(found.capacity)}"
    if found.size is None:
        return f"{needs}, and {has}: free memory on the device."
    if found.size >= failed:
        return (
            f"{needs}, and {has}. Look for another process on the device, or for memory that "
            "the set-up takes."
        )
    return f"{needs}, and {has}. Up to {series.axis}={format_size(found.size)} would fit."


def above_peak(series: Series) -> Said | None:
    above = [p for p in series.points if p.rates and p.rates.bound == "above-peak"]
    if not above or not (rates := above[-1].rates):
        return None
    share, what = max(
        (rates.compute_share or 0.0, "FLOP/s"), (rates.memory_share or 0.0, "memory bandwidth")
    )
    at = f" at {series.axis}={format_size(above[-1].size)}" if series.axis else ""
    message = (
        f"By its count, a call{at} reaches {format_number(share, 2)} times "
        f"this device's peak {what}. Either the work has vanished, or the count is wrong."
    )
    step = (
        "Check that the result is returned and depends on the inputs. A compiler also works out "
        "constants in advance, and does repeated work once."
    )
    return message, step, above[-1].size
