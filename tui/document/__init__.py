"""Report in, blocks out. These are the builders that the dashboard and the commands call."""

from .compared import comparison, summary
from .context import environment, status, title
from .device import (
    bound_text,
    device_operations,
    device_points,
    devices,
    distance_points,
    efficiency,
    traced,
)
from .findings import alerts
from .knobs import (
    best_by_size,
    best_configurations,
    effects,
    knob_effects,
    manifest,
    residual_grids,
)
from .lines import about_lines
from .measured import points, skipped, stream_points
from .memory import about_memory, memory_points, plans, predictions, study_plans
from .names import at_size, headline_point, label
from .relations import budget, budget_terms, models, ratios
from .scaling import answers, fits, host_and_device, regimes

__all__ = [
    "about_lines",
    "about_memory",
    "alerts",
    "answers",
    "at_size",
    "best_by_size",
    "best_configurations",
    "bound_text",
    "budget",
    "budget_terms",
    "comparison",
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
    "manifest",
    "memory_points",
    "models",
    "plans",
    "points",
    "predictions",
    "ratios",
    "regimes",
    "residual_grids",
    "skipped",
    "status",
    "stream_points",
    "study_plans",
    "summary",
    "title",
    "traced",
]
