"""The dashboard's views. Each turns a report and the user's selection into blocks.

A view has a tab exactly when it has blocks. Views are generators, so that finding this out costs
only the first block. The choices of its first block hold for the view as a whole.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ...engine.analysis.plots import roofline
from ...engine.analysis.relations.results import Budget
from ...engine.analysis.report import Report
from ...engine.analysis.series import Point
from ...engine.analysis.steps.results import WatchedRun
from ...engine.analysis.usage import Rating
from ...engine.session.node import Node
from ...engine.units import format_size
from .. import document as tables
from ..text import clean, format_label
from . import compared, course, steps, tuned
from .blocks import Paragraph, Table, Tone
from .breakdown import (
    about_modules,
    about_operators,
    about_traced,
    limits,
    targets_table,
    traced_table,
    where,
)
from .context import moment
from .knobs import effect_bars
from .node import gpu_readings, gpus
from .parts import PartPath, groupings
from .relations import waterfall
from .surfaces import evidence, surface_terms
from .view_blocks import (
    Changes,
    Choice,
    Heading,
    Listing,
    Output,
    Picture,
    Span,
    ViewBlock,
    with_tones,
)
from .view_state import (
    TreePlace,
    ViewState,
    surface_rows,
)

Blocks = Iterator[ViewBlock]

MOST_PREPARED = 40  # rows of the tree, whose terms take a fit each
MOST_BESIDE = 12  # series, for the sidebar to have room for their efficiency
LOG_BESIDE, LONGEST_BESIDE = 6, 200  # the sidebar's lines of the log, and the characters of each
_RATINGS: dict[Rating | None, Tone] = {
    "low": "bad",
    "mixed": "warning",
    "good": "good",
    None: "plain",
}


def overview(state: ViewState) -> Blocks:
    """The plot, the fits and the findings. Before there is anything to plot, the log."""
    report, run = state.report, state.run
    if report.spec.tune and report.tried:
        _, *said = tuned.verdict(report)  # the banner has the result
        yield from (*said, *tuned.tuned_blocks(report))
        return
    if report.sampled:
        yield from (*course.about_attached(report)[1:], *course.attached(report))
        return
    if run and run.stacks and run.stalled:
        yield course.stacks(run)
    in_turns = report.spec.ab and report.series and not state.against
    terms = [*_terms_of_pair(state)] if in_turns else []
    yield from terms if run else ()
    if len(report.watched) > 1:
        yield Picture("runs", state, (_run_choice(state),))
    if targets := state.once(("targets", state.index), lambda: targets_table(state.series)):
        yield Listing(targets, choices=_series_and_size(state))
    if run and not _has_steady_step(run) and not terms:
        why = "No steady step yet." if run.outcome == "running" else run.problem or run.outcome
        yield _text("no-steps", why + f" A step is {run.step}." * bool(run.step))
    if run and _has_steady_step(run):
        yield Picture("steps", state, _series_and_size(state))
    elif in_turns and not run:
        yield from (Picture("turns", state, _series_and_size(state)), *terms)
    elif report.series and _has_plot(report) and not in_turns:
        yield Picture("plot", state, _series_and_size(state))
    if report.series and _has_plot(report):
        yield from _fits(state)
    if any(device.activity.timeline for device in report.devices):
        yield Picture("timeline", state)
    yield with_tones(tables.devices(report), (_RATINGS[one.rating] for one in report.devices))
    yield state.of_report(tables.best_configurations)
    yield state.once("operators", lambda: traced_table(report.operators, "Operators", deep=False))
    yield from [course.changes(run)] if run else ()
    yield from _findings(state)
    if targets and (series := state.series):
        yield Heading("where", "Most worth attacking")
        said = state.once(("where", state.index), lambda: list(where(report, series)))
        yield from (replace(one, label="", role="text" if one.label else "note") for one in said)
    if not _has_plot(report):
        yield from _output(state) if run else log(state)


def scaling(state: ViewState) -> Blocks:
    """One series size by size, and all that follows from the fits."""
    report = state.report
    yield from _surface(state)
    if any(series.points for series in report.series):
        yield Picture("series", state, _series_and_size(state))
        yield _by_size(state, tables.points(report, state.index))
        yield tables.stream_points(report, state.index)
        yield from state.of_report(tables.study_plans)
        yield state.of_report(tables.answers)
        yield state.of_report(tables.regimes)
        yield replace(state.fits, id="limits", title="Limits of the fits", rows=())
        yield state.of_report(tables.skipped)
    yield from tables.models(report)


def breakdown(state: ViewState) -> Blocks:
    """Where the time goes: by part of a budget, module, operator, line, phase and kernel."""
    report = state.report
    if len(report.watched) > 1 and state.run and state.run.history:
        yield Picture("runs", state, (_run_choice(state),))
    yield from _budgets(state)
    if any(map(groupings, report.series)):
        yield from [Picture("series", state, _series_and_size(state))] * _names_series(report)
        yield from _tree(state)
    elif any(point.usage.activity for point in _every_point(report)):
        yield Picture("series", state, _series_and_size(state))
    elif report.operators:
        yield from _tree(state)
    yield from _phases(state)
    yield from [course.stacks(state.run)] if state.run else ()
    if state.series:
        yield from tables.traced(report, state.index, state.size)
    yield from tables.device_operations(report)


def memory(state: ViewState) -> Blocks:
    """Peak memory against size."""
    report, series = state.report, state.series
    if series and any(one.weighed and not one.weighed.problem for one in _every_point(report)):
        yield Picture("series", state, _series_and_size(state))
        if series.memory:
            yield Picture("memory-plot", state)
            about = state.once(("memory", state.index), lambda: list(tables.about_memory(series)))
            yield from [_text("memory", " ".join(about))] * bool(about)
        yield _by_size(state, tables.memory_points(report, state.index))


def device(state: ViewState) -> Blocks:
    """How well the code uses its device, and then the node's own readings."""
    report, series = state.report, state.series
    efficiency = state.of_report(tables.efficiency)
    if series and efficiency:
        yield _by_series(state, replace(efficiency, title=efficiency.title * (not efficiency.rows)))
        sizes = tables.device_points(report, state.index)
        if sizes.rows:
            yield Picture("series", state, _series_and_size(state))
            yield _by_size(state, sizes)
        told = {note.text for note in sizes.notes} if sizes.rows else set()
        rest = tuple(note for note in efficiency.notes if note.text not in told and efficiency.rows)
        yield Table("efficiency-notes", "", notes=rest)
        yield state.of_report(tables.host_and_device)
    yield from _distance_from_peak(state)
    if report.started:
        yield from _node(state, report.started.node)


