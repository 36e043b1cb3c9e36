"""One look at the lines of a point: chooses the method, and takes the instrument's cost out.

Every count of calls follows from numbers that the ranks agree on, so they all make the same calls.
"""

import math
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from ....errors import InputError
from .. import frameworks
from ..prepare import Ready
from ..profilers import TorchProfiler, trace_calls
from ..protocol import (
    LINE_MARK,
    InspectLines,
    LineMethod,
    LineTimes,
    SiteTime,
    SlowLine,
    TraceFile,
    TraceLines,
)
from .causes import CauseFinder
from .compilations import Compilations
from .devices import device_wait
from .ownership import Ownership
from .sampler import at_check_points, at_instructions, free_timer, sampled_call, without_c
from .sites import Site
from .tracer import LineTracer, event_costs, timed, waiting_with

MOST_TRACED = 40  # calls; their mean is steady long before this
# Times the bare call. Beyond the first a tracer's cost is too large to take out, and the sampler
# is used. It cannot follow a device's queue, and is less exact in code that calls functions, so
# there the tracer is kept up to the second.
TRACER_LIMIT, QUEUED_LIMIT = 1.6, 4.0
RARE_CALLS = 2_000_000  # nanoseconds apart; a crash then takes about a million samples
OWN_FRAMES = 2  # that a call enters beyond the user's function
LEAST_LIMIT = 20_000_000  # nanoseconds that any traced call may take
MOST_CORRECTION = 3.0  # times the calibrated cost: library code also runs slower under a tracer
SLIGHT = 0.15  # of a slow call: up to here the calibrated cost will do, with no bare call to check
DISTURBED = 1.25  # times the median call, beyond which a traced one is left out
LEAST_SHARE, MOST_SITES = 5e-5, 3000

Outcome = TypeVar("Outcome")


class Counts(NamedTuple):
    """Of a site in one call."""

    time: int
    device: int
    hidden: int
    hits: int
    events: int

    @property
    def overhead(self) -> float:
        line_cost, event_cost = event_costs()
        return line_cost * self.hits + event_cost * self.events


Row = dict[Site, Counts]


@dataclass
class _Seen:
    method: LineMethod
    host: dict[Site, float]  # nanoseconds per call
    device: dict[Site, float]
    hidden: dict[Site, float]
    caveat: str | None = None


