"""Runs a point's calls back to back under its framework's profiler."""

from pathlib import Path
from typing import Any

from .peaks import JaxPeak, TorchPeak
from .prepare import Ready
from .profilers import JaxProfiler, TorchProfiler, trace_calls
from .protocol import TraceFile, TracePoint

TRACE_FOR = 30_000_000  # nanoseconds of calls: enough to average, far from CUPTI's buffer limit
MAX_TRACED_CALLS = 10


def trace(ready: Ready, request: TracePoint) -> TraceFile:
    """An untimed step's device work must stay outside the trace, so such a case gets one call.

    Every rank makes the calls, and the first alone is profiled. That slows it, so its collective
    kernels spend the least time in waiting for the others.
    """
    timer, placement, team = ready.timer, ready.placement, ready.timer.team
    fitting = int(TRACE_FOR / max(1.0, timer.per_call))
    count = 1 if timer.before else max(1, min(MAX_TRACED_CALLS, fitting))
    count = team.slowest([count])[0]
    on_jax, file = placement.framework == "jax", Path(request.folder) / "trace"
    peak = JaxPeak(ready) if on_jax else TorchPeak(ready)
    arguments = timer.before() if timer.before else ()
    wait = placement.wait or (lambda result: None)

    def lead_in() -> None:
        if count > 1:  # the profiler slows each kernel's first launch, which a short call shows
            wait(timer.call())
        if team.barrier:
            team.barrier()
        peak.reset()

    def calls() -> Any:
        for _ in range(count - 1):
            timer.call()
        return timer.call(*arguments)

    if team.leads:
        profiler = JaxProfiler() if on_jax else TorchProfiler(placement.device.startswith("cuda"))
        trace_calls(profiler, file, calls, wait, lead_in=lead_in, throwaway=request.throwaway)
    else:
        lead_in()
        wait(calls())
    return TraceFile(str(file), count, peak.read())
