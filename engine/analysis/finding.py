"""A warning: a stable code, its evidence and one next step."""

from dataclasses import dataclass

from ..session.spec import Number

# Worst first: results that are wrong or missing, then causes, then symptoms, then the machine.
CODES = (
    "wrong-result",
    "outputs-differ",
    "stalled",
    "point-failed",
    "over-limit",
    "incomplete-input",
    "setting-ignored",
    "unfinished-work",
    "vanished-work",
    "growing-state",
    "slowed-down",
    "recompiles",
    "avoidable-cost",
    "input-bound",
    "slow-rank",
    "recurring-cost",
    "host-sync",
    "transfer-bound",
    "low-efficiency",
    "unexplained-time",
    "fixed-cost-dominates",
    "contended",
    "gpu-shared",
    "throttled",
    "oversubscribed",
    "interaction",
    "variant-gap",
    "cache-pressure",
    "not-linear",
    "non-monotonic",
    "sublinear",
    "drift",
    "noisy",
)
SERIOUS = CODES[: CODES.index("growing-state") + 1]  # results are wrong or missing
# The times stand, but may not be those of the code, or may not repeat.
DOUBTS = ("recompiles", "contended", "gpu-shared", "throttled", "oversubscribed", "drift", "noisy")

Said = tuple[str, str, Number | None]  # the evidence, the next step, and the size


@dataclass(frozen=True)
class Where:
    file: str
    line: int
    # Unless the message has them: how the line is named, its code, and its part in the finding.
    place: str = ""
    source: str = ""
    said: str = ""

    @property
    def text(self) -> str:
        return "   ".join(filter(None, (self.place, self.source, self.said)))


@dataclass(frozen=True)
class Finding:
    code: str
    case: str | None  # or the name of a relation; None for the run as a whole
    message: str  # the evidence, without the series' name: views put that in front
    next_step: str
    series: int | None = None  # where the evidence is, as an index into Report.series
    size: Number | None = None
    where: Where | None = None