class LineInspector:
    """Keeps what it has learnt of one point from one look to the next."""

    def __init__(self, ready: Ready, ownership: Ownership) -> None:
        self._timer, self._placement, self._ownership = ready.timer, ready.placement, ownership
        self.root = Site(None, "", 0, "")
        self.tracer = LineTracer(self.root, ownership)
        on_device = self._placement.device != "cpu"
        self._causes = CauseFinder(
            self.root, ownership, on_device, Compilations(ready.timer.compiles)
        )
        self._wait = device_wait(self._placement)
        self._hits: dict[Site, float] = {}
        self._reported: dict[Site, int] = {}  # places in the latest reply
        self._caused = 0  # calls made to find causes
        self._sampled = False
        self._direct: Callable[[], object] | None = None  # the call, if it enters few functions

    def look(self, request: InspectLines) -> LineTimes:
        timer = self._timer
        self._limit = max(LEAST_LIMIT, 2 * QUEUED_LIMIT * timer.per_call)
        calls = request.seconds * 1e9 / max(timer.per_call, 1.0)
        if timer.per_call < 1e6:
            self.run(timed)  # other points have had the caches
        seen = None if self._sampled else self._by_tracing(calls)
        if seen is None:
            self._sampled, seen = True, self._by_sampling(max(1, round(calls)))
        if request.causes:
            self._find_causes(2 if timer.recompiles and not self._caused else 1)
        slow = self._slowest_line(request.until_slow) if request.until_slow else None
        return self._reply(seen, slow)

    def trace(self, request: TraceLines) -> TraceFile:
        """One call under torch's profiler, with a mark wherever another line starts."""
        if not self._reported or sys.gettrace():
            raise InputError("the lines of this call could not be followed")
        profiler, file = TorchProfiler(on_gpu=True), Path(request.folder) / "trace"
        timer, marked = self._timer, None
        call = partial(timer.call, *(timer.before() if timer.before else ()))

        def mark(site: Site) -> None:
            nonlocal marked
            while site.caller and site not in self._reported:
                site = site.caller
            if site is not marked:
                with profiler.mark(f"{LINE_MARK}{self._reported.get(marked := site, -1)}"):
                    pass

        if timer.team.leads:
            traced = partial(self.tracer.run, call, math.inf, before_line=mark)
            trace_calls(profiler, file, traced, timer.wait, throwaway=request.throwaway)
            self.take()
        else:
            call()
        frameworks.drain()
        return TraceFile(str(file), 1, None)

    def run(
        self,
        instrument: Callable[[Callable[[], object]], Outcome],
        direct: Callable[[], object] | None = None,
    ) -> Outcome:
        """One call, with its untimed step before it and the device idle after it."""
        timer, results = self._timer, []
        call = direct or partial(timer.call, *(timer.before() if timer.before else ()))
        if timer.team.barrier:
            timer.team.barrier()

        def finished() -> None:
            results.append(call())
            if timer.wait:
                timer.wait(results[0])
            results.clear()

        outcome = instrument(finished)
        timer.beat()
        return outcome

    def _traced(self, waiting: bool = False) -> Row | None:
        """None if the tracer did not see the whole call."""
        hook = waiting_with(self._wait) if waiting and self._wait else None
        whole = self.run(lambda call: self.tracer.run(call, self._limit * (1 + 4 * waiting), hook))
        row, timer = self.take(), self._timer
        entered = self.tracer.entered - 1 + sum(each.events for each in row.values()) - OWN_FRAMES
        rare = entered * RARE_CALLS <= timer.per_call * whole and not timer.before
        self._direct = without_c(timer.call) if timer.team.share(rare) else None
        return None if self._timer.team.slowest([not whole])[0] else row

    def take(self) -> Row:
        row = {}
        for site in self.root.walk():
            if site.time or site.hits:
                row[site] = Counts(site.time, site.device, site.hidden, site.hits, site.events)
                site.time = site.device = site.hidden = site.hits = site.events = 0
        return row

    def _by_tracing(self, calls: float) -> _Seen | None:
        """None where the sampler has to do it."""
        count = min(MOST_TRACED, math.floor(calls / (4 if self._wait else 2.5)))
        if sys.gettrace() or (first := self._traced(waiting=not count)) is None:
            return None
        self._hits = {site: each.hits for site, each in first.items()}
        rows, scale = [first], 1.0
        if count or self._timer.team.share(_overhead(first) > SLIGHT * self._timer.per_call):
            bare, rows = [], []
            for _ in range(max(1, count)):
                bare.append(self.run(timed))
                rows += [row] if count > 1 and (row := self._traced()) else []
            rows = _undisturbed(rows or [first])
            usual, traced = statistics.median(bare), statistics.median(map(_total, rows))
            limit = QUEUED_LIMIT if self._wait or not self._direct else TRACER_LIMIT
            alone = len({(site.file, site.line) for site in first} - {("", 0)}) <= 1
            if self._timer.team.share(traced > limit * usual and not alone and bool(free_timer())):
                return None
            scale = min(max((traced - usual) / max(_overhead(rows[0]), 1.0), 0), MOST_CORRECTION)
        if self._wait and count:
            waited = [row for _ in range(count) if (row := self._traced(waiting=True))]
            rows = _undisturbed(waited) if waited else rows
        self._hits = _means(rows, lambda each: each.hits)
        return _Seen(
            "tracer",
            host=_means(rows, lambda each: each.time - scale * each.overhead),
            device=_means(rows, lambda each: each.device),
            hidden=_means(rows, lambda each: each.hidden),
        )

    def _by_sampling(self, calls: int) -> _Seen:
        timer = free_timer()
        if self._timer.team.slowest([timer is None])[0] or timer is None:
            why = (
                "the code has its own tracer or is too quick for ours, and uses both timer signals"
            )
            return _Seen("sampler", {}, {}, {}, why)
        self.take()
        stepped = self._timer.before or self._timer.team.barrier
        sampling = at_instructions if (direct := self._direct) else at_check_points
        with sampling(self.root, self._ownership, timer):
            for _ in range(calls if stepped else 1):
                self.run(lambda call: sampled_call(call, 1 if stepped else calls), direct)
        counts = {site: each.time for site, each in self.take().items()}
        each = self._timer.per_call / max(sum(counts.values()), 1)
        caveat = "queued work is billed to the line that waits for it" if self._wait else None
        caveat = caveat or (
            None if direct else "a line that calls nothing may be billed to the next"
        )
        return _Seen(
            "sampler", {site: each * count for site, count in counts.items()}, {}, {}, caveat
        )

    def _find_causes(self, calls: int) -> None:
        """Two calls show what changes between compilations. The user's own profiler is left be."""
        free = sys.getprofile() is None
        for _ in range(calls):
            self.run(lambda call: self._causes.run(call, self._limit) if free else call())
            self._caused += 1
        frameworks.drain()

    def _slowest_line(self, calls: int) -> tuple[Site, float] | None:
        """The line that makes the slowest of so many calls slow, and by how much."""
        if sys.gettrace():
            return None
        self._limit, rows = math.inf, []
        for _ in range(calls):
            rows.append(self._traced() or {})
        usual, slowest = _means(_undisturbed(rows), lambda each: each.time), max(rows, key=_total)
        excess = {site: each.time - usual.get(site, 0.0) for site, each in slowest.items()}
        site = max(excess, key=excess.__getitem__, default=self.root)
        return None if site is self.root else (site, excess[site])

    def _reply(self, seen: _Seen, slow: tuple[Site, float] | None) -> LineTimes:
        totals = {site: time + seen.device.get(site, 0.0) for site, time in seen.host.items()}
        least = LEAST_SHARE * sum(totals.values())
        ranked = sorted((s for s in totals if totals[s] > least), key=totals.__getitem__)
        kept = {*ranked[-MOST_SITES:], *(slow[:1] if slow else ())}
        kept |= {site for site in self.root.walk() if "sync" in site.causes}
        for site in list(kept):
            while site.caller and site.caller not in kept:
                kept.add(site := site.caller)
        order = [site for site in self.root.walk() if site in kept and site is not self.root]
        index = self._reported = {site: at for at, site in enumerate(order)}
        sites = [
            SiteTime(
                site.file,
                site.line,
                site.function,
                index.get(site.caller or site),
                host=seen.host.get(site, 0.0) / 1e9,
                device=seen.device.get(site, 0.0) / 1e9,
                hidden=min(seen.hidden.get(site, 0.0), seen.host.get(site, 0.0)) / 1e9,
                hits=self._hits.get(site),
                causes={name: each / 1e9 / self._caused for name, each in site.causes.items()},
                detail=site.detail,
            )
            for site in order
        ]
        outside = sum(time for site, time in totals.items() if site not in index) / 1e9
        slowest = SlowLine(index[slow[0]], slow[1] / 1e9) if slow else None
        return LineTimes(seen.method, sites, outside, seen.caveat, slowest)


def _total(row: Row) -> int:
    return sum(each.time + each.device for each in row.values())


def _overhead(row: Row) -> float:
    return sum(each.overhead for each in row.values())


def _undisturbed(rows: list[Row]) -> list[Row]:
    limit = DISTURBED * statistics.median_low(map(_total, rows))
    return [row for row in rows if _total(row) <= limit]


def _means(rows: list[Row], value: Callable[[Counts], float]) -> dict[Site, float]:
    sums: dict[Site, float] = {}
    for row in rows:
        for site, each in row.items():
            sums[site] = sums.get(site, 0.0) + value(each)
    return {site: max(0.0, total / len(rows)) for site, total in sums.items()}