def compare(state: ViewState) -> Blocks:
    """Alternatives against each other: two sessions or versions, knobs, and expected ratios."""
    report, other, found = state.report, state.against, state.comparison
    if other and found:
        when = "" if other.spec.reader else f" of {moment(other.spec.created)}"
        yield _note("sides", f"A is {tables.title(other)}{when}, and B is this session.")
        yield from state.once("compared", lambda: tables.comparison(found))
    elif other:
        yield _note("sides", "The two sessions have no series in common.")
    elif found and not found.empty:
        yield _note("sides", f"{compared.sides(report)}.")
        yield from tables.comparison(found)
    if tuning := state.tuning:
        yield state.of_report(tables.best_configurations)
        yield effect_bars(report, tuning)
        yield from state.of_report(tables.residual_grids)
        yield state.of_report(tables.best_by_size)
    broken = (one.holds is False for one in report.ratios)
    yield with_tones(tables.ratios(report), ("warning" if one else "plain" for one in broken))


def log(state: ViewState) -> Blocks:
    """What was run and where, and then what it printed."""
    report = state.report
    yield Heading("about", tables.title(report))
    summary = report.study.summary if report.study else ""
    saved = f"File: {state.path}" if state.path else ""
    for text in filter(None, (summary, tables.status(report), saved, *report.remarks)):
        yield _text("about", text)
    yield tables.environment(report)
    yield state.once(("manifest", len(report.manifest)), lambda: tables.manifest(report))
    yield from _output(state)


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


