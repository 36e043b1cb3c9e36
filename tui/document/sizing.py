"""Answers about sizes that were never run."""

from collections.abc import Mapping, Sequence

from ...engine.analysis.plan import Limits, Plan, declared_plans
from ...engine.analysis.report import Report
from ...engine.analysis.whatif import Answer
from ...engine.session.spec import Number
from ...engine.stats.estimate import Estimate
from ...engine.units import MEMORY, format_bytes, format_size
from ..text import UNKNOWN, format_amount, format_label, format_throughput, format_time
from .memory import holder_text
from .names import grouped_notes
from .text_table import Column, Table, make_table, number

SURE = 1e-3  # relative; an interval of memory this narrow is not shown
MARGIN = 1.05
SAFE = "These are the likely figures. The size keeps the upper end of each interval in its limit."


def predictions(answers: Sequence[Answer]) -> Table:
    columns = [
        Column("series"),
        Column("at"),
        number("time"),
        number("peak memory", sparse=True),
        Column("held by", priority=1, sparse=True),
        Column("", sparse=True),
    ]
    rows = [
        [
            format_label(one.case, one.params),
            _sizes(one.sizes),
            format_time(one.seconds),
            _memory(one.peak.bytes if one.peak else None),
            holder_text(one.peak.holder if one.peak else None),
            "no fit for this size" if not one.seconds else "extrapolated" * one.extrapolated,
        ]
        for one in answers
    ]
    notes = [f"{one.case}: {one.caveat}." for one in answers if one.caveat]
    return make_table("Predictions", columns, rows, notes)


def plans(found: Sequence[Plan], limits: Limits, title: str = "Largest size") -> Table:
    columns = [
        Column("series"),
        Column("size"),
        Column("limited by"),
        number("time"),
        number("memory", sparse=True),
        number("on the GPU", priority=1, sparse=True),
        number("throughput"),
    ]
    rows = [
        [
            format_label(one.case, one.params),
            _sizes(one.sizes) + " *" * one.extrapolated if one.fits else _without_size(one),
            one.limited_by if one.fits or one.limited_by != "range" else UNKNOWN,
            format_time(_bare(one.seconds)),
            _memory(_bare(one.peak_memory)),
            _memory(_bare(one.needed_memory if one.needed_memory != one.peak_memory else None)),
            format_throughput(_bare(one.throughput), one.unit),
        ]
        for one in found
    ]
    notes = ["* Extrapolated: run this size to confirm it."] * any(p.extrapolated for p in found)
    notes += [SAFE] * any(map(_has_margin, found))
    said = ((plan_name(one), f"{note}.") for one in found for note in one.notes)
    notes += grouped_notes([*said, *((plan_name(one), None) for one in found if not one.notes)])
    return make_table(f"{title} within {limits}", columns, rows, notes)


def study_plans(report: Report) -> list[Table]:
    """Those that the study asks for."""
    return [plans(found, limits, name) for name, limits, found in declared_plans(report)]


def plan_name(plan: Plan) -> str:
    held = {axis: size for axis, size in plan.sizes.items() if axis != plan.axis}
    return format_label(plan.case, {**plan.params, **held})


def _bare(estimate: Estimate | None) -> Estimate | None:
    return estimate and Estimate(estimate.value)


def _has_margin(plan: Plan) -> bool:
    binding = {"memory": plan.needed_memory, "latency": plan.seconds}.get(plan.limited_by)
    return bool(binding and (binding.high or 0) > MARGIN * binding.value)


def _without_size(plan: Plan) -> str:
    return f"{'unknown' if plan.limited_by == 'range' else 'nothing fits'} {_sizes(plan.sizes)}"


def _sizes(sizes: Mapping[str, Number]) -> str:
    return " ".join(f"{axis}={format_size(size)}" for axis, size in sizes.items())


def _memory(amount: Estimate | None) -> str:
    if amount and (amount.high or 0) - (amount.low or 0) < SURE * amount.value:
        return format_bytes(amount.value)
    return format_amount(amount, MEMORY)
