"""Folds a watched script's events: its steady steps into the tally, and the rest into totals."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from statistics import median

from msgspec import structs

from ...session import events as ev
from ...session.node import Gpu, GpuReading, gpu_with_uuid
from ...session.rows import Row, step_row
from ...session.spec import Number
from ...session.steps import NO_TIME, WARM_UP, Apart, StepGroup, Within
from ..device import RECURRING
from ..pitfalls import LOST_SHARE
from ..tally import PointTally
from .results import StepSlice, merged
from .roles import Roles, roles_of

LEAST_WALL = 0.5  # seconds of steady steps, before their use of the CPU is judged
REPLAYED = 400  # events, which may turn out to be of a new period
HISTORY = 480  # slices
FIRST_TOKENS = 512  # of the latest prompts
NVML_WINDOW = 1.0  # seconds that a reading of utilisation may look back
MOSTLY_STEADY = 0.1  # the most time that other work may have beside steady steps, as their share


class SteadySteps(PointTally):
    """With the sizes of their batches, and their waits for other ranks."""

    def __init__(self) -> None:
        super().__init__()
        self.rows = self.elements = 0
        self.peers = [0.0] * len(NO_TIME)

    def add_batches(self, group: StepGroup) -> None:
        self.rows, self.elements = self.rows + group.rows, self.elements + group.elements
        self.peers = [a + b for a, b in zip(self.peers, group.peers, strict=True)]


class ProcessTally:
    def __init__(self, found: ev.StepsFound, takes_turns: bool) -> None:
        self.found, self._takes_turns = found, takes_turns
        self.seen = ev.ProcessSeen(run=found.run, process=found.process)
        self.steps = 0
        self._begin_period()
        self.earlier = 0.0, 0  # the seconds and the number of the steady steps before this period
        self.changes: list[tuple[ev.StepsChanged, dict[str, tuple[float, float]]]] = []
        self.growing: ev.Growing | None = None
        self.gpu: deque[tuple[float, GpuReading]] = deque(maxlen=1200)
        self.capacity: int | None = None  # of that GPU
        self._latest: deque[tuple[int, ev.Steps]] = deque(maxlen=REPLAYED)
        self.history: list[StepSlice] = []
        self.apart: defaultdict[Apart, float] = defaultdict(float)
        self.between: defaultdict[Apart, float] = defaultdict(float)
        self.first_tokens: deque[float] = deque(maxlen=FIRST_TOKENS)
        self.times: Counter[Apart] = Counter()
        self.lines: defaultdict[tuple[str, int, str], float] = defaultdict(float)
        self.waits: Counter[tuple[str, int]] = Counter()
        self.counted = 0
        self.unsteady = [0.0, 0]  # the seconds and the number of such steps after the warm-up
        self.turns: list[ev.Steps] = []
        self.dissected: list[ev.StepsDissected] = []  # in the latest window
        self.traced: ev.StepsTraced | None = None
        self.memory: int | None = None
        self.peak_memory: int | None = None
        self.readings: list[tuple[float, float]] = []  # times and utilisations, not yet counted
        self._steady_since = found.at
        self._slice = 1  # steps in each slice of the history
        self._roles: dict[int | None, Roles] = {}
        self._roles_of: object = None
        self.has_to_change: ev.StepsChanged | None = None

    def _begin_period(self) -> None:
        self.steady = SteadySteps()
        self.bands: defaultdict[int, SteadySteps] = defaultdict(SteadySteps)  # of sizes
        self.within: defaultdict[Within, float] = defaultdict(float)
        self.marked: dict[int, tuple[float, float]] = {}  # by step: its own work, and its wait
        self.wall = self.cpu = self.own = self.waited = 0.0
        self.shared = self.restarts = 0
        self.utilisation = [0.0, 0]  # the sum of the readings, and their number
        self._most_memory: int | None = None

    def change(self, event: ev.StepsChanged) -> None:
        """Its steady steps are from here on only those of the new period."""
        later = [each for first, each in self._latest if first >= event.since]
        if not later and event.process != self.found.process:
            self.has_to_change = event  # another rank keeps its steps until it has new ones
            return
        seconds, calls = self.earlier[0] + self.steady.seconds, self.earlier[1] + self.steady.calls
        self._begin_period()
        for each in later:
            self._add_steady(each)
        self.earlier = seconds - self.steady.seconds, calls - self.steady.calls
        self.dissected = [each for each in self.dissected if each.number >= event.window]
        self.has_to_change, self.traced = None, None
        self.lines.clear()

    def gpu_around(self, at: float) -> dict[str, tuple[float, float]]:
        """Its GPU's clock and processes, before that moment and since."""
        found: dict[str, tuple[float, float]] = {}
        for name in ("clock", "processes"):
            known = [(time, value) for time, one in self.gpu if (value := getattr(one, name))]
            sides = [v for t, v in known if t < at], [v for t, v in known if t >= at]
            found |= {name: (median(sides[0]), median(sides[1]))} if all(sides) else {}
        return found

    def roles(self, sources: Mapping[str, str], band: int | None = None) -> Roles:
        """In the inspected steps of that band of sizes, or else in all."""
        basis = [(each.number, each.band) for each in self.dissected], self.seen.origins
        if self._roles_of != basis:
            self._roles, self._roles_of = {}, basis
        own = [each for each in self.dissected if each.band == band]
        if (band := band if own else None) not in self._roles:
            found = [each.dissection for each in own or self.dissected]
            jitted = self.found.kind == "jitted"
            self._roles[band] = roles_of(found, self.seen.origins, sources, jitted)
        return self._roles[band]

    def _add_steady(self, event: ev.Steps) -> Row | None:
        row = step_row(event, self.steady.calls)
        if row:
            self.steady.add(replace(row, grew=self._growth(event)))
        for group in event.groups:
            band = self.bands[group.band]
            if own := step_row(event, band.calls, group.band):
                band.add(own)
            band.add_batches(group)
            self.steady.add_batches(group)
        for part, time in event.within.items():
            self.within[part] += time
        self.shared += event.shared
        self.restarts += event.times.get("restart", 0)
        self.marked |= {step: (own, wait) for step, own, wait in event.marked}
        if row and (use := event.use):
            self.wall, self.cpu = self.wall + use.wall, self.cpu + use.cpu
            self.waited += use.waited or 0.0
            self.own += use.own or 0.0
        return row

    def add(self, event: ev.Steps) -> None:
        self._latest.append((self.steps, event))
        row = self._add_steady(event)
        if self.has_to_change and row:
            self.change(self.has_to_change)
        seconds = tuple(row.phases) if row else NO_TIME
        steady, apart = row.calls if row else 0, frozenset(event.apart)
        self._add_slice(StepSlice(self.steps, event.count, steady, seconds, apart))
        if event.round is not None:
            self.turns.append(event)
            self._steady_since = event.at - sum(seconds)
        elif self.steps >= WARM_UP and not self._takes_turns:
            self.unsteady[0] += event.apart.get("unsteady", 0.0)
            self.unsteady[1] += event.times.get("unsteady", 0)
        self.steps += event.count
        for kind, time in event.apart.items():
            self.apart[kind] += time
        for kind, time in event.between.items():
            self.between[kind] += time
        self.first_tokens += event.first_tokens
        self.times.update(event.times)
        for line in event.lines:
            if line.seconds > 0:
                self.lines[line.file, line.line, line.function] += line.seconds
            if line.waits:
                self.waits[line.file, line.line] += line.waits
        self._add_readings(event, sum(seconds))
        self.counted += event.counted
        self.memory = event.memory or self.memory
        self.peak_memory = event.peak_memory or self.peak_memory

    def _growth(self, event: ev.Steps) -> int:
        """By how much the memory in use has passed its earlier peak."""
        if not (event.use and event.memory):
            return 0
        before = self._most_memory or event.memory
        self._most_memory = max(before, event.memory)
        return self._most_memory - before

    def _add_slice(self, new: StepSlice) -> None:
        slices = [new]
        if len(self.history) >= HISTORY:
            slices, self.history, self._slice = [*self.history, new], [], 2 * self._slice
        for each in slices:
            if self.history and (self.history[-1].count < self._slice or not each.count):
                self.history[-1] = merged((self.history[-1], each))
            else:
                self.history.append(each)

    def _add_readings(self, event: ev.Steps, steady_seconds: float) -> None:
        """The GPU idles in the warm-up, in a checkpoint and after the last step. So a reading
        counts only once steady steps have come after it, and have filled its whole window."""
        if sum(event.apart.values()) > MOSTLY_STEADY * steady_seconds or not steady_seconds:
            self._steady_since = event.at
        for at, share in self.readings:
            if at - NVML_WINDOW >= self._steady_since:
                self.utilisation[0] += share
                self.utilisation[1] += 1
        self.readings.clear()

    @property
    def compiles_often(self) -> bool:
        """An evaluation, or an epoch's last batch, compiles once however long the run is."""
        cause = self.seen.recompiled
        return min(self.times["compile"], cause.times if cause else RECURRING) >= RECURRING

    @property
    def occasional(self) -> dict[Apart, float]:
        """The seconds that have come between steps, and would go on coming."""
        return {k: t for k, t in self.between.items() if k != "compile" or self.compiles_often}

    @property
    def contended(self) -> bool:
        return self.wall >= LEAST_WALL and self.waited > LOST_SHARE * self.wall


