"""The top of the dashboard: how the run stands, the verdict and the tabs. And the findings."""

import re
from collections.abc import Sequence

from rich.style import Style
from rich.text import Text

from ...engine.analysis.compare import Comparison
from ...engine.analysis.report import Report
from ..document import compared, context, course, tuned
from ..document.blocks import Alert, Evidence
from ..document.breakdown import achieved, largest_operator
from ..document.cells import value_of
from ..document.context import ending
from ..document.names import every_point, headline_point, label, why_unmeasured
from ..document.view_state import ViewState
from ..document.views import VIEWS
from ..plot.bars import gauge
from ..plot.palette import BAD, BOLD, CHOSEN, FAINT, GOOD, KEY, PLAIN, WARNING
from ..text import format_amount, format_duration, format_share
from .styled import BLANK, TONES, fill, first_that_fits, fit, flow, line, shorten, spread, wrap
from .widgets import CURSOR

SHORTEST_SOURCE = 16  # cells
MOST_NAMES = 4  # in a headline that has no room for all
TALL = 30  # rows of a terminal that can spare some for the whole verdict, and a blank line
_SIGNS = {"bad": "✗", "warning": "!"}
_OF_VERDICT = {
    "slower": ("✗", BAD),
    "unclear": ("?", WARNING),
    "faster": ("✓", GOOD),
    "same": ("✓", GOOD),
}


def tabs(state: ViewState, offered: Sequence[str], current: str, width: int) -> list[Text]:
    """A view's number is the same in every session."""

    def row(space: str) -> Text:
        labels = []
        for number, name in enumerate(VIEWS, start=1):
            if name in offered:
                key = (str(number), PLAIN if name == current else KEY)
                tab = line(space, key, space, name, " ")
                tab.stylize(CHOSEN if name == current else PLAIN)
                labels.append(_clickable(tab, f"tab({name!r})"))
        return line(*labels)

    forms = [row(" "), row("")]
    if state.alerts:
        count, style = len(state.alerts), TONES[state.alerts[0].tone]
        sign = f"{_SIGNS[state.alerts[0].tone]} {count}"
        counts = (line((text, style)) for text in (f"{sign} finding{'s' * (count > 1)}", sign))
        forms[:0] = (spread(width, forms[0], _clickable(one, "findings")) for one in counts)
    return [first_that_fits(width, *forms)]


def _clickable(text: Text, action: str) -> Text:
    text.stylize(Style(meta={"@click": f"screen.{action}"}))
    return text


def status_line(report: Report, width: int) -> list[Text]:
    name = context.title(report)
    if report.spec.watch and len(name) > width // 2:  # a command can be of any length
        name = f"{name[: width // 2 - 1]}…"
    title = line((f" {name.rpartition('/')[2] if report.spec.reader else name} ", CHOSEN))
    devices = {p.usage.device for p in every_point(report) if p.usage.device}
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


