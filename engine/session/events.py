"""A session, and everything that can happen in one. Times are seconds and memory is bytes."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ..probe.inspectors.records import (
    BackToBack,
    Cause,
    DeviceMemory,
    FailureKind,
    FirstCall,
    Holder,
    Work,
)
from ..stats.estimate import Estimate
from .activity import DeviceActivity, OperatorTotal
from .course import StackGroup
from .lines import LineLook, LineSite
from .node import GpuReading, Node
from .parts import Dissection
from .spec import Agreement, Number, Params, Record, Spec, StudySpec
from .steps import (
    Apart,
    CpuUse,
    LineTotal,
    Recompiled,
    SlowStep,
    SourceLine,
    SpanOrigin,
    StepGroup,
    StepKind,
    Within,
)

Status = Literal["running", "complete", "stopped", "interrupted"]
Mark = Literal["throttled", "gpu-shared"]


class Stamped(Record, frozen=True, kw_only=True, tag_field="event", tag=str.lower):
    at: float = 0.0  # after Spec.created


class AtPoint(Stamped, frozen=True, kw_only=True):
    series: int
    size: Number | None


class Started(Stamped, frozen=True, kw_only=True):
    """A process took charge of the session: at first, and again on each resume."""

    node: Node
    pid: int
    costtui: str
    git_commit: str | None = None
    git_dirty: bool | None = None
    env: dict[str, str] = {}  # only variables that bear on performance


class Declared(Stamped, frozen=True, kw_only=True):
    study: StudySpec


class Described(Stamped, frozen=True, kw_only=True):
    """Versions and settings, from the worker or a file's header. Later ones add to earlier ones."""

    facts: dict[str, str]


class Imported(Stamped, frozen=True, kw_only=True):
    """The user's modules that a worker has imported. Later ones add to earlier ones."""

    digests: dict[str, str]  # by file


class Added(AtPoint, frozen=True, kw_only=True):
    """A size that the planner chose within a range."""

    work: float
    holdout: bool = False  # measured last, to test a fit that has not seen it


class Prepared(AtPoint, frozen=True, kw_only=True):
    """A point was set up and warmed. It recurs in each process, and after an eviction."""

    setup: float
    first_call: float | None  # includes compilation
    warmup: float
    framework: str | None = None  # "torch", "jax" or "command"
    device: str = "cpu"  # or "cuda:N", by CUDA's numbering
    gpu_uuid: str | None = None
    threads: int | None = None  # that the framework computes with
    recompiles: bool = False  # every call compiles, so compilation is in the samples
    eager_fallback: bool = False  # torch.compile has given up on this function
    figures: Params = {}  # the case's own untimed figures
    first: FirstCall | None = None
    left_over: float | None = None  # work that goes on after each call, with nothing to wait for
    empty_wait: float | None = None  # what waiting for the device costs when it is idle
    stepped: bool = False  # an untimed step runs between the calls
    yields: bool = False  # a call gives its items one by one


class Samples(AtPoint, frozen=True, kw_only=True):
    """One visit to a point. Its samples are consecutive, so the replicate is the round."""

    round: int
    seconds: list[float]  # per call, as the clock showed them
    process: int = 0  # which fresh-process replicate
    batch: int = 1  # calls per sample
    lead_in: float = 0.0  # spent in untimed calls first, to refill the caches
    cpu: float | None = None  # process CPU time ÷ wall time less `lost`, not capped
    dispatch: float | None = None  # median time until the call returned, before the device wait
    compiled: tuple[float, ...] = ()  # calls kept out of `seconds` because they compiled
    marks: tuple[Mark, ...] = ()
    figures: Params = {}
    back_to_back: BackToBack | None = None  # made after these samples
    # What the worker observed. Keys are places in `seconds`, and -1 is the lead-in.
    lost: dict[int, float] = {}  # per call: the part of a sample that went to other processes
    causes: dict[int, Cause] = {}  # of slow samples
    compiled_before: tuple[int, ...] = ()  # for each of `compiled`, the place after it
    waited: float = 0.0  # for a core, by all threads, beyond `lost`
    crowded: bool = False  # other processes filled the cores
    gauge: float | None = None  # the time of a fixed loop, which shows the core's speed
    grew: int = 0  # by which the memory in use passed its earlier peak
    paging: float = 0.0  # the share of the visit that went to page faults
    alone: bool = False  # a long run of calls with no other point's set-up alive


