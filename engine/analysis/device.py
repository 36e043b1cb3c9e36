"""Findings about the device and the node: failures, compilation, idling, throttling and threads."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..session.events import Failed
from ..session.node import Node
from ..session.spec import Number
from ..units import format_seconds, format_size
from .capacity import what_would_fit
from .causes import cause_findings, idle_cause
from .finding import Finding
from .series import Point, Series, point_that_matters
from .usage import LOW_EFFICIENCY, PointFacts

Histories = Mapping[Number | None, PointFacts]

STILL_LOW = 0.55  # a live warning stays up to here, so that noise around 50% does not flicker it
MIN_VISITS = 3  # before a live run warns on CPU time, which a neighbour can depress for a moment
RECURRING = 3  # visits with a compilation; fewer is a one-off, such as a weak type settling

_AFTER_FAILURE = {
    "error": "Fix the error, or leave the size out with --set.",
    "memory": "Use smaller sizes, or free memory on the device.",
    "crash": "Run the call at this size outside costtui to debug it; the log has its last output.",
    "timeout": "Raise --timeout if it is only slow, or use smaller sizes.",
    "wrong-result": "Do not use this configuration; it is left out of every ranking.",
}

# The share of visits that must be marked for a finding. Fewer cannot move a median, and marked
# visits are measured again in any case.
MIN_MARKED = 0.05
POWER_CAPPED = (
    "The GPU reached its power cap, which is normal under a heavy load. Its times are those at the "
    "clock that the cap allows."
)


def series_findings(
    index: int,
    series: Series,
    histories: Histories,
    at: Number | None,
    live: bool,
    before: frozenset[str],
) -> Iterator[Finding]:
    """`before` holds the codes that a live screen is showing."""

    def finding(code: str, message: str, next_step: str, size: Number | None) -> Finding:
        return Finding(code, series.case, message, next_step, index, size)

    yield from failure_findings(index, series, histories)
    for message, next_step, size in _recompiles(series, histories):
        yield finding("recompiles", message, next_step, size)
    traced = tuple(point for point in series.points if histories[point.size].traced)
    point = point_that_matters(replace(series, points=traced or series.points), at)
    if point is None or point.cost is None:
        return
    usage, wall = point.usage, point.back_to_back or point.cost
    if usage.activity and usage.traced_calls:
        yield from cause_findings(
            usage.activity, usage.traced_calls, wall.value, series.case, index, point.size
        )
    limit = STILL_LOW if "low-efficiency" in before else LOW_EFFICIENCY
    early = live and usage.method == "cpu-time" and histories[point.size].visits < MIN_VISITS
    if usage.efficiency is not None and usage.efficiency < limit and not (early or point.contended):
        yield finding("low-efficiency", *_idle(series, point), point.size)


def failure_findings(index: int, series: Series, histories: Histories) -> Iterator[Finding]:
    for sizes, failure in _failures(histories):
        code = "wrong-result" if failure.kind == "wrong-result" else "point-failed"
        message = _at(series, sizes) + failure.message
        advice = what_would_fit(series, sizes[0]) if failure.kind == "memory" else None
        next_step = advice or _AFTER_FAILURE[failure.kind]
        yield Finding(code, series.case, message, next_step, index, sizes[0])


def _at(series: Series, sizes: list[Number | None]) -> str:
    if series.axis is None:
        return ""
    shown = [format_size(size) for size in sizes]
    listed = ", ".join(shown) if len(shown) <= 4 else f"{shown[0]} to {shown[-1]}"
    return f"At {series.axis}={listed}: "


def _failures(histories: Histories) -> list[tuple[list[Number | None], Failed]]:
    """Sizes that failed in the same way make one finding."""
    groups: dict[str, tuple[list[Number | None], Failed]] = {}
    for size, history in histories.items():
        if (failure := history.failed) and failure.kind != "skipped":
            groups.setdefault(failure.message, ([], failure))[0].append(size)
    return list(groups.values())


def _recompiles(series: Series, histories: Histories) -> Iterator[tuple[str, str, Number | None]]:
    stable = "Jit once, outside the call, and keep shapes and static arguments fixed."
    always = [size for size, each in histories.items() if each.latest and each.latest.recompiles]
    often = {size: each for size, each in histories.items() if each.compiling_visits >= RECURRING}
    eager = [size for size, each in histories.items() if each.latest and each.latest.eager_fallback]
    if always:
        message = f"{_at(series, always)}every call compiles, so the times are mostly compilation."
        yield _sentence(message), stable, always[0]
    elif often:
        calls = sum(each.compiled for each in often.values())
        seconds = format_seconds(sum(each.compiled_seconds for each in often.values()))
        message = (
            f"{_at(series, list(often))}{calls} calls compiled again after the warm-up, "
            f"taking {seconds}. They are left out of the fit."
        )
        yield message, stable, next(iter(often))
    if eager:
        yield (
            f"{_at(series, eager)}torch.compile reached its limit of recompilations, "
            "so these times are of eager code.",
            "Call torch.compiler.reset() in the set-up, compile with dynamic=True, "
            "or raise torch._dynamo.config.recompile_limit.",
            eager[0],
        )


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:]


def _idle(series: Series, point: Point) -> tuple[str, str]:
    usage = point.usage
    assert usage.efficiency is not None and point.cost
    percent = 100 * usage.efficiency
    # As the tables round it, so that the two agree.
    share = "under 1%" if percent < 1 else f"{percent:.{1 if percent < 9.95 else 0}f}%"
    where = f" at {series.axis}={format_size(point.size)}" if series.axis else ""
    queued = point.back_to_back if usage.method == "kernel-trace" else None
    wall, how = format_seconds((queued or point.cost).value), ", back to back" * bool(queued)
    evidence = f"is busy for {share} of each {wall} call{where}{how}"
    if usage.method == "cpu-time":
        return (
            f"The CPU {evidence} (cpu-time). The rest is waiting.",
            "Look for sleeps, I/O, locks, child processes, or other jobs on the same cores.",
        )
    if usage.activity and usage.traced_calls and usage.method == "kernel-trace":
        cause, next_step = idle_cause(usage.activity, usage.traced_calls)
        return f"The GPU {evidence} (kernel-trace). {cause}", next_step
    return (
        f"The GPU {evidence} (nvml, coarse).",
        "Give it more work per call: batch, fuse small operations, or use CUDA graphs.",
    )


def node_findings(
    histories: Sequence[Histories],
    node: Node | None,
    ranks: int | None,
    throttles: Mapping[int, set[str]],
) -> Iterator[Finding]:
    """`throttles` holds the reasons seen on each GPU that the run uses."""
    points = [history for series in histories for history in series.values()]
    visits = sum(each.visits for each in points if each.latest and each.latest.gpu_uuid)
    throttled = sum(each.marks["throttled"] for each in points)
    shared = sum(each.marks["gpu-shared"] for each in points)
    if visits and throttled > MIN_MARKED * visits:
        reasons = ", ".join(sorted({reason for each in throttles.values() for reason in each}))
        yield Finding(
            "throttled",
            None,
            f"The GPU lowered its clock ({reasons or 'reason unknown'}) during "
            f"{throttled / visits:.0%} of the visits. Their samples are kept and marked.",
            "Check cooling and the power limit, or lock the clock with nvidia-smi -lgc.",
        )
    if visits and shared > MIN_MARKED * visits:
        yield Finding(
            "gpu-shared",
            None,
            f"Another process held the GPU during {shared / visits:.0%} of the visits. "
            "Their samples are kept and marked.",
            "Find a free GPU with `costtui doctor`, and pick it with --device cuda:N.",
        )
    threads = max((each.latest.threads or 0 for each in points if each.latest), default=0)
    cores, ranks = node.usable_cores if node else None, ranks or 1
    if cores and threads * ranks > math.ceil(cores):
        asking = f"{ranks} ranks of {threads} threads" if ranks > 1 else f"{threads} threads"
        yield Finding(
            "oversubscribed",
            None,
            f"{asking} compete for the {cores:g} cores that affinity and the cgroup quota allow.",
            f"Set OMP_NUM_THREADS={max(1, int(cores // ranks))} (for JAX, narrow the affinity "
            "with taskset), or ask for more cores.",
        )