def sidebar(state: ViewState) -> Blocks:
    """What a wide terminal shows beside a view. Another tool's file has too little for it."""
    report = state.report
    if report.started is None:
        return
    if report.telemetry:
        yield Picture("node", state)
    yield from _findings(state)
    efficiency = state.of_report(tables.efficiency)
    if 0 < len(efficiency.rows) <= MOST_BESIDE:
        yield replace(efficiency, notes=())
    if report.log and _has_plot(report):
        yield Heading("last-output", "Log")
        yield from (
            _text("last-output", text[:LONGEST_BESIDE]) for text in report.log[-LOG_BESIDE:]
        )


def _text(id: str, text: str) -> Paragraph:
    return Paragraph(id, clean(text))


def _note(id: str, text: str) -> Paragraph:
    return Paragraph(id, clean(text), role="note")


def _has_steady_step(run: WatchedRun) -> bool:
    return any(part.steady for part in run.history)


def _has_plot(report: Report) -> bool:
    if report.watched:
        return any(map(_has_steady_step, report.watched))
    return bool(report.series or report.devices or report.operators)


def _every_point(report: Report) -> Iterator[Point]:
    return (point for series in report.series for point in series.points)


def _series_choice(state: ViewState, indices: Iterable[int]) -> Choice:
    return Choice("series", [{"series": at} for at in indices], {"series": state.index})


def _size_choice(state: ViewState) -> Choice:
    points = state.series.points if state.series else ()
    options = [{"series": state.index, "size": point.size} for point in points]
    return Choice("size", options, {"series": state.index, "size": state.size})


def _series_and_size(state: ViewState) -> tuple[Choice, ...]:
    return _series_choice(state, range(len(state.report.series))), _size_choice(state)


def _run_choice(state: ViewState) -> Choice:
    every = state.report.watched
    options = [{"series": run.series, "size": run.size} for run in every]
    return Choice("run", options, options[[run is state.run for run in every].index(True)])


def _by_size(state: ViewState, table: Table) -> Listing:
    """For a table with a row for each point of the chosen series, under that series' name."""
    return Listing(replace(table, title=""), _size_choice(state))


def _by_series(state: ViewState, table: Table) -> Listing:
    """For a table with a row for each series. Words that all names share go to the header."""

    def shortened() -> Table:
        names = [str(row.cells[0]).split(" ") for row in table.rows]
        shared = [word for word in names[0] if all(word in name for name in names)]
        own = [" ".join(word for word in name if word not in shared) for name in names]
        if not (shared and all(own)):
            return replace(table, notes=())
        header = replace(table.columns[0], title=shared[0] if len(shared) == 1 else "series")
        pairs = zip(own, table.rows, strict=True)
        rows = tuple(replace(row, cells=(name, *row.cells[1:])) for name, row in pairs)
        return replace(table, columns=(header, *table.columns[1:]), rows=rows, notes=())

    shown = state.once(("by series", table.id), shortened) if table.rows else table
    return Listing(shown, _series_choice(state, table.series), scrolls=True)


def _fits(state: ViewState) -> Blocks:
    series = state.series
    if series and series.axis:
        yield Picture("cost-bar", state)
    if any(one.axis for one in state.report.series) or len(state.report.series) > 1:
        yield _by_series(state, replace(state.fits, title=""))
    if state.against:
        change = f"From A to B: {tables.summary(state.pair)}." if state.pair else None
        yield _text("compared", change or "The other session has no such series.")
    if state.about_series:
        yield _text("about-series", " ".join(state.about_series))


def _terms_of_pair(state: ViewState) -> Blocks:
    if state.comparison and state.pair and state.pair.times:
        table = compared.terms(replace(state.comparison, pairs=(state.pair,)))
        yield replace(table, title="", notes=())


def _findings(state: ViewState) -> Blocks:
    if alert := state.alert:

        def option(code: str, evidence: int = 0) -> Changes:
            return {"code": code, "evidence": evidence}

        codes = Choice("finding", [option(one.code) for one in state.alerts], option(alert.code))
        alike = [option(alert.code, at) for at in range(len(alert.evidence))]
        similar = Choice("similar", alike, option(alert.code, state.selection.evidence))
        yield Heading("findings", "Findings")
        yield Picture("findings", state, (codes, similar))


def _output(state: ViewState) -> Blocks:
    terminal, typing = state.terminal, state.selection.typing
    if state.report.log or (terminal and (terminal.written[0] or typing)):
        yield Heading("output", "Output")
        yield Output(() if terminal else state.report.log, terminal, typing)


