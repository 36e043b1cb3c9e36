"""Findings as views show them: like ones merged, the worst first."""

from dataclasses import dataclass, replace

from ...engine.analysis.finding import SERIOUS, Finding, Where
from ...engine.analysis.report import Report
from ...engine.analysis.severity import by_cause
from ...engine.session.spec import Number
from ..text import clean
from .names import label, listing

MOST_EVIDENCE = 3  # enough to show a pattern; the other series are only named


@dataclass(frozen=True)
class Evidence:
    """One finding, as clean text."""

    subject: str  # the series or relation; empty for the run as a whole
    message: str
    next_step: str
    series: int | None
    size: Number | None
    where: Where | None = None

    @property
    def text(self) -> str:
        return f"{self.subject}: {self.message}" if self.subject else self.message

    @property
    def line(self) -> str | None:
        """The user's line, and its part in the finding."""
        return clean(self.where.text) if self.where and self.where.text else None


@dataclass(frozen=True)
class Alert:
    """The findings that have one code, but for those that a worse one explains."""

    code: str
    evidence: tuple[Evidence, ...]

    def is_line(self, paragraph: str) -> bool:
        return any(one.line == paragraph for one in self.evidence)

    def told_once(self) -> list[Evidence]:
        """Evidence with the same words, or that blames the same line, as its first piece."""
        groups: dict[object, list[Evidence]] = {}
        for one in self.evidence:
            blames = one.where and self.code not in SERIOUS  # each failure has its own message
            words = one.message, one.next_step
            cause = (one.where.file, one.where.line) if one.where and blames else words
            groups.setdefault(cause, []).append(one)
        return [_as_one(group) for group in groups.values()]

    def paragraphs(self, most: int | None = MOST_EVIDENCE) -> list[tuple[bool, str]]:
        """(is it a next step, text) pairs. A next step that several share comes once."""
        told = self.told_once()
        shown, others = told[:most], told[most:] if most else ()
        by_step: dict[str, list[Evidence]] = {}
        for one in shown:
            by_step.setdefault(one.next_step, []).append(one)
        found = []
        for step, group in by_step.items():
            found += [(False, text) for one in group for text in (one.text, one.line) if text]
            found.append((True, step))
        if others:
            names = listing(one.subject for one in others if one.subject)
            found.append((False, f"{len(others)} more like this{': ' * bool(names)}{names}."))
        return found


def _as_one(group: list[Evidence]) -> Evidence:
    first = group[0]
    alike = [one.subject for one in group if one.message == first.message and one.subject]
    others = [one.subject for one in group if one.subject and one.subject not in alike]
    also = f" The same line is to blame in {listing(others)}." * bool(others)
    return replace(first, subject=listing(alike), message=first.message + also)


def alerts(report: Report) -> list[Alert]:
    by_code: dict[str, list[Evidence]] = {}
    for finding, symptoms in by_cause(report):
        by_code.setdefault(finding.code, []).append(_evidence(report, finding, symptoms))
    return [Alert(clean(code), tuple(evidence)) for code, evidence in by_code.items()]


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
    return Evidence(subject, message, next_step, finding.series, finding.size, where)


def parts_of_line(text: str) -> tuple[str, str, str]:
    """The place, the source and what is said of it. A plain sentence is all in the first."""
    place, _, rest = text.partition("   ")
    source, _, said = rest.rpartition("   ")
    return place, source, said
