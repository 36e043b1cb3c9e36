"""The runner for a study: it has a worker make the visits, and records what comes back."""

import dataclasses
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from ...declare.axes import typed, typical
from ...probe.exits import last_words
from ...probe.inspectors.records import Look
from ...probe.worker import protocol as p
from ...session.events import (
    Added,
    Described,
    Event,
    Executed,
    Failed,
    Imported,
    Noticed,
    Prepared,
    Remark,
    Samples,
    Session,
)
from ...session.node import Gpu, gpu_with_uuid
from ...session.spec import Number, Params, StudySpec
from ...units import format_size
from ..control import GoOn, Halted
from ..node.sampler import Sampler
from ..recorder import Recorder
from ..steering.plan import History, Key, Round, Visit, point_name
from .pool import WorkerPool

# Visits go to the worker in lots of about this many seconds: few enough round trips that the
# worker is rarely idle, and short enough that a pause takes hold at once.
LOT = 0.25
# A program that prints its data would fill the session. Past this many characters of logs in all,
# each further log keeps only its end.
MAX_LOGS, LOG_END = 8 << 20, 500


@dataclass(frozen=True)
class ProgramPoints:
    """Turns one run of an external program into events for every point that it serves: those that
    differ only in axes which its command line cannot depend on."""

    study: StudySpec
    receives: Sequence[Sequence[str]]  # for each series, the axes that its function names

    def events(self, key: Key, reply: p.ProgramRun, round_: int, process: int) -> Iterator[Event]:
        yield Executed(
            series=key[0],
            argv=tuple(reply.argv),
            env=self.study.series[key[0]].env | reply.env,
            exit_status=reply.exit_status,
            output=reply.output,
        )
        rows = reply.rows
        carried = {name for row in rows for name in row.at}
        for index, size in self._points(key, carried if rows else None):
            place = self._place(index, size)
            own = [row for row in rows if _belongs(row.at, place)]
            wrong = next((row.wrong for row in own if row.wrong), None)
            if reply.failure:
                yield failed((index, size), reply.failure)
            elif wrong:
                yield Failed(series=index, size=size, kind="wrong-result", message=wrong)
            elif not own:
                ending, detail = last_words(reply.output)
                which = "" if size is None else f" for size {format_size(size)}"
                message = f"the output has no time{which}{ending and f'; it ends{ending}'}"
                yield Failed(series=index, size=size, kind="error", message=message, detail=detail)
            else:
                yield Samples(
                    series=index,
                    size=size,
                    round=round_,
                    process=process,
                    seconds=[row.seconds for row in own],
                    cpu=reply.cpu,
                    lost={0: reply.lost} if reply.lost else {},
                    crowded=reply.crowded,
                    figures=_typical([row.figures for row in own]),
                )
        for message in dict.fromkeys(row.ignored for row in rows if row.ignored):
            yield Noticed(
                code="setting-ignored",
                message=message,
                next_step="Do not credit this setting with the result; find what overrides it.",
                series=key[0],
            )

    def _place(self, index: int, size: Number | None) -> dict[str, Any]:
        series = self.study.series[index]
        return {**series.params, **({series.axis: size} if series.axis else {})}

    def _points(self, key: Key, carried: set[str] | None) -> Iterator[Key]:
        """`carried` holds the axes that the rows name. With no rows, all that could be fail."""
        case, here = self.study.series[key[0]].case, self._place(*key)
        knobs = {knob.name for knob in self.study.knobs if knob.case == case}
        free = (here.keys() if carried is None else carried) - knobs - {*self.receives[key[0]]}
        for index, series in enumerate(self.study.series):
            if series.case == case:
                for size in dict.fromkeys([key[1], *(point.size for point in series.points)]):
                    there = self._place(index, size)
                    if all(there[name] == here[name] for name in here.keys() - free):
                        yield index, size


