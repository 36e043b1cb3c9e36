"""Measures the whole process at each case's largest point, so that a plan for the CPU fits."""

from ...analysis.memory import peak_of
from ...analysis.surfaces.grid import grids
from ...probe.worker.protocol import Failure, ProcessWeight, WeighProcess
from ...session.events import Weighed
from ..steering.plan import Key
from .base import WorkerPass
from .footprints import planned_series, with_process

SHARE_OF_RUN, LEAST_SECONDS = 0.3, 4.0
FRESH_SHARE, FRESH_SECONDS = 0.5, 40.0  # the same where each case needs a process of its own
# Libraries that load at the first call take up to about this much. A worker that has grown by more
# may hold what other variants or sizes have cached.
LAZY_LIBRARIES = 256 << 20


class ProcessMemory(WorkerPass):
    """It drops the other set-ups, so it comes after the passes that use them."""

    RESERVED = 0.04

    def points(self) -> list[Key]:
        return [
            key
            for key, one in self.prepared.items()
            if one.framework in ("torch", "jax") and one.device == "cpu" and key[1] is not None
        ]

    def look(self, points: list[Key]) -> None:
        study, recorded = self.tools.runner.study, self.tools.recorded(Weighed)
        seen = [one for key in points if (one := recorded.get(key)) and not one.problem]
        groups = ([one for one in seen if one.series in grid.series] for grid in grids(study))
        tops = [max(own, key=lambda one: (peak_of(one), one.size)) for own in groups if own]
        self._planned, self._crowded = planned_series(study), False
        self.allow(max(LEAST_SECONDS, SHARE_OF_RUN * self.turn.elapsed))
        # A plan is most likely to be asked of the cases that take much memory.
        for top in sorted(tops, key=lambda one: (one.series not in self._planned, -peak_of(one))):
            self._measure_if_wanted(top)

    def _measure_if_wanted(self, top: Weighed) -> None:
        wanted = self.left > 0 or top.series in self._planned
        if not (wanted and self.go_on("measuring the process's memory")):
            return
        if fresh := self._crowded:
            self.tools.pool.close()
        reply = self.ask(WeighProcess(top.series, top.size), ProcessWeight)
        if isinstance(reply, Failure) or reply.resident is None:
            return
        self.record(with_process(top, reply.resident, fresh))
        if not fresh and reply.resident.settled - top.held - reply.loaded > LAZY_LIBRARIES:
            self._crowded = True
            own_processes = max(FRESH_SECONDS, FRESH_SHARE * self.turn.elapsed)
            self.allow(0.0 if self.options.quick else own_processes)
            self._measure_if_wanted(top)
