"""Finds how busy the GPU is at each point, by tracing its kernels or else from NVML."""

import statistics
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import NamedTuple

from ...probe.worker.protocol import Failure, Request, TimePoint, Timings, TraceFile, TracePoint
from ...session.events import Remark, Traced, Window
from ...traces import Summary, summarise_file
from ..node.room import why_no_room
from ..steering.plan import Key
from ..workers.pool import WorkerPool
from .base import PassTools, WorkerPass

PROFILER_START = 3.0  # seconds, for CUPTI to load and for the session that is thrown away
PER_TRACE = 0.5  # seconds, beyond setting the point up again
OF_RANKS = (
    "Efficiency is that of the first rank's GPU. A collective's kernel counts as busy also while "
    "it waits for another rank."
)
TRIES = 2  # in each process: lost kernels are a matter of chance
NVML_PERIOD = 1.0  # its utilisation is an average over up to this many seconds
WINDOW = 2.5 * NVML_PERIOD  # so that whole periods fall inside
MAX_ENERGY_WINDOWS = 8  # beyond this many series, energy alone is not worth the wait


class Taken(NamedTuple):
    summary: Summary
    reply: TraceFile | None = None  # None if the worker failed; its file is gone by now

    @property
    def settled(self) -> bool:
        """Whether another try could do no better."""
        return not self.summary.problem or self.summary.idle


class KernelTraces(WorkerPass):
    """Tracing slows a process for good. So a second worker does it early, while the timing one
    idles, or where there is no room for that, the timing worker does it when the timing is over."""

    EARLY = True

    def __init__(self, tools: PassTools) -> None:
        super().__init__(tools)
        self._traced = set(tools.recorded(Traced))
        self._put_off = False

    def points(self, frameworks: tuple[str, ...] = ("torch", "jax")) -> list[Key]:
        """Findings rest on the points that matter, so those go first."""
        keys, chosen = self.tools.gpu_points(), self.tools.gpu_points_that_matter()
        return [
            key
            for key in sorted(keys, key=lambda k: (k not in chosen, k[0], k[1] or 0))
            if key not in self._traced and self.prepared[key].framework in frameworks
        ]

    def look(self, points: list[Key]) -> None:
        if not self._put_off:
            reason = why_no_second_worker(self.tools, points) or self._in_second_worker()
            if reason:
                self._put_off = True
                self._announce(reason)
        if self._put_off and self.turn.last:
            self._in_timing_worker()

    def _in_second_worker(self) -> str | None:
        """Returns why it had to give up, if it did."""
        of_jax, chosen = self.points(("jax",)), self.tools.gpu_points_that_matter()
        # JAX cannot share a process with torch's profiler. Its smaller sizes need a fresh one too,
        # since its peak memory only ever rises.
        lots = (
            self.points(("torch",)),
            [key for key in of_jax if key in chosen],
            [key for key in of_jax if key not in chosen],
        )
        with self.tools.sampler.second_worker():
            for keys in lots:
                if problem := self._trace_all(self.tools.pool.sibling(), keys, beside=True):
                    return f"in a second worker, {problem}"
        return None

    def _in_timing_worker(self) -> None:
        if self.options.max_time is None:  # afterwards, energy would need the model loaded anew
            NvmlWindows(self.tools).run(self.turn)
        for framework in ("torch", "jax"):
            if keys := self.points((framework,)):
                self._trace_all(self.tools.pool, keys, beside=False)

    def _trace_all(self, pool: WorkerPool, keys: list[Key], beside: bool) -> str | None:
        """A worker that fails `beside` the timing one may lack memory, or find the GPU in exclusive
        mode. Then this gives its problem at once, and records nothing for the point."""
        chosen, self._restarts_help = self.tools.gpu_points_that_matter(), True
        with closing(pool):
            for count, key in enumerate(keys, 1):
                if not self.go_on(f"tracing kernels, {count} of {len(keys)}", key in chosen):
                    continue
                summary, reply = self._trace(pool, key, retry_failure=not beside)
                if beside and reply is None:
                    return summary.problem
                traced = Traced(
                    series=key[0],
                    size=key[1],
                    devices=summary.devices,
                    calls=reply.calls if reply else 1,
                    peak_memory=reply.peak_memory if reply else None,
                    problem=summary.problem,
                    operators=summary.operators,
                )
                self.record(traced)
                self._traced.add(key)
        return None

    def _trace(self, pool: WorkerPool, key: Key, retry_failure: bool) -> Taken:
        """On some systems only a process's later profiler sessions work, and on others only its
        first. So the fresh process that follows a bad trace does not throw its first away."""
        take = partial(take_trace, pool, self.turn.process, self.env_of(key))
        taken = take(partial(TracePoint, *key), TRIES if self._restarts_help else 1)
        if taken.settled or not self._restarts_help or not (taken.reply or retry_failure):
            return taken
        pool.close()
        taken = take(partial(TracePoint, *key, throwaway=False))
        # If the profiler cannot work at all, each further point would load the model for nothing.
        self._restarts_help = taken.settled
        return taken

    def _announce(self, reason: str) -> None:
        self.record(
            Remark(text=f"Kernels are traced when the timing is over: {reason.rstrip('.')}.")
        )
        if self.tools.runner.study.ranks:
            self.record(Remark(text=OF_RANKS))
        # Tracing a point drops the other set-ups, so all but the first are made again.
        keys = set(self.tools.gpu_points_that_matter()) - self._traced
        points = [self.prepared[key] for key in keys]
        again = sum(each.setup + (each.first_call or 0.0) + each.warmup for each in points)
        self.turn.reserve(PROFILER_START + PER_TRACE * len(points) + again)


