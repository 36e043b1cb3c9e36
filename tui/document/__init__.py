"""Every table that the product shows. One with nothing to show is false."""

from dataclasses import replace

from ...engine.analysis.report import Report
from .advice import about_series, answers
from .compared import comparison, of_both_sides, summary
from .context import environment, status, title
from .device import counters, device_points, efficiency
from .findings import Alert, Evidence, alerts
from .knobs import (
    best_configurations,
    effects,
    is_abridged,
    knob_effects,
    knob_figures,
    manifest,
    other_knob_effects,
    residual_grids,
)
from .layout import table_blocks, table_lines, wrap
from .lines import about_line, about_lines, line_tables, lines_table
from .measured import all_points, points, single_points, skipped
from .memory import about_memory, memory, memory_points
from .names import at_size, headline_point, label
from .relations import budget, budget_terms, budgets, model, models, ratios
from .roofline import bound_text, distance, distance_points
from .scaling import fits, host_and_device, regimes
from .sizing import plans, predictions, study_plans
from .steps import step_tables
from .streams import stream_points, streams
from .surfaces import surface_times, surfaces
from .text_table import Table
from .traces import TIMELINE_WIDTH, device_operations, devices, timeline, traced

__all__ = [
    "Alert",
    "Evidence",
    "about_line",
    "about_lines",
    "about_memory",
    "about_series",
    "alerts",
    "answers",
    "at_size",
    "best_configurations",
    "bound_text",
    "budget",
    "budget_terms",
    "budgets",
    "comparison",
    "counters",
    "details",
    "device_operations",
    "device_points",
    "devices",
    "distance_points",
    "effects",
    "efficiency",
    "environment",
    "fits",
    "headline_point",
    "host_and_device",
    "knob_effects",
    "label",
    "lines_table",
    "manifest",
    "memory_points",
    "model",
    "models",
    "plans",
    "points",
    "predictions",
    "ratios",
    "regimes",
    "residual_grids",
    "results",
    "single_points",
    "skipped",
    "status",
    "stream_points",
    "study_plans",
    "summary",
    "table_blocks",
    "table_lines",
    "timeline",
    "title",
    "traced",
    "wrap",
]


def results(report: Report, width: int = TIMELINE_WIDTH) -> list[Table]:
    """What a reader came for, in the order that every report format follows."""
    tables = [
        *study_plans(report),
        *of_both_sides(report),
        best_configurations(report),
        *residual_grids(report),
        *knob_effects(report),
        knob_figures(report),
        *step_tables(report),
        *surfaces(report),
        *surface_times(report),
        fits(report),
        *line_tables(report),
        answers(report),
        single_points(report),
        *budgets(report),
        *budget_terms(report),
        *models(report),
        ratios(report),
        streams(report),
        memory(report),
        distance(report),
        efficiency(report),
        host_and_device(report),
        counters(report),
        devices(report),
        timeline(report, width),
        skipped(report),
    ]
    return [table for table in tables if table]


def details(report: Report, most_kernels: int | None = None) -> list[Table]:
    """The evidence behind the results. `most_kernels` is for a report that must stay short."""
    operations = [table for at in range(len(report.series)) for table in traced(report, at)]
    operations += device_operations(report)
    if most_kernels is None and is_abridged(report):
        operations += [*other_knob_effects(report), fits(report, every_series=True)]
    items = [stream_points(report, at) for at, one in enumerate(report.series) if one.axis]
    shortened = (replace(table, rows=table.rows[:most_kernels]) for table in operations)
    return [table for table in (regimes(report), *all_points(report), *items, *shortened) if table]
