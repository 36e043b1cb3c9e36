"""Finds what each line of the user's code costs, once the timing is over."""

import itertools
import math
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ...probe.inspectors.records import Cause
from ...probe.worker.protocol import (
    AskSources,
    DissectPoint,
    Failure,
    InspectLines,
    LineTimes,
    SourceTexts,
    TraceFile,
    TraceLines,
)
from ...session.events import Dissected, Inspected, SourceFile
from ...session.lines import LineLook, LineSite
from ...session.parts import Dissection
from ...traces.dissection import Recorded
from ...traces.lines import DeviceWork, work_by_mark
from ..steering.plan import Key
from ..target import text_if_small
from .base import NO_TIME, OTHER_ENV, SLOWED, WorkerPass, ends_first
from .kernels import NvmlWindows, take_trace

# With those before it, the pass may add a quarter to a run, or 3 s if that is more. It aims lower,
# as a call in flight cannot be cut short.
SHARE_OF_RUN, LEAST_SECONDS = 0.2, 2.3
KEPT = 0.6  # of that time, however long those before it have taken
FOR_KERNELS = 0.5  # of the pass, on a GPU
ROUNDS = 5
SHARE_DISSECTING, LEAST_DISSECTING = 0.1, 1.5  # of the run, and seconds
DISSECT_FOR, FEWEST_CALLS, MOST_CALLS = 0.1, 4, 7  # seconds of calls at each size, within these
SLOW_READING = 0.3  # seconds, from which the time to read a trace grows with its call
LOOK_SECONDS = (0.004, 0.08)  # the shortest and the longest that a look is asked to take


class Lines(WorkerPass):
    RESERVED = 0.15

    def points(self) -> list[Key]:
        return [key for key, one in self.prepared.items() if one.framework != "command"]

    def look(self, points: list[Key]) -> None:
        self._calls, self._tallies = self.tools.call_times(), self.tools.tallies()
        points = ends_first(points, self._calls)
        self._found = {
            key[0]: SeriesLooks(problem=None if self.in_timing_worker(key) else OTHER_ENV)
            for key in points
        }
        on_gpu = [
            key
            for key in points
            if self.prepared[key].framework == "torch"
            and self.prepared[key].device.startswith("cuda")
        ]
        allowed = max(LEAST_SECONDS, SHARE_OF_RUN * self.turn.elapsed)
        budget = min(max(allowed - self.turn.spent, KEPT * allowed), self.turn.left)
        for_kernels = FOR_KERNELS * budget * bool(on_gpu)
        self.allow(budget - for_kernels)
        try:
            self._look_in_rounds(points, 0.7 * budget / ROUNDS / max(len(points), 1))
            left = self.left + for_kernels
            self._dissect(points)
            self._keep_sources()
            if on_gpu:
                self._join_kernels(on_gpu, left)
            for found in self._found.values():
                found.problem = found.problem or (None if found.looks else NO_TIME)
        finally:  # what has been seen is kept, also if the run is stopped
            for series, found in self._found.items():
                sites, looks = tuple(found.records), tuple(found.looks)
                event = Inspected(series=series, sites=sites, looks=looks, problem=found.problem)
                self.record(event)

    def _look_in_rounds(self, points: list[Key], seconds: float) -> None:
        seconds = min(max(seconds, LOOK_SECONDS[0]), LOOK_SECONDS[1])
        smallest = {key[0]: key for key in sorted(points, key=lambda k: -(k[1] or 0))}
        for round_, key in itertools.product(range(ROUNDS), points):
            # Causes matter most for the fixed cost. Other sizes get theirs if there is time.
            causes, found = round_ == (0 if key == smallest[key[0]] else 1), self._found[key[0]]
            if found.problem or max(seconds, SLOWED * (1 + causes) * self._calls[key]) > self.left:
                continue
            if not self.go_on("timing each line"):
                return
            reply = self.ask(InspectLines(*key, seconds, causes, self._until_slow(key)), LineTimes)
            if isinstance(reply, Failure):
                found.problem = f"the call failed under inspection: {reply.message}"
            else:
                found.add(key, reply, causes)

    def _dissect(self, points: list[Key]) -> None:
        """It has time of its own. Without a time limit, a series' two ends go ahead in any case."""
        keys = [key for key in points if self.prepared[key].framework and self._found[key[0]].looks]
        of_jax = (self.prepared[key] for key in keys if self.prepared[key].framework == "jax")
        if self.turn.left == math.inf and any(each.device != "cpu" for each in of_jax):
            NvmlWindows(self.tools).run(self.turn)  # JAX's profiler attaches CUPTI
        self.allow(max(LEAST_DISSECTING, SHARE_DISSECTING * self.turn.elapsed))
        sizes = {at: [size or 0 for one, size in keys if one == at] for at, _ in keys}
        ends = {key for key in keys if (key[1] or 0) in (min(sizes[key[0]]), max(sizes[key[0]]))}
        if self.grace:  # a report most often leads with the dearest point
            keys.sort(key=lambda key: (key not in ends, -self._calls[key] * (key in ends)))
        # A compiled loop's trace may take far longer to read than to make.
        reading: dict[int, float] = {}  # seconds for each second of calls
        fewest = 1 if self.options.quick else FEWEST_CALLS
        for key in keys:
            call = self._calls[key]
            cost = call * (SLOWED + reading.get(key[0], 0.0))
            calls = min(max(round(DISSECT_FOR / call), fewest), MOST_CALLS)
            calls = min(calls, max(1, math.floor(self.left / len(sizes[key[0]]) / cost)))
            if cost > self.left + (key in ends) * self.grace:
                continue
            if not self.go_on("dividing a call by module and operator"):
                return
            with self.tools.pool.temporary_folder() as folder:
                reply = self.ask(DissectPoint(*key, folder, calls), TraceFile)
                if isinstance(reply, Failure):
                    found = Dissection(problem=f"the call failed under inspection: {reply.message}")
                else:
                    began = time.thread_time()
                    found = Recorded(Path(reply.path), text_if_small).dissection(call)
                    beyond = time.thread_time() - began - SLOW_READING
                    reading[key[0]] = max(0.0, beyond) / (calls * call)
            self.record(Dissected(series=key[0], size=key[1], dissection=found))
            self._found[key[0]].others += found.sites

    def _until_slow(self, key: Key) -> int:
        """Enough calls to meet a recurring cost, at one size of a series that has one."""
        costs = self._tallies[key[0]].recurring(key[1])
        asked = any(look.slow for look in self._found[key[0]].looks)
        if asked or not costs:
            return 0
        calls = math.ceil(costs[0].every * (1.2 if costs[0].in_step else 3)) + 2
        seconds = 3 * calls * (self._calls[key] + costs[0].per_call.value)
        return calls if seconds < self.left / 2 else 0

    def _join_kernels(self, points: list[Key], seconds: float) -> None:
        """A profiler slows the worker for good, so what else needs it unprofiled goes first."""
        if self.turn.left == math.inf:
            NvmlWindows(self.tools).run(self.turn)
        self.allow(seconds)
        for key in points:
            found = self._found[key[0]]
            if key not in found.latest or found.problem:
                continue
            if self.left < 0 or not self.go_on("joining kernels to lines"):
                return
            request, process = partial(TraceLines, *key), self.turn.process
            summary, reply = take_trace(self.tools.pool, process, self.env_of(key), request)
            if reply is None:
                return  # the waits after each line have given the device's time already
            if summary.trace and not summary.problem:
                found.add_kernels(key, work_by_mark(summary.trace))

    def _keep_sources(self) -> None:
        wanted: dict[str, list[int]] = {}
        for found in self._found.values():
            for site in (*found.records, *found.others):
                wanted.setdefault(site.file, []).append(site.line)
        if (study := self.tools.runner.study).source is not None:
            wanted.pop(study.file or "", None)  # the session has it, from when the run began
        if wanted and isinstance(reply := self.ask(AskSources(wanted), SourceTexts), SourceTexts):
            for file, text in reply.texts.items():
                self.record(SourceFile(file=file, text=text))


