"""Folds a watched script's events into state of a size that does not grow with the run."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from ...session import events as ev
from ...session.node import Gpu, gpu_with_uuid
from ...session.steps import NO_TIME, Apart, SlowStep
from ..pitfalls.contended import LOST_SHARE
from ..scaling.accumulation import CallTrend
from ..scaling.recurrence import FEW, StallLog
from ..scaling.visits import Stall
from .results import StepSlice
from .totals import Slices, StepTotals

LEAST_WALL = 0.5  # seconds of steady steps, before their use of the CPU is judged
HISTORY = 480  # slices
# A stall is a one-off if it at least doubles its step and is this many times the third longest.
ALONE = 3.0
NVML_WINDOW = 1.0  # seconds that a reading of utilisation may look back
MOSTLY_STEADY = 0.1  # the most time that other work may have beside steady steps, as their share


class ProcessTally:
    def __init__(self, found: ev.StepsFound) -> None:
        self.found = found
        self.seen = ev.ProcessSeen(run=found.run, process=found.process)
        self.steps = 0
        self.totals = StepTotals()
        self.bands: defaultdict[int, StepTotals] = defaultdict(StepTotals)
        self.history = Slices(HISTORY)
        self.apart: defaultdict[Apart, float] = defaultdict(float)
        self.times: Counter[Apart] = Counter()
        self.steady_seconds = 0.0
        self.stalls, self.trend = StallLog(), CallTrend()
        self.stalled_phases = [0.0] * 5
        self.lines: defaultdict[tuple[str, int, str], float] = defaultdict(float)
        self.waits: Counter[tuple[str, int]] = Counter()
        self.counted = 0
        self.wall = self.cpu = self.waited = 0.0
        self.memory: int | None = None
        self.peak_memory: int | None = None
        self.utilisation = [0.0, 0]  # the sum of the readings, and their number
        self.readings: list[tuple[float, float]] = []  # times and utilisations, not yet counted
        self._steady_since = found.at
        self._longest: list[tuple[int, SlowStep]] = []
        self._most_memory: int | None = None
        self._visit = [0.0, 0]  # seconds and steps since the last reading

    def add(self, event: ev.Steps) -> None:
        first, steady = self.totals.count, sum(group.count for group in event.groups)
        for group in event.groups:
            self.totals.add(first, group)
            self.bands[group.band].add(first, group)
        seconds = tuple(map(sum, zip(NO_TIME, *(g.seconds for g in event.groups), strict=True)))
        self.history.add(
            StepSlice(self.steps, event.count, steady, seconds, frozenset(event.apart))
        )
        self.steps += event.count
        self.steady_seconds += sum(seconds)
        for kind, time in event.apart.items():
            self.apart[kind] += time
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
        if steady:
            self._add_stalls(event, first, steady, sum(seconds) / steady)
            self._add_use(event, steady, sum(seconds))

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

    def _add_stalls(self, event: ev.Steps, first: int, steady: int, level: float) -> None:
        """A wait for data is left to `input-bound`: a loader's workers deliver in bursts."""
        slow = [each for each in event.slow if max(0.0, 2 * each.excess[0]) < sum(each.excess)]
        before, searched = self.stalls.calls, event.searched or steady
        stalls = [
            Stall(before + one.place, sum(one.excess), one.usual, 1, one.cause, False, False)
            for one in slow
        ]
        self.stalls.add(stalls, searched, before + searched, level)
        for one in slow:
            self.stalled_phases = [
                a + b for a, b in zip(self.stalled_phases, one.excess, strict=True)
            ]
        self._longest += [(first, one) for one in slow]
        self._longest = sorted(self._longest, key=lambda each: -sum(each[1].excess))[:FEW]

    def _add_use(self, event: ev.Steps, steady: int, seconds: float) -> None:
        self._visit = [self._visit[0] + seconds, self._visit[1] + steady]
        if not (use := event.use):
            return
        self.wall, self.cpu = self.wall + use.wall, self.cpu + use.cpu
        self.waited += use.waited or 0.0
        grew = max(0, (event.memory or 0) - (self._most_memory or event.memory or 0))
        self._most_memory = max(self._most_memory or 0, event.memory or 0)
        (seconds, count), self._visit = self._visit, [0.0, 0]
        self.trend.add(self.totals.count - count / 2, seconds / count, use.gauge or 1.0, grew)

    @property
    def contended(self) -> bool:
        return self.wall >= LEAST_WALL and self.waited > LOST_SHARE * self.wall

    def one_offs(self) -> list[tuple[int, SlowStep]]:
        """Stalls that did not recur. In a short run, one of them would swamp the mean."""
        third = sum(self._longest[FEW - 1][1].excess) if len(self._longest) >= FEW else 0.0
        return [
            (first, one)
            for first, one in self._longest[: FEW - 1]
            if sum(one.excess) > max(ALONE * third, one.usual)
        ]


@dataclass
class RunTally:
    launched: ev.Launched
    processes: dict[int, ProcessTally] = field(default_factory=dict)
    exited: ev.Exited | None = None

    @property
    def leader(self) -> ProcessTally | None:
        def order(one: ProcessTally) -> tuple[bool, int, int]:
            return one.seen.rank is None, one.seen.rank or 0, -one.steps

        return min(self.processes.values(), key=order, default=None)


class RunTallies(dict[int, RunTally]):
    def add(self, event: ev.OfRun) -> None:
        if isinstance(event, ev.Launched):
            self[event.run] = RunTally(event)
        elif (run := self.get(event.run)) is None:
            return
        elif isinstance(event, ev.Exited):
            run.exited = event
        elif isinstance(event, ev.StepsFound):
            run.processes[event.process] = ProcessTally(event)
        elif isinstance(event, ev.ProcessSeen) and event.process in run.processes:
            run.processes[event.process].seen = event
        elif isinstance(event, ev.Steps) and event.process in run.processes:
            run.processes[event.process].add(event)

    def add_telemetry(self, event: ev.Telemetry, gpus: tuple[Gpu, ...]) -> None:
        run = next(reversed(self.values()), None)
        for process in run.processes.values() if run and not run.exited and event.gpus else ():
            gpu = gpu_with_uuid(gpus, process.seen.gpu_uuid)
            for reading in event.gpus if process.totals.count else ():
                if gpu and reading.index == gpu.index and reading.utilisation is not None:
                    process.readings.append((event.at, reading.utilisation))
