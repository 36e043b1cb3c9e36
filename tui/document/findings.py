"""Findings as blocks: like ones merged, the worst first."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...engine.analysis.finding import SERIOUS, Finding, Where
from ...engine.analysis.limits import CODE
from ...engine.analysis.report import Report
from ...engine.analysis.severity import by_cause
from ..text import clean
from .blocks import Alert, Evidence, Paragraph, SourceLine
from .names import label, listing

MOST_EVIDENCE = 3  # enough to show a pattern; the other series are only named


def alerts(report: Report, most: int | None = MOST_EVIDENCE) -> list[Alert]:
    """The paragraphs of each tell `most` pieces of its evidence."""
    by_code: dict[str, list[Evidence]] = {}
    for finding, symptoms in by_cause(report):
        by_code.setdefault(finding.code, []).append(_evidence(report, finding, symptoms))
    found = []
    for code, evidence in by_code.items():
        names = listing(one.subject for one in evidence if one.subject)
        found.append(
            telling(Alert(clean(code), tuple(evidence), names or evidence[0].message), most)
        )
    return found


def breaches(report: Report) -> list[Evidence]:
    """The limits that were not kept."""
    return [one for alert in alerts(report) if alert.code == CODE for one in alert.evidence]


def _evidence(report: Report, finding: Finding, symptoms: list[Finding]) -> Evidence:
    subject = clean(finding.case or "")
    if finding.series is not None and 0 <= finding.series < len(report.series):
        series = report.series[finding.series]
        if finding.case in (None, series.case):
            subject = label(series, report)
    message, next_step = clean(finding.message), clean(finding.next_step)
    if symptoms:
        message += f" This also raises {listing(each.code for each in symptoms)}."
    where = finding.where or next((each.where for each in symptoms if each.where), None)
    place, line = ((where.file, where.line), _source_line(where)) if where else (None, None)
    return Evidence(subject, message, next_step, finding.series, finding.size, place, line)


def _source_line(where: Where) -> SourceLine | None:
    return SourceLine(*map(clean, (where.place, where.source, where.said))) if where.text else None


def told_once(alert: Alert) -> list[Evidence]:
    """Evidence with the same words, or that blames the same line, as one piece."""
    groups: dict[object, list[Evidence]] = {}
    for one in alert.evidence:
        blamed = one.place if alert.code not in SERIOUS else None  # each failure has its message
        groups.setdefault(blamed or (one.message, one.next_step), []).append(one)
    return [_as_one(group) for group in groups.values()]


def _as_one(group: list[Evidence]) -> Evidence:
    first = group[0]
    alike = [one.subject for one in group if one.message == first.message and one.subject]
    others = [one.subject for one in group if one.subject and one.subject not in alike]
    also = f" The same line is to blame in {listing(others)}." * bool(others)
    return replace(first, subject=listing(alike), message=first.message + also)


def telling(alert: Alert, most: int | None) -> Alert:
    """With paragraphs for that many pieces of its evidence, or for all."""
    return replace(alert, paragraphs=tuple(_paragraphs(told_once(alert), most)))


def _paragraphs(told: Sequence[Evidence], most: int | None) -> Iterator[Paragraph]:
    """A next step that several share comes once."""
    by_step: dict[str, list[Evidence]] = {}
    for one in told[:most]:
        by_step.setdefault(one.next_step, []).append(one)
    for step, group in by_step.items():
        for one in group:
            yield Paragraph("evidence", one.text)
            if one.line:
                yield Paragraph("line", one.line)
        yield Paragraph("next", step, "Next")
    if most and (others := told[most:]):
        names = listing(one.subject for one in others if one.subject)
        yield Paragraph("more", f"{len(others)} more like this{': ' * bool(names)}{names}.")
