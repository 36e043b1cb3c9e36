"""The Device view."""

from dataclasses import replace

from ...engine.analysis.plots import roofline
from ...engine.session.node import Node
from ...engine.units import format_size
from ..text import clean
from .blocks import Paragraph, Table
from .device import bound_text, device_points, distance_points, efficiency
from .names import every_point, label
from .node import gpu_readings, gpus
from .scaling import host_and_device
from .view_blocks import Choice, Heading, Listing, Picture, Span
from .view_parts import Blocks, by_series, by_size, note_block, series_and_size
from .view_state import ViewState


def device(state: ViewState) -> Blocks:
    """How well the code uses its device, and then the node's own readings."""
    report, series = state.report, state.series
    table = state.of_report(efficiency)
    if series and table:
        yield by_series(state, replace(table, title=table.title * (not table.rows)))
        sizes = device_points(report, state.index)
        if sizes.rows:
            yield Picture("series", state, series_and_size(state))
            yield by_size(state, sizes)
        told = {note.text for note in sizes.notes} if sizes.rows else set()
        rest = tuple(note for note in table.notes if note.text not in told and table.rows)
        yield Table("efficiency-notes", "", notes=rest)
        yield state.of_report(host_and_device)
    yield from _distance_from_peak(state)
    if report.started:
        yield from _node(state, report.started.node)


def _distance_from_peak(state: ViewState) -> Blocks:
    series, point = state.series, state.point
    if not (series and any(one.rates and one.rates.bandwidth for one in series.points)):
        return
    yield Heading("roofline", f"Distance from the peak: {label(series, state.report)}")
    if point and point.rates:
        where = f"At {series.axis}={format_size(point.size)}" if series.axis else ""
        yield Paragraph("roofline", bound_text(point.rates), clean(where))
    if roofline(series):
        yield Picture("roofline", state)
    yield by_size(state, distance_points(state.report, state.index))


def _node(state: ViewState, node: Node) -> Blocks:
    report, chosen = state.report, state.gpu
    if chosen:
        options = [{"gpu": gpu.index} for gpu in node.gpus]
        latest = [gpu_readings(report, gpu)[-1] for gpu in node.gpus]
        bars = [[Span(0, now.utilisation or 0, series=0)] for now in latest]
        choice = Choice("GPU", options, {"gpu": chosen.index})
        yield Listing(gpus(report, node), choice, bars=bars, bars_title="utilisation")
        for now in latest:
            if trouble := now.error or ", ".join(now.throttle):
                yield Paragraph("gpu-trouble", clean(f"GPU {now.index}: {trouble}"), tone="warning")
            elif now.power_capped:
                capped = f"GPU {now.index}: at its power cap, which is normal under load"
                yield note_block("gpu-trouble", capped)
        used = ", * runs this study" if chosen.index in report.gpus_in_use else ""
        names = {point.usage.device for point in every_point(report)} - {None, "cpu"}
        if used and len(names) == len(report.gpus_in_use) == 1:
            used += f" as {names.pop()}"  # CUDA's number may not be NVML's
        named = clean(f"GPU {chosen.index}: {chosen.name or 'unnamed'}{used}")
        if report.telemetry:
            yield from (Heading("gpu-history", named), Picture("gpu-history", state))
    yield Heading("host-history", clean(f"Host: {node.cpu}"))
    if not chosen:
        yield Paragraph("no-gpu", clean(node.no_gpu or "none was found"), "No GPU")
    if report.telemetry:
        yield Picture("host-history", state)
    else:
        yield note_block("host-history", "The session holds no readings of the node's load.")
