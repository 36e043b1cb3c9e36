"""A watched script: where a step goes, where the run went, and how its ranks differ."""

from collections.abc import Iterator

from ...engine.analysis.report import Report
from ...engine.analysis.series import Series
from ...engine.analysis.steps.results import WatchedRun
from ...engine.session.steps import PHASES, Within
from ...engine.stats.estimate import Estimate
from ...engine.units import format_bytes, format_number, format_size
from ..text import format_params, format_share, format_time
from . import cells
from .blocks import Column, Row, Table, make_table, number
from .cells import Cell, Figure
from .names import headline_point, label, listing

NEGLIGIBLE = 1e-3  # of the step's marginal cost
_PHASE_NAMES = dict(
    zip(PHASES, ("data", "forward", "backward", "optimiser", "the rest"), strict=True)
)
_WITHIN: dict[Within, str] = {
    "compile": "compiling",
    "evaluation": "evaluating",
    "checkpoint": "saving a checkpoint",
    "gc": "collecting garbage",
    "restart": "starting epochs",
}
_BESIDE: dict[str, str] = {
    "compile": "compilation",
    "evaluation": "evaluation or rollouts",
    "checkpoint": "checkpoints",
    "prefill": "prefill",
    "restart": "starts of epochs",
    "unsteady": "other work",
}
MOST_RANKS = 16
TRACE = 1e-4  # of a step; less is left over from a few odd steps
SHOWN = 0.02  # of a step, from which a part of it or a cost beside it is shown


def phase_name(run: WatchedRun, phase: str) -> str:
    return name_of_phase(phase, run.kind == "jitted")


def name_of_phase(phase: str, jitted: bool) -> str:
    return "jitted call" if jitted and phase == "forward" else _PHASE_NAMES[phase]


def run_name(report: Report, run: WatchedRun) -> str:
    """Its settings. Empty where the script was run as it is."""
    axis = report.series[run.series].axis
    size = "" if run.size is None else f"{axis}={format_size(run.size)}"
    return f"{format_params(run.params)} {size}".strip()


def headline_run(report: Report, index: int) -> WatchedRun | None:
    """Of a series, at the size that matters."""
    runs = [each for each in report.watched if each.series == index]
    point = headline_point(report, report.series[index])
    return next((r for r in runs if point and r.size == point.size), runs[-1] if runs else None)


def step_tables(report: Report) -> Iterator[Table]:
    for index, series in enumerate(report.series if report.watched else ()):
        if run := headline_run(report, index):
            yield from (phases(report, run), phase_fits(report, series, run))
            yield from (ranks(report, run), run_parts(report, run))
    yield script_runs(report)


def _titled(title: str, report: Report, run: WatchedRun) -> str:
    return f"{title}, at {name}" if (name := run_name(report, run)) else title


def phases(report: Report, run: WatchedRun) -> Table:
    point, notes = run.steady, [f"A step is {run.step}."] * bool(run.step)
    if point is None or point.cost is None:
        notes += filter(None, [run.problem])
        return make_table("phases", _titled("Steps", report, run), notes=notes)
    whole = point.cost.value or 1.0
    rows = [
        Row(
            (phase_name(run, name), _phase_time(time, whole), cells.share(time.value / whole)),
            bar=(time.value,),
        )
        for name, time in point.phases.items()
    ]
    rows.append(Row(("step", cells.time(point.cost), cells.share(1.0)), role="total"))
    if beside := _beside(run):
        rows += [Row((f"+ {name}", cells.time(t), cells.share(t / whole))) for name, t in beside]
        overall = run.overall or whole
        cost = cells.time(overall), cells.share(overall / whole)
        rows.append(Row(("all, for each step", *cost), role="total"))
        notes.append("Rows with + are costs of some steps, spread over all.")
    held = [(_WITHIN[kind], time) for kind, time in run.within.items()]
    held.append(("waiting for other ranks", run.peers))
    if shown := [f"{format_time(time)} {name}" for name, time in held if time > SHOWN * whole]:
        notes.append(f"The phases include {listing(shown)}.")
    if run.shared > SHOWN * point.samples:
        notes.append(
            f"{run.shared:,} steps were queued with other jitted calls, and include their time."
        )
    if (device := point.usage.device or "cpu") != "cpu" and not device.startswith("cuda"):
        notes += [f"On {device}, work counts in the phase that waits for it."] * (
            run.kind != "jitted"
        )
    notes.append(" · ".join(step_figures(run)))
    columns = [Column("phase"), number("time"), number("share", ranks=True)]
    return make_table("phases", _titled("Where a step goes", report, run), columns, rows, notes)


def _phase_time(time: Estimate, whole: float) -> Figure:
    return cells.time(time if time.value > TRACE * whole else 0.0)


def beside_name(kind: str, jitted: bool) -> str:
    return "other jitted calls" if jitted and kind == "evaluation" else _BESIDE.get(kind, kind)


def _beside(run: WatchedRun) -> list[tuple[str, float]]:
    least = SHOWN * (run.overall or 0.0)
    return [
        (beside_name(kind, run.kind == "jitted"), time)
        for kind, time in run.beside.items()
        if time > least
    ]


