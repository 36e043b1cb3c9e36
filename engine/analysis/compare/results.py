"""What analysis says about two reports, A and B. Every change is from A to B."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from ...session.spec import Agreement, Number
from ...stats.estimate import Estimate
from ..agreement import CODE, agreement_of
from ..part_costs import LineCost
from ..scaling.answers import Crossover
from ..series import Series

Verdict = Literal["same", "slower", "faster", "unclear"]
Topic = Literal["hardware", "versions", "settings", "source"]


@dataclass(frozen=True)
class Change:
    """One quantity in both reports. `ratio` and `difference` allow for run-to-run variation."""

    verdict: Verdict
    a: Estimate | None
    b: Estimate | None
    ratio: Estimate | None = None  # B ÷ A
    difference: Estimate | None = None  # B − A
    by_fastest: bool = False  # all four are of the fastest samples, as typical ones were unclear

    @property
    def at_least(self) -> float:
        """The part of a change that its interval leaves in no doubt."""
        found = self.difference if self.verdict in ("slower", "faster") else None
        return min(abs(found.low or 0.0), abs(found.high or 0.0)) if found else 0.0


UNCLEAR = Change("unclear", None, None)


@dataclass(frozen=True)
class ModuleChange:
    name: str
    kind: str | None
    change: Change


@dataclass(frozen=True)
class LineChange:
    a: LineCost | None  # None for a line that is new
    b: LineCost | None  # None for one that is gone
    fixed: Change
    marginal: Change


@dataclass(frozen=True)
class Regression:
    """One way in which B is worse than A."""

    kind: Literal["failure", "recurring", "term", "size"]
    size: Number | None
    message: str  # to follow the series' name


@dataclass(frozen=True)
class MemoryChange:
    """Peak memory in bytes, at the size where it differs most."""

    size: Number | None
    a: int
    b: int
    changed: bool  # by more than the threshold


@dataclass(frozen=True)
class Pair:
    """One series in both reports."""

    a: Series
    b: Series
    fixed: Change
    marginal: Change
    times: dict[Number | None, Change]  # at each size that both measured, smallest first
    crossovers: tuple[Crossover, ...] = ()  # A is their first series
    lines: tuple[LineChange, ...] = ()  # the largest change first
    regressions: tuple[Regression, ...] = ()
    memory: MemoryChange | None = None
    process_pairs: int | None = None  # that took turns; None for two separate sessions
    phases: dict[str, Change] = field(default_factory=dict)  # of a script, at the largest size
    modules: tuple[ModuleChange, ...] = ()  # the surest change first

    @property
    def b_failed(self) -> bool:
        return any(one.kind == "failure" for one in self.regressions)

    @property
    def agreement(self) -> Agreement | None:
        return agreement_of(self.b) if self.process_pairs is not None else None

    @property
    def differs(self) -> str | None:
        """Where B's results part from A's, if they do."""
        found = self.agreement
        return found.reason if found and found.verdict == "different" else None

    @property
    def size(self) -> Number | None:
        """The largest size that both measured."""
        return next(reversed(self.times), None)

    @property
    def time(self) -> Change:
        return self.times.get(self.size, UNCLEAR)

    @property
    def verdicts(self) -> set[Verdict]:
        """Those of the two terms, and of the time at the largest size where a term is missing."""
        terms = [term for term in (self.fixed, self.marginal) if term.difference]
        return {change.verdict for change in (terms if len(terms) == 2 else [*terms, self.time])}

    def reasons(self, gates: Collection[str]) -> list[str]:
        worse = [one.message for one in self.regressions] if "slower" in gates else []
        matched = sorted(one for one in self.verdicts if one in gates)
        unlike = [f"computes something else: {self.differs}"] * bool(self.differs and CODE in gates)
        return [*(worse or [f"is {verdict}" for verdict in matched]), *unlike]


@dataclass(frozen=True)
class Difference:
    """Something other than the times that differs."""

    topic: Topic
    name: str
    a: str | None
    b: str | None


@dataclass(frozen=True)
class Comparison:
    threshold: float
    pairs: tuple[Pair, ...]
    differences: tuple[Difference, ...]
    cautions: tuple[str, ...]  # why the two may not be comparable, and what was left out
    in_turns: bool = False  # both were measured in one run
    lost: tuple[Series, ...] = ()  # A's, that took no turns for want of a counterpart in B

    @property
    def empty(self) -> bool:
        """Whether there was no time on both sides, and no failure either."""
        return not any(
            pair.times or pair.fixed.difference or pair.marginal.difference or pair.regressions
            for pair in self.pairs
        )

    @property
    def differing(self) -> list[str]:
        """Cautions, for a reader who is not shown B's findings."""
        return [f"{CODE}: {one.b.label}: {one.differs}." for one in self.pairs if one.differs]

    def failing(self, gates: Collection[str]) -> list[tuple[Pair, list[str]]]:
        """The series that these verdicts of `--fail-on` match, each with the reasons."""
        found = [(pair, pair.reasons(gates)) for pair in self.pairs]
        return [(pair, reasons) for pair, reasons in found if reasons]