def verdict(state: ViewState, rows: int, width: int) -> list[Text]:
    """The worst finding, or the chosen one, in a terminal of that many rows."""
    most = min(max(rows // 6, 1), 4 if width < 110 else 3)
    if state.report.status == "running":  # a steady height keeps everything below it still
        lines = fill(_verdict(state, width, most), most)
    else:
        named = bool(state.evidence and state.evidence.line and rows >= 24)
        lines = _verdict(state, width, most + 2 * (rows >= TALL) + named)
    return lines + [BLANK] * (rows >= TALL)


def _verdict(state: ViewState, width: int, height: int) -> list[Text]:
    found = state.comparison if state.report.spec.ab and not state.against else None
    if state.report.tried and state.selection.code is None:
        result = next(tuned.verdict(state.report))
        return shorten(wrap(width, (str(result.text), TONES[result.tone] + BOLD)), height, width)
    if found and state.selection.code is None:
        warning = min(2, height // 2) * bool(state.alerts)  # rows for the worst finding
        changed = shorten(_what_changed(state, found, width), height - warning, width)
        return changed + (_finding(state, width, height - len(changed)) if warning else [])
    return _finding(state, width, height)


def _finding(state: ViewState, width: int, height: int) -> list[Text]:
    alert, evidence = state.alert, state.evidence
    if alert is None or evidence is None:
        return shorten(_no_findings(state, width), height, width)
    others = len(alert.evidence) - 1
    subject = evidence.subject + (f" (and {others} more)" if others and evidence.subject else "")
    why = wrap(
        width,
        (f"{_SIGNS[alert.tone]} {alert.code}  ", TONES[alert.tone] + BOLD),
        (f"{subject}: " if subject else "", BOLD),
        evidence.message,
        indent=2,
    )
    step = _next_step(evidence.next_step, width)
    named = _named_line(evidence, width) if height > 2 else []
    height -= len(named)
    step = shorten(step, max(height - len(why), height // 2), width)
    return [*shorten(why, height - len(step), width), *named, *step]


def _what_changed(state: ViewState, found: Comparison, width: int) -> list[Text]:
    """Of a run of two versions."""
    worst_verdict, sentence = compared.headline(found)
    sign, style = _OF_VERDICT[worst_verdict]
    opening = (f"{sign} {sentence}  ", style + BOLD)
    if state.report.status == "running":
        opening = ("So far:  " if state.pair and state.pair.times else "Measuring.  ", BOLD)
    chosen = state.pair if state.selection.series is not None else None
    worst = (pair for pair, _ in found.failing([worst_verdict]))
    pair = chosen or next(worst, state.pair)
    about = f"{label(pair.a)}: {compared.summary(pair)}. " if pair and not found.empty else ""
    return wrap(width, opening, about, (f"{compared.sides(state.report)}.", FAINT), indent=2)


def _no_findings(state: ViewState, width: int) -> list[Text]:
    report = state.report
    if report.spec.attach:
        return wrap(width, (str(course.about_attached(report)[0].text), BOLD), indent=2)
    if report.trace_problem:
        return wrap(width, ("? Efficiency is unknown: ", BOLD), report.trace_problem, indent=2)
    if report.devices:
        shares = ", ".join(format_share(device.efficiency) for device in report.devices)
        busy = f"Busy for {shares} of the span from the first device operation to the last."
        return wrap(width, ("✓ No warnings.  ", GOOD + BOLD), busy, indent=2)
    if report.operators:
        return wrap(width, ("From a CPU.  ", BOLD), largest_operator(report.operators), indent=2)
    running = report.status == "running"
    if not any(point.cost for point in every_point(report)):
        if running:
            summary = report.study.summary if report.study else ""
            what = "steady step" if report.spec.watch else "samples"
            return wrap(width, (f"Waiting for the first {what}.  ", BOLD), (summary, FAINT))
        why = why_unmeasured(report) or report.ended or ""
        return wrap(width, ("✗ Nothing was measured.  ", BAD + BOLD), why, indent=2)
    clear = ("Measuring.  ", BOLD) if running else ("✓ No warnings.  ", GOOD + BOLD)
    rate = achieved(report, state.series) if state.series else ""
    return wrap(width, clear, " ".join(filter(None, [_in_words(state), rate])), indent=2)


def _in_words(state: ViewState) -> str:
    """The chosen series in words. It says when efficiency is unknown, as no finding does."""
    table, series, report = state.fits, state.series, state.report
    if series is None or state.index not in table.series:
        return ""
    name, *cells = table.rows[table.series.index(state.index)].cells
    point = headline_point(report, series)
    terms = [
        f"{column.title} {cell}"
        for column, cell in zip(table.columns[1:], cells, strict=True)
        if series.fit and column.numeric and column.priority <= 1 and value_of(cell) is not None
    ]
    if point and series.axis is None:
        terms.append(format_amount(point.cost, series.quantity))
    if point and not (series.derived or report.spec.reader or report.status == "running"):
        known = point.efficiency is not None
        terms.append(f"efficiency {format_share(point.efficiency) if known else 'unknown'}")
    return f"{name}: {', '.join(terms)}." if terms else ""


def _next_step(text: str, width: int, margin: int = 0) -> list[Text]:
    return wrap(width, " " * margin, ("→ ", KEY), text, indent=margin + 2) if text else []


def _named_line(evidence: Evidence, width: int) -> list[Text]:
    """One row. Where it does not fit, the source gives way to what is said of it."""
    if not (named := evidence.line):
        return []
    start, end = line("  ", (named.place, KEY), "  "), line("  ", (named.said, BOLD))
    source = line(named.source)
    room = max(width - start.cell_len - end.cell_len, SHORTEST_SOURCE)
    return [fit(line(start, fit(source, min(room, source.cell_len)), end), width)]


def findings(state: ViewState, rows: int, width: int) -> list[Text]:
    """Every finding in full, the worst first. A click on one goes to its evidence."""
    lines: list[Text] = []
    for alert in state.alerts:
        own = [_headline(alert, alert is state.alert, width), *_body(state, alert, width)]
        _clickable(own[0], f"show_evidence({alert.code!r})")
        for text in own if alert is state.alert else ():
            text.stylize(CURSOR)
        lines += [BLANK] * bool(lines) + own
    return lines


def _headline(alert: Alert, chosen: bool, width: int) -> Text:
    """The code, and as many of the names that it is about as fit."""
    style = TONES[alert.tone]
    code = (alert.code, style + (CHOSEN if chosen else BOLD))
    start = line("▸" if chosen else " ", (_SIGNS[alert.tone], style + BOLD), " ", code)
    names = list(dict.fromkeys(one.subject for one in alert.evidence if one.subject))
    ends = [", ".join(names)] + [
        f"{', '.join(names[:count])} and {len(names) - count} more"
        for count in range(min(len(names) - 1, MOST_NAMES), 0, -1)
    ]
    ends += [f"×{len(alert.evidence)}" * (len(alert.evidence) > 1)]
    return first_that_fits(width, *(line(start, "  ", (end, FAINT)) for end in ends), start)


def _body(state: ViewState, alert: Alert, width: int) -> list[Text]:
    chosen = alert is state.alert
    evidence = state.evidence if chosen and state.evidence else alert.evidence[0]
    rows = wrap(width, "   ", evidence.text, indent=3)
    rows += wrap(width, "   ", (str(evidence.line), BOLD), indent=5) if evidence.line else []
    rows += _next_step(evidence.next_step, width, margin=3)
    if chosen and len(alert.evidence) > 1:
        place = alert.evidence.index(evidence)
        names = [line((f"← → {place + 1} of {len(alert.evidence)}:", FAINT))]
        names += [
            line((one.subject or "run", CHOSEN if one is evidence else PLAIN))
            for one in alert.evidence[max(0, place - 1) :][:width]
        ]
        rows += [line("   ", row) for row in shorten(flow(names, width - 3), 2, width - 3)]
    return rows