def beside_the_step(run: WatchedRun) -> list[str]:
    """Sentences to follow the time of a step, so that they agree with the script's own clock."""
    if made := run.generation:
        first = f"The first token takes {format_time(made.first_token)}. " * bool(made.first_token)
        return [
            f"{first}With prefill, it generates {format_number(made.tokens_per_second)} tokens/s."
        ]
    if not (beside := _beside(run)):
        return []
    names = listing(name for name, _ in beside)
    return [f"With {names} spread over the steps, each takes {format_time(run.overall)}."]


def step_figures(run: WatchedRun) -> list[str]:
    """Throughput, memory and utilisation, as far as they are known."""
    point = run.steady
    figures = [f"{run.steps:,} steps"]
    if point and point.cost and point.cost.value:
        rates = {
            "steps": 1 / point.cost.value,
            "samples": run.samples_per_second,
            "generated tokens" if run.generation else "tokens": run.tokens_per_second,
        }
        figures += [f"{format_number(rate)} {name}/s" for name, rate in rates.items() if rate]
        if len(run.ranks) > 1 and (run.samples_per_second or run.tokens_per_second):
            figures[-1] += f" in each of {len(run.ranks)} processes"
    if point and point.usage.peak_memory:
        figures.append(f"GPU memory {format_bytes(point.usage.peak_memory)} at the most")
    elif run.memory:
        figures.append(f"{format_bytes(run.memory)} resident")
    # A wait for a core does not lower the efficiency, but nor is the CPU then busy with the step.
    if point and point.efficiency is not None and not point.contended:
        device = "CPU" if point.usage.method == "cpu-time" else "GPU"
        figures.append(f"{device} busy {format_share(point.efficiency)}")
    return figures


def phase_fits(report: Report, series: Series, run: WatchedRun) -> Table:
    fits = {phase_name(run, name): fit for name, fit in series.phase_fits.items()}
    whole = series.fit.marginal.value if series.fit and series.fit.marginal else 0.0

    def marginal(cost: Estimate | None) -> Figure:
        if cost is not None and cost.high is not None and cost.high < NEGLIGIBLE * whole:
            return Figure(cost, "about 0")
        return cells.cost(cost, series.unit or series.axis)

    rows = [Row((name, cells.time(f.fixed), marginal(f.marginal))) for name, f in fits.items()]
    if not (rows and (fit := series.fit)):
        return Table("phase-fits", "")
    rows.append(Row(("step", cells.time(fit.fixed), marginal(fit.marginal)), role="total"))
    whose = f", for {label(series, report)}" * bool(series.params)
    columns = [Column("phase"), number("fixed"), number("marginal")]
    notes = [f"The sizes are the {series.axis} in the batches that the script met."]
    title = f"Each phase: fixed + marginal × work{whose}"
    return make_table("phase-fits", title, columns, rows, notes * (run.size is None))


def run_parts(report: Report, run: WatchedRun) -> Table:
    whole = sum(part.seconds for part in run.parts) or 1.0
    columns = [Column("part"), number("time"), number("share", ranks=True)]
    columns.append(number("count", sparse=True))
    rows = []
    for part in run.parts:
        time, share = cells.time(part.seconds), cells.share(part.seconds / whole)
        rows.append(Row((part.name, time, share, cells.count(part.times)), bar=(part.seconds,)))
    return make_table("run-parts", _titled("Where the run went", report, run), columns, rows)


def ranks(report: Report, run: WatchedRun) -> Table:
    shown = list(run.ranks)
    if len(shown) > MOST_RANKS:
        shown.sort(key=lambda one: one.peers)
        shown = [*shown[: MOST_RANKS - 4], *shown[-4:]]
    columns = [Column("rank"), number("steps", priority=2), number("step", priority=1)]
    columns += [*(number(phase_name(run, name)) for name in PHASES), number("waiting")]
    rows = [
        [
            cells.index(one.rank),
            cells.count(one.steps),
            *map(cells.time, (one.seconds, *one.own.values(), one.peers)),
        ]
        for one in shown
    ]
    notes = ["Waiting is for other ranks, and is taken out of the phases here."] * bool(rows)
    if run.communication is not None and run.overall:
        share = (
            f"{format_time(run.communication)}, or {format_share(run.communication / run.overall)}"
        )
        notes.append(f"Communication that nothing hides takes {share} of a step.")
    if len(shown) < len(run.ranks):
        notes.append(f"Of {len(run.ranks):,} ranks, these wait the least and the most.")
    return make_table("ranks", _titled("Ranks", report, run), columns, rows, notes)


def script_runs(report: Report) -> Table:
    """Only where there are several."""
    columns = [Column("run"), number("steps"), number("start-up", priority=2), number("step")]
    columns += [number("samples/s", priority=1, sparse=True), Column("ending", priority=1)]
    rows: list[list[Cell]] = [
        [
            run_name(report, run),
            cells.count(run.steps),
            cells.time(run.startup),
            cells.time(run.steady.cost if run.steady else None),
            cells.plain(run.samples_per_second or None),
            "out of memory" if run.out_of_memory else run.outcome,
        ]
        for run in report.watched
    ]
    return make_table("script-runs", "Runs of the script", columns, rows if len(rows) > 1 else [])
