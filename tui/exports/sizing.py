"""Memory, rates, streams and plans in JSON."""

from collections.abc import Sequence

from ...engine.analysis.footprint.memory import Peak
from ...engine.analysis.plan import Plan
from ...engine.analysis.series import Point, Series
from ...engine.analysis.sizing.capacity import room
from ...engine.probe.inspectors.records import Holder
from ..document.sizing import plan_name
from .json_values import Json, pick


def point_data(point: Point) -> Json:
    rates, stream, seen = point.rates, point.stream, point.weighed
    flops = rates.flops if rates else None
    top = max(seen.moments, key=lambda each: each.bytes, default=None) if seen else None
    shares = "flop_rate byte_rate peak_flop_rate bandwidth compute_share memory_share bound"
    return {
        "throughput": None if point.error else point.throughput,
        "flops": flops and {"value": flops, "low": flops, "high": flops},
        "roofline": rates and {**pick(rates.work, "least_bytes uncounted"), **pick(rates, shares)},
        "stream": stream and pick(stream, "items first gap gap_p99"),
        "memory": seen
        and {
            "before_call": None if seen.problem else seen.held,
            "held_by": _holder(top.holder if top else None),
            "reserve": seen.device and seen.device.reserve,
            "context": seen.device and seen.device.context,
            "caveat": seen.problem,
        },
    }


def series_memory(series: Series) -> Json | None:
    sizes = [p.size for p in series.points if p.size and p.weighed and not p.weighed.problem]
    peak, found = series.peak_memory(sizes[-1]) if sizes else None, room(series)
    if not (series.memory and peak and peak.curve):
        return None
    axes = series.memory.axes
    terms = [
        {"powers": {a: n for a, n in zip(axes, powers, strict=True) if n}, "bytes": amount}
        for powers, amount in peak.curve.terms.items()
    ]
    return {
        "terms": terms,
        "exact": peak.curve.exact,
        "held_by": _holder(peak.holder),
        "capacity": series.memory.device.capacity,
        "fits_up_to": found.size if found and not found.beyond_reach else None,
    }


def peak_data(peak: Peak | None) -> Json:
    return {"peak_memory": peak and peak.bytes, "held_by": _holder(peak.holder if peak else None)}


def plans_data(plans: Sequence[Plan]) -> Json:
    """Where nothing fits there is no plan, and a note says why."""
    keys = "case params sizes seconds peak_memory needed_memory throughput limited_by extrapolated"
    return {
        "plans": [pick(one, f"{keys} notes") for one in plans if one.fits],
        "notes": [f"{plan_name(one)}: {note}" for one in plans for note in one.notes],
    }


def _holder(holder: Holder | None) -> Json | None:
    return pick(holder, "file line source operation") if holder else None
