"""Why a GPU waits, or moves data instead of computing, as far as its trace can tell."""

from ..session.activity import DeviceActivity
from ..session.events import Traced
from ..session.spec import Number
from ..units import format_bytes, format_number, format_seconds
from .finding import Finding
from .usage import rate

SYNC_IDLE_SHARE = 0.2  # of the span: removing the waits could gain what separates mixed from good
MANY_SYNCS = 10  # in one call: they sit in a loop, and keep the host from ever running ahead
TRANSFER_SHARE = 0.25  # of the time, the share from which fixed cost is said to dominate too
MANY_LAUNCHES = 5  # in one call; with fewer there is little to fuse
TINY_OPERATION = 50e-6  # seconds; Python can take this long to issue the next one

_AVOID_SYNCS = (
    "Keep results on the device and fetch them once, after the loop: "
    "look for .item(), .cpu(), float(), NumPy calls, synchronize(), or an `if` on a tensor."
)


def cause_findings(
    activity: DeviceActivity,
    calls: int,
    wall_seconds_per_call: float | None,
    case: str | None,
    series: int | None = None,
    size: Number | None = None,
) -> list[Finding]:
    """`host-sync` and `transfer-bound`. Without a wall time, `activity` is of a whole file."""
    whole = activity.span if wall_seconds_per_call is None else wall_seconds_per_call * calls
    if whole <= 0:
        return []
    scope = "" if wall_seconds_per_call is None else " per call"
    found = []
    if rate(activity.busy / whole) != "good" and _syncs_matter(activity, calls, bool(scope)):
        found.append(("host-sync", _sync_evidence(activity, calls, scope), _AVOID_SYNCS))
    if transfers := _transfers(activity, calls, whole, scope):
        found.append(("transfer-bound", *transfers))
    return [
        Finding(code, case, evidence, next_step, series, size)
        for code, evidence, next_step in found
    ]


def trace_file_findings(traced: Traced) -> list[Finding]:
    if traced.problem:
        return []
    findings = []
    for activity in traced.devices:
        gpu = f"GPU {activity.device}"
        findings += cause_findings(activity, 1, None, gpu)
        if activity.span > 0 and rate(share := activity.busy / activity.span) == "low":
            evidence, next_step = idle_cause(activity, 1, "")
            message = (
                f"The GPU is busy for at most {share:.1%} of the time: "
                f"{format_seconds(activity.busy)} of {format_seconds(activity.span)}. {evidence}"
            )
            findings.append(Finding("low-efficiency", gpu, message, next_step))
    return findings


def _syncs_matter(activity: DeviceActivity, calls: int, by_call: bool) -> bool:
    if not activity.host_syncs:
        return False
    operations = activity.kernels + activity.copies
    # A file's length is arbitrary, so there the waits must also be dense among the operations.
    looped = activity.host_syncs >= MANY_SYNCS * calls and (
        by_call or activity.host_syncs * MANY_SYNCS >= operations
    )
    return looped or activity.idle_after_syncs >= SYNC_IDLE_SHARE * activity.span > 0


def _sync_evidence(activity: DeviceActivity, calls: int, scope: str) -> str:
    share = activity.idle_after_syncs / activity.span if activity.span else 0.0
    return (
        f"The host waits for the GPU {_count((activity.host_syncs or 0) / calls, 'time')}{scope}, "
        f"and the GPU then stands idle for {share:.0%} of the trace."
    )


def _transfers(
    activity: DeviceActivity, calls: int, whole: float, scope: str
) -> tuple[str, str] | None:
    copies = [
        total for total in activity.copy_totals if total.direction in ("to device", "to host")
    ]
    # A copy that overlaps a kernel costs nothing.
    exposed = min(sum(total.seconds for total in copies), activity.busy - activity.kernel_busy)
    if exposed <= activity.kernel_busy or exposed < TRANSFER_SHARE * whole:
        return None
    largest = max(copies, key=lambda total: total.seconds)
    amount = _count(largest.count / calls, "copy", "copies")
    if largest.bytes is not None:
        speed = format_number(largest.bytes / largest.seconds / 1e9)
        amount = f"{format_bytes(largest.bytes / calls)} in {amount} at {speed} GB/s"
    memory = {True: ", in pageable memory", False: ", in pinned memory", None: ""}[largest.pageable]
    evidence = (
        f"Copies between host and GPU take {format_seconds(exposed / calls)}{scope}, and kernels "
        f"{format_seconds(activity.kernel_busy / calls)}. Most go {largest.direction}: "
        f"{amount}{memory}."
    )
    if largest.pageable:
        return evidence, "Keep the data on the GPU, or pin it (pin_memory(), non_blocking=True)."
    return evidence, (
        "Keep the data on the GPU, send it in a smaller type, or copy on a second stream while "
        "kernels run."
    )


def idle_cause(activity: DeviceActivity, calls: int, scope: str = " per call") -> tuple[str, str]:
    """The likeliest reason for a low efficiency, as a sentence of evidence and a next step."""
    if _syncs_matter(activity, calls, bool(scope)):
        return _sync_evidence(activity, calls, scope), _AVOID_SYNCS
    idle = activity.span - activity.busy
    if activity.idle_in_long_gaps > idle / 2 > 0:
        return (
            f"{activity.idle_in_long_gaps / idle:.0%} of its idle time is in gaps of a millisecond "
            "or more, while the host does other work.",
            "Profile the host for data loading, Python loops or allocation, and overlap that "
            "work with the GPU's.",
        )
    operations = activity.kernels + activity.copies + activity.memsets
    each = activity.busy / max(operations, 1)
    evidence = (
        f"It runs {_count(operations / calls, 'operation')}{scope}, "
        f"of {format_seconds(each, 2)} on average"
    )
    if operations < MANY_LAUNCHES * calls:
        return (
            f"{evidence}: too little work to cover the host's share.",
            "Give each call more work, with a larger size or batch.",
        )
    return (
        f"{evidence}: {'many tiny launches, ' if each < TINY_OPERATION else ''}"
        "done sooner than the host can issue the next.",
        "Launch fewer, larger kernels: batch the inputs, fuse with torch.compile or jax.jit, "
        "or replay a CUDA graph.",
    )


def _count(count: float, one: str, many: str | None = None) -> str:
    number = f"{count:,.0f}" if count >= 10 or float(count).is_integer() else f"{count:.2g}"
    return f"{number} {one if count == 1 else many or one + 's'}"
