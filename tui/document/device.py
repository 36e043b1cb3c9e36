"""How a device was used: its efficiency, what traces hold, and the distance from its peak."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ...engine.analysis.report import Report
from ...engine.analysis.roofline import Rates
from ...engine.analysis.series import Point, Series
from ...engine.nouns import counted
from ...engine.probe.inspectors.records import BANDWIDTH
from ...engine.session.activity import DeviceActivity
from ...engine.session.spec import Number
from ...engine.units import format_number, format_size
from ..text import format_decimal, format_share, format_time, per
from . import cells
from .blocks import Column, Note, Row, Table, Verbatim, make_table, number
from .cells import UNKNOWN, Cell, Figure, bare, is_empty
from .layout import cut
from .names import at_size, grouped_notes, headline_point, headline_points, label, listing

LONGEST_KERNEL_NAME = 80  # templated names run to thousands of characters
TIMELINE_WIDTH = 100  # on a page, where no terminal sets it
UNFUSED = 1.5  # times the least traffic, from which fusing a call's operations is worth advising
_LEVELS = "▁▂▃▄▅▆▇█"
_METHODS = {
    "kernel-trace": "kernel-trace: time with a kernel, copy or memset running ÷ time back to back.",
    "nvml": "nvml: the driver's utilisation over a window, which is coarse.",
    "cpu-time": "cpu-time: process CPU time ÷ wall time.",
}
_COUNTS = (
    number("launches", sparse=True),
    number("copies", priority=1, sparse=True),
    number("syncs", priority=1, sparse=True),
    number("kernel time", priority=4, sparse=True),
    number("peak memory", priority=2, sparse=True),
    number("energy", priority=3, sparse=True),
)
_RATES = (
    number("FLOPs", priority=3, sparse=True),
    number("FLOP/s", priority=1, sparse=True),
    number("of peak", sparse=True),
    number("bytes/s", priority=2),
    number("of bandwidth", sparse=True),
    Column("bound by"),
)
_BOUNDS = {"above-peak": "above the peak", None: "unclear"}
_HOST_MEMORY: dict[bool | None, Cell] = {True: "pageable", False: "pinned", None: UNKNOWN}


def efficiency(report: Report) -> Table:
    """Each operation at the size that matters."""
    shown = [
        (at, one, point)
        for at, one, point in headline_points(report)
        if point.efficiency is not None or point.usage.caveat
    ]
    columns = [
        Column("operation"),
        number("size", priority=1, sparse=True),
        number("device time", sparse=True),
        number("wall time"),
        number("back to back", priority=1, sparse=True),
        number("first call", priority=3, sparse=True),
        number("efficiency"),
        Column("status"),
        Column("method", priority=2),
    ]
    rows = [
        Row(
            (
                label(one, report),
                cells.size(point.size),
                cells.time(point.usage.busy),
                cells.time(bare(point.cost)),
                cells.time(bare(point.back_to_back)),
                cells.time(point.usage.first_call),
                cells.share(point.efficiency),
                point.usage.rating or "unknown",
                point.usage.method or UNKNOWN,
            ),
            at,
        )
        for at, one, point in shown
    ]
    notes: list[Note | str] = []
    if report.mean_efficiency is not None and len(rows) > 1:
        notes.append(f"Mean over compute operations: {format_share(report.mean_efficiency)}.")
    notes += [_METHODS[point.usage.method] for _, _, point in shown if point.usage.method]
    notes += grouped_notes((label(one, report), point.usage.caveat) for _, one, point in shown)
    if all(point.efficiency is None for _, _, point in shown):
        return make_table("efficiency", "Efficiency is unknown", notes=notes)
    return make_table("efficiency", "Efficiency", columns, rows, notes)


def counters(report: Report) -> Table:
    """What one call of each operation asks of a GPU, at the size that matters."""
    rows = [
        Row((label(one, report), *counts), at)
        for at, one, point in headline_points(report)
        if any(each.usage.device != "cpu" for each in one.points if each.cost)
        and not all(map(is_empty, counts := _counts(one, point)))
    ]
    return make_table("device-work", "Device work per call", [Column("operation"), *_COUNTS], rows)


def device_points(report: Report, index: int) -> Table:
    """How one series used its device, size by size."""
    series = report.series[index]
    usages = [point.usage for point in series.points]
    if all(one.dispatch is None and one.efficiency is None and not one.caveat for one in usages):
        return Table("device-points", label(series, report))
    columns = [
        number(series.axis or "size"),
        number("wall"),
        number("dispatch", sparse=True),
        number("busy", sparse=True),
        number("efficiency"),
        *_COUNTS,
    ]
    rows = [
        [
            cells.size(point.size),
            cells.time(bare(point.cost)),
            cells.time(point.usage.dispatch),
            cells.time(point.usage.busy),
            cells.share(point.efficiency),
            *_counts(series, point),
        ]
        for point in series.points
    ]
    notes: list[Note | str] = [_METHODS[one.method] for one in usages if one.method]
    notes += grouped_notes((format_size(p.size), p.usage.caveat) for p in series.points)
    return make_table("device-points", label(series, report), columns, rows, notes)


def _counts(series: Series, point: Point) -> list[Figure]:
    usage = point.usage
    return [
        *map(cells.count, (usage.launches, usage.copies, usage.host_syncs)),
        cells.time(usage.kernel_busy),
        cells.memory(usage.peak_memory),
        _energy(usage.joules_per_work, series.unit or series.axis or "call"),
    ]


def _energy(joules: float | None, unit: str) -> Figure:
    if joules is None:
        return UNKNOWN
    prefixes = ((1.0, ""), (1e-3, "m"), (1e-6, "µ"), (1e-9, "n"))
    scale, prefix = next((pair for pair in prefixes if joules >= pair[0]), (1e-12, "p"))
    return Figure(joules, f"{format_number(joules / scale)} {prefix}J {per(unit)}")


def devices(report: Report) -> Table:
    """Each device in a trace file."""
    columns = [
        number("device"),
        number("busy"),
        number("in kernels", priority=2),
        number("span"),
        number("efficiency"),
        Column("status"),
        number("kernels"),
        number("copies"),
        number("syncs", priority=1, sparse=True),
    ]
    rows: list[list[Cell]] = [
        [
            cells.index(activity.device),
            *map(cells.time, (activity.busy, activity.kernel_busy, activity.span)),
            cells.share(one.efficiency),
            one.rating or "unknown",
            *map(cells.count, (activity.kernels, activity.copies, activity.host_syncs)),
        ]
        for one in report.devices
        for activity in [one.activity]
    ]
    notes = []
    if rows:
        notes.append(
            "Efficiency here is an upper bound: busy time ÷ the span from the first device "
            "operation to the last."
        )
    if report.trace_problem:
        notes.append(f"Efficiency is unknown: {report.trace_problem}")
    return make_table("devices", "Devices", columns, rows, notes)


def timeline(report: Report, width: int = TIMELINE_WIDTH) -> Verbatim:
    """When each device of a trace file was busy, in at most `width` characters a line."""
    groups = []
    for activity in (one.activity for one in report.devices if one.activity.timeline):
        lines = [
            f"device {activity.device}, over {format_time(activity.span)}",
            f"busy    |{_strip(activity.timeline, width - 10)}|",
        ]
        if activity.copies and activity.kernel_timeline:
            lines.append(f"kernels |{_strip(activity.kernel_timeline, width - 10)}|")
        groups.append(tuple(lines))
    key = Note("A full block is always busy, and a blank is idle.")
    return Verbatim("timeline", "Timeline", tuple(groups), (key,))


def _strip(shares: Sequence[float], width: int) -> str:
    count = max(1, min(width, len(shares)))
    edges = [cell * len(shares) // count for cell in range(count + 1)]
    means = [sum(shares[start:end]) / (end - start) for start, end in pairwise(edges)]
    top = len(_LEVELS) - 1
    return "".join(
        _LEVELS[int(min(top, mean * len(_LEVELS)))] if mean > 0 else " " for mean in means
    )


def traced(report: Report, index: int, size: Number | None = None) -> list[Table]:
    """The top kernels and the copies of one series, at `size` or else the size that matters."""
    series = report.series[index]
    point = next((p for p in series.points if p.size == size), headline_point(report, series))
    if point is None or point.usage.activity is None:
        return []
    calls = point.usage.traced_calls or 1
    name = at_size(label(series, report), point.size, series.axis)
    return _operations(point.usage.activity, f"{name}, over {counted(calls, 'call')}")


def device_operations(report: Report) -> list[Table]:
    """The top kernels and the copies of each device in a trace file."""
    return [
        table
        for one in report.devices
        for table in _operations(one.activity, f"device {one.activity.device}")
    ]


def _operations(activity: DeviceActivity, name: str) -> list[Table]:
    totals = number("count"), number("time")
    launch = number("grid", priority=1, sparse=True), number("block", priority=1, sparse=True)
    kernels: list[list[Cell]] = [
        [
            cut(kernel.name.removeprefix("void "), LONGEST_KERNEL_NAME),
            cells.count(kernel.count),
            cells.time(kernel.seconds),
            _dimensions(kernel.grid),
            _dimensions(kernel.block),
        ]
        for kernel in activity.top_kernels
    ]
    moved = number("bytes", sparse=True), Column("host memory", sparse=True)
    copies: list[list[Cell]] = [
        [
            copy.direction,
            cells.count(copy.count),
            cells.time(copy.seconds),
            cells.memory(copy.bytes),
            _HOST_MEMORY[copy.pageable],
        ]
        for copy in activity.copy_totals
    ]
    tables = (
        make_table(
            "kernels", f"Top kernels: {name}", [Column("kernel"), *totals, *launch], kernels
        ),
        make_table("copies", f"Copies: {name}", [Column("direction"), *totals, *moved], copies),
    )
    return [table for table in tables if table]


def _dimensions(sizes: tuple[int, ...] | None) -> Figure:
    """`8×4`, without the trailing ones. Its value is their product."""
    if not sizes:
        return UNKNOWN
    last = max((at for at, size in enumerate(sizes) if size != 1), default=0)
    return Figure(math.prod(map(float, sizes)), "×".join(map(str, sizes[: last + 1])))


def distance(report: Report) -> Table:
    """From the device's peak: each series at the size that matters, and of a grid its largest."""
    lesser = {
        index
        for grid in report.grids
        for index in sorted(grid.series, key=lambda at: grid.place(at, 0))[:-1]
    }
    shown = [
        (at, one, point)
        for at, one, point in headline_points(report)
        if at not in lesser and point.rates and point.rates.bandwidth
    ]
    rows = [
        Row((label(one, report), cells.size(point.size), *_rate_cells(point.rates)), at)
        for at, one, point in shown
    ]
    columns = [Column("series"), number("size", priority=4, sparse=True), *_RATES]
    notes = _about_peaks([point for *_, point in shown])
    return make_table("distance", "Distance from the peak", columns, rows, notes)


