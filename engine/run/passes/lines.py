"""Finds what each line of the user's code costs, once the timing is over."""

import itertools
import math
import time
from dataclasses import dataclass, field

from ...probe.inspectors.records import Cause
from ...probe.worker.protocol import (
    AskSources,
    Failure,
    InspectLines,
    LineTimes,
    SourceTexts,
    TraceFile,
    TraceLines,
)
from ...session.events import Inspected, SourceFile
from ...session.lines import LineLook, LineSite
from ...traces import summarise_file
from ...traces.lines import DeviceWork, work_by_mark
from ..rows import Key
from .base import PassTools, Turn
from .kernels import TRIES, NvmlWindows


@dataclass
class SeriesLooks:
    """The looks at one series, with their sites merged into one list."""

    sites: dict[tuple[str, int, int | None], int] = field(default_factory=dict)
    records: list[LineSite] = field(default_factory=list)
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
            places.append(self.sites.setdefault((site.file, site.line, caller), len(self.sites)))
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
                slow=(places[reply.slow.site], reply.slow.excess) if reply.slow else None,
                caveat=reply.caveat,
            )
        )


def _short(value: float) -> float:
    return float(f"{value:.4g}")


# With those before it, the pass may add a quarter to a run, or 3 s if that is more. It aims lower,
# as a call in flight cannot be cut short.
SHARE_OF_RUN, LEAST_SECONDS = 0.2, 2.3
KEPT = 0.6  # of that time, however long those before it have taken
RESERVED = 0.15  # of --max-time, which the timing would otherwise use up
FOR_KERNELS = 0.5  # of the pass, on a GPU
ROUNDS = 5
LOOK_SECONDS = (0.004, 0.08)  # the shortest and the longest that a look is asked to take
SLOWED = 1.5  # how much longer a call may take under an instrument


