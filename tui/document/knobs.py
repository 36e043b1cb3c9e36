"""Knob effects, the residual grid, the best configurations and the programs that were run."""

import shlex
from dataclasses import replace

from ...engine.analysis.knobs import (
    Interaction,
    Standing,
    Trial,
    Tuning,
    deciding_tunings,
    recommend,
)
from ...engine.analysis.report import Report
from ...engine.session.spec import Params
from ...engine.units import format_size
from ..text import (
    UNKNOWN,
    format_change,
    format_label,
    format_params,
    format_share,
    format_time,
    format_value,
)
from .names import at_size, grouped_notes, trouble
from .text_table import Column, Table, make_table, number

MOST_EFFECT_TABLES = 4  # at some twenty lines each, more would bury the answer


def _name(tuning: Tuning) -> str:
    return at_size(format_label(tuning.case, tuning.params), tuning.size)


def _moved(trial: Trial) -> str:
    return format_params(trial.moved) or "reference"


def is_abridged(report: Report) -> bool:
    return len(report.tunings) > MOST_EFFECT_TABLES


def _headlines(report: Report) -> list[Tuning]:
    if not is_abridged(report):
        return list(report.tunings)
    return deciding_tunings(report.tunings, report.spec.options.at)


def knob_effects(report: Report) -> list[Table]:
    """A table for each size and variant. Of many, only each case's deciding one."""
    found = [effects(tuning) for tuning in _headlines(report)]
    if len(found) < len(report.tunings):
        note = "For other sizes and variants, see the dashboard or --format markdown."
        found[-1] = replace(found[-1], notes=(*found[-1].notes, note))
    return found


def other_knob_effects(report: Report) -> list[Table]:
    """Those that `knob_effects` leaves out."""
    shown = [id(tuning) for tuning in _headlines(report)]
    return [effects(tuning) for tuning in report.tunings if id(tuning) not in shown]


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
    """The figures of the reference, the best and the defaults: narrow knob tables have no room."""
    shown: list[tuple[str, Params]] = []
    for tuning in _headlines(report):
        points = {_moved(t): t.point for t in tuning.trials if not t.moved or t is tuning.best}
        points |= {"defaults": tuning.defaults} if tuning.defaults else {}
        shown += [(f"{_name(tuning)}, {name}", point.figures) for name, point in points.items()]
    notes = [
        f"{name}: {', '.join(f'{key} {format_value(value)}' for key, value in figures.items())}"
        for name, figures in shown
        if figures
    ]
    return make_table("Figures", [], [], notes)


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
    """One configuration for each case, as lines for a shell, and how it does at every size."""
    chosen = recommend(report.tunings, report.spec.options.at)
    lines = [line for each in chosen for line in (*_shell_lines(each.deciding), "")]
    standings = [one for each in chosen if len(each.standings) > 1 for one in each.standings]
    if not standings:
        return make_table("Best configuration", [], [], lines=lines[:-1])

    def name(tuning: Tuning) -> str:
        short = len(chosen) == 1 and tuning.params
        return at_size(format_params(tuning.params), tuning.size) if short else _name(tuning)

    columns = [
        Column(_moved(standings[0].chosen) if len(chosen) == 1 else ""),
        number("time"),
        number("vs reference", sparse=True),
        number("vs defaults", sparse=True),
    ]
    rows = [[name(one.tuning), *_standing_cells(one)] for one in standings]
    notes = grouped_notes(
        (name(one.tuning), f"{_moved(one.faster)} is faster here." if one.faster else None)
        for one in standings
    )
    indices = [one.chosen.series for one in standings]
    return make_table("Best configuration", columns, rows, notes, lines[:-1], indices)


def _standing_cells(standing: Standing) -> list[str]:
    trial = standing.chosen
    return [
        trouble(trial.point) or format_time(trial.seconds.value if trial.seconds else None),
        format_change(trial.change),
        format_change(trial.against_defaults),
    ]


def _shell_lines(tuning: Tuning) -> list[str]:
    comments = [_verdict(tuning), _verdict_on_defaults(tuning)]
    return [f"# {_name(tuning)}", *(f"#   {each}" for each in comments if each), *tuning.advice]


def _verdict_on_defaults(tuning: Tuning) -> str | None:
    if tuning.defaults is None or tuning.best is None:
        return None
    if tuning.beats_defaults is None:
        return "the defaults have no time to compare with"
    change = f"{format_change(tuning.best.against_defaults)} against the defaults"
    return change if tuning.beats_defaults else f"{change}: no sure gain, so keep the defaults"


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
