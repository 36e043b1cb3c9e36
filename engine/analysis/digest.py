"""Folds a session's events, as they come, into state of a size that does not grow with the run."""

from collections import defaultdict, deque
from dataclasses import dataclass, field

from ..session import events as ev
from ..session.course import StackGroup, folded
from ..session.events import Foreseen, Traced, Weighed
from ..session.parts import Dissection
from ..session.spec import Number, StudySpec
from .memory import MemoryModel, Place
from .steps.tally import RunTallies
from .surfaces import Grid, grids
from .tally import Tallies
from .usage import PointFacts

TELEMETRY_KEPT = 480  # four minutes
LOG_KEPT = 1000


class MemoryModels:
    """One for each grid, kept up to date as the events that it rests on come in."""

    def __init__(self, study: StudySpec) -> None:
        self._grids = {index: grid for grid in grids(study) for index in grid.series}
        self._events: dict[int, list[Weighed | Foreseen | Traced]] = {}  # by a grid's first series
        self._models: dict[int, MemoryModel | None] = {}

    def add(self, event: Weighed | Foreseen | Traced) -> list[int]:
        """Gives the series whose model has changed."""
        if event.series is None or (grid := self._grids.get(event.series)) is None:
            return []
        self._events.setdefault(min(grid.series), []).append(event)
        self._models.pop(min(grid.series), None)
        return list(grid.series)

    def of(self, series: int) -> MemoryModel | None:
        if (grid := self._grids.get(series)) is None:
            return None
        if (first := min(grid.series)) not in self._models:
            self._models[first] = _model(grid, self._events.get(first, []))
        return self._models[first]


def _model(grid: Grid, events: list[Weighed | Foreseen | Traced]) -> MemoryModel | None:
    points, ahead, allocated = dict[Place, Weighed](), dict[Place, Foreseen](), dict[Place, int]()
    for event in events:
        if isinstance(event, Foreseen):
            if event.sizes.keys() == set(grid.axes):
                ahead[tuple(event.sizes[axis] for axis in grid.axes)] = event
        elif event.size is not None and event.series is not None:
            place = grid.place(event.series, event.size)
            if isinstance(event, Weighed) and not event.problem:
                points[place] = event
            elif isinstance(event, Traced) and event.peak_memory:
                allocated[place] = event.peak_memory
    return MemoryModel(grid.axes, points, ahead, allocated) if points else None


@dataclass
class SessionDigest:
    of_file: bool = False  # of another tool's, whose samples are kept as they are, by series
    repetitions: dict[int, list[ev.Samples]] = field(default_factory=lambda: defaultdict(list))
    study: StudySpec | None = None
    tallies: Tallies = field(default_factory=Tallies)
    runs: RunTallies = field(default_factory=RunTallies)  # of a watched script
    histories: list[dict[Number | None, PointFacts]] = field(default_factory=list)
    memory: MemoryModels | None = None
    holdouts: dict[int, Number | None] = field(default_factory=dict)
    changed: set[int] = field(default_factory=set)  # series; the reader empties it
    started: ev.Started | None = None
    ended: ev.Ended | None = None
    progress: ev.Progress | None = None
    file_trace: ev.Traced | None = None
    inspected: dict[int, ev.Inspected] = field(default_factory=dict)
    dissected: dict[int, dict[Number | None, list[Dissection]]] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)
    remarks: dict[str, None] = field(default_factory=dict)
    noticed: dict[tuple[str, int | None, str], ev.Noticed] = field(default_factory=dict)
    manifest: list[ev.Executed] = field(default_factory=list)
    tried: dict[str, ev.Tried] = field(default_factory=dict)
    chosen: ev.Chosen | None = None
    sampled: tuple[StackGroup, ...] = ()
    gpu_uuids: set[str] = field(default_factory=set)
    throttles: dict[int, set[str]] = field(default_factory=dict)
    power_capped: set[int] = field(default_factory=set)  # GPUs, by NVML's index
    telemetry: deque[ev.Telemetry] = field(default_factory=lambda: deque(maxlen=TELEMETRY_KEPT))
    log: deque[str] = field(default_factory=lambda: deque(maxlen=LOG_KEPT))

    def add(self, event: ev.Event) -> None:
        if self.of_file and type(event) is ev.Samples:
            self.repetitions[event.series].append(event)
            self.changed.add(event.series)
            return
        if self.memory and isinstance(event, ev.Weighed | ev.Foreseen | ev.Traced):
            self.changed.update(self.memory.add(event))
        match event:
            case ev.Dissected():
                self.dissected.setdefault(event.series, {})[event.size] = [event.dissection]
                self.changed.add(event.series)
            case ev.AtPoint() | ev.Traced():
                self._add_at_point(event)
            case ev.OfRun():
                self.runs.add(event)
                self.changed.update(range(len(self.histories)))
                if isinstance(event, ev.ProcessSeen) and event.gpu_uuid:
                    self.gpu_uuids.add(event.gpu_uuid)
            case ev.Telemetry():
                self.runs.add_telemetry(event, self.started.node.gpus if self.started else ())
                self.telemetry.append(event)
                for gpu in event.gpus:
                    self.throttles.setdefault(gpu.index, set()).update(gpu.throttle)
                self.power_capped.update(gpu.index for gpu in event.gpus if gpu.power_capped)
            case ev.Inspected():
                self.inspected[event.series] = event
                self.changed.add(event.series)
            case ev.SourceFile():
                self.sources = self.sources | {event.file: event.text}
                self.changed.update(self.inspected, self.dissected)
            case ev.Progress():
                self.progress = event
            case ev.Printed():
                self.log.append(event.text)
            case ev.Executed():
                self.manifest.append(event)
            case ev.Sampled():
                self.sampled = folded((*self.sampled, *event.stacks))
                self.gpu_uuids.update(event.gpus)
            case ev.Tried():
                self.tried[event.label] = event
            case ev.Chosen():
                self.chosen = event
            case ev.Noticed():
                self.noticed[event.code, event.series, event.message] = event
            case ev.Remark():
                self.remarks[event.text] = None
            case ev.Unrecognised(original={"event": kind}):
                note = f"Events of the kind {kind!r} are kept but not shown: upgrade costtui."
                self.remarks[note] = None
            case ev.Described():
                self.facts = self.facts | event.facts
            case ev.Declared(study=study):
                self.study, self.memory = study, MemoryModels(study)
                if study.file and study.source:
                    self.sources = {study.file: study.source.replace("\r\n", "\n")}
                declared = (() if self.of_file else each.points for each in study.series)
                self.histories = [{p.size: PointFacts(p.work) for p in own} for own in declared]
                self.changed.update(range(len(study.series)))
            case ev.Started():
                self.started, self.ended = event, None
                self.changed.update(range(len(self.histories)))
            case ev.Ended():
                self.ended = event
                self.changed.update(range(len(self.histories)))

    def _add_at_point(self, event: ev.AtPoint | ev.Traced) -> None:
        if event.series is None:
            assert isinstance(event, ev.Traced)
            self.file_trace = event
            return
        self.changed.add(event.series)
        histories = self.histories[event.series]
        history = histories.get(event.size) or histories.setdefault(event.size, PointFacts(None))
        history.add(event)
        if isinstance(event, ev.Samples | ev.Prepared):
            self.tallies.add(event)
        if isinstance(event, ev.Added):
            history.work = event.work
            if event.holdout:
                self.holdouts[event.series] = event.size
        elif isinstance(event, ev.Prepared) and event.gpu_uuid:
            self.gpu_uuids.add(event.gpu_uuid)
