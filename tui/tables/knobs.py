"""Knob effects, the residual grid, the best configurations and the programs that were run."""

import shlex

from ...engine.analysis.knobs import Interaction, Trial, Tuning
from ...engine.analysis.report import Report
from ...engine.units import format_size
from ..table import Column, Table, make_table, number
from ..text import (
    UNKNOWN,
    format_change,
    format_label,
    format_params,
    format_share,
    format_time,
    format_value,
)
from .names import at_size, grouped_notes, label, trouble


def _name(tuning: Tuning) -> str:
    return at_size(format_label(tuning.case, tuning.params), tuning.size)


def _moved(trial: Trial) -> str:
    return format_params(trial.moved) or "reference"


def knob_effects(report: Report) -> list[Table]:
    return [effects(tuning) for tuning in report.tunings]


def effects(tuning: Tuning) -> Table:
    """Every configuration at one size."""
    trials = tuning.trials
    figures = list(dict.fromkeys(name for trial in trials for name in trial.point.figures))
    columns = [
        Column("configuration"),
        number("median"),
        number("change"),
        *map(number, ("p95", "CV", "min", "max")),
        *(number(name, priority=1) for name in figures),
    ]
    notes = [f"Reference: {format_params(trial.knobs)}." for trial in trials if not trial.moved]
    notes += grouped_notes((_moved(t), t.point.error or t.point.skipped) for t in trials)
    rows = [_effect_row(trial, figures) for trial in trials]
    indices = [trial.series for trial in trials]
    return make_table(f"Knobs: {_name(tuning)}", columns, rows, notes, series=indices)


def _effect_row(trial: Trial, figures: list[str]) -> list[str]:
    spread = trial.point.spread
    median, p95, cv, least, most = (
        getattr(spread, name, None) for name in ("median", "p95", "cv", "min", "max")
    )
    problem = "wrong result" if trial.wrong else trouble(trial.point)
    return [
        _moved(trial),
        format_time(median),
        problem or (format_change(trial.change) if trial.moved else ""),
        *(format_time(p95), format_share(cv), format_time(least), format_time(most)),
        *(format_value(trial.point.figures.get(name, UNKNOWN)) for name in figures),
    ]


def knob_figures(report: Report) -> Table:
    """The figures of the reference and the best, since narrow knob tables have room for none."""
    shown = [
        (tuning, trial)
        for tuning in report.tunings
        for trial in tuning.trials
        if trial.point.figures and (not trial.moved or trial is tuning.best)
    ]
    names = list(dict.fromkeys(name for _, trial in shown for name in trial.point.figures))
    rows = [
        [
            at_size(label(report.series[trial.series], report), tuning.size),
            *(format_value(trial.point.figures.get(name, UNKNOWN)) for name in names),
        ]
        for tuning, trial in shown
    ]
    columns = [Column("configuration"), *map(number, names)]
    return make_table("Figures", columns, rows, series=[trial.series for _, trial in shown])


def residual_grids(report: Report) -> list[Table]:
    """For each case, corners against sizes."""
    groups: dict[str, list[Interaction]] = {}
    for tuning in report.tunings:
        members = {trial.series for trial in tuning.trials}
        groups.setdefault(format_label(tuning.case, tuning.params), []).extend(
            one for one in report.interactions if one.series in members and one.size == tuning.size
        )
    return [_grid(name, corners) for name, corners in groups.items() if corners]


def _grid(name: str, corners: list[Interaction]) -> Table:
    sizes = list(dict.fromkeys(corner.size for corner in corners))
    moved = {corner.series: format_params(corner.moved) for corner in corners}
    cells = {
        (one.series, one.size): ("! " if one.significant else "") + format_change(one.residual)
        for one in corners
    }
    columns = [
        Column("corner"),
        *(number("residual" if size is None else format_size(size)) for size in sizes),
    ]
    rows = [[moved[at], *(cells.get((at, size), UNKNOWN) for size in sizes)] for at in moved]
    notes = ["Each cell is measured ÷ predicted − 1, predicted from one knob at a time."]
    if any(corner.significant for corner in corners):
        notes.append("! is beyond noise, and large enough to matter.")
    return make_table(f"Interactions: {name}", columns, rows, notes, series=moved)


def best_configurations(report: Report) -> Table:
    """Lines for a shell: each set of exports, after comments on where it is the best."""
    comments: dict[tuple[str, ...], list[str]] = {}
    for tuning in report.tunings:
        comments.setdefault(tuning.exports, []).extend(
            [f"# {_name(tuning)}", f"#   {_verdict(tuning)}"]
        )
    lines = [line for exports, where in comments.items() for line in (*where, *exports, "")]
    return make_table("Best configuration", [], [], lines=lines[:-1])


def _verdict(tuning: Tuning) -> str:
    best = tuning.best
    if best is None:
        return "no configuration has a time that can be ranked"
    time = format_time(best.seconds.value if best.seconds else None)
    if not best.moved:
        return f"{time}: the reference is the fastest"
    if tuning.beats_reference is None:
        return f"{time}: the fastest, but the reference has no time to compare with"
    if tuning.beats_reference:
        return f"{time}: {format_change(best.change)} against the reference"
    return f"{time}: {format_change(best.change)}, not distinguishable from the reference"


def manifest(report: Report) -> Table:
    """Every run of an external program, in order. The session holds their output."""
    columns = [number("run"), number("exit"), Column("command")]
    rows = [
        [
            str(count),
            "killed" if run.exit_status is None else str(run.exit_status),
            " ".join(
                [*(f"{k}={shlex.quote(v)}" for k, v in run.env.items()), shlex.join(run.argv)]
            ),
        ]
        for count, run in enumerate(report.manifest, start=1)
    ]
    return make_table("Manifest", columns, rows, series=[run.series for run in report.manifest])
