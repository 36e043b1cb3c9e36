"""Turns what trials find of their memory and FLOPs into the events that a call's weighing gives."""

import dataclasses
from collections import Counter
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ...probe.inspectors.ledger import OF_RANKS
from ...probe.inspectors.records import Footprint, Resident
from ...probe.watch import marks
from ...probe.worker.protocol import Ceiling
from ...session.events import ProcessSeen, Weighed
from ..ceilings import Ceilings
from ..recorder import Recorder
from ..steering.plan import Key
from .blocks import StepBlocks

TRIES = 3  # a window closes early when the script forks, as for the workers of a new epoch
FAILED = "the script failed while its operations were followed"


class Weighing:
    """Of one run of the script. `every` is shared by the runs, since a step's moments are matched
    across sizes."""

    def __init__(
        self, recorder: Recorder, run: int, key: Key, every: dict[Key, "Weighing"], compares: bool
    ) -> None:
        self._compares = compares  # then only its peak is wanted
        self.room: int | None = None  # on the host, where other trials now take some of it
        self._recorder, self._run, self._key, self._every = recorder, run, key, every
        self._tries = Counter[str]()
        self._resident: Resident | None = None
        self._found: Footprint | None = None
        self._event: Weighed | None = None  # the latest that was recorded
        self._varied = self.jitted = False
        self.kinds: list[str] = []  # of the ceilings that have to be measured
        self.following = False  # its operations, under which a script might fail

    def _processes(self) -> list[ProcessSeen]:
        seen = (each for each in self._recorder.session.events if isinstance(each, ProcessSeen))
        return [each for each in seen if each.run == self._run]

    def ceilings(self) -> Ceilings:
        """Those that are stored. Nothing is measured for this, so a job may have them too."""
        one = min(reversed(self._processes()), key=lambda each: each.rank or 0)
        framework = "jax" if self.jitted else "torch"
        return Ceilings(self._recorder.session, framework, one.device, one.gpu_uuid, one.threads)

    def wanted(self, device: str, last: bool) -> str | None:
        """The window that a trial gets next. `last` says that nothing else is left to do in it."""
        if device == "cpu" and not self._compares and self._tries[marks.RESIDENT] < TRIES:
            return marks.RESIDENT
        if not last:
            return None
        if self._tries[marks.WEIGH] < TRIES:
            self.following = not any(each.rank for each in self._processes())
            if self.following:
                return marks.WEIGH
            self._tries[marks.WEIGH] = TRIES
            self.refuse(OF_RANKS)
        return marks.CEILINGS if self.kinds and not self._tries[marks.CEILINGS] else None

    def answered(self, what: str, file: Path, problem: str | None, blocks: StepBlocks) -> None:
        self._tries[what] += 1 if problem else TRIES
        if problem:
            if what == marks.WEIGH:
                self.refuse(problem)
            return
        self.following, data = False, file.read_bytes()
        if what == marks.RESIDENT:
            self._resident = msgspec.json.decode(data, type=Resident | None)
            if self._resident and self.room:
                self._resident = dataclasses.replace(
                    self._resident, room=self.room - self._resident.settled
                )
            return
        if what == marks.CEILINGS:
            for kind, ceiling in msgspec.json.decode(data, type=dict[str, Ceiling]).items():
                self.ceilings().keep(kind, ceiling)
        elif (found := msgspec.json.decode(data, type=Footprint)).work:
            self._found, self._varied, self._every[self._key] = found, blocks.varies, self
            wanted = self.ceilings().wanted([(found.work, (blocks.usual or 1) / 1e9)])
            tried = {kind for one in self._every.values() for kind in one.kinds}
            self.kinds = [kind for kind in wanted if kind not in tried and not self._compares]
        else:
            self.refuse(found.problem or FAILED)
            return
        self._record_grid()

    def refuse(self, problem: str) -> None:
        self._recorder.record(Weighed(series=self._key[0], size=self._key[1], problem=problem))

    def _record_grid(self) -> None:
        """With each new size, other moments of the earlier ones may come to matter."""
        from ...analysis.surfaces.grid import grids  # these bring in numpy
        from ..passes.footprints import weighed_events, with_process

        study, (series, size) = self._recorder.session.study, self._key
        places: dict[tuple[float, ...], Key] = {(2,): self._key}
        for grid in grids(study) if study and size is not None else ():
            if series in grid.series:
                own = (key for key in self._every if key[0] in grid.series)
                places = {grid.place(key[0], key[1] or 0): key for key in own}
        footprints = {key: one._found for key, one in self._every.items() if one._found}
        # Memory outside the allocator includes any other trial's. The last ran without one.
        contexts = [each.device.context for each in footprints.values() if each.device.context]
        for key, event in weighed_events(places, footprints).items():
            one, ceilings = self._every[key], self._every[key].ceilings()
            if contexts and event.device and self.room:
                event = replace(
                    event, device=dataclasses.replace(event.device, context=min(contexts))
                )
            if one._resident:
                event = with_process(event, one._resident, fresh=True)
            event = replace(
                event,
                # One step's FLOPs say nothing of the mean time of steps that differ.
                work=None if one._varied else event.work,
                varied=one._varied,
                ceilings=ceilings.rates(event.work),
                beyond_caches=ceilings.beyond_caches(),
            )
            if event != one._event:
                one._event = event
                self._recorder.record(event)