class Failed(AtPoint, frozen=True, kw_only=True):
    """The point is given up. Samples taken before are kept."""

    kind: FailureKind
    message: str  # one line
    detail: str = ""  # a traceback, or the end of the output


class Traced(Stamped, frozen=True, kw_only=True):
    """A kernel trace: of `calls` calls at a point, or of a whole file (no series)."""

    devices: tuple[DeviceActivity, ...]
    series: int | None = None
    size: Number | None = None
    calls: int = 1
    peak_memory: int | None = None
    problem: str | None = None  # why the trace cannot give an efficiency
    operators: tuple[OperatorTotal, ...] = ()


class Window(AtPoint, frozen=True, kw_only=True):
    """NVML's view of a point that ran back to back for longer than NVML's sampling period."""

    utilisation: float | None
    joules_per_call: float | None = None


class Moment(Record, frozen=True, kw_only=True):
    """The memory in use at one operation of a call."""

    key: str  # the same at every size
    holder: Holder
    bytes: int
    scratch: int = 0  # the part that a compiled program uses inside itself
    inner: int = 0  # of all the values inside that program
    kernel: int = 0  # on the CPU, what the operation itself took beside those bytes


class Weighed(AtPoint, frozen=True, kw_only=True):
    """The memory and the arithmetic of one call. It has either a problem or the rest."""

    problem: str | None = None
    held: int = 0  # bytes alive before the call
    moments: tuple[Moment, ...] = ()  # those that hold the peak here, or would at another size
    work: Work | None = None
    device: DeviceMemory | None = None
    eager: bool = False  # torch.compile had to be off for the operations to be seen
    ceilings: dict[str, float] = {}  # the device's best rates: by data type, and "bandwidth"
    beyond_caches: int | None = None  # bytes with which the bandwidth was measured
    varied: bool = False  # it is one of a script's steps, whose batches differ in size
    blocks: dict[int, int] = {}  # on the CPU: the bytes that the call makes, by size of buffer


class Foreseen(Stamped, frozen=True, kw_only=True):
    """What the compiler says that a JAX program needs inside itself, at sizes that were not run."""

    series: int
    sizes: dict[str, Number]
    program: str
    scratch: int


class Streamed(AtPoint, frozen=True, kw_only=True):
    """When a call's items came. The lists have one time for each round."""

    items: int  # in a call
    firsts: tuple[float, ...]
    gaps: tuple[float, ...] = ()  # means
    gap_p99: float | None = None
    gaps_seen: int = 0


class Inspected(Stamped, frozen=True, kw_only=True):
    """What the lines of one series cost. A later one, from a resumed run, replaces it."""

    series: int
    sites: tuple[LineSite, ...] = ()
    looks: tuple[LineLook, ...] = ()
    problem: str | None = None  # why there are no looks, or no more


class Dissected(AtPoint, frozen=True, kw_only=True):
    """Some calls, by line, module and operator."""

    dissection: Dissection


class Agreed(AtPoint, frozen=True, kw_only=True):
    """Its results, against those of side A or of the knobs' reference."""

    agreement: Agreement


class SourceFile(Stamped, frozen=True, kw_only=True, tag="source"):
    """A file that has inspected lines. In a long one, the lines far from those are empty."""

    file: str
    text: str


class Executed(Stamped, frozen=True, kw_only=True):
    """One run of an external program, for the manifest."""

    series: int
    argv: tuple[str, ...]
    env: dict[str, str] = {}
    exit_status: int | None
    output: str


class OfRun(Stamped, frozen=True, kw_only=True):
    run: int  # of a watched script, counted from 0


class Launched(OfRun, frozen=True, kw_only=True):
    """A watched script was started."""

    series: int
    size: Number | None
    argv: tuple[str, ...]
    replicate: int | None = None  # of a trial that takes turns. It replaces an earlier such one


class StepsFound(OfRun, frozen=True, kw_only=True):
    """A process made its first step. If this comes again, its steps are counted anew."""

    process: int
    kind: StepKind
    step: str  # what was taken for one
    startup: float  # from the launch to that step, less any compilation and evaluation
    recounted: bool = False  # the steps are those of before, so their inspections stand


