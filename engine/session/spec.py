"""What was asked for: the target, the options, and the study as the worker described it."""

from typing import Literal

import msgspec

Number = int | float
Value = str | int | float | bool
Params = dict[str, Value]


class Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A part of the session format. A default is left out of files, so it must never change."""


class Limit(Record, frozen=True, kw_only=True):
    """`--limit CASE[@SIZE]=TIME`."""

    case: str
    size: Number | None = None
    seconds: float


class Options(Record, frozen=True, kw_only=True):
    quick: bool = False
    settings: dict[str, str] = {}  # --set, as typed: axes and the study's own options
    only: tuple[str, ...] = ()
    at: Number | None = None  # the size that matters
    device: str | None = None
    timeout: float | None = None  # seconds per call; None is the engine's default
    max_time: float | None = None  # seconds per run; None is the planner's default
    precision: float | None = None  # relative half-width, 0.05 for 5%; None is the default
    python: str | None = None
    cold: bool = False  # flush caches before each call
    processes: int = 1  # fresh processes to spread the rounds over
    no_trace: bool = False  # timing alone, with no inspection pass
    full_grid: bool = False  # measure every point, even where a surface could stand in
    include: tuple[str, ...] = ()  # installed packages that count as the user's code
    kernels: bool = False  # trace a watched job's kernels, which may slow it for good
    limits: tuple[Limit, ...] = ()
    in_place: bool = False  # a trial writes the user's own files


class Program(Record, frozen=True, kw_only=True):
    """The command after `--`. Its arguments may hold `{axis}` fields."""

    argv: tuple[str, ...]
    parse: str | None = None
    unit: str | None = None


class Watch(Record, frozen=True, kw_only=True):
    """The program is a script whose steps are watched."""

    steps: int | None = None  # steady ones, after which it is ended
    step: str | None = None  # FILE:FUNCTION, as typed
    tuned: str | None = None  # the session of `tune` whose remedies it runs with


class Tune(Record, frozen=True, kw_only=True):
    """Remedies are tried on the script, or on the function that the target names."""

    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    exact: bool = False  # none that lowers precision
    memory: float | None = None  # bytes
    patch: str | None = None  # the file to write, as typed


class Baseline(Record, frozen=True, kw_only=True):
    """Side A of `costtui ab`: how it differs from B, which the rest of the spec describes."""

    rev: str | None = None  # as typed
    python: str | None = None
    env: dict[str, str] = {}
    threshold: float  # relative: the run goes on until its verdicts are clear at this

    def name_of(self, side: str) -> str:
        """`A (main)`, or `B (working tree)`."""
        if side == "B":
            return "B (working tree)" if self.rev else "B"
        variables = (f"{name}={value}" for name, value in self.env.items())
        return f"A ({', '.join(filter(None, [self.rev, self.python, *variables]))})"


class Agreement(Record, frozen=True, kw_only=True):
    """Whether one version computes what its reference does."""

    verdict: Literal["identical", "close", "different", "unchecked"]
    error: float | None = None  # relative
    reason: str | None = None  # where a difference starts, or why nothing is known


class Spec(Record, frozen=True, kw_only=True):
    target: str  # as typed: a preset, file.py, file.py:fn, a command line, or a file that was read
    created: float  # Unix time; every event's `at` is in seconds after it
    options: Options = msgspec.field(default_factory=Options)
    program: Program | None = None
    folder: str | None = None  # the working directory of a run
    reader: str | None = None  # the format's name, if another tool made the measurements
    watch: Watch | None = None
    ab: Baseline | None = None
    tune: Tune | None = None
    attach: int | None = None  # the id of a process

    def of_a(self) -> "Spec":
        """Side A's, as if it were a run of its own."""
        python = (self.ab and self.ab.python) or self.options.python
        options = msgspec.structs.replace(self.options, python=python, limits=())
        return msgspec.structs.replace(self, options=options, ab=None)


class PointSpec(Record, frozen=True, kw_only=True):
    size: Number | None  # None in a series with no size axis
    work: float | None


class SeriesSpec(Record, frozen=True, kw_only=True):
    case: str
    params: Params = {}  # variants and knobs
    axis: str | None = None
    unit: str | None = None  # of work; "B" is bytes
    points: tuple[PointSpec, ...] = ()  # the explicit list, or a range's first guess
    size_range: tuple[Number, Number] | None = None  # LO..HI: only then may sizes be added
    env: dict[str, str] = {}  # what its knobs export
    baseline: int | None = None  # the series with the same knobs and each variant's first value


class KnobSpec(Record, frozen=True, kw_only=True):
    case: str
    name: str
    values: tuple[Value, ...]
    reference: Value
    cross: tuple[Value, ...] = ()
    env: tuple[str, ...] = ()
    changes_result: bool = False


class Term(Record, frozen=True, kw_only=True):
    series: int  # here and in every event, an index into StudySpec.series
    count: float = 1.0


class BudgetSpec(Record, frozen=True, kw_only=True):
    name: str
    params: Params = {}
    total: int
    parts: tuple[Term, ...]
    memos: tuple[Term, ...] = ()  # shown, not summed


class DerivedSpec(Record, frozen=True, kw_only=True):
    """A signed sum of series: point by point on one axis, a composed model on several."""

    name: str
    params: Params = {}
    terms: tuple[Term, ...]
    at: tuple[dict[str, Number], ...] = ()  # configurations to predict
    totals: tuple[int, ...] = ()  # series that measure the same thing whole


class RatioSpec(Record, frozen=True, kw_only=True):
    """The expectation that `measured` takes `ratio` times as long as `against`."""

    name: str
    params: Params = {}
    measured: tuple[Term, ...]
    against: tuple[Term, ...]
    ratio: float
    tolerance: float  # relative
    code: Literal["variant-gap", "cache-pressure"]


class PlanSpec(Record, frozen=True, kw_only=True):
    """Limits within which the report gives the largest size of one case."""

    name: str
    params: Params = {}
    totals: tuple[int, ...] = ()  # the case's series
    memory: float | None = None
    latency: float | None = None


class OptionSpec(Record, frozen=True, kw_only=True):
    name: str
    value: Value
    help: str = ""


class StudySpec(Record, frozen=True, kw_only=True):
    name: str
    series: tuple[SeriesSpec, ...]
    summary: str = ""
    knobs: tuple[KnobSpec, ...] = ()
    budgets: tuple[BudgetSpec, ...] = ()
    derived: tuple[DerivedSpec, ...] = ()
    ratios: tuple[RatioSpec, ...] = ()
    plans: tuple[PlanSpec, ...] = ()
    options: tuple[OptionSpec, ...] = ()
    ranks: int | None = None
    lead: int | None = None  # the series that a report opens with, where a file settles that
    file: str | None = None
    source: str | None = None
