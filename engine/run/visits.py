"""Has workers carry out a round's visits, and records what comes back."""

import dataclasses
from collections import deque
from collections.abc import Callable

from msgspec.structs import replace

from ..probe.worker import protocol as p
from ..session.events import Added, Described, Event, Executed, Failed, Prepared, Remark, Samples
from ..session.node import Gpu, gpu_with_uuid
from ..session.spec import StudySpec
from .node.sampler import Sampler
from .recorder import Recorder
from .rows import Key, ProgramPoints, failed
from .steering.planner import Round, Visit
from .workers.pool import WorkerPool

# Visits go to the worker in lots of about this many seconds: few enough round trips that the
# worker is rarely idle, and short enough that a pause takes hold at once.
LOT = 0.25
# A program that prints its data would fill the session. Past this many characters of logs in all,
# each further log keeps only its end.
MAX_LOGS, LOG_END = 8 << 20, 500


class RoundRunner:
    def __init__(
        self, pool: WorkerPool, programs: ProgramPoints, recorder: Recorder, sampler: Sampler
    ) -> None:
        self._pool, self._programs, self._recorder, self._sampler = (
            pool,
            programs,
            recorder,
            sampler,
        )
        self.study: StudySpec = programs.study
        self.prepared: dict[Key, Prepared] = {}
        self.failed: set[Key] = set()
        self.in_flight: Visit | None = None  # the one that the worker is busy with
        self.env: dict[str, str] = {}  # that the timing worker was last started with
        self._known = {(i, p.size) for i, s in enumerate(self.study.series) for p in s.points}
        self._per_call: dict[Key, float] = {}  # of callables, not of programs
        self._retried: set[Key] = set()
        self._done: set[Key] = set()  # in this round
        self._remarked: set[str] = set()
        self._logged = 0
        for event in recorder.session.events:
            self._note(event)

    def run(self, round_: Round, go_on: Callable[[Visit], bool]) -> None:
        """`go_on` is asked before each lot."""
        self._done = set()
        queue = deque(round_.visits)
        while (lot := self._next_lot(queue)) and go_on(lot[0]):
            if self._introduce(lot[0], round_):
                queue.extendleft(reversed(self._carry_out(lot, round_)))

    def gpu_of(self, key: Key) -> Gpu | None:
        prepared = self.prepared.get(key)
        return gpu_with_uuid(self._sampler.nvml.gpus, prepared.gpu_uuid) if prepared else None

    def _next_lot(self, queue: deque[Visit]) -> list[Visit]:
        """A point that has not been timed before, or a program, goes alone."""
        lot: list[Visit] = []
        seconds = 0.0
        while queue and seconds < LOT:
            visit = queue[0]
            key = (visit.series, visit.size)
            if key not in self.failed and key not in self._done:
                if lot and (key not in self._per_call or self._env(visit) != self._env(lot[0])):
                    break
                lot.append(visit)
                seconds += max(visit.seconds, self._per_call.get(key, LOT))
            queue.popleft()
        return lot

    def _env(self, visit: Visit) -> dict[str, str]:
        return self.study.series[visit.series].env

    def _introduce(self, visit: Visit, round_: Round) -> bool:
        """Declare a size that the planner chose. Only the worker can say how much work it is."""
        series, size = visit.series, visit.size
        if (series, size) in self._known:
            return True
        request = p.AskWork(series, size)
        reply = self._pool.ask(request, p.WorkAmount, round_.process, self._env(visit))
        if isinstance(reply, p.Failure):
            self._record(failed((series, size), reply))
            return False
        self._record(Added(series=series, size=size, work=reply.work, holdout=visit.holdout))
        return True

    def _carry_out(self, lot: list[Visit], round_: Round) -> list[Visit]:
        """Returns the visits that a failure left undone."""
        waiting = deque(lot)
        visits = [p.TimePoint(each.series, each.size, each.seconds, each.alone) for each in lot]
        since, self.in_flight, self.env = self._recorder.now(), lot[0], self._env(lot[0])
        for reply in self._pool.stream(visits, round_.process, self._env(lot[0])):
            series, size = key = (waiting[0].series, waiting[0].size)
            if isinstance(reply, p.Facts):
                self._record(Described(facts=reply.facts))
            elif isinstance(reply, p.Warmed):
                self._record(Prepared(series=series, size=size, **vars(reply)))
                self._check_device(series, reply.device)
            elif isinstance(reply, p.Failure) and self._worth_retrying(key, reply):
                self._retried.add(key)
            else:
                self._take(waiting.popleft(), reply, round_, since)
            since, self.in_flight = self._recorder.now(), waiting[0] if waiting else None
        self.in_flight = None
        return list(waiting)

    def _worth_retrying(self, key: Key, failure: p.Failure) -> bool:
        """The kernel may have killed the worker for the other set-ups that it held."""
        killed = failure.kind == "memory" and "SIGKILL" in failure.message
        return killed and key not in self._retried and bool(self.prepared.keys() - {key})

    def _take(self, visit: Visit, reply: p.Reply, round_: Round, since: float) -> None:
        series, size = key = (visit.series, visit.size)
        if isinstance(reply, p.Failure):
            self._record(failed((series, size), reply))
        elif isinstance(reply, p.ProgramRun):
            if self._sampler.nvml.gpus:
                # The program may be working on a GPU, also while it waits for a core.
                reply = dataclasses.replace(reply, cpu=None, lost=0.0)
            for event in self._programs.events(key, reply, round_.index, round_.process):
                self._record_of_program(event)
        elif isinstance(reply, p.Timings):
            gpu = self.gpu_of(key)
            samples = replace(
                _samples(reply, visit, round_), marks=self._sampler.marks(gpu, since) if gpu else ()
            )
            self._record(samples)
            self._per_call[key] = samples.seconds[-1] if samples.seconds else LOT

    def _record_of_program(self, event: Event) -> None:
        if isinstance(event, Samples | Failed):
            series, size = key = (event.series, event.size)
            if key in self.failed or key not in self._known:
                return
            if key not in self.prepared:
                self._record(
                    Prepared(
                        series=series,
                        size=size,
                        setup=0.0,
                        first_call=None,
                        warmup=0.0,
                        framework="command",
                    )
                )
            self._done.add(key)
        elif isinstance(event, Executed) and self._logged > MAX_LOGS:
            event = replace(event, output=_end_of(event.output))
        self._record(event)

    def _check_device(self, series: int, device: str) -> None:
        asked, case = self._recorder.session.spec.options.device, self.study.series[series].case
        if asked not in (None, "auto", "cpu") and device == "cpu" and case not in self._remarked:
            self._remarked.add(case)
            text = f"{case} ran on the CPU despite --device {asked}: put its data on ct.device()"
            self._record(Remark(text=text))

    def _record(self, event: Event) -> None:
        self._note(self._recorder.record(event))

    def _note(self, event: Event) -> None:
        if isinstance(event, Prepared):
            self.prepared[event.series, event.size] = event
        elif isinstance(event, Failed):
            self.failed.add((event.series, event.size))
        elif isinstance(event, Added):
            self._known.add((event.series, event.size))
        elif isinstance(event, Executed):
            self._logged += len(event.output)


