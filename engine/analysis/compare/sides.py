"""The report of a session that measured two versions in turns."""

from dataclasses import dataclass, replace

from ...errors import InputError
from ...session.events import Ended, OfA, Session
from ..analyser import Analyser
from ..report import Report
from .pairs import compare
from .results import Comparison, Pair


@dataclass(frozen=True, kw_only=True)
class ABReport(Report):
    """B's report, with A's and what changed."""

    a: Report
    comparison: Comparison | None  # None until the two have a series in common

    @property
    def why_not_compared(self) -> str:
        for name, side in (("A", self.a), ("B", self)):
            points = [point for series in side.series for point in series.points]
            why = next(filter(None, (point.error or point.skipped for point in points)), None)
            if why and not any(point.cost and not point.error for point in points):
                return f"{name} has no time at any size: {why}"
        return f"no size took turns on both sides before the run ended ({self.ended})"


class ABAnalyser:
    """Each side goes through the usual analysis, as if it were a session of its own."""

    def __init__(self, session: Session) -> None:
        assert session.spec.ab
        self._events, self._read, self._baseline = session.events, 0, session.spec.ab
        self._sides = Session(session.spec.of_a()), Session(session.spec)
        self._analysers = [Analyser(side, is_side=True) for side in self._sides]
        self._report: ABReport | None = None

    def report(self) -> ABReport:
        events = self._events[self._read :]
        if self._report and not events:
            return self._report
        self._read += len(events)
        for event in events:
            side, own = (0, event.inner) if isinstance(event, OfA) else (1, event)
            self._sides[side].events.append(own)
            if isinstance(own, Ended):
                self._sides[0].events.append(own)
        a, b = (analyser.report() for analyser in self._analysers)
        self._report = ABReport(**vars(b), a=a, comparison=self._compare(a, b))
        return self._report

    def pairs(self) -> dict[int, Pair]:
        """By the index of B's series."""
        report = self.report()
        found = (
            {each.b.label: each for each in report.comparison.pairs} if report.comparison else {}
        )
        return {at: found[one.label] for at, one in enumerate(report.series) if one.label in found}

    def _compare(self, a: Report, b: Report) -> Comparison | None:
        last = self._report
        if last and last.a.series is a.series and last.series is b.series:
            return last.comparison
        try:
            tallies = self._analysers[0].tallies, self._analysers[1].tallies
            found = compare(a, b, self._baseline.threshold, tallies)
        except InputError:
            return None
        early = [f"The run was {b.status}, so its verdicts are not final."] * (
            b.status in ("stopped", "interrupted")
        )
        return replace(found, cautions=(*early, *b.remarks, *found.cautions))