class WorkerRunner:
    def __init__(
        self, pool: WorkerPool, programs: ProgramPoints, recorder: Recorder, sampler: Sampler
    ) -> None:
        self._pool, self._programs = pool, programs
        self.recorder, self._sampler = recorder, sampler
        self.study: StudySpec = programs.study
        self.history = History(recorder.session)
        self.prepared, self.failed = self.history.prepared, self.history.failed
        self.env: dict[str, str] = {}  # that the timing worker was last started with
        self._declared = {(i, p.size) for i, s in enumerate(self.study.series) for p in s.points}
        self._per_call: dict[Key, float] = {}  # of callables, not of programs
        self.looks: dict[Key, dict[int, list[Look]]] = {}  # at first results, by process
        self._retried: set[Key] = set()
        self._round: Round | None = None
        self._served: set[Key] = set()  # in that round, by the run of a program for another point
        self._remarked: set[str] = set()
        events = recorder.session.events
        self._logged = sum(len(each.output) for each in events if isinstance(each, Executed))

    def start(self, visit: Visit, process: int) -> None:
        """A failure to load shows again at the first visit."""
        self._pool.ensure(process, self._env(visit))

    def close(self) -> None:
        self._pool.close()

    def carry_out(self, visits: Sequence[Visit], round_: Round, go_on: GoOn) -> None:
        if round_ is not self._round:
            self._round, self._served = round_, set()
        queue = deque(visits)
        while lot := self._next_lot(queue):
            is_new = lot[0].key not in self.prepared
            if not go_on(f"setting up {self._name(lot[0])}" if is_new else None):
                return
            if self._introduce(lot[0], round_):
                queue.extendleft(reversed(self._time(lot, round_)))

    def look_again(self, key: Key, careful: bool) -> list[Look]:
        """In a fresh worker, whose times are not recorded."""
        env = self.study.series[key[0]].env | ({p.CAREFUL: "1"} if careful else {})
        self._pool.close()
        replies = self._pool.stream([p.TimePoint(*key, 0.0)], 0, env)
        look = next((each for each in replies if isinstance(each, Look)), None)
        self._pool.close()
        return [look] if look else []

    def gpu_of(self, key: Key) -> Gpu | None:
        prepared = self.prepared.get(key)
        return gpu_with_uuid(self._sampler.nvml.gpus, prepared.gpu_uuid) if prepared else None

    def _next_lot(self, queue: deque[Visit]) -> list[Visit]:
        """A point that has not been timed before, or a program, goes alone."""
        lot: list[Visit] = []
        seconds = 0.0
        while queue and seconds < LOT:
            visit = queue[0]
            key = visit.key
            if key not in self.failed and key not in self._served:
                if lot and (key not in self._per_call or self._env(visit) != self._env(lot[0])):
                    break
                lot.append(visit)
                seconds += max(visit.seconds, self._per_call.get(key, LOT))
            queue.popleft()
        return lot

    def _env(self, visit: Visit) -> dict[str, str]:
        return self.study.series[visit.series].env

    def _name(self, visit: Visit) -> str:
        return point_name(self.study.series[visit.series], visit.size)

    def _is_known(self, key: Key) -> bool:
        return key in self._declared or key in self.history.added

    def _introduce(self, visit: Visit, round_: Round) -> bool:
        """Declare a size that the policy chose. Only the worker can say how much work it is."""
        series, size = visit.series, visit.size
        if self._is_known(visit.key):
            return True
        request = p.AskWork(series, size)
        reply = self._pool.ask(request, p.WorkAmount, round_.process, self._env(visit))
        if isinstance(reply, p.Failure):
            self._record(failed((series, size), reply))
            return False
        self._record(Added(series=series, size=size, work=reply.work, holdout=visit.holdout))
        return True

    def _time(self, lot: list[Visit], round_: Round) -> list[Visit]:
        """Returns the visits that a failure left undone."""
        waiting = deque(lot)
        try:
            self._take_replies(waiting, round_)
        except Halted as halt:
            if halt.status != "complete":
                raise
            reason = f"{halt.reason}, and cut off {self._name(waiting[0])}"
            raise Halted(halt.status, reason) from None
        return list(waiting)

    def _take_replies(self, waiting: deque[Visit], round_: Round) -> None:
        """Each visit is removed once it has its answer."""
        requests = [p.TimePoint(*each.key, each.seconds, each.alone) for each in waiting]
        since, self.env = self.recorder.now(), self._env(waiting[0])
        for reply in self._pool.stream(requests, round_.process, self.env):
            series, size = key = waiting[0].key
            if isinstance(reply, p.Facts):
                self._record(Described(facts=reply.facts))
                self._check_modules(reply.modules)
            elif isinstance(reply, Look):
                self.looks.setdefault(key, {}).setdefault(round_.process, [reply])
            elif isinstance(reply, p.Warmed):
                self._record(Prepared(series=series, size=size, **vars(reply)))
                self._check_device(series, reply.device)
            elif isinstance(reply, p.Failure) and self._worth_retrying(key, reply):
                self._retried.add(key)
            else:
                self._take(waiting.popleft(), reply, round_, since)
            since = self.recorder.now()

    def _check_modules(self, digests: dict[str, str]) -> None:
        """A worker that restarts imports the user's modules as they are by then."""
        known = imported(self.recorder.session)
        for file in digests.keys() & known.keys():
            if digests[file] != known[file]:
                raise Halted("stopped", f"stopped, since {file} was edited during the run")
        if new := {file: each for file, each in digests.items() if file not in known}:
            self._record(Imported(digests=new))

    def _worth_retrying(self, key: Key, failure: p.Failure) -> bool:
        """The kernel may have killed the worker for the other set-ups that it held."""
        killed = failure.kind == "memory" and "SIGKILL" in failure.message
        return killed and key not in self._retried and bool(self.prepared.keys() - {key})

    def _take(self, visit: Visit, reply: p.Reply, round_: Round, since: float) -> None:
        key = visit.key
        if isinstance(reply, p.Failure):
            self._record(failed(key, reply))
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
            if key in self.failed or not self._is_known(key):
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
            self._served.add(key)
        elif isinstance(event, Executed):
            if self._logged > MAX_LOGS:
                event = replace(event, output=_end_of(event.output))
            self._logged += len(event.output)
        self._record(event)

    def _check_device(self, series: int, device: str) -> None:
        asked, case = self.recorder.session.spec.options.device, self.study.series[series].case
        if asked not in (None, "auto", "cpu") and device == "cpu" and case not in self._remarked:
            self._remarked.add(case)
            text = f"{case} ran on the CPU despite --device {asked}: put its data on ct.device()"
            self._record(Remark(text=text))

    def _record(self, event: Event) -> None:
        self.recorder.record(event)
        self.history.catch_up()


def imported(session: Session) -> dict[str, str]:
    """The digest of each of the user's modules, as it was when it was first measured."""
    events = (each for each in session.events if isinstance(each, Imported))
    return {file: digest for each in events for file, digest in each.digests.items()}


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
        paging=round(timings.paging, 2),
        alone=visit.alone,
    )


def _end_of(log: str) -> str:
    cut = len(log) - LOG_END
    return f"[{cut} characters left out]\n{log[cut:]}" if cut > 0 else log


def failed(key: Key, failure: p.Failure) -> Failed:
    return Failed(
        series=key[0],
        size=key[1],
        kind=failure.kind,
        message=failure.message,
        detail=failure.detail,
    )


def _belongs(at: Params, place: dict[str, Any]) -> bool:
    """Output is read as numbers, so a row's 3.1 stands for the variant that was typed as 3.10."""
    return all(
        value in (place[name], typed(str(place[name])))
        for name, value in at.items()
        if name in place
    )


def _typical(figures: list[Params]) -> Params:
    names = dict.fromkeys(name for each in figures for name in each)
    return {name: typical([each[name] for each in figures if name in each]) for name in names}