class ProcessSeen(OfRun, frozen=True, kw_only=True):
    """What is known of a process that makes steps. A later one replaces it."""

    process: int
    rank: int | None = None
    device: str = "cpu"
    gpu_uuid: str | None = None
    threads: int | None = None
    loader: dict[str, bool | int] = {}  # the settings of its DataLoader
    tokens: bool = False  # its batches are of token ids
    eager_fallback: bool = False  # torch.compile has given up on a function
    step: str | None = None  # what the usual step is, where that is not what the first one was
    samples: bool = True  # the rows of its batches are known to be samples
    generates: bool = False  # a step adds a token to each row
    modes: tuple[str, ...] = ()  # for debugging, that are on
    padding: float | None = None  # the share of a batch that its attention mask hides
    needless_gradients: SourceLine | None = None  # where they are recorded, and never used
    recompiled: Recompiled | None = None  # the function that is compiled most often
    origins: tuple[SpanOrigin, ...] = ()
    host: str | None = None  # where that is not the session's own node
    # These three are known only of a trial that takes turns.
    producers: int = 0  # other threads and child processes, which might be making its batches
    queues: bool = False  # it goes on while a jitted call is running
    epoch: int | None = None  # steps


class Steps(OfRun, frozen=True, kw_only=True):
    """Consecutive steps of one process, and all the time since the previous such event."""

    process: int
    count: int  # with those that were not steady
    round: int | None = None  # in which they were a turn
    groups: tuple[StepGroup, ...] = ()
    apart: dict[Apart, float] = {}
    times: dict[Apart, int] = {}  # that each happened; compilation counts only after the warm-up
    between: dict[Apart, float] = {}  # what those parts have added to steps after the warm-up
    within: dict[Within, float] = {}
    shared: int = 0  # steady steps that were awaited together with other jitted calls
    first_tokens: tuple[float, ...] = ()  # the forward passes over some prompts
    slow: tuple[SlowStep, ...] = ()
    searched: int | None = None  # steady steps that `slow` covers, where that is not all
    lines: tuple[LineTotal, ...] = ()
    # For a few steps that are the same in all ranks: the number, the own work and the wait.
    marked: tuple[tuple[int, float, float], ...] = ()
    counted: int = 0  # steps in which waits for the device were counted
    use: CpuUse | None = None
    memory: int | None = None  # allocated on a CUDA device, or else resident
    peak_memory: int | None = None  # on a CUDA device, since the start


class StepsDissected(OfRun, frozen=True, kw_only=True):
    """Some steps of about one size, by line, module and operator. A later window replaces them."""

    process: int
    number: int  # of the window
    band: int = 0
    dissection: Dissection


class StepsTraced(OfRun, frozen=True, kw_only=True):
    """A kernel trace of some steps."""

    process: int
    steps: int
    devices: tuple[DeviceActivity, ...]
    operators: tuple[OperatorTotal, ...] = ()


class StepsChanged(OfRun, frozen=True, kw_only=True):
    """A job's step has changed for good, and a new period begins."""

    process: int
    step: int  # the first that was changed, counted from 1
    since: int  # steps that the events of the earlier period hold
    window: int  # the first inspection of the new period
    before: Estimate
    after: Estimate
    ago: float  # seconds of steps since the change
    phase: str  # that has most of it, or "peers" for the wait for other ranks
    line: SourceLine | None = None
    module: str | None = None
    moved: dict[str, tuple[float, float]] = {}  # what else was read, before and after


class Growing(OfRun, frozen=True, kw_only=True):
    """What holds a job's growing memory, as far as that was found."""

    process: int
    name: str | None = None  # of a variable
    line: SourceLine | None = None  # that adds to it
    memory: int = 0  # in use at the time
    room: int | None = None  # for more, on the host


class Stacks(OfRun, frozen=True, kw_only=True):
    """Where a job's processes on one node are."""

    stacks: tuple[StackGroup, ...]
    silent: float | None = None  # seconds since they stalled; None if a user has asked
    node: int = 0


class Resumed(OfRun, frozen=True, kw_only=True):
    """A stall is over."""

    silent: float
    node: int = 0


class Sampled(Stamped, frozen=True, kw_only=True):
    """The stacks of an attached process, since the last such event."""

    stacks: tuple[StackGroup, ...]
    gpus: tuple[str, ...] = ()  # the UUIDs of those that it uses


class Exited(OfRun, frozen=True, kw_only=True):
    """Watching this run of the script is over."""

    seconds: float  # since its launch
    status: int | None  # negative for a signal; None if costtui ended it, or left it running
    left_running: bool = False
    crowded: bool = False  # it may have failed for want of what another trial held
    failure: tuple[FailureKind, str] | None = None
    detail: str = ""  # the end of its output, if it failed
    no_steps: str | None = None  # what was seen instead, and what to try


