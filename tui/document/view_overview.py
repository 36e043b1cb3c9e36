"""The Overview, the Log that stands in for it at first, and the sidebar."""

from dataclasses import replace

from ...engine.analysis.report import Report
from ...engine.analysis.steps.results import WatchedRun
from ...engine.analysis.usage import Rating
from . import compared, course, tuned
from .blocks import Tone
from .breakdown import targets_table, traced_table, where
from .context import environment, status, title
from .device import devices, efficiency
from .knobs import best_configurations, manifest
from .view_blocks import Changes, Choice, Heading, Listing, Output, Picture, with_tones
from .view_parts import Blocks, by_series, run_choice, series_and_size, text_block
from .view_state import ViewState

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
    targets = state.once(("targets", state.index), lambda: targets_table(state.series))
    listed = [Listing(targets, choices=series_and_size(state))] if targets else []
    yield from _of_script(state, run, listed) if run else _of_calls(state, listed)
    if report.series and _has_plot(report):
        yield from _fits(state)
    if any(device.activity.timeline for device in report.devices):
        yield Picture("timeline", state)
    yield with_tones(devices(report), (_RATINGS[one.rating] for one in report.devices))
    yield state.of_report(best_configurations)
    yield state.once("operators", lambda: traced_table(report.operators, "Operators", deep=False))
    yield from [course.changes(run)] if run else ()
    yield from _findings(state)
    if targets and (series := state.series):
        yield Heading("where", "Most worth attacking")
        said = state.once(("where", state.index), lambda: list(where(report, series)))
        yield from (replace(one, label="", role="text" if one.label else "note") for one in said)
    if not _has_plot(report):
        yield from _output(state) if run else log(state)


def _of_script(state: ViewState, run: WatchedRun, targets: list[Listing]) -> Blocks:
    terms = [*_terms_of_pair(state)]
    yield from [course.stacks(run)] if run.stacks and run.stalled else ()
    yield from terms
    if len(state.report.watched) > 1:
        yield Picture("runs", state, (run_choice(state),))
    yield from targets
    if _has_steady_step(run):
        yield Picture("steps", state, series_and_size(state))
        return
    if run.problem or not terms:
        why = "No steady step yet." if run.outcome == "running" else run.problem or run.outcome
        yield text_block("no-steps", why + f" A step is {run.step}." * bool(run.step))
    if _has_plot(state.report) and not _in_turns(state):  # another size has steps
        yield Picture("plot", state, series_and_size(state))


def _of_calls(state: ViewState, targets: list[Listing]) -> Blocks:
    yield from targets
    if state.report.series and _has_plot(state.report):
        yield Picture("turns" if _in_turns(state) else "plot", state, series_and_size(state))
        yield from _terms_of_pair(state)


def _in_turns(state: ViewState) -> bool:
    return bool(state.report.spec.ab and state.report.series and not state.against)


def _terms_of_pair(state: ViewState) -> Blocks:
    if _in_turns(state) and state.comparison and state.pair and state.pair.times:
        table = compared.terms(replace(state.comparison, pairs=(state.pair,)))
        yield replace(table, title="", notes=())


def _fits(state: ViewState) -> Blocks:
    series = state.series
    if series and series.axis:
        yield Picture("cost-bar", state)
    if any(one.axis for one in state.report.series) or len(state.report.series) > 1:
        yield by_series(state, replace(state.fits, title=""))
    if state.against:
        change = f"From A to B: {compared.summary(state.pair)}." if state.pair else None
        yield text_block("compared", change or "The other session has no such series.")
    if state.about_series:
        yield text_block("about-series", " ".join(state.about_series))


def _findings(state: ViewState) -> Blocks:
    if alert := state.alert:

        def option(code: str, evidence: int = 0) -> Changes:
            return {"code": code, "evidence": evidence}

        codes = Choice("finding", [option(one.code) for one in state.alerts], option(alert.code))
        alike = [option(alert.code, at) for at in range(len(alert.evidence))]
        similar = Choice("similar", alike, option(alert.code, state.selection.evidence))
        yield Heading("findings", "Findings")
        yield Picture("findings", state, (codes, similar))


def sidebar(state: ViewState) -> Blocks:
    """What a wide terminal shows beside a view. Another tool's file has too little for it."""
    report = state.report
    if report.started is None:
        return
    if report.telemetry:
        yield Picture("node", state)
    yield from _findings(state)
    table = state.of_report(efficiency)
    if 0 < len(table.rows) <= MOST_BESIDE:
        yield replace(table, notes=())
    if report.log and _has_plot(report):
        yield Heading("last-output", "Log")
        yield from (
            text_block("last-output", text[:LONGEST_BESIDE]) for text in report.log[-LOG_BESIDE:]
        )


def log(state: ViewState) -> Blocks:
    """What was run and where, and then what it printed."""
    report = state.report
    yield Heading("about", title(report))
    summary = report.study.summary if report.study else ""
    saved = f"File: {state.path}" if state.path else ""
    for text in filter(None, (summary, status(report), saved, *report.remarks)):
        yield text_block("about", text)
    yield environment(report)
    yield state.once(("manifest", len(report.manifest)), lambda: manifest(report))
    yield from _output(state)


def _output(state: ViewState) -> Blocks:
    terminal, typing = state.terminal, state.selection.typing
    if state.report.log or (terminal and (terminal.written[0] or typing)):
        yield Heading("output", "Output")
        yield Output(() if terminal else state.report.log, terminal, typing)


def _has_steady_step(run: WatchedRun) -> bool:
    return any(part.steady for part in run.history)


def _has_plot(report: Report) -> bool:
    if report.watched:
        return any(map(_has_steady_step, report.watched))
    return bool(report.series or report.devices or report.operators)
