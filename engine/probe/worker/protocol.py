"""The messages between the engine and a worker. Times are seconds unless a field says otherwise."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ...declare.axes import Number, Value
from ..inspectors.records import (
    BackToBack,
    Cause,
    FailureKind,
    FirstCall,
    Footprint,
    LineMethod,
    Look,
    Resident,
)

Phase = Literal["import", "set-up", "call", "program"]  # each has its own time limit
LINE_MARK = "costtui line "  # in a trace, before a place in the sites of the latest `LineTimes`


@dataclass(frozen=True)
class StudyFile:
    path: str
    name: str | None  # of a study, case or function in it
    preset: bool
    source: str  # from when the run began
    module: str | None = None  # its dotted name, if the target named it so


@dataclass(frozen=True)
class PickledStudy:
    data: bytes | bytearray
    sys_path: list[str]
    cells: dict[str, str]  # the texts of a notebook's, which have no files


@dataclass(frozen=True)
class CommandLine:
    argv: list[str]
    parse: str | None
    unit: str | None


Loadable = StudyFile | PickledStudy | CommandLine


CAREFUL = "COSTTUI_CAREFUL"  # set for a worker whose results are looked at without dropout


@dataclass(frozen=True)
class Load:
    """The first request to every worker. It is answered by `Loaded`."""

    target: Loadable
    quick: bool
    settings: dict[str, str]
    only: list[str]
    cold: bool
    timeout: float
    include: list[str] = field(default_factory=list)
    compares: bool = False  # the results of every case, and not only of those with knobs


@dataclass(frozen=True)
class PointRequest:
    series: int
    size: Number | None


@dataclass(frozen=True)
class AskWork(PointRequest):
    """Answered by `WorkAmount`."""


@dataclass(frozen=True)
class TimePoint(PointRequest):
    """Answered by `Timings`, or for an external program by `ProgramRun`."""

    seconds: float
    alone: bool = False  # with no other point's set-up alive, as in a loop of the user's own


@dataclass(frozen=True)
class TracePoint(PointRequest):
    """Answered by `TraceFile`."""

    folder: str
    throwaway: bool = True  # begin a process's tracing with a session that is not kept


@dataclass(frozen=True)
class InspectLines(PointRequest):
    """Answered by `LineTimes`."""

    seconds: float
    causes: bool
    until_slow: int = 0  # calls among which to find a rare slow one


@dataclass(frozen=True)
class TraceLines(PointRequest):
    """Answered by `TraceFile`. It must follow an `InspectLines` for the same point."""

    folder: str


@dataclass(frozen=True)
class DissectPoint(PointRequest):
    """Answered by `TraceFile`, which holds a `Recording`."""

    folder: str
    calls: int


@dataclass(frozen=True)
class WeighPoint(PointRequest):
    """Answered by `Footprint`."""

    seconds: float  # after which a call of very many operations is given up


@dataclass(frozen=True)
class WeighProcess(PointRequest):
    """With no other point's set-up alive. Answered by `ProcessWeight`."""


@dataclass(frozen=True)
class CompileAhead:
    """What a JAX program would need at sizes too large to run. Answered by `Scratch`."""

    series: int
    sizes: dict[str, Number]
    program: str
    most: int  # bytes; a program before it that needs more is not run either


@dataclass(frozen=True)
class MeasureCeiling(PointRequest):
    """The most that this point's device can do. Answered by `Ceiling`."""

    kind: str  # a data type, or `BANDWIDTH`


@dataclass(frozen=True)
class TimeItems(PointRequest):
    """Answered by `ItemTimes`."""

    seconds: float


@dataclass(frozen=True)
class AskSources:
    """Answered by `SourceTexts`."""

    lines: dict[str, list[int]]  # by file


Request = (
    Load
    | AskWork
    | TimePoint
    | TracePoint
    | InspectLines
    | TraceLines
    | DissectPoint
    | WeighPoint
    | WeighProcess
    | CompileAhead
    | MeasureCeiling
    | TimeItems
    | AskSources
)


@dataclass(frozen=True)
class Requests:
    """What the engine sends. Each request gets one answer, up to the first `Failure`."""

    items: list[Request]


@dataclass(frozen=True)
class Failure:
    kind: FailureKind
    message: str  # one line
    detail: str = ""  # a traceback, or the end of the output


