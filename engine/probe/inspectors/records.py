"""What the inspectors and the timer find, as far as sessions keep it. Sizes are bytes."""

from dataclasses import dataclass, field
from typing import Literal

Cause = Literal[
    "compile", "sync", "transfer", "gc", "io", "sleep", "lock", "import", "eager", "unknown"
]
FailureKind = Literal["error", "memory", "crash", "timeout", "wrong-result", "skipped"]
BANDWIDTH = "bandwidth"
LineMethod = Literal["tracer", "sampler", "kernel-trace"]
# What a call did to its inputs: used up an iterator, filled a cache, or changed data in place.
FirstCallEffect = Literal["exhausted", "cached", "changed"]
NEW_FUNCTION = "it is a new function each time"  # as the reason for a compilation


@dataclass(frozen=True)
class Holder:
    """An operation, and the innermost of the user's lines that led to it."""

    operation: str
    file: str | None = None
    line: int | None = None
    source: str = ""
    program: str | None = None  # tells JAX's programs apart


@dataclass(frozen=True)
class LiveBytes:
    """Memory in use each time that one operation ran from one call stack."""

    key: str  # the same at every size
    holder: Holder
    live: list[int]
    scratch: list[int]  # the part of each that a compiled program uses inside itself
    inner: int  # of all the values inside that program
    kernel: list[int]  # on the CPU, what the operation itself took beside each


@dataclass(frozen=True)
class Work:
    """What one call asks of its device."""

    flops: dict[str, float]  # of matrix products, convolutions and attention, by data type
    masked: float  # those of them that a causal mask lets a kernel skip
    least_bytes: int  # each input read once, and each result written once
    traffic: int  # what its operations read and write, one by one
    operations: int
    uncounted: dict[str, int]  # calls of the operations whose arithmetic has no formula


@dataclass(frozen=True)
class DeviceMemory:
    """What a device has, and what a call takes of it beyond its tensors."""

    capacity: int | None = None
    workspace: int | None = None  # the allocator's own peak less the tensors'
    reserve: int | None = None  # what the allocator held beyond its peak
    context: int | None = None  # in use outside the allocator; on the CPU, beside the tensors
    resident: int | None = None  # on the CPU, the whole process's peak during calls
    start: int | None = None  # its peak before those calls, where that was clearly higher


@dataclass(frozen=True)
class Resident:
    """The memory of a whole process around some calls."""

    settled: int  # before them, with no freed memory kept
    peak: int  # during them
    earlier: int  # its peak before them
    room: int | None  # for more than `settled`


@dataclass(frozen=True)
class Footprint:
    """It has either a problem or the rest."""

    problem: str | None = None
    held: int = 0  # bytes alive before the call
    moments: list[LiveBytes] = field(default_factory=list)
    work: Work | None = None
    device: DeviceMemory = DeviceMemory()
    eager: bool = False  # torch.compile had to be off for the operations to be seen
    blocks: list[list[int]] = field(default_factory=list)  # a size of buffer, and all its bytes

    @property
    def peak(self) -> int:
        return max([self.held, *(max(each.live) for each in self.moments)])


@dataclass(frozen=True)
class Operations:
    """The arithmetic in a compiled call, as the user wrote it."""

    written: float
    used: float | None = None  # those that the result depends on


@dataclass(frozen=True)
class Value:
    """A fingerprint of one array, number or text in a result."""

    path: str
    shape: list[int]
    kind: str  # its format, or "integer" or "text"
    digest: str
    sketch: list[float] = field(default_factory=list)  # its elements, or sums of them
    odd: str = ""  # a digest of where it is not finite
    before: list[float] | None = None  # of a weight: the same elements, before their update


@dataclass(frozen=True)
class Look:
    """What one call or update was given, and what came of it. It has a problem or the rest."""

    name: str
    problem: str | None = None
    weights: list[Value] = field(default_factory=list)
    batch: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    gradients: list[Value] = field(default_factory=list)
    updates: list[Value] = field(default_factory=list)
    formats: list[str] = field(default_factory=list)  # that it computed in
    stream: str = ""  # a digest of the random state in which it began
    drew: bool = False  # random numbers


@dataclass(frozen=True)
class BackToBack:
    """A run of calls with one wait at its end."""

    calls: int
    seconds: float  # per call


@dataclass(frozen=True)
class FirstCall:
    """How a point's first call differed from those after it."""

    own: float  # its time until it returned, less what went to other processes
    compiled: bool = False
    kept: int = 0  # bytes of host memory that it touched for the first time
    effect: FirstCallEffect | None = None  # that later calls did not have
    same_result: bool = False  # later calls return one and the same object
    operations: Operations | None = None