@dataclass
class RunTally:
    launched: ev.Launched
    processes: dict[int, ProcessTally] = field(default_factory=dict)
    exited: ev.Exited | None = None
    stacks: dict[int, ev.Stacks] = field(default_factory=dict)  # the latest, by node

    @property
    def key(self) -> tuple[int, Number | None]:
        return self.launched.series, self.launched.size

    @property
    def leader(self) -> ProcessTally | None:
        def order(one: ProcessTally) -> tuple[bool, int, int]:
            return one.seen.rank is None, one.seen.rank or 0, -one.steps

        return min(self.processes.values(), key=order, default=None)


class RunTallies(dict[int, RunTally]):
    def add(self, event: ev.OfRun) -> None:
        if isinstance(event, ev.Launched):
            launched = RunTally(event)
            for at, old in list(self.items()) if event.replicate is not None else ():
                if (old.key, old.launched.replicate) == (launched.key, event.replicate):
                    del self[at]
            self[event.run] = launched
        elif (run := self.get(event.run)) is None:
            return
        elif isinstance(event, ev.Exited):
            run.exited = event
        elif isinstance(event, ev.Stacks):
            silent = known.silent if (known := run.stacks.get(event.node)) else None
            run.stacks[event.node] = structs.replace(event, silent=event.silent or silent)
        elif isinstance(event, ev.Resumed):
            run.stacks.pop(event.node, None)
        elif isinstance(event, ev.Growing) and (one := run.processes.get(event.process)):
            one.growing = event if event.line or not one.growing else one.growing
        elif isinstance(event, ev.StepsChanged) and (one := run.processes.get(event.process)):
            one.changes.append((event, one.gpu_around(event.at - event.ago)))
            for each in run.processes.values():
                if each is one or (each.seen.rank is not None and one.seen.rank is not None):
                    each.change(event)
        elif isinstance(event, ev.StepsFound):
            before = run.processes.get(event.process)
            new = ProcessTally(event, run.launched.replicate is not None)
            if before and event.recounted:
                new.dissected, new.traced = before.dissected, before.traced
                new.utilisation = before.utilisation
            run.processes[event.process] = new
        elif isinstance(event, ev.ProcessSeen) and event.process in run.processes:
            run.processes[event.process].seen = event
        elif isinstance(event, ev.Steps) and event.process in run.processes:
            run.processes[event.process].add(event)
        elif isinstance(event, ev.StepsTraced) and event.process in run.processes:
            run.processes[event.process].traced = event
        elif isinstance(event, ev.StepsDissected) and (one := run.processes.get(event.process)):
            one.dissected = [
                *(each for each in one.dissected if each.number == event.number),
                event,
            ]

    def add_telemetry(self, event: ev.Telemetry, gpus: tuple[Gpu, ...]) -> None:
        alive = (run for run in self.values() if not run.exited and event.gpus)
        for process in (each for run in alive for each in run.processes.values()):
            gpu = gpu_with_uuid(gpus, process.seen.gpu_uuid)
            for reading in event.gpus if process.steady.calls else ():
                if gpu and reading.index == gpu.index:
                    process.gpu.append((event.at, reading))
                    process.capacity = gpu.memory
                    if reading.utilisation is not None:
                        process.readings.append((event.at, reading.utilisation))