@dataclass(frozen=True)
class Loaded:
    study: dict[str, Any]  # the engine checks it against `session.spec.StudySpec`
    facts: dict[str, str]
    receives: list[list[str]]  # for each series, the axes that its function names
    launcher: list[str] | None


@dataclass(frozen=True)
class WorkAmount:
    work: float


@dataclass(frozen=True)
class SampleNote:
    """What was observed about one sample. The untimed one before them has the index -1."""

    index: int
    lost: int = 0  # nanoseconds that went to other processes
    cause: Cause | None = None  # of its being slow


@dataclass(frozen=True)
class Timings:
    """One visit. Times are nanoseconds for a sample, which is `batch` calls."""

    batch: int
    totals: list[int]
    compiled: list[int]  # the indices of samples that compiled, unless every call does
    notes: list[SampleNote]
    waited: int  # for a core, by all threads, beyond what the notes account for
    crowded: bool  # other processes filled the cores
    gauge: int
    grew: int  # bytes by which the memory in use passed its earlier peak
    paging: float  # the share of the visit that went to page faults
    lead_in: int
    cpu: float | None
    dispatch: float | None
    back_to_back: BackToBack | None


@dataclass(frozen=True)
class ProgramRow:
    seconds: float
    at: dict[str, Value]
    figures: dict[str, Value]
    wrong: str | None
    ignored: str | None


@dataclass(frozen=True)
class ProgramRun:
    """It has either rows or a failure."""

    argv: list[str]
    env: dict[str, str]
    exit_status: int | None = None
    output: str = ""
    rows: list[ProgramRow] = field(default_factory=list)
    cpu: float | None = None
    lost: float = 0.0  # of the whole run, waiting for a core
    crowded: bool = False
    failure: Failure | None = None


@dataclass(frozen=True)
class TraceFile:
    path: str
    calls: int
    peak_memory: int | None


@dataclass(frozen=True)
class SiteTime:
    """A line as reached from another, per call."""

    file: str
    line: int
    function: str
    caller: int | None  # an earlier site of the same reply
    host: float
    device: float
    hidden: float  # the part of `host` with work in the device's queue
    hits: float | None
    causes: dict[Cause, float]
    detail: str | None
    library: str | None = None  # whose compilation it is


@dataclass(frozen=True)
class SlowLine:
    site: int
    excess: float


@dataclass(frozen=True)
class LineTimes:
    method: LineMethod
    sites: list[SiteTime]
    outside: float
    caveat: str | None
    slow: SlowLine | None


@dataclass(frozen=True)
class SourceTexts:
    texts: dict[str, str]


@dataclass(frozen=True)
class ProcessWeight:
    resident: Resident | None  # None where the system does not tell
    loaded: int  # resident bytes when the study had just loaded


@dataclass(frozen=True)
class Scratch:
    bytes: int | None


@dataclass(frozen=True)
class Ceiling:
    rate: float | None  # FLOPs or bytes a second; None if the device refused
    size: int = 0  # the side of the matrices, or the bytes that were moved
    disturbed: bool = False  # other processes filled the cores


@dataclass(frozen=True)
class ItemTimes:
    """Of some calls that yield."""

    items: int  # in a call
    firsts: list[float]
    gaps: list[float]


FinalReply = (
    Failure
    | Loaded
    | WorkAmount
    | Timings
    | ProgramRun
    | TraceFile
    | LineTimes
    | Footprint
    | ProcessWeight
    | Scratch
    | Ceiling
    | ItemTimes
    | SourceTexts
)


@dataclass(frozen=True)
class Beat:
    """The worker is alive, and the time limit of this phase starts again."""

    phase: Phase


@dataclass(frozen=True)
class Facts:
    facts: dict[str, str]
    modules: dict[str, str]  # by file: digests of the user's modules that are newly imported


@dataclass(frozen=True)
class Warmed:
    """A point was set up and warmed. The fields are those of the `Prepared` event."""

    setup: float
    first_call: float
    warmup: float
    framework: str | None
    device: str
    gpu_uuid: str | None
    threads: int | None
    recompiles: bool
    eager_fallback: bool
    figures: dict[str, Value]
    first: FirstCall
    left_over: float | None
    empty_wait: float | None
    stepped: bool
    yields: bool = False


Notice = Beat | Facts | Warmed | Look  # any number of these may come before an answer
Reply = FinalReply | Notice
