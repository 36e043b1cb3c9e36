"""The dashboard's views. Each turns a report and the user's selection into blocks.

A view has a tab exactly when it has blocks. Views are generators, so that finding this out costs
only the first block. The choices of its first block hold for the view as a whole.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from ...engine.analysis.knobs import Trial, Tuning
from ...engine.analysis.lines.profile import by_function
from ...engine.analysis.part_costs import LineCost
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
from . import cells, compared, steps
from .blocks import Column, Paragraph, Row, Table, Tone, make_table, number
from .context import moment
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
    ViewState,
    format_percent,
    format_usage,
    format_whole,
    gpu_readings,
    surface_rows,
)

Blocks = Iterator[ViewBlock]

MOST_LINES = 100  # listed; the rest are each far under a percent
MOST_BESIDE = 12  # series, for the sidebar to have room for their efficiency
LOG_BESIDE, LONGEST_BESIDE = 6, 200  # the sidebar's lines of the log, and the characters of each
FULL_BAR = 0.1  # the least change of a knob that may fill its bar, so that noise stays small
BEFORE_BARS = 4  # columns of the knobs' table that matter more than its bars
_RATINGS: dict[Rating | None, Tone] = {
    "low": "bad",
    "mixed": "warning",
    "good": "good",
    None: "plain",
}


def overview(state: ViewState) -> Blocks:
    """The plot, the fits and the findings. Before there is anything to plot, the log."""
    report, run = state.report, state.run
    if len(report.watched) > 1:
        yield Picture("runs", state, (_run_choice(state),))
    if run and not _has_steady_step(run):
        why = "No steady step yet." if run.outcome == "running" else run.problem or run.outcome
        yield _text("no-steps", why + f" A step is {run.step}." * bool(run.step))
    if run and _has_steady_step(run):
        yield Picture("steps", state, _series_and_size(state))
    elif report.spec.ab and report.series and not state.against:
        yield Picture("turns", state, _series_and_size(state))
        yield from _terms_of_pair(state)
    elif report.series and _has_plot(report):
        yield Picture("plot", state, _series_and_size(state))
    if report.series and _has_plot(report):
        yield from _fits(state)
    if any(device.activity.timeline for device in report.devices):
        yield Picture("timeline", state)
    yield with_tones(tables.devices(report), (_RATINGS[one.rating] for one in report.devices))
    yield state.of_report(tables.best_configurations)
    yield from _findings(state)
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
    """Where the time goes: by phase, by part of a budget, by line and by kernel."""
    report = state.report
    yield from _phases(state)
    yield from _budgets(state)
    if any(series.lines and series.lines.lines for series in report.series):
        yield Picture("series", state, _series_and_size(state))
        yield from _lines(state)
    elif any(point.usage.activity for point in _every_point(report)):
        yield Picture("series", state, _series_and_size(state))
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
        yield _effects(report, tuning)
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
    "point-failed": ("points",),
    "incomplete-input": ("about",),
    "setting-ignored": ("knobs",),
    "unfinished-work": ("points",),
    "growing-state": ("steps", "points"),
    "recompiles": ("steps", "points"),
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


def evidence_of(state: ViewState) -> tuple[str, str | None]:
    """The view and the block that show why the chosen finding was raised. None is its top."""
    wanted = ["lines"] if state.evidence and state.evidence.line else []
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
    return bool(report.series or report.devices)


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
        if len(report.watched) > 1:
            yield Picture("runs", state, (_run_choice(state),))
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
        bars = _waterfall(state.report, budget)
        yield Listing(replace(table, title=table.title + place), choices=(choice,), bars=bars)
    yield from tables.budget_terms(state.report)


def _waterfall(report: Report, budget: Budget) -> list[list[Span]]:
    """One bar for each part, starting where the last ended; then the remainder and the total."""
    shares = [max(part.share or 0.0, 0.0) for part in budget.parts]
    total = 1 / max(1.0, sum(shares))
    series = {(one.case, *one.params.items()): at for at, one in enumerate(report.series)}
    bars, end = [], 0.0
    for place, (part, share) in enumerate(zip(budget.parts, shares, strict=True)):
        start, end = end, end + share * total
        bars.append([Span(start, end, series=series.get((part.case, *part.params.items()), place))])
    rest = Span(end, total, "rest") if end <= total else Span(total, end, "excess")
    rest = replace(rest, tone="warning") if budget.unexplained else rest
    return [*bars, [rest] * bool(budget.remainder), [Span(0, total, "whole")] * bool(budget.total)]


def _lines(state: ViewState) -> Blocks:
    series, chosen, grouped = state.series, state.line, state.selection.by_function
    about = tables.about_lines(series) if series else []
    if not (series and series.lines and chosen):
        yield from (_note("no-lines", text) for text in about or ["This series has no lines."])
        return
    every: Sequence[LineCost] = series.lines.lines
    if grouped:
        every = state.once(("functions", state.index), lambda: by_function(every))
    listed = every[:MOST_LINES]

    def option(line: LineCost) -> Changes:
        return {"series": state.index, "line": (line.place.file, line.place.line)}

    def holds_chosen(row: LineCost) -> bool:
        alike = (row.place.file, row.place.function) == (chosen.place.file, chosen.place.function)
        return row.place == chosen.place or (grouped and alike and row.place.function != "<lambda>")

    current = option(next(filter(holds_chosen, listed), chosen))
    table = tables.lines_table(series, listed, state.size, "function" if grouped else "source")
    yield Picture("source", state)
    yield Paragraph("line", clean(tables.about_line(series, chosen)), clean(str(chosen.place)))
    yield Listing(table, Choice("line", list(map(option, listed)), current), scrolls=True)
    yield from (_note("about-lines", text) for text in about)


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
        yield Listing(_gpus(report, node), choice, bars=bars, bars_title="utilisation")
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


def _gpus(report: Report, node: Node) -> Table:
    columns = [
        Column("GPU"),
        *map(number, ("util", "memory", "power", "clock", "temp")),
        number("SM", priority=1, sparse=True),
        number("tensor", priority=1, sparse=True),
        number("processes", priority=2, sparse=True),
        Column("name", priority=3),
    ]

    def figure(value: float | None, text: str) -> cells.Figure:
        return cells.Figure("number", value, text)

    rows = [
        Row(
            (
                cells.index(gpu.index).marked(after="*" * (gpu.index in report.gpus_in_use)),
                figure(now.utilisation, format_percent(now.utilisation)),
                figure(now.memory_used, format_usage(now.memory_used, gpu.memory)),
                figure(now.power, format_whole(now.power, " W")),
                figure(now.clock, format_whole(now.clock, " MHz")),
                figure(now.temperature, format_whole(now.temperature, "°C")),
                figure(now.sm_activity, format_percent(now.sm_activity)),
                figure(now.tensor_activity, format_percent(now.tensor_activity)),
                cells.count(now.processes),
                gpu.name or cells.UNKNOWN,
            )
        )
        for gpu in node.gpus
        for now in gpu_readings(report, gpu)[-1:]
    ]
    return make_table("gpus", "GPUs", columns, rows)


def _effects(report: Report, tuning: Tuning) -> Listing:
    """Each configuration at one size, with a bar to the left if it is faster than the reference."""
    table, trials, every = tables.effects(tuning), tuning.trials, report.tunings
    largest = max([FULL_BAR, *(min(abs(one.change.value), 1.0) for one in trials if one.change)])

    def bar(trial: Trial) -> list[Span]:
        change = trial.change.value if trial.change and trial.moved and not trial.wrong else 0.0
        end = 0.5 + max(-1.0, min(change / largest, 1.0)) / 2
        span = Span(end, 0.5, tone="good") if change < 0 else Span(0.5, end)
        return [span, Span(0.5, 0.5, "axis")]

    options = [{"series": one.trials[0].series, "size": one.size} for one in every]
    place = [one is tuning for one in every].index(True)
    lesser = (replace(one, priority=one.priority or 1) for one in table.columns[BEFORE_BARS:])
    pairs = zip(trials, table.rows, strict=True)
    table = replace(
        with_tones(table, ("good" if trial is tuning.best else row.tone for trial, row in pairs)),
        title=table.title + f" ({place + 1} of {len(every)})" * (len(every) > 1),
        columns=(*table.columns[:BEFORE_BARS], *lesser),
    )
    choices = (Choice("size", options, options[place]),)
    return Listing(table, choices=choices, bars=list(map(bar, trials)), bars_title="faster│slower")
