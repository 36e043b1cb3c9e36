"""Peak memory against size."""

from collections.abc import Iterator
from pathlib import PurePath

from ...engine.analysis.footprint.memory import Curve, peak_of
from ...engine.analysis.report import Report
from ...engine.analysis.series import Series
from ...engine.analysis.sizing.capacity import next_holder, room
from ...engine.analysis.sizing.search import reach
from ...engine.probe.inspectors.records import Holder
from ...engine.units import format_bytes, format_size
from ..text import UNKNOWN, format_label
from .names import grouped_notes, label, trouble
from .text_table import Column, Table, make_table, number

EAGER = "It was seen with torch.compile switched off. Compiled code usually needs less."
NOTABLE = 1 << 20  # bytes; of less, nobody asks what would fit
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
    rows, notes, shown = [], list[str](), []
    for grid in report.grids:
        model = report.series[min(grid.series)].memory
        if model is None or peak_of(model.points[model.largest]) < NOTABLE:
            continue
        sizes = dict(zip(grid.axes, model.largest, strict=True))
        index, peak = grid.series_at(sizes), model.at(sizes)
        if index is None or peak is None:
            continue
        name, fixed = format_label(grid.case, grid.params), _fixed(peak.curve, peak.bytes.value)
        parts = [fixed, peak.bytes.value - fixed] if fixed is not None else []
        at = " ".join(f"{axis}={format_size(size)}" for axis, size in sizes.items())
        split = [*map(format_bytes, parts)] or [UNKNOWN] * 2
        rows.append([name, at, format_bytes(peak.bytes.value), *split, holder_text(peak.holder)])
        notes.append(f"{name}: {' '.join(about_memory(report.series[index]))}")
        shown.append(index)
    return make_table("Peak memory", columns, rows, notes, series=shown)


def memory_points(report: Report, index: int) -> Table:
    """One series, size by size."""
    series = report.series[index]
    columns = [
        number(series.axis or "size"),
        number("peak"),
        number("before the call", priority=3),
        number("reserve", priority=1, sparse=True),
        number("context", priority=1, sparse=True),
        Column("held by"),
    ]
    rows = []
    for point in series.points:
        seen, peak = point.weighed, point.usage.peak_memory
        if seen is None or seen.problem:
            rows.append([format_size(point.size), trouble(point) or _bytes(peak), *[UNKNOWN] * 4])
            continue
        beyond = (seen.device.reserve, seen.device.context) if seen.device else (None, None)
        top = max(seen.moments, key=lambda each: each.bytes, default=None)
        amounts = map(_bytes, (peak or peak_of(seen), seen.held, *beyond))
        rows.append([format_size(point.size), *amounts, holder_text(top.holder if top else None)])
    problems = ((format_size(p.size), p.weighed.problem) for p in series.points if p.weighed)
    return make_table(label(series, report), columns, rows, grouped_notes(problems))


def about_memory(series: Series) -> Iterator[str]:
    """Sentences: the law of the peak, what fits, and who takes the peak over."""
    model, found = series.memory, room(series)
    sizes = [p.size for p in series.points if p.size and p.weighed and not p.weighed.problem]
    if model is None or not sizes:
        return
    peak = series.peak_memory(sizes[-1])
    if peak and peak.curve and len(model.points) > 1:
        about = "" if peak.curve.exact else "about "
        yield f"At the largest sizes, the peak is {about}{formula(peak.curve, model.axes)}."
    if model.eager and model.measured(model.largest) is None:
        yield EAGER
    end = found.size if found and found.size else reach(model) * sizes[-1]
    if taken := next_holder(series, end):
        yield f"Beyond {series.axis}={format_size(taken[0])}, {holder_text(taken[1])} holds it."
    if found and not found.beyond_reach:
        others = "".join(f" at {a}={format_size(float(series.params[a]))}" for a in model.axes[1:])
        size = f"Up to {series.axis}={format_size(found.size)}" if found.size else "No size"
        whose = "this device's" if series.points[0].usage.device != "cpu" else "the free"
        yield f"{size}{others} fits in {whose} {format_bytes(found.capacity)}."
    device = model.device
    if device.reserve is not None:
        yield (
            f"The allocator's reserve adds {format_bytes(device.reserve)}, and the context "
            f"{_bytes(device.context)}."
        )


def formula(curve: Curve, axes: tuple[str, ...]) -> str:
    text = ""
    for powers, amount in curve.terms.items():
        named = [axis + _POWERS[n] for axis, n in zip(axes, powers, strict=True) if n]
        if abs(amount) >= 0.01:
            shown = format_bytes(abs(amount)) if abs(amount) >= 1 else f"{abs(amount):.2g} B"
            text += f" {'+' if amount > 0 else '−'} {' × '.join([shown, *named])}"
    return text.removeprefix(" + ").strip() or "0 B"


def holder_text(holder: Holder | None) -> str:
    if holder is None:
        return UNKNOWN
    if holder.file is None:
        return holder.operation
    return f"{PurePath(holder.file).name}:{holder.line} ({holder.operation})"


def _fixed(curve: Curve | None, peak: float) -> float | None:
    constant = next(iter(curve.terms.values())) if curve else None
    single = curve is not None and len(curve.laws[0].sizes) < 2
    return (
        constant if constant is not None and 0 <= constant <= 1.001 * peak and not single else None
    )


def _bytes(count: float | None) -> str:
    return UNKNOWN if count is None else format_bytes(count)