def distance_points(report: Report, index: int) -> Table:
    series = report.series[index]
    rows = [[cells.size(point.size), *_rate_cells(point.rates)] for point in series.points]
    columns, notes = [number(series.axis or "size"), *_RATES], _about_peaks(series.points[-1:])
    return make_table("distance-points", label(series, report), columns, rows, notes)


def _rate_cells(rates: Rates | None) -> list[Cell]:
    if rates is None:
        return [UNKNOWN] * len(_RATES)
    moved, share = bare(rates.byte_rate), rates.memory_share
    bound = _BOUNDS.get(rates.bound) or str(rates.bound)
    if _is_unfused(rates):
        share, bound = rates.traffic_share, "memory, unfused"
        moved = (share or 0.0) * (rates.bandwidth or 0.0)
    return [
        cells.decimal(rates.flops),
        cells.decimal(bare(rates.flop_rate)),
        cells.share(rates.compute_share),
        cells.decimal(moved),
        cells.share(share),
        bound,
    ]


def _is_unfused(rates: Rates) -> bool:
    """Whether it is bound by the results that its operations pass on, not by its own data."""
    passed_on = (rates.traffic_share or 0) > UNFUSED * (rates.memory_share or 0)
    return rates.bound == "memory" and passed_on


def _about_peaks(points: Sequence[Point]) -> Iterator[str]:
    uncounted, ceilings = Counter[str](), dict[str, dict[str, float]]()
    for point in points:
        if point.rates and point.weighed:
            uncounted.update(point.rates.work.uncounted)
            ceilings.setdefault(point.usage.device or "", {}).update(point.weighed.ceilings)
    for device, rates in ceilings.items():
        said = [
            format_decimal(rate, "B/s")
            if kind == BANDWIDTH
            else f"{format_decimal(rate, 'FLOP/s')} in {kind}"
            for kind, rate in sorted(rates.items(), key=lambda item: item[0] == BANDWIDTH)
        ]
        if said:
            yield f"Measured peak of {device}: {', '.join(said)}."
    known = [point.rates for point in points if point.rates]
    if unfused := [format_share(each.memory_share) for each in known if _is_unfused(each)]:
        yield (
            "Unfused: the bytes are all that its operations read and write, one by one. Fused, it "
            f"would need only {listing(unfused)} of the bandwidth."
        )
    shares = (each.traffic_share if _is_unfused(each) else each.memory_share for each in known)
    if any((share or 0) > 1.05 for share in shares):
        yield "Data that stays in a cache can pass the bandwidth."
    if uncounted:
        yield f"FLOPs leave out {listing(name for name, _ in uncounted.most_common())}."


def bound_text(rates: Rates) -> str:
    """The verdict as a sentence."""
    compute, memory, traffic = map(
        format_share, (rates.compute_share, rates.memory_share, rates.traffic_share)
    )
    match rates.bound:
        case "compute":
            return f"Bound by compute, at {compute} of the peak."
        case "memory" if _is_unfused(rates):
            return (
                f"Bound by memory: its operations move {traffic} of the bandwidth, where "
                f"{memory} would do. Fusing them would gain."
            )
        case "memory":
            return f"Bound by memory, at {memory} of the bandwidth."
        case "overhead":
            return "Bound by overhead: the time goes to fixed cost, or to issuing tiny operations."
        case "above-peak":
            return "Above the measured peak: the peak or the count is wrong, or work has vanished."
    if rates.bandwidth is None:
        return "The device's peak was not measured."
    return "Far from both peaks, so the time goes to something that was not counted."