def _surface(state: ViewState) -> Blocks:
    if (place := state.surface) is None:
        return
    shown = (surface for surface in state.report.surfaces if surface.values)
    rows = [{"series": index} for surface in shown for index in surface_rows(surface)]
    sizes = [{"series": place.series, "size": size} for size in place.heat.columns]
    chosen = {"series": place.series, "size": place.cell.sizes[place.surface.grid.axes[0]]}
    choices = Choice("row", rows, {"series": place.series}), Choice("size", sizes, chosen)
    yield Picture("heat-map", state, choices)
    yield from (_note("surface", text) for text in evidence(place.surface))
    yield replace(surface_terms(place.surface), title="Terms", notes=())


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
    groups: dict[str, list[Budget]] = {}
    subject = state.evidence.subject if state.evidence and state.selection.code else ""
    for one in sorted(state.report.budgets, key=lambda one: not subject.startswith(one.name)):
        groups.setdefault(format_label(one.name, one.params), []).append(one)
    for sizes in groups.values():
        if (size := state.wanted_size) is None:
            budget = ([one for one in sizes if one.remainder] or sizes)[-1]
        else:
            budget = min(sizes, key=lambda one: abs((one.size or 0) - size))
        table = tables.budget(budget)
        place = f" ({sizes.index(budget) + 1} of {len(sizes)})" * (len(sizes) > 1)
        choice = Choice("size", [{"size": one.size} for one in sizes], {"size": budget.size})
        bars = waterfall(state.report, budget)
        yield Listing(replace(table, title=table.title + place), choices=(choice,), bars=bars)
    yield from tables.budget_terms(state.report)


def _names_series(report: Report) -> bool:
    return len(report.series) > 1 or not report.watched


def _tree(state: ViewState) -> Blocks:
    series, place = state.series, state.tree
    about = limits(series) if series else [about_traced(state.report.operators)]
    parts, by = series and series.breakdown, place and place.tree.by
    if parts and by in ("module", "operator"):
        about.append((about_modules if by == "module" else about_operators)(state.report, parts))
    elif series:
        about += tables.about_lines(series)
    if place:
        yield Picture("tree", state, _tree_choices(state, place))
    elif not about:
        about = ["This series has no lines."]
    yield from (_note("about-tree", text) for text in about)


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
        return rows, _size_choice(state)  # these lines have nothing inside
    if place.is_open(place.at):
        steps = [folding(False), chosen, option(place.rows[place.at + 1][0])]
    else:
        steps = [option(path[:-1])] * (len(path) > 2) + [chosen]
        steps += [folding(True)] if part.children else [chosen]
    return rows, Choice("open", steps, chosen)


def _distance_from_peak(state: ViewState) -> Blocks:
    series, point = state.series, state.point
    if not (series and any(one.rates and one.rates.bandwidth for one in series.points)):
        return
    title = f"Distance from the peak: {tables.label(series, state.report)}"
    yield Heading("roofline", title)
    if point and point.rates:
        where = f"At {series.axis}={format_size(point.size)}" if series.axis else ""
        yield Paragraph("roofline", tables.bound_text(point.rates), clean(where))
    if roofline(series):
        yield Picture("roofline", state)
    yield _by_size(state, tables.distance_points(state.report, state.index))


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
                yield _note("gpu-trouble", capped)
        used = ", * runs this study" if chosen.index in report.gpus_in_use else ""
        devices = {point.usage.device for point in _every_point(report)} - {None, "cpu"}
        if used and len(devices) == len(report.gpus_in_use) == 1:
            used += f" as {devices.pop()}"  # CUDA's number may not be NVML's
        title = clean(f"GPU {chosen.index}: {chosen.name or 'unnamed'}{used}")
        if report.telemetry:
            yield from (Heading("gpu-history", title), Picture("gpu-history", state))
    yield Heading("host-history", clean(f"Host: {node.cpu}"))
    if not chosen:
        yield Paragraph("no-gpu", clean(node.no_gpu or "none was found"), "No GPU")
    if report.telemetry:
        yield Picture("host-history", state)
    else:
        yield _note("host-history", "The session holds no readings of the node's load.")