def _samples(timings: p.Timings, visit: Visit, round_: Round) -> Samples:
    scale, compiled = timings.batch * 1e9, set(timings.compiled)
    kept = [index for index in range(len(timings.totals)) if index not in compiled]
    places = {-1: -1} | {index: place for place, index in enumerate(kept)}
    notes = {places[note.index]: note for note in timings.notes if note.index in places}
    return Samples(
        series=visit.series,
        size=visit.size,
        round=round_.index,
        process=round_.process,
        seconds=[timings.totals[index] / scale for index in kept],
        batch=timings.batch,
        lead_in=timings.lead_in / 1e9,
        cpu=timings.cpu and round(timings.cpu, 3),
        dispatch=timings.dispatch and timings.dispatch / scale,
        compiled=tuple(timings.totals[index] / scale for index in timings.compiled),
        compiled_before=tuple(index - count for count, index in enumerate(timings.compiled)),
        back_to_back=timings.back_to_back,
        lost={place: note.lost / scale for place, note in notes.items() if note.lost},
        causes={place: note.cause for place, note in notes.items() if note.cause},
        waited=round(timings.waited / 1e9, 6),
        crowded=timings.crowded,
        gauge=timings.gauge / 1e9,
        grew=timings.grew,
        alone=visit.alone,
    )


def _end_of(log: str) -> str:
    cut = len(log) - LOG_END
    return f"[{cut} characters left out]\n{log[cut:]}" if cut > 0 else log
