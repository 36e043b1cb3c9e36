"""The dashboard's views. Each turns a report and the user's selection into blocks.

A view has a tab exactly when it has blocks. Views are generators, so that finding this out costs
only the first block. The choices of its first block hold for the view as a whole.
"""

from collections.abc import Callable
from dataclasses import replace

from . import compared
from .context import moment, title
from .knobs import best_by_size, best_configurations, effect_bars, residual_grids
from .measured import points, skipped, stream_points
from .memory import about_memory, memory_points, study_plans
from .names import every_point
from .relations import models, ratios
from .scaling import answers, regimes
from .surfaces import evidence, surface_terms
from .view_blocks import Choice, Picture, with_tones
from .view_breakdown import breakdown
from .view_device import device
from .view_overview import log, overview
from .view_parts import Blocks, by_size, note_block, series_and_size, text_block
from .view_state import ViewState, surface_rows

MOST_PREPARED = 40  # rows of the tree, whose terms take a fit each


def scaling(state: ViewState) -> Blocks:
    """One series size by size, and all that follows from the fits."""
    report = state.report
    yield from _surface(state)
    if any(series.points for series in report.series):
        yield Picture("series", state, series_and_size(state))
        yield by_size(state, points(report, state.index))
        yield stream_points(report, state.index)
        yield from state.of_report(study_plans)
        yield state.of_report(answers)
        yield state.of_report(regimes)
        yield replace(state.fits, id="limits", title="Limits of the fits", rows=())
        yield state.of_report(skipped)
    yield from models(report)


def memory(state: ViewState) -> Blocks:
    """Peak memory against size."""
    report, series = state.report, state.series
    if series and any(one.weighed and not one.weighed.problem for one in every_point(report)):
        yield Picture("series", state, series_and_size(state))
        if series.memory:
            yield Picture("memory-plot", state)
            about = state.once(("memory", state.index), lambda: list(about_memory(series)))
            yield from [text_block("memory", " ".join(about))] * bool(about)
        yield by_size(state, memory_points(report, state.index))


def compare(state: ViewState) -> Blocks:
    """Alternatives against each other: two sessions or versions, knobs, and expected ratios."""
    report, other, found = state.report, state.against, state.comparison
    if other and found:
        when = "" if other.spec.reader else f" of {moment(other.spec.created)}"
        yield note_block("sides", f"A is {title(other)}{when}, and B is this session.")
        yield from state.once("compared", lambda: compared.comparison(found))
    elif other:
        yield note_block("sides", "The two sessions have no series in common.")
    elif found and not found.empty:
        yield note_block("sides", f"{compared.sides(report)}.")
        yield from compared.comparison(found)
    if tuning := state.tuning:
        yield state.of_report(best_configurations)
        yield effect_bars(report, tuning)
        yield from state.of_report(residual_grids)
        yield state.of_report(best_by_size)
    broken = (one.holds is False for one in report.ratios)
    yield with_tones(ratios(report), ("warning" if one else "plain" for one in broken))


# In the order of their number keys.
VIEWS: dict[str, Callable[[ViewState], Blocks]] = {
    "Overview": overview,
    "Scaling": scaling,
    "Breakdown": breakdown,
    "Memory": memory,
    "Device": device,
    "Compare": compare,
    "Log": log,
}
# For each finding's code, the ids of the blocks that show its evidence, the best first.
EVIDENCE = {
    "wrong-result": ("knobs", "points"),
    "outputs-differ": ("knobs", "verdicts", "points"),
    "point-failed": ("points",),
    "incomplete-input": ("about",),
    "setting-ignored": ("knobs",),
    "unfinished-work": ("points",),
    "growing-state": ("steps", "points"),
    "stalled": ("stacks",),
    "slowed-down": ("step-changes",),
    "recompiles": ("steps", "points"),
    "avoidable-cost": ("steps",),
    "input-bound": ("steps",),
    "slow-rank": ("ranks",),
    "recurring-cost": ("steps", "points"),
    "host-sync": ("timeline", "efficiency"),
    "transfer-bound": ("timeline", "efficiency"),
    "low-efficiency": ("timeline", "efficiency"),
    "unexplained-time": ("budget",),
    "contended": ("points",),
    "gpu-shared": ("gpus",),
    "throttled": ("gpus",),
    "oversubscribed": ("host-history",),
    "interaction": ("interactions",),
    "variant-gap": ("ratios",),
    "cache-pressure": ("ratios",),
    "drift": ("points",),
    "noisy": ("points",),
}


def blocks_of(view: str, state: ViewState) -> Blocks:
    """Without the tables that have nothing to show."""
    return filter(None, VIEWS[view](state))


def offered(state: ViewState) -> list[str]:
    return [view for view in VIEWS if any(blocks_of(view, state))]


def prepare(state: ViewState) -> None:
    """Fills the state's cache, so that no key waits for it. It is meant for another thread."""
    for view in VIEWS:
        list(blocks_of(view, state))
    for place in (state.selecting(part=(by,)).tree for by in state.groupings):
        for _, part in place.rows[:MOST_PREPARED] if place else ():
            part.figures()


def evidence_of(state: ViewState) -> tuple[str, str | None]:
    """The view and the block that show why the chosen finding was raised. None is its top."""
    stalled = bool(state.alert and state.alert.code == "stalled")
    wanted = ["tree"] if state.evidence and state.evidence.line and not stalled else []
    wanted += EVIDENCE.get(state.alert.code, ()) if state.alert else ()
    for id in wanted:
        for view in VIEWS:
            if any(block.id == id for block in blocks_of(view, state)):
                return view, id
    return "Overview", None


def _surface(state: ViewState) -> Blocks:
    if (place := state.surface) is None:
        return
    shown = (surface for surface in state.report.surfaces if surface.values)
    rows = [{"series": index} for surface in shown for index in surface_rows(surface)]
    sizes = [{"series": place.series, "size": size} for size in place.heat.columns]
    chosen = {"series": place.series, "size": place.cell.sizes[place.surface.grid.axes[0]]}
    choices = Choice("row", rows, {"series": place.series}), Choice("size", sizes, chosen)
    yield Picture("heat-map", state, choices)
    yield from (note_block("surface", text) for text in evidence(place.surface))
    yield replace(surface_terms(place.surface), title="Terms", notes=())
