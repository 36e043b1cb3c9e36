"""Finds how busy the GPU is at each point, by tracing its kernels."""

from contextlib import closing
from functools import partial

from ...probe.worker.protocol import TracePoint
from ...session.events import Remark, Traced
from ..rows import Key
from ..workers.pool import WorkerPool
from .shared import PassTools, Turn
from .tracer import Tracer, why_no_second_worker
from .windows import NvmlWindows

PROFILER_START = 3.0  # seconds, for CUPTI to load and for the session that is thrown away
PER_TRACE = 0.5  # seconds, beyond setting the point up again
OF_RANKS = (
    "Efficiency is that of the first rank's GPU. A collective's kernel counts as busy also while "
    "it waits for another rank."
)


class KernelTraces:
    """Tracing slows a process for good. So a second worker does it early, while the timing one
    idles, or where there is no room for that, the timing worker does it when the timing is over."""

    def __init__(self, tools: PassTools) -> None:
        self._tools = tools
        self._traced = set(tools.recorded(Traced))
        self._put_off = False

    def run(self, turn: Turn) -> None:
        if not (waiting := self._waiting()):
            return
        if not self._put_off:
            reason = why_no_second_worker(self._tools, waiting) or self._in_second_worker(turn)
            if reason:
                self._put_off = True
                self._announce(reason, turn)
        if self._put_off and turn.last:
            self._in_timing_worker(turn)

    def _waiting(self, *frameworks: str) -> list[Key]:
        """Findings rest on the points that matter, so those go first."""
        tools, chosen = self._tools, self._chosen()
        return [
            key
            for key in sorted(tools.gpu_points(), key=lambda k: (k not in chosen, k[0], k[1] or 0))
            if key not in self._traced
            and tools.runner.prepared[key].framework in (frameworks or ("torch", "jax"))
        ]

    def _chosen(self) -> set[Key]:
        return set(self._tools.that_matter(self._tools.gpu_points()))

    def _in_second_worker(self, turn: Turn) -> str | None:
        """Returns why it had to give up, if it did."""
        of_jax, chosen = self._waiting("jax"), self._chosen()
        # JAX cannot share a process with torch's profiler. Its smaller sizes need a fresh one too,
        # since its peak memory only ever rises.
        lots = (
            self._waiting("torch"),
            [key for key in of_jax if key in chosen],
            [key for key in of_jax if key not in chosen],
        )
        with self._tools.sampler.second_worker():
            for keys in lots:
                if problem := self._trace_all(self._tools.pool.sibling(), keys, turn, beside=True):
                    return f"in a second worker, {problem}"
        return None

    def _in_timing_worker(self, turn: Turn) -> None:
        if self._tools.recorder.session.spec.options.max_time is None:
            NvmlWindows(self._tools).run(
                turn
            )  # afterwards, energy would need the model loaded anew
        for framework in ("torch", "jax"):
            if keys := self._waiting(framework):
                self._trace_all(self._tools.pool, keys, turn, beside=False)

    def _trace_all(self, pool: WorkerPool, keys: list[Key], turn: Turn, beside: bool) -> str | None:
        """A worker that fails `beside` the timing one may lack memory, or find the GPU in exclusive
        mode. Then this gives its problem at once, and records nothing for the point."""
        tools, chosen, study = self._tools, self._chosen(), self._tools.runner.study
        with closing(pool):
            tracer = Tracer(pool, turn.process, retry_failures=not beside)
            for count, (series, size) in enumerate(keys, 1):
                doing = f"tracing kernels, {count} of {len(keys)}"
                if not turn.go_on(doing, (series, size) in chosen):
                    continue
                taken = tracer.take(partial(TracePoint, series, size), study.series[series].env)
                summary, reply = taken.summary, taken.reply
                if beside and reply is None:
                    return summary.problem
                traced = Traced(
                    series=series,
                    size=size,
                    devices=summary.devices,
                    calls=reply.calls if reply else 1,
                    peak_memory=reply.peak_memory if reply else None,
                    problem=summary.problem,
                )
                tools.recorder.record(traced)
                self._traced.add((series, size))
        return None

    def _announce(self, reason: str, turn: Turn) -> None:
        tools = self._tools
        text = f"Kernels are traced when the timing is over: {reason.rstrip('.')}."
        tools.recorder.record(Remark(text=text))
        if tools.runner.study.ranks:
            tools.recorder.record(Remark(text=OF_RANKS))
        # Tracing a point drops the other set-ups, so all but the first are made again.
        points = [tools.runner.prepared[key] for key in self._chosen() - self._traced]
        again = sum(each.setup + (each.first_call or 0.0) + each.warmup for each in points)
        turn.reserve(PROFILER_START + PER_TRACE * len(points) + again)