@dataclass
class SeriesLooks:
    """The looks at one series, with their sites merged into one list."""

    sites: dict[tuple[str, int, str, int | None], int] = field(default_factory=dict)
    records: list[LineSite] = field(default_factory=list)
    others: list[LineSite] = field(default_factory=list)  # of its dissections
    looks: list[LineLook] = field(default_factory=list)
    problem: str | None = None
    # For each size, where the sites of its latest reply are in `records`.
    latest: dict[Key, list[int]] = field(default_factory=dict)

    def add_kernels(self, key: Key, work: dict[int, DeviceWork]) -> None:
        places = self.latest[key]
        own = {places[at]: each for at, each in work.items() if 0 <= at < len(places)}
        causes: dict[int, dict[Cause, float]] = {}
        for at, each in own.items():
            if each.copying > each.busy / 2 and each.copying >= each.waiting / 2:
                causes[at] = {"transfer": max(each.copying, each.waiting)}
            elif each.waiting:
                causes[at] = {"sync": each.waiting}
        self.looks.append(
            LineLook(
                size=key[1],
                method="kernel-trace",
                device={at: _short(each.busy) for at, each in own.items() if each.busy},
                launches={at: each.launches for at, each in own.items() if each.launches},
                causes=causes,
            )
        )

    def add(self, key: Key, reply: LineTimes, asked_why: bool) -> None:
        places: list[int] = []
        for site in reply.sites:
            caller = None if site.caller is None else places[site.caller]
            place = site.file, site.line, site.function, caller
            places.append(self.sites.setdefault(place, len(self.sites)))
            if places[-1] == len(self.records):
                record = LineSite(
                    file=site.file, line=site.line, function=site.function, caller=caller
                )
                self.records.append(record)
        self.latest[key] = places
        own = dict(zip(places, reply.sites, strict=True))
        first = not any(look.size == key[1] for look in self.looks)  # counts do not change
        self.looks.append(
            LineLook(
                size=key[1],
                method=reply.method,
                host={at: _short(site.host) for at, site in own.items() if site.host},
                device={at: _short(site.device) for at, site in own.items() if site.device},
                hidden={at: _short(site.hidden) for at, site in own.items() if site.hidden},
                outside=_short(reply.outside),
                hits={at: _short(site.hits) for at, site in own.items() if site.hits and first},
                causes={at: site.causes for at, site in own.items() if site.causes and asked_why},
                details={at: site.detail for at, site in own.items() if site.detail and asked_why},
                libraries={at: site.library for at, site in own.items() if site.library},
                slow=(places[reply.slow.site], reply.slow.excess) if reply.slow else None,
                caveat=reply.caveat,
            )
        )


def _short(value: float) -> float:
    return float(f"{value:.4g}")
