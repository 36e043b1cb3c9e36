"""The Breakdown view."""

from dataclasses import replace

from ...engine.analysis.report import Report
from . import course, steps
from .breakdown import about_modules, about_operators, about_traced, limits
from .device import device_operations, traced
from .lines import about_lines
from .names import every_point
from .parts import PartPath, groupings
from .relations import budget, budget_terms, by_name, waterfall
from .view_blocks import Changes, Choice, Listing, Picture
from .view_parts import Blocks, note_block, run_choice, series_and_size, size_choice
from .view_state import TreePlace, ViewState


def breakdown(state: ViewState) -> Blocks:
    """Where the time goes: by part of a budget, module, operator, line, phase and kernel."""
    report = state.report
    if len(report.watched) > 1 and state.run and state.run.history:
        yield Picture("runs", state, (run_choice(state),))
    yield from _budgets(state)
    if any(map(groupings, report.series)):
        yield from [Picture("series", state, series_and_size(state))] * _names_series(report)
        yield from _tree(state)
    elif any(point.usage.activity for point in every_point(report)):
        yield Picture("series", state, series_and_size(state))
    elif report.operators:
        yield from _tree(state)
    yield from _phases(state)
    yield from [course.stacks(state.run)] if state.run else ()
    if state.series:
        yield from traced(report, state.index, state.size)
    yield from device_operations(report)


def _phases(state: ViewState) -> Blocks:
    report, run = state.report, state.run
    if run and run.history:
        yield steps.phases(report, run)
        yield steps.ranks(report, run)
        yield steps.phase_fits(report, report.series[run.series], run)
        yield steps.run_parts(report, run)
        yield steps.script_runs(report)


def _budgets(state: ViewState) -> Blocks:
    """The budget that the chosen finding is about comes first."""
    subject = state.evidence.subject if state.evidence and state.selection.code else ""
    ordered = sorted(state.report.budgets, key=lambda one: not subject.startswith(one.name))
    for sizes in by_name(ordered).values():
        if (size := state.wanted_size) is None:
            chosen = ([one for one in sizes if one.remainder] or sizes)[-1]
        else:
            chosen = min(sizes, key=lambda one: abs((one.size or 0) - size))
        table = budget(chosen)
        place = f" ({sizes.index(chosen) + 1} of {len(sizes)})" * (len(sizes) > 1)
        choice = Choice("size", [{"size": one.size} for one in sizes], {"size": chosen.size})
        bars = waterfall(state.report, chosen)
        yield Listing(replace(table, title=table.title + place), choices=(choice,), bars=bars)
    yield from budget_terms(state.report)


def _names_series(report: Report) -> bool:
    return len(report.series) > 1 or not report.watched


def _tree(state: ViewState) -> Blocks:
    series, place = state.series, state.tree
    about = limits(series) if series else [about_traced(state.report.operators)]
    parts, by = series and series.breakdown, place and place.tree.by
    if parts and by in ("module", "operator"):
        about.append((about_modules if by == "module" else about_operators)(state.report, parts))
    elif series:
        about += about_lines(series)
    if place:
        yield Picture("tree", state, _tree_choices(state, place))
    elif not about:
        about = ["This series has no lines."]
    yield from (note_block("about-tree", text) for text in about)


def _tree_choices(state: ViewState, place: TreePlace) -> tuple[Choice, ...]:
    """← closes a part, or else goes to its parent. → opens it, or else goes to its first child."""
    path, part = place.rows[place.at]

    def option(path: PartPath) -> Changes:
        return {"series": state.index, "part": path}

    def folding(opened: bool) -> Changes:
        return {**option(path), "opened": {**state.selection.opened, path: opened}}

    chosen = option(path)
    rows = Choice("part", [option(each) for each, _ in place.rows], chosen)
    if place.tree.by == "line" and not (state.series and state.series.breakdown):
        return rows, size_choice(state)  # these lines have nothing inside
    if place.is_open(place.at):
        steps = [folding(False), chosen, option(place.rows[place.at + 1][0])]
    else:
        steps = [option(path[:-1])] * (len(path) > 2) + [chosen]
        steps += [folding(True)] if part.children else [chosen]
    return rows, Choice("open", steps, chosen)
