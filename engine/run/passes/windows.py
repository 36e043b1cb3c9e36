"""Runs a point for long enough that NVML can give its utilisation and its energy."""

import statistics

from ...probe.worker.protocol import Failure, TimePoint, Timings
from ...session.events import Traced, Window
from ..rows import Key
from .shared import PassTools, Turn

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
