"""The top of the dashboard: how the run stands, then the verdict, why, and what to do next."""

import re

from rich.text import Text

from ....engine.analysis.compare import Comparison
from ....engine.analysis.report import Report
from ... import document as tables
from ...document import compared
from ...document.context import ending
from ...plot.bars import gauge
from ...plot.palette import BAD, BOLD, CHOSEN, FAINT, GOOD, KEY, WARNING
from ...text import UNKNOWN, format_amount, format_duration, format_share
from ..lines import BLANK, fill, first_that_fits, line, shorten, spread, wrap
from ..state import DashboardState
from .alerts import named_line, next_step, severity
from .drawing import Drawing

TALL = 30  # rows of a terminal that can spare some for the whole verdict, and a blank line
_OF_VERDICT = {
    "slower": ("✗", BAD),
    "unclear": ("?", WARNING),
    "faster": ("✓", GOOD),
    "same": ("✓", GOOD),
}


class StatusLine(Drawing[Report]):
    def draw(self, value: Report, width: int, height: int) -> list[Text]:
        report, name = value, tables.title(value)
        if report.spec.watch and len(name) > width // 2:  # a command can be of any length
            name = f"{name[: width // 2 - 1]}…"
        title = line((f" {name.rpartition('/')[2] if report.spec.reader else name} ", CHOSEN))
        devices = {p.usage.device for s in report.series for p in s.points if p.usage.device}
        labels = [*sorted(devices)[:1], *([f"{report.cache} cache"] if report.cache else [])]
        lefts = [line(title, (" " + " · ".join(labels), FAINT)), title]
        states = _states(report, width)
        choices = (spread(width, left, right) for left in lefts for right in states)
        return [first_that_fits(width, *choices, line(states[-1], " ", title))]


def _states(report: Report, width: int) -> list[Text]:
    """From the longest form to the shortest."""
    progress = report.progress
    if report.spec.reader:
        return [line((f"read as {report.spec.reader}", FAINT)), BLANK]
    if report.status != "running":
        style = GOOD if report.status == "complete" else WARNING
        word, *clauses = re.split("(?=[;,:]| at | of | with | after )", ending(report))[:6]
        counts = range(len(clauses), -1, -1)
        return [line((word, style), "".join(clauses[:count])) for count in counts]
    if progress and progress.paused:
        return [line(("paused", WARNING + BOLD), ": p goes on"), line(("paused", WARNING + BOLD))]
    doing = line((progress.doing if progress else "starting", FAINT))
    if progress is None or progress.fraction is None:
        return [doing, line(("running", FAINT))]
    left = "" if progress.remaining is None else f" {format_duration(progress.remaining)} left"
    done = line(f"{progress.fraction:4.0%}", left.rjust(10))
    meter = line(gauge(progress.fraction, max(width // 8, 8), KEY), done)
    return [line(doing, "  ", meter), meter, done]


class Verdict(Drawing[DashboardState]):
    """The worst finding, or the chosen one. The Findings view has the whole text."""

    def draw(self, value: DashboardState, width: int, height: int) -> list[Text]:
        rows = self.app.size.height
        most = min(max(rows // 6, 1), 4 if width < 110 else 3)
        if value.report.status == "running":  # a steady height keeps everything below it still
            lines = fill(_verdict(value, width, most), most)
        else:
            named = bool(value.evidence and value.evidence.line and rows >= 24)
            lines = _verdict(value, width, most + 2 * (rows >= TALL) + named)
        return lines + [BLANK] * (rows >= TALL)


def _verdict(state: DashboardState, width: int, height: int) -> list[Text]:
    alert, evidence = state.alert, state.evidence
    found = state.comparison if state.report.spec.ab and not state.against else None
    if found and state.selection.code is None:
        return shorten(_what_changed(state, found, width), height, width)
    if alert is None or evidence is None:
        return shorten(_no_findings(state, width), height, width)
    sign, style = severity(alert.code)
    others = len(alert.evidence) - 1
    subject = evidence.subject + (f" (and {others} more)" if others and evidence.subject else "")
    why = wrap(
        width,
        (f"{sign} {alert.code}  ", style + BOLD),
        (f"{subject}: " if subject else "", BOLD),
        evidence.message,
        indent=2,
    )
    step = next_step(evidence.next_step, width)
    named = named_line(evidence, width, margin=2) if height > 2 else []
    height -= len(named)
    step = shorten(step, max(height - len(why), height // 2), width)
    return [*shorten(why, height - len(step), width), *named, *step]


def _what_changed(state: DashboardState, found: Comparison, width: int) -> list[Text]:
    """Of a run of two versions. Its findings show here once one is chosen."""
    verdict, sentence = compared.headline(found)
    sign, style = _OF_VERDICT[verdict]
    opening = (f"{sign} {sentence}  ", style + BOLD)
    if state.report.status == "running":
        opening = ("So far:  " if state.pair and state.pair.times else "Measuring.  ", BOLD)
    chosen = state.pair if state.selection.series is not None else None
    worst = (pair for pair, _ in found.failing([verdict]))
    pair = chosen or next(worst, state.pair)
    about = f"{tables.label(pair.a)}: {tables.summary(pair)}. " if pair and not found.empty else ""
    return wrap(width, opening, about, (f"{compared.sides(state.report)}.", FAINT), indent=2)


def _no_findings(state: DashboardState, width: int) -> list[Text]:
    report = state.report
    if report.trace_problem:
        return wrap(width, ("? Efficiency is unknown: ", BOLD), report.trace_problem, indent=2)
    if report.devices:
        shares = ", ".join(format_share(device.efficiency) for device in report.devices)
        busy = f"Busy for {shares} of the span from the first device operation to the last."
        return wrap(width, ("✓ No warnings.  ", GOOD + BOLD), busy, indent=2)
    running = report.status == "running"
    if not any(point.cost for series in report.series for point in series.points):
        if running:
            summary = report.study.summary if report.study else ""
            what = "steady step" if report.spec.watch else "samples"
            return wrap(width, (f"Waiting for the first {what}.  ", BOLD), (summary, FAINT))
        reasons = [run.problem for run in report.watched if run.problem]
        reasons += [p.skipped for series in report.series for p in series.points if p.skipped]
        why = reasons[0] if reasons else report.ended or ""
        return wrap(width, ("✗ Nothing was measured.  ", BAD + BOLD), why, indent=2)
    clear = ("Measuring.  ", BOLD) if running else ("✓ No warnings.  ", GOOD + BOLD)
    return wrap(width, clear, _headline(state), indent=2)


def _headline(state: DashboardState) -> str:
    """The chosen series in words. It says when efficiency is unknown, as no finding does."""
    table, series, report = state.fits, state.series, state.report
    if series is None or state.index not in table.series:
        return ""
    name, *cells = table.rows[table.series.index(state.index)].cells
    point = tables.headline_point(report, series)
    terms = [
        f"{column.title} {cell}"
        for column, cell in zip(table.columns[1:], cells, strict=True)
        if series.fit and column.numeric and column.priority <= 1 and str(cell) != UNKNOWN
    ]
    if point and series.axis is None:
        terms.append(format_amount(point.cost, series.quantity))
    if point and not (series.derived or report.spec.reader or report.status == "running"):
        known = point.efficiency is not None
        terms.append(f"efficiency {format_share(point.efficiency) if known else 'unknown'}")
    return f"{name}: {', '.join(terms)}." if terms else ""
