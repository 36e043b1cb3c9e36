"""Knob effects, the residual grid, the best configurations and the programs that were run."""

import shlex
from dataclasses import replace

from ...engine.analysis.knobs import Interaction, Trial, Tuning, deciding_tunings, recommend
from ...engine.analysis.report import Report
from ...engine.session.spec import Params
from ...engine.units import format_size
from ..text import clean, format_change, format_label, format_params, format_time, format_value
from . import cells
from .blocks import Column, Note, Row, Table, Verbatim, make_table, number
from .cells import UNKNOWN, Cell, bare
from .names import at_size, grouped_notes, results_are, trouble
from .view_blocks import Choice, Listing, Span, with_tones

FULL_BAR = 0.1  # the least change of a knob that may fill its bar, so that noise stays small
BEFORE_BARS = 4  # columns of the knobs' table that matter more than its bars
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
        note = Note("For other sizes and variants, see the dashboard or --format md.")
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
    notes: list[Note | str] = [
        f"Reference: {format_params(t.knobs)}." for t in trials if not t.moved
    ]
    notes += grouped_notes((_moved(t), t.point.error or t.point.skipped) for t in trials)
    notes += grouped_notes((_moved(t), _results(t)) for t in trials)
    rows = [_effect_row(trial, figures) for trial in trials]
    return make_table("knobs", f"Knobs: {_name(tuning)}", columns, rows, notes)


def _results(trial: Trial) -> str | None:
    """A difference that is not meant has its finding."""
    found = trial.agreement
    return (
        results_are(found) if found and found.verdict != "identical" and not trial.differs else None
    )


def _effect_row(trial: Trial, figures: list[str]) -> Row:
    spread = trial.point.spread
    median, p95, cv, least, most = (
        getattr(spread, name, None) for name in ("median", "p95", "cv", "min", "max")
    )
    problem = "wrong result" if trial.wrong else trouble(trial.point)
    problem = problem or "outputs differ" * trial.differs
    said = (
        _moved(trial),
        cells.time(median),
        problem or (cells.change(trial.change) if trial.moved else ""),
        *(cells.time(p95), cells.share(cv), cells.time(least), cells.time(most)),
        *(cells.reported(trial.point.figures.get(name)) for name in figures),
    )
    return Row(
        said,
        trial.series,
        tone="bad" if trial.wrong or trial.differs or trial.point.error else "plain",
    )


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
    return make_table("figures", "Figures", notes=notes)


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
    residuals = {
        (one.series, one.size): cells.change(one.residual).marked("! " * one.significant)
        for one in corners
    }
    raised = {corner.series for corner in corners if corner.significant}
    columns = [
        Column("corner"),
        *(number("residual" if size is None else format_size(size)) for size in sizes),
    ]
    rows = [
        Row(
            (corner, *(residuals.get((at, size), UNKNOWN) for size in sizes)),
            at,
            tone="warning" if at in raised else "plain",
        )
        for at, corner in moved.items()
    ]
    notes = ["Each cell is measured ÷ predicted − 1, predicted from one knob at a time."]
    if raised:
        notes.append("! is beyond noise, and large enough to matter.")
    return make_table("interactions", f"Interactions: {name}", columns, rows, notes)


def best_configurations(report: Report) -> Verbatim:
    """One configuration for each case, as lines for a shell."""
    chosen = recommend(report.tunings, report.spec.options.at)
    groups = (tuple(map(clean, _shell_lines(each.deciding))) for each in chosen)
    return Verbatim("best", "Best configuration", tuple(groups))


def best_by_size(report: Report) -> Table:
    """How those configurations do at every size and variant, where there are several."""
    chosen = recommend(report.tunings, report.spec.options.at)
    standings = [one for each in chosen if len(each.standings) > 1 for one in each.standings]

    def name(tuning: Tuning) -> str:
        short = len(chosen) == 1 and tuning.params
        return at_size(format_params(tuning.params), tuning.size) if short else _name(tuning)

    columns = [
        Column(_moved(standings[0].chosen) if standings and len(chosen) == 1 else ""),
        number("time"),
        number("vs reference", sparse=True),
        number("vs defaults", sparse=True),
    ]
    rows = [Row((name(one.tuning), *_standing(one.chosen)), one.chosen.series) for one in standings]
    notes = grouped_notes(
        (name(one.tuning), f"{_moved(one.faster)} is faster here." if one.faster else None)
        for one in standings
    )
    return make_table("best-by-size", "The best configuration at each size", columns, rows, notes)


def _standing(trial: Trial) -> list[Cell]:
    return [
        trouble(trial.point) or cells.time(bare(trial.seconds)),
        cells.change(trial.change),
        cells.change(trial.against_defaults),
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
    rows = []
    for count, run in enumerate(report.manifest, start=1):
        variables = (f"{name}={shlex.quote(value)}" for name, value in run.env.items())
        status = "killed" if run.exit_status is None else cells.index(run.exit_status)
        command = " ".join([*variables, shlex.join(run.argv)])
        rows.append(Row((cells.index(count), status, command), run.series))
    return make_table("manifest", "Manifest", columns, rows)


def effect_bars(report: Report, tuning: Tuning) -> Listing:
    """Each configuration at one size, with a bar to the left if it is faster than the reference."""
    table, trials, every = effects(tuning), tuning.trials, report.tunings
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
