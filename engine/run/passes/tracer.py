"""Gets a whole kernel trace out of a worker, and says which worker can be asked for one."""

from collections.abc import Callable
from dataclasses import dataclass

from ...probe.worker import memory
from ...probe.worker.protocol import Failure, Request, TraceFile
from ...traces import Summary, summarise_file
from ..rows import Key
from ..workers.pool import WorkerPool
from .shared import PassTools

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
    held, room = tools.pool.peak_host_memory(), memory.room()
    if held and room is not None and room < 2 * MARGIN * held:
        return "a second worker might not fit in the host's memory"
    return None