def take_trace(
    pool: WorkerPool,
    process: int,
    env: dict[str, str],
    request: Callable[[str], Request],
    tries: int = TRIES,
) -> Taken:
    """`request` is given a folder for the trace. The pool's worker is slower from then on."""
    for _ in range(tries):
        with pool.temporary_folder() as folder:
            reply = pool.ask(request(folder), TraceFile, process, env)
            if isinstance(reply, Failure):
                return Taken(Summary((), f"tracing failed: {reply.message}"))
            taken = Taken(summarise_file(reply.path, reply.calls), reply)
        if taken.settled:
            break
    return taken


def why_no_second_worker(tools: PassTools, keys: list[Key]) -> str | None:
    """None only if one clearly fits beside the timing worker, with these points set up."""
    if tools.runner.study.ranks:
        return "a second set of ranks cannot run beside the first"
    gpus = {tools.runner.gpu_of(key) for key in keys}
    return why_no_room(tools.sampler, gpus, tools.pool.peak_host_memory())


class NvmlWindows(WorkerPass):
    """Runs a point for long enough that NVML can give its energy, and its utilisation, which stands
    in for an efficiency where tracing has failed."""

    EARLY = True

    def __init__(self, tools: PassTools) -> None:
        super().__init__(tools)
        self._tried: set[Key] = set()

    def points(self) -> list[Key]:
        return self.tools.gpu_points_that_matter()

    def look(self, points: list[Key]) -> None:
        traced, done = self.tools.recorded(Traced), self.tools.recorded(Window)
        for_energy = self.turn.last and not self.options.quick and len(points) <= MAX_ENERGY_WINDOWS
        for key in points:
            untraceable = self.prepared[key].framework == "cupy"
            needed = untraceable or (key in traced and traced[key].problem is not None)
            wanted = (needed or for_energy) and key not in done and key not in self._tried
            if wanted and self.go_on("reading NVML", needed):
                self._tried.add(key)
                self._measure(key, needed)

    def _measure(self, key: Key, for_utilisation: bool) -> None:
        """NVML cannot tell the call's work from an untimed step's, from the barrier that ranks
        pass before each call, or from another process's."""
        runner, sampler, recorder = self.tools.runner, self.tools.sampler, self.tools.recorder
        gpu, nvml = runner.gpu_of(key), sampler.nvml
        if gpu is None or gpu.mig_uuids or runner.prepared[key].stepped or runner.study.ranks:
            return
        if not for_utilisation and nvml.joules(gpu.index) is None:
            return
        process, env = self.turn.process, self.env_of(key)
        for seconds in (0.0, WINDOW):  # the first makes sure that the set-up is alive
            start, before = recorder.now(), nvml.joules(gpu.index)
            reply = self.tools.pool.ask(TimePoint(*key, seconds), Timings, process, env)
            if isinstance(reply, Failure):
                return
            calls = reply.batch * len(reply.totals)
            calls += reply.back_to_back.calls if reply.back_to_back else 0
        after = nvml.joules(gpu.index)
        if "gpu-shared" in sampler.marks(gpu, start):
            return
        readings = sampler.readings(gpu, start + NVML_PERIOD * 1.5)
        busy = [each.utilisation for each in readings if each.utilisation is not None]
        recorder.record(
            Window(
                series=key[0],
                size=key[1],
                utilisation=statistics.fmean(busy) if busy else None,
                joules_per_call=(after - before) / calls if before and after else None,
            )
        )
