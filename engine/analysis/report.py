"""The report: a frozen snapshot of all that is known about a session."""

from dataclasses import dataclass, field

from ..session.activity import DeviceActivity, OperatorTotal
from ..session.course import StackGroup
from ..session.events import Chosen, Executed, Progress, Started, Status, Telemetry, Tried
from ..session.spec import Spec, StudySpec
from .finding import Finding
from .knobs import Interaction, Tuning
from .relations.results import Budget, BudgetTerms, Model, Ratio
from .series import Series
from .steps.results import WatchedRun
from .surfaces import Grid, Surface
from .usage import Rating


@dataclass(frozen=True)
class Device:
    """One device in a trace file."""

    activity: DeviceActivity
    efficiency: float | None  # busy ÷ span, an upper bound
    rating: Rating | None


@dataclass(frozen=True)
class Report:
    spec: Spec
    status: Status
    ended: str | None = None  # why the run ended
    study: StudySpec | None = None
    series: tuple[Series, ...] = ()  # the study's own, in order, then the derived ones
    findings: tuple[Finding, ...] = ()  # by code, the worst first
    grids: tuple[Grid, ...] = ()  # of all the study's series that have a size axis
    surfaces: tuple[Surface, ...] = ()  # one for each grid of several axes
    budgets: tuple[Budget, ...] = ()
    budget_terms: tuple[BudgetTerms, ...] = ()
    models: tuple[Model, ...] = ()
    ratios: tuple[Ratio, ...] = ()
    tunings: tuple[Tuning, ...] = ()
    interactions: tuple[Interaction, ...] = ()
    devices: tuple[Device, ...] = ()
    operators: tuple[OperatorTotal, ...] = ()  # of a trace file, in all
    watched: tuple[WatchedRun, ...] = ()  # one for each run of a watched script
    trace_problem: str | None = None  # why a trace file gives no efficiency
    mean_efficiency: float | None = None  # over compute-bound series, at the size that matters
    cache: str | None = None  # "hot" or "cold"; None where another tool did not say
    started: Started | None = None
    facts: dict[str, str] = field(default_factory=dict)  # versions and settings
    sources: dict[str, str] = field(default_factory=dict)  # of the files that have lines
    remarks: tuple[str, ...] = ()
    manifest: tuple[Executed, ...] = ()
    progress: Progress | None = None
    telemetry: tuple[Telemetry, ...] = ()  # the latest few minutes, oldest first
    gpus_in_use: frozenset[int] = frozenset()  # NVML indices
    log: tuple[str, ...] = ()  # the latest lines
    tried: tuple[Tried, ...] = ()  # by `tune`
    chosen: Chosen | None = None
    sampled: tuple[StackGroup, ...] = ()  # of an attached process, the most frequent first
