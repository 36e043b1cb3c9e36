"""How far each call is from the most that its device can do."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ...engine.analysis.footprint.roofline import Rates
from ...engine.analysis.report import Report
from ...engine.analysis.series import Point
from ...engine.probe.worker.protocol import BANDWIDTH
from ...engine.units import format_number, format_size
from ..text import UNKNOWN, format_share
from .names import headline_point, label, listing
from .text_table import Column, Table, make_table, number

_PREFIXES = ((1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))
_BOUNDS = {"above-peak": "above the peak", None: "unclear"}
_COLUMNS = (
    number("FLOPs", priority=3, sparse=True),
    number("FLOP/s", priority=1, sparse=True),
    number("of peak", sparse=True),
    number("bytes/s", priority=2),
    number("of bandwidth", sparse=True),
    Column("bound by"),
)


def decimal(amount: float | None, unit: str = "") -> str:
    """`1.52 GFLOP/s`."""
    if amount is None:
        return UNKNOWN
    scale, prefix = next((p for p in _PREFIXES if float(f"{amount:.3g}") >= p[0]), (1.0, ""))
    return f"{format_number(amount / scale)} {prefix}{unit}".rstrip()


def distance(report: Report) -> Table:
    """Each series at the size that matters, and of a grid only its largest."""
    lesser = {
        index
        for grid in report.grids
        for index in sorted(grid.series, key=lambda at: grid.place(at, 0))[:-1]
    }
    shown = {
        at: point
        for at, one in enumerate(report.series)
        if at not in lesser and not one.derived and (point := headline_point(report, one))
        if point.rates and point.rates.bandwidth
    }
    rows = [
        [label(report.series[at], report), format_size(point.size), *_cells(point.rates)]
        for at, point in shown.items()
    ]
    columns = [Column("series"), number("size", priority=4, sparse=True), *_COLUMNS]
    notes = _notes(list(shown.values()))
    return make_table("Distance from the peak", columns, rows, notes, series=shown)


def distance_points(report: Report, index: int) -> Table:
    series = report.series[index]
    rows = [[format_size(point.size), *_cells(point.rates)] for point in series.points]
    columns = [number(series.axis or "size"), *_COLUMNS]
    return make_table(label(series, report), columns, rows, _notes(series.points[-1:]))


def bound_text(rates: Rates) -> str:
    """The verdict as a sentence."""
    compute, memory, traffic = map(
        format_share, (rates.compute_share, rates.memory_share, rates.traffic_share)
    )
    match rates.bound:
        case "compute":
            return f"Bound by compute, at {compute} of the peak."
        case "memory" if (rates.traffic_share or 0) > 1.5 * (rates.memory_share or 0):
            return (
                f"Bound by memory: its operations move {traffic} of the bandwidth, where "
                f"{memory} would do. Fusing them would gain."
            )
        case "memory":
            return f"Bound by memory, at {memory} of the bandwidth."
        case "overhead":
            return "Bound by overhead: the time goes to fixed cost, or to issuing tiny operations."
        case "above-peak":
            return "Above the peak: either the work has vanished, or the count is wrong."
    if rates.bandwidth is None:
        return "The device's peak was not measured."
    return "Far from both peaks, so the time goes to something that was not counted."


def _cells(rates: Rates | None) -> list[str]:
    if rates is None:
        return [UNKNOWN] * len(_COLUMNS)
    return [
        decimal(rates.flops),
        decimal(rates.flop_rate.value if rates.flop_rate else None),
        format_share(rates.compute_share),
        decimal(rates.byte_rate.value if rates.byte_rate else None),
        format_share(rates.memory_share),
        _BOUNDS.get(rates.bound) or str(rates.bound),
    ]


def _notes(points: Sequence[Point]) -> Iterator[str]:
    uncounted, ceilings = Counter[str](), dict[str, dict[str, float]]()
    for point in points:
        if point.rates and point.weighed:
            uncounted.update(point.rates.work.uncounted)
            ceilings.setdefault(point.usage.device or "", {}).update(point.weighed.ceilings)
    for device, rates in ceilings.items():
        said = [
            decimal(rate, "B/s") if kind == BANDWIDTH else f"{decimal(rate, 'FLOP/s')} in {kind}"
            for kind, rate in sorted(rates.items(), key=lambda item: item[0] == BANDWIDTH)
        ]
        if said:
            yield f"Measured peak of {device}: {', '.join(said)}."
    if any((p.rates.memory_share or 0) > 1.05 for p in points if p.rates):
        yield "Data that stays in a cache can pass the bandwidth."
    if uncounted:
        yield f"FLOPs leave out {listing(name for name, _ in uncounted.most_common())}."
