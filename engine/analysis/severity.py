"""Which findings matter most, by code and then by the time at stake, and which repeat another."""

from collections.abc import Iterable

from .finding import CODES, SERIOUS, Finding
from .report import Report
from .series import point_that_matters

_IDLE_CODES = ("low-efficiency", "host-sync")
_SHAPE = ("fixed-cost-dominates", "not-linear", "non-monotonic", "sublinear")
# What each cause also raises in its own series. After a serious cause these mean nothing, and are
# dropped. After any other they are true, and are told with it.
SYMPTOMS = {
    "unfinished-work": (*_SHAPE, "low-efficiency", "recurring-cost", "growing-state", "noisy"),
    "vanished-work": (*_SHAPE, "low-efficiency", "recurring-cost"),
    "recompiles": ("low-efficiency", "fixed-cost-dominates", "sublinear"),
    "input-bound": ("low-efficiency",),
    "host-sync": ("low-efficiency",),
    "transfer-bound": ("low-efficiency",),
    "low-efficiency": ("sublinear",),
    "fixed-cost-dominates": ("sublinear",),
}
# These say how a line's time shows, so they repeat a worse finding that names the same line.
_OF_A_LINE = ("low-efficiency", "fixed-cost-dominates", "variant-gap")


def meaningless(findings: Iterable[Finding]) -> set[str]:
    """The codes that these findings about one series leave without meaning."""
    serious = (each.code for each in findings if each.code in SERIOUS)
    return {symptom for code in serious for symptom in SYMPTOMS.get(code, ())}


def rank_of_code(finding: Finding) -> int:
    return CODES.index(finding.code) if finding.code in CODES else len(CODES)


def worst_first(report: Report) -> list[Finding]:
    return sorted(report.findings, key=lambda each: (rank_of_code(each), -_at_stake(report, each)))


def by_cause(report: Report) -> list[tuple[Finding, list[Finding]]]:
    """Each finding that no worse one explains, worst first, with those that it explains."""
    told: list[tuple[Finding, list[Finding]]] = []
    of_subject: dict[object, list[tuple[Finding, list[Finding]]]] = {}
    for finding in worst_first(report):
        subject = finding.case if finding.series is None else finding.series
        earlier = of_subject.setdefault(subject, [])
        symptoms = next((more for cause, more in earlier if _explains(cause, finding)), None)
        if symptoms is None:
            told.append((finding, []))
            earlier.append(told[-1])
        else:
            symptoms.append(finding)
    return told


def _explains(cause: Finding, other: Finding) -> bool:
    if cause.code in SERIOUS:
        return False
    if other.code in SYMPTOMS.get(cause.code, ()):
        return True
    if not (cause.where and other.where) or cause.code == other.code:
        return False
    same = (cause.where.file, cause.where.line) == (other.where.file, other.where.line)
    return same and other.code in _OF_A_LINE


def _at_stake(report: Report, finding: Finding) -> float:
    """Seconds of a call, or of a trace, that the finding is about."""
    if finding.series is None or finding.series >= len(report.series):
        devices = (each.activity for each in report.devices)
        return sum(one.span - one.busy for one in devices if finding.case == f"GPU {one.device}")
    series = report.series[finding.series]
    if finding.code == "fixed-cost-dominates" and series.fit and series.fit.fixed:
        return series.fit.fixed.value
    point = point_that_matters(series, finding.size or report.spec.options.at)
    if point is None or point.cost is None:
        return 0.0
    idle = finding.code in _IDLE_CODES
    return point.cost.value * (1 - (point.efficiency or 0.0) if idle else 1.0)
