"""Peak memory against size, and the answers about sizes that were never run."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath

from ...engine.analysis.capacity import next_holder, room
from ...engine.analysis.memory import Curve, peak_of, reach
from ...engine.analysis.plan import Limits, Plan, declared_plans
from ...engine.analysis.report import Report
from ...engine.analysis.series import Series
from ...engine.analysis.whatif import Answer
from ...engine.probe.inspectors.records import DeviceMemory, Holder
from ...engine.stats.estimate import Estimate
from ...engine.units import MEMORY, format_bytes, format_size
from ..text import format_label, format_sizes
from . import cells
from .blocks import Column, Note, Row, Table, make_table, number
from .cells import UNKNOWN, Cell, Figure, bare
from .names import grouped_notes, label, trouble

EAGER = "It was seen with torch.compile switched off. Compiled code usually needs less."
SAFE = "These are the likely figures. The size keeps the upper end of each interval in its limit."
NOTABLE = 1 << 20  # bytes; a case with a smaller peak gets no row
SURE = 1e-3  # relative; an interval of memory this narrow is not shown
MARGIN = 1.05  # times a likely figure: an upper bound beyond this visibly lowers the planned size
_POWERS = {1: "", 2: "²", 3: "³"}


def memory(report: Report) -> Table:
    """For each case, at its largest point."""
    columns = [
        Column("case"),
        Column("at", priority=1),
        number("peak"),
        number("fixed", priority=2),
        number("grows", priority=2),
        Column("held by", code=True),
    ]
    rows, notes = list[Row](), []
    for grid in report.grids:
        model = report.series[min(grid.series)].memory
        if model is None or peak_of(model.points[model.largest]) < NOTABLE:
            continue
        sizes = dict(zip(grid.axes, model.largest, strict=True))
        index, peak = grid.series_at(sizes), model.at(sizes)
        if index is None or peak is None:
            continue
        name, whole = format_label(grid.case, grid.params), peak.bytes.value
        fixed = _fixed(peak.curve, whole)
        amounts = map(cells.memory, (whole, fixed, None if fixed is None else whole - fixed))
        notes.append(Note(f"{name}: {' '.join(about_memory(report.series[index]))}", (len(rows),)))
        rows.append(Row((name, format_sizes(sizes), *amounts, _holder(peak.holder)), index))
    return make_table("peak-memory", "Peak memory", columns, rows, notes)


def _fixed(curve: Curve | None, peak: float) -> float | None:
    """The constant term, where several sizes were seen and it can be a part of the peak."""
    if curve is None or len(curve.laws[0].sizes) < 2:
        return None
    constant = next(iter(curve.terms.values()))
    return constant if 0 <= constant <= 1.001 * peak else None


def memory_points(report: Report, index: int) -> Table:
    """One series, size by size."""
    series = report.series[index]
    columns = [
        number(series.axis or "size"),
        number("peak"),
        number("before the call", priority=3),
        number("process", priority=1, sparse=True),
        number("reserve", priority=1, sparse=True),
        number("context", priority=1, sparse=True),
        Column("held by"),
    ]
    rows: list[list[Cell]] = []
    for point in series.points:
        size, seen, peak = cells.size(point.size), point.weighed, point.usage.peak_memory
        if seen is None or seen.problem:
            rows.append([size, trouble(point) or cells.memory(peak), *[UNKNOWN] * 5])
            continue
        device = seen.device or DeviceMemory()
        beyond = (device.resident, device.reserve, device.context)
        top = max(seen.moments, key=lambda each: each.bytes, default=None)
        amounts = map(cells.memory, (peak or peak_of(seen), seen.held, *beyond))
        rows.append([size, *amounts, _holder(top.holder if top else None)])
    problems = ((format_size(p.size), p.weighed.problem) for p in series.points if p.weighed)
    notes = map(str, grouped_notes(problems))
    return make_table("memory-points", label(series, report), columns, rows, notes)


def about_memory(series: Series) -> Iterator[str]:
    """Sentences: the law of the peak, what fits, and who takes the peak over."""
    model, found = series.memory, room(series)
    sizes = [p.size for p in series.points if p.size and p.weighed and not p.weighed.problem]
    if model is None or not sizes:
        return
    peak = series.peak_memory(sizes[-1])
    if peak and peak.curve and len(model.points) > 1:
        about = "" if peak.curve.exact else "about "
        yield f"At the largest sizes, the peak is {about}{_formula(peak.curve, model.axes)}."
    if model.eager and model.measured(model.largest) is None:
        yield EAGER
    end = found.size if found and found.size else reach(model) * sizes[-1]
    if taken := next_holder(series, end):
        yield f"Beyond {series.axis}={format_size(taken[0])}, {_holder(taken[1])} holds it."
    if found and not found.beyond_reach:
        others = "".join(f" at {a}={format_size(float(series.params[a]))}" for a in model.axes[1:])
        size = f"Up to {series.axis}={format_size(found.size)}" if found.size else "No size"
        whose = "this device's" if series.points[0].usage.device != "cpu" else "the free"
        yield f"{size}{others} fits in {whose} {format_bytes(found.capacity)}."
    device = model.device
    if device.resident:
        yield (
            f"At the largest size the whole process takes {format_bytes(device.resident)}, of "
            f"which {cells.memory(device.context)} is the interpreter, libraries and other data."
        )
    if device.reserve is not None:
        yield (
            f"The allocator's reserve adds {format_bytes(device.reserve)}, and the context "
            f"{cells.memory(device.context)}."
        )


def _formula(curve: Curve, axes: tuple[str, ...]) -> str:
    text = ""
    for powers, amount in curve.terms.items():
        named = [axis + _POWERS[n] for axis, n in zip(axes, powers, strict=True) if n]
        if abs(amount) >= 0.01:
            shown = format_bytes(abs(amount)) if abs(amount) >= 1 else f"{abs(amount):.2g} B"
            text += f" {'+' if amount > 0 else '−'} {' × '.join([shown, *named])}"
    return text.removeprefix(" + ").strip() or "0 B"


def _holder(holder: Holder | None) -> Cell:
    if holder is None:
        return UNKNOWN
    if holder.file is None:
        return holder.operation
    return f"{PurePath(holder.file).name}:{holder.line} ({holder.operation})"


def predictions(answers: Sequence[Answer]) -> Table:
    columns = [
        Column("series"),
        Column("at"),
        number("time"),
        number("peak memory", sparse=True),
        Column("held by", priority=1, sparse=True),
        Column("", sparse=True),
    ]
    rows: list[list[Cell]] = [
        [
            format_label(one.case, one.params),
            format_sizes(one.sizes),
            cells.time(one.seconds),
            _predicted_memory(one.peak.bytes if one.peak else None),
            _holder(one.peak.holder if one.peak else None),
            "no fit for this size" if not one.seconds else "extrapolated" * one.extrapolated,
        ]
        for one in answers
    ]
    notes = [f"{one.case}: {one.caveat}." for one in answers if one.caveat]
    return make_table("predictions", "Predictions", columns, rows, notes)


def _predicted_memory(amount: Estimate | None) -> Figure:
    if amount and (amount.high or 0) - (amount.low or 0) < SURE * amount.value:
        return cells.memory(amount.value)
    return cells.amount(amount, MEMORY)


def plans(found: Sequence[Plan], limits: Limits, title: str = "Largest size") -> Table:
    columns = [
        Column("series"),
        Column("size"),
        Column("limited by"),
        number("time"),
        number("memory", sparse=True),
        number("in all", sparse=True),
        number("throughput"),
    ]
    notes = list[Note | str]()
    if any(one.extrapolated for one in found):
        notes.append("* Extrapolated: run this size to confirm it.")
    if any(map(_has_margin, found)):
        notes.append(SAFE)
    said = [(at, f"{note}.") for at, one in enumerate(found) for note in one.notes]
    said += [(at, "") for at, one in enumerate(found) if not one.notes]
    for note in grouped_notes((plan_name(found[at]), text) for at, text in said):
        notes.append(Note(note.text, tuple(said[each][0] for each in note.rows)))
    return make_table("plan", f"{title} within {limits}", columns, map(_plan_cells, found), notes)


def _plan_cells(plan: Plan) -> list[Cell]:
    """Without intervals, for which there is no room."""
    unknown, sizes = not plan.fits and plan.limited_by == "range", format_sizes(plan.sizes)
    needed = plan.needed_memory if plan.needed_memory != plan.peak_memory else None
    missing = f"{'unknown' if unknown else 'nothing fits'} {sizes}"
    return [
        format_label(plan.case, plan.params),
        sizes + " *" * plan.extrapolated if plan.fits else missing,
        UNKNOWN if unknown else plan.limited_by,
        cells.time(bare(plan.seconds)),
        cells.memory(bare(plan.peak_memory)),
        cells.memory(bare(needed)),
        cells.throughput(plan.throughput and Estimate(plan.throughput.value), plan.unit),
    ]


def study_plans(report: Report) -> list[Table]:
    """Those that the study asks for."""
    return [plans(found, limits, name) for name, limits, found in declared_plans(report)]


def plan_name(plan: Plan) -> str:
    held = {axis: size for axis, size in plan.sizes.items() if axis != plan.axis}
    return format_label(plan.case, {**plan.params, **held})


def _has_margin(plan: Plan) -> bool:
    binding = {"memory": plan.needed_memory, "latency": plan.seconds}.get(plan.limited_by)
    return bool(binding and (binding.high or 0) > MARGIN * binding.value)