class Lines:
    """It uses the timing worker, whose set-ups are alive, so it waits for the last turn."""

    def __init__(self, tools: PassTools) -> None:
        self._tools = tools
        self._to_reserve = RESERVED * (tools.recorder.session.spec.options.max_time or 0.0)

    def run(self, turn: Turn) -> None:
        if not turn.last:
            turn.reserve(self._to_reserve)
            self._to_reserve = 0.0
            return
        self._tallies, self._found = self._tools.tallies(), dict[int, SeriesLooks]()
        allowed = max(LEAST_SECONDS, SHARE_OF_RUN * turn.elapsed)
        budget = min(max(allowed - turn.spent, KEPT * allowed), turn.left)
        self._end = time.monotonic() + budget
        try:
            self._look_at_all(turn, budget)
        finally:  # what has been seen is kept, also if the run is stopped
            for series, found in self._found.items():
                sites, looks = tuple(found.records), tuple(found.looks)
                event = Inspected(series=series, sites=sites, looks=looks, problem=found.problem)
                self._tools.recorder.record(event)

    def _call(self, key: Key) -> float:
        return self._tallies[key[0]].points[key[1]].level

    def _points(self) -> list[Key]:
        """The ends of every series first, since they decide its terms. Cheap series go first."""
        runner, by_series = self._tools.runner, dict[int, list[Key]]()
        for key, prepared in sorted(runner.prepared.items(), key=lambda item: item[0][1] or 0):
            if key not in runner.failed and prepared.framework != "command" and self._call(key):
                by_series.setdefault(key[0], []).append(key)
        ends, middles = list[Key](), list[Key]()
        for keys in sorted(by_series.values(), key=lambda keys: self._call(keys[-1])):
            ends += dict.fromkeys([keys[0], keys[-1]])
            middles += keys[1:-1]
        return ends + sorted(middles, key=self._call)

    def _look_at_all(self, turn: Turn, budget: float) -> None:
        points, study = self._points(), self._tools.runner.study
        for series, _ in points:
            self._found.setdefault(series, SeriesLooks())
        # Another environment would need a fresh process, with every set-up made again.
        env = self._tools.runner.env
        for series, found in self._found.items():
            if study.series[series].env != env:
                found.problem = "its knobs need a process of their own: run it alone, with --set"
        seconds = min(
            max(0.7 * budget / ROUNDS / max(len(points), 1), LOOK_SECONDS[0]), LOOK_SECONDS[1]
        )
        prepared = self._tools.runner.prepared
        on_gpu = [
            key
            for key in points
            if prepared[key].framework == "torch" and prepared[key].device.startswith("cuda")
        ]
        for_kernels = FOR_KERNELS * budget * bool(on_gpu)
        self._end -= for_kernels
        smallest = {key[0]: key for key in sorted(points, key=lambda k: -(k[1] or 0))}
        for round_, key in itertools.product(range(ROUNDS), points):
            # Causes matter most for the fixed cost. Other sizes get theirs if there is time.
            causes = round_ == (0 if key == smallest[key[0]] else 1)
            cost = max(seconds, SLOWED * (1 + causes) * self._call(key))
            if self._found[key[0]].problem or time.monotonic() + cost > self._end:
                continue
            if not turn.go_on("timing each line", False):
                break
            self._look(key, InspectLines(*key, seconds, causes, self._until_slow(key)), turn)
        self._keep_sources(turn)
        if on_gpu:
            self._end += for_kernels
            self._join_kernels(on_gpu, turn)
        for found in self._found.values():
            if not found.looks and not found.problem:
                found.problem = "there was no time for it: run it alone, with --only"

    def _until_slow(self, key: Key) -> int:
        """Enough calls to meet a recurring cost, at one size of a series that has one."""
        costs = self._tallies[key[0]].recurrences()[key[1]].costs
        asked = any(look.slow for look in self._found[key[0]].looks)
        if asked or not costs or not costs[0].distinct:
            return 0
        calls = math.ceil(costs[0].every * (1.2 if costs[0].in_step else 3)) + 2
        seconds = 3 * calls * (self._call(key) + costs[0].per_call.value)
        return calls if seconds < (self._end - time.monotonic()) / 2 else 0

    def _look(self, key: Key, request: InspectLines, turn: Turn) -> None:
        pool = self._tools.pool
        reply = pool.ask(request, LineTimes, turn.process, self._tools.runner.env)
        if isinstance(reply, Failure):
            self._found[key[0]].problem = f"the call failed under inspection: {reply.message}"
        else:
            self._found[key[0]].add(key, reply, request.causes)

    def _join_kernels(self, points: list[Key], turn: Turn) -> None:
        """A profiler slows the worker for good, so what else needs it unprofiled goes first."""
        tools, started = self._tools, time.monotonic()
        if turn.left == math.inf:
            NvmlWindows(tools).run(turn)
        self._end += time.monotonic() - started
        for key in points:
            found = self._found[key[0]]
            if key not in found.latest or found.problem:
                continue
            for _ in range(TRIES):
                if time.monotonic() > self._end or not turn.go_on(
                    "joining kernels to lines", False
                ):
                    return
                with tools.pool.temporary_folder() as folder:
                    request = TraceLines(*key, folder)
                    reply = tools.pool.ask(request, TraceFile, turn.process, tools.runner.env)
                    if isinstance(reply, Failure):
                        return  # the waits after each line have given the device's time already
                    summary = summarise_file(reply.path, reply.calls)
                if summary.trace and not summary.problem:
                    found.add_kernels(key, work_by_mark(summary.trace))
                    break

    def _keep_sources(self, turn: Turn) -> None:
        wanted: dict[str, list[int]] = {}
        for found in self._found.values():
            for site in found.records:
                wanted.setdefault(site.file, []).append(site.line)
        study, pool = self._tools.runner.study, self._tools.pool
        if study.source is not None:
            wanted.pop(study.file or "", None)  # the session has it, from when the run began
        reply = (
            pool.ask(AskSources(wanted), SourceTexts, turn.process, self._tools.runner.env)
            if wanted
            else None
        )
        for file, text in reply.texts.items() if isinstance(reply, SourceTexts) else ():
            self._tools.recorder.record(SourceFile(file=file, text=text))