class Tried(Stamped, frozen=True, kw_only=True):
    """What came of one set of remedies. A later one with the same label replaces it."""

    remedies: tuple[str, ...]
    label: str  # of how it differs from the best set until then
    verdict: Literal["faster", "same", "slower", "unclear", "rejected", "failed", "skipped"]
    gain: Estimate | None = None  # over that set
    speedup: Estimate | None = None  # over the original
    agreement: Agreement | None = None
    peak_memory: int | None = None
    pays_back_after: int | None = None  # steps
    reason: str | None = None


class Kept(Record, frozen=True, kw_only=True):
    remedy: str
    label: str
    gain: Estimate | None = None
    agreement: Agreement | None = None
    caveat: str | None = None  # what it changes or gives up


class Chosen(Stamped, frozen=True, kw_only=True):
    """The best set of remedies so far, which may be empty. A later one replaces it."""

    kept: tuple[Kept, ...] = ()
    speedup: Estimate | None = None
    confirmed: Estimate | None = None  # in fresh processes
    agreement: Agreement | None = None
    seconds: tuple[float, float] | None = None  # for each step, before and after
    peak_memory: tuple[int | None, int | None] = (None, None)
    pays_back_after: int | None = None
    patch: str = ""
    root: str = ""  # the folder that the patch's paths start from
    env: dict[str, str] = {}
    file: str | None = None  # that the patch was written to


class Noticed(Stamped, frozen=True, kw_only=True):
    """A finding that only the source could make, such as `incomplete-input`."""

    code: str
    message: str
    next_step: str
    series: int | None = None


class Remark(Stamped, frozen=True, kw_only=True):
    """Something that a reader of the results should know, and that is no fault."""

    text: str


class Telemetry(Stamped, frozen=True, kw_only=True):
    cpu: float | None = None  # 0..1, of all cores
    memory_used: int | None = None
    gpus: tuple[GpuReading, ...] = ()


class Printed(Stamped, frozen=True, kw_only=True):
    """A line of the user's own output."""

    text: str


class Progress(Stamped, frozen=True, kw_only=True):
    doing: str
    elapsed: float = 0.0  # of the run's time limit: pauses and loading do not count
    fraction: float | None = None
    remaining: float | None = None
    paused: bool = False


class Ended(Stamped, frozen=True, kw_only=True):
    status: Status
    reason: str  # a phrase, such as "reached ±5%"


class OfA(Stamped, frozen=True, kw_only=True, tag="of-a"):
    """An event of side A, in a session that measures two versions. The others are B's."""

    inner: "KnownEvent"


class Unrecognised(Stamped, frozen=True, kw_only=True):
    """An event of a kind that a later release added. It is kept, and written back as it came."""

    original: dict[str, Any]


KnownEvent = (
    Started
    | Declared
    | Described
    | Imported
    | Added
    | Prepared
    | Samples
    | Failed
    | Traced
    | Window
    | Weighed
    | Foreseen
    | Streamed
    | Inspected
    | Dissected
    | Agreed
    | SourceFile
    | Executed
    | Launched
    | StepsFound
    | ProcessSeen
    | Steps
    | StepsDissected
    | StepsTraced
    | StepsChanged
    | Growing
    | Stacks
    | Resumed
    | Sampled
    | Exited
    | Tried
    | Chosen
    | Noticed
    | Remark
    | Telemetry
    | Printed
    | Progress
    | Ended
    | OfA
)
Event = KnownEvent | Unrecognised


@dataclass(eq=False)
class Session:
    """Events are only ever appended, so any thread may read up to the length that it sees."""

    spec: Spec
    events: list[Event] = field(default_factory=list)

    @property
    def study(self) -> StudySpec | None:
        """None until the study has loaded."""
        return next((event.study for event in self.events if isinstance(event, Declared)), None)

    @property
    def elapsed(self) -> float:
        """How much of the run's time limit has been used."""
        return next((e.elapsed for e in reversed(self.events) if isinstance(e, Progress)), 0.0)

    @property
    def facts(self) -> dict[str, str]:
        """Versions and settings, each as it was last described."""
        described = (event for event in self.events if isinstance(event, Described))
        return {name: value for event in described for name, value in event.facts.items()}
