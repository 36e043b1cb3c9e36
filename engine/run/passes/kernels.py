"""Finds how busy the GPU is at each point, by tracing its kernels."""

import statistics
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from ...probe.inspectors import host
from ...probe.worker.protocol import Failure, Request, TimePoint, Timings, TraceFile, TracePoint
from ...session.events import Remark, Traced, Window
from ...traces import Summary, summarise_file
from ..rows import Key
from ..workers.pool import WorkerPool
from .base import PassTools, Turn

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


TRIES = 2  # in each process: lost kernels are a matter of chance
# A second worker needs as much memory as the first has taken. Allocators and libraries' workspaces
# differ from one process to the next, and running out would cost a whole load of the model.
MARGIN = 1.25


@dataclass(frozen=True)
class Taken:
    summary: Summary
    reply: TraceFile | None = None  # None if the worker failed; its file is gone by now

    @property
    def settled(self) -> bool:
        """Whether another try could do no better."""
        return not self.summary.problem or self.summary.idle


class Tracer:
    """The pool's worker is slower from then on, so close the pool before it times anything."""

    def __init__(self, pool: WorkerPool, process: int, retry_failures: bool = True) -> None:
        self._pool, self._process, self._retry_failures = pool, process, retry_failures
        self._restarts_help = True

    def take(self, request: Callable[[str, bool], Request], env: dict[str, str]) -> Taken:
        """`request` is given a folder for the trace, and whether to throw a first session away.

        On some systems only a process's later sessions work, and on others only its first. So the
        fresh process that follows a bad trace keeps its first.
        """
        taken = self._in_this_process(request, env, True, TRIES if self._restarts_help else 1)
        if taken.settled or not self._restarts_help or not (taken.reply or self._retry_failures):
            return taken
        self._pool.close()
        taken = self._in_this_process(request, env, False, TRIES)
        # If the profiler cannot work at all, each further point would load the model for nothing.
        self._restarts_help = taken.settled
        return taken

    def _in_this_process(
        self, request: Callable[[str, bool], Request], env: dict[str, str], throw: bool, tries: int
    ) -> Taken:
        for _ in range(tries):
            with self._pool.temporary_folder() as folder:
                reply = self._pool.ask(request(folder, throw), TraceFile, self._process, env)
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
    gpus, now = {tools.runner.gpu_of(key) for key in keys}, tools.sampler.nvml.read()
    for gpu in gpus:
        used = now[gpu.index].memory_used if gpu and not gpu.mig_uuids else None
        if gpu is None or gpu.memory is None or used is None:
            return "NVML does not say whether a second worker would fit on the GPU"
        most = max([used, *(each.memory_used or 0 for each in tools.sampler.readings(gpu, 0.0))])
        if gpu.memory - used < MARGIN * most:
            return "a second worker might not fit on the GPU"
    # Twice, since a cgroup's limit covers the first worker too.
    held, room = tools.pool.peak_host_memory(), host.room()
    if held and room is not None and room < 2 * MARGIN * held:
        return "a second worker might not fit in the host's memory"
    return None


NVML_PERIOD = 1.0  # its utilisation is an average over up to this many seconds
WINDOW = 2.5 * NVML_PERIOD  # so that whole periods fall inside
MAX_ENERGY_WINDOWS = 8  # beyond this many series, energy alone is not worth the wait


class NvmlWindows:
    """The utilisation stands in for an efficiency where tracing has failed."""

    def __init__(self, tools: PassTools) -> None:
        self._tools = tools
        self._tried: set[Key] = set()

    def run(self, turn: Turn) -> None:
        tools = self._tools
        chosen, traced = tools.that_matter(tools.gpu_points()), tools.recorded(Traced)
        quick, done = tools.recorder.session.spec.options.quick, tools.recorded(Window)
        for_energy = turn.last and not quick and len(chosen) <= MAX_ENERGY_WINDOWS
        for key in chosen:
            untraceable = tools.runner.prepared[key].framework == "cupy"
            needed = untraceable or (key in traced and traced[key].problem is not None)
            wanted = (needed or for_energy) and key not in done and key not in self._tried
            if wanted and turn.go_on("reading NVML", needed):
                self._tried.add(key)
                self._measure(key, turn.process, needed)

    def _measure(self, key: Key, process: int, for_utilisation: bool) -> None:
        """NVML cannot tell the call's work from an untimed step's, from the barrier that ranks
        pass before each call, or from another process's."""
        runner, sampler, recorder = self._tools.runner, self._tools.sampler, self._tools.recorder
        gpu, nvml = runner.gpu_of(key), sampler.nvml
        if gpu is None or gpu.mig_uuids or runner.prepared[key].stepped or runner.study.ranks:
            return
        if not for_utilisation and nvml.joules(gpu.index) is None:
            return
        env = runner.study.series[key[0]].env
        for seconds in (0.0, WINDOW):  # the first makes sure that the set-up is alive
            start, before = recorder.now(), nvml.joules(gpu.index)
            reply = self._tools.pool.ask(TimePoint(*key, seconds), Timings, process, env)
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
