"""What one device did during a trace, as a session stores it."""

from .spec import Record


class KernelTotal(Record, frozen=True, kw_only=True):
    name: str
    count: int
    seconds: float
    grid: tuple[int, ...] | None = None
    block: tuple[int, ...] | None = None


class OperatorTotal(Record, frozen=True, kw_only=True):
    """In seconds for each traced call, or for the whole of a trace file."""

    name: str
    calls: float
    host: float  # its own time, without the operators that it calls
    shapes: tuple[tuple[int, ...], ...] = ()  # with which it spent the most of that
    device: float | None = None  # of its kernels and copies
    gaps: float | None = None  # for which the device was idle just before those
    kernels: tuple[KernelTotal, ...] = ()


class CopyTotal(Record, frozen=True, kw_only=True):
    direction: str  # "to device", "to host", "on device", "peer" or "other"
    count: int
    seconds: float
    bytes: int | None = None
    pageable: bool | None = None


class DeviceActivity(Record, frozen=True, kw_only=True):
    """Totals over the whole trace, in seconds."""

    device: int
    busy: float  # the union of kernels, copies and memsets
    kernel_busy: float
    span: float  # from the first operation's start to the last one's end
    kernels: int
    copies: int
    memsets: int
    host_syncs: int | None = None  # times the host waited for the device; None if not recorded
    idle_after_syncs: float = 0.0  # from each of those waits until the device had work again
    idle_in_long_gaps: float = 0.0  # in gaps too long to be the cost of a launch
    top_kernels: tuple[KernelTotal, ...] = ()
    copy_totals: tuple[CopyTotal, ...] = ()
    timeline: tuple[float, ...] = ()  # the busy share of each equal slice of the span
    kernel_timeline: tuple[float, ...] = ()  # the same for kernels alone
